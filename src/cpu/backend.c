/* The CPU back end's tables: memory, time, and what the processor can do. */
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "core/context.h"
#include "core/float_mode.h"
#include "core/platform.h"
#include "cpu/cpu.h"

typedef struct cpu_runtime {
    lam_runtime base;
    char *scratch;
    size_t scratch_bytes;
    uint64_t first_failure;
    lam_float_mode callers_mode; /* during a run */
    struct timespec started;
} cpu_runtime;

bool lam_cpu_has_isa(lam_isa isa)
{
#if defined(__x86_64__)
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (isa == LAM_ISA_AVX512)
        return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    return isa == LAM_ISA_PORTABLE || (isa == LAM_ISA_AVX2 && avx2);
#elif defined(__aarch64__)
    return isa == LAM_ISA_NEON;
#else
    return isa == LAM_ISA_PORTABLE;
#endif
}

static const lam_backend backend = {
    .prefers_region = lam_cpu_prefers_region,
    .prefers_library = lam_cpu_prefers_library,
    .takes_bias = lam_cpu_takes_bias,
    .prepare_contraction = lam_cpu_prepare_contraction,
    .prepare_region = lam_cpu_prepare_region,
    .prepare_copy = lam_cpu_prepare_copy,
    .prepare_gather = lam_cpu_prepare_gather,
};

static lam_status open_runtime(const lam_runtime *base, lam_runtime **runtime)
{
    cpu_runtime *cpu = lam_allocate(base->ctx, sizeof *cpu);
    if (!cpu) return LAM_ERR_NOMEM;
    *cpu = (cpu_runtime){.base = *base};
    cpu->base.backend = &backend;
    cpu->base.chunk_bytes = LAM_CPU_CHUNK_BYTES;
    cpu->base.chunk_matrices = LAM_CPU_CHUNK_MATRICES;
    *runtime = &cpu->base;
    return LAM_OK;
}

static void close_runtime(lam_runtime *runtime)
{
    lam_release(runtime->ctx, ((cpu_runtime *)runtime)->scratch);
    lam_release(runtime->ctx, runtime);
}

static void describe(lam_runtime *runtime, char *text, size_t size)
{
    snprintf(text, size, "CPU, %s, %d threads", lam_get_option(runtime->ctx, "isa"),
             lam_get_threads(runtime->ctx));
}

static lam_status allocate(lam_runtime *runtime, size_t bytes, void **memory)
{
    *memory = lam_allocate(runtime->ctx, bytes);
    return *memory ? LAM_OK : LAM_ERR_NOMEM;
}

static void release(lam_runtime *runtime, void *memory)
{
    lam_release(runtime->ctx, memory);
}

static lam_status transfer(lam_runtime *runtime, const void *from, void *to, size_t bytes)
{
    (void)runtime;
    memmove(to, from, bytes);
    return LAM_OK;
}

static lam_status synchronize(lam_runtime *runtime)
{
    (void)runtime;
    return LAM_OK;
}

static lam_status start_timer(lam_runtime *runtime)
{
    clock_gettime(CLOCK_MONOTONIC, &((cpu_runtime *)runtime)->started);
    return LAM_OK;
}

static lam_status stop_timer(lam_runtime *runtime, double *seconds)
{
    struct timespec started = ((cpu_runtime *)runtime)->started, now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *seconds =
        (double)(now.tv_sec - started.tv_sec) + 1e-9 * (double)(now.tv_nsec - started.tv_nsec);
    return LAM_OK;
}

static lam_status begin_run(lam_runtime *runtime, size_t bytes, void **scratch,
                            uint64_t **first_failure)
{
    cpu_runtime *cpu = (cpu_runtime *)runtime;
    if (bytes > cpu->scratch_bytes || !cpu->scratch) {
        lam_release(runtime->ctx, cpu->scratch);
        cpu->scratch = lam_allocate(runtime->ctx, bytes + LAM_SCRATCH_ALIGNMENT);
        cpu->scratch_bytes = bytes;
        if (!cpu->scratch) return LAM_ERR_NOMEM;
    }
    *scratch = cpu->scratch + (-(uintptr_t)cpu->scratch % LAM_SCRATCH_ALIGNMENT);
    cpu->first_failure = LAM_NO_FAILURE;
    if (first_failure) *first_failure = &cpu->first_failure;
    cpu->callers_mode = lam_enter_float_mode(false);
    return LAM_OK;
}

static lam_status end_run(lam_runtime *runtime, uint64_t *failure)
{
    const cpu_runtime *cpu = (cpu_runtime *)runtime;
    lam_restore_float_mode(cpu->callers_mode);
    if (failure) *failure = cpu->first_failure;
    return LAM_OK;
}

static void trim(lam_runtime *runtime, size_t least_bytes)
{
    cpu_runtime *cpu = (cpu_runtime *)runtime;
    if (cpu->scratch_bytes < least_bytes) return;
    lam_release(runtime->ctx, cpu->scratch);
    cpu->scratch = NULL;
}

const lam_device_api lam_cpu_api = {
    .version = LAM_BACKEND_VERSION,
    .traits = &lam_cpu_traits,
    .open = open_runtime,
    .close = close_runtime,
    .describe = describe,
    .allocate = allocate,
    .release = release,
    .allocate_constant = allocate,
    .release_constant = release,
    .transfer = transfer,
    .synchronize = synchronize,
    .start_timer = start_timer,
    .stop_timer = stop_timer,
    .begin_run = begin_run,
    .end_run = end_run,
    .trim = trim,
};
