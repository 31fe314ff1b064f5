/* Between a tensor and its lines. */
#include "ops/array/lines.h"

/* The axes in order, but with those ones last. */
static lam_term moved_last(int rank, uint64_t axes)
{
    lam_term order = {0};
    for (uint64_t is_listed = 0; is_listed < 2; is_listed++)
        for (int axis = 0; axis < rank; axis++)
            if ((axes >> axis & 1) == is_listed) order.label[order.rank++] = axis;
    return order;
}

static lam_type in_order(const lam_type *type, const lam_term *order)
{
    lam_type moved = {type->dtype, type->rank, {0}};
    for (int axis = 0; axis < type->rank; axis++)
        moved.shape[axis] = type->shape[order->label[axis]];
    return moved;
}

lam_value lam_node_lines(lam_graph *g, lam_value x, uint64_t axes)
{
    if (axes == 0) return lam_node_new_axis(g, x, -1);
    const lam_type *type = lam_value_type(g, x);
    const lam_term plain = lam_plain_term(type->rank), order = moved_last(type->rank, axes);
    lam_type lines = in_order(type, &order);
    x = lam_node_relabel(g, x, &plain, &order, &lines);
    if (__builtin_popcountll(axes) == 1 || g->status != LAM_OK) return x;
    for (uint64_t left = axes & (axes - 1); left; left &= left - 1, lines.rank--)
        lines.shape[lines.rank - 2] *= lines.shape[lines.rank - 1];
    return lam_node_reshape(g, x, &lines);
}

lam_value lam_node_from_lines(lam_graph *g, lam_value lines, const lam_type *type, uint64_t axes)
{
    const lam_term plain = lam_plain_term(type->rank), order = moved_last(type->rank, axes);
    const lam_type moved = in_order(type, &order);
    return lam_node_relabel(g, lam_node_reshape(g, lines, &moved), &order, &plain, type);
}
