/* What the lane algorithms share: calls, matrices of lanes, and loops over them.
 *
 * These headers are compiled as C for the CPU and as CUDA C++ for the GPU. The back end includes
 * its dialect first, which defines:
 *
 *   lane, mask        a number of each of the LANES matrices in flight, and what comparing two
 *                     lanes gives; masks combine with &, | and ^
 *   lane_of(x), lane_select(mask, a, b), lane_abs, lane_sqrt
 *   lane_exp, lane_sin, lane_floor and the other functions that cuda/device/elementary.cuh lists
 *   lane_min(a, b), lane_max(a, b)   b, if either is NaN
 *   lane_divide(a, b)   a / b; it may be off by a unit if a or that is nearly subnormal
 *   lane_rsqrt(x)     for a positive, finite x
 *   lane_rounded_product(x, y)   never fused with an addition, so x * y - x * y is 0
 *   lane_index(x, l)  matrix l's number, which is whole, as an int
 *   lane_bits, bits_of(lane), lane_from_bits, FRACTION_BITS, EXPONENT_BIAS, LANE_NAN, LANE_INFINITY
 *   element, OF_MATRIX(x, l)   one matrix's number, and matrix l's as an lvalue
 *   integer           signed, with 64 bits
 *   integer_at(entry, l), set_integer(entry, l, x)   matrix l's, where a tile has integers
 *   FOR_LANES(l)      over the matrices in flight, of which none reads what another writes
 *   any(mask)         the only condition on data that may be branched on
 *   TEAM              how many threads share a matrix
 *   team_rank(), team_sync(), team_sum(lane), team_min(lane), team_largest_magnitude(lane)
 *   team_argmax(&key, &index)   the largest key, and of its indices the one nearest 0
 *   TEAM_SUM_COST     in steps of a loop
 *   BLOCK_ROWS, BLOCK_COLS   the register block
 *   IN_REGISTERS      whether matrices can be indexed only by constants
 *   LANE_FN           always inlined, so that sizes and steps may be constants
 *   LANE_LARGE_FN     for what is large, or seldom called
 *   LANE_MAP_FN       for a long function of entries, which is worth inlining into its own loop,
 *                     but not into every copy of the switch that chooses it
 *   UNROLL            before a loop over a register block
 *   UNROLL_SIZES      before a loop over a matrix; UNROLL_SUM before the innermost one;
 *                     NO_UNROLL before one whose length depends on the data
 *   FOR_ENTRIES(i, j, m), FOR_LOWER(i, j, m)   share out a matrix, or its lower triangle
 *   FOR_PART(i, j, m, part)   likewise, for a lam_part
 *
 * An algorithm is `lane lane_NAME(lane_call)`, for each opcode of kernel_ir/opcodes.h. It returns a
 * code for each matrix, on which the team agrees, and ends with its results visible to the team. */
#ifndef LAM_LANES_MATRIX_H
#define LAM_LANES_MATRIX_H

#include "kernel_ir/opcodes.h"

typedef struct lane_matrix {
    lane *data;
    int rows, cols, row_step, col_step;
} lane_matrix;

#ifndef AT /* unless the dialect has a faster form */
#define AT(matrix, i, j) ((matrix).data[(i) * (matrix).row_step + (j) * (matrix).col_step])
#endif
/* Of a vector, which is a row. */
#define ENTRY(vector, j) ((vector).data[(j) * (vector).col_step])

/* NOLINTBEGIN(bugprone-macro-parentheses): they declare their indices. */
/* Every thread walks all of the range; the team shares it; or either, as `is_shared` says. */
#define FOR_EACH(i, first, end)                                                                    \
    UNROLL_SUM                                                                                     \
    for (int i = (first); i < (end); i++)
#define FOR_TEAM(i, first, end)                                                                    \
    UNROLL_SIZES                                                                                   \
    for (int i = (first) + team_rank(); i < (end); i += TEAM)
#define FOR_TEAM_IF(i, end, is_shared)                                                             \
    for (int i = (is_shared) ? team_rank() : 0; i < (end); i += (is_shared) ? TEAM : 1)
/* Over the rows or the columns of a register block. */
#define FOR_BLOCK(i, count)                                                                        \
    UNROLL                                                                                         \
    for (int i = 0; i < (count); i++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* One instruction, for the matrices in flight. The first result may be one of the arguments, where
 * the algorithm says so; nothing else overlaps. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): there are never many */
typedef struct lane_call {
    lane_matrix arg[LAM_REGION_MAX_ARGS], result[LAM_REGION_MAX_RESULTS];
    lane_matrix work; /* a few rows, as long as the first argument's */
    lane alpha, beta;
    unsigned options;
    int detail;
    int part;                   /* of the first result, that anything reads */
    int layers, layer_steps[2]; /* of a sum, and of its factors */
    double number;              /* of integers: alpha, unrounded */
} lane_call;

LANE_FN lane_matrix matrix_of(lane *data, int rows, int cols, int row_step, int col_step)
{
    lane_matrix matrix = {data, rows, cols, row_step, col_step};
    return matrix;
}

LANE_FN lane_matrix transposed(lane_matrix m)
{
    return matrix_of(m.data, m.cols, m.rows, m.col_step, m.row_step);
}

LANE_FN lane_matrix top_left(lane_matrix m, int rows, int cols)
{
    return matrix_of(m.data, rows, cols, m.row_step, m.col_step);
}

/* From entry (i, j) to the bottom right. */
LANE_FN lane_matrix corner(lane_matrix m, int i, int j)
{
    return matrix_of(&AT(m, i, j), m.rows - i, m.cols - j, m.row_step, m.col_step);
}

LANE_FN lane_matrix row_of(lane_matrix m, int i)
{
    return top_left(corner(m, i, 0), 1, m.cols);
}

/* The vector that runs down from entry (i, j). */
LANE_FN lane_matrix column_from(lane_matrix m, int i, int j)
{
    return row_of(transposed(corner(m, i, j)), 0);
}

LANE_FN int smaller(int a, int b)
{
    return a < b ? a : b;
}

LANE_FN mask all_lanes(void)
{
    return lane_of(0) < lane_of(1);
}

LANE_FN mask no_lanes(void)
{
    return lane_of(0) > lane_of(1);
}

/* For work on whole columns: whether the team should take them one at a time, and reduce, rather
 * than give each thread columns of its own. */
LANE_FN bool is_tall_for_team(lane_matrix m)
{
    return TEAM > 1 && m.cols * (m.rows / TEAM + TEAM_SUM_COST) < (m.cols / TEAM + 1) * m.rows;
}

/* `to` may be `from`. Comparing addresses would force a matrix out of registers. */
LANE_FN void copy_matrix(lane_matrix from, lane_matrix to)
{
    if (!IN_REGISTERS && from.data == to.data) return;
    FOR_ENTRIES (i, j, to) AT(to, i, j) = AT(from, i, j);
    team_sync();
}

LANE_LARGE_FN void fill_where(mask which, lane_matrix m, lane value)
{
    FOR_ENTRIES (i, j, m) AT(m, i, j) = lane_select(which, value, AT(m, i, j));
    team_sync();
}

/* Makes every entry NaN where the code, on which the team must agree, is not 0. */
LANE_FN void spoil(lane_matrix m, lane code)
{
    if (any(code != lane_of(0))) fill_where(code != lane_of(0), m, lane_of(LANE_NAN));
}

#endif
