/* Regions on the CPU: chooses the lanes, and walks the batch strip by strip, across threads. */
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/cpu.h"
#include "cpu/float_mode.h"
#include "cpu/region/singly.h"
#include "cpu/region/totals.h"
#include "region/builder.h"

enum {
    STRIP_BYTES = 12 << 10,
    LARGEST_VECTOR_TILE = 32 << 20,    /* bytes; past it, one matrix at a time */
    WORK_PER_THREAD = 1 << 16,         /* less than this does not repay waking a thread */
    LIBRARY_WORK_PER_THREAD = 1 << 23, /* nor this, within a library's routine */
    SHARES_PER_THREAD = 16,
    SHARES_OF_A_TOTAL = 64, /* whatever the threads, so that they do not change its bits */
    TILES_PER_DRAIN = 32,   /* a lane adds up so many terms before they go to float64 */
    TILES_IN_A_LONG_ROW = 3,
};

typedef struct region_kernel {
    lam_kernel base;
    lam_region region;
    const lam_lanes *lanes;
    lam_route *routes; /* by operand */
    int64_t batch, n_strips;
    int64_t row_strips; /* if strips start anew with each run of the last batch axis, how many */
    int64_t share, n_shares; /* the strips that a thread takes at a time */
    int strip_matrices, threads;
    bool flushes;      /* subnormal numbers to zero */
    lam_singly singly; /* if the region is */
    /* A thread's scratch is its tiles, its offsets, its totals, and the workspace for going singly.
     * After the last thread's come the totals of each share. */
    int64_t offsets_at, totals_at, totals_bytes, workspace_at, thread_bytes;
} region_kernel;

/* A thread's strip, moving through the batch. */
typedef struct walker {
    const region_kernel *kernel;
    const lam_runtime *runtime;
    lam_strip strip;
    int64_t *offsets;      /* a table for each operand, for even strips; then one for the others */
    int even_lanes_filled; /* in the first */
    bool has_common;       /* values, in its tiles */
} walker;

static void start_walker(walker *w, const region_kernel *kernel, const lam_runtime *runtime,
                         const lam_launch *launch, int thread)
{
    char *scratch = (char *)launch->scratch + thread * kernel->thread_bytes;
    w->kernel = kernel;
    w->runtime = runtime;
    w->even_lanes_filled = 0;
    w->has_common = kernel->region.common_size == 0;
    w->strip.tile_step = kernel->region.tile_size - kernel->region.common_size;
    w->strip.layer = 0;
    w->strip.turn = 0;
    w->strip.failure = LAM_NO_FAILURE;
    w->strip.totals = scratch + kernel->totals_at;
    memset(w->strip.totals, 0, kernel->totals_bytes);
    for (int32_t i = 0; i < kernel->region.n_operands; i++)
        w->strip.operands[i].data = launch->operands[i];
    w->strip.region = &kernel->region;
    w->strip.routes = kernel->routes;
    w->strip.scalars = launch->scalars;
    w->strip.tiles = scratch;
    w->offsets = (int64_t *)(scratch + kernel->offsets_at);
}

/* The offsets of a strip's lanes from its first matrix, which is at `index`. */
static void fill_offsets(const lam_strip *strip, int lanes, const int64_t *strides,
                         const int64_t *first_index, int64_t *offsets)
{
    const int64_t *shape = strip->region->batch_shape;
    int last = strip->region->batch_rank - 1;
    int64_t index[LAM_MAX_RANK], offset = 0;
    for (int axis = 0; axis <= last; axis++) index[axis] = first_index[axis];
    for (int i = 0; i < lanes; i++) {
        offsets[i] = offset;
        for (int axis = last; axis >= 0 && i + 1 < strip->n_matrices; axis--) {
            offset += strides[axis];
            if (++index[axis] < shape[axis]) break;
            offset -= strides[axis] * shape[axis];
            index[axis] = 0;
        }
    }
}

/* Gives the strip's first matrix. A long row has strips of whole tiles, and one for what is left.
 */
static int64_t locate_strip(const region_kernel *kernel, int64_t index, int *n_matrices)
{
    if (!kernel->row_strips) {
        const int64_t first = index * kernel->strip_matrices;
        *n_matrices = (int)lam_min(kernel->strip_matrices, kernel->batch - first);
        return first;
    }
    const int64_t length = kernel->region.batch_shape[kernel->region.batch_rank - 1];
    const int64_t tiled = length - length % kernel->lanes->width;
    const int64_t start = lam_min(index % kernel->row_strips * kernel->strip_matrices, tiled);
    *n_matrices =
        (int)(start == tiled ? length - tiled : lam_min(kernel->strip_matrices, tiled - start));
    return index / kernel->row_strips * length + start;
}

