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
    const int part = call.options & LAM_DO_SYMMETRIC ? LAM_PART_LOWER : call.part;
    /* A team's blocks interleave, so that its threads read neighbouring rows and columns. A lone
     * thread's are solid, so that it can skip those that nothing reads. */
    if (m == 0 || n == 0) return lane_of(0);
    const int across = blocks_for(n, BLOCK_COLS, TEAM / blocks_for(m, BLOCK_ROWS, 1));
    const int down = blocks_for(m, BLOCK_ROWS, TEAM / across);
    FOR_TEAM (index, 0, down * across) {
        lane_block sum = {{0}, {0}, {{lane_of(0)}}};
        block_indices(sum.row, BLOCK_ROWS, index / across * (TEAM > 1 ? 1 : BLOCK_ROWS),
                      TEAM > 1 ? down : 1, m);
        block_indices(sum.col, BLOCK_COLS, index % across * (TEAM > 1 ? 1 : BLOCK_COLS),
                      TEAM > 1 ? across : 1, n);
        if (TEAM == 1 && is_block_outside(sum.row[0], sum.col[0], part)) continue;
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
