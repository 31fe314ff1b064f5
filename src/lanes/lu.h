/* LU factorization with partial pivoting, in Crout's order, a panel of BLOCK_ROWS at a time. */
#ifndef LAM_LANES_LU_H
#define LAM_LANES_LU_H

#include "lanes/pivot.h"
#include "lanes/trsm.h"

/* Applies all earlier panels to the panel of rows at `first`, from column `from` on; and then, if
 * `solves`, the panel's own unit triangle. */
LANE_FN void lu_update_rows(lane_matrix m, int first, int from, bool solves)
{
    const int across = (m.cols - from + BLOCK_COLS - 1) / BLOCK_COLS;
    FOR_TEAM (j, 0, across) {
        lane_block block;
        block_indices(block.row, BLOCK_ROWS, first, 1, m.rows);
        block_indices(block.col, BLOCK_COLS, from + j, across, m.cols);
        block_load(&block, m, lane_of(1));
        block_update(&block, true, m, m, first);
        if (solves) trsm_finish_block(&block, m, true, false, block.at[0]);
        block_store(&block, m);
    }
    team_sync();
}

/* Eliminates below the pivot at (k, k), in the columns before `end`. Dividing leaves a repeated row
 * exactly zero, which a reciprocal would not. */
LANE_FN void lu_eliminate(lane_matrix m, int k, int end)
{
    const lane pivot = lane_select(AT(m, k, k) == lane_of(0), lane_of(1), AT(m, k, k));
    FOR_TEAM (i, k + 1, m.rows) {
        const lane multiplier = lane_divide(AT(m, i, k), pivot);
        AT(m, i, k) = multiplier;
        FOR_BLOCK (step, BLOCK_ROWS - 1) {
            const int j = k + 1 + step;
            if (j < end) AT(m, i, j) -= multiplier * AT(m, k, j);
        }
    }
    team_sync();
}

/* Row i of l u is row order[i] of a, and `sign` is that permutation's. lu holds both factors but
 * for l's unit diagonal, and may be a. Nothing fails here: a singular matrix leaves a zero on the
 * diagonal, and one that is not finite leaves a NaN or an infinity there. */
LANE_FN lane lane_lu(lane_call call)
{
    const lane_matrix lu = call.result[0];
    const int n = lu.rows;
    const lane_matrix order = top_left(call.result[1], 1, n);
    copy_matrix(call.arg[0], lu);
    FOR_TEAM (i, 0, n) ENTRY(order, i) = lane_of(i);

    lane sign = lane_of(1);
    UNROLL_SIZES
    for (int first = 0; first < n; first += BLOCK_ROWS) {
        const int end = smaller(first + BLOCK_ROWS, n);
        if (first > 0) lu_update_rows(transposed(lu), first, first, false);
        FOR_BLOCK (step, BLOCK_ROWS) {
            const int k = first + step;
            if (k >= n - 1) continue;
            const lane index = best_from(column_from(lu, 0, k), k, BY_MAGNITUDE);
            sign = lane_select(index == lane_of(k), sign, -sign);
            exchange_rows(k, index, lu, top_left(lu, n, 0), order);
            lu_eliminate(lu, k, end);
        }
        if (end < n) lu_update_rows(lu, first, end, true);
    }
    if (team_rank() == 0) AT(call.result[2], 0, 0) = sign;
    team_sync();
    return lane_of(0);
}

/* Moves the exponent of x into *exponent, and leaves a number near 1, unless x is subnormal. */
LANE_FN lane take_exponent(lane x, lane *exponent)
{
    const lane limit = lane_of(EXPONENT_BIAS - 1),
               e = lane_max(lane_min(exponent_of(x), limit), -limit);
    *exponent += e;
    return x * power_of_two(-e);
}

/* From lane_lu's factors and sign: the determinant or, under LAM_DO_LOGARITHM, its sign and the
 * logarithm of its magnitude. No partial product overflows. NaN if the matrix is not finite. */
