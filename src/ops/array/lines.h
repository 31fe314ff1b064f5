/* Work on lines of any length and any dtype, composed of the primitives that take short lines of
 * floats. A plan grows only with the logarithm of the length, or for a sort with its square. */
#ifndef LAM_OPS_ARRAY_LINES_H
#define LAM_OPS_ARRAY_LINES_H

#include <float.h>

#include "ops/primitives/lines.h"

/* ---- blocks.c. x is not empty, and is not in half precision. ---- */

/* Combines the entries along those axes, which stay with extent 1. `function` is LAM_FN_MAXIMUM or
 * LAM_FN_MINIMUM; or, unless x is a float, LAM_FN_MULTIPLY. Do not take its gradient. */
lam_value lam_fold_lines(lam_graph *g, lam_function function, lam_value x, uint64_t axes);

/* The running sums or products along the axis, for LAM_FN_ADD or LAM_FN_MULTIPLY. */
lam_value lam_run_along_lines(lam_graph *g, lam_function function, lam_value x, int axis);

/* ---- network.c ---- */

/* Sorts along the last axis by the keys and then by the tags, which have one type, a float's. It
 * has no gradient. */
lam_picked lam_sort_lines(lam_graph *g, lam_value keys, lam_value tags);

/* ---- lines.c ---- */

/* x, with those axes moved to the end and merged into one in row-major order. */
lam_value lam_node_lines(lam_graph *g, lam_value x, uint64_t axes);

/* The inverse of lam_node_lines, for a result of that type. */
lam_value lam_node_from_lines(lam_graph *g, lam_value lines, const lam_type *type, uint64_t axes);

/* The last axis of a value. */
static inline int lam_last_axis(const lam_graph *g, lam_value x)
{
    return (int)lam_max(lam_value_type(g, x)->rank - 1, 0);
}

/* The float that can count so far, if possible `dtype`. */
static inline lam_dtype lam_counting_dtype(lam_dtype dtype, int64_t count)
{
    return dtype == LAM_FLOAT32 && count <= 1 << FLT_MANT_DIG ? LAM_FLOAT32 : LAM_FLOAT64;
}

#endif
