/* Singular value decomposition: reduction to real bidiagonal form, then the QR iteration. */
#ifndef LAM_LANES_SVD_H
#define LAM_LANES_SVD_H

#include "lanes/conventions.h"
#include "lanes/householder.h"
#include "lanes/iteration.h"

/* The rows of the workspace. The four after the first then hold rotations. */
enum { SVD_BESIDE, SVD_LEFT_TAU, SVD_RIGHT_TAU = SVD_LEFT_TAU + PLANES };

/* Puts the scaled matrix in u. */
LANE_FN screening svd_screen(lane_call call)
{
    const lane_matrix a = call.arg[0], home = top_left(call.result[0], a.rows, a.cols);
    const screening found = screening_of(largest_entry(a));
    FOR_ENTRIES (i, j, home) SCALAR(home, i, j) = to_working_scale(SCALAR(a, i, j), found);
    team_sync();
    return found;
}

/* Leaves the left reflectors in the columns of m, and the right ones in its rows. */
LANE_FN void bidiagonalize(lane_matrix m, band b, lane_matrix work)
{
    UNROLL_SIZES
    for (int k = 0; k < m.cols; k++) {
        const lane_matrix column = column_from(m, k, k), row = column_from(transposed(m), k + 1, k);
        const reflector left = make_reflector(column);
        reflector right = {as_scalar(lane_of(0)), lane_of(0)};
        if (k < m.cols - 1) {
            reflect(column, conj_of(left.tau), corner(m, k, k + 1), is_tall_for_team(m));
            right = make_reflector(row);
            reflect(row, conj_of(right.tau), transposed(corner(m, k + 1, k + 1)), false);
        }
        if (team_rank() != 0) continue;
        ENTRY(b.d, k) = left.length;
        ENTRY(b.e, k) = right.length;
        SCALAR(scalars_in(work, SVD_LEFT_TAU), 0, k) = left.tau;
        SCALAR(scalars_in(work, SVD_RIGHT_TAU), 0, k) = right.tau;
    }
    team_sync();
}

/* Of the screened matrix. Its vectors so far are the products of the reflectors. */
LANE_FN band svd_reduce(lane_call call)
{
    const int m = call.arg[0].rows, n = call.arg[0].cols;
    const bool vectors = call.options & LAM_DO_VECTORS;
    const lane_matrix u = call.result[0], home = top_left(u, m, n);
    const band b = {
        call.result[1], row_of(call.work, SVD_BESIDE), corner(call.work, SVD_LEFT_TAU, 0),
        top_left(transposed(call.result[2]), vectors ? n : 0, n), top_left(u, vectors ? m : 0, n)};

    bidiagonalize(home, b, call.work);
    if (vectors && n > 0)
        form_orthogonal(transposed(home), top_left(scalars_in(call.work, SVD_RIGHT_TAU), 1, n - 1),
                        1, b.right);
    if (vectors) form_orthogonal(home, scalars_in(call.work, SVD_LEFT_TAU), 0, u);
    return b;
}

/* Makes a diagonal's entries positive and descending. */
LANE_FN void svd_arrange(band b)
{
    FOR_ENTRIES (i, j, b.right) {
        const scalar x = SCALAR(b.right, i, j);
        SCALAR(b.right, i, j) = scalar_select(ENTRY(b.d, j) < lane_of(0),
                                              scalar_of(-real_part(x), -imaginary_part(x)), x);
    }
    team_sync();
    FOR_TEAM (j, 0, b.d.cols) ENTRY(b.d, j) = lane_abs(ENTRY(b.d, j));
    team_sync();
    sort_with_columns(b.d, BY_LARGEST, b.left, b.right);
}

LANE_FN lane svd_finish(lane_call call, screening found, mask stuck)
{
    const lane_matrix u = call.result[0], s = call.result[1], v = transposed(call.result[2]);
    const lane code = fail_where(stuck, found.code, LAM_CODE_NOT_CONVERGED);
    from_working_scale(s, found);
    spoil(s, code);
    if (!(call.options & LAM_DO_VECTORS)) return code;

    if (call.options & LAM_DO_ORIENT_RIGHT)
        orient_columns(v, u);
    else
        orient_columns(u, v);
    spoil_scalars(u, code);
    spoil_scalars(v, code);
    return code;
}

/* lane_svd, for up to MOST_ABREAST calls of one size. */
LANE_FN void svd_abreast(const lane_call *calls, int count, lane *codes)
{
    screening found[MOST_ABREAST];
    band bands[MOST_ABREAST];
    mask stuck[MOST_ABREAST];
    FOR_ABREAST (t, count) {
        found[t] = svd_screen(calls[t]);
        bands[t] = svd_reduce(calls[t]);
    }
    diagonalize(bands, count, true, stuck);
    FOR_ABREAST (t, count) {
        svd_arrange(bands[t]);
        codes[t] = svd_finish(calls[t], found[t], stuck[t]);
    }
}

/* a = u diag(s) vt, with s real and descending, for an m by n a with m >= n. u has n columns or m,
 * and may be a. */
LANE_FN lane lane_svd(lane_call call)
{
    lane code;
    svd_abreast(&call, 1, &code);
    return code;
}

#endif
