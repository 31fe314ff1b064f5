#include "cpu/team.h"

#include <omp.h>
#include <time.h>

#include "core/float_mode.h"
#include "core/platform.h"

int lam_cpu_default_threads(void)
{
    return omp_get_max_threads();
}

/* At OpenMP's barrier, the calling thread could not hear an interrupt. */
static void wait_watchfully(lam_watch *watch, const atomic_int *finished, int team)
{
    const struct timespec nap = {.tv_nsec = 200000};
    while (*finished < team && !lam_should_stop(watch, LAM_WORK_PER_LOOK)) nanosleep(&nap, NULL);
}

void lam_run_threads(lam_watch *watch, int threads, lam_team_work *work, void *job)
{
    const int64_t asked_before = watch->times_asked;
    atomic_int finished = 0;
#pragma omp parallel num_threads(threads)
    {
        const int thread = omp_get_thread_num(), team = omp_get_num_threads();
        const lam_float_mode own_mode = lam_enter_float_mode(false);
        work(job, thread, team);
        lam_restore_float_mode(own_mode);
        finished++;
        /* After brief work, the others are close behind, and a nap would only cost time. */
        if (thread == 0 && watch->times_asked > asked_before)
            wait_watchfully(watch, &finished, team);
    }
}

/* A forked child would wait for ever on libgomp's workers, which it does not inherit. Dismissed
 * beforehand, they are started anew on both sides. They may be another library's, so this does not
 * wait for Lamina's first call. */
static void dismiss_workers(void)
{
    omp_pause_resource_all(omp_pause_soft);
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(dismiss_workers, NULL, NULL);
}
