/* The GPU's dialect for the lane algorithms (see lanes/matrix.h): a lane is a plain number, and
 * TEAM threads share a matrix. A team is part of a warp, or else the whole block.
 *
 * The generated source has defined lane, TEAM, THREADS, BLOCK_ROWS, BLOCK_COLS and IN_REGISTERS. */
#pragma once

typedef bool mask;

#define LANE_FN __device__ __forceinline__
#define LANE_RARE_FN LANE_FN
#define LANE_NAN __int_as_float(0x7fc00000)
#define LANE_INFINITY __int_as_float(0x7f800000)
#define UNROLL _Pragma("unroll")

/* Registers can be indexed only by constants. Otherwise, unrolling would cost compile time alone.
 */
#if IN_REGISTERS
#define UNROLL_SIZES _Pragma("unroll")
#define UNROLL_SUM _Pragma("unroll")
#else
#define UNROLL_SIZES _Pragma("unroll 1")
#define UNROLL_SUM _Pragma("unroll 4")
#endif

constexpr int WARP = 32;
constexpr unsigned WHOLE_WARP = 0xffffffff;
static_assert(TEAM <= WARP || TEAM == THREADS, "a barrier must span just one team, or one warp");

template <class T> LANE_FN lane lane_of(T x)
{
    return (lane)x;
}

LANE_FN lane lane_select(mask which, lane a, lane b)
{
    return which ? a : b;
}

LANE_FN lane lane_sqrt(lane x)
{
    return sqrt(x);
}

LANE_FN lane lane_log(lane x)
{
    return log(x);
}

LANE_FN int team_rank()
{
    return threadIdx.x % TEAM;
}

LANE_FN void team_sync()
{
    if constexpr (TEAM > WARP)
        __syncthreads();
    else if constexpr (TEAM > 1)
        __syncwarp();
}

LANE_FN bool any(mask which)
{
    if constexpr (TEAM > WARP)
        return __syncthreads_or(which);
    else
        return TEAM > 1 ? __any_sync(WHOLE_WARP, which) : which;
}

/* Combines in a fixed order, and gives every thread of the team the same bits. */
template <class Combine> LANE_FN lane team_reduce(lane x, Combine combine)
{
    UNROLL
    for (int distance = 1; distance < TEAM && distance < WARP; distance *= 2)
        x = combine(x, __shfl_xor_sync(WHOLE_WARP, x, distance));
    if constexpr (TEAM > WARP) {
        __shared__ lane of_warp[THREADS / WARP];
        if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = x;
        __syncthreads();
        x = of_warp[0];
        for (int warp = 1; warp < TEAM / WARP; warp++) x = combine(x, of_warp[warp]);
        __syncthreads();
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
