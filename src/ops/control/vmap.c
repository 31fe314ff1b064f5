/* The row of `vmap`. */
#include "ops/control/vmap.h"

#include <inttypes.h>

#include "graph/bodies.h"
#include "graph/print.h"
#include "graph/relation.h"
#include "ops/batching/batches.h"
#include "ops/replay.h"

static bool has_axis(int rank, int64_t axis)
{
    return axis >= -rank && axis < rank;
}

static int from_start(int rank, int64_t axis)
{
    return (int)(axis < 0 ? axis + rank : axis);
}

int64_t lam_count_items(lam_graph *g, const lam_vmap_attrs *attrs, const lam_value *arguments)
{
    const int64_t *axes = attrs->in_axes.items;
    int64_t size = attrs->size;
    for (size_t i = 0, first = 0; i < attrs->in_axes.count && g->status == LAM_OK; i++) {
        const lam_type *x = lam_value_type(g, arguments[i]);
        if (x->rank == LAM_UNKNOWN) continue;
        if (!has_axis(x->rank, axes[i])) {
            lam_graph_fail(g, LAM_ERR_SHAPE, "mapped array %zu is %s, which has no axis %" PRId64,
                           i, lam_type_phrase(x).text, axes[i]);
            break;
        }
        const int64_t extent = x->shape[from_start(x->rank, axes[i])];
        if (size == LAM_UNKNOWN) size = extent, first = i;
        if (extent == size || extent == LAM_UNKNOWN) continue;
        if (attrs->size != LAM_UNKNOWN)
            lam_graph_fail(g, LAM_ERR_SHAPE,
                           "its size is %" PRId64 ", but axis %" PRId64 " of %s has %" PRId64
                           " items",
                           size, axes[i], lam_type_phrase(x).text, extent);
        lam_graph_fail(g, LAM_ERR_SHAPE,
                       "the mapped axes differ in length: axis %" PRId64 " of %s has %" PRId64
                       " items, but axis %" PRId64 " of %s has %" PRId64,
                       axes[first], lam_type_phrase(lam_value_type(g, arguments[first])).text, size,
                       axes[i], lam_type_phrase(x).text, extent);
    }
    return size;
}

lam_type lam_item_type(const lam_type *x, int64_t axis)
{
    if (x->rank == LAM_UNKNOWN) return *x;
    lam_type item = {.dtype = x->dtype};
    for (int i = 0; i < x->rank; i++)
        if (i != from_start(x->rank, axis)) item.shape[item.rank++] = x->shape[i];
    return item;
}

/* The body's inputs, for the node's as they now are; or NULL. */
static lam_value_info *current_inputs(lam_graph *g, const lam_node *node)
{
    const lam_vmap_attrs *attrs = node->attrs;
    lam_value_info *inputs = lam_graph_take(g, node->n_inputs, sizeof *inputs);
    lam_type *types = lam_graph_take(g, attrs->in_axes.count, sizeof *types);
    lam_count_items(g, attrs, node->inputs);
    if (g->status != LAM_OK) return NULL;
    for (size_t i = 0; i < node->n_inputs; i++) {
        inputs[i] = g->values[node->inputs[i]];
        if (i >= attrs->in_axes.count) continue;
        types[i] = lam_item_type(inputs[i].type, attrs->in_axes.items[i]);
        inputs[i].type = &types[i];
    }
    return inputs;
}

/* A weak value stays weak on its way in and on its way out. The body also follows the sites of the
 * inputs, and so knows those of the results. */
static void record_vmap(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_vmap_attrs attrs = *(const lam_vmap_attrs *)node->attrs;
    const lam_value_info *inputs = current_inputs(g, node);
    bool has_moved = false;
    for (int32_t i = 0; inputs && i < attrs.body->n_inputs; i++)
        has_moved |= inputs[i].site != lam_input_of(attrs.body, i)->site;
    if (inputs)
        attrs.body = has_moved
                         ? lam_replay_anew(g, LAM_RECORDING, attrs.body, inputs, LAM_CHECK_ALL)
                         : lam_body_for(g, attrs.body, inputs);
    lam_node vmap = *node;
    vmap.attrs = &attrs;
    lam_graph_add(g, &vmap, results);
    for (int32_t i = 0; attrs.body && i < node->n_results && g->status == LAM_OK; i++)
        lam_copy_weakness(&g->values[results[i]], lam_result_of(attrs.body, i));
}

static lam_site site_in_body(const lam_graph *g, const lam_node *node, int32_t result)
{
    (void)g;
    return lam_result_of(lam_body_of(node, 0), result)->site;
}

static void relate_result(lam_relation *r, int32_t i, const lam_type *item, int64_t size)
{
    const int64_t axis = ((const lam_vmap_attrs *)r->node->attrs)->out_axes.items[i];
    const bool is_mapped = axis != LAM_UNMAPPED;
    lam_type *y = &r->out[i];
    if (item->dtype != LAM_NO_DTYPE) y->dtype = item->dtype;
    if (item->rank == LAM_UNKNOWN) return;
    if (is_mapped && !has_axis(item->rank + 1, axis))
        lam_graph_fail(r->g, LAM_ERR_SHAPE,
                       "result %d is %s for each item, so the batch cannot be its axis %" PRId64, i,
                       lam_type_phrase(item).text, axis);
    lam_relate_rank(r, y, item->rank + is_mapped, y);
    const int along = is_mapped ? from_start(item->rank + 1, axis) : item->rank;
    if (is_mapped) lam_relate_extent(r, y, along, size, y);
    for (int own = 0; own < item->rank; own++)
        lam_relate_extent(r, y, own + (own >= along), item->shape[own], y);
}

