/* What the lane algorithms share: matrices of lanes, and register blocks of them.
 *
 * These headers are compiled as C for the CPU and as CUDA C++ for the GPU. The back end includes
 * its dialect first, which defines:
 *
 *   lane, mask        a number of each matrix in flight, and what comparing two lanes gives;
 *                     masks combine with & and |
 *   lane_of(x), lane_select(mask, a, b), lane_sqrt, lane_log, LANE_NAN, LANE_INFINITY
 *   any(mask)         the only condition on data that may be branched on
 *   TEAM              how many threads share a matrix
 *   team_rank(), team_sync(), team_sum(lane), team_min(lane)
 *   BLOCK_ROWS, BLOCK_COLS   the register block
 *   LANE_FN           always inlined, so that sizes and steps may be constants
 *   LANE_RARE_FN      for what is seldom called
 *   UNROLL            before a loop over a register block
 *   UNROLL_SIZES      before a loop over a matrix; UNROLL_SUM before the innermost one
 *
 * Every algorithm ends with its results visible to the whole team. */
#ifndef LAM_LANES_MATRIX_H
#define LAM_LANES_MATRIX_H

typedef struct lane_matrix {
    lane *data;
    int row_step, col_step;
} lane_matrix;

#define AT(matrix, i, j) ((matrix).data[(i) * (matrix).row_step + (j) * (matrix).col_step])

LANE_FN lane_matrix matrix_of(lane *data, int row_step, int col_step)
{
    lane_matrix matrix = {data, row_step, col_step};
    return matrix;
}

LANE_FN lane_matrix transposed(lane_matrix m)
{
    return matrix_of(m.data, m.col_step, m.row_step);
}

/* Makes every entry NaN where `failed`, on which the team must agree. */
LANE_RARE_FN void spoil(lane_matrix m, int rows, int cols, mask failed)
{
    UNROLL_SIZES
    for (int i = team_rank(); i < rows; i += TEAM) {
        UNROLL_SIZES
        for (int j = 0; j < cols; j++)
            AT(m, i, j) = lane_select(failed, lane_of(LANE_NAN), AT(m, i, j));
    }
    team_sync();
}

/* Some evenly spaced rows and columns of a matrix, in registers.
 *
 * There is no code for edges: an index past the end repeats the block's first, and the block is
 * stored backwards, so that the first has the last word. Where sizes are constants, the repeated
 * work folds away. */
typedef struct lane_block {
    int row[BLOCK_ROWS], col[BLOCK_COLS];
    lane at[BLOCK_ROWS][BLOCK_COLS];
} lane_block;

/* The indices first, first + step and so on, that lie below `end`. */
LANE_FN void block_indices(int *index, int count, int first, int step, int end)
{
    UNROLL
    for (int i = 0; i < count; i++) index[i] = first + i * step < end ? first + i * step : first;
}

LANE_FN bool block_repeats(const int *index, int i)
{
    return i > 0 && index[i] == index[0];
}

LANE_FN void block_load(lane_block *block, lane_matrix m, lane scale)
{
    UNROLL
    for (int r = 0; r < BLOCK_ROWS; r++) {
        UNROLL
        for (int c = 0; c < BLOCK_COLS; c++)
            block->at[r][c] = scale * AT(m, block->row[r], block->col[c]);
    }
}

LANE_FN void block_store(const lane_block *block, lane_matrix m)
{
    UNROLL
    for (int r = BLOCK_ROWS - 1; r >= 0; r--) {
        UNROLL
        for (int c = BLOCK_COLS - 1; c >= 0; c--)
            AT(m, block->row[r], block->col[c]) = block->at[r][c];
    }
}

/* block += a b, or block -= a b, over the first `depth` columns of a and rows of b. */
LANE_FN void block_update(lane_block *block, bool subtract, lane_matrix a, lane_matrix b, int depth)
{
    UNROLL_SUM
    for (int k = 0; k < depth; k++) {
        lane left[BLOCK_ROWS];
        UNROLL
        for (int r = 0; r < BLOCK_ROWS; r++) left[r] = AT(a, block->row[r], k);
        UNROLL
        for (int c = 0; c < BLOCK_COLS; c++) {
            lane right = AT(b, k, block->col[c]);
            UNROLL
            for (int r = 0; r < BLOCK_ROWS; r++)
                block->at[r][c] += (subtract ? -left[r] : left[r]) * right;
        }
    }
}

#endif