static void move_walker(walker *w, int64_t first)
{
    const region_kernel *kernel = w->kernel;
    const lam_region *region = &kernel->region;
    lam_strip *strip = &w->strip;
    int width = kernel->lanes->width, last = region->batch_rank - 1;
    strip->is_first = first == 0;
    strip->n_tiles = (strip->n_matrices + width - 1) / width;

    int64_t index[LAM_MAX_RANK] = {0};
    for (int axis = last; axis > 0; axis--) {
        index[axis] = first % region->batch_shape[axis];
        first /= region->batch_shape[axis];
    }
    index[0] = first;
    const int lanes = strip->n_tiles * width;
    strip->is_even = strip->n_matrices == lanes && index[last] + lanes <= region->batch_shape[last];
    int64_t *tables =
        w->offsets + (strip->is_even ? 0 : region->n_operands * kernel->strip_matrices);

    for (int32_t i = 0; i < region->n_operands; i++) {
        const int64_t *strides = region->operands[i].batch_strides;
        int64_t offset = 0;
        for (int axis = 0; axis <= last; axis++) offset += index[axis] * strides[axis];
        lam_strip_operand *operand = &strip->operands[i];
        operand->start = offset;
        operand->offsets = tables + (int64_t)i * kernel->strip_matrices;
        if (!strip->is_even || lanes > w->even_lanes_filled)
            fill_offsets(strip, lanes, strides, index, operand->offsets);
    }
    if (strip->is_even) w->even_lanes_filled = (int)lam_max(w->even_lanes_filled, lanes);
}

static void run_section(walker *w, lam_section section)
{
    const lam_region *region = &w->kernel->region;
    lam_strip_step *const *steps = w->kernel->lanes->steps;
    lam_strip *strip = &w->strip;
    const lam_instruction *in = region->instructions + region->section_starts[section],
                          *end = region->instructions + region->section_starts[section + 1];
    for (; in < end; in++) {
        const int32_t layers = in->opcode == LAM_OP_SUM ? 1 : in->layers;
        for (strip->layer = 0; strip->layer < layers; strip->layer++) steps[in->opcode](strip, in);
    }
}

static void run_strip(walker *w, int64_t index)
{
    const region_kernel *kernel = w->kernel;
    lam_strip *strip = &w->strip;
    move_walker(w, locate_strip(kernel, index, &strip->n_matrices));
    if (kernel->region.singly) {
        lam_singly_run(&kernel->singly, w->runtime, strip,
                       (char *)strip->tiles + kernel->workspace_at);
        return;
    }
    if (!w->has_common) {
        const int n_tiles = strip->n_tiles;
        strip->n_tiles = 1;
        run_section(w, LAM_COMMON);
        strip->n_tiles = n_tiles;
        w->has_common = true;
    }
    run_section(w, LAM_BEFORE_LOOP);
    for (; strip->turn < kernel->region.turns; strip->turn++) run_section(w, LAM_IN_LOOP);
    strip->turn = 0;
    run_section(w, LAM_AFTER_LOOP);
}

static double *totals_of_shares(const region_kernel *kernel, const lam_launch *launch)
{
    return (double *)((char *)launch->scratch + kernel->threads * kernel->thread_bytes);
}

static void run_share(walker *w, const lam_launch *launch, int64_t share)
{
    const region_kernel *kernel = w->kernel;
    const int32_t n_totals = kernel->region.n_totals;
    const int64_t end = lam_min((share + 1) * kernel->share, kernel->n_strips);
    double *sums = totals_of_shares(kernel, launch) + share * n_totals;
    for (int32_t i = 0; i < n_totals; i++) sums[i] = 0;
    const uint64_t callers_mode = kernel->flushes ? lam_flush_subnormals() : 0;
    for (int64_t strip = share * kernel->share, tiles = 0; strip < end; strip++) {
        run_strip(w, strip);
        tiles += w->strip.n_tiles;
        if (n_totals == 0 || (tiles + w->strip.n_tiles <= TILES_PER_DRAIN && strip + 1 < end))
            continue;
        lam_drain_lanes(&kernel->region, w->strip.totals, kernel->lanes->width, sums);
        tiles = 0;
    }
    if (kernel->flushes) lam_restore_float_mode(callers_mode);
}

