/* Loads reals from memory of another dtype. Compiled once per variant; see cpu/simd.h. */
#include "cpu/region/transfer.h"

/* An entry of each matrix of a tile. If `in_a_row`, each follows that of the matrix before. */
INLINE lane converted(const void *first, const int64_t *offsets, const lam_dtype dtype,
                      const bool in_a_row)
{
    int32_t whole[LANES]; /* which every processor converts a vector at a time */
    lane_parts entry;
    FOR_BLOCK (l, LANES) {
        const int64_t at = in_a_row ? offsets[0] + l : offsets[l];
        switch (dtype) {
        case LAM_BOOL:
        case LAM_UINT8: whole[l] = ((const uint8_t *)first)[at]; break;
        case LAM_INT32: whole[l] = ((const int32_t *)first)[at]; break;
        case LAM_INT64: entry.of_matrix[l] = (element)((const int64_t *)first)[at]; break;
        case LAM_FLOAT32: entry.of_matrix[l] = ((const float *)first)[at]; break;
        default: entry.of_matrix[l] = (element)((const double *)first)[at];
        }
    }
    if (dtype == LAM_BOOL || dtype == LAM_UINT8 || dtype == LAM_INT32)
        FOR_BLOCK (l, LANES) entry.of_matrix[l] = (element)whole[l];
    return dtype == LAM_BOOL ? lane_min(entry.whole, lane_of(1)) : entry.whole;
}

/* Each entry also asks for a little of the next strip, or of the next iteration. Only numbers are
 * taken `in_a_row`. */
INLINE void convert_tiles(const lam_strip *strip, const lam_instruction *in, const lam_dtype dtype,
                          const bool in_a_row)
{
    const lam_region_operand *layout = &strip->region->operands[in->operand];
    const int64_t size = lam_facts(dtype)->size, tile_step = strip->tile_step;
    const int64_t *const offsets = strip->operands[in->operand].offsets;
    const int64_t *const end = offsets + (int64_t)strip->n_tiles * LANES;
    const char *const first = bytes_of(strip, in->operand);
    const char *ahead = first + elements_ahead(strip, in) * size;
    const int64_t row_bytes = layout->row_stride * size, col_bytes = layout->col_stride * size;
    lane_matrix to = matrix_in(strip, in->results[0]);
    if (in_a_row) to = top_left(to, 1, 1);
    for (const int64_t *tile = offsets; tile < end; tile += LANES, to.data += tile_step) {
        FOR_PART (i, j, to, LAM_PART_ALL) {
            AT(to, i, j) = converted(first + i * row_bytes + j * col_bytes, tile, dtype, in_a_row);
            for (int at = 0; at < LANES * size; at += LAM_CACHE_LINE) prefetch(ahead + at);
            ahead += LANES * size;
        }
    }
}

INLINE void convert_from(const lam_strip *strip, const lam_instruction *in, const lam_dtype dtype)
{
    if (is_in_a_row(strip, in))
        convert_tiles(strip, in, dtype, true);
    else
        convert_tiles(strip, in, dtype, false);
}

void LANES_NAME(convert)(lam_strip *strip, const lam_instruction *in)
{
    switch (strip->region->operands[in->operand].dtype) {
    case LAM_BOOL: convert_from(strip, in, LAM_BOOL); break;
    case LAM_UINT8: convert_from(strip, in, LAM_UINT8); break;
    case LAM_INT32: convert_from(strip, in, LAM_INT32); break;
    case LAM_INT64: convert_from(strip, in, LAM_INT64); break;
    default: convert_from(strip, in, ELEMENT_BYTES == 4 ? LAM_FLOAT64 : LAM_FLOAT32);
    }
}
