/* How a block's threads share out the elements of a group of matrices, to move them. */
#pragma once

#include "cuda/device/arguments.cuh"

/* A thread's own part, and one that is often a constant. Kept apart, that goes into the
 * instruction. */
struct offset {
    int64 own, shift;
};

template <class T> LANE_FN T *operator+(T *pointer, offset by)
{
    return (pointer + by.own) + by.shift;
}

/* An element of a group's matrices, by its position among them in row-major order. */
template <class S> struct element_of_group {
    int matrix, entry;

    /* The position is below `end`. */
    LANE_FN element_of_group(unsigned position, int end)
        : matrix(end <= S::SIZE ? 0 : position / S::SIZE), entry(position - matrix * S::SIZE)
    {
    }

    LANE_FN int row() const
    {
        return S::row(entry);
    }

    LANE_FN int col() const
    {
        return S::col(entry);
    }

    LANE_FN int in_slots(int spacing) const
    {
        return matrix * spacing + S::offset(entry);
    }
};

constexpr int MOST_REPEATS = 64; /* that are unrolled */

/* The elements of a group are cut into periods, of whole rows or of whole matrices, and a thread
 * takes the same positions in each. So it finds their addresses once, and adds constants to them.
 */
template <class S> constexpr LANE_FN int best_period(int matrices)
{
    constexpr int COST_OF_AN_ADDRESS = 4; /* in moves */
    int best = 0, least = 1 << 30;
    const auto consider = [&](int period) {
        const int repeats = matrices * S::SIZE / period, passes = (period - 1) / THREADS + 1;
        const int cost =
            passes * (repeats + COST_OF_AN_ADDRESS * (repeats > MOST_REPEATS ? repeats : 1));
        if (cost < least) least = cost, best = period;
    };
    for (int rows = 1; rows <= S::ROWS && rows <= THREADS; rows++)
        if (S::ROWS % rows == 0) consider(rows * S::COLS);
    for (int whole = 1; whole <= matrices; whole *= 2) consider(whole * S::SIZE);
    return best;
}
