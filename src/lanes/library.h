/* The hooks around a library's routine, for one matrix at a time: a lane is a plain number here.
 *
 * NAME_before leaves the routine's input in the instruction's results, where the routine works in
 * place. It keeps NaN and Inf from any routine that iterates or pivots. NAME_after then brings the
 * outcome to the lane algorithm's conventions, and returns its code.
 *
 * The dialect defines ROUTINES_ARE_LAPACK: 1 on the host, where a hook may also decline the
 * routine, and 0 for cuSOLVER's. */
#ifndef LAM_LANES_LIBRARY_H
#define LAM_LANES_LIBRARY_H

#ifdef LANE_COMPLEX
#include "lanes/factorizations.h"
#else
#include "lanes/algorithms.h"
#endif
#include "lanes/handover.h"

#ifndef LANE_COMPLEX

LANE_FN void gemm_before(lane_call call, lam_handover *handover)
{
    (void)handover;
    if (call.options & LAM_DO_ADD) copy_matrix(call.arg[2], call.result[0]);
}

/* For a symmetric result, the routine gets an alpha of 1 and need fill only the lower triangle. */
LANE_FN lane gemm_after(lane_call call, const lam_handover *handover)
{
    (void)handover;
    if (call.options & LAM_DO_SYMMETRIC) mirror_lower(call.result[0], call.alpha);
    return lane_of(0);
}

#endif

/* The routine gets an alpha of 1, since it would skip its work for 0. */
LANE_FN void trmm_before(lane_call call, lam_handover *handover)
{
    (void)handover;
    const lane_matrix b = call.arg[1], x = call.result[0];
    if (x.data == b.data && call.alpha == lane_of(1)) return;
    FOR_ENTRIES (i, j, x) SCALAR(x, i, j) = times_real(SCALAR(b, i, j), call.alpha);
}

LANE_FN lane trmm_after(lane_call call, const lam_handover *handover)
{
    (void)call, (void)handover;
    return lane_of(0);
}

LANE_FN void trsm_before(lane_call call, lam_handover *handover)
{
#if ROUTINES_ARE_LAPACK
    /* The routine multiplies by reciprocals, and that of a subnormal number overflows. */
    FOR_EACH (i, 0, call.options & LAM_DO_UNIT_DIAGONAL ? 0 : call.arg[0].rows) {
        const lane size = size_of(SCALAR(call.arg[0], i, i));
        handover->declined |= size > 0 && size < lane_of(LANE_SMALLEST_NORMAL);
    }
    if (handover->declined) return;
#endif
    hand_over_code(handover, trsm_check(call));
    trmm_before(call, handover);
}

LANE_FN lane trsm_after(lane_call call, const lam_handover *handover)
{
    spoil_scalars(call.result[0], lane_of(handover->code));
    return lane_of(handover->code);
}

LANE_FN void potrf_before(lane_call call, lam_handover *handover)
{
    (void)handover;
    copy_scalars(call.arg[0], call.result[0]);
    if (PLANES > 1)
        FOR_TEAM (i, 0, call.result[0].rows) AT(plane_of(call.result[0], 1), i, i) = lane_of(0);
}

/* A routine may take a NaN or an infinity for a good pivot. */
LANE_FN lane potrf_after(lane_call call, const lam_handover *handover)
{
    const lane_matrix l = call.result[0], above = transposed(corner(l, 0, 1));
    lane first_bad = handover->info > 0 ? lane_of(handover->info) : lane_of(LANE_INFINITY);
    FOR_TEAM (i, 0, l.rows) {
        const bool sound = AT(l, i, i) > lane_of(0) && is_finite(AT(l, i, i));
        if (!sound) first_bad = lane_min(first_bad, lane_of(i + 1));
    }
    first_bad = team_min(first_bad);
    FOR_LOWER (i, j, above) SCALAR(above, i, j) = as_scalar(lane_of(0));
    team_sync();
    const lane code = is_finite(first_bad) ? first_bad : lane_of(0);
    spoil_scalars(l, code);
    return code;
}

/* The routine takes its pivots' reciprocals, so a tiny matrix is scaled up. */
LANE_FN void lu_before(lane_call call, lam_handover *handover)
{
    const lane_matrix lu = call.result[0];
    copy_scalars(call.arg[0], lu);
    const lane largest = largest_entry(lu);
    screening found = screening_of(largest);
    if (is_finite(largest) && largest > lane_sqrt(lane_of(LANE_SMALLEST_NORMAL)))
        found.factor = lane_of(1);
    else
        FOR_ENTRIES (i, j, lu) SCALAR(lu, i, j) = to_working_scale(SCALAR(lu, i, j), found);
    hand_over(handover, found);
}

/* The routine has exchanged row k with row pivots[k] - 1, for each k in turn. One thread can repeat
 * that; each of many follows one row back through it. */
