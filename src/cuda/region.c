/* Regions on the GPU: one generated kernel each. */
#include <string.h>

#include "cuda/runtime.h"

enum {
    /* The words of `arguments` in device/staging.cuh. */
    FIRST_FAILURE_WORD = 0,
    WORKSPACE_WORD,
    BATCH_WORD,
    OPERAND_WORDS = 3, /* before its batch strides */
    MOST_WORDS = BATCH_WORD + 1 + LAM_MAX_RANK +
                 LAM_REGION_MAX_OPERANDS * (OPERAND_WORDS + LAM_MAX_RANK) + LAM_REGION_MAX_SCALARS +
                 1,

    WORKSPACE_BYTES = 256 << 20, /* unless one tile alone is larger */
    WORKSPACE_BLOCKS_PER_MULTIPROCESSOR = 4,
};

/* A kernel's argument is an array of these. */
typedef union word {
    const void *pointer;
    int64_t integer;
    double real;
} word;

typedef struct region_kernel {
    lam_kernel base;
    CUfunction function;
    lam_grid grid;
    int n_operands, n_scalars;
    int operands_at, operand_words, scalars_at;
    word words[]; /* all but the pointers and the scalars */
} region_kernel;

static lam_status run_region(const lam_kernel *base, lam_runtime *runtime, const lam_launch *launch)
{
    const region_kernel *kernel = (const region_kernel *)base;
    word words[MOST_WORDS];
    memcpy(words, kernel->words, kernel->scalars_at * sizeof *words);
    words[FIRST_FAILURE_WORD].pointer = launch->first_failure;
    words[WORKSPACE_WORD].pointer = launch->scratch;
    for (int i = 0; i < kernel->n_operands; i++)
        words[kernel->operands_at + i * kernel->operand_words].pointer = launch->operands[i];
    /* The array has a spare entry, since it cannot be empty. */
    for (int i = 0; i <= kernel->n_scalars; i++)
        words[kernel->scalars_at + i].real = i < kernel->n_scalars ? launch->scalars[i] : 0;
    return lam_cuda_launch((lam_cuda *)runtime, kernel->function, kernel->grid, words);
}

static void fill_words(const lam_region *region, word *next)
{
    next += BATCH_WORD;
    next++->integer = lam_region_batch(region);
    for (int axis = 0; axis < region->batch_rank; axis++)
        next++->integer = region->batch_shape[axis];
    for (int32_t i = 0; i < region->n_operands; i++) {
        const lam_region_operand *operand = &region->operands[i];
        next++->pointer = NULL;
        next++->integer = operand->row_stride;
        next++->integer = operand->col_stride;
        for (int axis = 0; axis < region->batch_rank; axis++)
            next++->integer = operand->batch_strides[axis];
    }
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
    lam_cuda *cuda = (lam_cuda *)runtime;
    int operands_at = BATCH_WORD + 1 + region->batch_rank;
    int operand_words = OPERAND_WORDS + region->batch_rank;
    int scalars_at = operands_at + region->n_operands * operand_words;
    region_kernel *kernel =
        runtime->host->arena_take(arena, 1, sizeof *kernel + scalars_at * sizeof(word));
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
        .n_operands = region->n_operands,
        .n_scalars = region->n_scalars,
        .operands_at = operands_at,
        .operand_words = operand_words,
        .scalars_at = scalars_at,
    };
    fill_words(region, kernel->words);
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
