/* Register blocks, and the product that most algorithms spend their time in. */
#ifndef LAM_LANES_BLOCK_H
#define LAM_LANES_BLOCK_H

#include "lanes/scalar.h"

/* Some evenly spaced rows and columns of a matrix, in registers.
 *
 * There is no code for edges: an index past the end repeats the block's first, and the block is
 * stored backwards, so that the first has the last word. Where sizes are constants, the repeated
 * work folds away. */
typedef struct lane_block {
    int row[BLOCK_ROWS], col[BLOCK_COLS];
    scalar at[BLOCK_ROWS][BLOCK_COLS];
} lane_block;

/* The indices first, first + step and so on, that lie below `end`. */
LANE_FN void block_indices(int *index, int count, int first, int step, int end)
{
    FOR_BLOCK (i, count) index[i] = first + i * step < end ? first + i * step : first;
}

/* The same with no gaps, from a multiple of `count`. If the end is one too, it is seen that no
 * index repeats. */
LANE_FN void solid_indices(int *index, int count, int first, int end)
{
    block_indices(index, count, first, 1, end % count ? end : first + count);
}

/* How many interleaved blocks cover an extent: the fewest, or one for each of some threads. */
LANE_FN int blocks_for(int extent, int block, int threads)
{
    const int fewest = (extent + block - 1) / block;
    return TEAM > 1 && threads > fewest ? smaller(extent, threads) : fewest;
}

LANE_FN bool block_repeats(const int *index, int i)
{
    return i > 0 && index[i] == index[0];
}

/* Whether a solid block with that corner lies outside a lam_part. */
LANE_FN bool is_block_outside(int top, int left, int part)
{
    return part == LAM_PART_LOWER ? left >= top + BLOCK_ROWS
                                  : part == LAM_PART_UPPER && top >= left + BLOCK_COLS;
}

LANE_FN void block_load(lane_block *block, lane_matrix m, lane scale)
{
    FOR_BLOCK (r, BLOCK_ROWS) {
        FOR_BLOCK (c, BLOCK_COLS)
            block->at[r][c] = times_real(SCALAR(m, block->row[r], block->col[c]), scale);
    }
}

LANE_FN void block_store(const lane_block *block, lane_matrix m)
{
    UNROLL
    for (int r = BLOCK_ROWS - 1; r >= 0; r--) {
        UNROLL
        for (int c = BLOCK_COLS - 1; c >= 0; c--)
            SCALAR(m, block->row[r], block->col[c]) = block->at[r][c];
    }
}

/* What each term of a product is made of. The order of two complex factors changes the rounding. */
typedef enum term_form { A_TIMES_B, B_TIMES_A, A_TIMES_CONJUGATE } term_form;

/* block += a b, or block -= a b, over the first `depth` columns of a and rows of b. */
LANE_FN void block_update_with(lane_block *block, bool subtract, lane_matrix a, lane_matrix b,
                               term_form form, int depth)
{
    FOR_EACH (k, 0, depth) {
        scalar left[BLOCK_ROWS];
        FOR_BLOCK (r, BLOCK_ROWS) left[r] = SCALAR(a, block->row[r], k);
        FOR_BLOCK (c, BLOCK_COLS) {
            const scalar entry = SCALAR(b, k, block->col[c]);
            const scalar right = form == A_TIMES_CONJUGATE ? conj_of(entry) : entry;
            FOR_BLOCK (r, BLOCK_ROWS) {
                const scalar x = form == B_TIMES_A ? right : left[r],
                             y = form == B_TIMES_A ? left[r] : right;
                block->at[r][c] = subtract ? subtract_product(block->at[r][c], x, y)
                                           : add_product(block->at[r][c], x, y);
            }
        }
    }
}

LANE_FN void block_update(lane_block *block, bool subtract, lane_matrix a, lane_matrix b, int depth)
{
    block_update_with(block, subtract, a, b, A_TIMES_B, depth);
}

#endif