static lam_status run_region(const lam_kernel *base, lam_runtime *runtime, const lam_launch *launch)
{
    const region_kernel *kernel = (const region_kernel *)base;
    uint64_t failure = LAM_NO_FAILURE;
    walker w;
    if (kernel->threads == 1) {
        start_walker(&w, kernel, runtime, launch, 0);
        for (int64_t share = 0; share < kernel->n_shares; share++) run_share(&w, launch, share);
        failure = w.strip.failure;
    } else {
#pragma omp parallel num_threads(kernel->threads) private(w) reduction(min : failure)
        {
            start_walker(&w, kernel, runtime, launch, omp_get_thread_num());
#pragma omp for schedule(dynamic) nowait
            for (int64_t share = 0; share < kernel->n_shares; share++) run_share(&w, launch, share);
            failure = w.strip.failure;
        }
    }
    if (kernel->region.n_totals)
        lam_write_totals(&kernel->region, totals_of_shares(kernel, launch), kernel->n_shares,
                         launch);
    if (failure != LAM_NO_FAILURE) lam_note_failure(launch, failure);
    return LAM_OK;
}

static bool copy_region(lam_arena *arena, const lam_region *from, lam_region *to)
{
    *to = *from;
    to->operands = lam_arena_copy(arena, from->operands, from->n_operands, sizeof *to->operands);
    to->values = lam_arena_copy(arena, from->values, from->n_values, sizeof *to->values);
    to->instructions =
        lam_arena_copy(arena, from->instructions, from->n_instructions, sizeof *to->instructions);
    return to->operands && to->values && to->instructions;
}

static bool is_flat(lam_tile_view view)
{
    return view.row_step == view.cols * view.col_step;
}

/* Makes a map's inner loop as long as it can be. */
static void simplify_map(lam_instruction *in)
{
    if (in->opcode != LAM_OP_MAP || in->detail == LAM_FN_COLUMN || in->detail == LAM_FN_TRIANGLE)
        return;
    lam_tile_view *const views[] = {in->results, in->args, in->args + 1, in->args + 2};
    const int n_views = 1 + LAM_ARITY(in->detail);
    if (in->results->col_step != 1 && in->part == LAM_PART_ALL)
        for (int i = 0; i < n_views; i++) *views[i] = lam_view_transposed(*views[i]);
    bool flattens = in->part == LAM_PART_ALL;
    for (int i = 0; i < n_views; i++) flattens &= is_flat(*views[i]);
    for (int i = 0; i < n_views && flattens; i++) {
        views[i]->cols *= views[i]->rows;
        views[i]->rows = 1;
    }
}

static bool plan_instructions(lam_arena *arena, region_kernel *kernel)
{
    const lam_region *region = &kernel->region;
    kernel->routes = lam_arena_take(arena, region->n_operands, sizeof *kernel->routes);
    for (int32_t i = 0; kernel->routes && i < region->n_instructions; i++) {
        lam_instruction *in = &region->instructions[i];
        simplify_map(in);
        if ((in->opcode == LAM_OP_LOAD || in->opcode == LAM_OP_STORE) &&
            !lam_plan_route(arena, region, in, kernel->lanes->width, kernel->strip_matrices,
                            &kernel->routes[in->operand]))
            return false;
    }
    return kernel->routes;
}

static int threads_for(double work, double work_per_thread, int64_t most)
{
    double worth = 1 + work / work_per_thread;
    return (int)(worth < (double)most ? worth : (double)most);
}

/* Threads take whole matrices, unless those are too few and large enough to share. */
static lam_status plan_singly(const lam_runtime *runtime, lam_arena *arena, region_kernel *kernel)
{
    int sharing = threads_for(lam_region_work(&kernel->region, 1), LIBRARY_WORK_PER_THREAD,
                              runtime->settings->threads);
    if (sharing > kernel->threads)
        kernel->threads = 1;
    else
        sharing = 1;
    return lam_singly_prepare(runtime, arena, &kernel->region, sharing, &kernel->singly);
}

/* Even strips are much the faster, so long rows are not run together. */
static void count_strips(region_kernel *kernel)
{
    const int64_t length = kernel->region.batch_shape[kernel->region.batch_rank - 1];
    const int64_t width = kernel->lanes->width, left = length % width;
    kernel->n_strips = lam_ceil_div(kernel->batch, kernel->strip_matrices);
    if (kernel->strip_matrices == width || length == kernel->batch ||
        length < TILES_IN_A_LONG_ROW * width)
        return;
    kernel->row_strips = lam_ceil_div(length - left, kernel->strip_matrices) + (left > 0);
    kernel->n_strips = kernel->batch / length * kernel->row_strips;
}

