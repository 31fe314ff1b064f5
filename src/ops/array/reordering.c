/* Operations that put the entries along an axis in another order. */
#include "ops/axes.h"
#include "ops/primitives.h"
#include "ops/table.h"

static const lam_param_info flip_params[] = {
    {"axis", LAM_PARAM_LIST, {.list = {0}}, "the axes that are reversed; by default, all"},
};

static void relate_flip(lam_relation *r)
{
    lam_relate_same(r);
    if (r->in->rank != LAM_UNKNOWN) lam_read_axes(r->g, lam_attr_at(r->node, 0)->list, r->in);
}

static void expand_flip(lam_graph *g, const lam_node *node, lam_value *results)
{
    const uint64_t flipped = lam_read_axes(g, lam_attr_at(node, 0)->list, node->types);
    lam_view_attrs view = lam_whole_view(node->types);
    for (int axis = 0; axis < view.result.rank; axis++) {
        if (!(flipped >> axis & 1) || view.result.shape[axis] == 0) continue;
        view.start[axis] = view.result.shape[axis] - 1;
        view.step[axis] = -1;
    }
    results[0] = lam_node_view(g, node->inputs[0], &view);
}

const lam_rules lam_op_flip = {
    .about = {"flip", "x, reversed along axes", LAM_INPUTS(1, "x"), .n_outputs = 1,
              LAM_PARAMS(flip_params)},
    .relate = relate_flip,
    .expand = expand_flip,
};

enum { SHIFT, AXIS };
static const lam_param_info roll_params[] = {
    {"shift", LAM_PARAM_LIST, {.list = {0}}, "how many places: for each axis, or one for all"},
    {"axis", LAM_PARAM_LIST, {.list = {0}}, "the axes; by default, that of x flattened"},
};

static void relate_roll(lam_relation *r)
{
    const lam_list shifts = lam_attr_at(r->node, SHIFT)->list;
    const lam_list axes = lam_attr_at(r->node, AXIS)->list;
    lam_relate_same(r);
    if (!axes.items) return;
    if (shifts.count != axes.count && shifts.count != 1 && axes.count != 1)
        lam_graph_fail(r->g, LAM_ERR_ARGUMENT, "shift and axis differ in length: %zu != %zu",
                       shifts.count, axes.count);
    for (size_t i = 0; i < axes.count && r->in->rank != LAM_UNKNOWN; i++)
        lam_read_axis(r->g, axes.items[i], r->in->rank, r->in);
}

/* The last `shift` entries, and then the others. The axis is not empty. */
static lam_value rolled(lam_graph *g, lam_value x, int axis, int64_t shift)
{
    const int64_t extent = lam_value_type(g, x)->shape[axis];
    if (g->status != LAM_OK || shift % extent == 0) return x;
    const int64_t moved = (shift % extent + extent) % extent, others = extent - moved;
    const lam_value pieces[] = {lam_node_slice(g, x, axis, others, moved),
                                lam_node_slice(g, x, axis, 0, others)};
    return lam_node_of(g, &lam_op_concatenate, pieces, 2, &(lam_attr){axis});
}

static void expand_roll(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_list shifts = lam_attr_at(node, SHIFT)->list;
    lam_list axes = lam_attr_at(node, AXIS)->list;
    const lam_type flat = {node->types->dtype, 1, {lam_type_elements(node->types)}};
    const lam_type *type = axes.items ? node->types : &flat;
    static const int64_t only_axis = 0;
    if (!axes.items) axes = (lam_list){&only_axis, 1};

    lam_value x = lam_node_reshape(g, node->inputs[0], type);
    const size_t count = shifts.count == 1 ? axes.count : shifts.count;
    for (size_t i = 0; i < count && flat.shape[0] > 0; i++) {
        const int axis = lam_read_axis(g, axes.items[axes.count == 1 ? 0 : i], type->rank, type);
        x = rolled(g, x, axis, shifts.items[shifts.count == 1 ? 0 : i]);
    }
    results[0] = lam_node_reshape(g, x, node->types);
}

const lam_rules lam_op_roll = {
    .about = {"roll", "x, shifted along axes, with what leaves at one end entering at the other",
              LAM_INPUTS(1, "x"), .n_outputs = 1, LAM_PARAMS(roll_params)},
    .relate = relate_roll,
    .expand = expand_roll,
};
