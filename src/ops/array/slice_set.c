/* slice_set, which replaces evenly spaced elements. It is an assembly, and so fuses. */
#include "ops/algebra.h"
#include "ops/array/slices.h"
#include "ops/array/updates.h"
#include "ops/axes.h"
#include "ops/gradients/cotangents.h"
#include "ops/gradients/tangents.h"

enum { AXES, START, STOP, STEP };

static const lam_param_info params[] = {
    {"axes", LAM_PARAM_LIST, {.list = {0}}, "those that are sliced"},
    {"start", LAM_PARAM_LIST, {.list = {0}}, "the first index on each; if negative, from the end"},
    {"stop", LAM_PARAM_LIST, {.list = {0}}, "the index that ends each, likewise"},
    {"step", LAM_PARAM_LIST, {.list = {0}}, "on each; 0 takes the start alone, and drops the axis"},
};

static int64_t item_of(const lam_node *node, int param, size_t i)
{
    return lam_attr_at(node, param)->list.items[i];
}

/* The part of x that is replaced. */
static lam_view_attrs part_of(lam_graph *g, const lam_node *node)
{
    const lam_type *x = lam_value_type(g, node->inputs[0]);
    const lam_list axes = lam_attr_at(node, AXES)->list;
    for (int param = START; param <= STEP; param++)
        if (lam_attr_at(node, param)->list.count != axes.count)
            lam_graph_fail(g, LAM_ERR_ARGUMENT, "%s needs one number for each of the %zu axes",
                           params[param].name, axes.count);
    lam_read_axes(g, axes, x);

    lam_view_attrs part = lam_whole_view(x);
    for (size_t i = 0; i < axes.count && g->status == LAM_OK; i++) {
        const int axis = lam_read_axis(g, axes.items[i], x->rank, x);
        const int64_t start = item_of(node, START, i), step = item_of(node, STEP, i);
        const lam_range range =
            step ? lam_range_of(start, item_of(node, STOP, i), step, x->shape[axis])
                 : (lam_range){lam_read_index(g, start, x, axis), 1};
        part.start[axis] = range.start;
        part.step[axis] = step && range.count < 2 ? 1 : step;
        part.result.shape[axis] = range.count;
    }
    lam_type kept = {.dtype = x->dtype};
    for (int axis = 0; axis < x->rank; axis++) {
        part.axis_of[axis] = part.step[axis] ? kept.rank : -1;
        if (part.step[axis]) kept.shape[kept.rank++] = part.result.shape[axis];
    }
    part.result = kept;
    return part;
}

static lam_status infer(lam_graph *g, const lam_node *node, lam_type *results)
{
    const lam_view_attrs part = part_of(g, node);
    lam_require_values(g, lam_value_type(g, node->inputs[1]), &part.result);
    results[0] = *lam_value_type(g, node->inputs[0]);
    return g->status;
}

/* A short run of updates is one assembly, so that x is copied once. */
static void expand(lam_graph *g, const lam_node *node, lam_value *results)
{
    enum { MOST_PIECES = 64 };
    const lam_type *type = node->types;
    const lam_view_attrs part = part_of(g, node);
    const lam_value values = lam_node_values(g, node->inputs[1], type->dtype);
    const lam_value piece = lam_node_broadcast(g, values, &part.result);
    results[0] = node->inputs[0];
    if (lam_type_elements(&part.result) == 0) return;

    const lam_node *earlier = lam_made_by(g, node->inputs[0], &lam_assemble_primitive);
    if (earlier && earlier->n_inputs >= MOST_PIECES) earlier = NULL;
    const size_t count = earlier ? earlier->n_inputs : 1;
    lam_value *pieces = lam_graph_take_values(g, count + 1);
    lam_view_attrs *views = lam_graph_take(g, count + 1, sizeof *views);
    if (!pieces || !views) return;
    for (size_t i = 0; i < count; i++) {
        pieces[i] = (earlier ? earlier : node)->inputs[i];
        views[i] =
            earlier ? ((const lam_assemble_attrs *)earlier->attrs)->views[i] : lam_whole_view(type);
    }
    pieces[count] = piece;
    views[count] = part;
    results[0] = lam_node_assemble(g, type, count + 1, pieces, views);
}

static lam_value cleared(lam_graph *g, const lam_node *node, lam_value x)
{
    return lam_node_of(g, node->op, (lam_value[]){x, number(g, x, 0)}, 2, node->attrs);
}

/* What is overwritten is left out of x's support. */
static void gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_node *node = b->node;
    const lam_view_attrs part = part_of(g, node);
    const lam_type *type = lam_value_type(g, node->output);
    const lam_type single = lam_single_mask(type);
    const lam_support given = b->supports[0];
    const lam_value used = lam_is_partial(given) ? given.mask : lam_node_fill(g, &single, 1);

    if (lam_wants(b, 0) && g->status == LAM_OK) {
        lam_type spread = *lam_value_type(g, used);
        const lam_list axes = lam_attr_at(node, AXES)->list;
        for (size_t i = 0; i < axes.count; i++) {
            const int axis = lam_read_axis(g, axes.items[i], type->rank, type);
            spread.shape[axis] = type->shape[axis];
        }
        const lam_value kept = cleared(g, node, lam_node_broadcast(g, used, &spread));
        lam_give_within(b, 0, cleared(g, node, b->cotangents[0]),
                        (lam_support){kept, .is_selected = true});
    }
    if (!lam_wants(b, 1)) return;
    lam_value cotangent = lam_node_view(g, b->cotangents[0], &part);
    lam_value mask = lam_node_view(g, lam_node_broadcast(g, used, type), &part);
    for (int rank = part.result.rank; rank < lam_value_type(g, node->inputs[1])->rank; rank++) {
        cotangent = lam_node_new_axis(g, cotangent, 0);
        mask = lam_node_new_axis(g, mask, 0);
    }
    lam_give_within(b, 1, cotangent,
                    lam_with_mask(g, (lam_support){.is_selected = given.is_selected}, mask));
}

const lam_rules lam_op_slice_set = {
    .about = {"slice_set", "x, with the values in place of a slice of it",
              LAM_INPUTS(2, "x", "values"), .n_outputs = 1, LAM_PARAMS(params)},
    .batch = lam_batch_slice_set,
    .infer = infer,
    .relate = lam_relate_same,
    .expand = expand,
    .gradient = gradient,
    .tangent = lam_linear_tangent,
    .inputs_apart = true,
};
