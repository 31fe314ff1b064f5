/* Algorithms that look at each entry once: sums, functions of a spectrum, packed triangles. */
#ifndef LAM_LANES_ENTRYWISE_H
#define LAM_LANES_ENTRYWISE_H

#include "lanes/numbers.h"

LANE_FN lane lane_sumlog(lane_call call)
{
    lane sum = lane_of(0);
    FOR_TEAM (j, 0, call.arg[0].cols) sum += lane_log(ENTRY(call.arg[0], j));
    sum = team_sum(sum);
    if (team_rank() == 0) AT(call.result[0], 0, 0) = sum;
    team_sync();
    return lane_of(0);
}

/* The sum of the squares of each column. */
LANE_FN lane lane_squares(lane_call call)
{
    const lane_matrix a = call.arg[0];
    const bool jointly = is_tall_for_team(a);
    UNROLL_SIZES
    FOR_TEAM_IF (j, a.cols, !jointly) {
        lane sum = lane_of(0);
        UNROLL_SUM
        FOR_TEAM_IF (i, a.rows, jointly) sum += AT(a, i, j) * AT(a, i, j);
        if (jointly) sum = team_sum(sum);
        if (!jointly || team_rank() == 0) ENTRY(call.result[0], j) = sum;
    }
    team_sync();
    return lane_of(0);
}

/* v diag(f(w)), which may be v, for the function in `detail`.
 *
 * The pseudo-inverse takes descending values, and counts as zero those up to alpha times the first,
 * or beta times the first if alpha is negative. Its code is how many it keeps: the rank. If the
 * first has overflowed, the result is NaN. */
LANE_FN lane lane_spectral(lane_call call)
{
    const lane_matrix v = call.arg[0], w = call.arg[1], scaled = call.result[0];
    if (w.cols == 0) return lane_of(0);
    const lane cutoff = lane_select(call.alpha >= lane_of(0), call.alpha, call.beta) * ENTRY(w, 0);
    lane rank = lane_of(0);
    FOR_TEAM (j, 0, w.cols) {
        const lane x = ENTRY(w, j);
        lane y;
        switch (call.detail) {
        case LAM_F_SQRT: y = lane_sqrt(lane_max(lane_of(0), x)); break;
        case LAM_F_LOG: y = lane_log(x); break;
        case LAM_F_EXP: y = lane_exp(x); break;
        default:
            y = lane_select(x > cutoff, lane_of(1) / x, lane_of(0) * ENTRY(w, 0));
            rank += lane_select(x > cutoff, lane_of(1), lane_of(0));
        }
        ENTRY(call.work, j) = y;
    }
    team_sync();
    FOR_ENTRIES (i, j, scaled) AT(scaled, i, j) = AT(v, i, j) * ENTRY(call.work, j);
    team_sync();
    return team_sum(rank);
}

/* Where entry (i, j) of the matrix is in the vector, or -1. The triangle, or the diagonal, starts
 * `detail` places from the main diagonal, and a triangle is packed row by row. */
LANE_FN int packed_position(lane_call call, int n, int i, int j)
{
    const bool upper = call.options & LAM_DO_UPPER;
    const int row = upper ? i : i - call.detail, col = upper ? j - call.detail : j;
    if (call.options & LAM_DO_DIAGONAL) return row == col ? row : -1;
    if (upper ? col < row : col > row) return -1;
    return upper ? row * (n - call.detail) - row * (row + 1) / 2 + col : row * (row + 1) / 2 + col;
}

LANE_FN lane lane_pack(lane_call call)
{
    const lane_matrix a = call.arg[0];
    FOR_ENTRIES (i, j, a) {
        const int at = packed_position(call, a.rows, i, j);
        if (at >= 0) ENTRY(call.result[0], at) = AT(a, i, j);
    }
    team_sync();
    return lane_of(0);
}

LANE_FN lane lane_unpack(lane_call call)
{
    const lane_matrix a = call.result[0];
    FOR_ENTRIES (i, j, a) {
        const int at = packed_position(call, a.rows, i, j);
        AT(a, i, j) = at >= 0 ? ENTRY(call.arg[0], at) : lane_of(0);
    }
    team_sync();
    return lane_of(0);
}

#endif
