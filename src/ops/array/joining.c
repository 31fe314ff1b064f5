/* Operations that join tensors along an axis. */
#include "lamina/products.h"
#include "ops/axes.h"
#include "ops/primitives.h"
#include "ops/table.h"

static const lam_param_info join_params[] = {{LAM_AXIS(0, "of the result, along which they lie")}};

/* The pieces' extents add up to the result's, so any one of them follows from the rest. */
static void relate_total(lam_relation *r, int axis)
{
    lam_type *open = NULL;
    int64_t total = 0;
    for (lam_type *x = r->in; x < r->out; x++) {
        if (x->shape[axis] == LAM_UNKNOWN && open) return;
        if (x->shape[axis] == LAM_UNKNOWN)
            open = x;
        else
            total = lam_min(total + x->shape[axis], LAM_MAX_BYTES);
    }
    if (!open)
        lam_relate_extent(r, r->out, axis, total, r->in);
    else if (r->out->shape[axis] >= total)
        open->shape[axis] = r->out->shape[axis] - total;
    else if (r->out->shape[axis] != LAM_UNKNOWN)
        lam_relate_conflict(r, open, r->out);
}

/* A row's `detail` says whether it joins along a new axis. */
static bool has_new_axis(const lam_node *node)
{
    return *(const bool *)node->op->detail;
}

static void relate_join(lam_relation *r)
{
    const bool stacks = has_new_axis(r->node);
    lam_type *y = r->out, *first = r->in;
    lam_relate_promotion(r, 0, lam_promote_inputs(r, 0));
    while (first < y && first->rank == LAM_UNKNOWN) first++;
    if (first->rank == LAM_UNKNOWN) return;
    const int rank = first->rank - (first == y && stacks);
    for (lam_type *x = r->in; x <= y; x++) lam_relate_rank(r, x, rank + (x == y && stacks), first);
    const int along = lam_axis_param(r->g, r->node, y->rank);
    if (r->g->status != LAM_OK) return;

    /* Twice, so that what the last piece knows reaches the others. */
    for (size_t turn = 0; turn < 2 * r->node->n_inputs; turn++) {
        for (int axis = 0; axis < rank; axis++) {
            if (!stacks && axis == along) continue;
            lam_relate_axes(r, r->in, axis, &r->in[turn % r->node->n_inputs], axis);
            lam_relate_axes(r, r->in, axis, y, axis + (stacks && axis >= along));
        }
    }
    if (stacks)
        lam_relate_extent(r, y, along, (int64_t)r->node->n_inputs, first);
    else
        relate_total(r, along);
}

static void expand_join(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_type *type = node->types;
    const int axis = lam_axis_param(g, node, type->rank);
    lam_value *pieces = lam_graph_take_values(g, node->n_inputs);
    lam_view_attrs *views = lam_graph_take(g, node->n_inputs, sizeof *views);
    int64_t start = 0;
    for (size_t i = 0; i < node->n_inputs && g->status == LAM_OK; i++) {
        pieces[i] = lam_node_convert(g, node->inputs[i], type->dtype);
        if (has_new_axis(node)) pieces[i] = lam_node_new_axis(g, pieces[i], axis);
        views[i] = lam_whole_view(lam_value_type(g, pieces[i]));
        views[i].start[axis] = start;
        start += views[i].result.shape[axis];
    }
    results[0] = lam_node_assemble(g, type, node->n_inputs, pieces, views);
}

const lam_rules lam_op_concatenate = {
    .about = {"concatenate", "the operands, end to end along an axis",
              LAM_MANY_INPUTS("operand", LAM_MAX_OPERANDS), .n_outputs = 1,
              LAM_PARAMS(join_params)},
    .relate = relate_join,
    .expand = expand_join,
    .detail = &(const bool){false},
};

const lam_rules lam_op_stack = {
    .about = {"stack", "the operands, side by side along a new axis",
              LAM_MANY_INPUTS("operand", LAM_MAX_OPERANDS), .n_outputs = 1,
              LAM_PARAMS(join_params)},
    .relate = relate_join,
    .expand = expand_join,
    .detail = &(const bool){true},
};
