/* The one way in which a kernel uses threads. */
#ifndef LAM_CPU_TEAM_H
#define LAM_CPU_TEAM_H

#include "core/context.h"
#include "kernel_ir/backend.h"

/* What most jobs hold, or begin with. */
typedef struct lam_job {
    const lam_kernel *kernel;
    const lam_launch *launch;
    lam_watch *watch;
} lam_job;

/* One part of a job, out of `team`, which may be fewer than were asked for. Whichever thread is
 * free takes the next part, so one thread may run them all, and no part may wait for another. */
typedef void lam_team_work(void *job, int thread, int team);

void lam_run_threads(lam_watch *watch, int threads, lam_team_work *work, void *job);

/* Returns once every part has run, each in the standard floating-point mode. */
static inline void lam_run_team(lam_watch *watch, int threads, lam_team_work *work, void *job)
{
    if (threads == 1)
        work(job, 0, 1);
    else
        lam_run_threads(watch, threads, work, job);
}

/* Lowers a minimum that the threads share. */
static inline void lam_lower(_Atomic uint64_t *least, uint64_t value)
{
    for (uint64_t seen = *least; value < seen;) atomic_compare_exchange_weak(least, &seen, value);
}

static inline lam_watch *lam_watch_of(const lam_runtime *runtime)
{
    return &runtime->ctx->watch;
}

#endif
