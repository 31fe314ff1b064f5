/* Householder reflectors, I - tau v v^H, for matrices at the working scale. */
#ifndef LAM_LANES_HOUSEHOLDER_H
#define LAM_LANES_HOUSEHOLDER_H

#include "lanes/block.h"
#include "lanes/scalar.h"

typedef struct reflector {
    scalar tau;
    lane length; /* the one entry that its adjoint leaves of the vector; real, and of either sign */
} reflector;

/* A thread's part of the inner products of v with `count` columns of m, over some rows. */
LANE_FN void dot_rows(lane_matrix v, lane_matrix m, const int *col, int count, bool jointly,
                      int first, int end, scalar *dot)
{
    FOR_BLOCK (c, count) dot[c] = as_scalar(lane_of(0));
    UNROLL_SUM
    FOR_TEAM_IF (i, end - first, jointly) {
        FOR_BLOCK (c, count)
            dot[c] =
                add_product(dot[c], conj_of(SCALAR(v, 0, first + i)), SCALAR(m, first + i, col[c]));
    }
}

/* The inner products of v with up to BLOCK_COLS columns of m. `jointly`: the team shares the rows.
 *
 * The errors of a plain sum of like terms grow with its length, and would hide a tall matrix's
 * rank. So short runs are summed plainly, and the runs by Kahan's method. */
LANE_FN void dot_columns(lane_matrix v, lane_matrix m, const int *col, int count, bool jointly,
                         scalar *dot)
{
    const int run = 32 * (jointly ? TEAM : 1);
    scalar part[BLOCK_COLS], lost[BLOCK_COLS];
    dot_rows(v, m, col, count, jointly, 0, smaller(run, m.rows), dot);
    FOR_BLOCK (c, count) lost[c] = as_scalar(lane_of(0));
    UNROLL_SIZES
    for (int first = run; first < m.rows; first += run) {
        dot_rows(v, m, col, count, jointly, first, smaller(first + run, m.rows), part);
        FOR_BLOCK (c, count) {
            const scalar term = scalar_add(part[c], lost[c]), sum = scalar_add(dot[c], term);
            lost[c] = scalar_subtract(term, scalar_subtract(sum, dot[c]));
            dot[c] = sum;
        }
    }
    FOR_BLOCK (c, count) dot[c] = jointly ? team_sum_of(dot[c]) : dot[c];
}

/* The reflector that zeroes all of x but its first entry. x becomes its v, which begins with 1. */
LANE_LARGE_FN reflector make_reflector(lane_matrix x)
{
    const scalar head = SCALAR(x, 0, 0), zero = as_scalar(lane_of(0));
    reflector made = {zero, real_part(head)};
    scalar scale = zero, squares = zero;
    if (PLANES * x.cols > 1) {
        const lane_matrix rest = corner(x, 0, 1);
        const int only = 0;
        dot_columns(rest, transposed(rest), &only, 1, true, &squares);
        const lane re = real_part(head);
        lane tail = real_part(squares);
        if (PLANES > 1) tail = tail + imaginary_part(head) * imaginary_part(head);
        const mask reflects = tail > lane_of(TINY_SQUARE);
        const lane norm = lane_sqrt(re * re + tail);
        const lane length = lane_select(re < lane_of(0), norm, -norm);
        const scalar gap = scalar_subtract(head, as_scalar(length));
        made.length = lane_select(reflects, length, re);
        made.tau = scalar_select(reflects, over_real(gap, -length), zero);
        scale = scalar_select(reflects, scalar_divide(as_scalar(lane_of(1)), gap), zero);
    }
    team_sync();
    FOR_TEAM (i, 0, x.cols)
        SCALAR(x, 0, i) = i ? scalar_multiply(SCALAR(x, 0, i), scale) : as_scalar(lane_of(1));
    team_sync();
    return made;
}

/* m = (I - tau v v^H) m. `jointly` is is_tall_for_team of the matrix that m is part of. */
LANE_LARGE_FN void reflect(lane_matrix v, scalar tau, lane_matrix m, bool jointly)
{
    const int across = PLANES * m.rows > 1 ? (m.cols + BLOCK_COLS - 1) / BLOCK_COLS : 0;
    UNROLL_SIZES
    FOR_TEAM_IF (first, across, !jointly) {
        int col[BLOCK_COLS];
        scalar weight[BLOCK_COLS], entry[BLOCK_COLS];
        block_indices(col, BLOCK_COLS, first, across, m.cols);
        dot_columns(v, m, col, BLOCK_COLS, jointly, weight);
        FOR_BLOCK (c, BLOCK_COLS) weight[c] = scalar_multiply(weight[c], tau);
        UNROLL_SUM
        FOR_TEAM_IF (i, m.rows, jointly) {
            FOR_BLOCK (c, BLOCK_COLS)
                entry[c] = subtract_product(SCALAR(m, i, col[c]), SCALAR(v, 0, i), weight[c]);
            FOR_BLOCK (c, BLOCK_COLS) SCALAR(m, i, col[c]) = entry[c];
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
    FOR_ENTRIES (i, j, rest) SCALAR(rest, i, j) = as_scalar(lane_of(i == j + count + shift));
    team_sync();
    UNROLL_SIZES
    for (int k = count - 1; k >= 0; k--) {
        const int at = k + shift;
        const lane_matrix v = column_from(vectors, at, k);
        reflect(v, SCALAR(tau, 0, k), corner(q, at, at + 1), is_tall_for_team(q));
        FOR_TEAM (i, 0, q.rows)
            SCALAR(q, i, at) = i < at ? as_scalar(lane_of(0))
                                      : subtract_product(as_scalar(lane_of(i == at)),
                                                         SCALAR(tau, 0, k), SCALAR(v, 0, i - at));
        team_sync();
    }
    if (shift)
        FOR_TEAM (i, 0, q.rows) SCALAR(q, i, 0) = as_scalar(lane_of(i == 0));
    team_sync();
}

#endif
