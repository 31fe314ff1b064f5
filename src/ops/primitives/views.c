/* The view primitive, and the common views. */
#include <string.h>

#include "core/arith.h"
#include "ops/gradients/cotangents.h"
#include "ops/gradients/tangents.h"
#include "ops/primitives.h"

lam_view_attrs lam_whole_view(const lam_type *type)
{
    lam_view_attrs view = {.result = *type};
    for (int axis = 0; axis < type->rank; axis++) view.axis_of[axis] = axis, view.step[axis] = 1;
    return view;
}

bool lam_view_runs_along(const lam_view_attrs *view, const lam_type *input, int axis)
{
    for (int own = 0; own < input->rank; own++)
        if (view->axis_of[own] == axis && input->shape[own] != 1) return true;
    return false;
}

bool lam_view_permutes(const lam_view_attrs *view, const lam_type *input)
{
    uint64_t taken = 0;
    for (int axis = 0; axis < input->rank; axis++) {
        const int along = view->axis_of[axis];
        if (input->shape[axis] == 1) continue;
        if (along < 0 || taken >> along & 1 || view->step[axis] != 1 ||
            view->result.shape[along] != input->shape[axis])
            return false;
        taken |= (uint64_t)1 << along;
    }
    for (int axis = 0; axis < view->result.rank; axis++)
        if (!(taken >> axis & 1) && view->result.shape[axis] != 1) return false;
    return true;
}

void lam_find_reach(const lam_view_attrs *view, int axis, int64_t reach[2])
{
    const int along = view->axis_of[axis];
    const int64_t span = along < 0 ? 0 : (view->result.shape[along] - 1) * view->step[axis];
    reach[0] = view->start[axis] + lam_min(span, 0);
    reach[1] = view->start[axis] + lam_max(span, 0);
}

bool lam_views_lie_apart(const lam_view_attrs *a, const lam_view_attrs *b, int rank)
{
    for (int axis = 0; axis < rank; axis++) {
        int64_t of_a[2], of_b[2];
        lam_find_reach(a, axis, of_a);
        lam_find_reach(b, axis, of_b);
        if (of_a[1] < of_b[0] || of_b[1] < of_a[0]) return true;
    }
    return false;
}

/* Sums what was broadcast, and puts the rest back where it came from. */
static void view_gradient(lam_backward *b)
{
    lam_view_attrs view = *(const lam_view_attrs *)b->node->attrs;
    const lam_type *input = lam_value_type(b->g, b->node->inputs[0]);
    for (int axis = 0; axis < view.result.rank; axis++)
        if (!lam_view_runs_along(&view, input, axis)) view.result.shape[axis] = 1;
    lam_value summed = lam_node_sum_to(b->g, b->cotangents[0], &view.result);
    if (!lam_view_permutes(&view, input)) {
        lam_give_part(b, summed, lam_support_summed_to(b->g, b->supports[0], &view.result), &view);
        return;
    }
    const lam_term from = lam_plain_term(view.result.rank);
    lam_term to = {.rank = input->rank};
    for (int axis = 0; axis < input->rank; axis++) to.label[axis] = view.axis_of[axis];
    lam_give_within(b, 0, lam_node_embed(b->g, summed, input, &view),
                    lam_support_relabelled(b->g, b->supports[0], &from, &to));
}

static void view_tangent(lam_forward *f)
{
    lam_add_tangent(f, 0, lam_node_sparse_view(f->g, lam_tangent(f, 0), f->node->attrs));
}

static const lam_field fields[] = {
    {LAM_FIELD("result", lam_view_attrs, result)},
    {LAM_BY_AXIS("axis_of", lam_view_attrs, axis_of[0], LAM_AXES_OF_FIRST_INPUT)},
    {LAM_BY_AXIS("start", lam_view_attrs, start[0], LAM_AXES_OF_FIRST_INPUT)},
    {LAM_BY_AXIS("step", lam_view_attrs, step[0], LAM_AXES_OF_FIRST_INPUT)},
};

const lam_rules lam_view_primitive = {
    .about = {.name = "view", .n_outputs = 1},
    .batch = lam_batch_view,
    .infer = lam_infer_stated,
    .gradient = view_gradient,
    .tangent = view_tangent,
    .print = lam_print_view,
    LAM_SCHEMA(lam_view_attrs, fields),
    .moves_entries = true,
};

/* The view `outer` of the view `inner` of a tensor of that type, in canonical form. */
static lam_view_attrs compose(const lam_view_attrs *outer, const lam_view_attrs *inner,
                              const lam_type *input)
{
    lam_view_attrs view = {.result = lam_tidy_type(&outer->result, input->dtype)};
    for (int axis = 0; axis < input->rank; axis++) {
        const int middle = inner->axis_of[axis];
        view.axis_of[axis] = -1;
        if (input->shape[axis] == 1) continue;
        view.start[axis] = inner->start[axis];
        if (middle < 0 || inner->result.shape[middle] == 1) continue;
        view.start[axis] += inner->step[axis] * outer->start[middle];
        const int along = outer->axis_of[middle];
        if (along < 0 || view.result.shape[along] == 1) continue;
        view.axis_of[axis] = along;
        view.step[axis] = view.result.shape[along] ? inner->step[axis] * outer->step[middle] : 1;
    }
    return view;
}

static bool is_whole(const lam_view_attrs *view, const lam_type *input)
{
    for (int axis = 0; axis < input->rank; axis++)
        if (input->shape[axis] != 1 && (view->axis_of[axis] != axis || view->step[axis] != 1))
            return false;
    return lam_same_shape(&view->result, input);
}

