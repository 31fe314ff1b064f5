/* Exit statuses, and the messages that go with them. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include "lamina/lamina.h"

#define PRINTF_LIKE(format_at, first) __attribute__((format(printf, format_at, first)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* The command's exit status. A function that returns anything but SUCCESS has already said why. */
typedef enum outcome { SUCCESS = 0, FAILURE = 1, MISUSE = 2 } outcome;

/* Prints a line on standard error, in place of any progress. */
PRINTF_LIKE(1, 2) void complain(const char *format, ...);

/* Prints a line on standard error, then where to find help on `command`, which may be NULL. */
PRINTF_LIKE(2, 3) void complain_of_usage(const char *command, const char *format, ...);

/* Macros, so that the compiler's flow analysis sees the status. */
#define FAIL(...) (complain(__VA_ARGS__), FAILURE)
#define FAIL_USAGE(...) (complain_of_usage(__VA_ARGS__), MISUSE)

/* The outcome of a library call made with ctx. */
static inline outcome outcome_of(const lam_context *ctx, lam_status status)
{
    return status == LAM_OK ? SUCCESS : FAIL("%s", lam_last_error(ctx));
}

#endif
