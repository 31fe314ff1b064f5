/* Triangular solve and product. */
#ifndef LAM_LANES_TRSM_H
#define LAM_LANES_TRSM_H

#include "lanes/block.h"
#include "lanes/numbers.h"

LANE_FN lane_matrix upside_down(lane_matrix m)
{
    return matrix_of(&AT(m, m.rows - 1, 0), m.rows, m.cols, -m.row_step, m.col_step);
}

/* The same problem with a lower triangle: an upper one has its rows and columns reversed. */
LANE_FN lane_call with_lower_triangle(lane_call call)
{
    call.arg[0] = top_left(call.arg[0], call.result[0].rows, call.result[0].rows);
    call.arg[1] = top_left(call.arg[1], call.result[0].rows, call.result[0].cols);
    if (!(call.options & LAM_DO_UPPER)) return call;
    call.arg[0] = transposed(upside_down(transposed(upside_down(call.arg[0]))));
    call.arg[1] = upside_down(call.arg[1]);
    call.result[0] = upside_down(call.result[0]);
    return call;
}

/* LAM_CODE_NOT_FINITE; else k if diagonal entry k (from 1) is the first zero; else 0. */
LANE_FN lane trsm_check(lane_call call)
{
    const int n = call.result[0].rows, unit = (call.options & LAM_DO_UNIT_DIAGONAL) != 0;
    if (!(call.options & LAM_DO_CHECK) || n == 0) return lane_of(0);
    const lane_matrix t = call.options & LAM_DO_UPPER ? transposed(call.arg[0]) : call.arg[0];
    lane code = finiteness_code(largest_in_lower(top_left(corner(t, unit, 0), n - unit, n - unit)));
    if (unit) return code;

    lane first_zero = lane_of(LANE_INFINITY);
    FOR_TEAM (i, 0, n)
        first_zero = lane_select(size_of(SCALAR(t, i, i)) == lane_of(0),
                                 lane_min(first_zero, lane_of(i + 1)), first_zero);
    first_zero = team_min(first_zero);
    return lane_select((code == lane_of(0)) & is_finite(first_zero), first_zero, code);
}

/* Solves the block's rows, which follow one another, against their own part of the triangle.
 * If it `multiplies`, that is by the `reciprocals` of a real diagonal. Dividing is slower, but
 * keeps a subnormal diagonal from overflowing. */
LANE_FN void trsm_finish_block(lane_block *x, lane_matrix t, bool unit_diagonal, bool multiplies,
                               const lane *reciprocals)
{
    FOR_BLOCK (r, BLOCK_ROWS) {
        if (block_repeats(x->row, r)) continue;
        FOR_BLOCK (c, BLOCK_COLS) {
            FOR_BLOCK (j, r)
                x->at[r][c] =
                    subtract_product(x->at[r][c], SCALAR(t, x->row[r], x->row[j]), x->at[j][c]);
        }
        if (multiplies) {
            FOR_BLOCK (c, BLOCK_COLS) x->at[r][c] = times_real(x->at[r][c], reciprocals[r]);
        } else if (!unit_diagonal) {
            FOR_BLOCK (c, BLOCK_COLS)
                x->at[r][c] = scalar_divide(x->at[r][c], SCALAR(t, x->row[r], x->row[r]));
        }
    }
}

/* Forward substitution. Each thread has columns of its own, and waits for no other. */
LANE_FN void trsm_forward(lane_call call)
{
    const lane_matrix t = call.arg[0], b = call.arg[1], x = call.result[0];
    const int across = blocks_for(x.cols, BLOCK_COLS, TEAM);
    const bool multiplies = call.options & LAM_DO_TRUST_FACTOR;
    UNROLL_SIZES
    for (int first = 0; first < x.rows; first += BLOCK_ROWS) {
        lane reciprocals[BLOCK_ROWS] = {lane_of(0)};
        FOR_BLOCK (r, BLOCK_ROWS)
            if (multiplies && first + r < x.rows)
                reciprocals[r] = lane_divide(lane_of(1), AT(t, first + r, first + r));
        FOR_TEAM (j, 0, across) {
            lane_block block;
            solid_indices(block.row, BLOCK_ROWS, first, x.rows);
            block_indices(block.col, BLOCK_COLS, j, across, x.cols);
            block_load(&block, b, call.alpha);
            block_update(&block, true, t, x, first);
            trsm_finish_block(&block, t, call.options & LAM_DO_UNIT_DIAGONAL, multiplies,
                              reciprocals);
            block_store(&block, x);
        }
    }
}

