/* Loads and stores: transposes between matrices in memory and the lanes of a tile. Compiled once
 * per variant; see cpu/simd.h. */
#include "cpu/region/call.h"

INLINE element *memory_of(const lam_strip *strip, int32_t operand)
{
    return (element *)strip->operands[operand].data + lam_strip_start(strip, operand);
}

/* One element at a time, for any strides. */
INLINE void move_elements(bool loads, const lam_strip *strip, const lam_instruction *in)
{
    const lam_region *region = strip->region;
    const lam_region_operand *operand = &region->operands[in->operand];
    const lam_tile_view view = loads ? in->results[0] : in->args[0];
    const int64_t row_stride = operand->row_stride, col_stride = operand->col_stride;
    const int64_t tile_step = tile_step_of(strip, view), n_tiles = strip->n_tiles;
    const int64_t *offsets = strip->operands[in->operand].offsets;
    element *base = memory_of(strip, in->operand);
    lane *tiles = matrix_in(strip, view).data;

    for (int i = 0; i < view.rows; i++) {
        const int end = in->part == LAM_PART_LOWER ? i + 1 : view.cols;
        for (int j = in->part == LAM_PART_UPPER ? i : 0; j < end; j++) {
            element *memory = base + i * row_stride + j * col_stride;
            lane *entry = tiles + i * view.row_step + j * view.col_step;
            for (int64_t t = 0; t < n_tiles; t++, entry += tile_step) {
                lane_parts parts = {loads ? lane_of(0) : *entry};
                UNROLL
                for (int l = 0; l < LANES; l++) {
                    if (loads)
                        parts.of_matrix[l] = memory[offsets[t * LANES + l]];
                    else
                        memory[offsets[t * LANES + l]] = parts.of_matrix[l];
                }
                if (loads) *entry = parts.whole;
            }
        }
    }
}

#ifndef LAM_SCALAR_LANES

/* Only as far as the second-level cache, which can wait for many more lines than the first. */
INLINE void prefetch(const void *address)
{
    __builtin_prefetch(address, 0, 1);
}

INLINE void move_chunk(bool loads, lane *tile, int64_t step, element *memory,
                       const int64_t *offsets)
{
    vector v[CHUNK_WIDTH];
    if (loads) vector_load_transposed(v, memory, offsets);
    UNROLL
    for (int t = 0; t < CHUNK_WIDTH; t++) {
        if (loads)
            tile[t * step] = v[t];
        else
            v[t] = tile[t * step];
    }
    if (!loads) vector_store_transposed(v, memory, offsets);
}

/* Each chunk that is moved also asks for a little of the next strip. Left alone, the processor
 * would fetch only in bursts, and never during the arithmetic. */
INLINE void move_chunks(bool loads, const lam_strip *strip, const lam_instruction *in,
                        const lam_route *route)
{
    const lam_tile_view view = loads ? in->results[0] : in->args[0];
    const lam_strip_operand *operand = &strip->operands[in->operand];
    const int64_t step = loads ? 1 : view.col_step, tile_step = tile_step_of(strip, view);
    const int64_t *offsets = operand->offsets, *last = offsets + (int64_t)strip->n_tiles * LANES;
    const lam_hop *first_hop = route->hops, *last_hop = first_hop + route->n_hops;
    const int64_t pace = route->prefetch_pace;
    element *base = memory_of(strip, in->operand);
    lane *tile = matrix_in(strip, view).data;
    const char *ahead = (const char *)base + route->prefetch_distance;

    for (; offsets < last; offsets += LANES, tile += tile_step) {
        for (const lam_hop *hop = first_hop; hop < last_hop; hop++, ahead += pace) {
            for (int64_t at = 0; at < pace; at += LAM_CACHE_LINE) prefetch(ahead + at);
            move_chunk(loads, tile + hop->in_tile, step, base + hop->in_memory, offsets);
        }
    }
}

/* A tile's matrices are `size` whole vectors. Compilers know the shuffles that sort those out. */
INLINE void move_dense(bool loads, const lam_strip *strip, const lam_instruction *in,
                       const int size)
{
    const lam_tile_view view = loads ? in->results[0] : in->args[0];
    const lane_matrix m = matrix_in(strip, view);
    const int64_t tile_step = tile_step_of(strip, view), ahead = (int64_t)strip->n_matrices * size;
    element *memory = memory_of(strip, in->operand);
    lane *entries[LAM_LARGEST_DENSE];
    for (int e = 0; e < size; e++) entries[e] = &AT(m, e / m.cols, e % m.cols);

    for (int64_t t = 0, left = strip->n_tiles; left > 0;
         left--, t += tile_step, memory += size * LANES) {
        lane_parts parts[LAM_LARGEST_DENSE];
        for (int e = 0; e < size; e++) {
            prefetch(memory + ahead + e * LANES);
            if (!loads) parts[e].whole = entries[e][t];
        }
        _Pragma("GCC unroll 1") for (int l = 0; l < LANES; l++)
        {
            UNROLL
            for (int e = 0; e < size; e++) {
                if (loads)
                    parts[e].of_matrix[l] = memory[l * size + e];
                else
                    memory[l * size + e] = parts[e].of_matrix[l];
            }
        }
        for (int e = 0; loads && e < size; e++) entries[e][t] = parts[e].whole;
    }
}

