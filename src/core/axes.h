/* A nest of loops that walks up to three tensors at once. */
#ifndef LAM_CORE_AXES_H
#define LAM_CORE_AXES_H

#include <stdbool.h>

#include "core/arith.h"
#include "lamina/tensor.h"

/* The tensors of a contraction, c = a b. A copy goes from LAM_A to LAM_C. */
enum { LAM_A, LAM_B, LAM_C, LAM_SIDES };

typedef struct lam_axis {
    int64_t extent;
    int64_t stride[LAM_SIDES]; /* in each tensor's own elements; 0 where it lacks the axis */
} lam_axis;

/* Outermost first. The spare room is for back ends, which may divide an axis or add one. */
typedef struct lam_axes {
    int count;
    lam_axis axis[LAM_MAX_RANK + 4];
} lam_axes;

static inline int64_t lam_axes_size(const lam_axes *axes)
{
    int64_t size = 1;
    for (int i = 0; i < axes->count; i++) size *= axes->axis[i].extent;
    return size;
}

/* The innermost axis; one of extent 1 if there is none. */
static inline lam_axis lam_axes_inner(const lam_axes *axes)
{
    return axes->count ? axes->axis[axes->count - 1] : (lam_axis){.extent = 1};
}

/* Orders the axes by their strides in one tensor, widest first. Ties keep their order. */
static inline void lam_axes_sort(lam_axes *axes, int side)
{
    for (int i = 1; i < axes->count; i++) {
        lam_axis moving = axes->axis[i];
        int j = i;
        for (; j && lam_abs(axes->axis[j - 1].stride[side]) < lam_abs(moving.stride[side]); j--)
            axes->axis[j] = axes->axis[j - 1];
        axes->axis[j] = moving;
    }
}

/* Drops axes of extent 1, and joins neighbours that every tensor walks as one. */
static inline void lam_axes_merge(lam_axes *axes)
{
    int kept = 0;
    for (int i = 0; i < axes->count; i++) {
        lam_axis inner = axes->axis[i];
        if (inner.extent == 1) continue;
        bool joins = kept > 0;
        for (int side = 0; joins && side < LAM_SIDES; side++)
            joins = axes->axis[kept - 1].stride[side] == inner.stride[side] * inner.extent;
        if (joins) inner.extent *= axes->axis[--kept].extent;
        axes->axis[kept++] = inner;
    }
    axes->count = kept;
}

#endif
