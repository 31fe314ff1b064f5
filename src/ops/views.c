/* The common views, spelled as the one view primitive. */
#include "core/arith.h"
#include "ops/primitives.h"

/* The view that changes nothing, for the others to start from. */
static lam_view_attrs identity(const lam_graph *g, lam_value x)
{
    lam_view_attrs view = {.result = *lam_value_type(g, x)};
    for (int axis = 0; axis < view.result.rank; axis++) view.axis_of[axis] = axis;
    return view;
}

lam_value lam_node_relabel(lam_graph *g, lam_value x, const lam_term *from, const lam_term *to,
                           const lam_type *result)
{
    lam_view_attrs view = {.result = *result};
    view.result.dtype = lam_value_type(g, x)->dtype;
    for (int axis = 0; axis < from->rank; axis++)
        view.axis_of[axis] = lam_term_find(to, from->label[axis]);
    return lam_node_view(g, x, &view);
}

lam_value lam_node_transpose(lam_graph *g, lam_value x, bool when)
{
    if (!when || g->status != LAM_OK) return x;
    lam_view_attrs view = identity(g, x);
    int last = view.result.rank - 1;
    view.axis_of[last] = last - 1;
    view.axis_of[last - 1] = last;
    view.result.shape[last] = lam_value_type(g, x)->shape[last - 1];
    view.result.shape[last - 1] = lam_value_type(g, x)->shape[last];
    return lam_node_view(g, x, &view);
}

lam_value lam_node_diagonal(lam_graph *g, lam_value x, int64_t offset)
{
    if (g->status != LAM_OK) return LAM_NO_VALUE;
    lam_view_attrs view = identity(g, x);
    int last = --view.result.rank;
    view.axis_of[last] = last - 1;
    view.start[offset < 0 ? last - 1 : last] = lam_abs(offset);
    view.result.shape[last - 1] -= lam_abs(offset);
    return lam_node_view(g, x, &view);
}

lam_value lam_node_broadcast_batch(lam_graph *g, lam_value x, const lam_type *batch)
{
    if (g->status != LAM_OK) return LAM_NO_VALUE;
    const lam_type *type = lam_value_type(g, x);
    lam_view_attrs view = {.result = *batch};
    view.result.dtype = type->dtype;
    view.result.shape[view.result.rank++] = type->shape[type->rank - 2];
    view.result.shape[view.result.rank++] = type->shape[type->rank - 1];
    for (int axis = 0; axis < type->rank; axis++)
        view.axis_of[axis] = axis + view.result.rank - type->rank;
    return lam_node_view(g, x, &view);
}

lam_value lam_node_to_column(lam_graph *g, lam_value x)
{
    if (g->status != LAM_OK) return LAM_NO_VALUE;
    lam_view_attrs view = identity(g, x);
    view.result.shape[view.result.rank++] = 1;
    return lam_node_view(g, x, &view);
}

lam_value lam_node_from_column(lam_graph *g, lam_value x)
{
    if (g->status != LAM_OK) return LAM_NO_VALUE;
    lam_view_attrs view = identity(g, x);
    view.axis_of[--view.result.rank] = -1;
    return lam_node_view(g, x, &view);
}
