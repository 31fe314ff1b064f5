/* Whether a matrix's triangles differ by more than rounding errors. */
#ifndef LAM_LANES_ASYMMETRY_H
#define LAM_LANES_ASYMMETRY_H

#include "lanes/scalar.h"

/* How far an entry is from the conjugate of its mirror image. */
LANE_FN lane gap_at(lane_matrix a, int i, int j)
{
    return size_of(scalar_subtract(SCALAR(a, i, j), conj_of(SCALAR(a, j, i))));
}

/* 1 if the upper triangle does not mirror the lower, as when it holds a NaN; else 0.
 *
 * Each pair is measured against its own two entries of the diagonal, so the units of the rows do
 * not matter. A third of the digits must agree, which allows for the drift of a long filter. But
 * an upper triangle of zeros was never filled, unless the lower is zero to its last few bits. */
LANE_FN lane lane_asymmetry(lane_call call)
{
    enum { AGREEING_BITS = FRACTION_BITS / 3 };
    const lane_matrix a = call.arg[0], roots = call.work;
    FOR_TEAM (i, 0, a.rows) ENTRY(roots, i) = lane_sqrt(lane_abs(AT(a, i, i)));
    team_sync();

    const lane yes = lane_of(1), no = lane_of(0);
    lane differs = no, has_lower = no, has_upper = no;
    FOR_LOWER (i, j, a) {
        if (i == j) continue;
        const lane lower = size_of(SCALAR(a, i, j)), gap = gap_at(a, i, j);
        const lane scale = ENTRY(roots, i) * ENTRY(roots, j) + lower;
        differs = lane_select(gap <= lane_of(1.0 / (1 << AGREEING_BITS)) * scale, differs, yes);
        has_lower = lane_select(lower > lane_of(16 * LANE_EPSILON) * scale, yes, has_lower);
        has_upper = lane_select(size_of(SCALAR(a, j, i)) != no, yes, has_upper);
    }
    const lane is_unfilled = team_largest_magnitude(has_lower) - team_largest_magnitude(has_upper);
    differs = lane_max(team_largest_magnitude(differs), is_unfilled);
    if (team_rank() == 0) AT(call.result[0], 0, 0) = differs;
    team_sync();
    return lane_of(0);
}

/* Fills the first row of `work` with the roots of a scale for each row of a, so that a product
 * such as q diag(w) q^T has rounding errors in proportion to roots[i] roots[j]. The scale is the
 * diagonal entry if a is positive definite, and a step of equilibration makes up for one that has
 * cancelled. The second row is overwritten. */
LANE_FN void find_row_scales(lane_matrix a, lane_matrix work)
{
    const lane_matrix roots = row_of(work, 0), weights = row_of(work, 1);
    FOR_TEAM (i, 0, a.rows) {
        lane largest = lane_of(LANE_SMALLEST_NORMAL);
        FOR_EACH (j, 0, a.cols) largest = lane_max(size_of(SCALAR(a, i, j)), largest);
        ENTRY(weights, i) = lane_of(1) / lane_sqrt(largest);
    }
    team_sync();
    FOR_TEAM (i, 0, a.rows) {
        lane root = lane_sqrt(lane_abs(AT(a, i, i)));
        FOR_EACH (j, 0, a.cols) root = lane_max(size_of(SCALAR(a, i, j)) * ENTRY(weights, j), root);
        ENTRY(roots, i) = root;
    }
    team_sync();
}

/* What a - a^T has beyond the rounding errors of a product. */
typedef struct excess {
    lane size;  /* the largest sum of magnitudes in a row, which bounds the norm */
    lane share; /* the largest entry, over its own scale */
} excess;

/* Overwrites two rows of `work`. */
LANE_FN excess excess_asymmetry(lane_matrix a, lane_matrix work)
{
    find_row_scales(a, work);
    const lane rounding = lane_of(8 * LANE_EPSILON) * lane_sqrt(lane_of(a.rows));
    lane size = lane_of(0), share = lane_of(0);
    FOR_TEAM (i, 0, a.rows) {
        lane sum = lane_of(0);
        FOR_EACH (j, 0, a.cols) {
            const lane gap = gap_at(a, i, j);
            const lane relative = gap / (ENTRY(work, i) * ENTRY(work, j));
            sum += lane_select(relative > rounding, gap, lane_of(0));
            share = lane_max(relative, share);
        }
        size = lane_max(sum, size);
    }
    const excess found = {team_largest_magnitude(size), team_largest_magnitude(share)};
    return found;
}

#endif