/* The rows of column j from `first` on, one for each thread. A thread keeps its row's sum to
 * itself, so that the others wait only for its last operation. That is not a division, if it can be
 * helped; a lone thread keeps no one waiting, and divides. */
LANE_FN void trsm_solve_rows(lane_call call, int j, int first)
{
    const lane_matrix t = call.arg[0], b = call.arg[1], x = call.result[0];
    const bool unit = call.options & LAM_DO_UNIT_DIAGONAL;
    const bool multiplies = TEAM > 1 && call.options & LAM_DO_TRUST_FACTOR;
    const int i = first + team_rank(), end = first + TEAM < x.rows ? first + TEAM : x.rows;
    scalar rest = as_scalar(lane_of(0)), scale = as_scalar(lane_of(1));
    if (i < end) {
        rest = times_real(SCALAR(b, i, j), call.alpha);
        FOR_EACH (k, 0, first) rest = subtract_product(rest, SCALAR(t, i, k), SCALAR(x, k, j));
        if (!unit)
            scale = multiplies ? as_scalar(lane_divide(lane_of(1), AT(t, i, i))) : SCALAR(t, i, i);
    }
    FOR_EACH (k, first, end) {
        if (k == i)
            SCALAR(x, i, j) = unit         ? rest
                              : multiplies ? times_real(rest, real_part(scale))
                                           : scalar_divide(rest, scale);
        team_sync();
        if (k < i && i < end) rest = subtract_product(rest, SCALAR(t, i, k), SCALAR(x, k, j));
    }
}

/* For too few right-hand sides to keep a team or a block busy. */
LANE_FN void trsm_forward_narrow(lane_call call)
{
    UNROLL_SIZES
    for (int j = 0; j < call.result[0].cols; j++) {
        UNROLL_SIZES
        for (int first = 0; first < call.result[0].rows; first += TEAM)
            trsm_solve_rows(call, j, first);
    }
}

/* x = alpha t^-1 b, where x may be b. Returns trsm_check's code, and x is all NaN where that is
 * not 0. */
LANE_FN lane lane_trsm(lane_call call)
{
    const lane_matrix x = call.result[0];
    if (x.rows == 0) return lane_of(0);
    lane code = trsm_check(call);
    if (x.cols == 1 || (TEAM >= 8 * x.cols && x.rows >= 8 * x.cols))
        trsm_forward_narrow(with_lower_triangle(call));
    else
        trsm_forward(with_lower_triangle(call));
    team_sync();
    if (call.options & LAM_DO_CHECK) spoil_scalars(x, code);
    return code;
}

/* A complex product is four real ones. */
#ifndef LANE_COMPLEX

/* Adds what the block's rows, which follow one another, have from their own part of the triangle.
 * Nothing beyond that is multiplied, not even as a zero. */
LANE_FN void trmm_finish_block(lane_block *sum, lane_matrix t, lane_matrix b, lane alpha)
{
    const int first = sum->row[0];
    FOR_BLOCK (r, BLOCK_ROWS) {
        if (block_repeats(sum->row, r)) continue;
        FOR_BLOCK (c, BLOCK_COLS) {
            FOR_BLOCK (k, r + 1)
                sum->at[r][c] += AT(t, first + r, first + k) * AT(b, first + k, sum->col[c]);
            sum->at[r][c] *= alpha;
        }
    }
}

/* x = alpha t b. */
LANE_FN lane lane_trmm(lane_call given)
{
    if (given.result[0].rows == 0) return lane_of(0);
    const lane_call call = with_lower_triangle(given);
    const lane_matrix t = call.arg[0], b = call.arg[1], x = call.result[0];
    const int down = (x.rows + BLOCK_ROWS - 1) / BLOCK_ROWS;
    const int across = blocks_for(x.cols, BLOCK_COLS, TEAM / down);
    FOR_TEAM (index, 0, down * across) {
        lane_block sum = {{0}, {0}, {{lane_of(0)}}};
        const int first = index / across * BLOCK_ROWS;
        solid_indices(sum.row, BLOCK_ROWS, first, x.rows);
        block_indices(sum.col, BLOCK_COLS, index % across * (TEAM > 1 ? 1 : BLOCK_COLS),
                      TEAM > 1 ? across : 1, x.cols);
        /* Under LAM_DO_UPPER, the rows are counted from the bottom. */
        const int top = call.options & LAM_DO_UPPER ? x.rows - first - BLOCK_ROWS : first;
        if (TEAM == 1 && is_block_outside(top, sum.col[0], call.part)) continue;
        block_update(&sum, false, t, b, first);
        trmm_finish_block(&sum, t, b, call.alpha);
        block_store(&sum, x);
    }
    team_sync();
    return lane_of(0);
}

#endif

#endif
