/* Cuts a nest of loops into blocks of one shape.
 *
 * A block is a box: all of the inner axes, and a stretch of the next one. So one table of offsets,
 * made with the plan and no longer than a block, serves every block; only the origin moves. */
#ifndef LAM_CPU_CONTRACT_BLOCKS_H
#define LAM_CPU_CONTRACT_BLOCKS_H

#include "cpu/contract/kernels.h"

typedef struct lam_blocks {
    int64_t count;
    int size;       /* indices in a block */
    int short_size; /* in one that ends the axis that was cut: the tables' first entries */
    int outer_rank, inner_rank;
    const lam_axis *outer; /* from block to block; the last is the axis that was cut */
    const lam_axis *inner; /* within a block */
    lam_offsets offsets[LAM_SIDES];
} lam_blocks;

/* Makes blocks of at most `limit` indices: about equal, and a multiple of `granule` if they can
 * be. False if memory runs out. */
bool lam_blocks_cut(lam_blocks *blocks, lam_arena *arena, const lam_axes *axes, int64_t limit,
                    int64_t granule);

/* Whether the offsets in one tensor are 0, step, 2 * step and so on. */
bool lam_blocks_are_regular(const lam_blocks *blocks, int side, int64_t *step);

/* Lists the cache lines that a block of two groups touches in one tensor, in order of address.
 * Gives an empty list if there are more than `most`. False if memory runs out. */
bool lam_blocks_preview(lam_preview *preview, lam_arena *arena, const lam_blocks *outer,
                        const lam_blocks *inner, int side, int element_bytes, int64_t most);

/* Removes the last digit, in base `radix`, from *number and returns it. */
static inline int64_t lam_take_digit(int64_t *number, int64_t radix)
{
    if (radix == 1) return 0;
    int64_t digit = *number;
    *number = digit < radix ? 0 : digit / radix;
    return digit - *number * radix;
}

/* Adds a block's origin in each tensor to `origin`, and returns its size. */
static inline int lam_blocks_locate(const lam_blocks *blocks, int64_t index,
                                    int64_t origin[LAM_SIDES])
{
    int size = blocks->size;
    for (int i = blocks->outer_rank - 1; i >= 0; i--) {
        const lam_axis *axis = &blocks->outer[i];
        int64_t position = lam_take_digit(&index, axis->extent);
        if (i == blocks->outer_rank - 1 && position == axis->extent - 1) size = blocks->short_size;
        for (int side = 0; side < LAM_SIDES; side++) origin[side] += position * axis->stride[side];
    }
    return size;
}

#endif
