/* Loads a strip by way of indices, which are in memory or in the tile. Compiled once per variant;
 * see cpu/simd.h.
 *
 * A table's rows are seldom in the cache. So many indices are read before any row is, and the waits
 * for those overlap. */
#include "cpu/region/transfer.h"

/* After the dialect. */
#include "lanes/pick.h"

enum { PICKS_AHEAD = LANES > 1 ? 128 / LANES : 32 };

/* What the indices at one place of a tile pick: an entry, a row, a column or all. */
typedef struct pick {
    int64_t offsets[LANES]; /* of its first entry, in the table */
    lane *to;
} pick;

/* Those of a pick. */
typedef struct pick_extents {
    int rows, cols;
} pick_extents;

/* Where a strip's indices are. Steps count bytes. */
typedef struct index_table {
    const char *first;
    int64_t row_step, col_step;
    const int64_t *offsets; /* of each matrix, in memory */
    int64_t tile_step;
} index_table;

INLINE index_table indices_of(const lam_strip *strip, const lam_instruction *in)
{
    if (in->indices == LAM_NONE)
        return (index_table){(const char *)matrix_in(strip, in->args[0]).data,
                             in->args->row_step * LANE_BYTES, in->args->col_step * LANE_BYTES, NULL,
                             tile_step_of(strip, in->args[0]) * LANE_BYTES};
    const lam_region_operand *by = &strip->region->operands[in->indices];
    const int64_t size = lam_facts(by->dtype)->size;
    return (index_table){bytes_of(strip, in->indices), by->row_stride * size, by->col_stride * size,
                         strip->operands[in->indices].offsets, 0};
}

/* LAM_NO_DTYPE, if they are in the tile. */
INLINE lam_dtype dtype_of_indices(const lam_strip *strip, const lam_instruction *in)
{
    return in->indices == LAM_NONE ? LAM_NO_DTYPE : strip->region->operands[in->indices].dtype;
}

INLINE int64_t index_at(index_table indices, const lam_dtype dtype, int tile, int l, int i, int j)
{
    const void *entry = indices.first + i * indices.row_step + j * indices.col_step;
    if (!dtype)
        return integer_at((const lane *)((const char *)entry + tile * indices.tile_step), l);
    const int64_t at = indices.offsets[tile * LANES + l];
    return dtype == LAM_INT32 ? ((const int32_t *)entry)[at] : ((const int64_t *)entry)[at];
}

INLINE pick_extents extents_of(const lam_strip *strip, const lam_instruction *in)
{
    const index_table indices = indices_of(strip, in);
    return (pick_extents){indices.row_step ? 1 : in->results->rows,
                          indices.col_step ? 1 : in->results->cols};
}

INLINE void load_entries(const pick *first, const pick *end, const element *from, int64_t at)
{
    for (const pick *p = first; p < end; p++) {
        lane_parts entry;
        FOR_BLOCK (l, LANES) entry.of_matrix[l] = from[p->offsets[l]];
        p->to[at] = entry.whole;
    }
}

INLINE void load_exact_picks(const lam_strip *strip, const lam_instruction *in, const pick *first,
                             const pick *end, const lam_dtype dtype)
{
    const lam_region_operand *table = &strip->region->operands[in->operand];
    const char *from = bytes_of(strip, in->operand);
    const int64_t row_step = in->results->row_step, col_step = in->results->col_step;
    const pick_extents extents = extents_of(strip, in);
    FOR_PART (i, j, extents, LAM_PART_ALL) {
        const int64_t within = i * table->row_stride + j * table->col_stride;
        for (const pick *p = first; p < end; p++) {
            lane *entry = p->to + i * row_step + j * col_step;
            FOR_BLOCK (l, LANES) load_exact(from, dtype, within + p->offsets[l], entry, l);
        }
    }
}

