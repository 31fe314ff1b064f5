/* The process's worker threads, which all callers share.
 *
 * They are not OpenMP's, since a parallel region ends only once every thread has turned up. Beside
 * a busy neighbour that takes milliseconds. Here a worker is offered a task, and an offer that it
 * has not taken can be withdrawn. */
#ifndef LAM_CPU_WORKERS_H
#define LAM_CPU_WORKERS_H

#include "core/watch.h"

typedef struct lam_worker lam_worker;
typedef void lam_worker_task(void *argument);

/* Offers the task to up to `count` workers that no other caller has, and gives a list of them.
 * Each runs it at most once, in the standard floating-point mode, and may never start. */
lam_worker *lam_offer_task(int count, lam_worker_task *task, void *argument);

/* Withdraws the offers that have not been taken, waits for the other workers, and frees all of them
 * for other callers. */
void lam_withdraw_task(lam_worker *list, lam_watch *watch);

#endif
