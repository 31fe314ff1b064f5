/* Kernels that walk any strides in any dtype: the copy, and the contraction that takes what cuBLAS
 * cannot. The generated source has defined the constants and types that codegen/strided.c lists. */
#pragma once

#include "cuda/device/numbers.cuh"

struct offsets {
    int64 a, b, c;
};

/* As lam_axis, outermost first. */
template <int RANK> struct axes {
    struct {
        int64 extent;
        offsets stride;
    } axis[RANK];

    DEVICE offsets locate(position index) const
    {
        offsets at = {};
#pragma unroll
        for (int i = RANK - 1; i >= 0; i--) {
            int64 along = i ? index % (position)axis[i].extent : index;
            if (i) index /= (position)axis[i].extent;
            at = {at.a + along * axis[i].stride.a, at.b + along * axis[i].stride.b,
                  at.c + along * axis[i].stride.c};
        }
        return at;
    }
};

/* As strided_arguments on the host. */
struct arguments {
    const type_a *a;
    const type_b *b;
    type_c *c;
    double alpha, beta;
    int64 n_outputs, n_terms;
    int64 share; /* of the terms, for each blockIdx.y; its sums go to a c of their own */
    axes<KEPT_RANK> kept;
    axes<SUMMED_RANK> summed;
};

DEVICE void copy(const arguments &args)
{
    position step = (position)gridDim.x * blockDim.x;
#pragma unroll 4
    for (position i = (position)blockIdx.x * blockDim.x + threadIdx.x; i < args.n_outputs;
         i += step) {
        offsets at = args.kept.locate(i);
        args.c[at.c] = convert<type_c>(args.a[at.a]);
    }
}

/* TEAM neighbouring threads share the terms of one output. */
template <class Sum> DEVICE void contract(const arguments &args)
{
    position begin = blockIdx.y * args.share, end = min(args.n_terms, (int64)begin + args.share);
    position teams = blockDim.x / TEAM, rank = threadIdx.x % TEAM;
    for (position first = blockIdx.x * teams; first < args.n_outputs; first += gridDim.x * teams) {
        /* A team past the end still takes part in its warp's exchanges. */
        position output = first + threadIdx.x / TEAM;
        bool live = output < args.n_outputs;
        offsets at = args.kept.locate(live ? output : 0);
        Sum sum = {};
#pragma unroll 4
        for (position k = begin + rank; k < (live ? end : 0); k += TEAM) {
            offsets term = args.summed.locate(k);
            Sum x = convert<Sum>(args.a[at.a + term.a]);
            if constexpr (CONJUGATES_A) x = conjugate(x);
            if constexpr (!B_IS_ONE) x = x * convert<Sum>(args.b[at.b + term.b]);
            sum = sum + x;
        }
#pragma unroll
        for (int distance = 1; distance < TEAM; distance *= 2) sum = sum + exchange(sum, distance);
        if (!live || rank != 0) continue;

        type_c &c = args.c[at.c + blockIdx.y * args.n_outputs];
        if (args.n_terms > 0) sum = scaled(sum, args.alpha);
        if constexpr (READS_C) sum = sum + scaled(convert<Sum>(c), args.beta);
        c = convert<type_c>(sum);
    }
}
