/* Prepares a region for the CPU: its lanes, its strips, its threads and their scratch memory. */
#include "cpu/cpu.h"
#include "cpu/region/batch_sums.h"
#include "cpu/region/walk.h"
#include "cpu/tuning.h"
#include "kernel_ir/builder.h"

static bool copy_region(lam_arena *arena, const lam_region *from, lam_region *to)
{
    *to = *from;
    to->operands = lam_arena_copy(arena, from->operands, from->n_operands, sizeof *to->operands);
    to->values = lam_arena_copy(arena, from->values, from->n_values, sizeof *to->values);
    to->instructions =
        lam_arena_copy(arena, from->instructions, from->n_instructions, sizeof *to->instructions);
    return to->operands && to->values && to->instructions;
}

/* A vector times a shared matrix must be a column, to be joined with others; see products.c. */
static void orient_thin_products(lam_region *region)
{
    for (int32_t i = 0; i < region->n_instructions && !region->via_library; i++) {
        lam_instruction *in = &region->instructions[i];
        if (in->opcode != LAM_OP_GEMM || in->results->cols == 1 || in->part != LAM_PART_ALL ||
            in->options & LAM_DO_SYMMETRIC)
            continue;
        if (in->results->rows == 1) lam_transpose_product(in);
    }
}

static bool has_route(const lam_instruction *in)
{
    return (in->opcode == LAM_OP_LOAD || in->opcode == LAM_OP_STORE) && !in->is_unrolled;
}

/* What a routine loads, it puts in the tile. */
static void keep_routines_from_streams(const lam_region_kernel *kernel)
{
    const lam_routine *routines = kernel->routines.in_regular_strips;
    for (int32_t i = 0; routines && i < kernel->region.n_instructions; i++) {
        const lam_instruction *first = &kernel->region.instructions[i];
        for (const lam_instruction *in = first; in < first + routines[i].n_instructions; in++)
            if (has_route(in)) kernel->routes[in->operand].is_streamed = false;
    }
}

static bool plan_routes(lam_arena *arena, lam_region_kernel *kernel)
{
    const lam_region *region = &kernel->region;
    kernel->routes = lam_arena_take(arena, region->n_operands, sizeof *kernel->routes);
    for (int32_t i = 0; kernel->routes && i < region->n_instructions; i++) {
        const lam_instruction *in = &region->instructions[i];
        if (has_route(in) && !lam_plan_route(arena, region, in, kernel->lanes->width,
                                             kernel->strip_matrices, &kernel->routes[in->operand]))
            return false;
    }
    if (kernel->routes) keep_routines_from_streams(kernel);
    return kernel->routes;
}

/* The strips that stream have chains of their own. */
static bool link_chains(lam_arena *arena, lam_region_kernel *kernel, int64_t *spare_lanes)
{
    const lam_region *region = &kernel->region;
    const int width = kernel->lanes->width, n_tiles = kernel->strip_matrices / width;
    const int lane_bytes = lam_facts(region->dtype)->size * width;
    int32_t *streams = lam_arena_take(arena, region->n_values, sizeof *streams);
    if (!streams) return false;
    for (int32_t i = 0; i < region->n_values; i++) streams[i] = LAM_NONE;
    bool streams_any = false;
    for (int32_t i = 0; i < region->n_instructions; i++) {
        const lam_instruction *in = &region->instructions[i];
        if (!has_route(in) || !kernel->routes[in->operand].is_streamed) continue;
        streams[lam_main_view(in)->value] = in->operand;
        streams_any = true;
    }
    kernel->chains = lam_link_chains(arena, region, NULL, lane_bytes, n_tiles, spare_lanes);
    kernel->streaming_chains =
        streams_any ? lam_link_chains(arena, region, streams, lane_bytes, n_tiles, spare_lanes)
                    : kernel->chains;
    return kernel->chains && kernel->streaming_chains;
}

static int threads_for(double work, double work_per_thread, int64_t most)
{
    double worth = 1 + work / work_per_thread;
    return (int)(worth < (double)most ? worth : (double)most);
}

/* Threads take whole matrices, unless those are too few and large enough to share. */
static lam_status plan_via_library(const lam_runtime *runtime, lam_arena *arena,
                                   lam_region_kernel *kernel)
{
    int sharing = threads_for(lam_region_work(&kernel->region, 1),
                              LAM_REGION_LIBRARY_WORK_PER_THREAD, runtime->settings->threads);
    if (sharing > kernel->threads)
        kernel->threads = 1;
    else
        sharing = 1;
    return lam_prepare_via_library(runtime, arena, &kernel->region, sharing, &kernel->via_library);
}

