/* Choosing and moving rows, where each matrix has a choice of its own. An index is a lane. */
#ifndef LAM_LANES_PIVOT_H
#define LAM_LANES_PIVOT_H

#include "lanes/scalar.h"

/* The rows that an index in [first, end) may name: all of them, or those that its lanes do name,
 * whichever are fewer. Each is then visited under a mask. */
LANE_FN bool visits_all(int first, int end)
{
    return IN_REGISTERS || (LANES > 1 && end - first <= LANES);
}

LANE_FN int candidate_count(int first, int end)
{
    return visits_all(first, end) ? end - first : LANES;
}

/* In range whatever the index holds, as it may be anything in a slot past the end of the batch. */
LANE_FN int candidate(lane index, int first, int end, int nth)
{
    if (visits_all(first, end)) return first + nth;
    int row = lane_index(index, nth);
    return row < first ? first : smaller(row, end - 1);
}

typedef enum ranking { BY_MAGNITUDE, BY_LARGEST, BY_SMALLEST } ranking;

/* LAPACK's measure, so that the pivots are the same. */
LANE_FN lane pivot_size(scalar z)
{
    return PLANES > 1 ? lane_abs(real_part(z)) + lane_abs(imaginary_part(z)) : size_of(z);
}

/* Where the first of the best entries of x is, from entry k on. */
LANE_FN lane best_from(lane_matrix x, int k, ranking by)
{
    lane best = lane_of(-LANE_INFINITY), index = lane_of(k);
    FOR_TEAM (i, k, x.cols) {
        lane key = by == BY_MAGNITUDE ? pivot_size(SCALAR(x, 0, i))
                   : by == BY_LARGEST ? ENTRY(x, i)
                                      : -ENTRY(x, i);
        index = lane_select(key > best, lane_of(i), index);
        best = lane_max(key, best);
    }
    team_argmax(&best, &index);
    team_sync();
    return index;
}

LANE_FN void exchange_where(mask which, lane *a, lane *b)
{
    lane first = *a, second = *b;
    *a = lane_select(which, second, first);
    *b = lane_select(which, first, second);
}

LANE_FN void exchange_scalars(mask which, lane *a, lane *b)
{
    FOR_BLOCK (plane, PLANES) exchange_where(which, a + plane, b + plane);
}

/* Exchanges row k with row `index`, which is k or later, in two matrices and a real vector. Either
 * matrix may have no columns. */
LANE_FN void exchange_rows(int k, lane index, lane_matrix a, lane_matrix b, lane_matrix values)
{
    UNROLL_SIZES
    for (int nth = 0; nth < candidate_count(k + 1, values.cols); nth++) {
        if (!visits_all(k + 1, values.cols) && lane_index(index, nth) == k) continue;
        const int row = candidate(index, k + 1, values.cols, nth);
        const mask named = index == lane_of(row);
        index = lane_select(named, lane_of(k), index);
        FOR_TEAM (j, 0, a.cols) exchange_scalars(named, &AT(a, k, j), &AT(a, row, j));
        FOR_TEAM (j, 0, b.cols) exchange_scalars(named, &AT(b, k, j), &AT(b, row, j));
        if (team_rank() == 0) exchange_where(named, &ENTRY(values, k), &ENTRY(values, row));
    }
    team_sync();
}

/* Row i of x is row order[i] of b. */
LANE_FN void gather_rows(lane_matrix order, lane_matrix b, lane_matrix x)
{
    FOR_ENTRIES (i, j, x) {
        lane entry = lane_of(0);
        FOR_EACH (nth, 0, candidate_count(0, x.rows)) {
            const int row = candidate(ENTRY(order, i), 0, x.rows, nth);
            entry = lane_select(ENTRY(order, i) == lane_of(row), AT(b, row, j), entry);
        }
        AT(x, i, j) = entry;
    }
}

/* Row order[i] of x is row i of b. Where a team shares the work, each entry has one candidate. */
LANE_FN void scatter_rows(lane_matrix order, lane_matrix b, lane_matrix x)
{
    FOR_ENTRIES (i, j, x) {
        FOR_EACH (nth, 0, candidate_count(0, x.rows)) {
            const int row = candidate(ENTRY(order, i), 0, x.rows, nth);
            AT(x, row, j) =
                lane_select(ENTRY(order, i) == lane_of(row), AT(b, i, j), AT(x, row, j));
        }
    }
}

LANE_FN lane lane_permute(lane_call call)
{
    if (call.options & LAM_DO_UNDO)
        scatter_rows(call.arg[0], call.arg[1], call.result[0]);
    else
        gather_rows(call.arg[0], call.arg[1], call.result[0]);
    team_sync();
    return lane_of(0);
}

/* The identity; under LAM_DO_REORDER, as gather_rows would leave it. */
LANE_FN lane lane_eye(lane_call call)
{
    const lane_matrix x = call.result[0];
    FOR_ENTRIES (i, j, x) {
        lane row = call.options & LAM_DO_REORDER ? ENTRY(call.arg[0], i) : lane_of(i);
        AT(x, i, j) = lane_select(row == lane_of(j), lane_of(1), lane_of(0));
    }
    team_sync();
    return lane_of(0);
}

#endif
