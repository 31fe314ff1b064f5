/* The dialect's teams. One is part of a warp, a block, or every block of a cooperative launch. */
#pragma once

constexpr int WARP = 32, TEAM_BLOCKS = (TEAM + THREADS - 1) / THREADS;
constexpr unsigned WHOLE_WARP = 0xffffffff;
constexpr int TEAM_SUM_COST = TEAM_BLOCKS > 1 ? 24 : TEAM > WARP ? 16 : 4;
static_assert(TEAM <= WARP || TEAM % THREADS == 0,
              "a barrier must span just one team, or one warp");

/* Where the blocks of a team meet, in global memory. `arrivals` starts at 0. */
struct meeting {
    unsigned long long arrivals, parts[TEAM_BLOCKS][2];
};
__shared__ meeting *team_meeting;

/* Consecutive warps are in different blocks, so that a short loop still uses every multiprocessor.
 */
LANE_FN int team_rank()
{
    if constexpr (TEAM_BLOCKS > 1)
        return (threadIdx.x / WARP * TEAM_BLOCKS + blockIdx.x) * WARP + threadIdx.x % WARP;
    else
        return threadIdx.x % TEAM;
}

LANE_FN void team_sync()
{
    if constexpr (TEAM > WARP)
        __syncthreads();
    else if constexpr (TEAM > 1)
        __syncwarp();
    if constexpr (TEAM_BLOCKS > 1) {
        if (threadIdx.x == 0) {
            __threadfence();
            const unsigned long long round = atomicAdd(&team_meeting->arrivals, 1) / TEAM_BLOCKS;
            while (*(volatile unsigned long long *)&team_meeting->arrivals <
                   (round + 1) * TEAM_BLOCKS) {
            }
            __threadfence();
        }
        __syncthreads();
    }
}

struct ranked {
    lane key, index;
};

template <class T> LANE_FN T exchanged(T x, int distance)
{
    return __shfl_xor_sync(WHOLE_WARP, x, distance);
}

LANE_FN ranked exchanged(ranked x, int distance)
{
    return {exchanged(x.key, distance), exchanged(x.index, distance)};
}

/* Combines in a fixed order, and gives every thread of the team the same bits. */
template <class T, class Combine> LANE_FN T team_reduce(T x, Combine combine)
{
    UNROLL
    for (int distance = 1; distance < TEAM && distance < WARP; distance *= 2)
        x = combine(x, exchanged(x, distance));
    if constexpr (TEAM > WARP) {
        __shared__ T of_warp[THREADS / WARP];
        if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = x;
        __syncthreads();
        x = of_warp[0];
        for (int warp = 1; warp < THREADS / WARP; warp++) x = combine(x, of_warp[warp]);
        __syncthreads();
    }
    if constexpr (TEAM_BLOCKS > 1) {
        __shared__ T of_block[TEAM_BLOCKS];
        if (threadIdx.x == 0) *(T *)team_meeting->parts[blockIdx.x] = x;
        team_sync();
        if (threadIdx.x < TEAM_BLOCKS)
            of_block[threadIdx.x] = *(T *)team_meeting->parts[threadIdx.x];
        team_sync();
        x = of_block[0];
        UNROLL_SUM
        for (int block = 1; block < TEAM_BLOCKS; block++) x = combine(x, of_block[block]);
    }
    return x;
}

LANE_FN lane team_sum(lane x)
{
    return team_reduce(x, [](lane a, lane b) { return a + b; });
}

LANE_FN lane team_min(lane x)
{
    return team_reduce(x, [](lane a, lane b) { return a < b ? a : b; });
}

LANE_FN lane team_largest_magnitude(lane x)
{
    return team_reduce(x, [](lane a, lane b) { return bits_of(a) > bits_of(b) ? a : b; });
}

LANE_FN void team_argmax(lane *key, lane *index)
{
    const ranked best = team_reduce(ranked{*key, *index}, [](ranked a, ranked b) {
        return a.key > b.key || (a.key == b.key && fabs(a.index) < fabs(b.index)) ? a : b;
    });
    *key = best.key;
    *index = best.index;
}

/* The teams of one warp share their barrier, and so their answer. */
LANE_FN bool any(mask which)
{
    if constexpr (TEAM_BLOCKS > 1)
        return team_sum(which) != 0;
    else if constexpr (TEAM > WARP)
        return __syncthreads_or(which);
    else
        return TEAM > 1 ? __any_sync(WHOLE_WARP, which) : which;
}
