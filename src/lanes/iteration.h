/* The implicit QR iteration, on a real matrix that is symmetric tridiagonal or upper bidiagonal.
 *
 * All lanes deflate the same position together, from the bottom up. A sweep runs from the top, and
 * starts a new bulge wherever its lane's matrix has decoupled, so lanes need not agree on that.
 * A lane that has deflated waits with identity rotations, which change none of its bits. One thread
 * chases the bulge and notes the rotations; then the team applies them to the vectors.
 *
 * Each rotation waits for the root and the division of the one before. A GPU has other threads to
 * run meanwhile; a CPU takes a few tiles abreast. */
#ifndef LAM_LANES_ITERATION_H
#define LAM_LANES_ITERATION_H

#include "lanes/block.h"
#include "lanes/scalar.h"

/* An entry is dropped if it is negligible beside its neighbours, or is below a floor. Both tests
 * are strict at first, which serves graded matrices. But sweeps cannot separate values that differ
 * by only their own rounding errors, so after PATIENT_SWEEPS both tests rise to those.
 *
 * Large entries blur a tiny shift, until sweeps have moved them up and away, a row at a time. So
 * one position may take as many sweeps as there are rows. */
enum { PATIENT_SWEEPS = 8, MOST_SWEEPS = 64, MOST_SWEEPS_PER_ROW = 4 };

enum { MOST_ABREAST = LANES > 1 ? LAM_TILES_ABREAST : 1 };

#ifndef FOR_ABREAST /* unless the dialect has only ever one */
#define FOR_ABREAST(t, count)                                                                      \
    for (int t = 0; t < (count); t++) /* NOLINT(bugprone-macro-parentheses) */
#endif

typedef struct band {
    lane_matrix d, e;      /* the diagonal, and the entries beside it; e has a spare, last entry */
    lane_matrix rotations; /* rows of cosines and sines: two for the right, then two for the left */
    lane_matrix right, left; /* whose columns are rotated along with it; either may have no rows */
} band;

typedef struct rotation {
    lane cos, sin, length;
} rotation;

/* A sweep under way. Only a bidiagonal has `left`, `held` and `unshifted`. */
typedef struct chase {
    lane shift, diagonal, off, kept, bulge, held;
    rotation right, left;
    mask active, starts, unshifted;
} chase;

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
    return last - lane_divide(coupling, half_gap + lane_select(half_gap < lane_of(0), -root, root));
}

LANE_FN void aim_right(chase *c, bool bidiagonal)
{
    const lane d = c->diagonal;
    const lane x = bidiagonal ? lane_select(c->unshifted, d, d * d - c->shift) : d - c->shift;
    const lane z = bidiagonal ? lane_select(c->unshifted, c->off, d * c->off) : c->off;
    c->right = rotation_onto(lane_select(c->starts, x, c->kept),
                             lane_select(c->starts, z, c->bulge), c->active);
}

LANE_FN void aim_left(band b, chase *c, int i)
{
    c->left = rotation_onto(c->right.cos * c->diagonal + c->right.sin * c->off,
                            c->right.sin * ENTRY(b.d, i + 1), c->active);
}

