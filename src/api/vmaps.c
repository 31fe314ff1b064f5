/* The public functions that record a vmap. */
#include "api/recorder.h"
#include "graph/relation.h"
#include "ops/control/vmap.h"

/* A list of the graph's own. Without `axes`, each is 0. */
static lam_list keep_axes(lam_graph *g, size_t count, const int64_t *axes)
{
    int64_t *items = g->status == LAM_OK ? lam_graph_take(g, count, sizeof *items) : NULL;
    for (size_t i = 0; items && axes && i < count; i++) items[i] = axes[i];
    return (lam_list){items, items ? count : 0};
}

/* What is wrong with the arguments is said now, before the body can trip over it. */
static void check_arguments(lam_recorder *rec, const lam_vmap_attrs *attrs, const lam_value *outer)
{
    lam_graph *g = lam_current_graph(rec);
    if (g->status != LAM_OK) return;
    if (attrs->size < LAM_UNKNOWN) lam_graph_fail(g, LAM_ERR_ARGUMENT, "its size is negative");
    if (attrs->size == LAM_UNKNOWN && attrs->in_axes.count == 0)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "give it a size, or an array to map");
    lam_count_items(g, attrs, outer);
    if (g->status != LAM_OK)
        lam_blame_node(rec->arena.ctx, g->n_nodes, &lam_op_vmap, rec->location);
}

static void bind_item(lam_recorder *rec, lam_value outer, int64_t axis)
{
    lam_graph *body = lam_current_graph(rec);
    const lam_value item = lam_bind(rec, rec->depth, LAM_ARGUMENT, outer);
    lam_type *type = lam_graph_take(body, 1, sizeof *type);
    if (item == LAM_NO_VALUE || !type) return;
    *type = lam_item_type(body->values[item].type, axis);
    body->values[item].type = type;
}

void lam_vmap_begin(lam_graph *g, int64_t size, size_t count, const lam_var *arguments,
                    const int64_t *axes, lam_var *items)
{
    lam_recorder *rec = lam_recording(g);
    if (rec && count && !items)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "vmap: the list for the items is NULL");
    const lam_value *outer = rec ? lam_resolve_vars(rec, count, arguments) : NULL;
    lam_scope *scope = NULL;
    if (outer) {
        const lam_vmap_attrs attrs = {.in_axes = keep_axes(g, count, axes), .size = size};
        check_arguments(rec, &attrs, outer);
        if ((scope = lam_open_scope(rec, &lam_op_vmap))) {
            scope->length = size, scope->axes = attrs.in_axes;
            for (size_t i = 0; i < count; i++) bind_item(rec, outer[i], scope->axes.items[i]);
        }
    }
    if (rec) lam_finish_call(rec);
    lam_give_results(rec, scope ? 0 : LAM_NO_VALUE, count, items);
}

static lam_value close_vmap(lam_recorder *rec, size_t count, const lam_var *values,
                            const int64_t *axes)
{
    const lam_scope *scope = &rec->scopes[rec->depth];
    lam_graph *body = scope->graph;
    const lam_value *outputs = lam_resolve_vars(rec, count, values);
    for (size_t i = 0; outputs && i < count; i++) lam_graph_add_output(body, outputs[i]);

    const lam_vmap_attrs attrs = {body, scope->axes, keep_axes(body, count, axes), scope->length};
    lam_value *inputs = lam_graph_take_values(body, body->n_inputs);
    for (int32_t i = 0; inputs && i < body->n_inputs; i++) inputs[i] = scope->bindings[i].outer;
    lam_finish_call(rec);
    if (rec->root.status != LAM_OK) return LAM_NO_VALUE;
    rec->depth--;
    return lam_record_node(rec,
                           &(lam_node){.op = &lam_op_vmap,
                                       .inputs = inputs,
                                       .n_inputs = body->n_inputs,
                                       .attrs = &attrs,
                                       .n_results = (int32_t)count},
                           true);
}

void lam_vmap_end(lam_graph *g, size_t count, const lam_var *values, const int64_t *axes,
                  lam_var *results)
{
    lam_recorder *rec = lam_recording_body(g, &lam_op_vmap, "lam_vmap_end", "lam_vmap_begin");
    if (rec && count && !results)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "lam_vmap_end: the list for the results is NULL");
    const lam_value first = rec ? close_vmap(rec, count, values, axes) : LAM_NO_VALUE;
    if (rec) lam_finish_call(rec);
    lam_give_results(rec, first, count, results);
}
