/* Regions on the GPU: one generated kernel each. */
#include "cuda/arguments.h"

enum {
    WORKSPACE_BYTES = 1 << 30, /* for tiles that shared memory cannot hold; unless one is larger */
    WORKSPACE_BLOCKS_PER_MULTIPROCESSOR = 4,
};

typedef struct region_kernel {
    lam_kernel base;
    CUfunction function;
    lam_grid grid;
    lam_arguments arguments;
} region_kernel;

static lam_status run_region(const lam_kernel *base, lam_runtime *runtime, const lam_launch *launch)
{
    const region_kernel *kernel = (const region_kernel *)base;
    lam_word words[LAM_MOST_WORDS];
    lam_arguments_fill(&kernel->arguments, launch, words);
    return lam_cuda_launch((lam_cuda *)runtime, kernel->function, kernel->grid, words);
}

typedef struct shaped_region {
    const lam_region *region;
    lam_region_shape shape;
} shaped_region;

static void write_source(FILE *out, const void *what)
{
    const shaped_region *shaped = what;
    lam_write_region(out, shaped->region, &shaped->shape);
}

lam_status lam_cuda_prepare_region(lam_runtime *runtime, lam_arena *arena, const lam_region *region,
                                   const lam_kernel **prepared)
{
    if (region->singly) return lam_cuda_prepare_singly(runtime, arena, region, prepared);
    lam_cuda *cuda = (lam_cuda *)runtime;
    region_kernel *kernel = runtime->host->arena_take(arena, 1, sizeof *kernel);
    if (!kernel) return LAM_ERR_NOMEM;

    shaped_region shaped = {region, lam_choose_region_shape(region, &cuda->gpu)};
    const lam_region_shape *shape = &shaped.shape;
    int group = shape->threads / shape->team;
    int64_t block_bytes = group * shape->slot * lam_facts(region->dtype)->size;
    int64_t blocks = lam_min(lam_ceil_div(lam_region_batch(region), group), INT32_MAX);
    if (!shape->slots_are_shared)
        blocks = lam_min(lam_min(blocks, lam_max(WORKSPACE_BYTES / block_bytes, 1)),
                         (int64_t)WORKSPACE_BLOCKS_PER_MULTIPROCESSOR * cuda->gpu.multiprocessors);

    *kernel = (region_kernel){
        .base = {shape->in_registers ? "a thread per matrix" : "a team per matrix",
                 shape->slots_are_shared ? 0 : blocks * block_bytes, run_region},
        .grid = {blocks, 1, shape->threads, shape->slots_are_shared ? block_bytes : 0},
    };
    if (!lam_arguments_prepare(runtime, arena, region, &kernel->arguments)) return LAM_ERR_NOMEM;
    *prepared = &kernel->base;
    return lam_cuda_load(cuda, write_source, &shaped, (int)kernel->grid.shared_bytes,
                         &kernel->function);
}

/* A short batch would not repay compiling a kernel. */
bool lam_cuda_prefers_region(const lam_runtime *runtime, lam_dtype dtype, int64_t batch, int64_t m,
                             int64_t n, int64_t k)
{
    (void)runtime, (void)dtype;
    enum { SHORTEST_BATCH = 256, LARGEST_SIZE = 32 };
    return batch >= SHORTEST_BATCH && lam_max(lam_max(m, n), k) <= LARGEST_SIZE && m * n > 1;
}

/* One block takes about as long as a library for one matrix of this size. Its time grows faster
 * than the library's, but many blocks run at once. So the size at which they break even grows with
 * the batch, up to that at which a library beats a full GPU. Measured on an H200. */
bool lam_cuda_prefers_singly(const lam_runtime *runtime, lam_dtype dtype, int64_t batch, int opcode,
                             const lam_sizes *sizes)
{
    (void)dtype;
    lam_engine engine = runtime->settings->engine;
    if (engine != LAM_ENGINE_AUTO)
        return engine == LAM_ENGINE_BLAS && lam_facts_of(opcode)->has_routine;
    const bool is_orthogonal = opcode == LAM_OP_QR || opcode == LAM_OP_EIGH || opcode == LAM_OP_SVD;
    const double for_one = opcode == LAM_OP_GEMM ? 72 : 100;
    const double for_many = opcode == LAM_OP_GEMM ? 256 : is_orthogonal ? 560 : 1000;
    return lam_side_of(sizes) > fmin(for_one * sqrt((double)batch), for_many);
}
