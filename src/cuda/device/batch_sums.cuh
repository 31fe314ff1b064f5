/* Sums over the batch. Each block keeps a share of each, in float64, and leaves it in the
 * workspace; a second launch adds up the shares. Every order is fixed, so a run repeats bit for
 * bit.
 *
 * A block is one warp, or one team, unless each of its batch sums is a single number.
 *
 * A maximum or a minimum over the batch goes the same way, with another meaning for adding. KIND is
 * LAM_DO_MAXIMUM or LAM_DO_MINIMUM for those, and 0 for a sum. */
#pragma once

#include "cuda/device/slots.cuh"

template <int KIND> LANE_FN float empty_sum()
{
    return KIND == LAM_DO_MAXIMUM ? -LANE_INFINITY : KIND == LAM_DO_MINIMUM ? LANE_INFINITY : 0;
}

template <int KIND, class T> LANE_FN void add_to(T &sum, T term)
{
    if constexpr (KIND == 0)
        sum += term;
    else if ((KIND == LAM_DO_MAXIMUM ? term > sum : term < sum) || isnan(term))
        sum = term;
}

/* Over the threads of a warp whose ranks are equal modulo `width`. */
template <int KIND> LANE_FN double sum_across_warp(double x, int width)
{
    UNROLL
    for (int distance = width; distance < WARP; distance *= 2)
        add_to<KIND>(x, __shfl_xor_sync(WHOLE_WARP, x, distance));
    return x;
}

template <int KIND> LANE_FN double sum_of_warps(double x)
{
    if constexpr (THREADS > WARP) {
        __shared__ double of_warp[THREADS / WARP];
        __syncthreads();
        if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = x;
        __syncthreads();
        x = empty_sum<KIND>();
        for (int warp = 0; warp < THREADS / WARP; warp++) add_to<KIND>(x, of_warp[warp]);
    }
    return x;
}

/* A block's share of a batch sum, spread over its threads. Where there are few entries, several
 * threads have one, each for some of the slots. */
template <int SIZE, int KIND> struct share {
    static constexpr int WIDTH = SIZE == 1                 ? 1
                                 : SIZE > 16 || GROUP == 1 ? THREADS
                                 : SIZE > 8                ? 16
                                 : SIZE > 4                ? 8
                                                           : 4;
    static constexpr int PARTS = THREADS / WIDTH, EACH = (SIZE + WIDTH - 1) / WIDTH;
    static constexpr int UNROLLED = EACH <= 32 ? EACH : 1; /* else they are in local memory */
    double sums[EACH];

    LANE_FN share()
    {
#pragma unroll UNROLLED
        for (int own = 0; own < EACH; own++) sums[own] = empty_sum<KIND>();
    }

    /* A single number needs no barrier, since each thread adds its own terms. */
    LANE_FN void add_own(const group &g, lane terms)
    {
        if (g.is_live()) add_to<KIND, double>(sums[0], terms);
    }

    /* Adds term(slot, e) for COUNT of this thread's slots. */
    template <int COUNT, class Term> LANE_FN void add_slots(int first, Term term)
    {
#pragma unroll UNROLLED
        for (int own = 0; own < EACH; own++) {
            const int e = min(own * WIDTH + (int)(threadIdx.x % WIDTH), SIZE - 1);
            lane few = empty_sum<KIND>();
            UNROLL
            for (int k = 0; k < COUNT; k++) add_to<KIND>(few, term(first + k * PARTS, e));
            add_to<KIND, double>(sums[own], few);
        }
    }

    /* Adds a b, or a, from each slot of the group. Both are given as in group::store. */
    template <class A, int A_SPACING, class B = void, int B_SPACING = -1>
    LANE_FN void add(const group &g, const lane *a, const lane *b = nullptr)
    {
        /* Widening costs more than the rest, so it is done for several slots at once. */
        constexpr int AT_ONCE = GROUP >= 8 * PARTS ? 8 : GROUP > PARTS ? GROUP / PARTS : 1;
        const auto term = [=](int slot, int e) {
            lane product = a[slot * A_SPACING + A::offset(e)];
            if constexpr (B_SPACING >= 0) product *= b[slot * B_SPACING + B::offset(e)];
            return product;
        };
        int slot = threadIdx.x / WIDTH;
        NO_UNROLL
        for (; AT_ONCE > 1 && slot + (AT_ONCE - 1) * PARTS < g.count; slot += AT_ONCE * PARTS)
            add_slots<AT_ONCE>(slot, term);
        NO_UNROLL
        for (; slot < g.count; slot += PARTS) add_slots<1>(slot, term);
    }

    LANE_FN void leave(const arguments &args, int first_entry) const
    {
        double *shares = (double *)args.workspace + (int64)blockIdx.x * N_BATCH_SUMS + first_entry;
#pragma unroll UNROLLED
        for (int own = 0; own < EACH; own++) {
            double sum = sum_across_warp<KIND>(sums[own], WIDTH);
            if constexpr (SIZE == 1) sum = sum_of_warps<KIND>(sum);
            const int e = own * WIDTH + threadIdx.x;
            if (threadIdx.x < WIDTH && e < SIZE) shares[e] = sum;
        }
    }
};

/* The second launch: each block takes an entry at a time. */
template <class S, int KIND>
LANE_FN void finish_batch_sum(const arguments &args, int operand, int first_entry, double alpha)
{
    constexpr int IN_FLIGHT = 16;
    const auto &to = args.operands[operand];
    NO_UNROLL
    for (int e = (blockIdx.x + gridDim.x - first_entry % gridDim.x) % gridDim.x; e < S::SIZE;
         e += gridDim.x) {
        const double *shares = (const double *)args.workspace + first_entry + e;
        double sum = empty_sum<KIND>();
        NO_UNROLL
        for (int first = threadIdx.x; first < (int)args.n_shares; first += IN_FLIGHT * THREADS) {
            double some[IN_FLIGHT];
            UNROLL
            for (int i = 0, block = first; i < IN_FLIGHT; i++, block += THREADS)
                some[i] = block < (int)args.n_shares ? shares[(int64)block * N_BATCH_SUMS]
                                                     : empty_sum<KIND>();
            UNROLL
            for (int i = 0; i < IN_FLIGHT; i++) add_to<KIND>(sum, some[i]);
        }
        sum = alpha * sum_of_warps<KIND>(sum_across_warp<KIND>(sum, 1));
        lane &batch_sum = ((lane *)to.data)[to.within(S::layer(e), S::row(e), S::col(e))];
        if (threadIdx.x == 0) {
            if (args.segment == LAM_ADD_TO_BATCH_SUMS) add_to<KIND, double>(sum, batch_sum);
            batch_sum = (lane)sum;
        }
    }
}
