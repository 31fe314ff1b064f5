/* What the algorithms of a team within one warp share. Its threads hold a matrix in their
 * registers, by lines: thread t has the rows, or the columns, t, t + TEAM and so on.
 *
 * Registers take only constant indices, and unrolling every step would outgrow the instruction
 * cache. So each step shifts its lines by one entry as it updates them, and the next step is the
 * same code. The lines get shorter after each phase of a few steps.
 *
 * An algorithm's template takes its first result's rows, its first argument's columns, and its
 * first result's columns. */
#pragma once

#include "lanes/algorithms.h"

/* In steps. It divides a team that has so many lines, so each phase's are all their threads' nth.
 */
constexpr LANE_FN int phase_of(int lines)
{
    return lines > 32 ? 8 : 4;
}

/* Calls step(k, first) for each k below N. `first` is a constant: the step that began the phase. */
template <int N, class Step> LANE_FN void for_steps(Step step)
{
    UNROLL
    for (int first = 0; first < N; first += phase_of(N)) {
        NO_UNROLL
        for (int k = first; k < smaller(first + phase_of(N), N); k++) step(k, first);
    }
}

constexpr LANE_FN int lines_each(int lines)
{
    return (lines + TEAM - 1) / TEAM;
}

/* The index of a thread's nth line, which may be past the matrix's last. */
LANE_FN int own_line(int nth)
{
    return nth * TEAM + team_rank();
}

/* The x of the thread that has that line. */
LANE_FN lane from_owner(lane x, int line)
{
    return __shfl_sync(WHOLE_WARP, x, line, TEAM);
}

LANE_FN int team_largest(int x)
{
#if __CUDA_ARCH__ >= 800
    if constexpr (TEAM == WARP) return __reduce_max_sync(WHOLE_WARP, x);
#endif
    return team_reduce(x, [](int a, int b) { return max(a, b); });
}

LANE_FN long long team_largest(long long x)
{
    const int high = team_largest((int)(x >> 32)), lowest = 1 << 31;
    const unsigned low = team_largest(x >> 32 == high ? (int)x ^ lowest : lowest) ^ lowest;
    return (long long)((unsigned long long)high << 32 | low);
}

LANE_FN int team_smallest(int x)
{
    return ~team_largest(~x);
}
