/* The implicit QR iteration, on a symmetric tridiagonal or an upper bidiagonal matrix.
 *
 * All lanes deflate the same position together, from the bottom up. A sweep runs from the top, and
 * starts a new bulge wherever its lane's matrix has split, so lanes need not agree on their splits.
 * A lane that has deflated waits with identity rotations, which change none of its bits. One thread
 * chases the bulge and notes the rotations; then the team applies them to the vectors. */
#ifndef LAM_LANES_ITERATION_H
#define LAM_LANES_ITERATION_H

#include "lanes/block.h"
#include "lanes/numbers.h"

/* An entry is dropped if it is negligible beside its neighbours, or is below a floor. Both tests
 * are strict at first, which serves graded matrices. But sweeps cannot separate values that differ
 * by only their own rounding errors, so after PATIENT_SWEEPS both tests rise to those.
 *
 * Large entries blur a tiny shift, until sweeps have moved them up and away, a row at a time. So
 * one position may take as many sweeps as there are rows. */
enum { PATIENT_SWEEPS = 8, MOST_SWEEPS = 64, MOST_SWEEPS_PER_ROW = 4 };

typedef struct band {
    lane_matrix d, e;      /* the diagonal, and the entries beside it; e has a spare, last entry */
    lane_matrix rotations; /* rows of cosines and sines: two for the right, then two for the left */
} band;

typedef struct rotation {
    lane cos, sin, length;
} rotation;

/* The rotation that takes (x, z) to (length, 0). It is exactly the identity if z is 0. */
LANE_FN rotation rotation_onto(lane x, lane z, mask allowed)
{
    const lane square = x * x + z * z, inverse = lane_rsqrt(square);
    const mask turns = allowed & (z != lane_of(0)) & (square > lane_of(TINY_SQUARE));
    rotation turn = {lane_select(turns, x * inverse, lane_of(1)),
                     lane_select(turns, z * inverse, lane_of(0)),
                     lane_select(turns, square * inverse, x)};
    return turn;
}

/* The eigenvalue of a symmetric 2 by 2 block that is nearer its last entry. */
LANE_FN lane wilkinson_shift(lane first, lane beside, lane last)
{
    const lane half_gap = lane_of(0.5) * (first - last), coupling = beside * beside;
    const lane root = lane_sqrt(half_gap * half_gap + coupling);
    return last - coupling / (half_gap + lane_select(half_gap < lane_of(0), -root, root));
}

LANE_FN void sweep_tridiagonal(band b, int last, mask active)
{
    const lane shift =
        wilkinson_shift(ENTRY(b.d, last - 1), ENTRY(b.e, last - 1), ENTRY(b.d, last));
    lane diagonal = ENTRY(b.d, 0), off = ENTRY(b.e, 0), kept = lane_of(0), bulge = lane_of(0);
    mask starts = all_lanes();
    FOR_EACH (i, 0, last) {
        const lane next = ENTRY(b.d, i + 1), next_off = ENTRY(b.e, i + 1);
        const rotation turn = rotation_onto(lane_select(starts, diagonal - shift, kept),
                                            lane_select(starts, off, bulge), active);
        if (i > 0) ENTRY(b.e, i - 1) = lane_select(starts, lane_of(0), turn.length);
        starts = ENTRY(b.e, i) == lane_of(0);

        const lane mixed = (next - diagonal) * turn.sin + (off + off) * turn.cos;
        ENTRY(b.d, i) = diagonal + turn.sin * mixed;
        diagonal = next - turn.sin * mixed;
        kept = turn.cos * mixed - off;
        bulge = turn.sin * next_off;
        off = turn.cos * next_off;
        AT(b.rotations, 0, i) = turn.cos;
        AT(b.rotations, 1, i) = turn.sin;
    }
    ENTRY(b.d, last) = diagonal;
    ENTRY(b.e, last - 1) = kept;
}

/* Zeroes the negligible diagonal entries that have a neighbour on their right, and says which
 * matrices have any. No bulge would get past one. */
LANE_FN mask find_holes(band b, int last, lane floor, mask active)
{
    mask found = no_lanes();
    FOR_EACH (i, 0, last) {
        const mask hole =
            active & (lane_abs(ENTRY(b.d, i)) <= floor) & (ENTRY(b.e, i) != lane_of(0));
        ENTRY(b.d, i) = lane_select(hole, lane_of(0), ENTRY(b.d, i));
        found = found | hole;
    }
    return found;
}

/* Golub and Kahan's sweep, which is the tridiagonal one on b^T b. A matrix with a hole gets Demmel
 * and Kahan's instead, which has no shift and pushes the hole out: it is the same sweep with a
 * common factor, `held`, left out of the bulge and the entry beside it. */
