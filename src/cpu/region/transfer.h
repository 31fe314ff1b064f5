/* Loads and stores: transposes between matrices in memory and the lanes of a tile. */
#ifndef LAM_CPU_REGION_TRANSFER_H
#define LAM_CPU_REGION_TRANSFER_H

#include "cpu/region/dialect.h"
#include "cpu/region/strip.h"

/* Moves `length` elements of each matrix, `stride` apart in memory and `step` apart in the tile. */
INLINE void move_elements(bool loads, lane *tile, int step, element *memory, int64_t stride,
                          const int64_t *offsets, int length)
{
    for (int j = 0; j < length; j++, tile += step, memory += stride) {
        lane_parts parts;
        if (!loads) parts.whole = *tile;
        UNROLL
        for (int l = 0; l < LANES; l++) {
            if (loads)
                parts.of_matrix[l] = memory[offsets[l]];
            else
                memory[offsets[l]] = parts.of_matrix[l];
        }
        if (loads) *tile = parts.whole;
    }
}

#ifndef LAM_SCALAR_LANES
INLINE void move_chunk(bool loads, lane *tile, int step, element *memory, const int64_t *offsets)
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
#endif

/* Moves at least elements [begin, end) of a line of `length`. */
INLINE void move_line(bool loads, lane *tile, int step, element *memory, int64_t stride,
                      const int64_t *offsets, int begin, int end, int length)
{
#ifndef LAM_SCALAR_LANES
    if (stride == 1 && length >= CHUNK_WIDTH) {
        /* The last chunk backs up over the one before, rather than leave the line. */
        for (int j = begin; j < end; j += CHUNK_WIDTH) {
            int at = j < length - CHUNK_WIDTH ? j : length - CHUNK_WIDTH;
            move_chunk(loads, tile + at * step, step, memory + at, offsets);
        }
        return;
    }
#endif
    (void)length;
    move_elements(loads, tile + begin * step, step, memory + begin * stride, stride, offsets,
                  end - begin);
}

INLINE void move_strip(bool loads, const lam_strip *strip, const lam_instruction *in)
{
    const lam_region *region = strip->region;
    const lam_region_operand *operand = &region->operands[in->operand];
    const lam_tile_view view = loads ? in->result : in->args[0];
    const int64_t row_stride = operand->row_stride, col_stride = operand->col_stride;
    int rows = operand->rows, cols = operand->cols;
    lam_part part = in->part;
    if (row_stride == cols * col_stride && view.row_step == cols * view.col_step) {
        cols *= rows;
        rows = 1;
        part = LAM_PART_ALL;
    }

    element *memory = (element *)strip->operands[in->operand].base;
    const int64_t *table = strip->operands[in->operand].offsets;
    lane *tile = (lane *)strip->tiles + region->values[view.value].offset;
    const int n_tiles = cols ? strip->n_tiles : 0, tile_size = region->tile_size;
    const int step = loads ? 1 : view.col_step;
    for (int t = 0; t < n_tiles; t++, tile += tile_size, table += LANES) {
        int64_t offsets[LANES]; /* a copy, which no store can alias */
        memcpy(offsets, table, sizeof offsets);
        for (int i = 0; i < rows; i++)
            move_line(loads, tile + i * view.row_step, step, memory + i * row_stride, col_stride,
                      offsets, part == LAM_PART_UPPER ? i : 0,
                      part == LAM_PART_LOWER ? i + 1 : cols, cols);
    }
}

#endif
