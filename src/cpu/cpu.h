/* The CPU back end: its table, and the parts that fill it. */
#ifndef LAM_CPU_CPU_H
#define LAM_CPU_CPU_H

#include "cpu/tuning.h"
#include "kernel_ir/backend.h"
#include "kernel_ir/contraction.h"
#include "kernel_ir/opcodes.h"

lam_status lam_cpu_prepare_contraction(lam_runtime *runtime, lam_arena *arena,
                                       const lam_contraction *contraction,
                                       const lam_kernel **prepared);
lam_status lam_cpu_prepare_copy(lam_runtime *runtime, lam_arena *arena, const lam_copy *copy,
                                const lam_kernel **prepared);
lam_status lam_cpu_prepare_region(lam_runtime *runtime, lam_arena *arena,
                                  const struct lam_region *region, const lam_kernel **prepared);
lam_status lam_cpu_prepare_gather(lam_runtime *runtime, lam_arena *arena, const lam_gather *gather,
                                  const lam_kernel **prepared);
lam_status lam_cpu_prepare_scatter(lam_runtime *runtime, lam_arena *arena, const lam_gather *gather,
                                   const lam_kernel **prepared);
bool lam_cpu_takes_bias(const lam_runtime *runtime, const lam_contraction *contraction);
bool lam_cpu_prefers_region(const lam_runtime *runtime, lam_dtype dtype, int64_t batch, int64_t m,
                            int64_t n, int64_t k);
bool lam_cpu_prefers_library(const lam_runtime *runtime, lam_dtype dtype, int64_t batch, int opcode,
                             const struct lam_sizes *sizes);

/* `failure` counts from the step's own first check. */
static inline void lam_note_failure(const lam_launch *launch, uint64_t failure)
{
    failure += (uint64_t)launch->checked_before * LAM_FAILURE_CAUSES;
    if (launch->first_failure && failure < *launch->first_failure) *launch->first_failure = failure;
}

/* A thread's calls to the BLAS stand between these two, which nest, and use `threads` threads each.
 * OpenBLAS on pthreads has one count for the whole process: overlapping callers share the smallest
 * that any of them asked for, and the last to leave restores the original. */
int lam_blas_enter(int threads);
void lam_blas_leave(int entered);

/* Each single call stands between these two, with nothing else. The first waits while the library
 * has as many callers as it can serve, and gives what the second takes. */
bool lam_blas_begin_call(void);
void lam_blas_end_call(bool begun);

#endif
