/* LU factorization and triangular solves, with each thread's rows in its registers. */
#pragma once

#include "cuda/device/warp.cuh"

/* No row moves until the end. Each knows its `place`, where exchanges would have put it by now. */
template <int N> struct lu_rows {
    static constexpr int EACH = lines_each(N);
    lane at[EACH][N]; /* from column k on */
    int place[EACH];  /* -1 past the last row */

    /* The first of the largest entries of column k, as its place times 256, plus its row. */
    LANE_FN int find_pivot(int k) const
    {
        lane_bits keys[EACH], best = -1;
        FOR_BLOCK (r, EACH) {
            keys[r] = place[r] >= k ? bits_of(lane_abs(at[r][0])) : -1;
            best = max(best, keys[r]);
        }
        best = team_largest(best);
        int first = N * 256;
        FOR_BLOCK (r, EACH)
            first = keys[r] == best ? min(first, place[r] * 256 + own_line(r)) : first;
        return team_smallest(first);
    }

    LANE_FN lane entry_of_row(int row, int j) const
    {
        lane entry = at[0][j];
        FOR_BLOCK (r, EACH)
            entry = lane_select(r > 0 && (unsigned)row / TEAM == r, at[r][j], entry);
        return from_owner(entry, row);
    }

    /* Finishes column k, which goes to `lu`. Gives whether two rows have changed places. */
    LANE_FN bool eliminate(int k, int width, lane_matrix lu)
    {
        const unsigned found = find_pivot(k);
        const int row = found % 256, from = found / 256;
        const lane pivot = entry_of_row(row, 0), divisor = pivot == 0 ? 1 : pivot;
        lane multiplier[EACH];
        FOR_BLOCK (r, EACH) {
            place[r] = place[r] == from ? k : place[r] == k ? from : place[r];
            const bool is_below = place[r] > k;
            const lane quotient = lane_divide(at[r][0], divisor);
            multiplier[r] = is_below ? quotient : 0;
            if (own_line(r) < N) AT(lu, own_line(r), k) = is_below ? quotient : at[r][0];
        }
        FOR_BLOCK (j, width - 1) {
            const lane above = entry_of_row(row, j + 1);
            FOR_BLOCK (r, EACH) at[r][j] = at[r][j + 1] - multiplier[r] * above;
        }
        return from != k;
    }

    /* Once every thread has its rows, any may overwrite them. */
    LANE_FN void load(lane_matrix m)
    {
        FOR_BLOCK (r, EACH) {
            FOR_BLOCK (j, N) at[r][j] = own_line(r) < N ? AT(m, own_line(r), j) : 0;
        }
        team_sync();
    }
};

/* As lane_lu. */
template <int N, int, int> LANE_FN lane warp_lu(lane_call call)
{
    const lane_matrix lu = call.result[0];
    lu_rows<N> rows;
    rows.load(call.arg[0]);
    FOR_BLOCK (r, rows.EACH) rows.place[r] = own_line(r) < N ? own_line(r) : -1;
    bool is_odd = false;
    for_steps<N>([&](int k, int first) { is_odd ^= rows.eliminate(k, N - first, lu); });
    rows.load(lu);
    FOR_BLOCK (r, rows.EACH) {
        if (own_line(r) >= N) continue;
        FOR_BLOCK (j, N) AT(lu, rows.place[r], j) = rows.at[r][j];
        ENTRY(call.result[1], rows.place[r]) = own_line(r);
    }
    if (team_rank() == 0) AT(call.result[2], 0, 0) = is_odd ? -1 : 1;
    team_sync();
    return 0;
}

/* As lane_trsm, for a few columns. The triangle is searched only if the result is not finite, as it
 * cannot be when the triangle has a NaN or an infinity off its diagonal, or a zero on it. */
template <int N, int, int COLS> LANE_FN lane warp_trsm(lane_call given)
{
    constexpr int EACH = lines_each(N);
    const lane_call call = with_lower_triangle(given);
    const lane_matrix t = call.arg[0], x = call.result[0];
    const bool unit = call.options & LAM_DO_UNIT_DIAGONAL;
    const bool multiplies = !unit && call.options & LAM_DO_TRUST_FACTOR;
    lane rest[EACH][COLS], diagonal[EACH], probe = 0;
    FOR_BLOCK (r, EACH) {
        const int i = smaller(own_line(r), N - 1);
        FOR_BLOCK (c, COLS) rest[r][c] = call.alpha * AT(call.arg[1], i, c);
        diagonal[r] = unit ? 1 : AT(t, i, i);
        probe += 0 * diagonal[r];
        if (multiplies) diagonal[r] = lane_divide(1, diagonal[r]);
    }
    team_sync();
    FOR_BLOCK (s, EACH) {
        FOR_EACH (k, s * TEAM, smaller((s + 1) * TEAM, N)) {
            FOR_BLOCK (c, COLS) {
                const lane own = unit         ? rest[s][c]
                                 : multiplies ? rest[s][c] * diagonal[s]
                                              : lane_divide(rest[s][c], diagonal[s]);
                const lane solved = from_owner(own, k);
                UNROLL
                for (int r = s; r < EACH; r++) {
                    const int i = own_line(r);
                    if (r == s && i == k) rest[r][c] = solved;
                    if ((r > s || i > k) && i < N) rest[r][c] -= AT(t, i, k) * solved;
                }
            }
        }
    }
    FOR_BLOCK (r, EACH) {
        FOR_BLOCK (c, COLS) {
            if (own_line(r) >= N) continue;
            AT(x, own_line(r), c) = rest[r][c];
            probe += 0 * rest[r][c];
        }
    }
    team_sync();
    if (!(call.options & LAM_DO_CHECK) || !any(is_nan(probe))) return 0;
    const lane code = trsm_check(given);
    spoil(x, code);
    return code;
}
