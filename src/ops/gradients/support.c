/* Builds the masks that say which entries of a cotangent are used. */
#include "ops/gradients/support.h"

#include "ops/algebra.h"

lam_type lam_single_mask(const lam_type *cotangent)
{
    lam_type single = {lam_mask_dtype(cotangent->dtype), cotangent->rank, {0}};
    for (int axis = 0; axis < single.rank; axis++) single.shape[axis] = 1;
    return single;
}

lam_support lam_nowhere(lam_graph *g, const lam_type *type)
{
    const lam_type single = lam_single_mask(type);
    return (lam_support){lam_node_fill(g, &single, 0), .is_selected = true};
}

lam_support lam_with_mask(lam_graph *g, lam_support support, lam_value mask)
{
    double number;
    if (mask == LAM_NO_VALUE || (lam_is_number(g, mask, &number) && number != 0))
        return lam_everywhere;
    lam_view_attrs once = lam_whole_view(lam_value_type(g, mask));
    for (int axis = 0; axis < once.result.rank; axis++)
        if (once.result.shape[axis] > 1 && lam_repeats_along(g, mask, axis))
            once.result.shape[axis] = 1;
    if (support.is_inhabited && lam_type_elements(&once.result) == 1) return lam_everywhere;
    support.mask = lam_node_view(g, mask, &once);
    return support;
}

lam_support lam_narrowed(lam_graph *g, lam_support support, lam_value condition, bool selects)
{
    const lam_support own = lam_with_mask(g, (lam_support){0}, condition);
    if (!lam_is_partial(own)) return support;
    const lam_value both[] = {own.mask, lam_is_partial(support) ? support.mask : own.mask};
    const lam_value inside = combine(g, LAM_FN_AND, both[0], both[1]);
    return (lam_support){lam_node_convert(g, inside, lam_value_type(g, condition)->dtype),
                         .is_selected = selects || support.is_selected};
}

lam_support lam_union(lam_graph *g, lam_support a, lam_support b)
{
    if (!lam_is_partial(a) || !lam_is_partial(b)) return lam_everywhere;
    return (lam_support){a.mask == b.mask ? a.mask : plus(g, a.mask, b.mask),
                         a.is_inhabited || b.is_inhabited, a.is_selected || b.is_selected};
}

lam_support lam_support_relabelled(lam_graph *g, lam_support support, const lam_term *from,
                                   const lam_term *to)
{
    if (!lam_is_partial(support)) return support;
    const lam_type *type = lam_value_type(g, support.mask);
    lam_type summed = *type, result = {type->dtype, to->rank, {0}};
    for (int axis = 0; axis < from->rank; axis++)
        if (lam_term_find(to, from->label[axis]) < 0) summed.shape[axis] = 1;
    for (int axis = 0; axis < to->rank; axis++) {
        const int own = lam_term_find(from, to->label[axis]);
        const bool is_first = lam_term_find(to, to->label[axis]) == axis;
        result.shape[axis] = own >= 0 && is_first ? type->shape[own] : 1;
    }
    if (support.is_inhabited && lam_type_elements(&result) == 1) return lam_everywhere;
    const lam_value mask = lam_node_sum_to(g, support.mask, &summed);
    return lam_with_mask(g, support, lam_node_relabel(g, mask, from, to, &result));
}

lam_support lam_support_summed_to(lam_graph *g, lam_support support, const lam_type *type)
{
    const lam_term from = lam_plain_term(lam_value_type(g, support.mask)->rank);
    lam_term to = {.rank = type->rank};
    for (int axis = 0; axis < type->rank; axis++)
        to.label[axis] = type->shape[axis] == 1 ? -1 : axis + from.rank - type->rank;
    return lam_support_relabelled(g, support, &from, &to);
}

lam_value lam_mask_as(lam_graph *g, lam_support support, const lam_type *type)
{
    return lam_is_partial(support) ? lam_node_fit(g, support.mask, type)
                                   : lam_node_fill(g, type, 1);
}

lam_value lam_confined(lam_graph *g, lam_support support, lam_value x)
{
    if (!lam_is_partial(support) || x == LAM_NO_VALUE) return x;
    return where(g, support.mask, x, number(g, x, 0));
}
