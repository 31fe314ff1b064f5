/* QR factorization of a matrix that is not wide, with each thread's columns in its registers.
 *
 * A reflector is I - beta v v^T, where v is its column as it stands, but for the first entry. So
 * one pass gives both the column's length and its products with the others, and no thread sums with
 * another. */
#pragma once

#include "cuda/device/warp.cuh"

enum { WARP_QR_BETA, WARP_QR_SIGN }; /* the rows of the workspace */

/* Whether a thread has the registers to keep v between its two passes, beside its own columns. */
template <int M, int EACH> constexpr bool KEEPS_V = (EACH + 1) * M * sizeof(lane) <= 800;

template <int M, int N> struct qr_columns {
    static constexpr int EACH = lines_each(N);
    lane at[EACH][M]; /* from row k on, at the working scale, and then zeros */
    lane unscale[EACH];

    /* Gives the matrix's code. */
    LANE_FN lane load(lane_matrix a)
    {
        lane code = 0;
        FOR_BLOCK (c, EACH) {
            lane largest = 0;
            FOR_BLOCK (i, M) at[c][i] = AT(a, i, smaller(own_line(c), N - 1));
            FOR_BLOCK (i, M) largest = larger_magnitude(largest, at[c][i]);
            const screening found = screening_of(largest);
            FOR_BLOCK (i, M) at[c][i] = to_working_scale(at[c][i], found);
            unscale[c] = refined_reciprocal(found.factor);
            code = lane_min(code, found.code);
        }
        team_sync();
        return team_min(code);
    }

    /* Finishes row k of r, and of the reflectors, which wait in q. Column k is some thread's nth.
     */
    LANE_FN void reflect(int k, int nth, int height, const lane_call &call)
    {
        lane v[M], dot[EACH] = {};
        FOR_BLOCK (i, height) {
            v[i] = from_owner(at[nth][i], k);
            FOR_BLOCK (c, EACH) dot[c] += i > 0 && c >= nth ? v[i] * at[c][i] : -lane(0);
        }
        const lane head = v[0], tail = from_owner(dot[nth], k);
        const bool reflects = tail > lane(TINY_SQUARE);
        const lane norm = lane_sqrt(head * head + tail);
        const lane length = !reflects ? head : head < 0 ? norm : -norm;
        v[0] = head - length;
        const lane beta = reflects ? -refined_reciprocal(length * v[0]) : 0;
        const lane sign = length < 0 && !(call.options & LAM_DO_KEEP_SIGNS) ? -1 : 1;
        if (team_rank() == 0)
            AT(call.work, WARP_QR_BETA, k) = beta, AT(call.work, WARP_QR_SIGN, k) = sign;

        lane weight[EACH];
        FOR_BLOCK (c, EACH) {
            const int j = own_line(c);
            weight[c] = c >= nth && j > k ? beta * (v[0] * at[c][0] + dot[c]) : 0;
            const lane entry = j == k ? length : at[c][0] - weight[c] * v[0];
            if (j < N)
                AT(call.result[1], k, j) = j < k ? 0 : entry * unscale[c] * unscale[c] * sign + 0;
            if (j <= k) AT(call.result[0], k, j) = j == k ? v[0] : at[c][0];
        }
        FOR_BLOCK (i, height - 1) {
            const lane below = KEEPS_V<M, EACH> ? v[i + 1] : from_owner(at[nth][i + 1], k);
            FOR_BLOCK (c, EACH)
                at[c][i] = c < nth ? at[c][i + 1] : at[c][i + 1] - weight[c] * below;
        }
        FOR_BLOCK (c, EACH) at[c][height - 1] = 0;
    }
};

/* Overwrites the reflectors with q. They are applied from the last, to columns that grow upwards.
 */
template <int M, int N, int WIDTH> LANE_FN void form_q(lane_matrix q, lane_matrix work)
{
    constexpr int EACH = lines_each(WIDTH), PHASE = phase_of(N);
    lane at[EACH][M]; /* from row k + 1 on, and then zeros */
    FOR_BLOCK (c, EACH) {
        FOR_BLOCK (i, M) at[c][i] = N + i < WIDTH && own_line(c) == N + i;
    }
    UNROLL
    for (int first = (N - 1) / PHASE * PHASE; first >= 0; first -= PHASE) {
        const int height = M - first;
        NO_UNROLL
        for (int k = smaller(first + PHASE, N) - 1; k >= first; k--) {
            const auto v = [&](int i) {
                return i + PHASE <= height || k + i < M ? AT(q, k + i, k) : 0;
            };
            const int nth = first / TEAM; /* the columns before have nothing yet */
            lane head[EACH], weight[EACH];
            FOR_BLOCK (c, EACH) {
                head[c] = own_line(c) == k ? AT(work, WARP_QR_SIGN, k) : 0;
                weight[c] = v(0) * head[c];
            }
            FOR_BLOCK (i, height - 1) {
                FOR_BLOCK (c, EACH) weight[c] += v(i + 1) * at[c][i];
            }
            FOR_BLOCK (c, EACH) weight[c] *= AT(work, WARP_QR_BETA, k);
            if constexpr (!KEEPS_V<M, EACH>) team_sync(); /* so that it is read again */
            UNROLL
            for (int i = height - 1; i >= 0; i--) {
                FOR_BLOCK (c, EACH)
                    if (c >= nth) at[c][i] = (i ? at[c][i - 1] : head[c]) - weight[c] * v(i);
            }
        }
    }
    team_sync();
    FOR_BLOCK (c, EACH) {
        if (own_line(c) < WIDTH)
            FOR_BLOCK (i, M) AT(q, i, own_line(c)) = at[c][i] + 0;
    }
}

/* As lane_qr. */
template <int M, int N, int WIDTH> LANE_FN lane warp_qr(lane_call call)
{
    const lane_matrix q = call.result[0], r = call.result[1], below = corner(r, N, 0);
    qr_columns<M, N> columns;
    const lane code = columns.load(call.arg[0]);
    for_steps<N>([&](int k, int first) { columns.reflect(k, first / TEAM, M - first, call); });
    FOR_BLOCK (c, columns.EACH) {
        if (own_line(c) < N)
            FOR_BLOCK (i, M - N) AT(q, N + i, own_line(c)) = columns.at[c][i];
    }
    FOR_ENTRIES (i, j, below) AT(below, i, j) = 0;
    team_sync();
    if (call.options & LAM_DO_VECTORS) form_q<M, N, WIDTH>(q, call.work);
    team_sync();
    spoil(q, code);
    spoil(r, code);
    return code;
}
