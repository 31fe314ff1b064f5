/* A sum of logarithms. */
#ifndef LAM_LANES_SUMLOG_H
#define LAM_LANES_SUMLOG_H

#include "lanes/matrix.h"

/* The 1 by 1 result is the sum over the n entries of the row x. */
LANE_FN void lane_sumlog(int n, lane_matrix x, lane_matrix result)
{
    lane sum = lane_of(0);
    UNROLL_SIZES
    for (int j = team_rank(); j < n; j += TEAM) sum += lane_log(AT(x, 0, j));
    sum = team_sum(sum);
    if (team_rank() == 0) AT(result, 0, 0) = sum;
    team_sync();
}

#endif
