/* Choosing a tile's shape, the order of its lines and the number of layers, by an estimate of their
 * time. */
#include "cuda/contract/contract.h"

/* Of two dozen that were timed on the benchmarks, a choice among these was on average 5% behind the
 * best. The last two are for products with a few lines on one side. */
static const lam_tile_shape plain_shapes[] = {
    {{8, 8}, {16, 2}, {1, 4}, 16, 3},  /* 128 x 64 */
    {{8, 8}, {8, 4}, {1, 2}, 16, 3},   /* 64 x 64 */
    {{4, 12}, {16, 2}, {4, 1}, 16, 2}, /* 256 x 24 */
    {{4, 8}, {8, 4}, {1, 4}, 16, 3},   /* 32 x 128 */
    {{4, 4}, {8, 4}, {2, 2}, 16, 3},   /* 64 x 32 */
    {{4, 8}, {8, 4}, {1, 1}, 16, 3},   /* 32 x 32 */
    {{6, 3}, {4, 8}, {1, 1}, 8, 4},    /* 24 x 24 */
    {{2, 4}, {32, 1}, {4, 1}, 8, 4},   /* 256 x 4 */
    {{4, 2}, {2, 16}, {1, 4}, 8, 4},   /* 8 x 128 */
};
static const lam_tile_shape tensor_core_shapes[] = {
    {{4, 8}, {8, 4}, {2, 2}, 8, 4},  /* 64 x 64 */
    {{4, 8}, {8, 4}, {2, 2}, 16, 2}, /* the same, for long sums */
    {{4, 6}, {8, 4}, {4, 1}, 8, 4},  /* 128 x 24 */
    {{4, 6}, {8, 4}, {4, 1}, 16, 3}, /* the same */
    {{4, 4}, {8, 4}, {1, 2}, 16, 3}, /* 32 x 32 */
};

static bool lies_along_terms(const lam_contraction *c, int side)
{
    const int64_t term = lam_abs(lam_axes_inner(&c->k).stride[side]);
    return term != 0 && term < lam_least_stride(lam_lines_of(c, side), side);
}

static lam_tiling orient(const lam_contraction *c)
{
    return (lam_tiling){
        .is_transposed = lam_least_stride(&c->n, LAM_C) < lam_least_stride(&c->m, LAM_C),
        .along_terms = {lies_along_terms(c, LAM_A), lies_along_terms(c, LAM_B)},
        .layers = 1,
    };
}

/* The bytes that each element costs in whole sectors, if `count` neighbours along an axis move
 * together. Each such run costs a request besides. */
static double bytes_moved(const lam_contraction *c, int side, lam_axis axis, int64_t count)
{
    const int64_t size = lam_facts(c->dtype[side])->size;
    const int64_t apart =
        lam_min(lam_max(lam_abs(axis.stride[side]), 1) * size, LAM_TILING_SECTOR_BYTES);
    const int64_t together = lam_max(lam_min(count, axis.extent), 1), span = together * apart;
    const int64_t overhang = LAM_TILING_SECTOR_BYTES -
                             lam_gcd(lam_gcd(span, axis.extent * apart), LAM_TILING_SECTOR_BYTES);
    return (double)(span + overhang + LAM_TILING_REQUEST_BYTES) / (double)together;
}

/* One side of a tiling. */
typedef struct side_cost {
    int64_t run, tiles;
    double read, written; /* bytes, for an element of the operand and of c */
} side_cost;

static side_cost cost_of_run(const lam_contraction *c, const lam_tiling *t, int side, int64_t run)
{
    const lam_axes *axes = lam_lines_of(c, side);
    const lam_axis inner = lam_axes_inner(axes);
    const int64_t lines = lam_tile_lines(&t->shape, side ^ t->is_transposed);
    const int64_t padded =
        lam_axes_size(axes) / inner.extent * lam_round_up(inner.extent, run ? run : 1);
    return (side_cost){
        .run = run,
        .tiles = lam_ceil_div(padded, lines),
        .read = t->along_terms[side] ? bytes_moved(c, side, lam_axes_inner(&c->k), t->shape.depth)
                : run ? bytes_moved(c, side, axes->axis[lam_fastest_axis(axes, side)], lines / run)
                      : bytes_moved(c, side, inner, lines),
        .written = bytes_moved(c, LAM_C, inner, run ? run : lines),
    };
}

