/* QR factorization by Householder reflectors. Each column is scaled on its own, which q does not
 * notice, so that columns in very different units keep their accuracy. */
#ifndef LAM_LANES_QR_H
#define LAM_LANES_QR_H

#include "lanes/householder.h"

enum { QR_FACTORS, QR_TAU, QR_DIAGONAL = QR_TAU + PLANES }; /* the rows of the workspace */

/* Where the matrix is factored: in whichever result is as large as it. */
LANE_FN lane_matrix qr_home(lane_call call)
{
    const lane_matrix a = call.arg[0];
    return top_left(a.rows >= a.cols ? call.result[0] : call.result[1], a.rows, a.cols);
}

LANE_FN lane qr_screen(lane_call call)
{
    const lane_matrix a = call.arg[0], home = qr_home(call);
    const bool jointly = is_tall_for_team(a);
    lane code = lane_of(0);
    UNROLL_SIZES
    FOR_TEAM_IF (j, a.cols, !jointly) {
        lane largest = lane_of(0);
        UNROLL_SUM
        FOR_TEAM_IF (i, a.rows, jointly) largest = larger_part(largest, SCALAR(a, i, j));
        const screening found = screening_of(jointly ? team_largest_magnitude(largest) : largest);
        UNROLL_SUM
        FOR_TEAM_IF (i, a.rows, jointly)
            SCALAR(home, i, j) = to_working_scale(SCALAR(a, i, j), found);
        if (!jointly || team_rank() == 0) AT(call.work, QR_FACTORS, j) = lane_of(1) / found.factor;
        code = lane_min(code, found.code);
    }
    team_sync();
    return team_min(code);
}

/* Leaves r's upper triangle, and q. */
LANE_FN void qr_factor(lane_call call)
{
    const lane_matrix home = qr_home(call), q = call.result[0], r = call.result[1];
    const int count = smaller(home.rows, home.cols);
    const lane_matrix tau = top_left(scalars_in(call.work, QR_TAU), 1, count);
    UNROLL_SIZES
    for (int k = 0; k < count; k++) {
        const lane_matrix v = column_from(home, k, k);
        const reflector made = make_reflector(v);
        if (team_rank() == 0) {
            SCALAR(tau, 0, k) = made.tau;
            AT(call.work, QR_DIAGONAL, k) = made.length;
        }
        reflect(v, conj_of(made.tau), corner(home, k, k + 1), is_tall_for_team(home));
    }
    if (home.rows >= home.cols) copy_scalars(home, top_left(r, count, count));
    if (call.options & LAM_DO_VECTORS) form_orthogonal(home, tau, 0, q);
    FOR_TEAM (k, 0, count) SCALAR(r, k, k) = as_scalar(AT(call.work, QR_DIAGONAL, k));
    team_sync();
}

/* Undoes the scaling, clears r's lower triangle, and makes its diagonal positive. */
LANE_FN lane qr_finish(lane_call call, lane code)
{
    const int count = smaller(call.arg[0].rows, call.arg[0].cols);
    const lane_matrix q = call.result[0], r = call.result[1], signed_q = top_left(q, q.rows, count);
    const lane_matrix sign = row_of(call.work, QR_DIAGONAL), factor = row_of(call.work, QR_FACTORS);
    const lane if_negative = lane_of(call.options & LAM_DO_KEEP_SIGNS ? 1 : -1);
    FOR_TEAM (k, 0, count)
        ENTRY(sign, k) = lane_select(AT(r, k, k) < lane_of(0), if_negative, lane_of(1));
    team_sync();
    FOR_BLOCK (plane, PLANES) {
        const lane_matrix of_q = plane_of(signed_q, plane), of_r = plane_of(r, plane);
        FOR_ENTRIES (i, j, of_r)
            AT(of_r, i, j) =
                i > j ? lane_of(0)
                      : AT(of_r, i, j) * ENTRY(factor, j) * ENTRY(factor, j) * ENTRY(sign, i) +
                            lane_of(0);
        if (call.options & LAM_DO_VECTORS)
            FOR_ENTRIES (i, j, of_q) AT(of_q, i, j) = AT(of_q, i, j) * ENTRY(sign, j) + lane_of(0);
    }
    team_sync();
    spoil_scalars(q, code);
    spoil_scalars(r, code);
    return code;
}

/* a = q r, for an m by n a. q has min(m, n) columns or m, and may be a; r's diagonal is real,
 * and not negative except under LAM_DO_KEEP_SIGNS. Only a matrix that is not finite fails. */
LANE_FN lane lane_qr(lane_call call)
{
    const lane code = qr_screen(call);
    qr_factor(call);
    return qr_finish(call, code);
}

#endif
