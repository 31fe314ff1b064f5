/* What the CPU's block kernels share.
 *
 * With sizes that are not constants, a lane algorithm would spend as long on its blocks' edges as
 * on a small matrix's arithmetic. So for the commonest, each size of block has a kernel. */
#ifndef LAM_CPU_REGION_BLOCKS_H
#define LAM_CPU_REGION_BLOCKS_H

#include "cpu/region/call.h"

/* After the dialect. */
#include "lanes/block.h"

/* A matrix in the first tile, and the lanes from there to the same in the next. */
typedef struct tiled_matrix {
    lane_matrix first;
    int64_t tile_step;
} tiled_matrix;

INLINE tiled_matrix tiled_matrix_in(const lam_strip *strip, lam_tile_view view)
{
    return (tiled_matrix){matrix_in(strip, view), tile_step_of(strip, view)};
}

/* The matrix's layout, somewhere else. The compiler is not told where, or it would keep a pointer
 * to each entry of a block, and spill them all. */
INLINE lane_matrix moved(lane_matrix m, lane *data)
{
    __asm__("" : "+r"(data));
    m.data = data;
    return m;
}

/* Of zeros, at a matrix's top left. */
INLINE lane_block solid_block(const int rows, const int cols)
{
    lane_block block = {{0}, {0}, {{lane_of(0)}}};
    block_indices(block.row, BLOCK_ROWS, 0, 1, rows);
    block_indices(block.col, BLOCK_COLS, 0, 1, cols);
    return block;
}

INLINE void load_solid(lane_block *block, lane scale, lane_matrix m, const int rows, const int cols)
{
    FOR_BLOCK (i, rows) {
        FOR_BLOCK (j, cols) block->at[i][j] = scale * AT(m, 0, j);
        m = moved(m, &AT(m, 1, 0));
    }
}

INLINE void add_to_solid(lane_block *block, lane scale, lane_matrix m, const int rows,
                         const int cols)
{
    FOR_BLOCK (i, rows) {
        FOR_BLOCK (j, cols) block->at[i][j] += scale * AT(m, 0, j);
        m = moved(m, &AT(m, 1, 0));
    }
}

INLINE void store_solid(const lane_block *block, lane_matrix m, const int rows, const int cols)
{
    FOR_BLOCK (i, rows) {
        FOR_BLOCK (j, cols) AT(m, 0, j) = block->at[i][j];
        m = moved(m, &AT(m, 1, 0));
    }
}

/* Of the next block, so that the last two share what would leave one of them a single line. */
INLINE int block_length(int left, const int longest)
{
    return left == longest + 1 ? longest - 1 : smaller(left, longest);
}

/* Each size of block, by rows. Those past BLOCK_ROWS are never called. */
#define BLOCK_SIZES_OF(rows, each) each(rows, 1) each(rows, 2) each(rows, 3) each(rows, 4)
#define BLOCK_SIZES(each)                                                                          \
    BLOCK_SIZES_OF(1, each) BLOCK_SIZES_OF(2, each) BLOCK_SIZES_OF(3, each) BLOCK_SIZES_OF(4, each)

INLINE int size_index(int rows, int cols)
{
    return (rows - 1) * BLOCK_COLS + cols - 1;
}

#endif
