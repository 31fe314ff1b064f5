/* Shares a kernel's work among threads. OpenMP's settings say how many. */
#include "cpu/team.h"

#include <dlfcn.h>
#include <omp.h>

#include "core/platform.h"
#include "cpu/workers.h"

/* omp_pause_resource_all, or NULL. It is looked up, since the runtime that the process has loaded
 * may predate OpenMP 5.0, as those in the wheels of PyTorch 2.6 do. */
static int (*pause_resources)(omp_pause_resource_t kind);

static _Thread_local bool forks_with_workers;
static bool has_lost_workers; /* in a fork; a BLAS on OpenMP would wait for them for ever */

int lam_cpu_usable_threads(int wanted)
{
    if (has_lost_workers) return 1;
    return wanted ? wanted : omp_get_max_threads();
}

typedef struct team {
    lam_team_work *work;
    void *job;
    int n_parts;
    atomic_int next_part;
} team;

static void take_parts(void *argument)
{
    team *t = argument;
    for (int part; (part = t->next_part++) < t->n_parts;) t->work(t->job, part, t->n_parts);
}

void lam_run_threads(lam_watch *watch, int threads, lam_team_work *work, void *job)
{
    /* In a parallel region of the caller's, the other cores have work already. */
    const bool may_nest = omp_get_active_level() < omp_get_max_active_levels();
    team t = {work, job, may_nest ? threads : 1, 1};
    lam_worker *helpers = lam_offer_task(t.n_parts - 1, take_parts, &t);
    work(job, 0, t.n_parts);
    take_parts(&t);
    lam_withdraw_task(helpers, watch);
}

/* A forked child does not inherit OpenMP's workers. Dismissed beforehand, they are started anew on
 * both sides; if they cannot be, the child keeps to one thread. */
static void before_fork(void)
{
    forks_with_workers = !pause_resources || pause_resources(omp_pause_soft) != 0;
}

static void in_forked_child(void)
{
    has_lost_workers |= forks_with_workers;
}

/* The workers may be another library's, so this does not wait for Lamina's first call. */
__attribute__((constructor)) static void prepare_for_forks(void)
{
    *(void **)&pause_resources = dlsym(RTLD_DEFAULT, "omp_pause_resource_all");
    pthread_atfork(before_fork, NULL, in_forked_child);
}