/* Long runs suit c, and short ones the operand. c is contiguous only along the rows. */
static side_cost choose_run(const lam_contraction *c, const lam_tiling *t, int side)
{
    const lam_axes *axes = lam_lines_of(c, side);
    const int own = side ^ t->is_transposed, fastest = lam_fastest_axis(axes, side);
    side_cost best = cost_of_run(c, t, side, 0);
    if (t->along_terms[side] || fastest < 0 || fastest == axes->count - 1) return best;

    const double reads = (double)lam_axes_size(&c->k);
    const double writes = own == LAM_ROWS ? lam_tile_lines(&t->shape, LAM_COLUMNS) : 0;
    const int64_t longest = lam_min(lam_axes_inner(axes).extent, lam_tile_lines(&t->shape, own));
    double least = INFINITY;
    for (int64_t run = 0; run <= longest; run++) {
        const side_cost cost = cost_of_run(c, t, side, run);
        const double bytes = (double)cost.tiles * (reads * cost.read + writes * cost.written);
        if (bytes < least) least = bytes, best = cost;
    }
    return best;
}

/* The cycles for which a multiply-add holds a scheduler. */
static int product_cycles(lam_dtype sum)
{
    switch (sum) {
    case LAM_FLOAT32: return 1;
    case LAM_FLOAT64:
    case LAM_UINT32: return 2;
    case LAM_COMPLEX64: return 4;
    default: return 8;
    }
}

/* What one block asks of its multiprocessor, in cycles. */
typedef struct block_cost {
    double warp;  /* of a scheduler, for each warp */
    double cache; /* of the first-level cache, which is the shared memory too */
} block_cost;

static block_cost cost_of_block(const lam_tiling *t, lam_dtype sum, const side_cost sides[2],
                                double steps)
{
    enum { FETCH_CYCLES = 18, STORE_CYCLES = 11 }; /* with their addresses and their stalls */
    const lam_tile_shape *shape = &t->shape;
    const double rows = lam_tile_lines(shape, LAM_ROWS),
                 columns = lam_tile_lines(shape, LAM_COLUMNS);
    const double threads = lam_tile_threads(shape),
                 sums = shape->each[LAM_ROWS] * shape->each[LAM_COLUMNS];
    const double vectors = (shape->each[LAM_ROWS] + shape->each[LAM_COLUMNS]) *
                           lam_facts(sum)->size / (t->uses_tensor_cores ? 64.0 : 16.0);
    const double products = sums * (t->uses_tensor_cores ? 0.87 : product_cycles(sum));
    const side_cost *down = &sides[t->is_transposed], *across = &sides[!t->is_transposed];
    const double terms = steps * shape->depth;
    const double bytes =
        terms * (rows * down->read + columns * across->read) + rows * columns * down->written;
    return (block_cost){
        .warp = terms * (products + vectors + FETCH_CYCLES * (rows + columns) / threads) +
                STORE_CYCLES * sums,
        .cache = terms * 2 * vectors * threads / LAM_WARP + bytes / LAM_TILING_SECTOR_BYTES,
    };
}

/* Four things bound the time, and overlap imperfectly: issuing instructions, a block's own waits,
 * the first-level cache, and memory. */
