/* From a position in a nest of axes to its offset in each of three tensors.
 *
 * The generated source has defined `position` and `offset`, which are 32 bits wide if they can be.
 */
#pragma once

#include "cuda/device/numbers.cuh"

struct offsets {
    offset a, b, c;
};

/* A pointer to global memory, whose origin is hidden from the compiler. That would compute each
 * address from the start again, in twice the instructions. */
template <class T> DEVICE T *settled(T *p)
{
    const void *address = p;
    asm("" : "+l"(address));
    __builtin_assume(__isGlobal(address));
    return (T *)address;
}

/* As lam_walked_axis. */
struct axis {
    int64 extent, a, b, c;
    unsigned reciprocal, shift;

    DEVICE position divide(position index) const
    {
        if constexpr (sizeof(position) == 8) return index / extent;
        return (__umulhi(index, reciprocal) + index) >> shift;
    }
};

/* The axes are outermost first, and at least one. A rank that is not a template argument keeps the
 * loop rolled. */
template <int RANK = 0> DEVICE offsets locate(const axis *axes, position index, int rank = RANK)
{
    offsets at = {};
    const auto move = [&](const axis &along, offset by) {
        at = {at.a + by * (offset)along.a, at.b + by * (offset)along.b,
              at.c + by * (offset)along.c};
    };
#pragma unroll(RANK ? RANK : 1)
    for (int i = rank - 1; i > 0; i--) {
        const position outer = axes[i].divide(index);
        move(axes[i], index - outer * (position)axes[i].extent);
        index = outer;
    }
    move(axes[0], index);
    return at;
}

/* As lam_nest: some of a kernel's axes, and how many positions they have. */
struct nest {
    int64 size;
    int first, rank;

    DEVICE offsets locate(const axis *axes, position index) const
    {
        return ::locate(axes + first, index, rank);
    }
};
