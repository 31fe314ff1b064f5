/* The Hermitian eigenproblem: reduction to real tridiagonal form, then the QR iteration. */
#ifndef LAM_LANES_EIGH_H
#define LAM_LANES_EIGH_H

#include "lanes/asymmetry.h"
#include "lanes/conventions.h"
#include "lanes/householder.h"
#include "lanes/iteration.h"

/* The rows of the workspace. The second and the third then hold rotations. */
enum { EIGH_BESIDE, EIGH_TAU, EIGH_PRODUCT = EIGH_TAU + PLANES };

/* By how much of itself a function's result may change, when an asymmetry is dropped. */
#define HARMLESS (lane_of(16) * lane_sqrt(lane_of(LANE_EPSILON)))

/* Fails a matrix that is plainly not symmetric. Gives the size of any other's asymmetry beyond
 * rounding, which only its eigenvalues can show to be harmless. */
LANE_FN lane screen_symmetry(lane_call call, lane largest, lane *code)
{
    const lane_matrix a = call.arg[0];
    lane gap = lane_of(0);
    FOR_LOWER (i, j, a) gap = larger_magnitude(gap, gap_at(a, i, j));
    gap = team_largest_magnitude(gap);
    if (!any(gap > lane_of(0))) return lane_of(0);

    const excess found = excess_asymmetry(a, call.work);
    mask fails = gap > lane_sqrt(lane_of(LANE_EPSILON)) * largest;
    /* A root keeps the grading of its matrix, so small rows are held to their own scale. */
    if (call.detail == LAM_F_SQRT) fails = fails | (found.share > HARMLESS);
    *code = fail_where(fails, *code, LAM_CODE_NOT_SYMMETRIC);
    return found.size;
}

/* Whether the diagonal of a has entries so small that the largest one's rounding could hide them.
 */
LANE_FN mask is_graded(lane_matrix a, lane largest)
{
    lane least = largest;
    FOR_EACH (i, 0, a.rows) least = lane_min(AT(a, i, i), least);
    return least < lane_sqrt(lane_of(LANE_EPSILON)) * largest;
}

/* Whether the lower triangle of a is indefinite by more than errors in its own entries explain: if
 * it has no Cholesky factor even with those off the diagonal shrunk a little. Unlike the computed
 * eigenvalues, that does not depend on the units of the rows. The factor goes above u's diagonal.
 */
LANE_LARGE_FN mask is_indefinite(lane_matrix a, lane_matrix u)
{
    const lane shrinking = lane_of(1) - HARMLESS;
    mask is_definite = all_lanes();
    UNROLL_SIZES
    for (int k = 0; k < a.rows; k++) {
        lane pivot = AT(a, k, k) + lane_of(LANE_SMALLEST_NORMAL);
        FOR_EACH (j, 0, k) pivot -= square_of(SCALAR(u, j, k));
        is_definite = is_definite & (pivot > lane_of(0));
        const lane inverse = lane_of(1) / lane_sqrt(pivot);
        FOR_TEAM (i, k + 1, a.rows) {
            scalar entry = times_real(SCALAR(a, i, k), shrinking);
            FOR_EACH (j, 0, k)
                entry = subtract_product(entry, conj_of(SCALAR(u, j, k)), SCALAR(u, j, i));
            SCALAR(u, k, i) = times_real(entry, inverse);
        }
        team_sync();
    }
    return lane_select(is_definite, lane_of(0), lane_of(1)) != lane_of(0);
}

/* Puts the scaled lower triangle in v; and its mirror image too, if `mirrors`. `asymmetry` is for
 * eigh_finish. */
LANE_FN screening eigh_screen(lane_call call, bool mirrors, lane *asymmetry)
{
    const lane_matrix a = call.arg[0], v = call.result[0];
    const bool symmetric = call.options & LAM_DO_SYMMETRIC;
    const lane largest = symmetric ? largest_entry(a) : largest_in_lower(a);
    screening found = screening_of(largest);
    *asymmetry = symmetric ? screen_symmetry(call, largest, &found.code) : lane_of(0);
    team_sync();
    const mask is_in_doubt = call.detail == LAM_F_SQRT ? is_graded(a, largest) : no_lanes();
    if (any(is_in_doubt))
        found.code =
            fail_where(is_in_doubt & is_indefinite(a, v), found.code, LAM_CODE_OUT_OF_DOMAIN);
    FOR_LOWER (i, j, v) {
        scalar x = to_working_scale(SCALAR(a, i, j), found);
        if (i == j) x = as_scalar(real_part(x));
        SCALAR(v, i, j) = x;
        if (mirrors) SCALAR(v, j, i) = conj_of(x);
    }
    team_sync();
    return found;
}

/* m = h^H m h, for h = I - tau v v^H and a Hermitian m with both triangles. That is
 * m - v w^H - w v^H, where w is tau m v less a multiple of v. */
