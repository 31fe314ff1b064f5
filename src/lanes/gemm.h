/* Matrix product. */
#ifndef LAM_LANES_GEMM_H
#define LAM_LANES_GEMM_H

#include "lanes/matrix.h"

/* result = alpha a b + beta c, for an m by k a and a k by n b. c is read only if `adds`, and may be
 * the result itself. */
LANE_FN void lane_gemm(int m, int n, int k, lane alpha, lane_matrix a, lane_matrix b, bool adds,
                       lane beta, lane_matrix c, lane_matrix result)
{
    /* Blocks interleave, so that the threads of a team read neighbouring rows and columns. */
    int down = (m + BLOCK_ROWS - 1) / BLOCK_ROWS, across = (n + BLOCK_COLS - 1) / BLOCK_COLS;
    UNROLL_SIZES
    for (int index = team_rank(); index < down * across; index += TEAM) {
        lane_block sum = {{0}, {0}, {{lane_of(0)}}};
        block_indices(sum.row, BLOCK_ROWS, index / across, down, m);
        block_indices(sum.col, BLOCK_COLS, index % across, across, n);
        block_update(&sum, false, a, b, k);
        UNROLL
        for (int i = 0; i < BLOCK_ROWS; i++) {
            UNROLL
            for (int j = 0; j < BLOCK_COLS; j++) {
                sum.at[i][j] *= alpha;
                if (adds) sum.at[i][j] += beta * AT(c, sum.row[i], sum.col[j]);
            }
        }
        block_store(&sum, result);
    }
    team_sync();
}

#endif