LANE_FN lane lu_after(lane_call call, const lam_handover *handover)
{
    const int *pivots = (const int *)(handover + 1);
    const lane_matrix order = call.result[1];
    lane exchanges = lane_of(0);
    FOR_TEAM (i, 0, order.cols) {
        int row = i;
        FOR_EACH (back, 0, TEAM > 1 ? i + 1 : 0) {
            const int k = i - back, other = pivots[k] - 1;
            row = row == k ? other : row == other ? k : row;
        }
        ENTRY(order, i) = lane_of(row);
        exchanges += lane_of(pivots[i] - 1 != i);
    }
    FOR_EACH (k, 0, TEAM > 1 ? 0 : order.cols)
        exchange_where(all_lanes(), &ENTRY(order, k), &ENTRY(order, pivots[k] - 1));
    exchanges = team_sum(exchanges);
    const lane_matrix ut = transposed(call.result[0]);
    const lane inverse = lane_of(1 / handover->factor);
    if (inverse != lane_of(1))
        FOR_LOWER (i, j, ut)
            SCALAR(ut, i, j) = times_real(times_real(SCALAR(ut, i, j), inverse), inverse);
    if (team_rank() == 0) AT(call.result[2], 0, 0) = lane_of((int)exchanges % 2 ? -1 : 1);
    team_sync();
    spoil_scalars(call.result[0], lane_of(handover->code));
    return lane_of(0);
}

LANE_FN void qr_before(lane_call call, lam_handover *handover)
{
    hand_over_code(handover, qr_screen(call));
}

LANE_FN lane qr_after(lane_call call, const lam_handover *handover)
{
    return qr_finish(call, lane_of(handover->code));
}

/* cuSOLVER's syevd (13.0) can stall on a zero diagonal, or be quite wrong at a low rank. Shifting
 * the spectrum by a rounding error cures both. */
#define EIGH_SHIFT lane_of(ROUTINES_ARE_LAPACK ? 0 : WORKING_SCALE *LANE_EPSILON)

LANE_FN void eigh_before(lane_call call, lam_handover *handover)
{
    lane asymmetry;
    hand_over(handover, eigh_screen(call, false, &asymmetry));
    if (team_rank() == 0) handover->asymmetry = asymmetry;
    FOR_TEAM (i, 0, call.result[0].rows) AT(call.result[0], i, i) += EIGH_SHIFT;
}

/* Evens out values that rounding errors have left out of order. `sign` is 1 if they ascend. */
LANE_FN void restore_order(lane_matrix values, int sign, lane_matrix work)
{
    FOR_TEAM (i, 0, values.cols) {
        lane most = lane_of(sign) * ENTRY(values, i);
        FOR_EACH (j, 0, i) most = lane_max(lane_of(sign) * ENTRY(values, j), most);
        ENTRY(work, i) = lane_of(sign) * most;
    }
    team_sync();
    copy_matrix(row_of(work, 0), values);
}

/* cuSOLVER can also leave a cluster out of order. */
LANE_FN lane eigh_after(lane_call call, const lam_handover *handover)
{
    if (!ROUTINES_ARE_LAPACK) {
        const lane_matrix w = call.result[1];
        restore_order(w, 1, call.work);
        FOR_TEAM (i, 0, w.cols) ENTRY(w, i) -= EIGH_SHIFT;
    }
    return eigh_finish(call, handed_over(handover), lane_of(handover->asymmetry),
                       handover->info != 0);
}

LANE_FN void svd_before(lane_call call, lam_handover *handover)
{
    hand_over(handover, svd_screen(call));
}

/* Gives the first columns unit length, and divides the values by the lengths that they had. */
LANE_FN void normalize_columns(lane_matrix m, lane_matrix values)
{
    const bool jointly = is_tall_for_team(top_left(m, m.rows, values.cols));
    FOR_TEAM_IF (j, values.cols, !jointly) {
        lane square = lane_of(0);
        UNROLL_SUM
        FOR_TEAM_IF (i, m.rows, jointly) square += square_of(SCALAR(m, i, j));
        const lane scale = lane_rsqrt(jointly ? team_sum(square) : square);
        UNROLL_SUM
        FOR_TEAM_IF (i, m.rows, jointly) SCALAR(m, i, j) = times_real(SCALAR(m, i, j), scale);
        if (!jointly || team_rank() == 0) ENTRY(values, j) *= scale;
    }
    team_sync();
}

/* The rotations of cuSOLVER's Jacobi routine lengthen a vector and its value together. */
LANE_FN lane svd_after(lane_call call, const lam_handover *handover)
{
    if (!ROUTINES_ARE_LAPACK && (call.options & LAM_DO_VECTORS)) {
        normalize_columns(call.result[0], call.result[1]);
        normalize_columns(transposed(call.result[2]), call.result[1]);
        restore_order(call.result[1], -1, call.work);
    }
    return svd_finish(call, handed_over(handover), handover->info != 0);
}

#endif
