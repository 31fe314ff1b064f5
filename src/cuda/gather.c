/* Launches gathers and scatters: see device/gather.cuh and device/scatter.cuh. */
#include "cuda/runtime.h"

typedef struct gather_kernel {
    lam_kernel base;
    CUfunction function;
    lam_gather_job job;                /* without what each launch sets */
    int64_t items[LAM_SCATTER_PHASES]; /* 0 for a phase that is left out; a gather has only one */
    bool checks;
} gather_kernel;

static lam_status run_gather(const lam_kernel *base, lam_runtime *runtime, const lam_launch *launch)
{
    const gather_kernel *kernel = (const gather_kernel *)base;
    lam_cuda *cuda = (lam_cuda *)runtime;
    lam_gather_job job = kernel->job;
    job.from = launch->operands[LAM_A];
    job.indices = launch->operands[LAM_B];
    job.to = launch->operands[LAM_C];
    job.words = launch->scratch;
    job.first_failure = kernel->checks ? (unsigned long long *)launch->first_failure : NULL;
    job.checked_before = launch->checked_before + launch->chunk * job.rows.count;

    const int64_t most_blocks =
        (int64_t)LAM_GATHER_BLOCKS_PER_MULTIPROCESSOR * cuda->gpu.multiprocessors;
    lam_status status = LAM_OK;
    for (job.phase = 0; job.phase < LAM_SCATTER_PHASES && status == LAM_OK; job.phase++) {
        job.items = kernel->items[job.phase];
        const lam_grid grid = {lam_min(lam_ceil_div(job.items, LAM_GATHER_THREADS), most_blocks), 1,
                               LAM_GATHER_THREADS, 0};
        if (job.items > 0) status = lam_cuda_launch(cuda, kernel->function, grid, &job);
    }
    return status;
}

static void write_source(FILE *out, const void *gather)
{
    lam_write_gather(out, gather);
}

lam_status lam_cuda_prepare_gather(lam_runtime *runtime, lam_arena *arena, const lam_gather *gather,
                                   const lam_kernel **prepared)
{
    gather_kernel *kernel = runtime->host->arena_take(arena, 1, sizeof *kernel);
    if (!kernel) return LAM_ERR_NOMEM;
    *kernel = (gather_kernel){.base = {"rows", 0, run_gather, NULL}, .checks = gather->checks};
    if (gather->scatters) {
        kernel->job = lam_shape_scatter(gather, kernel->items);
        kernel->base.scratch_bytes = kernel->items[LAM_SCATTER_CLEAR] * sizeof *kernel->job.words;
    } else {
        kernel->job = (lam_gather_job){gather->rows, .filler = lam_gather_filler(gather->from)};
        kernel->items[0] = lam_value_rows(&gather->rows) * gather->rows.width;
    }
    *prepared = &kernel->base;
    return lam_cuda_load((lam_cuda *)runtime, write_source, gather, 0, &kernel->base,
                         &kernel->function);
}