LANE_FN lane lane_det(lane_call call)
{
    const lane_matrix lu = call.arg[0];
    if (!(call.options & LAM_DO_LOGARITHM) && TEAM == 1) {
        /* The plain product has the same bits, if it stays among the normal numbers. */
        lane product = AT(call.arg[1], 0, 0), least = lane_of(1);
        FOR_EACH (i, 0, lu.rows) {
            product *= AT(lu, i, i);
            least = lane_min(lane_abs(product), least);
        }
        AT(call.result[0], 0, 0) = product;
        if (!any((least < lane_of(LANE_SMALLEST_NORMAL)) | (product * lane_of(0) != lane_of(0))))
            return lane_of(0);
    }
    if (team_rank() == 0) {
        lane product = AT(call.arg[1], 0, 0), exponent = lane_of(0);
        FOR_EACH (i, 0, lu.rows) {
            product *= take_exponent(AT(lu, i, i), &exponent);
            if (i % 4 == 3 || i == lu.rows - 1) product = take_exponent(product, &exponent);
        }
        product = lane_select(is_finite(product), product + lane_of(0), lane_of(LANE_NAN));
        if (call.options & LAM_DO_LOGARITHM) {
            const lane magnitude = lane_abs(product);
            AT(call.result[0], 0, 0) =
                lane_select(product == lane_of(0), product, lane_divide(product, magnitude));
            AT(call.result[1], 0, 0) = lane_log(magnitude) + exponent * lane_of(LANE_LN2);
        } else {
            AT(call.result[0], 0, 0) = times_power_of_two(product, exponent);
        }
    }
    team_sync();
    return lane_of(0);
}

/* One column of adj(u) b, over the product of the pivots that are not `small`: back substitution,
 * in which a small pivot multiplies the rest of the column instead of dividing its own entry. */
LANE_FN void substitute_without_small(lane_matrix u, lane_matrix b, lane_matrix x, lane small,
                                      mask live)
{
    lane weight = lane_of(1);
    UNROLL_SIZES
    for (int i = u.rows - 1; i >= 0; i--) {
        const mask divides = lane_abs(AT(u, i, i)) >= small;
        const lane factor = lane_select(divides, lane_of(1), AT(u, i, i));
        lane sum = weight * ENTRY(b, i);
        FOR_EACH (k, i + 1, u.rows) {
            sum -= AT(u, i, k) * ENTRY(x, k);
            ENTRY(x, k) = lane_select(live, factor * ENTRY(x, k), ENTRY(x, k));
        }
        weight *= factor;
        ENTRY(x, i) = lane_select(live, lane_select(divides, sum / AT(u, i, i), sum), ENTRY(x, i));
    }
}

/* adj(u) b, where u is the upper triangle of the first argument. The third, which may be the
 * result, is det(u) u^-1 b as it was computed. That stands, unless u is singular or nearly, or its
 * determinant is out of range. */
LANE_FN lane lane_cofactor(lane_call call)
{
    const lane_matrix u = call.arg[0], x = call.result[0];
    const lane small = lane_sqrt(lane_of(LANE_SMALLEST_NORMAL));
    copy_matrix(call.arg[2], x);
    mask is_rare = lane_of(0) * largest_entry(x) != lane_of(0);
    lane product = lane_of(1), exponent = lane_of(0);
    FOR_EACH (i, 0, u.rows) {
        const mask is_small = lane_abs(AT(u, i, i)) < small;
        is_rare = is_rare | is_small;
        product *= take_exponent(lane_select(is_small, lane_of(1), AT(u, i, i)), &exponent);
        product = take_exponent(product, &exponent);
    }
    is_rare = is_rare | (exponent < lane_of(2 - EXPONENT_BIAS));
    if (!any(is_rare)) return lane_of(0);

    team_sync();
    FOR_TEAM (j, 0, x.cols) {
        const lane_matrix column = column_from(x, 0, j);
        substitute_without_small(u, column_from(call.arg[1], 0, j), column, small, is_rare);
        FOR_EACH (i, 0, x.rows) {
            lane its_exponent = exponent;
            const lane entry = product * take_exponent(ENTRY(column, i), &its_exponent);
            ENTRY(column, i) =
                lane_select(is_rare, times_power_of_two(entry, its_exponent), ENTRY(column, i));
        }
    }
    team_sync();
    return lane_of(0);
}

#endif
