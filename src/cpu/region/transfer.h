/* What the instructions that reach memory share. */
#ifndef LAM_CPU_REGION_TRANSFER_H
#define LAM_CPU_REGION_TRANSFER_H

#include "cpu/region/call.h"

INLINE element *memory_of(const lam_strip *strip, int32_t operand)
{
    return (element *)strip->operands[operand].data + lam_strip_start(strip, operand);
}

/* Only as far as the second-level cache, which can wait for many more lines than the first. */
INLINE void prefetch(const void *address)
{
    __builtin_prefetch(address, 0, 1);
}

#ifndef LAM_SCALAR_LANES
/* CHUNK_WIDTH neighbours in memory, of each matrix of a tile. */
INLINE void move_chunk(bool loads, lane *tile, int64_t step, element *memory,
                       const int64_t *offsets)
{
    vector v[CHUNK_WIDTH];
    if (loads) vector_load_transposed(v, memory, offsets);
    UNROLL
    for (int t = 0; t < CHUNK_WIDTH; t++) {
        if (loads)
            tile[t * step] = v[t];
        else
            v[t] = tile[t * step];
    }
    if (!loads) vector_store_transposed(v, memory, offsets);
}
#endif

#endif