INLINE void load_shared(const lam_strip *strip, const lam_instruction *in)
{
    const lam_region_operand *operand = &strip->region->operands[in->operand];
    const lane_matrix m = matrix_in(strip, in->results[0]);
    const int64_t tile_step = strip->tile_step, n_tiles = strip->n_tiles;
    const element *memory = memory_of(strip, in->operand);
    FOR_ENTRIES (i, j, m) {
        const lane entry = vector_splat(memory[i * operand->row_stride + j * operand->col_stride]);
        for (int64_t t = 0; t < n_tiles; t++) (&AT(m, i, j))[t * tile_step] = entry;
    }
}

#endif

INLINE void move_strip(bool loads, const lam_strip *strip, const lam_instruction *in)
{
#ifndef LAM_SCALAR_LANES
    const lam_route *route = &strip->routes[in->operand];
    if (loads && route->is_shared && (strip->is_even || in->section == LAM_COMMON)) {
        load_shared(strip, in);
        return;
    }
    switch (strip->is_even ? route->dense_size : 0) {
    case 1: move_dense(loads, strip, in, 1); return;
    case 2: move_dense(loads, strip, in, 2); return;
    case 3: move_dense(loads, strip, in, 3); return;
    case 4: move_dense(loads, strip, in, 4); return;
    default: break;
    }
    if (route->n_hops) {
        move_chunks(loads, strip, in, route);
        return;
    }
#endif
    move_elements(loads, strip, in);
}

void LANES_NAME(load)(lam_strip *strip, const lam_instruction *in)
{
    move_strip(true, strip, in);
}

void LANES_NAME(store)(lam_strip *strip, const lam_instruction *in)
{
    if (strip->is_first || !strip->routes[in->operand].is_written_once)
        move_strip(false, strip, in);
}

void LANES_NAME(truths)(lam_strip *strip, const lam_instruction *in)
{
    const lam_region_operand *layout = &strip->region->operands[in->operand];
    const char *memory =
        (const char *)strip->operands[in->operand].data + lam_strip_start(strip, in->operand);
    lane_call call = call_of(strip, in);
    FOR_TILES (tile, call) {
        const int64_t *offsets = strip->operands[in->operand].offsets + (int64_t)tile * LANES;
        FOR_PART (i, j, call.result[0], LAM_PART_ALL) {
            const char *bytes = memory + i * layout->row_stride + j * layout->col_stride;
            lane_parts entry;
            for (int l = 0; l < LANES; l++) entry.of_matrix[l] = (element)(bytes[offsets[l]] != 0);
            AT(call.result[0], i, j) = entry.whole;
        }
    }
}

static __attribute__((cold, noinline)) element
missed_pick(lam_strip *strip, const lam_instruction *in, int matrix, int i, int j)
{
    if (in->check == LAM_NONE) return NAN;
    const lam_region_operand *positions = &strip->region->operands[in->check];
    note_failure(strip, in->check, matrix, i * positions->row_stride + j * positions->col_stride,
                 0);
    return NAN;
}

/* Entry (i, j) of each matrix of a strip. An index out of range gives NaN. */
INLINE void gather_entry(lam_strip *strip, const lam_instruction *in, int i, int j)
{
    const lam_region_operand *layouts = strip->region->operands;
    const lam_region_operand *table = &layouts[in->operand], *by = &layouts[in->indices];
    const element *rows =
        memory_of(strip, in->operand) + i * table->row_stride + j * table->col_stride;
    const int64_t *indices = (const int64_t *)strip->operands[in->indices].data +
                             lam_strip_start(strip, in->indices) + i * by->row_stride +
                             j * by->col_stride;
    const int64_t *row_offsets = strip->operands[in->operand].offsets;
    const int64_t *index_offsets = strip->operands[in->indices].offsets;
    const int64_t picks = table->picks, pick_stride = table->pick_stride;
    const int64_t tile_step = tile_step_of(strip, in->results[0]);
    lane_parts *entry = (lane_parts *)&AT(matrix_in(strip, in->results[0]), i, j);

    for (int first = 0, end = strip->n_tiles * LANES; first < end;
         first += LANES, entry += tile_step) {
        UNROLL
        for (int l = 0; l < LANES; l++) {
            int64_t pick = indices[index_offsets[first + l]];
            const bool is_in_range = __builtin_expect((uint64_t)pick < (uint64_t)picks, 1) ||
                                     (pick < 0 && (pick += picks) >= 0);
            entry->of_matrix[l] = is_in_range ? rows[row_offsets[first + l] + pick * pick_stride]
                                              : missed_pick(strip, in, first + l, i, j);
        }
    }
}

void LANES_NAME(gather)(lam_strip *strip, const lam_instruction *in)
{
    FOR_PART (i, j, in->results[0], LAM_PART_ALL) gather_entry(strip, in, i, j);
}
