/* The gather primitive, and the shapes that it shares with a scatter. */
#include "ops/primitives/gather.h"

#include "ops/gradients/cotangents.h"
#include "ops/gradients/tangents.h"
#include "ops/guards.h"

static const lam_field fields[] = {
    {LAM_FIELD("result", lam_gather_attrs, result)},
    {LAM_FIELD("axis", lam_gather_attrs, at.axis)},
    {LAM_FIELD("before", lam_gather_attrs, at.before)},
    {LAM_FIELD("after", lam_gather_attrs, at.after)},
    {LAM_FIELD("update", lam_gather_attrs, update)},
};

const lam_schema lam_gather_schema = {sizeof(lam_gather_attrs), fields, LAM_COUNT(fields)};

static int picked_rank(const lam_type *indices, lam_indexing at)
{
    return indices->rank - at.before - at.after;
}

static lam_gather_axes axes_of(const lam_type *table, const lam_type *indices, lam_indexing at)
{
    const int n_picked = picked_rank(indices, at), first = at.axis - at.before;
    lam_gather_axes axes = {0};
    for (int axis = 0; axis < table->rank - 1 + n_picked; axis++) {
        const bool is_picked = axis >= at.axis && axis < at.axis + n_picked;
        axes.of_table[axis] = is_picked ? -1 : axis < at.axis ? axis : axis - n_picked + 1;
        axes.of_indices[axis] = axis >= first && axis < first + indices->rank ? axis - first : -1;
    }
    return axes;
}

lam_gather_axes lam_axes_of_gather(const lam_graph *g, const lam_node *node)
{
    return axes_of(lam_value_type(g, node->inputs[0]), lam_value_type(g, node->inputs[1]),
                   ((const lam_gather_attrs *)node->attrs)->at);
}

lam_type lam_gathered_type(const lam_type *table, const lam_type *indices, lam_indexing at)
{
    const lam_gather_axes axes = axes_of(table, indices, at);
    lam_type type = {table->dtype, table->rank - 1 + picked_rank(indices, at), {0}};
    for (int axis = 0; axis < type.rank; axis++)
        type.shape[axis] = axes.of_table[axis] >= 0 ? table->shape[axes.of_table[axis]]
                                                    : indices->shape[axes.of_indices[axis]];
    return type;
}

lam_type lam_table_like(const lam_type *table, lam_indexing at, const lam_type *like)
{
    lam_type type = *table;
    for (int axis = 0; axis < at.axis - at.before; axis++)
        type.shape[axis] = like ? like->shape[axis] : 1;
    for (int axis = at.axis + at.after + 1; axis < table->rank; axis++)
        type.shape[axis] = like ? like->shape[axis + like->rank - table->rank] : 1;
    return type;
}

lam_value lam_node_indices(lam_graph *g, lam_value indices)
{
    const bool is_int32 = lam_value_type(g, indices)->dtype == LAM_INT32;
    return is_int32 ? indices : lam_node_convert(g, indices, LAM_INT64);
}

lam_value lam_node_gather(lam_graph *g, lam_value table, lam_value indices, lam_indexing at)
{
    if (g->status != LAM_OK) return LAM_NO_VALUE;
    const lam_gather_attrs attrs = {
        lam_gathered_type(lam_value_type(g, table), lam_value_type(g, indices), at), .at = at};
    const lam_value inputs[] = {table, lam_node_indices(g, indices)};
    return lam_node_of(g, &lam_gather_primitive, inputs, 2, &attrs);
}

/* The table's support is the rows that are taken, where the values are used. */
static void gather_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_indexing at = ((const lam_gather_attrs *)b->node->attrs)->at;
    const lam_type *table = lam_value_type(g, b->node->inputs[0]);
    const lam_value indices = b->node->inputs[1];
    const lam_type single = lam_single_mask(lam_value_type(g, b->node->output));
    const lam_value used =
        lam_is_partial(b->supports[0]) ? b->supports[0].mask : lam_node_fill(g, &single, 1);
    if (g->status != LAM_OK) return;

    lam_type mask = lam_table_like(table, at, lam_value_type(g, used));
    mask.dtype = single.dtype;
    const lam_value taken =
        lam_node_scatter(g, LAM_UPDATE_ADD, lam_node_fill(g, &mask, 0), indices, used, at);
    const lam_value sums = lam_node_scatter(g, LAM_UPDATE_ADD, lam_node_fill(g, table, 0), indices,
                                            b->cotangents[0], at);
    lam_give_within(b, 0, sums, (lam_support){taken, .is_selected = true});
}

const lam_rules lam_gather_primitive = {
    .about = {.name = "gather", .n_outputs = 1},
    .batch = lam_batch_gather,
    .guard = lam_guard_indices,
    .infer = lam_infer_stated,
    .gradient = gather_gradient,
    .tangent = lam_linear_tangent,
    .needs = lam_needs_first,
    .schema = &lam_gather_schema,
    .can_fail = true,
};
