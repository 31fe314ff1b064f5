/* LU factorization with partial pivoting, in Crout's order, a panel of BLOCK_ROWS at a time. */
#ifndef LAM_LANES_LU_H
#define LAM_LANES_LU_H

#include "lanes/pivot.h"
#include "lanes/trsm.h"

/* Applies all earlier panels to the panel of rows at `first`, from column `from` on; and then, if
 * `solves`, the panel's own unit triangle. If not, m is transposed; each entry is still rounded
 * alike, so that a repeated row cancels. */
LANE_FN void lu_update_rows(lane_matrix m, int first, int from, bool solves)
{
    const int across = (m.cols - from + BLOCK_COLS - 1) / BLOCK_COLS;
    FOR_TEAM (j, 0, across) {
        lane_block block;
        block_indices(block.row, BLOCK_ROWS, first, 1, m.rows);
        block_indices(block.col, BLOCK_COLS, from + j, across, m.cols);
        block_load(&block, m, lane_of(1));
        block_update_with(&block, true, m, m, solves ? A_TIMES_B : B_TIMES_A, first);
        if (solves) trsm_finish_block(&block, m, true, false, m.data);
        block_store(&block, m);
    }
    team_sync();
}

/* Eliminates below the pivot at (k, k), in the columns before `end`. Dividing leaves a repeated row
 * exactly zero, which a reciprocal would not. */
LANE_FN void lu_eliminate(lane_matrix m, int k, int end)
{
    const scalar pivot = scalar_select(size_of(SCALAR(m, k, k)) == lane_of(0),
                                       as_scalar(lane_of(1)), SCALAR(m, k, k));
    FOR_TEAM (i, k + 1, m.rows) {
        const scalar multiplier = scalar_divide(SCALAR(m, i, k), pivot);
        SCALAR(m, i, k) = multiplier;
        FOR_BLOCK (step, BLOCK_ROWS - 1) {
            const int j = k + 1 + step;
            if (j < end)
                SCALAR(m, i, j) = subtract_product(SCALAR(m, i, j), multiplier, SCALAR(m, k, j));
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
    copy_scalars(call.arg[0], lu);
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

/* z 2^e, for a z near 1 and a whole e of any size. */
LANE_FN scalar with_exponent(scalar z, lane e)
{
    return scalar_of(times_power_of_two(real_part(z), e), times_power_of_two(imaginary_part(z), e));
}

/* From lane_lu's factors and sign: the determinant or, under LAM_DO_LOGARITHM, its sign and the
 * logarithm of its magnitude. No partial product overflows. NaN if the matrix is not finite. */
LANE_FN lane lane_det(lane_call call)
{
    const lane_matrix lu = call.arg[0];
    if (!(call.options & LAM_DO_LOGARITHM) && TEAM == 1) {
        /* The plain product has the same bits, if it stays among the normal numbers. */
        scalar product = as_scalar(AT(call.arg[1], 0, 0));
        lane least = lane_of(1);
        FOR_EACH (i, 0, lu.rows) {
            product = scalar_multiply(product, SCALAR(lu, i, i));
            least = lane_min(size_of(product), least);
        }
        SCALAR(call.result[0], 0, 0) = product;
        if (!any((least < lane_of(LANE_SMALLEST_NORMAL)) |
                 (size_of(product) * lane_of(0) != lane_of(0))))
            return lane_of(0);
    }
    if (team_rank() == 0) {
        scalar product = as_scalar(AT(call.arg[1], 0, 0));
        lane exponent = lane_of(0);
        FOR_EACH (i, 0, lu.rows) {
            product = scalar_multiply(product, take_exponent(SCALAR(lu, i, i), &exponent));
            if (i % 4 == 3 || i == lu.rows - 1) product = take_exponent(product, &exponent);
        }
        product = scalar_select(is_finite(size_of(product)), without_negative_zero(product),
                                scalar_of(lane_of(LANE_NAN), lane_of(LANE_NAN)));
        if (call.options & LAM_DO_LOGARITHM) {
            const lane magnitude = modulus_of(product);
            SCALAR(call.result[0], 0, 0) =
                scalar_select(magnitude == lane_of(0), product, over_real(product, magnitude));
            AT(call.result[1], 0, 0) = lane_log(magnitude) + exponent * lane_of(LANE_LN2);
        } else {
            SCALAR(call.result[0], 0, 0) = with_exponent(product, exponent);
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
    scalar weight = as_scalar(lane_of(1));
    UNROLL_SIZES
    for (int i = u.rows - 1; i >= 0; i--) {
        const scalar pivot = SCALAR(u, i, i);
        const mask divides = size_of(pivot) >= small;
        const scalar factor = scalar_select(divides, as_scalar(lane_of(1)), pivot);
        scalar sum = scalar_multiply(weight, SCALAR(b, 0, i));
        FOR_EACH (k, i + 1, u.rows) {
            const scalar solved = SCALAR(x, 0, k);
            sum = subtract_product(sum, SCALAR(u, i, k), solved);
            SCALAR(x, 0, k) = scalar_select(live, scalar_multiply(factor, solved), solved);
        }
        weight = scalar_multiply(weight, factor);
        sum = scalar_select(divides, scalar_divide(sum, pivot), sum);
        SCALAR(x, 0, i) = scalar_select(live, sum, SCALAR(x, 0, i));
    }
}

/* adj(u) b, where u is the upper triangle of the first argument. The third, which may be the
 * result, is det(u) u^-1 b as it was computed. That stands, unless u is singular or nearly, or its
 * determinant is out of range. */
LANE_FN lane lane_cofactor(lane_call call)
{
    const lane_matrix u = call.arg[0], x = call.result[0];
    const lane small = lane_sqrt(lane_of(LANE_SMALLEST_NORMAL));
    copy_scalars(call.arg[2], x);
    mask is_rare = lane_of(0) * largest_entry(x) != lane_of(0);
    scalar product = as_scalar(lane_of(1));
    lane exponent = lane_of(0);
    FOR_EACH (i, 0, u.rows) {
        const mask is_small = size_of(SCALAR(u, i, i)) < small;
        const scalar pivot = scalar_select(is_small, as_scalar(lane_of(1)), SCALAR(u, i, i));
        is_rare = is_rare | is_small;
        product = scalar_multiply(product, take_exponent(pivot, &exponent));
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
            const scalar given = SCALAR(column, 0, i);
            const scalar entry = scalar_multiply(product, take_exponent(given, &its_exponent));
            SCALAR(column, 0, i) =
                scalar_select(is_rare, with_exponent(entry, its_exponent), given);
        }
    }
    team_sync();
    return lane_of(0);
}

#endif
