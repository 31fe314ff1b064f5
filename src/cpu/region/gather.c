/* Loads a strip by way of indices. Compiled once per variant; see cpu/simd.h.
 *
 * A table's rows are seldom in the cache. So many indices are read before any row is, and the waits
 * for those overlap. */
#include "cpu/region/transfer.h"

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

INLINE pick_extents extents_of(const lam_strip *strip, const lam_instruction *in)
{
    const lam_region_operand *by = &strip->region->operands[in->indices];
    return (pick_extents){by->row_stride ? 1 : in->results->rows,
                          by->col_stride ? 1 : in->results->cols};
}

INLINE int64_t index_at(const void *indices, const bool are_int32, int64_t at)
{
    return are_int32 ? ((const int32_t *)indices)[at] : ((const int64_t *)indices)[at];
}

INLINE void load_entries(const pick *first, const pick *end, const element *from, int64_t at)
{
    for (const pick *p = first; p < end; p++) {
        lane_parts entry;
        FOR_BLOCK (l, LANES) entry.of_matrix[l] = from[p->offsets[l]];
        p->to[at] = entry.whole;
    }
}

/* Entry by entry, or chunk by chunk, through all the picks. */
static void load_picks(const lam_strip *strip, const lam_instruction *in, const pick *first,
                       const pick *end)
{
    const lam_region_operand *table = &strip->region->operands[in->operand];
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

/* Makes NaN of what the indices that are out of range have picked, and notes them. */
LANE_LARGE_FN void spoil_misses(lam_strip *strip, const lam_instruction *in)
{
    const lam_region_operand *layouts = strip->region->operands, *by = &layouts[in->indices];
    const lam_strip_operand *indices = &strip->operands[in->indices];
    const lane_matrix first = matrix_in(strip, in->results[0]);
    const int64_t length = layouts[in->operand].picks, start = lam_strip_start(strip, in->indices);
    for (int matrix = 0; matrix < strip->n_tiles * LANES; matrix++) {
        FOR_PART (i, j, first, LAM_PART_ALL) {
            const int64_t index = index_at(indices->data, by->dtype == LAM_INT32,
                                           start + indices->offsets[matrix] + i * by->row_stride +
                                               j * by->col_stride);
            if (index >= -length && index < length) continue;
            lane *entry = &AT(first, i, j) + matrix / LANES * strip->tile_step;
            ((lane_parts *)entry)->of_matrix[matrix % LANES] = NAN;
            if (in->check == LAM_NONE) continue;
            note_failure(strip, in->check, matrix,
                         i * layouts[in->check].row_stride + j * layouts[in->check].col_stride, 0);
        }
    }
}

/* Gives whether all the indices were in range. One that is not picks the first row. */
INLINE bool gather_tiles(const lam_strip *strip, const lam_instruction *in, const bool are_int32)
{
    const lam_region_operand *table = &strip->region->operands[in->operand],
                             *by = &strip->region->operands[in->indices];
    const lam_strip_operand rows = strip->operands[in->operand],
                            indices = strip->operands[in->indices];
    const int64_t length = table->picks, stride = table->pick_stride, tile_step = strip->tile_step;
    const int64_t start = lam_strip_start(strip, in->indices);
    const lane_matrix result = matrix_in(strip, in->results[0]);
    const pick_extents extents = extents_of(strip, in);
    const int n_lanes = strip->n_tiles * LANES;

    pick picks[PICKS_AHEAD], *next = picks;
    bool are_in_range = true;
    for (int i = 0; i < result.rows; i += extents.rows) {
        for (int j = 0; j < result.cols; j += extents.cols) {
            const int64_t at = start + i * by->row_stride + j * by->col_stride;
            const int64_t within = i * table->row_stride + j * table->col_stride;
            lane *to = &AT(result, i, j);
            for (int first = 0; first < n_lanes; first += LANES, to += tile_step) {
                FOR_BLOCK (l, LANES) {
                    int64_t index =
                        index_at(indices.data, are_int32, at + indices.offsets[first + l]);
                    if (__builtin_expect((uint64_t)index >= (uint64_t)length, 0)) {
                        const bool is_from_end = index < 0 && index >= -length;
                        index = is_from_end ? index + length : 0;
                        are_in_range &= is_from_end;
                    }
                    next->offsets[l] = within + rows.offsets[first + l] + index * stride;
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
    const bool are_int32 = strip->region->operands[in->indices].dtype == LAM_INT32;
    if (!(are_int32 ? gather_tiles(strip, in, true) : gather_tiles(strip, in, false)))
        spoil_misses(strip, in);
}
