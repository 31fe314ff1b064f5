/* The order and the signs of eigenvectors and singular vectors, which every path shares. */
#ifndef LAM_LANES_CONVENTIONS_H
#define LAM_LANES_CONVENTIONS_H

#include "lanes/pivot.h"

/* Sorts the values, and with them the first columns of two matrices. Either may have no rows. */
LANE_FN void sort_with_columns(lane_matrix values, ranking first, lane_matrix a, lane_matrix b)
{
    UNROLL_SIZES
    for (int k = 0; k < values.cols - 1; k++)
        exchange_rows(k, best_from(values, k, first), transposed(a), transposed(b), values);
}

/* The number of modulus 1 that z is a positive multiple of. */
LANE_FN scalar phase_of(scalar z)
{
    if (PLANES == 1)
        return as_scalar(lane_select(real_part(z) < lane_of(0), lane_of(-1), lane_of(1)));
    const lane modulus = modulus_of(z);
    return scalar_select(modulus > lane_of(0), over_real(z, modulus), as_scalar(lane_of(1)));
}

/* Makes the first of the largest entries of each column of `leader` real and positive, and turns
 * the same column of `partner`, if it has one, the opposite way. */
LANE_LARGE_FN void orient_columns(lane_matrix leader, lane_matrix partner)
{
    const bool jointly = is_tall_for_team(leader);
    UNROLL_SIZES
    FOR_TEAM_IF (j, leader.cols, !jointly) {
        lane largest = lane_of(0), where = lane_of(1); /* the row, from 1 */
        scalar lead = as_scalar(lane_of(0));
        UNROLL_SUM
        FOR_TEAM_IF (i, leader.rows, jointly) {
            const scalar x = SCALAR(leader, i, j);
            const lane size = PLANES > 1 ? square_of(x) : size_of(x);
            if (TEAM * PLANES > 1) where = lane_select(size > largest, lane_of(i + 1), where);
            lead = scalar_select(size > largest, x, lead);
            largest = lane_max(size, largest);
        }
        if (jointly) {
            const lane own = where;
            team_argmax(&largest, &where);
            lead = team_sum_of(scalar_select(own == where, lead, as_scalar(lane_of(0))));
        }
        const scalar phase = phase_of(lead);
        UNROLL_SUM
        FOR_TEAM_IF (i, leader.rows, jointly) {
            const scalar x =
                without_negative_zero(scalar_multiply(conj_of(phase), SCALAR(leader, i, j)));
            SCALAR(leader, i, j) = scalar_of(
                real_part(x), lane_select(where == lane_of(i + 1), lane_of(0), imaginary_part(x)));
        }
        if (j >= partner.cols) continue;
        UNROLL_SUM
        FOR_TEAM_IF (i, partner.rows, jointly)
            SCALAR(partner, i, j) =
                without_negative_zero(scalar_multiply(phase, SCALAR(partner, i, j)));
    }
    team_sync();
}

#endif
