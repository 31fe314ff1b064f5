/* Deals out one phase of a routine to the threads. */
#include "cpu/region/spread.h"

typedef struct phase {
    lam_spread_task *task;
    const void *job;
    lam_watch *watch;
    int count;
    atomic_int next;
} phase;

static void take_tasks(void *argument, int thread, int team)
{
    (void)thread, (void)team;
    phase *p = argument;
    const int entered = lam_blas_enter(1);
    for (int i; (i = p->next++) < p->count && !lam_should_stop(p->watch, LAM_WORK_PER_LOOK);)
        p->task(p->job, i);
    lam_blas_leave(entered);
}

void lam_spread(const lam_lapack_call *call, int count, lam_spread_task *task, const void *job)
{
    phase p = {task, job, call->watch, count, 0};
    if (count > 0) lam_run_team(call->watch, (int)lam_min(call->threads, count), take_tasks, &p);
}