/* Entry by entry, or chunk by chunk, through all the picks. */
static void load_picks(const lam_strip *strip, const lam_instruction *in, const pick *first,
                       const pick *end)
{
    const lam_region_operand *table = &strip->region->operands[in->operand];
    switch (table->dtype) {
    case LAM_NO_DTYPE: break;
    case LAM_INT32: load_exact_picks(strip, in, first, end, LAM_INT32); return;
    case LAM_INT64: load_exact_picks(strip, in, first, end, LAM_INT64); return;
    default: load_exact_picks(strip, in, first, end, table->dtype); return;
    }
    const pick_extents extents = extents_of(strip, in);
    const int64_t row_step = in->results->row_step, col_step = in->results->col_step;
    element *from = memory_of(strip, in->operand);
    for (int i = 0; i < extents.rows; i++, from += table->row_stride) {
        int j = 0;
#ifndef LAM_SCALAR_LANES
        for (; table->col_stride == 1 && j + CHUNK_WIDTH <= extents.cols; j += CHUNK_WIDTH)
            for (const pick *p = first; p < end; p++)
                move_chunk(true, p->to + i * row_step + j * col_step, col_step, from + j,
                           p->offsets);
#endif
        for (; j < extents.cols; j++)
            load_entries(first, end, from + j * table->col_stride, i * row_step + j * col_step);
    }
}

/* Puts the missing entry where an index is out of range, and notes that. */
LANE_LARGE_FN void spoil_misses(lam_strip *strip, const lam_instruction *in)
{
    const lam_region_operand *table = &strip->region->operands[in->operand];
    const lam_tile_type type = lam_tile_type_of(table->dtype);
    const index_table indices = indices_of(strip, in);
    const lane_matrix first = matrix_in(strip, in->results[0]);
    const lane missing = missing_entry(type);
    for (int matrix = 0; matrix < strip->n_tiles * LANES; matrix++) {
        const int tile = matrix / LANES, l = matrix % LANES;
        FOR_PART (i, j, first, LAM_PART_ALL) {
            const int64_t index = index_at(indices, dtype_of_indices(strip, in), tile, l, i, j);
            if (position_of(index, table->picks) >= 0) continue;
            lane *entry = &AT(first, i, j) + tile * strip->tile_step;
            if (type == LAM_INTEGERS)
                set_integer(entry, l, 0);
            else
                OF_MATRIX(*entry, l) = OF_MATRIX(missing, l);
            if (in->check != LAM_NONE) note_failed_entry(strip, in, matrix, i, j);
        }
    }
}

/* Gives whether all the indices were in range. One that is not picks the first row. */
INLINE bool gather_tiles(const lam_strip *strip, const lam_instruction *in, const lam_dtype dtype)
{
    const lam_region_operand *table = &strip->region->operands[in->operand];
    const int64_t *const rows = strip->operands[in->operand].offsets;
    const int64_t length = table->picks, stride = table->pick_stride, tile_step = strip->tile_step;
    const index_table indices = indices_of(strip, in);
    const lane_matrix result = matrix_in(strip, in->results[0]);
    const pick_extents extents = extents_of(strip, in);
    const int n_tiles = strip->n_tiles;

    pick picks[PICKS_AHEAD], *next = picks;
    bool are_in_range = true;
    for (int i = 0; i < result.rows; i += extents.rows) {
        for (int j = 0; j < result.cols; j += extents.cols) {
            const int64_t within = i * table->row_stride + j * table->col_stride;
            lane *to = &AT(result, i, j);
            for (int tile = 0; tile < n_tiles; tile++, to += tile_step) {
                FOR_BLOCK (l, LANES) {
                    int64_t index = index_at(indices, dtype, tile, l, i, j);
                    if (__builtin_expect((uint64_t)index >= (uint64_t)length, 0)) {
                        index = position_of(index, length);
                        are_in_range &= index >= 0;
                        index = index < 0 ? 0 : index;
                    }
                    next->offsets[l] = within + rows[tile * LANES + l] + index * stride;
                }
                next->to = to;
                if (++next < picks + PICKS_AHEAD) continue;
                load_picks(strip, in, picks, next);
                next = picks;
            }
        }
    }
    if (next > picks) load_picks(strip, in, picks, next);
    return are_in_range;
}

void LANES_NAME(gather)(lam_strip *strip, const lam_instruction *in)
{
    const lam_dtype dtype = dtype_of_indices(strip, in);
    const bool are_in_range = dtype == LAM_INT32   ? gather_tiles(strip, in, LAM_INT32)
                              : dtype == LAM_INT64 ? gather_tiles(strip, in, LAM_INT64)
                                                   : gather_tiles(strip, in, LAM_NO_DTYPE);
    if (!are_in_range) spoil_misses(strip, in);
}
