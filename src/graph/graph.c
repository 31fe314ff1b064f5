/* Adds inputs, nodes and outputs to a graph. */
#include "graph/graph.h"

#include <stdio.h>

#include "core/arith.h"
#include "graph/relation.h"
#include "graph/schema.h"

const lam_type *lam_value_type(const lam_graph *g, lam_value value)
{
    static const lam_type placeholder = {.dtype = LAM_FLOAT64};
    return value == LAM_NO_VALUE ? &placeholder : g->values[value].type;
}

lam_phrase lam_input_name(const lam_op *op, size_t index)
{
    size_t n_names = 0;
    while (op->input_names && op->input_names[n_names]) n_names++;
    lam_phrase name;
    if (index < n_names && n_names == op->max_inputs)
        snprintf(name.text, sizeof name.text, "%s", op->input_names[index]);
    else
        snprintf(name.text, sizeof name.text, "operand %zu", index);
    return name;
}

lam_value *lam_graph_take_values(lam_graph *g, size_t count)
{
    lam_value *values = lam_graph_take(g, count, sizeof *values);
    for (size_t i = 0; values && i < count; i++) values[i] = LAM_NO_VALUE;
    return values;
}

lam_graph *lam_graph_nested(lam_graph *g, lam_graph_level level)
{
    lam_graph *nested = lam_graph_take(g, 1, sizeof *nested);
    if (nested)
        *nested = (lam_graph){.arena = g->arena,
                              .level = level,
                              .origin = g->origin,
                              .has_integer_arguments = g->has_integer_arguments,
                              .is_beside_jump = g->is_beside_jump};
    return nested;
}

void *lam_graph_grow(lam_graph *g, void *items, int32_t count, size_t size)
{
    if (count == INT32_MAX) lam_graph_fail(g, LAM_ERR_LIMIT, "the graph has too many values");
    if (g->status != LAM_OK) return NULL;
    items = lam_arena_grow(g->arena, items, count, size);
    lam_graph_ok(g, items ? LAM_OK : LAM_ERR_NOMEM);
    return items;
}

static lam_value add_value(lam_graph *g, lam_value_info info, int32_t node)
{
    lam_value_info *values = lam_graph_grow(g, g->values, g->n_values, sizeof *values);
    if (!values) return LAM_NO_VALUE;
    g->values = values;
    info.node = node;
    g->values[g->n_values] = info;
    return g->n_values++;
}

static void append_to(lam_graph *g, lam_value **list, int32_t *count, lam_value value)
{
    lam_value *longer = lam_graph_grow(g, *list, *count, sizeof *longer);
    if (!longer) return;
    *list = longer;
    longer[(*count)++] = value;
}

static const void *keep(lam_graph *g, const void *items, size_t count, size_t size)
{
    const void *copy = lam_arena_copy(g->arena, items, count, size);
    lam_graph_ok(g, copy ? LAM_OK : LAM_ERR_NOMEM);
    return copy;
}

lam_value lam_graph_add_input(lam_graph *g, const lam_type *type)
{
    lam_value value = add_value(g, (lam_value_info){.type = keep(g, type, 1, sizeof *type)}, -1);
    append_to(g, &g->inputs, &g->n_inputs, value);
    return g->status == LAM_OK ? value : LAM_NO_VALUE;
}

void lam_graph_add_output(lam_graph *g, lam_value value)
{
    append_to(g, &g->outputs, &g->n_outputs, value);
}

lam_value lam_graph_append(lam_graph *g, const lam_node *node, const lam_value_info *results)
{
    lam_node copy = *node;
    copy.output = g->n_values;
    bool varies = false;
    for (size_t i = 0; i < node->n_inputs && g->status == LAM_OK; i++)
        varies |= node->inputs[i] != LAM_NO_VALUE && g->values[node->inputs[i]].varies;
    for (int32_t i = 0; i < copy.n_results && g->status == LAM_OK; i++) {
        lam_value_info info = results[i];
        info.varies = varies && !lam_is_flat(node) && !lam_is_exact(info.type->dtype);
        add_value(g, info, g->n_nodes);
    }
    lam_node *nodes = lam_graph_grow(g, g->nodes, g->n_nodes, sizeof *nodes);
    if (!nodes) return LAM_NO_VALUE;
    g->nodes = nodes;
    g->nodes[g->n_nodes++] = copy;
    return copy.output;
}

