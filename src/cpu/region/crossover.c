/* Where lanes stop being the fastest way. */
#include "core/platform.h"
#include "cpu/cpu.h"
#include "cpu/region/strip.h"
#include <stdlib.h>

bool lam_cpu_prefers_region(const lam_runtime *runtime, lam_dtype dtype, int64_t batch, int64_t m,
                            int64_t n, int64_t k)
{
    int width = lam_variant_for(runtime->settings->isa, dtype).vector->width;
    return runtime->settings->engine != LAM_ENGINE_BLAS && batch >= 2L * width && m < 8 && n < 8 &&
           k < 8 && m * n * k > 1;
}

bool lam_cpu_prefers_singly(const lam_runtime *runtime, lam_dtype dtype, int64_t batch, int opcode,
                            const lam_sizes *sizes)
{
    (void)dtype;
    (void)batch;
    if (runtime->settings->engine == LAM_ENGINE_BLAS) return lam_facts_of(opcode)->has_routine;
    return sizes->rows * sizes->cols > 400 * 400;
}
