#include "cpu/blas_library.h"

#include <pthread.h>
#include <stdio.h>

#include "core/platform.h"

bool lam_cpu_has_blas(void)
{
    return true;
}

#if defined(LAM_BLAS_MKL)

void lam_describe_blas(char *text, size_t size)
{
    MKLVersion version;
    mkl_get_version(&version);
    (void)snprintf(text, size, "MKL %d.%d, kernels for %s", version.MajorVersion,
                   version.UpdateVersion, version.Processor);
}

int lam_blas_enter(int threads)
{
    return mkl_set_num_threads_local(threads);
}

void lam_blas_leave(int entered)
{
    mkl_set_num_threads_local(entered);
}

#else

void lam_describe_blas(char *text, size_t size)
{
    char version[16] = "";
    (void)sscanf(openblas_get_config(), "OpenBLAS %15s", version);
    (void)snprintf(text, size, "OpenBLAS %s, %s kernels", version, openblas_get_corename());
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int callers, original_threads;

static void hold_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

/* Other threads' calls do not go on in a forked child. */
static void forget_callers(void)
{
    if (callers) openblas_set_num_threads(original_threads);
    callers = 0;
    drop_lock();
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(hold_lock, drop_lock, forget_callers);
}

int lam_blas_enter(int threads)
{
    pthread_mutex_lock(&lock);
    int present = openblas_get_num_threads();
    if (callers++ == 0) original_threads = present;
    if (callers == 1 ? threads != present : threads < present) openblas_set_num_threads(threads);
    pthread_mutex_unlock(&lock);
    return present;
}

void lam_blas_leave(int entered)
{
    (void)entered;
    pthread_mutex_lock(&lock);
    if (--callers == 0 && openblas_get_num_threads() != original_threads)
        openblas_set_num_threads(original_threads);
    pthread_mutex_unlock(&lock);
}

#endif
