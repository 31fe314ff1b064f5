/* What the instructions that reach memory share. */
#ifndef LAM_CPU_REGION_TRANSFER_H
#define LAM_CPU_REGION_TRANSFER_H

#include "cpu/region/call.h"

INLINE element *memory_of(const lam_strip *strip, int32_t operand)
{
    return (element *)strip->operands[operand].data + lam_strip_start(strip, operand);
}

/* Tells the chains where a streamed operand is, in this strip and this iteration. */
INLINE void begin_stream(lam_strip *strip, int32_t operand)
{
    strip->bases[1 + operand] = (char *)memory_of(strip, operand);
}

/* As memory_of, for an operand of any dtype. */
INLINE char *bytes_of(const lam_strip *strip, int32_t operand)
{
    const lam_dtype dtype = lam_dtype_in_memory(strip->region, &strip->region->operands[operand]);
    return (char *)strip->operands[operand].data +
           lam_strip_start(strip, operand) * lam_facts(dtype)->size;
}

/* In the instruction's operand, from one matrix to the next. */
INLINE int64_t spacing_of(const lam_strip *strip, const lam_instruction *in)
{
    return strip->region->operands[in->operand].batch_strides[strip->region->batch_rank - 1];
}

/* Likewise, to what it moves next time: in the next iteration, or else the next strip. */
INLINE int64_t elements_ahead(const lam_strip *strip, const lam_instruction *in)
{
    const int64_t each_iteration = strip->region->operands[in->operand].iteration_stride;
    return each_iteration ? each_iteration : strip->n_matrices * spacing_of(strip, in);
}

/* Whether it moves numbers that follow one another in memory. */
INLINE bool is_in_a_row(const lam_strip *strip, const lam_instruction *in)
{
    const lam_tile_view *view = lam_main_view(in);
    return view->rows * view->cols == 1 && LANES > 1 && strip->is_even &&
           spacing_of(strip, in) == 1;
}

/* Sets matrix l's entry to an integer or a bool in memory. */
INLINE void load_exact(const void *memory, lam_dtype dtype, int64_t at, lane *entry, int l)
{
    switch (dtype) {
    case LAM_BOOL: OF_MATRIX(*entry, l) = (element)(((const uint8_t *)memory)[at] != 0); break;
    case LAM_INT8: set_integer(entry, l, ((const int8_t *)memory)[at]); break;
    case LAM_UINT8: set_integer(entry, l, ((const uint8_t *)memory)[at]); break;
    case LAM_INT16: set_integer(entry, l, ((const int16_t *)memory)[at]); break;
    case LAM_UINT16: set_integer(entry, l, ((const uint16_t *)memory)[at]); break;
    case LAM_INT32: set_integer(entry, l, ((const int32_t *)memory)[at]); break;
    case LAM_UINT32: set_integer(entry, l, ((const uint32_t *)memory)[at]); break;
    default: set_integer(entry, l, ((const int64_t *)memory)[at]);
    }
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
