/* Cholesky factorization, with each thread's rows in its registers. */
#pragma once

#include "cuda/device/warp.cuh"

template <int N> struct potrf_rows {
    static constexpr int EACH = lines_each(N);
    lane at[EACH][N]; /* from column k on; what lies past the diagonal is never used */

    /* Where the longest of the team's nth rows ends. */
    static LANE_FN int end_of(int nth)
    {
        return smaller((nth + 1) * TEAM, N);
    }

    /* Finishes column k, of the phase that begins at `first`. Gives its pivot. The other threads
     * read the column from l, where it has to go in any case. */
    LANE_FN lane eliminate(int k, int first, lane_matrix l, int part)
    {
        const int nth = first / TEAM;
        const lane pivot = from_owner(at[nth][0], k);
        const lane root = lane_sqrt(pivot), reciprocal = refined_reciprocal(root);
        lane column[EACH];
        FOR_BLOCK (r, EACH) {
            const int i = own_line(r);
            column[r] = r < nth || (r == nth && i < k) ? 0
                        : r == nth && i == k           ? root
                                                       : at[r][0] * reciprocal;
            if (i < N && (r >= nth || part != LAM_PART_LOWER)) AT(l, i, k) = column[r];
        }
        team_sync();
        FOR_BLOCK (j, N - first - 1) {
            const lane below =
                first + phase_of(N) + j < N || k + 1 + j < N ? AT(l, k + 1 + j, k) : 0;
            FOR_BLOCK (r, EACH)
                if (r >= nth && first + 1 + j < end_of(r))
                    at[r][j] = at[r][j + 1] - column[r] * below;
        }
        return pivot;
    }
};

/* As lane_potrf. */
template <int N, int, int> LANE_FN lane warp_potrf(lane_call call)
{
    potrf_rows<N> rows;
    FOR_BLOCK (r, rows.EACH) {
        FOR_BLOCK (j, rows.end_of(r))
            rows.at[r][j] = AT(call.arg[0], smaller(own_line(r), N - 1), j);
    }
    team_sync();
    int code = 0;
    for_steps<N>([&](int k, int first) {
        const lane pivot = rows.eliminate(k, first, call.result[0], call.part);
        if (code == 0 && !(pivot > 0 && pivot < LANE_INFINITY)) code = k + 1;
    });
    team_sync();
    spoil(call.result[0], code);
    return code;
}
