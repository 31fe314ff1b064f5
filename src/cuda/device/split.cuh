/* Splits an operand into the halves of device/halves.cuh. A block takes some lines, and passes over
 * them twice: for their scales, and then to write them.
 *
 * The generated source has defined what codegen/contract.c lists. */
#pragma once

#include "cuda/device/halves.cuh"

/* As split_arguments on the host. */
struct arguments {
    const float *operand;
    float16 *high, *low;
    line_scale *scales;
    int64 padded_terms; /* those past the operand's are written as zeros */
    int64 batch_stride, line_stride, term_stride; /* of the halves */
    nest batch, lines, terms;
    axis axes[N_AXES];
};

static_assert(sizeof(line_scale) == SCALE_BYTES);
constexpr int SHARERS = THREADS / LINES, AT_ONCE = 8;

/* Calls `visit` with each of this thread's terms of a line, and its value. */
template <class Visit> DEVICE void for_terms(const arguments &args, const float *line, Visit visit)
{
    const position sharer = ALONG_TERMS ? threadIdx.x % SHARERS : threadIdx.x / LINES;
    for (position first = sharer; first < args.padded_terms; first += AT_ONCE * SHARERS) {
        float values[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const position term = first + i * SHARERS;
            values[i] = term < args.terms.size ? line[locate<TERMS_RANK>(args.axes, term).a] : 0;
        }
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            if (first + i * SHARERS < args.padded_terms) visit(first + i * SHARERS, values[i]);
    }
}

/* Past the last line, threads repeat it. */
DEVICE void split(const arguments &args)
{
    __shared__ unsigned largest[LINES], smallest[LINES];
    const int own = ALONG_TERMS ? threadIdx.x / SHARERS : threadIdx.x % LINES;
    const position blocks = (args.lines.size + LINES - 1) / LINES, batch = blockIdx.x / blocks;
    const position index = min(blockIdx.x % blocks * LINES + own, (position)args.lines.size - 1);
    const float *line = args.operand + args.batch.locate(args.axes, batch).a +
                        args.lines.locate(args.axes, index).a;
    if (threadIdx.x < LINES) largest[threadIdx.x] = 0, smallest[threadIdx.x] = ~0u;
    __syncthreads();

    unsigned most = 0, least = ~0u;
    for_terms(args, line, [&](position, float x) {
        const unsigned bits = __float_as_uint(fabsf(x));
        most = max(most, bits);
        if (bits) least = min(least, bits);
    });
    atomicMax(&largest[own], most);
    atomicMin(&smallest[own], least);
    __syncthreads();

    const line_scale scale = line_scale::of(largest[own], smallest[own]);
    const int64 origin = batch * args.batch_stride + index * args.line_stride;
    for_terms(args, line, [&](position term, float x) {
        if (term == 0) args.scales[batch * args.lines.size + index] = scale;
        const int64 at = origin + term * args.term_stride;
        float16 high, low;
        scale.halve(x, high, low);
        args.high[at] = high;
        args.low[at] = low;
    });
}
