/* Loads and stores of integers and bool. Compiled once per variant; see cpu/simd.h. */
#include "cpu/region/transfer.h"

/* The dtype is unsigned, or bool. */
INLINE void store_exact(void *memory, const lam_dtype dtype, int64_t at, const lane *entry, int l)
{
    switch (dtype) {
    case LAM_BOOL: ((uint8_t *)memory)[at] = OF_MATRIX(*entry, l) != 0; break;
    case LAM_UINT8: ((uint8_t *)memory)[at] = (uint8_t)integer_at(entry, l); break;
    case LAM_UINT16: ((uint16_t *)memory)[at] = (uint16_t)integer_at(entry, l); break;
    case LAM_UINT32: ((uint32_t *)memory)[at] = (uint32_t)integer_at(entry, l); break;
    default: ((uint64_t *)memory)[at] = integer_at(entry, l);
    }
}

INLINE void move_exact(const bool loads, void *memory, const lam_dtype dtype, int64_t at,
                       lane *entry, int l)
{
    if (loads)
        load_exact(memory, dtype, at, entry, l);
    else
        store_exact(memory, dtype, at, entry, l);
}

/* Only numbers are taken `in_a_row`: each then follows that of the matrix before. */
INLINE void move_tiles(const bool loads, const lam_strip *strip, const lam_instruction *in,
                       const lam_dtype dtype, const bool in_a_row)
{
    const lam_region_operand *layout = &strip->region->operands[in->operand];
    const int64_t size = lam_facts(dtype)->size, ahead = elements_ahead(strip, in) * size;
    const int64_t row_bytes = layout->row_stride * size, col_bytes = layout->col_stride * size;
    const int64_t tile_step = tile_step_of(strip, *lam_main_view(in));
    const int64_t *offsets = strip->operands[in->operand].offsets;
    const int64_t *const end = offsets + (int64_t)strip->n_tiles * LANES;
    char *const first = bytes_of(strip, in->operand);
    lane_matrix m = matrix_in(strip, *lam_main_view(in));
    if (in_a_row) m = top_left(m, 1, 1);
    for (; offsets < end; offsets += LANES, m.data += tile_step) {
        const int64_t start = offsets[0];
        const char *wanted_next = first + start * size + ahead;
        int64_t apart[LANES]; /* which no store can change, so they stay in registers */
        FOR_BLOCK (l, LANES) apart[l] = offsets[l];
        FOR_PART (i, j, m, LAM_PART_ALL) {
            char *memory = first + i * row_bytes + j * col_bytes;
            if (in_a_row)
                FOR_LANES (l) move_exact(loads, memory, dtype, start + l, &AT(m, i, j), l);
            else
                FOR_BLOCK (l, LANES) move_exact(loads, memory, dtype, apart[l], &AT(m, i, j), l);
            for (int at = 0; at < LANES * size; at += LAM_CACHE_LINE) prefetch(wanted_next + at);
            wanted_next += LANES * size;
        }
    }
}

INLINE void move_strip(const bool loads, const lam_strip *strip, const lam_instruction *in,
                       const lam_dtype dtype)
{
    if (is_in_a_row(strip, in))
        move_tiles(loads, strip, in, dtype, true);
    else
        move_tiles(loads, strip, in, dtype, false);
}

void LANES_NAME(load_exact)(lam_strip *strip, const lam_instruction *in)
{
    switch (strip->region->operands[in->operand].dtype) {
    case LAM_BOOL: move_strip(true, strip, in, LAM_BOOL); break;
    case LAM_INT8: move_strip(true, strip, in, LAM_INT8); break;
    case LAM_UINT8: move_strip(true, strip, in, LAM_UINT8); break;
    case LAM_INT16: move_strip(true, strip, in, LAM_INT16); break;
    case LAM_UINT16: move_strip(true, strip, in, LAM_UINT16); break;
    case LAM_INT32: move_strip(true, strip, in, LAM_INT32); break;
    case LAM_UINT32: move_strip(true, strip, in, LAM_UINT32); break;
    default: move_strip(true, strip, in, LAM_INT64);
    }
}

void LANES_NAME(store_exact)(lam_strip *strip, const lam_instruction *in)
{
    switch (strip->region->operands[in->operand].dtype) {
    case LAM_BOOL: move_strip(false, strip, in, LAM_BOOL); break;
    case LAM_INT8:
    case LAM_UINT8: move_strip(false, strip, in, LAM_UINT8); break;
    case LAM_INT16:
    case LAM_UINT16: move_strip(false, strip, in, LAM_UINT16); break;
    case LAM_INT32:
    case LAM_UINT32: move_strip(false, strip, in, LAM_UINT32); break;
    default: move_strip(false, strip, in, LAM_UINT64);
    }
}
