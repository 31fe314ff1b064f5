/* Triangular solve. */
#ifndef LAM_LANES_TRSM_H
#define LAM_LANES_TRSM_H

#include "lanes/matrix.h"

/* -1 if the lower triangle of t is not finite; else k if diagonal entry k (from 1) is the first
 * zero; else 0. */
LANE_FN lane trsm_check(int n, lane_matrix t, bool unit_diagonal)
{
    lane first_bad = lane_of(LANE_INFINITY);
    UNROLL_SIZES
    for (int i = team_rank(); i < n; i += TEAM) {
        lane diagonal = unit_diagonal ? lane_of(1) : AT(t, i, i);
        lane probe = lane_of(0) * diagonal; /* stays 0 as long as the entries are finite */
        UNROLL_SUM
        for (int j = 0; j < i; j++) probe += lane_of(0) * AT(t, i, j);
        lane code = lane_select(diagonal == lane_of(0), lane_of(i + 1), lane_of(LANE_INFINITY));
        code = lane_select(probe == lane_of(0), code, lane_of(-1));
        first_bad = lane_select(code < first_bad, code, first_bad);
    }
    first_bad = team_min(first_bad);
    return lane_select(first_bad == lane_of(LANE_INFINITY), lane_of(0), first_bad);
}

/* Solves the block's rows, which follow one another, against their own part of the triangle.
 * Dividing, rather than multiplying by a reciprocal, keeps a subnormal diagonal from overflowing.
 */
LANE_FN void trsm_finish_block(lane_block *x, lane_matrix t, bool unit_diagonal)
{
    UNROLL
    for (int r = 0; r < BLOCK_ROWS; r++) {
        if (block_repeats(x->row, r)) continue;
        UNROLL
        for (int c = 0; c < BLOCK_COLS; c++) {
            UNROLL
            for (int j = 0; j < r; j++) x->at[r][c] -= AT(t, x->row[r], x->row[j]) * x->at[j][c];
            if (!unit_diagonal) x->at[r][c] /= AT(t, x->row[r], x->row[r]);
        }
    }
}

/* Forward substitution. Each thread has columns of its own, and waits for no other. */
LANE_FN void trsm_forward(int n, int cols, lane alpha, lane_matrix t, bool unit_diagonal,
                          lane_matrix b, lane_matrix x)
{
    int across = (cols + BLOCK_COLS - 1) / BLOCK_COLS;
    UNROLL_SIZES
    for (int first = 0; first < n; first += BLOCK_ROWS) {
        UNROLL_SIZES
        for (int j = team_rank(); j < across; j += TEAM) {
            lane_block block;
            block_indices(block.row, BLOCK_ROWS, first, 1, n);
            block_indices(block.col, BLOCK_COLS, j, across, cols);
            block_load(&block, b, alpha);
            block_update(&block, true, t, x, first);
            trsm_finish_block(&block, t, unit_diagonal);
            block_store(&block, x);
        }
    }
}

LANE_FN lane_matrix upside_down(lane_matrix m, int rows)
{
    return matrix_of(&AT(m, rows - 1, 0), -m.row_step, m.col_step);
}

/* x = alpha t^-1 b, for an n by n triangle and n by cols b, which x may be. If `checks`, returns
 * trsm_check's code, and x is all NaN where that is not 0. */
LANE_FN lane lane_trsm(int n, int cols, lane alpha, lane_matrix t, bool upper, bool unit_diagonal,
                       bool checks, lane_matrix b, lane_matrix x)
{
    if (n == 0) return lane_of(0);
    lane code = checks ? trsm_check(n, upper ? transposed(t) : t, unit_diagonal) : lane_of(0);
    if (upper) {
        /* With its rows and columns reversed, an upper triangle is a lower one. */
        t = transposed(upside_down(transposed(upside_down(t, n)), n));
        b = upside_down(b, n);
        x = upside_down(x, n);
    }
    trsm_forward(n, cols, alpha, t, unit_diagonal, b, x);
    team_sync();
    if (any(code != lane_of(0))) spoil(x, n, cols, code != lane_of(0));
    return code;
}

#endif
