/* Stands in for all that calls a BLAS, in a build with none. */
#include <stdio.h>

#include "core/platform.h"
#include "cpu/contract/blas.h"
#include "cpu/cpu.h"
#include "cpu/region/lapack.h"

bool lam_cpu_has_blas(void)
{
    return false;
}

void lam_describe_blas(char *text, size_t size)
{
    (void)snprintf(text, size, "none");
}

bool lam_blas_takes(const lam_settings *settings, const lam_contraction *contraction)
{
    (void)settings, (void)contraction;
    return false;
}

lam_status lam_blas_prepare(lam_arena *arena, const lam_contraction *contraction,
                            const lam_kernel **prepared)
{
    (void)arena, (void)contraction, (void)prepared;
    return LAM_ERR_UNAVAILABLE;
}

int lam_blas_enter(int threads)
{
    return threads;
}

void lam_blas_leave(int entered)
{
    (void)entered;
}

bool lam_lapack_prepare(lam_lapack_call *call)
{
    (void)call;
    return false;
}
