/* Reorders a nest of loops so that a block of it uses whole cache lines. */
#ifndef LAM_CPU_CONTRACT_LOOPS_H
#define LAM_CPU_CONTRACT_LOOPS_H

#include "core/axes.h"

static inline void lam_axes_append(lam_axes *axes, lam_axis axis)
{
    axes->axis[axes->count++] = axis;
}

/* The axis that steps over `axis` in pieces, the last of which may be short. */
static inline lam_axis lam_axis_of_pieces(lam_axis axis, int64_t piece)
{
    axis.extent = lam_ceil_div(axis.extent, piece);
    for (int side = 0; side < LAM_SIDES; side++) axis.stride[side] *= piece;
    return axis;
}

lam_axis lam_axes_remove(lam_axes *axes, int index);

/* Moves all the axes of `from` to the inner end of `to`. */
void lam_axes_move(lam_axes *to, lam_axes *from);

/* The index of the axis along which a tensor moves least, or -1 if it moves along none. */
int lam_axes_finest(const lam_axes *axes, int side);

/* That axis's absolute stride, or INT64_MAX. */
int64_t lam_axes_finest_stride(const lam_axes *axes, int side);

/* The count of indices, less the axes along which a tensor is broadcast. */
int64_t lam_axes_reach(const lam_axes *axes, int side);

/* Sorts by one tensor's strides, with its broadcast axes outermost, and merges. */
void lam_axes_follow(lam_axes *axes, int side);

/* Serves two tensors that are contiguous along different axes. Innermost goes a piece of the
 * leader's finest axis, of `piece` to 4 * `piece` indices; then the other's finest axis; then the
 * rest, following `heavier`. False, with nothing changed, if no such piece divides the axis. */
bool lam_axes_interleave(lam_axes *axes, int leader, int other, int heavier, int64_t piece);

#endif