/* Even strips are much the faster, so long rows are not run together. */
static bool runs_rows_together(const lam_region *region, int64_t width)
{
    return region->batch_shape[region->batch_rank - 1] < LAM_REGION_TILES_IN_A_LONG_ROW * width;
}

static void count_strips(lam_region_kernel *kernel, bool together)
{
    const int64_t length = kernel->region.batch_shape[kernel->region.batch_rank - 1];
    const int64_t width = kernel->lanes->width, left = length % width;
    kernel->n_strips = lam_ceil_div(kernel->batch, kernel->strip_matrices);
    if (kernel->strip_matrices == width || length == kernel->batch || together) return;
    kernel->n_rows = kernel->batch / length;
    kernel->row_strips = lam_ceil_div(length - left, kernel->strip_matrices);
    kernel->band_rows = left ? kernel->strip_matrices / left : 1;
    kernel->n_strips = kernel->n_rows * kernel->row_strips +
                       (left ? lam_ceil_div(kernel->n_rows, kernel->band_rows) : 0);
}

static bool takes_tiles_abreast(const lam_region *region)
{
    for (int32_t i = region->section_starts[LAM_BEFORE_LOOP]; i < region->n_instructions; i++) {
        const lam_opcode opcode = lam_real_opcode(region->instructions[i].opcode);
        if (opcode == LAM_OP_EIGH || opcode == LAM_OP_SVD) return true;
    }
    return false;
}

/* Whatever the strip's length. A shared matrix times columns starts anew with each band of rows. */
static int64_t decodings_of(const lam_region *region, const lam_instruction *in)
{
    enum { BAND = 3 };
    if (in->is_unrolled) return !in->continues_chain;
    if (lam_goes_by_entries(in)) return 1;
    const bool is_joined = in->opcode == LAM_OP_GEMM && in->results->cols == 1 &&
                           in->args->value != LAM_NONE &&
                           region->values[in->args->value].is_uniform;
    return in->layers * (is_joined ? lam_ceil_div(in->results->rows, BAND) : 1);
}

/* A strip stays in the first-level cache, unless its instructions are then so short that decoding
 * them would cost more than the second level does. */
static int64_t tiles_in_strip(const lam_region *region, int64_t tile_bytes, int64_t n_tiles)
{
    enum {
        WORK_PER_DECODING = 1024,
        LONGEST_STRIP_BYTES = 192 << 10,
        LONG_REGION = 8,
        FEWEST_STRIPS = 16
    };
    const int32_t first = region->section_starts[LAM_BEFORE_LOOP];
    int64_t decodings = 0;
    for (int32_t i = first; i < region->n_instructions; i++)
        decodings += decodings_of(region, &region->instructions[i]);
    int64_t tiles =
        (int64_t)(WORK_PER_DECODING * (double)decodings / (lam_region_work(region, 1) + 1));
    const int64_t most = lam_min(LONGEST_STRIP_BYTES / tile_bytes, n_tiles / FEWEST_STRIPS);
    tiles = lam_max(region->n_instructions - first > LONG_REGION ? lam_min(tiles, most) : 1,
                    LAM_REGION_STRIP_BYTES / tile_bytes);
    if (region->stops)
        tiles = lam_max(tiles, most); /* its last few matrices take many iterations */
    if (takes_tiles_abreast(region)) tiles = lam_max(tiles, lam_min(LAM_TILES_ABREAST, most));
    if (tiles > LAM_TILES_ABREAST) tiles = lam_round_up(tiles - 1, LAM_TILES_ABREAST);
    return lam_max(
        lam_min(tiles, region->n_batch_sums ? lam_min(n_tiles, LAM_TILES_PER_DRAIN) : n_tiles), 1);
}

/* With batch sums, it does not depend on the threads, so that they do not change the bits. Each
 * share then ends by draining its lanes, which its work must repay. */
static int64_t strips_in_share(const lam_region_kernel *kernel)
{
    enum { MOST_SHARES_OF_A_SUM = 64, WORK_PER_DRAINED_LANE = 4 };
    const lam_region *region = &kernel->region;
    if (region->n_batch_sums == 0)
        return lam_ceil_div(kernel->n_strips,
                            (int64_t)kernel->threads * LAM_REGION_SHARES_PER_THREAD);
    const int width = kernel->lanes->width;
    const double tiles = WORK_PER_DRAINED_LANE * width * region->n_batch_sums /
                         lam_region_work(region, region->iterations);
    return lam_max(lam_ceil_div(kernel->n_strips, MOST_SHARES_OF_A_SUM),
                   lam_min((int64_t)tiles, LAM_TILES_PER_DRAIN) * width / kernel->strip_matrices);
}

