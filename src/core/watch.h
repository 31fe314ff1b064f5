/* Lets the caller end a long run. Kernels report their work as they go; now and then, on the
 * calling thread alone, that leads to the caller's lam_interrupt. Once it has said stop, every
 * thread drops all that is left of the run, so nothing reads what was not computed. */
#ifndef LAM_CORE_WATCH_H
#define LAM_CORE_WATCH_H

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "lamina/context.h"

typedef struct lam_watch {
    /* Read by every thread. */
    alignas(64) atomic_bool has_stopped;
    pthread_t caller;
    /* The caller's alone, and so in a cache line of their own. */
    alignas(64) int64_t work_left; /* until the next look at the clock */
    int64_t due;                   /* when to ask next, in nanoseconds; 0 before the first look */
    lam_interrupt *interrupt;
    void *user;
} lam_watch;

/* About a millisecond of arithmetic, at most. */
enum { LAM_WORK_PER_LOOK = 1 << 20 };

static inline void lam_watch_begin(lam_watch *watch)
{
    atomic_store_explicit(&watch->has_stopped, false, memory_order_relaxed);
    watch->caller = pthread_self();
    watch->work_left = LAM_WORK_PER_LOOK;
    watch->due = 0;
}

/* On the calling thread: asks the caller, if that is due. */
void lam_watch_look(lam_watch *watch);

/* Call it before some `work`, in operations or bytes; a rough count will do. */
static inline bool lam_should_stop(lam_watch *watch, int64_t work)
{
    if (pthread_equal(pthread_self(), watch->caller) && (watch->work_left -= work) < 0)
        lam_watch_look(watch);
    return atomic_load_explicit(&watch->has_stopped, memory_order_relaxed);
}

#endif