lam_value lam_node_view(lam_graph *g, lam_value x, const lam_view_attrs *view)
{
    if (g->status != LAM_OK) return LAM_NO_VALUE;
    const lam_node *source = lam_made_by(g, x, &lam_view_primitive);
    if (source) x = source->inputs[0];
    const lam_type *input = lam_value_type(g, x);
    const lam_view_attrs inner =
        source ? *(const lam_view_attrs *)source->attrs : lam_whole_view(input);
    const lam_view_attrs both = compose(view, &inner, input);

    double number;
    if (is_whole(&both, input)) return x;
    if (lam_is_number(g, x, &number)) return lam_node_fill(g, &both.result, number);
    return lam_node_of(g, &lam_view_primitive, &x, 1, &both);
}

lam_value lam_node_relabel(lam_graph *g, lam_value x, const lam_term *from, const lam_term *to,
                           const lam_type *result)
{
    lam_view_attrs view = lam_whole_view(lam_value_type(g, x));
    view.result = *result;
    for (int axis = 0; axis < from->rank; axis++)
        view.axis_of[axis] = lam_term_find(to, from->label[axis]);
    return lam_node_view(g, x, &view);
}

lam_value lam_node_transpose(lam_graph *g, lam_value x, bool when)
{
    if (!when || g->status != LAM_OK) return x;
    const lam_type *type = lam_value_type(g, x);
    lam_view_attrs view = lam_whole_view(type);
    int last = type->rank - 1;
    view.axis_of[last] = last - 1;
    view.axis_of[last - 1] = last;
    view.result.shape[last] = type->shape[last - 1];
    view.result.shape[last - 1] = type->shape[last];
    return lam_node_view(g, x, &view);
}

lam_value lam_node_diagonal(lam_graph *g, lam_value x, int64_t offset)
{
    if (g->status != LAM_OK) return LAM_NO_VALUE;
    lam_view_attrs view = lam_whole_view(lam_value_type(g, x));
    int last = --view.result.rank;
    view.axis_of[last] = last - 1;
    view.start[offset < 0 ? last - 1 : last] = lam_abs(offset);
    view.result.shape[last - 1] -= lam_abs(offset);
    return lam_node_view(g, x, &view);
}

lam_value lam_node_broadcast(lam_graph *g, lam_value x, const lam_type *like)
{
    const lam_type *type = lam_value_type(g, x);
    if (lam_same_shape(type, like)) return x;
    lam_view_attrs view = lam_whole_view(type);
    view.result = *like;
    for (int axis = 0; axis < type->rank; axis++) view.axis_of[axis] += like->rank - type->rank;
    return lam_node_view(g, x, &view);
}

lam_value lam_node_broadcast_batch(lam_graph *g, lam_value x, const lam_type *batch)
{
    if (g->status != LAM_OK) return LAM_NO_VALUE;
    const lam_type *type = lam_value_type(g, x);
    lam_type like = *batch;
    like.shape[like.rank++] = type->shape[type->rank - 2];
    like.shape[like.rank++] = type->shape[type->rank - 1];
    return lam_node_broadcast(g, x, &like);
}

lam_value lam_node_slice(lam_graph *g, lam_value x, int axis, int64_t start, int64_t count)
{
    if (g->status != LAM_OK) return LAM_NO_VALUE;
    lam_view_attrs view = lam_whole_view(lam_value_type(g, x));
    if (axis < 0) axis += view.result.rank;
    view.start[axis] = count ? start : 0;
    view.result.shape[axis] = count;
    return lam_node_view(g, x, &view);
}

lam_value lam_node_new_axis(lam_graph *g, lam_value x, int axis)
{
    const lam_type *type = lam_value_type(g, x);
    if (type->rank == LAM_MAX_RANK)
        lam_graph_fail(g, LAM_ERR_LIMIT, "an intermediate has rank %d; the limit is %d",
                       type->rank + 1, LAM_MAX_RANK);
    if (g->status != LAM_OK) return LAM_NO_VALUE;
    lam_view_attrs view = lam_whole_view(type);
    view.result.rank++;
    if (axis < 0) axis += view.result.rank;
    view.result.shape[axis] = 1;
    for (; axis < type->rank; axis++) view.result.shape[++view.axis_of[axis]] = type->shape[axis];
    return lam_node_view(g, x, &view);
}

lam_value lam_node_select(lam_graph *g, lam_value x, int axis, int64_t index)
{
    if (g->status != LAM_OK) return LAM_NO_VALUE;
    const lam_type *type = lam_value_type(g, x);
    lam_view_attrs view = lam_whole_view(type);
    if (axis < 0) axis += type->rank;
    view.result.rank--;
    view.axis_of[axis] = -1;
    view.start[axis] = index;
    while (++axis < type->rank) view.result.shape[--view.axis_of[axis]] = type->shape[axis];
    return lam_node_view(g, x, &view);
}

lam_value lam_node_move_axis(lam_graph *g, lam_value x, int from, int to)
{
    if (from == to || g->status != LAM_OK) return x;
    const lam_type *type = lam_value_type(g, x);
    lam_view_attrs view = lam_whole_view(type);
    for (int axis = 0; axis < type->rank; axis++) {
        const int without = axis - (axis > from);
        view.axis_of[axis] = axis == from ? to : without + (without >= to);
        view.result.shape[view.axis_of[axis]] = type->shape[axis];
    }
    return lam_node_view(g, x, &view);
}
