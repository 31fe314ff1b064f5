/* Room on the stack for a library's routine. */
#ifndef LAM_CPU_STACK_H
#define LAM_CPU_STACK_H

#include <stdbool.h>

/* OpenBLAS's threaded routines keep tables for all the threads that it could have on the caller's
 * stack. If this thread's is too small for that, `work` runs on a new thread,
 * and this one waits. False if that thread cannot be started, and nothing has run. */
bool lam_call_with_room(void *(*work)(void *job), void *job);

#endif
