#include "graph/graph.h"

#include <stdio.h>

const lam_type *lam_value_type(const lam_graph *g, lam_value value)
{
    static const lam_type placeholder = {.dtype = LAM_FLOAT64};
    return value == LAM_NO_VALUE ? &placeholder : g->values[value].type;
}

lam_phrase lam_input_name(const lam_op *op, size_t index)
{
    size_t n_names = 0;
    while (op->input_names[n_names]) n_names++;
    lam_phrase name;
    if (n_names == op->max_inputs)
        snprintf(name.text, sizeof name.text, "%s", op->input_names[index]);
    else
        snprintf(name.text, sizeof name.text, "operand %zu", index);
    return name;
}

static lam_value add_value(lam_graph *g, const lam_type *type, int32_t node)
{
    if (g->status != LAM_OK) return LAM_NO_VALUE;
    lam_value_info *values = lam_arena_grow(&g->arena, g->values, g->n_values, sizeof *values);
    const lam_type *copy = lam_arena_copy(&g->arena, type, 1, sizeof *type);
    if (!lam_graph_ok(g, values && copy ? LAM_OK : LAM_ERR_NOMEM)) return LAM_NO_VALUE;
    g->values = values;
    g->values[g->n_values] = (lam_value_info){copy, node};
    return g->n_values++;
}

lam_value lam_graph_input(lam_graph *g, const lam_type *type)
{
    lam_value value = add_value(g, type, -1);
    g->n_inputs = g->n_values;
    return value;
}

lam_status lam_graph_infer(lam_graph *g, const lam_node *node, lam_type *results)
{
    if (g->status != LAM_OK || !lam_graph_ok(g, node->op->infer(g, node, results)))
        return g->status;
    const char *name = node->op->expand ? "the result" : "an intermediate";
    for (size_t i = 0; i < lam_result_count(node->op) && g->status == LAM_OK; i++)
        g->status = lam_type_check(g->arena.ctx, &results[i], name);
    return g->status;
}

static void add_primitive(lam_graph *g, const lam_node *node, const lam_type *types,
                          lam_value *results)
{
    lam_node copy = *node;
    copy.inputs = lam_arena_copy(&g->arena, node->inputs, node->n_inputs, sizeof *node->inputs);
    copy.attrs = lam_arena_copy(&g->arena, node->attrs, 1, node->op->attrs_size);
    copy.output = g->n_values;
    lam_node *nodes = lam_arena_grow(&g->arena, g->nodes, g->n_nodes, sizeof *nodes);
    if (!lam_graph_ok(g, copy.inputs && copy.attrs && nodes ? LAM_OK : LAM_ERR_NOMEM)) return;

    for (size_t i = 0; i < lam_result_count(node->op); i++)
        results[i] = add_value(g, &types[i], g->n_nodes);
    g->nodes = nodes;
    g->nodes[g->n_nodes++] = copy;
}

void lam_graph_add(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_type types[LAM_MAX_OUTPUTS + 1];
    if (lam_graph_infer(g, node, types) == LAM_OK) {
        if (node->op->expand)
            node->op->expand(g, node, results);
        else
            add_primitive(g, node, types, results);
    }
    if (g->status != LAM_OK)
        for (size_t i = 0; i < lam_result_count(node->op); i++) results[i] = LAM_NO_VALUE;
}
