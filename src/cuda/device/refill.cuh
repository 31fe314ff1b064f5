/* For a loop that stops, with a thread for each matrix and a warp for each block. Threads that are
 * done take new matrices while the others go on. The order is fixed, so a run repeats bit for bit.
 */
#pragma once

#include "cuda/device/slots.cuh"

/* A refill takes the warp as long as its threads would take for COST steps between them. */
template <int COST> struct refills {
    int64 taken =
        0; /* of the block's matrices, which are those of every group that it would take */
    int idle_steps = 0;

    LANE_FN refills(group &g)
    {
        g.count = 0;
    }

    static LANE_FN int64 nth_matrix(int64 n)
    {
        return (n / WARP * gridDim.x + blockIdx.x) * WARP + n % WARP;
    }

    /* It is due once waiting for it has cost as much as it will. */
    LANE_FN bool is_due(const group &g, bool is_going)
    {
        const int idle = __popc(__ballot_sync(WHOLE_WARP, !is_going));
        idle_steps += idle;
        return idle == WARP || (idle_steps >= COST && nth_matrix(taken) < g.args.batch);
    }

    /* Gives each idle thread the next matrix, if there is one. False once no thread has any. */
    LANE_FN bool refill(group &g, bool is_going)
    {
        const unsigned idle = __ballot_sync(WHOLE_WARP, !is_going);
        if (!is_going) {
            const int64 matrix = nth_matrix(taken + __popc(idle & ((1u << threadIdx.x) - 1)));
            g.first = matrix - threadIdx.x;
            g.count = matrix < g.args.batch ? WARP : 0;
        }
        taken += __popc(idle);
        idle_steps = 0;
        return __any_sync(WHOLE_WARP, g.is_live());
    }
};
