/* A line on standard error that follows a long run, if that is a terminal. For the main thread. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#define UNKNOWN_SHARE (-1.0)

/* Says what the command is doing, and the share of that which is done. The line appears a second
 * after the first call, and keeps the time by itself. `activity` must last. */
void progress_show(const char *activity, double share);

/* Erases the line, if there is one. */
void progress_end(void);

#endif