lam_status lam_graph_infer(lam_graph *g, const lam_node *node, lam_type *results)
{
    if (g->status != LAM_OK) return g->status;
    for (int32_t i = 0; i < node->n_results; i++) results[i] = lam_unknown_type;
    if (node->op->infer && lam_inputs_are_known(g, node))
        lam_graph_ok(g, node->op->infer(g, node, results));
    else
        lam_relate_forward(g, node, results);

    const char *name = node->op->expand ? "the result" : "an intermediate";
    for (int32_t i = 0; i < node->n_results && g->status == LAM_OK; i++)
        if (lam_is_known(&results[i])) g->status = lam_type_check(g->arena->ctx, &results[i], name);
    return g->status;
}

static lam_site common_site(lam_graph *g, const lam_node *node)
{
    static const char *const names[] = {[LAM_ON_HOST] = "the host", [LAM_ON_GPU] = "the GPU"};
    lam_site site = g->site;
    for (size_t i = 0, first = 0; i < node->n_inputs; i++) {
        lam_site own = node->inputs[i] == LAM_NO_VALUE ? site : g->values[node->inputs[i]].site;
        if (site == LAM_ANYWHERE) site = own, first = i;
        if (own != LAM_ANYWHERE && own != site)
            lam_graph_fail(g, LAM_ERR_DEVICE,
                           "%s is on %s but %s is on %s; move one with to_device or to_host",
                           lam_input_name(&node->op->about, first).text, names[site],
                           lam_input_name(&node->op->about, i).text, names[own]);
    }
    return site;
}

/* Most results have the type of an input, and need no copy of it. */
static const lam_type *keep_type(lam_graph *g, const lam_node *node, const lam_type *type)
{
    for (size_t i = 0; i < node->n_inputs && i < 2 && lam_is_known(type); i++) {
        const lam_type *known = lam_value_type(g, node->inputs[i]);
        if (known->dtype == type->dtype && lam_same_shape(known, type)) return known;
    }
    return keep(g, type, 1, sizeof *type);
}

static void add_whole(lam_graph *g, lam_node node, const lam_type *types, lam_value *results)
{
    const lam_site site = node.op->site ? LAM_ANYWHERE : common_site(g, &node);
    lam_value_info *infos = lam_graph_take(g, node.n_results, sizeof *infos);
    for (int32_t i = 0; infos && i < node.n_results; i++)
        infos[i] = (lam_value_info){.type = keep_type(g, &node, &types[i]),
                                    .site = node.op->site ? node.op->site(g, &node, i) : site};
    node.inputs = keep(g, node.inputs, node.n_inputs, sizeof *node.inputs);
    node.attrs = keep(g, node.attrs, 1, lam_attrs_size(node.op));
    if (!infos || g->status != LAM_OK) return;
    lam_value first = lam_graph_append(g, &node, infos);
    for (int32_t i = 0; i < node.n_results; i++) results[i] = first + i;
}

void lam_graph_add(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_node own = *node;
    own.origin = g->origin;
    if (!own.n_results) own.n_results = (int32_t)lam_result_count(own.op);
    lam_type few[LAM_MAX_OUTPUTS + 1];
    lam_type *types =
        own.n_results <= (int)LAM_COUNT(few) ? few : lam_graph_take(g, own.n_results, sizeof *few);

    if (types && lam_graph_infer(g, &own, types) == LAM_OK) {
        if (lam_keeps_whole(g, own.op)) {
            add_whole(g, own, types, results);
        } else {
            own.types = types;
            own.op->expand(g, &own, results);
        }
    }
    if (g->status != LAM_OK)
        for (int32_t i = 0; i < own.n_results; i++) results[i] = LAM_NO_VALUE;
}

void lam_node_all(lam_graph *g, const lam_rules *op, const lam_value *inputs, size_t n_inputs,
                  const void *attrs, lam_value *results)
{
    lam_graph_add(g, &(lam_node){.op = op, .inputs = inputs, .n_inputs = n_inputs, .attrs = attrs},
                  results);
}

lam_value lam_node_of(lam_graph *g, const lam_rules *op, const lam_value *inputs, size_t n_inputs,
                      const void *attrs)
{
    lam_value results[LAM_MAX_OUTPUTS + 1] = {LAM_NO_VALUE};
    lam_node_all(g, op, inputs, n_inputs, attrs, results);
    return results[0];
}
