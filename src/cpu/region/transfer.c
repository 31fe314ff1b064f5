/* Loads and stores: transposes between matrices in memory and the lanes of a tile. Compiled once
 * per variant; see cpu/simd.h. */
#include "cpu/region/transfer.h"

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
    const int64_t prefetch_step = route->prefetch_step;
    element *base = memory_of(strip, in->operand);
    lane *tile = matrix_in(strip, view).data;
    const char *ahead = (const char *)base + route->prefetch_distance;

    for (; offsets < last; offsets += LANES, tile += tile_step) {
        for (const lam_hop *hop = first_hop; hop < last_hop; hop++, ahead += prefetch_step) {
            for (int64_t at = 0; at < prefetch_step; at += LAM_CACHE_LINE) prefetch(ahead + at);
            move_chunk(loads, tile + hop->in_tile, step, base + hop->in_memory, offsets);
        }
    }
}

/* Deals `ways` vectors' worth of memory out to as many parts, which are `step` apart; or gathers
 * them up. Compilers know the shuffles for up to four ways. */
INLINE void deal(bool loads, element *restrict memory, lane_parts *restrict parts, const int ways,
                 const int step)
{
    _Pragma("GCC unroll 1") for (int l = 0; l < LANES; l++)
    {
        FOR_BLOCK (e, ways) {
            if (loads)
                parts[e * step].of_matrix[l] = memory[l * ways + e];
            else
                memory[l * ways + e] = parts[e * step].of_matrix[l];
        }
    }
}

/* Nine ways are three, twice. */
INLINE void deal_nine(bool loads, element *memory, lane_parts *parts)
{
    lane_parts thirds[9];
    FOR_BLOCK (i, 3 * loads) deal(true, memory + 3 * i * LANES, thirds + i, 3, 3);
    FOR_BLOCK (i, 3) deal(loads, (element *)(thirds + 3 * i), parts + i, 3, 3);
    FOR_BLOCK (i, 3 * !loads) deal(false, memory + 3 * i * LANES, thirds + i, 3, 3);
}

/* A tile's matrices are `size` whole vectors. */
INLINE void move_dense(bool loads, const lam_strip *strip, const lam_instruction *in,
                       const int size)
{
    enum { LARGEST = 9 };
    const lam_tile_view view = loads ? in->results[0] : in->args[0];
    const lane_matrix m = matrix_in(strip, view);
    const int64_t tile_step = tile_step_of(strip, view), ahead = (int64_t)strip->n_matrices * size;
    element *memory = memory_of(strip, in->operand);
    lane *entries[LARGEST];
    for (int e = 0; e < size; e++) entries[e] = &AT(m, e / m.cols, e % m.cols);

    for (int64_t t = 0, left = strip->n_tiles; left > 0;
         left--, t += tile_step, memory += size * LANES) {
        lane_parts parts[LARGEST];
        FOR_BLOCK (e, size) {
            prefetch(memory + ahead + e * LANES);
            if (!loads) parts[e].whole = entries[e][t];
        }
        if (size == 9)
            deal_nine(loads, memory, parts);
        else
            deal(loads, memory, parts, size, 1);
        FOR_BLOCK (e, size * loads) entries[e][t] = parts[e].whole;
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

/* Each series is a stream of its own, and a strip has more than the processor follows. */
INLINE void prefetch_series(const lam_strip *strip, const lam_instruction *in, int64_t distance)
{
    const int64_t step = strip->region->operands[in->operand].iteration_stride * ELEMENT_BYTES;
    const int64_t bytes = step < 0 ? -step : step;
    if (strip->iteration * bytes % LAM_CACHE_LINE >= bytes) return;
    const int64_t *offsets = strip->operands[in->operand].offsets;
    const element *ahead = memory_of(strip, in->operand) + distance / ELEMENT_BYTES;
    for (int matrix = 0; matrix < strip->n_matrices; matrix++) prefetch(ahead + offsets[matrix]);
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
    if (route->prefetch_distance && !route->prefetch_step)
        prefetch_series(strip, in, route->prefetch_distance);
    switch (strip->is_even ? route->dense_size : 0) {
    case 1: move_dense(loads, strip, in, 1); return;
    case 2: move_dense(loads, strip, in, 2); return;
    case 3: move_dense(loads, strip, in, 3); return;
    case 4: move_dense(loads, strip, in, 4); return;
#if VECTOR_BYTES > 16 /* a vector of one chunk does better by hops */
    case 9: move_dense(loads, strip, in, 9); return;
#endif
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
    if (strip->streams && strip->routes[in->operand].is_streamed)
        begin_stream(strip, in->operand);
    else if (strip->region->operands[in->operand].dtype)
        LANES_NAME(load_exact)(strip, in);
    else
        move_strip(true, strip, in);
}

void LANES_NAME(store)(lam_strip *strip, const lam_instruction *in)
{
    const lam_route *route = &strip->routes[in->operand];
    if ((!strip->is_first && route->is_written_once) || (strip->streams && route->is_streamed))
        return;
    if (strip->region->operands[in->operand].dtype)
        LANES_NAME(store_exact)(strip, in);
    else
        move_strip(false, strip, in);
}
