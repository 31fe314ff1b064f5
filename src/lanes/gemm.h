/* Matrix product. */
#ifndef LAM_LANES_GEMM_H
#define LAM_LANES_GEMM_H

#include "lanes/block.h"

LANE_LARGE_FN void mirror_lower(lane_matrix m, lane scale)
{
    FOR_LOWER (i, j, m) {
        const lane entry = scale * AT(m, i, j);
        AT(m, i, j) = AT(m, j, i) = entry;
    }
    team_sync();
}

/* result = alpha a b + beta c. c is read only under LAM_DO_ADD, and may be the result. Under
 * LAM_DO_SYMMETRIC, the result's upper triangle is a copy of its lower. */
LANE_FN lane lane_gemm(lane_call call)
{
    const lane_matrix a = call.arg[0], b = call.arg[1], c = call.arg[2], result = call.result[0];
    const int m = result.rows, n = result.cols;
    /* Blocks interleave, so that the threads of a team read neighbouring rows and columns. */
    int down = (m + BLOCK_ROWS - 1) / BLOCK_ROWS, across = (n + BLOCK_COLS - 1) / BLOCK_COLS;
    FOR_TEAM (index, 0, down * across) {
        lane_block sum = {{0}, {0}, {{lane_of(0)}}};
        block_indices(sum.row, BLOCK_ROWS, index / across, down, m);
        block_indices(sum.col, BLOCK_COLS, index % across, across, n);
        block_update(&sum, false, a, b, a.cols);
        FOR_BLOCK (i, BLOCK_ROWS) {
            FOR_BLOCK (j, BLOCK_COLS) {
                sum.at[i][j] *= call.alpha;
                if (call.options & LAM_DO_ADD)
                    sum.at[i][j] += call.beta * AT(c, sum.row[i], sum.col[j]);
            }
        }
        block_store(&sum, result);
    }
    team_sync();
    if (call.options & LAM_DO_SYMMETRIC) mirror_lower(result, lane_of(1));
    return lane_of(0);
}

#endif
