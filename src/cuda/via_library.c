/* Regions of large matrices, one at a time: libraries' routines, and a generated kernel between. */
#include "cuda/arguments.h"
#include "cuda/routines.h"

typedef struct library_kernel {
    lam_kernel base;
    CUfunction function;
    lam_library_layout layout;
    lam_arguments arguments;
    int64_t batch;
    int n_calls;
    lam_cuda_call calls[];
} library_kernel;

static lam_status run_via_library(const lam_kernel *base, lam_runtime *runtime,
                                  const lam_launch *launch)
{
    const library_kernel *kernel = (const library_kernel *)base;
    const lam_library_layout *layout = &kernel->layout;
    lam_cuda *cuda = (lam_cuda *)runtime;
    char *scratch = launch->scratch;
    const lam_cuda_site site = {scratch + layout->tile_at,
                                (lam_handover *)(scratch + layout->handover_at),
                                scratch + layout->bytes, launch->scalars};
    lam_word words[LAM_MOST_WORDS];
    lam_arguments_fill(&kernel->arguments, launch, words);

    CUresult result = cuMemsetD8Async((CUdeviceptr)scratch, 0, sizeof(uint64_t), runtime->stream);
    for (int64_t matrix = 0; matrix < kernel->batch && result == CUDA_SUCCESS; matrix++) {
        for (int segment = 0; segment <= kernel->n_calls && result == CUDA_SUCCESS; segment++) {
            const lam_cuda_call *call = segment ? &kernel->calls[segment - 1] : NULL;
            lam_status status = call ? call->run(cuda, call, &site) : LAM_OK;
            if (status != LAM_OK) return status;
            words[LAM_MATRIX_WORD].integer = matrix;
            words[LAM_SEGMENT_WORD].integer = segment;
            result =
                cuLaunchCooperativeKernel(kernel->function, layout->blocks, 1, 1, layout->threads,
                                          1, 1, 0, runtime->stream, (void *[]){words});
        }
    }
    return lam_cuda_check(cuda, result, "launching a kernel");
}

typedef struct laid_out {
    const lam_region *region;
    const lam_library_layout *layout;
} laid_out;

static void write_source(FILE *out, const void *what)
{
    const laid_out *given = what;
    lam_write_library_segments(out, given->region, given->layout);
}

lam_status lam_cuda_prepare_via_library(lam_runtime *runtime, lam_arena *arena,
                                        const lam_region *region, const lam_kernel **prepared)
{
    lam_cuda *cuda = (lam_cuda *)runtime;
    library_kernel *kernel = runtime->host->arena_take(
        arena, 1, sizeof *kernel + region->n_instructions * sizeof *kernel->calls);
    if (!kernel || !lam_arguments_prepare(runtime, arena, region, &kernel->arguments))
        return LAM_ERR_NOMEM;
    kernel->layout = lam_lay_out_for_library(region, &cuda->gpu);
    kernel->batch = lam_region_batch(region);

    int64_t workspace_bytes = 0;
    for (int32_t i = 0; i < region->n_instructions; i++) {
        lam_cuda_call *call = &kernel->calls[kernel->n_calls];
        if (!lam_routine_of(region, &region->instructions[i], &call->routine)) continue;
        lam_status status =
            lam_cuda_prepare_call(cuda, arena, region, &region->instructions[i], call);
        if (status != LAM_OK) return status;
        workspace_bytes = lam_max(workspace_bytes, call->workspace_bytes);
        kernel->n_calls++;
    }
    kernel->base = (lam_kernel){"a matrix at a time", kernel->layout.bytes + workspace_bytes,
                                run_via_library, NULL};
    *prepared = &kernel->base;
    return lam_cuda_load(cuda, write_source, &(laid_out){region, &kernel->layout}, 0, &kernel->base,
                         &kernel->function);
}
