/* The values that an update writes. */
#include "ops/array/updates.h"

#include "graph/relation.h"
#include "ops/primitives.h"
#include "ops/weak.h"

void lam_require_values(lam_graph *g, const lam_type *values, const lam_type *part)
{
    if (!lam_is_exact(values->dtype) &&
        lam_facts(values->dtype)->kind > lam_facts(part->dtype)->kind)
        lam_graph_fail(g, LAM_ERR_DTYPE, "x is %s, which cannot hold %s values; use astype first",
                       lam_dtype_name(part->dtype), lam_dtype_name(values->dtype));
    for (int back = 1; back <= values->rank; back++) {
        const int64_t extent = values->shape[values->rank - back];
        if (extent != 1 && (back > part->rank || extent != part->shape[part->rank - back]))
            lam_graph_fail(g, LAM_ERR_SHAPE, "the values are %s, but the part of x to update is %s",
                           lam_shape_phrase(values->rank, values->shape).text,
                           lam_shape_phrase(part->rank, part->shape).text);
    }
}

/* An array of integers wraps, as in NumPy. A single one must fit. */
lam_value lam_node_values(lam_graph *g, lam_value values, lam_dtype dtype)
{
    const lam_type *type = lam_value_type(g, values);
    if (type->rank == 0) return lam_node_narrow(g, values, dtype);
    for (int axis = 0; axis < type->rank && type->shape[axis] == 1; axis++)
        values = lam_node_select(g, values, 0, 0);
    return lam_node_convert(g, values, dtype);
}
