/* Starts the worker threads, and passes tasks to them. */
#include "cpu/workers.h"

#include <linux/futex.h>
#include <omp.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/arith.h"
#include "core/clock.h"
#include "core/context.h"
#include "core/float_mode.h"
#include "cpu/tuning.h"

/* A worker's state. Only the caller that has hired it makes an offer, or withdraws one. */
enum {
    IDLE,
    ASLEEP,
    OFFERED,
    WORKING,
    AWAITED, /* it is working, and the caller has gone to sleep */
    DISMISSED,
};

struct lam_worker {
    alignas(64) atomic_int state;
    lam_worker_task *task;
    void *argument;
    /* The rest is for callers, and so lies apart from what the worker polls. */
    alignas(64) atomic_bool is_hired;
    bool has_thread;
    pthread_t thread;
    lam_worker *next;
};

static lam_worker workers[LAM_MAX_THREADS];
static int n_processors;

/* ---- Waiting ---- */

static bool change(lam_worker *w, int from, int to)
{
    return atomic_compare_exchange_strong(&w->state, &from, to);
}

/* It may return early. */
static void sleep_while(lam_worker *w, int state, const struct timespec *limit)
{
    syscall(SYS_futex, &w->state, FUTEX_WAIT_PRIVATE, state, limit, NULL, 0);
}

/* Wakes the other side, if it has said that it sleeps by setting the state to `sleeping`. */
static void announce(lam_worker *w, int state, int sleeping)
{
    if (atomic_exchange(&w->state, state) == sleeping)
        syscall(SYS_futex, &w->state, FUTEX_WAKE_PRIVATE, INT32_MAX, NULL, NULL, 0);
}

static void spin_while(const lam_worker *w, int state, int64_t deadline)
{
    while (w->state == state && lam_nanoseconds() < deadline) {
#if defined(__x86_64__)
        _mm_pause();
#endif
    }
}

/* ---- A worker's thread ---- */

/* A thread inherits its maker's cores, but a worker serves the whole process. Under OMP_PROC_BIND
 * the main thread has just one of OpenMP's places. */
static void use_cores_of_process(void)
{
    cpu_set_t cores;
    if (sched_getaffinity(getpid(), sizeof cores, &cores) != 0) return;
    for (int place = 0; place < omp_get_num_places(); place++) {
        int ids[CPU_SETSIZE];
        const int count = omp_get_place_num_procs(place);
        if (count > CPU_SETSIZE) return;
        omp_get_place_proc_ids(place, ids);
        for (int i = 0; i < count; i++) CPU_SET(ids[i], &cores);
    }
    sched_setaffinity(0, sizeof cores, &cores);
}

static void *serve(void *self)
{
    lam_worker *w = self;
    pthread_setname_np(pthread_self(), "lamina");
    use_cores_of_process();
    lam_enter_float_mode(false);
    while (w->state != DISMISSED) {
        if (change(w, OFFERED, WORKING)) {
            w->task(w->argument);
            announce(w, IDLE, AWAITED);
        }
        spin_while(w, IDLE, lam_nanoseconds() + LAM_SPIN_NANOSECONDS);
        change(w, IDLE, ASLEEP);
        while (w->state == ASLEEP) sleep_while(w, ASLEEP, NULL);
    }
    return NULL;
}

/* ---- Callers ---- */

static bool hire(lam_worker *w)
{
    return !w->is_hired && !atomic_exchange(&w->is_hired, true);
}

/* Callers at once get no more workers between them than there are processors to run those. */
lam_worker *lam_offer_task(int count, lam_worker_task *task, void *argument)
{
    lam_worker *list = NULL, *end = workers + lam_max(count, n_processors - 1);
    for (lam_worker *w = workers; w < end && count > 0; w++) {
        if (!hire(w)) continue;
        w->task = task;
        w->argument = argument;
        w->next = list;
        list = w;
        count--;
        announce(w, OFFERED, ASLEEP);
        if (!w->has_thread) w->has_thread = pthread_create(&w->thread, NULL, serve, w) == 0;
    }
    return list;
}

/* Sleeping frees the caller's core for a worker that has lost its own. */
static void wait_for(lam_worker *w, lam_watch *watch, int64_t end_of_spin)
{
    const struct timespec between_looks = {.tv_nsec = 10000000};
    spin_while(w, WORKING, end_of_spin);
    change(w, WORKING, AWAITED);
    while (w->state == AWAITED) {
        sleep_while(w, AWAITED, &between_looks);
        lam_should_stop(watch, LAM_WORK_PER_LOOK + 1);
    }
}

void lam_withdraw_task(lam_worker *list, lam_watch *watch)
{
    for (lam_worker *w = list; w; w = w->next) change(w, OFFERED, IDLE);
    const int64_t end_of_spin = lam_nanoseconds() + LAM_SPIN_NANOSECONDS;
    while (list) {
        lam_worker *w = list;
        list = w->next;
        wait_for(w, watch, end_of_spin);
        w->is_hired = false;
    }
}

/* ---- Forks and unloading ---- */

/* Idle threads must not outlive the library's code, and Python warns of them at a fork. They start
 * again on demand. */
__attribute__((destructor)) static void dismiss_idle_workers(void)
{
    for (lam_worker *w = workers; w < workers + LAM_MAX_THREADS; w++) {
        if (!hire(w)) continue;
        if (w->has_thread) {
            announce(w, DISMISSED, ASLEEP);
            pthread_join(w->thread, NULL);
            w->has_thread = false;
            w->state = IDLE;
        }
        w->is_hired = false;
    }
}

/* A forked child has none of the threads that were at work for other callers. */
static void forget_workers(void)
{
    memset(workers, 0, sizeof workers);
}

__attribute__((constructor)) static void prepare_workers(void)
{
    n_processors = (int)lam_min(sysconf(_SC_NPROCESSORS_ONLN), LAM_MAX_THREADS);
    pthread_atfork(dismiss_idle_workers, NULL, forget_workers);
}
