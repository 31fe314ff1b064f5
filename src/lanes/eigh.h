/* The symmetric eigenproblem: reduction to tridiagonal form, then the QR iteration. */
#ifndef LAM_LANES_EIGH_H
#define LAM_LANES_EIGH_H

#include "lanes/conventions.h"
#include "lanes/householder.h"
#include "lanes/iteration.h"

/* The rows of the workspace. The last two then hold rotations. */
enum { EIGH_BESIDE, EIGH_TAU, EIGH_PRODUCT };

/* Puts the scaled lower triangle in v; and its mirror image too, if `mirrors`. */
LANE_FN screening eigh_screen(lane_call call, bool mirrors)
{
    const lane_matrix a = call.arg[0], v = call.result[0];
    const bool symmetric = call.options & LAM_DO_SYMMETRIC;
    const lane largest = symmetric ? largest_entry(a) : largest_in_lower(a);
    screening found = screening_of(largest);
    if (symmetric) {
        lane skew = lane_of(0);
        FOR_LOWER (i, j, a) skew = larger_magnitude(skew, AT(a, i, j) - AT(a, j, i));
        const lane tolerance = lane_sqrt(lane_of(LANE_EPSILON)) * largest;
        found.code = fail_where(team_largest_magnitude(skew) > tolerance, found.code,
                                LAM_CODE_NOT_SYMMETRIC);
    }
    team_sync();
    FOR_LOWER (i, j, v) {
        const lane x = to_working_scale(AT(a, i, j), found);
        AT(v, i, j) = x;
        if (mirrors) AT(v, j, i) = x;
    }
    team_sync();
    return found;
}

/* m = h m h, for h = I - tau v v^T and a symmetric m with both triangles. That is
 * m - v w^T - w v^T, where w is tau m v less a multiple of v. */
LANE_LARGE_FN void reflect_both_sides(lane_matrix v, lane tau, lane_matrix m, lane_matrix w)
{
    const int across = (m.cols + BLOCK_COLS - 1) / BLOCK_COLS;
    int col[BLOCK_COLS];
    lane along_v = lane_of(0);
    FOR_TEAM (first, 0, across) {
        lane dot[BLOCK_COLS];
        block_indices(col, BLOCK_COLS, first, across, m.cols);
        dot_columns(v, m, col, BLOCK_COLS, false, dot);
        FOR_BLOCK (c, BLOCK_COLS) {
            ENTRY(w, col[c]) = tau * dot[c];
            if (!block_repeats(col, c)) along_v += dot[c] * ENTRY(v, col[c]);
        }
    }
    along_v = lane_of(0.5) * tau * tau * team_sum(along_v);
    team_sync();
    FOR_TEAM (j, 0, m.cols) ENTRY(w, j) -= along_v * ENTRY(v, j);
    team_sync();

    FOR_TEAM (first, 0, across) {
        lane v_of[BLOCK_COLS], w_of[BLOCK_COLS], entry[BLOCK_COLS];
        block_indices(col, BLOCK_COLS, first, across, m.cols);
        FOR_BLOCK (c, BLOCK_COLS) {
            v_of[c] = ENTRY(v, col[c]);
            w_of[c] = ENTRY(w, col[c]);
        }
        FOR_EACH (i, 0, m.rows) {
            FOR_BLOCK (c, BLOCK_COLS)
                entry[c] = AT(m, i, col[c]) - ENTRY(v, i) * w_of[c] - ENTRY(w, i) * v_of[c];
            FOR_BLOCK (c, BLOCK_COLS) AT(m, i, col[c]) = entry[c];
        }
    }
    team_sync();
}

/* Of the screened matrix. Its vectors so far are the product of the reflectors. */
LANE_FN band tridiagonalize(lane_call call)
{
    const lane_matrix v = call.result[0], w = call.result[1];
    const int n = v.rows, vector_rows = call.options & LAM_DO_VECTORS ? n : 0;
    const band b = {w, row_of(call.work, EIGH_BESIDE), corner(call.work, EIGH_TAU, 0),
                    top_left(v, vector_rows, n), top_left(v, 0, n)};
    if (n == 0) return b;

    UNROLL_SIZES
    for (int k = 0; k < n - 1; k++) {
        const lane_matrix below = column_from(v, k + 1, k);
        const reflector made = make_reflector(below);
        if (team_rank() == 0) {
            ENTRY(b.e, k) = made.length;
            AT(call.work, EIGH_TAU, k) = made.tau;
        }
        if (k < n - 2)
            reflect_both_sides(below, made.tau, corner(v, k + 1, k + 1),
                               row_of(call.work, EIGH_PRODUCT));
    }
    FOR_TEAM (i, 0, n) ENTRY(w, i) = AT(v, i, i);
    if (team_rank() == 0) ENTRY(b.e, n - 1) = lane_of(0);
    team_sync();
    if (vector_rows) form_orthogonal(v, top_left(row_of(call.work, EIGH_TAU), 1, n - 1), 1, v);
    return b;
}

/* Whether the function in `detail` is undefined at one of the ascending values, or overflows. A
 * square root forgives what may be the rounding error of a zero. */
LANE_FN mask leaves_domain(int function, lane_matrix w)
{
    if (w.cols == 0) return no_lanes();
    const lane least = ENTRY(w, 0), most = ENTRY(w, w.cols - 1);
    const lane noise = lane_of(16 * LANE_EPSILON) * lane_sqrt(lane_of(w.cols)) * most;
    const mask overflows = most == lane_of(LANE_INFINITY);
    switch (function) {
    case LAM_F_SQRT: return overflows | (least < -noise);
    case LAM_F_LOG: return overflows | (least <= lane_of(0));
    case LAM_F_EXP: return lane_exp(most) == lane_of(LANE_INFINITY);
    default: return no_lanes();
    }
}

LANE_FN lane eigh_finish(lane_call call, screening found, mask stuck)
{
    const lane_matrix v = call.result[0], w = call.result[1];
    from_working_scale(w, found);
    lane code = fail_where(stuck, found.code, LAM_CODE_NOT_CONVERGED);
    code = fail_where(leaves_domain(call.detail, w), code, LAM_CODE_OUT_OF_DOMAIN);
    if (call.options & LAM_DO_VECTORS) {
        orient_columns(v, top_left(v, 0, 0));
        spoil(v, code);
    }
    spoil(w, code);
    return code;
}

/* lane_eigh, for up to MOST_ABREAST calls of one size. */
LANE_FN void eigh_abreast(const lane_call *calls, int count, lane *codes)
{
    screening found[MOST_ABREAST];
    band bands[MOST_ABREAST];
    mask stuck[MOST_ABREAST];
    FOR_ABREAST (t, count) {
        found[t] = eigh_screen(calls[t], true);
        bands[t] = tridiagonalize(calls[t]);
    }
    diagonalize(bands, count, false, stuck);
    FOR_ABREAST (t, count) {
        sort_with_columns(bands[t].d, BY_SMALLEST, bands[t].right, bands[t].left);
        codes[t] = eigh_finish(calls[t], found[t], stuck[t]);
    }
}

/* a = v diag(w) v^T, with w ascending, from the lower triangle of a, which v may be. Under
 * LAM_DO_SYMMETRIC, the upper triangle must agree with it. */
LANE_FN lane lane_eigh(lane_call call)
{
    lane code;
    eigh_abreast(&call, 1, &code);
    return code;
}

#endif