LANE_LARGE_FN void reflect_both_sides(lane_matrix v, scalar tau, lane_matrix m, lane_matrix w)
{
    const int across = (m.cols + BLOCK_COLS - 1) / BLOCK_COLS;
    int col[BLOCK_COLS];
    scalar form = as_scalar(lane_of(0)); /* v^H m v */
    FOR_TEAM (first, 0, across) {
        scalar dot[BLOCK_COLS];
        block_indices(col, BLOCK_COLS, first, across, m.cols);
        dot_columns(v, m, col, BLOCK_COLS, false, dot);
        FOR_BLOCK (c, BLOCK_COLS) {
            SCALAR(w, 0, col[c]) = scalar_multiply(tau, conj_of(dot[c]));
            if (!block_repeats(col, c)) form = add_product(form, dot[c], SCALAR(v, 0, col[c]));
        }
    }
    const lane along_v = lane_of(0.5) * square_of(tau) * team_sum(real_part(form));
    team_sync();
    FOR_TEAM (j, 0, m.cols)
        SCALAR(w, 0, j) = scalar_subtract(SCALAR(w, 0, j), times_real(SCALAR(v, 0, j), along_v));
    team_sync();
    FOR_TEAM (first, 0, across) {
        scalar v_of[BLOCK_COLS], w_of[BLOCK_COLS], entry[BLOCK_COLS];
        block_indices(col, BLOCK_COLS, first, across, m.cols);
        FOR_BLOCK (c, BLOCK_COLS) {
            v_of[c] = conj_of(SCALAR(v, 0, col[c]));
            w_of[c] = conj_of(SCALAR(w, 0, col[c]));
        }
        FOR_EACH (i, 0, m.rows) {
            FOR_BLOCK (c, BLOCK_COLS) {
                entry[c] = subtract_product(SCALAR(m, i, col[c]), SCALAR(v, 0, i), w_of[c]);
                entry[c] = subtract_product(entry[c], SCALAR(w, 0, i), v_of[c]);
            }
            FOR_BLOCK (c, BLOCK_COLS) SCALAR(m, i, col[c]) = entry[c];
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
    const lane_matrix tau = top_left(scalars_in(call.work, EIGH_TAU), 1, n - 1);

    UNROLL_SIZES
    for (int k = 0; k < n - 1; k++) {
        const lane_matrix below = column_from(v, k + 1, k);
        const reflector made = make_reflector(below);
        if (team_rank() == 0) {
            ENTRY(b.e, k) = made.length;
            SCALAR(tau, 0, k) = made.tau;
        }
        if (k < n - 2)
            reflect_both_sides(below, made.tau, corner(v, k + 1, k + 1),
                               scalars_in(call.work, EIGH_PRODUCT));
    }
    FOR_TEAM (i, 0, n) ENTRY(w, i) = AT(v, i, i);
    if (team_rank() == 0) ENTRY(b.e, n - 1) = lane_of(0);
    team_sync();
    if (vector_rows) form_orthogonal(v, tau, 1, v);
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

/* How large a change of the matrix can change the function by as much as itself; or for a
 * logarithm, by 1. An unknown function may be as sensitive as a logarithm or an exponential. */
LANE_FN lane scale_of_function(int function, lane_matrix w)
{
    lane least = lane_of(LANE_INFINITY);
    FOR_EACH (j, 0, w.cols) least = lane_min(lane_abs(ENTRY(w, j)), least);
    switch (function) {
    case LAM_F_SQRT: return lane_sqrt(least) * lane_sqrt(ENTRY(w, w.cols - 1));
    case LAM_F_LOG: return least;
    case LAM_F_EXP: return lane_of(1);
    default: return lane_min(least, lane_of(1));
    }
}

LANE_FN lane eigh_finish(lane_call call, screening found, lane asymmetry, mask stuck)
{
    const lane_matrix v = call.result[0], w = call.result[1];
    from_working_scale(w, found);
    lane code = fail_where(stuck, found.code, LAM_CODE_NOT_CONVERGED);
    const mask is_outside = leaves_domain(call.detail, w), is_uneven = asymmetry > lane_of(0);
    if (w.cols > 1 && any(is_uneven)) {
        const mask matters = asymmetry > HARMLESS * scale_of_function(call.detail, w);
        code = fail_where(matters | (is_uneven & is_outside), code, LAM_CODE_NOT_SYMMETRIC);
    }
    code = fail_where(is_outside, code, LAM_CODE_OUT_OF_DOMAIN);
    if (call.options & LAM_DO_VECTORS) {
        orient_columns(v, top_left(v, 0, 0));
        spoil_scalars(v, code);
    }
    spoil(w, code);
    return code;
}

/* lane_eigh, for up to MOST_ABREAST calls of one size. */
LANE_FN void eigh_abreast(const lane_call *calls, int count, lane *codes)
{
    screening found[MOST_ABREAST];
    lane asymmetry[MOST_ABREAST];
    band bands[MOST_ABREAST];
    mask stuck[MOST_ABREAST];
    FOR_ABREAST (t, count) {
        found[t] = eigh_screen(calls[t], true, &asymmetry[t]);
        bands[t] = tridiagonalize(calls[t]);
    }
    diagonalize(bands, count, false, stuck);
    FOR_ABREAST (t, count) {
        sort_with_columns(bands[t].d, BY_SMALLEST, bands[t].right, bands[t].left);
        codes[t] = eigh_finish(calls[t], found[t], asymmetry[t], stuck[t]);
    }
}

/* a = v diag(w) v^H, with w ascending, from the lower triangle of a, which v may be. Under
 * LAM_DO_SYMMETRIC, the upper triangle must agree with it, as far as the function can tell. */
LANE_FN lane lane_eigh(lane_call call)
{
    lane code;
    eigh_abreast(&call, 1, &code);
    return code;
}

#endif
