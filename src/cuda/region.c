/* Regions on the GPU: one generated kernel each. */
#include "cuda/arguments.h"

typedef struct region_kernel {
    lam_kernel base;
    CUfunction function;
    lam_grid grid;
    int32_t n_batch_sums;
    bool keeps_sums;
    lam_arguments arguments;
} region_kernel;

static lam_status run_region(const lam_kernel *base, lam_runtime *runtime, const lam_launch *launch)
{
    const region_kernel *kernel = (const region_kernel *)base;
    lam_cuda *cuda = (lam_cuda *)runtime;
    lam_word words[LAM_MOST_WORDS];
    lam_arguments_fill(&kernel->arguments, launch, words);
    words[LAM_SHARES_WORD].integer = kernel->grid.blocks;
    const lam_status status = lam_cuda_launch(cuda, kernel->function, kernel->grid, words);
    if (status != LAM_OK || kernel->n_batch_sums == 0) return status;
    words[LAM_SEGMENT_WORD].integer =
        kernel->keeps_sums ? LAM_ADD_TO_BATCH_SUMS : LAM_SET_BATCH_SUMS;
    const lam_grid finishing = {lam_min(kernel->n_batch_sums, LAM_REGION_MOST_FINISHING_BLOCKS), 1,
                                kernel->grid.threads, 0};
    return lam_cuda_launch(cuda, kernel->function, finishing, words);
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

/* Of blocks that persist, there are only as many as can run at once. */
static lam_status count_blocks(lam_cuda *cuda, const shaped_region *shaped, int64_t slot_bytes,
                               region_kernel *kernel)
{
    const lam_region *region = shaped->region;
    const lam_region_shape *shape = &shaped->shape;
    int64_t blocks = lam_ceil_div(lam_region_batch(region), shape->threads / shape->team);
    if (!shape->slots_are_shared)
        blocks = lam_min(lam_min(blocks, lam_max(LAM_REGION_WORKSPACE_BYTES / slot_bytes, 1)),
                         (int64_t)LAM_REGION_WORKSPACE_BLOCKS_PER_MULTIPROCESSOR *
                             cuda->gpu.multiprocessors);
    int resident = INT32_MAX;
    CUresult result = CUDA_SUCCESS;
    if (shape->persists) {
        lam_cuda_enter(cuda);
        result = cuOccupancyMaxActiveBlocksPerMultiprocessor(
            &resident, kernel->function, shape->threads, kernel->grid.shared_bytes);
        lam_cuda_leave(cuda);
    }
    blocks = lam_min(blocks, lam_max(resident, 1) * cuda->gpu.multiprocessors);
    kernel->grid.blocks = lam_min(blocks, INT32_MAX);
    return lam_cuda_check(cuda, result, "sizing a grid");
}

lam_status lam_cuda_prepare_region(lam_runtime *runtime, lam_arena *arena, const lam_region *region,
                                   const lam_kernel **prepared)
{
    if (region->via_library) return lam_cuda_prepare_via_library(runtime, arena, region, prepared);
    lam_cuda *cuda = (lam_cuda *)runtime;
    region_kernel *kernel = runtime->host->arena_take(arena, 1, sizeof *kernel);
    if (!kernel) return LAM_ERR_NOMEM;

    const shaped_region shaped = {region, lam_choose_region_shape(region, &cuda->gpu)};
    const lam_region_shape *shape = &shaped.shape;
    const int64_t size = lam_facts(region->dtype)->size;
    const int64_t slot_bytes = shape->threads / shape->team * shape->slot * size;
    const int64_t shared_bytes = shape->common * size + (shape->slots_are_shared ? slot_bytes : 0);
    *kernel = (region_kernel){
        .base = {shape->team == 1 ? "a thread per matrix" : "a team per matrix", 0, run_region,
                 NULL},
        .grid = {0, 1, shape->threads, shared_bytes},
        .n_batch_sums = region->n_batch_sums,
        .keeps_sums = region->keeps_sums,
    };
    if (!lam_arguments_prepare(runtime, arena, region, &kernel->arguments)) return LAM_ERR_NOMEM;
    *prepared = &kernel->base;
    lam_status status = lam_cuda_load(cuda, write_source, &shaped, (int)shared_bytes, &kernel->base,
                                      &kernel->function);
    if (status == LAM_OK) status = count_blocks(cuda, &shaped, slot_bytes, kernel);
    kernel->base.scratch_bytes = kernel->grid.blocks * (region->n_batch_sums * sizeof(double) +
                                                        (shape->slots_are_shared ? 0 : slot_bytes));
    return status;
}

bool lam_cuda_spills(const lam_runtime *runtime, const lam_region *region)
{
    return lam_is_tile_too_large(region, &((const lam_cuda *)runtime)->gpu);
}

/* A short batch would not repay compiling a kernel. Larger matrices are bound by a region's reads
 * of shared memory, which tiles make as vectors. Float64 on the tensor cores is not, and leads
 * until a library's tiles are full. */
bool lam_cuda_prefers_region(const lam_runtime *runtime, lam_dtype dtype, int64_t batch, int64_t m,
                             int64_t n, int64_t k)
{
    enum { SHORTEST_BATCH = 256, LARGEST_SIZE = 32 };
    const lam_gpu *gpu = &((const lam_cuda *)runtime)->gpu;
    const int64_t side = lam_uses_tensor_cores(gpu, dtype) ? 31 : dtype == LAM_FLOAT32 ? 20 : 28;
    return runtime->settings->strategy == LAM_STRATEGY_AUTO && batch >= SHORTEST_BATCH &&
           lam_max(lam_max(m, n), k) <= LARGEST_SIZE && m * n > 1 &&
           m * n * k <= side * side * side;
}

/* One block takes about as long as a library for one matrix of this size. Its time grows faster
 * than the library's, but many blocks run at once. So the size at which they break even grows with
 * the batch, up to that at which a library beats a full GPU. Measured on an H200. */
bool lam_cuda_prefers_library(const lam_runtime *runtime, lam_dtype dtype, int64_t batch,
                              int opcode, const lam_sizes *sizes)
{
    (void)dtype;
    lam_engine engine = runtime->settings->engine;
    if (engine != LAM_ENGINE_AUTO)
        return engine == LAM_ENGINE_BLAS && lam_facts_of(opcode)->has_routine;
    opcode = (int)lam_real_opcode(opcode);
    const bool is_orthogonal = opcode == LAM_OP_QR || opcode == LAM_OP_EIGH || opcode == LAM_OP_SVD;
    const double for_one = opcode == LAM_OP_GEMM ? 72 : 100;
    const double for_many = opcode == LAM_OP_GEMM ? 256 : is_orthogonal ? 560 : 1000;
    return lam_side_of(sizes) > fmin(for_one * sqrt((double)batch), for_many);
}
