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

/* Makes the first of the largest entries of each column of `leader` positive, and flips the same
 * column of `partner`, if it has one, along with it. Adding zero leaves no negative zeros. */
LANE_LARGE_FN void orient_columns(lane_matrix leader, lane_matrix partner)
{
    const bool jointly = is_tall_for_team(leader);
    UNROLL_SIZES
    FOR_TEAM_IF (j, leader.cols, !jointly) {
        lane largest = lane_of(0), where = lane_of(1); /* the row, from 1, with the entry's sign */
        UNROLL_SUM
        FOR_TEAM_IF (i, leader.rows, jointly) {
            const lane x = AT(leader, i, j), row = lane_of(i + 1);
            where =
                lane_select(lane_abs(x) > largest, lane_select(x < lane_of(0), -row, row), where);
            largest = lane_max(lane_abs(x), largest);
        }
        if (jointly) team_argmax(&largest, &where);
        const lane sign = lane_select(where < lane_of(0), lane_of(-1), lane_of(1));
        UNROLL_SUM
        FOR_TEAM_IF (i, leader.rows, jointly)
            AT(leader, i, j) = sign * AT(leader, i, j) + lane_of(0);
        if (j >= partner.cols) continue;
        UNROLL_SUM
        FOR_TEAM_IF (i, partner.rows, jointly)
            AT(partner, i, j) = sign * AT(partner, i, j) + lane_of(0);
    }
    team_sync();
}

#endif
