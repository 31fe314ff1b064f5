/* Python's slices and integer indices, along one axis. */
#ifndef LAM_OPS_ARRAY_SLICES_H
#define LAM_OPS_ARRAY_SLICES_H

#include <inttypes.h>

#include "core/arith.h"
#include "graph/relation.h"

/* An empty one starts at 0. */
typedef struct lam_range {
    int64_t start, count;
} lam_range;

static inline int64_t lam_clamped_bound(int64_t index, int64_t extent, bool backward)
{
    return lam_min(lam_max(index < 0 ? index + extent : index, -backward), extent - backward);
}

/* The step is not 0. */
static inline lam_range lam_range_of(int64_t start, int64_t stop, int64_t step, int64_t extent)
{
    start = lam_clamped_bound(start, extent, step < 0);
    const int64_t span = lam_clamped_bound(stop, extent, step < 0) - start;
    if (step < 0 ? span >= 0 : span <= 0) return (lam_range){0, 0};
    return (lam_range){start, (span + (step < 0 ? 1 : -1)) / step + 1};
}

/* Counted from the start of that axis. One out of range fails the graph, and gives 0. */
static inline int64_t lam_read_index(lam_graph *g, int64_t index, const lam_type *x, int axis)
{
    const int64_t extent = x->shape[axis];
    if (index >= -extent && index < extent) return index < 0 ? index + extent : index;
    lam_graph_fail(g, LAM_ERR_INDEX, "index %" PRId64 " is out of range on axis %d of %s", index,
                   axis, lam_type_phrase(x).text);
    return 0;
}

#endif
