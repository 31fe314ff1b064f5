/* Runs a determinant over one strip. Compiled once per variant (see cpu/simd.h), and with no fused
 * multiply-adds, so that a repeated row's products cancel exactly. */
#include "cpu/region/call.h"

/* After the dialect. */
#include "lanes/lu.h"

enum { TINY = LAM_LARGEST_UNFACTORED };

/* Right at any scale. */
LANE_LARGE_FN lane det_by_factors(lane_matrix a)
{
    if (a.rows > TINY) __builtin_unreachable();
    lane entries[TINY * TINY], order[TINY], sign, det = lane_of(0);
    lane_call factoring = {.options = 0}, multiplying = factoring;
    factoring.arg[0] = a;
    factoring.result[0] = multiplying.arg[0] = matrix_of(entries, a.rows, a.rows, a.rows, 1);
    factoring.result[1] = matrix_of(order, 1, a.rows, 1, 1);
    factoring.result[2] = multiplying.arg[1] = matrix_of(&sign, 1, 1, 1, 1);
    multiplying.result[0] = matrix_of(&det, 1, 1, 1, 1);
    lane_lu(factoring);
    lane_det(multiplying);
    return det;
}

/* Eliminates below the largest of column k, and gives that pivot with the exchanges' sign. */
INLINE lane eliminate(lane m[TINY][TINY], const int n, const int k)
{
    lane sign = lane_of(1);
    UNROLL
    for (int i = k + 1; i < n; i++) {
        const mask is_larger = lane_abs(m[i][k]) > lane_abs(m[k][k]);
        sign = lane_select(is_larger, -sign, sign);
        UNROLL
        for (int j = k; j < n; j++) exchange_where(is_larger, &m[k][j], &m[i][j]);
    }
    UNROLL
    for (int i = k + 1; i < n; i++) {
        const lane multiplier = m[i][k] / m[k][k];
        UNROLL
        for (int j = k + 1; j < n; j++) m[i][j] -= multiplier * m[k][j];
    }
    return sign * m[k][k];
}

/* Pivots down to 2 by 2, the largest size whose closed form cancels no more than elimination does.
 * A matrix whose products leave the normal numbers is done again, with care. */
INLINE lane det_in_registers(lane_matrix a, const int n)
{
    lane m[TINY][TINY], pivots = lane_of(1), least = lane_of(1);
    FOR_BLOCK (i, n) {
        FOR_BLOCK (j, n) m[i][j] = AT(a, i, j);
    }
    FOR_BLOCK (k, n - 2) {
        pivots *= eliminate(m, n, k);
        least = lane_min(lane_abs(pivots), least);
    }
    const lane down = m[n - 2][n - 2] * m[n - 1][n - 1];
    const lane up = m[n - 1][n - 2] * m[n - 2][n - 1];
    const lane det = pivots * (down - up) + lane_of(0);
    least = lane_min(lane_max(lane_abs(down), lane_abs(up)), least);
    const mask is_rare = (least < lane_of(LANE_SMALLEST_NORMAL)) | (det * lane_of(0) != lane_of(0));
    return __builtin_expect(any(is_rare), 0) ? lane_select(is_rare, det_by_factors(a), det) : det;
}

INLINE void unfactored_tiles(const lam_strip *strip, const lam_instruction *in, const int n)
{
    lane_call call = call_of(strip, in);
    FOR_TILES (tile, call) AT(call.result[0], 0, 0) = det_in_registers(call.arg[0], n);
}

void LANES_NAME(det)(lam_strip *strip, const lam_instruction *in)
{
    switch (in->options & LAM_DO_FACTOR ? in->args->rows : 0) {
    case 2: unfactored_tiles(strip, in, 2); return;
    case 3: unfactored_tiles(strip, in, 3); return;
    case 4: unfactored_tiles(strip, in, 4); return;
    default: break;
    }
    lane_call call = call_of(strip, in);
    FOR_TILES (tile, call) lane_det(call);
}