static int64_t bytes_of_matrix(const lam_region *region)
{
    return lam_max(region->tile_size - region->common_size, 1) * lam_facts(region->dtype)->size;
}

lam_status lam_cpu_prepare_region(lam_runtime *runtime, lam_arena *arena, const lam_region *region,
                                  const lam_kernel **prepared)
{
    lam_region_kernel *kernel = lam_arena_take(arena, 1, sizeof *kernel);
    if (!kernel || !copy_region(arena, region, &kernel->region)) return LAM_ERR_NOMEM;

    orient_thin_products(&kernel->region);

    lam_variant variant = lam_variant_for(runtime->settings->isa, region->dtype);
    const int64_t size = lam_facts(region->dtype)->size;
    kernel->batch = lam_region_batch(region);
    bool wide = !region->via_library && kernel->batch >= LAM_FEWEST_VECTOR_LANES &&
                bytes_of_matrix(region) * variant.vector->width <= LAM_REGION_LARGEST_VECTOR_TILE;
    kernel->flushes = runtime->settings->flushes_subnormals && !region->via_library;
    kernel->lanes = wide ? variant.vector : variant.scalar;

    const bool together = runs_rows_together(region, kernel->lanes->width);
    kernel->routines.spans_rows = together && !region->stops;
    lam_status status =
        lam_compile_routines(arena, kernel->lanes, &kernel->region, &kernel->routines);
    if (status != LAM_OK) return status;
    kernel->region.known = NULL;
    if (kernel->routines.in_regular_strips) region = &kernel->region;

    const int width = kernel->lanes->width;
    const int64_t matrix_bytes = bytes_of_matrix(region);
    const int64_t tiles =
        tiles_in_strip(region, matrix_bytes * width, lam_ceil_div(kernel->batch, width));
    kernel->strip_matrices = region->via_library ? 1 : (int)(tiles * width);
    kernel->instruction_work =
        tiles * (int64_t)(1 + lam_region_work(region, 1) / (region->n_instructions + 1));
    count_strips(kernel, together);
    kernel->threads = threads_for(
        lam_region_work(region, region->iterations) * (double)kernel->batch,
        LAM_REGION_WORK_PER_THREAD, lam_min(runtime->settings->threads, kernel->n_strips));
    status = region->via_library ? plan_via_library(runtime, arena, kernel) : LAM_OK;
    if (status != LAM_OK) return status;
    kernel->share = strips_in_share(kernel);
    kernel->n_shares = lam_ceil_div(kernel->n_strips, kernel->share);

    int64_t spare_lanes;
    kernel->batch_sum_options = lam_list_batch_sums(arena, region);
    if (!kernel->batch_sum_options || !plan_routes(arena, kernel) ||
        !link_chains(arena, kernel, &spare_lanes))
        return LAM_ERR_NOMEM;

    if (region->stops && !lam_plan_compaction(arena, &kernel->region, width, kernel->strip_matrices,
                                              &kernel->compaction))
        return LAM_ERR_NOMEM;

    int64_t offsets_bytes =
        2 * (int64_t)sizeof(int64_t) * region->n_operands * kernel->strip_matrices;
    spare_lanes = lam_max(spare_lanes, kernel->routines.spill_lanes);
    kernel->spills_at = kernel->strip_matrices * matrix_bytes + region->common_size * size * width;
    kernel->codes_at = kernel->spills_at + spare_lanes * size * width;
    const int64_t code_lanes =
        kernel->routines.most_codes * lam_max(tiles, LAM_ITERATIONS_PER_DRAIN);
    kernel->offsets_at = lam_round_up(kernel->codes_at + code_lanes * size * width, LAM_CACHE_LINE);
    const int64_t batch_sums_bytes = region->n_batch_sums * size * width;
    kernel->batch_sums_at = lam_round_up(kernel->offsets_at + offsets_bytes, LAM_CACHE_LINE);
    kernel->workspace_at =
        lam_round_up(kernel->batch_sums_at + batch_sums_bytes, LAM_SCRATCH_ALIGNMENT);
    kernel->thread_bytes = lam_round_up(kernel->workspace_at + kernel->via_library.workspace_bytes +
                                            kernel->compaction.workspace_bytes,
                                        LAM_SCRATCH_ALIGNMENT);
    const char *name = region->via_library ? "a matrix at a time"
                       : wide              ? "vector lanes"
                                           : "scalar lanes";
    kernel->base = (lam_kernel){name,
                                kernel->threads * kernel->thread_bytes +
                                    kernel->n_shares * region->n_batch_sums * sizeof(double),
                                lam_walk_region, NULL};
    *prepared = &kernel->base;
    return LAM_OK;
}
