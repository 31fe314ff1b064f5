/* A contraction by tiles: see device/tiles.cuh. */
#include "cuda/contract/contract.h"

/* `line_nest` in device/panels.cuh. */
typedef struct lines_argument {
    lam_nest nest;
    int64_t cut_extent, run;
} lines_argument;

/* `arguments` in device/tiles.cuh. Its pairs are for the tile's rows, then its columns. */
typedef struct tiles_arguments {
    const void *operands[2], *c, *bias;
    lam_split_product split;
    double alpha, beta;
    int64_t share, layer_stride;
    lines_argument lines[2];
    lam_nest batch, terms, blocks;
    lam_walk walk;
} tiles_arguments;

typedef struct tiles_kernel {
    lam_kernel base;
    CUfunction function;
    lam_grid grid;
    bool is_transposed, has_bias;
    tiles_arguments arguments;
} tiles_kernel;

typedef struct tiles_recipe {
    lam_tiling tiling;
    bool finishes_split;
} tiles_recipe;

static lam_status launch_tiles(const lam_kernel *base, lam_runtime *runtime,
                               const lam_launch *launch, const lam_split_product *product)
{
    const tiles_kernel *kernel = (const tiles_kernel *)base;
    tiles_arguments arguments = kernel->arguments;
    for (int side = LAM_A; side <= LAM_B; side++)
        arguments.operands[side ^ kernel->is_transposed] = launch->operands[side];
    arguments.c = launch->operands[LAM_C];
    if (kernel->has_bias) arguments.bias = launch->operands[LAM_BIAS];
    if (product) arguments.split = *product;
    arguments.alpha = launch->scalars[0];
    arguments.beta = launch->scalars[1];
    return lam_cuda_launch((lam_cuda *)runtime, kernel->function, kernel->grid, &arguments);
}

static lam_status run_tiles(const lam_kernel *base, lam_runtime *runtime, const lam_launch *launch)
{
    return launch_tiles(base, runtime, launch, NULL);
}

/* With the rows' operand as a. */
static lam_nest add_shared_axes(lam_walk *walk, const lam_axes *given, bool is_transposed)
{
    const lam_axes axes =
        lam_axes_recast(given, LAM_A ^ is_transposed, LAM_B ^ is_transposed, LAM_C);
    return lam_walk_add(walk, &axes);
}

/* A `run` cuts c's innermost axis in two, and puts the operand's own between the parts. */
static lines_argument add_lines(lam_walk *walk, const lam_axes *given, int side, int64_t run)
{
    const int last = given->count - 1, fastest = lam_fastest_axis(given, side);
    lam_axes axes = lam_axes_recast(given, side, LAM_NO_SIDE, LAM_C);
    if (!run) return (lines_argument){lam_walk_add(walk, &axes), .cut_extent = 1, .run = 1};

    const lam_axis own = axes.axis[fastest], cut = axes.axis[last];
    for (int i = fastest; i < last; i++) axes.axis[i] = axes.axis[i + 1];
    axes.axis[last - 1] = (lam_axis){lam_ceil_div(cut.extent, run),
                                     {run * cut.stride[LAM_A], run, run * cut.stride[LAM_C]}};
    axes.axis[last] = own;
    axes.axis[axes.count++] = (lam_axis){run, {cut.stride[LAM_A], 1, cut.stride[LAM_C]}};
    return (lines_argument){lam_walk_add(walk, &axes), .cut_extent = cut.extent, .run = run};
}

/* Neighbouring blocks go down the rows, along which c is contiguous; unless the rows' operand is
 * the larger, and would not stay in the cache until the next columns need it. */