LANE_FN void sweep_bidiagonal(band b, int last, lane floor, mask active)
{
    const mask unshifted = find_holes(b, last, floor, active);
    const lane above = last > 1 ? ENTRY(b.e, last - 2) : lane_of(0);
    const lane f = ENTRY(b.d, last - 1), g = ENTRY(b.e, last - 1), h = ENTRY(b.d, last);
    const lane shift = wilkinson_shift(above * above + f * f, f * g, g * g + h * h);

    lane diagonal = ENTRY(b.d, 0), off = ENTRY(b.e, 0);
    lane kept = lane_of(0), bulge = lane_of(0), held = lane_of(1);
    mask starts = all_lanes();
    FOR_EACH (i, 0, last) {
        const lane first_x = lane_select(unshifted, diagonal, diagonal * diagonal - shift);
        const lane first_z = lane_select(unshifted, off, diagonal * off);
        const rotation right = rotation_onto(lane_select(starts, first_x, kept),
                                             lane_select(starts, first_z, bulge), active);
        if (i > 0) ENTRY(b.e, i - 1) = lane_select(starts, lane_of(0), held * right.length);
        starts = ENTRY(b.e, i) == lane_of(0);

        const lane next = right.cos * ENTRY(b.d, i + 1), next_off = ENTRY(b.e, i + 1);
        const lane beside =
            lane_select(unshifted, lane_of(0), right.cos * off - right.sin * diagonal);
        const rotation left = rotation_onto(right.cos * diagonal + right.sin * off,
                                            right.sin * ENTRY(b.d, i + 1), active);
        ENTRY(b.d, i) = left.length;
        diagonal = left.cos * next - left.sin * beside;
        off = left.cos * next_off;
        kept = lane_select(unshifted, next, left.cos * beside + left.sin * next);
        bulge = lane_select(unshifted, next_off, left.sin * next_off);
        held = lane_select(unshifted, left.sin, lane_of(1));
        AT(b.rotations, 0, i) = right.cos;
        AT(b.rotations, 1, i) = right.sin;
        AT(b.rotations, 2, i) = left.cos;
        AT(b.rotations, 3, i) = left.sin;
    }
    ENTRY(b.d, last) = diagonal;
    ENTRY(b.e, last - 1) = held * kept;
}

/* Applies rotation i to columns i and i + 1, for each i before `last` in turn. */
LANE_LARGE_FN void rotate_columns(lane_matrix m, lane_matrix rotations, int last)
{
    const int down = (m.rows + BLOCK_COLS - 1) / BLOCK_COLS;
    FOR_TEAM (first, 0, down) {
        int row[BLOCK_COLS];
        lane carried[BLOCK_COLS], next[BLOCK_COLS];
        block_indices(row, BLOCK_COLS, first, down, m.rows);
        FOR_BLOCK (r, BLOCK_COLS) carried[r] = AT(m, row[r], 0);
        FOR_EACH (i, 0, last) {
            const lane cos = AT(rotations, 0, i), sin = AT(rotations, 1, i);
            FOR_BLOCK (r, BLOCK_COLS) next[r] = AT(m, row[r], i + 1);
            FOR_BLOCK (r, BLOCK_COLS) {
                AT(m, row[r], i) = cos * carried[r] + sin * next[r];
                carried[r] = -sin * carried[r] + cos * next[r];
            }
        }
        FOR_BLOCK (r, BLOCK_COLS) AT(m, row[r], last) = carried[r];
    }
}

LANE_FN void drop_negligible(band b, int last, lane floor, lane tolerance, mask active)
{
    FOR_TEAM (i, 0, last) {
        const lane neighbours = lane_abs(ENTRY(b.d, i)) + lane_abs(ENTRY(b.d, i + 1));
        const mask negligible = lane_abs(ENTRY(b.e, i)) <= floor + tolerance * neighbours;
        ENTRY(b.e, i) = lane_select(active & negligible, lane_of(0), ENTRY(b.e, i));
    }
    team_sync();
}

/* Makes the band diagonal, and rotates the columns of `right` along with it; for a bidiagonal,
 * those of `left` too. Either may have no rows. Returns the lanes that did not converge. */
LANE_FN mask diagonalize(band b, bool bidiagonal, lane_matrix right, lane_matrix left)
{
    const double rounding = WORKING_SCALE * LANE_EPSILON / 4;
    mask stuck = no_lanes();
    UNROLL_SIZES
    for (int last = b.d.cols - 1; last > 0; last--) {
        mask active = all_lanes();
        NO_UNROLL
        for (int sweep = 0;; sweep++) {
            const lane floor =
                lane_of(sweep < PATIENT_SWEEPS ? rounding / (1LL << FRACTION_BITS / 2) : rounding);
            const lane tolerance = lane_of(LANE_EPSILON * (sweep < PATIENT_SWEEPS ? 0.5 : 4));
            drop_negligible(b, last, floor, tolerance, active);
            active = ENTRY(b.e, last - 1) != lane_of(0);
            if (!any(active) || sweep == MOST_SWEEPS + MOST_SWEEPS_PER_ROW * last) break;

            if (team_rank() == 0 && bidiagonal) sweep_bidiagonal(b, last, floor, active);
            if (team_rank() == 0 && !bidiagonal) sweep_tridiagonal(b, last, active);
            team_sync();
            rotate_columns(right, b.rotations, last);
            if (bidiagonal) rotate_columns(left, corner(b.rotations, 2, 0), last);
        }
        stuck = stuck | active;
    }
    team_sync();
    return stuck;
}

#endif
