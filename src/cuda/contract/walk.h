/* Nests of axes as kernels are given them: see device/axes.cuh. */
#ifndef LAM_CUDA_CONTRACT_WALK_H
#define LAM_CUDA_CONTRACT_WALK_H

#include "cuda/codegen/contract.h"

enum { LAM_MOST_WALKED = 2 * LAM_COUNT(((lam_axes *)NULL)->axis) + 8 };

typedef struct lam_walked_axis {
    lam_axis axis;
    uint32_t reciprocal, shift; /* divide a position below 2^31 by the extent */
} lam_walked_axis;

typedef struct lam_nest {
    int64_t size;
    int32_t first, rank;
} lam_nest;

/* It ends a kernel's arguments on the host. A launch reads only as many of the axes as the kernel
 * declares; the rest is for choosing that kernel. */
typedef struct lam_walk {
    lam_walked_axis axes[LAM_MOST_WALKED];
    int count;
    int64_t reach[LAM_SIDES]; /* how far the offsets go, either way */
    int64_t longest;          /* the most positions that a nest has */
} lam_walk;

lam_nest lam_walk_add(lam_walk *walk, const lam_axes *axes);

/* Once all nests have been added. */
lam_walk_form lam_walk_form_of(const lam_walk *walk, const lam_dtype dtype[LAM_SIDES]);

/* The axis with the shortest stride, but for 0, in one tensor; or -1. */
static inline int lam_fastest_axis(const lam_axes *axes, int side)
{
    int fastest = -1;
    for (int i = 0; i < axes->count; i++) {
        const int64_t stride = lam_abs(axes->axis[i].stride[side]);
        if (stride && (fastest < 0 || stride <= lam_abs(axes->axis[fastest].stride[side])))
            fastest = i;
    }
    return fastest;
}

/* That axis's stride, without its sign; or INT64_MAX. */
static inline int64_t lam_least_stride(const lam_axes *axes, int side)
{
    const int fastest = lam_fastest_axis(axes, side);
    return fastest < 0 ? INT64_MAX : lam_abs(axes->axis[fastest].stride[side]);
}

#endif