LANE_FN void step_tridiagonal(band b, chase *c, int i)
{
    const lane next = ENTRY(b.d, i + 1), next_off = ENTRY(b.e, i + 1);
    const rotation turn = c->right;
    if (i > 0) ENTRY(b.e, i - 1) = lane_select(c->starts, lane_of(0), turn.length);
    c->starts = ENTRY(b.e, i) == lane_of(0);

    const lane mixed = (next - c->diagonal) * turn.sin + (c->off + c->off) * turn.cos;
    ENTRY(b.d, i) = c->diagonal + turn.sin * mixed;
    c->diagonal = next - turn.sin * mixed;
    c->kept = turn.cos * mixed - c->off;
    c->bulge = turn.sin * next_off;
    c->off = turn.cos * next_off;
    AT(b.rotations, 0, i) = turn.cos;
    AT(b.rotations, 1, i) = turn.sin;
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
LANE_FN void step_bidiagonal(band b, chase *c, int i)
{
    const lane diagonal = c->diagonal, off = c->off;
    const rotation right = c->right, left = c->left;
    if (i > 0) ENTRY(b.e, i - 1) = lane_select(c->starts, lane_of(0), c->held * right.length);
    c->starts = ENTRY(b.e, i) == lane_of(0);

    const lane next = right.cos * ENTRY(b.d, i + 1), next_off = ENTRY(b.e, i + 1);
    const lane beside =
        lane_select(c->unshifted, lane_of(0), right.cos * off - right.sin * diagonal);
    ENTRY(b.d, i) = left.length;
    c->diagonal = left.cos * next - left.sin * beside;
    c->off = left.cos * next_off;
    c->kept = lane_select(c->unshifted, next, left.cos * beside + left.sin * next);
    c->bulge = lane_select(c->unshifted, next_off, left.sin * next_off);
    c->held = lane_select(c->unshifted, left.sin, lane_of(1));
    AT(b.rotations, 0, i) = right.cos;
    AT(b.rotations, 1, i) = right.sin;
    AT(b.rotations, 2, i) = left.cos;
    AT(b.rotations, 3, i) = left.sin;
}

LANE_FN void start_chase(band b, chase *c, bool bidiagonal, int last, lane floor)
{
    if (bidiagonal) c->unshifted = find_holes(b, last, floor, c->active);
    const lane above = last > 1 ? ENTRY(b.e, last - 2) : lane_of(0);
    const lane f = ENTRY(b.d, last - 1), g = ENTRY(b.e, last - 1), h = ENTRY(b.d, last);
    c->shift = bidiagonal ? wilkinson_shift(above * above + f * f, f * g, g * g + h * h)
                          : wilkinson_shift(f, g, h);
    c->diagonal = ENTRY(b.d, 0);
    c->off = ENTRY(b.e, 0);
    c->kept = c->bulge = lane_of(0);
    c->held = lane_of(1);
    c->starts = all_lanes();
}

LANE_FN void sweep_bands(const band *bands, chase *chases, int count, bool bidiagonal, int last,
                         lane floor)
{
    FOR_ABREAST (t, count) start_chase(bands[t], &chases[t], bidiagonal, last, floor);
    FOR_EACH (i, 0, last) {
        FOR_ABREAST (t, count) {
            aim_right(&chases[t], bidiagonal);
            if (!bidiagonal) step_tridiagonal(bands[t], &chases[t], i);
        }
        if (!bidiagonal) continue;
        FOR_ABREAST (t, count) aim_left(bands[t], &chases[t], i);
        FOR_ABREAST (t, count) step_bidiagonal(bands[t], &chases[t], i);
    }
    FOR_ABREAST (t, count) {
        ENTRY(bands[t].d, last) = chases[t].diagonal;
        ENTRY(bands[t].e, last - 1) = bidiagonal ? chases[t].held * chases[t].kept : chases[t].kept;
    }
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

/* Makes up to MOST_ABREAST bands of one size diagonal. Gives the lanes that did not converge. */
LANE_FN void diagonalize(const band *bands, int count, bool bidiagonal, mask *stuck)
{
    const double rounding = WORKING_SCALE * LANE_EPSILON / 4;
    chase chases[MOST_ABREAST];
    FOR_ABREAST (t, count) stuck[t] = no_lanes();
    UNROLL_SIZES
    for (int last = bands->d.cols - 1; last > 0; last--) {
        FOR_ABREAST (t, count) chases[t].active = all_lanes();
        NO_UNROLL
        for (int sweep = 0;; sweep++) {
            const lane floor =
                lane_of(sweep < PATIENT_SWEEPS ? rounding / (1LL << FRACTION_BITS / 2) : rounding);
            const lane tolerance = lane_of(LANE_EPSILON * (sweep < PATIENT_SWEEPS ? 0.5 : 4));
            mask active = no_lanes();
            FOR_ABREAST (t, count) {
                drop_negligible(bands[t], last, floor, tolerance, chases[t].active);
                chases[t].active = ENTRY(bands[t].e, last - 1) != lane_of(0);
                active = active | chases[t].active;
            }
            if (!any(active) || sweep == MOST_SWEEPS + MOST_SWEEPS_PER_ROW * last) break;

            if (team_rank() == 0) sweep_bands(bands, chases, count, bidiagonal, last, floor);
            team_sync();
            FOR_ABREAST (t, count) {
                const band b = bands[t];
                const bool has_turned = count == 1 || any(chases[t].active);
                FOR_BLOCK (plane, PLANES) {
                    if (has_turned) rotate_columns(plane_of(b.right, plane), b.rotations, last);
                    if (has_turned && bidiagonal)
                        rotate_columns(plane_of(b.left, plane), corner(b.rotations, 2, 0), last);
                }
            }
        }
        FOR_ABREAST (t, count) stuck[t] = stuck[t] | chases[t].active;
    }
    team_sync();
}

#endif