/* A strip stays in the first-level cache, unless its instructions are then so short that decoding
 * them would cost more than the second level does. */
static int64_t tiles_in_strip(const lam_region *region, int64_t tile_bytes)
{
    const int WORK_PER_DECODING = atoi(getenv("WPD") ?: "256"),
              LONGEST_STRIP_BYTES = atoi(getenv("LSB") ?: "96") << 10;
    const int32_t n_instructions = region->n_instructions - region->section_starts[LAM_BEFORE_LOOP];
    int64_t decodings = 0;
    for (int32_t i = region->n_instructions - n_instructions; i < region->n_instructions; i++)
        decodings +=
            region->instructions[i].opcode == LAM_OP_SUM ? 1 : region->instructions[i].layers;
    const int64_t repaying =
        (int64_t)(WORK_PER_DECODING * (double)decodings / (lam_region_work(region, 1) + 1));
    const int64_t tiles =
        lam_max(STRIP_BYTES / tile_bytes,
                n_instructions > 8 ? lam_min(repaying, LONGEST_STRIP_BYTES / tile_bytes) : 0);
    return lam_max(region->n_totals ? lam_min(tiles, TILES_PER_DRAIN) : tiles, 1);
}

lam_status lam_cpu_prepare_region(lam_runtime *runtime, lam_arena *arena, const lam_region *region,
                                  const lam_kernel **prepared)
{
    region_kernel *kernel = lam_arena_take(arena, 1, sizeof *kernel);
    if (!kernel || !copy_region(arena, region, &kernel->region)) return LAM_ERR_NOMEM;

    lam_variant variant = lam_variant_for(runtime->settings->isa, region->dtype);
    const int64_t size = lam_facts(region->dtype)->size;
    const int64_t matrix_bytes = lam_max(region->tile_size - region->common_size, 1) * size;
    kernel->batch = lam_region_batch(region);
    bool wide = !region->singly && kernel->batch >= LAM_FEWEST_VECTOR_LANES &&
                matrix_bytes * variant.vector->width <= LARGEST_VECTOR_TILE;
    kernel->flushes = runtime->settings->flushes_subnormals && !region->singly;
    kernel->lanes = wide ? variant.vector : variant.scalar;

    int width = kernel->lanes->width;
    const int64_t tiles =
        lam_min(tiles_in_strip(region, matrix_bytes * width), lam_ceil_div(kernel->batch, width));
    kernel->strip_matrices = region->singly ? 1 : (int)(tiles * width);
    count_strips(kernel);
    kernel->threads =
        threads_for(lam_region_work(region, region->turns) * (double)kernel->batch, WORK_PER_THREAD,
                    lam_min(runtime->settings->threads, kernel->n_strips));
    lam_status status = region->singly ? plan_singly(runtime, arena, kernel) : LAM_OK;
    if (status != LAM_OK) return status;
    kernel->share = lam_ceil_div(kernel->n_strips,
                                 region->n_totals ? SHARES_OF_A_TOTAL
                                                  : (int64_t)kernel->threads * SHARES_PER_THREAD);
    kernel->n_shares = lam_ceil_div(kernel->n_strips, kernel->share);

    int64_t offsets_bytes =
        2 * (int64_t)sizeof(int64_t) * region->n_operands * kernel->strip_matrices;
    kernel->offsets_at = lam_round_up(
        kernel->strip_matrices * matrix_bytes + region->common_size * size * width, LAM_CACHE_LINE);
    kernel->totals_bytes = region->n_totals * size * width;
    kernel->totals_at = lam_round_up(kernel->offsets_at + offsets_bytes, LAM_CACHE_LINE);
    kernel->workspace_at =
        lam_round_up(kernel->totals_at + kernel->totals_bytes, LAM_SCRATCH_ALIGNMENT);
    kernel->thread_bytes =
        lam_round_up(kernel->workspace_at + kernel->singly.workspace_bytes, LAM_SCRATCH_ALIGNMENT);
    const char *name = region->singly ? "a matrix at a time"
                       : wide         ? "vector lanes"
                                      : "scalar lanes";
    kernel->base = (lam_kernel){name,
                                kernel->threads * kernel->thread_bytes +
                                    kernel->n_shares * region->n_totals * sizeof(double),
                                run_region, NULL};
    *prepared = &kernel->base;
    return plan_instructions(arena, kernel) ? LAM_OK : LAM_ERR_NOMEM;
}
