/* A copy between tensors whose innermost axes differ. A block turns a tile around in shared memory,
 * so that it both reads and writes whole runs. The generated source has defined what
 * codegen/contract.c lists. */
#pragma once

#include "cuda/device/axes.cuh"

/* As permute_arguments on the host. */
struct arguments {
    const type_a *a;
    type_c *c;
    nest read, written; /* a is contiguous along the first, and c along the second */
    axis axes[N_AXES];
};

/* Past its end, a nest repeats its last position. So the edges need no masks. */
DEVICE void permute(const arguments &args)
{
    constexpr int AT_ONCE = THREADS / SIDE;
    __shared__ type_c tile[SIDE][SIDE + 1];
    __shared__ offsets read[SIDE], written[SIDE];
    const int along = threadIdx.x % SIDE, first = threadIdx.x / SIDE;
    const position tiles_across = (args.read.size + SIDE - 1) / SIDE;
    if (first < 2) {
        const nest &lines = first ? args.written : args.read;
        const position corner = first ? blockIdx.x / tiles_across : blockIdx.x % tiles_across;
        (first ? written : read)[along] =
            lines.locate(args.axes, min(corner * SIDE + along, (position)lines.size - 1));
    }
    __syncthreads();

    const type_a *from = args.a + read[along].a;
    type_a values[SIDE / AT_ONCE];
#pragma unroll
    for (int i = 0; i < SIDE / AT_ONCE; i++) values[i] = from[written[first + i * AT_ONCE].a];
#pragma unroll
    for (int i = 0; i < SIDE / AT_ONCE; i++)
        tile[first + i * AT_ONCE][along] = convert<type_c>(values[i]);
    __syncthreads();

    type_c *to = args.c + written[along].c;
#pragma unroll
    for (int i = 0; i < SIDE / AT_ONCE; i++)
        to[read[first + i * AT_ONCE].c] = tile[along][first + i * AT_ONCE];
}