/* Only the body remembers which inputs are weak, once the graph is no recording. */
static void relate_vmap(lam_relation *r)
{
    const lam_vmap_attrs *attrs = r->node->attrs;
    const int64_t size = lam_count_items(r->g, attrs, r->node->inputs);
    lam_value_info *inputs = current_inputs(r->g, r->node);
    if (!inputs) return;
    for (size_t i = 0; i < attrs->in_axes.count; i++) {
        lam_type *x = &r->in[i];
        if (x->rank != LAM_UNKNOWN)
            lam_relate_extent(r, x, from_start(x->rank, attrs->in_axes.items[i]), size, x);
    }
    for (int32_t i = 0; i < attrs->body->n_inputs; i++)
        lam_copy_weakness(&inputs[i], lam_input_of(attrs->body, i));
    const lam_graph *body = lam_body_for(r->g, attrs->body, inputs);
    for (int32_t i = 0; body && i < r->node->n_results; i++)
        relate_result(r, i, lam_result_of(body, i)->type, size);
}

/* The body's nodes for one item, whose arguments are the fragment's first values. They are built in
 * g and then taken back, so that their gradients and expansions see where the shared values come
 * from: that a matrix is diagonal, or an exponent is 2. */
static lam_fragment build_item(lam_graph *g, const lam_node *node, const lam_value **outputs)
{
    const lam_vmap_attrs *attrs = node->attrs;
    const lam_value_info *infos = current_inputs(g, node);
    lam_value *inputs = lam_graph_take_values(g, node->n_inputs);
    const lam_graph before = *g;
    for (size_t i = 0; i < node->n_inputs && g->status == LAM_OK; i++) {
        inputs[i] = node->inputs[i];
        if (i >= attrs->in_axes.count) continue;
        if ((inputs[i] = lam_graph_add_input(g, infos[i].type)) == LAM_NO_VALUE) break;
        g->values[inputs[i]].site = infos[i].site;
        g->values[inputs[i]].varies = infos[i].varies;
    }
    *outputs = lam_replay(g, attrs->body, inputs, lam_checking_of(node));
    return lam_take_back(g, &before);
}

static lam_value placed_result(lam_graph *g, const lam_node *node, int32_t i, lam_mapped y,
                               int64_t size)
{
    const int64_t axis = ((const lam_vmap_attrs *)node->attrs)->out_axes.items[i];
    if (axis != LAM_UNMAPPED)
        return lam_node_move_axis(g, lam_as_batch(g, y, size), 0,
                                  from_start(node->types[i].rank, axis));
    if (y.is_batched)
        lam_graph_fail(g, LAM_ERR_SHAPE,
                       "result %d depends on a mapped array, so it needs an axis for the batch", i);
    return y.value;
}

static void expand_vmap(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_vmap_attrs *attrs = node->attrs;
    const int64_t size = lam_count_items(g, attrs, node->inputs);
    lam_mapped *arguments = lam_graph_take(g, attrs->in_axes.count, sizeof *arguments);
    for (size_t i = 0; arguments && i < attrs->in_axes.count; i++) {
        const lam_value x = node->inputs[i];
        const int axis = from_start(lam_value_type(g, x)->rank, attrs->in_axes.items[i]);
        arguments[i] = (lam_mapped){lam_node_move_axis(g, x, axis, 0), true};
    }
    const lam_value *outputs;
    const lam_fragment item = build_item(g, node, &outputs);
    const lam_mapped *made =
        lam_batch_fragment(g, &item, size, arguments, node->n_results, outputs);
    for (int32_t i = 0; made && i < node->n_results; i++)
        results[i] = placed_result(g, node, i, made[i], size);
}

static void print_axes(lam_printer *p, const char *name, lam_list axes)
{
    lam_print_attr(p, "%s=(", name);
    for (size_t i = 0; i < axes.count; i++) {
        if (i) lam_print_more(p, ", ");
        if (axes.items[i] == LAM_UNMAPPED)
            lam_print_more(p, "none");
        else
            lam_print_more(p, "%" PRId64, axes.items[i]);
    }
    lam_print_more(p, ")");
}

static void print_vmap(lam_printer *p, const lam_graph *g, const lam_node *node)
{
    (void)g;
    const lam_vmap_attrs *attrs = node->attrs;
    print_axes(p, "in_axes", attrs->in_axes);
    print_axes(p, "out_axes", attrs->out_axes);
    if (attrs->size != LAM_UNKNOWN) lam_print_attr(p, "size=%" PRId64, attrs->size);
}

static const lam_field fields[] = {
    {LAM_FIELD("body", lam_vmap_attrs, body)},
    {LAM_FIELD("in_axes", lam_vmap_attrs, in_axes)},
    {LAM_FIELD("out_axes", lam_vmap_attrs, out_axes)},
    {LAM_FIELD("size", lam_vmap_attrs, size)},
};

const lam_rules lam_op_vmap = {
    .about = {.name = "vmap"},
    .relate = relate_vmap,
    .record = record_vmap,
    .expand = expand_vmap,
    .print = print_vmap,
    .site = site_in_body,
    LAM_SCHEMA(lam_vmap_attrs, fields),
};