static lam_nest add_blocks(tiles_arguments *arguments, const lam_tile_shape *shape,
                           int element_size)
{
    const int64_t rows = arguments->lines[LAM_ROWS].nest.size,
                  columns = arguments->lines[LAM_COLUMNS].nest.size;
    const bool goes_across =
        rows > columns && rows > LAM_TILING_CACHED_BYTES / element_size / arguments->share;
    lam_axes axes = {3, {{arguments->batch.size, {[LAM_C] = 1}}}};
    for (int own = LAM_ROWS; own <= LAM_COLUMNS; own++) {
        lam_axis *axis = &axes.axis[2 - (own ^ goes_across)];
        axis->stride[own] = lam_tile_lines(shape, own);
        axis->extent = lam_ceil_div(arguments->lines[own].nest.size, axis->stride[own]);
    }
    lam_axes_merge(&axes);
    return lam_walk_add(&arguments->walk, &axes);
}

static lam_status prepare_layer(lam_runtime *runtime, lam_arena *arena, const lam_contraction *c,
                                int64_t layers, const void *how, const lam_kernel **prepared)
{
    const tiles_recipe *recipe = how;
    const lam_tiling *tiling = &recipe->tiling;
    tiles_kernel *kernel = runtime->host->arena_take(arena, 1, sizeof *kernel);
    if (!kernel) return LAM_ERR_NOMEM;
    *kernel = (tiles_kernel){.base = {"strided tiles", 0, run_tiles, NULL},
                             .is_transposed = tiling->is_transposed,
                             .has_bias = c->has_bias};
    lam_tiles_form form = {.shape = tiling->shape,
                           .reads_c = c->reads_c,
                           .finishes_split = recipe->finishes_split,
                           .uses_tensor_cores = tiling->uses_tensor_cores};
    lam_dtype dtypes[LAM_SIDES] = {[LAM_C] = c->dtype[LAM_C]};

    tiles_arguments *arguments = &kernel->arguments;
    arguments->batch = add_shared_axes(&arguments->walk, &c->batch, tiling->is_transposed);
    arguments->terms = add_shared_axes(&arguments->walk, &c->k, tiling->is_transposed);
    for (int side = LAM_A; side <= LAM_B; side++) {
        const int own = side ^ tiling->is_transposed;
        arguments->lines[own] =
            add_lines(&arguments->walk, lam_lines_of(c, side), side, tiling->run[side]);
        dtypes[own] = c->dtype[side];
        form.along_terms[own] = tiling->along_terms[side];
        form.has_bias[own] = c->has_bias && side == LAM_A;
    }
    const int64_t steps = lam_ceil_div(arguments->terms.size, layers * form.shape.depth);
    arguments->share = steps * form.shape.depth;
    form.in_runs = lam_sums_in_runs(c->dtype[LAM_C], arguments->share);
    arguments->layer_stride = lam_results_of(c);
    arguments->blocks = add_blocks(arguments, &form.shape, lam_facts(dtypes[LAM_ROWS])->size);
    form.walk = lam_walk_form_of(&arguments->walk, dtypes);
    kernel->grid = (lam_grid){arguments->blocks.size, layers, lam_tile_threads(&form.shape),
                              lam_tile_bytes(&form, (int)lam_min(steps, form.shape.buffers))};
    *prepared = &kernel->base;
    return lam_cuda_load((lam_cuda *)runtime, lam_write_tiles, &form,
                         lam_tile_bytes(&form, form.shape.buffers), &kernel->base,
                         &kernel->function);
}

lam_status lam_cuda_prepare_tiles(lam_runtime *runtime, lam_arena *arena, const lam_contraction *c,
                                  const lam_tiling *tiling, const lam_kernel **prepared)
{
    return lam_cuda_prepare_layers(runtime, arena, c, tiling->layers, prepare_layer,
                                   &(tiles_recipe){*tiling, false}, prepared);
}

lam_status lam_cuda_prepare_split_finish(lam_runtime *runtime, lam_arena *arena,
                                         const lam_contraction *c, const lam_kernel **prepared)
{
    return prepare_layer(runtime, arena, c, 1, &(tiles_recipe){lam_plain_tiling(c), true},
                         prepared);
}

lam_status lam_cuda_finish_split(const lam_kernel *finish, lam_runtime *runtime,
                                 const lam_launch *launch, const lam_split_product *product)
{
    return launch_tiles(finish, runtime, launch, product);
}
