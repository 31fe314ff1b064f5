/* Householder reflectors, I - tau v v^T, for matrices at the working scale. */
#ifndef LAM_LANES_HOUSEHOLDER_H
#define LAM_LANES_HOUSEHOLDER_H

#include "lanes/block.h"
#include "lanes/numbers.h"

typedef struct reflector {
    lane tau;
    lane length; /* the one entry that is left of the vector it was made from; of either sign */
} reflector;

/* A thread's part of the inner products of v with `count` columns of m, over some rows. */
LANE_FN void dot_rows(lane_matrix v, lane_matrix m, const int *col, int count, bool jointly,
                      int first, int end, lane *dot)
{
    FOR_BLOCK (c, count) dot[c] = lane_of(0);
    UNROLL_SUM
    FOR_TEAM_IF (i, end - first, jointly) {
        FOR_BLOCK (c, count) dot[c] += ENTRY(v, first + i) * AT(m, first + i, col[c]);
    }
}

/* The inner products of v with up to BLOCK_COLS columns of m. `jointly`: the team shares the rows.
 *
 * The errors of a plain sum of like terms grow with its length, and would hide a tall matrix's
 * rank. So short runs are summed plainly, and the runs by Kahan's method. */
LANE_FN void dot_columns(lane_matrix v, lane_matrix m, const int *col, int count, bool jointly,
                         lane *dot)
{
    const int run = 32 * (jointly ? TEAM : 1);
    lane part[BLOCK_COLS], lost[BLOCK_COLS];
    dot_rows(v, m, col, count, jointly, 0, smaller(run, m.rows), dot);
    FOR_BLOCK (c, count) lost[c] = lane_of(0);
    UNROLL_SIZES
    for (int first = run; first < m.rows; first += run) {
        dot_rows(v, m, col, count, jointly, first, smaller(first + run, m.rows), part);
        FOR_BLOCK (c, count) {
            const lane term = part[c] + lost[c], sum = dot[c] + term;
            lost[c] = term - (sum - dot[c]);
            dot[c] = sum;
        }
    }
    FOR_BLOCK (c, count) dot[c] = jointly ? team_sum(dot[c]) : dot[c];
}

/* The reflector that zeroes all of x but its first entry. x becomes its v, which begins with 1. */
LANE_LARGE_FN reflector make_reflector(lane_matrix x)
{
    const lane head = ENTRY(x, 0);
    reflector made = {lane_of(0), head};
    lane scale = lane_of(0), tail = lane_of(0);
    if (x.cols > 1) {
        const lane_matrix rest = corner(x, 0, 1);
        const int only = 0;
        dot_columns(rest, transposed(rest), &only, 1, true, &tail);
        const mask reflects = tail > lane_of(TINY_SQUARE);
        const lane norm = lane_sqrt(head * head + tail);
        const lane length = lane_select(head < lane_of(0), norm, -norm);
        made.length = lane_select(reflects, length, head);
        made.tau = lane_select(reflects, lane_divide(length - head, length), lane_of(0));
        scale = lane_select(reflects, lane_divide(lane_of(1), head - length), lane_of(0));
    }
    team_sync();
    FOR_TEAM (i, 0, x.cols) ENTRY(x, i) = i ? ENTRY(x, i) * scale : lane_of(1);
    team_sync();
    return made;
}

/* m = (I - tau v v^T) m. `jointly` is is_tall_for_team of the matrix that m is part of. */
LANE_LARGE_FN void reflect(lane_matrix v, lane tau, lane_matrix m, bool jointly)
{
    const int across = m.rows > 1 ? (m.cols + BLOCK_COLS - 1) / BLOCK_COLS : 0;
    UNROLL_SIZES
    FOR_TEAM_IF (first, across, !jointly) {
        int col[BLOCK_COLS];
        lane weight[BLOCK_COLS], entry[BLOCK_COLS];
        block_indices(col, BLOCK_COLS, first, across, m.cols);
        dot_columns(v, m, col, BLOCK_COLS, jointly, weight);
        FOR_BLOCK (c, BLOCK_COLS) weight[c] *= tau;
        UNROLL_SUM
        FOR_TEAM_IF (i, m.rows, jointly) {
            FOR_BLOCK (c, BLOCK_COLS) entry[c] = AT(m, i, col[c]) - ENTRY(v, i) * weight[c];
            FOR_BLOCK (c, BLOCK_COLS) AT(m, i, col[c]) = entry[c];
        }
    }
    team_sync();
}

/* q = the first columns of the product of `tau.cols` reflectors. Reflector k is column k of
 * `vectors`, from row k + shift down. `vectors` may be q: each is used before it is overwritten. */
LANE_LARGE_FN void form_orthogonal(lane_matrix vectors, lane_matrix tau, int shift, lane_matrix q)
{
    const int count = tau.cols;
    const lane_matrix rest = corner(q, 0, count + shift);
    FOR_ENTRIES (i, j, rest) AT(rest, i, j) = lane_of(i == j + count + shift);
    team_sync();
    UNROLL_SIZES
    for (int k = count - 1; k >= 0; k--) {
        const int at = k + shift;
        const lane_matrix v = column_from(vectors, at, k);
        reflect(v, ENTRY(tau, k), corner(q, at, at + 1), is_tall_for_team(q));
        FOR_TEAM (i, 0, q.rows)
            AT(q, i, at) =
                i < at ? lane_of(0) : lane_of(i == at) - ENTRY(tau, k) * ENTRY(v, i - at);
        team_sync();
    }
    if (shift)
        FOR_TEAM (i, 0, q.rows) AT(q, i, 0) = lane_of(i == 0);
    team_sync();
}

#endif