static double estimate(const lam_gpu *gpu, const lam_contraction *c, const lam_tiling *t,
                       const side_cost sides[2])
{
    enum { SCHEDULERS = 4, STARTING_CYCLES = 1600, STEP_CYCLES = 100 };
    const lam_tile_shape *shape = &t->shape;
    const lam_dtype sum = lam_facts(c->dtype[LAM_C])->accumulator;
    const lam_tiles_form form = {.walk.dtype[LAM_C] = sum, .shape = *shape};
    const double k = (double)lam_axes_size(&c->k), batch = (double)lam_axes_size(&c->batch);
    const double layers = (double)t->layers, steps = ceil(k / (layers * shape->depth));
    const double tiles = batch * (double)sides[LAM_A].tiles * (double)sides[LAM_B].tiles;
    if (tiles > INT32_MAX || (layers - 1) * steps * shape->depth >= k ||
        lam_tile_bytes(&form, shape->buffers) > gpu->shared_bytes)
        return INFINITY;

    const block_cost block = cost_of_block(t, sum, sides, steps);
    const double blocks = ceil(tiles * layers / gpu->multiprocessors);
    const int shared = lam_tile_bytes(&form, (int)fmin(steps, shape->buffers));
    const int64_t fit = lam_max(gpu->shared_bytes / (shared + LAM_TILING_RESERVED_SHARED_BYTES), 1);
    const double rounds = fmax(blocks / (double)lam_min(lam_tile_residents(&form), fit), 1);
    const double results = (double)lam_results_of(c) * layers * lam_facts(sum)->size;
    double operands = 0;
    for (int side = LAM_A; side <= LAM_B; side++)
        operands += batch * k * (double)lam_axes_size(lam_lines_of(c, side)) *
                    lam_facts(c->dtype[side])->size;
    const double bounds[] = {
        blocks * lam_tile_threads(shape) / LAM_WARP / SCHEDULERS * block.warp,
        rounds * (1.7 * block.warp + STARTING_CYCLES + STEP_CYCLES * steps / (shape->buffers - 1)),
        blocks * block.cache,
        lam_memory_cycles(gpu, operands + results),
    };
    double cubes = 0;
    for (size_t i = 0; i < LAM_COUNT(bounds); i++) cubes += pow(bounds[i], 3);
    const double adding = layers > 1 ? 2 * LAM_LAUNCH_CYCLES + lam_memory_cycles(gpu, results) : 0;
    return LAM_LAUNCH_CYCLES + cbrt(cubes) + adding;
}

lam_tiling lam_choose_tiling(const lam_gpu *gpu, const lam_contraction *c)
{
    const lam_dtype sum = lam_facts(c->dtype[LAM_C])->accumulator;
    const int size = lam_facts(sum)->size;
    const int64_t most_layers =
        lam_min(LAM_TILING_MOST_LAYERED_BYTES / size / lam_results_of(c), LAM_TILING_MOST_LAYERS);
    lam_tiling best = {.cycles = INFINITY}, t = orient(c);
    t.uses_tensor_cores = lam_uses_tensor_cores(gpu, sum);
    const lam_tile_shape *shapes = t.uses_tensor_cores ? tensor_core_shapes : plain_shapes;
    const size_t count =
        t.uses_tensor_cores ? LAM_COUNT(tensor_core_shapes) : LAM_COUNT(plain_shapes);
    for (size_t i = 0; i < count; i++) {
        t.shape = shapes[i];
        if (t.shape.each[LAM_ROWS] * t.shape.each[LAM_COLUMNS] * size > LAM_TILING_MOST_SUM_BYTES)
            continue;
        const side_cost sides[2] = {choose_run(c, &t, LAM_A), choose_run(c, &t, LAM_B)};
        for (int side = LAM_A; side <= LAM_B; side++) t.run[side] = sides[side].run;
        for (t.layers = 1; t.layers <= lam_max(most_layers, 1); t.layers += 1 + t.layers / 8) {
            t.cycles = estimate(gpu, c, &t, sides);
            if (t.cycles < best.cycles) best = t;
        }
    }
    return best;
}

lam_tiling lam_plain_tiling(const lam_contraction *c)
{
    lam_tiling t = orient(c);
    t.shape = (lam_tile_shape){{4, 8}, {16, 2}, {2, 4}, 8, 3};
    return t;
}
