/* Operations that pick evenly spaced elements. */
#include "ops/array/slices.h"
#include "ops/axes.h"
#include "ops/primitives.h"
#include "ops/table.h"

enum { AXIS, START, STOP, STEP, INDEX = START };

static const lam_param_info slice_params[] = {
    {LAM_AXIS(0, "the axis that is sliced")},
    {"start", LAM_PARAM_INTEGER, {.integer = 0}, "the first index; if negative, from the end"},
    {"stop", LAM_PARAM_INTEGER, {.integer = INT64_MAX}, "the index that ends it, likewise"},
    {"step", LAM_PARAM_INTEGER, {.integer = 1}, "between indices; it may be negative"},
};

static lam_range range_of(const lam_node *node, int64_t extent)
{
    return lam_range_of(lam_attr_at(node, START)->integer, lam_attr_at(node, STOP)->integer,
                        lam_attr_at(node, STEP)->integer, extent);
}

static void relate_slice(lam_relation *r)
{
    if (lam_attr_at(r->node, STEP)->integer == 0)
        lam_graph_fail(r->g, LAM_ERR_ARGUMENT, "the step is 0");
    if (!lam_relate_ranks(r, 0)) return;
    const int sliced = lam_axis_param(r->g, r->node, r->in->rank);
    for (int axis = 0; axis < r->in->rank; axis++) {
        if (axis != sliced)
            lam_relate_axes(r, r->in, axis, r->out, axis);
        else if (r->in->shape[axis] != LAM_UNKNOWN)
            lam_relate_extent(r, r->out, axis, range_of(r->node, r->in->shape[axis]).count, r->in);
    }
}

static void expand_slice(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_view_attrs view = lam_whole_view(lam_value_type(g, node->inputs[0]));
    const int axis = lam_axis_param(g, node, view.result.rank);
    view.start[axis] = range_of(node, view.result.shape[axis]).start;
    view.step[axis] = lam_attr_at(node, STEP)->integer;
    view.result = *node->types;
    results[0] = lam_node_view(g, node->inputs[0], &view);
}

const lam_rules lam_op_slice = {
    .about = {"slice", "x[start:stop:step] along an axis", LAM_INPUTS(1, "x"), .n_outputs = 1,
              LAM_PARAMS(slice_params)},
    .relate = relate_slice,
    .expand = expand_slice,
};

static const lam_param_info select_params[] = {
    {LAM_AXIS(0, "the axis that goes")},
    {"index", LAM_PARAM_INTEGER, {.integer = 0}, "along it; if negative, from the end"},
};

static void relate_select(lam_relation *r)
{
    if (!lam_relate_ranks(r, -1)) return;
    const int axis = lam_axis_param(r->g, r->node, r->in->rank);
    if (r->g->status == LAM_OK && r->in->shape[axis] != LAM_UNKNOWN)
        lam_read_index(r->g, lam_attr_at(r->node, INDEX)->integer, r->in, axis);
    lam_relate_around(r, r->in, axis, r->out);
}

static void expand_select(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_type *x = lam_value_type(g, node->inputs[0]);
    const int axis = lam_axis_param(g, node, x->rank);
    const int64_t index = lam_read_index(g, lam_attr_at(node, INDEX)->integer, x, axis);
    results[0] = lam_node_select(g, node->inputs[0], axis, index);
}

const lam_rules lam_op_select = {
    .about = {"select", "x[index] along an axis", LAM_INPUTS(1, "x"), .n_outputs = 1,
              LAM_PARAMS(select_params)},
    .relate = relate_select,
    .expand = expand_select,
};

static const lam_param_info diagonal_params[] = {
    {"offset", LAM_PARAM_INTEGER, {.integer = 0}, "column less row"},
    {"axis1", LAM_PARAM_INTEGER, {.integer = 0}, "the axis of the rows"},
    {"axis2", LAM_PARAM_INTEGER, {.integer = 1}, "the axis of the columns"},
};

/* The diagonal's extent is LAM_UNKNOWN if one of its two is. */
static lam_view_attrs diagonal_view(lam_graph *g, const lam_node *node, const lam_type *x)
{
    const int64_t offset = lam_max(lam_attr_at(node, 0)->integer, -INT64_MAX);
    const int rows = lam_read_axis(g, lam_attr_at(node, 1)->integer, x->rank, x);
    const int cols = lam_read_axis(g, lam_attr_at(node, 2)->integer, x->rank, x);
    if (rows == cols) lam_graph_fail(g, LAM_ERR_ARGUMENT, "axis1 and axis2 are the same");

    lam_view_attrs view = lam_whole_view(x);
    view.result.rank = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        if (axis == rows || axis == cols) continue;
        view.result.shape[view.result.rank] = x->shape[axis];
        view.axis_of[axis] = view.result.rank++;
    }
    int64_t length =
        lam_min(x->shape[rows] - lam_max(-offset, 0), x->shape[cols] - lam_max(offset, 0));
    if (length > 0) view.start[offset < 0 ? rows : cols] = lam_abs(offset);
    view.result.shape[view.result.rank] =
        lam_min(x->shape[rows], x->shape[cols]) == LAM_UNKNOWN ? LAM_UNKNOWN : lam_max(length, 0);
    view.axis_of[rows] = view.axis_of[cols] = view.result.rank++;
    return view;
}

static void relate_diagonal(lam_relation *r)
{
    if (!lam_relate_ranks(r, -1)) return;
    const lam_view_attrs view = diagonal_view(r->g, r->node, r->in);
    const int last = r->out->rank - 1;
    if (r->g->status != LAM_OK) return;
    for (int axis = 0; axis < r->in->rank; axis++)
        if (view.axis_of[axis] != last) lam_relate_axes(r, r->in, axis, r->out, view.axis_of[axis]);
    lam_relate_extent(r, r->out, last, view.result.shape[last], r->in);
}

static void expand_diagonal(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_view_attrs view = diagonal_view(g, node, lam_value_type(g, node->inputs[0]));
    results[0] = lam_node_view(g, node->inputs[0], &view);
}

const lam_rules lam_op_diagonal = {
    .about = {"diagonal", "a diagonal of two axes, as a new last one", LAM_INPUTS(1, "x"),
              .n_outputs = 1, LAM_PARAMS(diagonal_params)},
    .relate = relate_diagonal,
    .expand = expand_diagonal,
};
