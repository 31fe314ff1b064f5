/* An empty array is nothing to compute, and a sum over one is 0. No region takes an empty array, so
 * a model with no inputs to speak of, such as a filter with no controls, would not fuse. */
#include "ops/algebra.h"
#include "passes/passes.h"

static bool is_empty(const lam_graph *g, lam_value x)
{
    return x != LAM_NO_VALUE && lam_type_elements(lam_value_type(g, x)) == 0;
}

static lam_value without_empty_pieces(lam_graph *g, const lam_node *node)
{
    const lam_assemble_attrs *attrs = node->attrs;
    lam_value *pieces = lam_graph_take_values(g, node->n_inputs);
    lam_view_attrs *views = lam_graph_take(g, node->n_inputs, sizeof *views);
    size_t count = 0;
    for (size_t i = 0; pieces && views && i < node->n_inputs; i++)
        if (!is_empty(g, node->inputs[i]))
            views[count] = attrs->views[i], pieces[count++] = node->inputs[i];
    return lam_node_assemble(g, &attrs->result, count, pieces, views);
}

static bool drop(const lam_copier *r, const lam_node *node, lam_value *results)
{
    lam_graph *g = r->g;
    if (node->op == &lam_contract_primitive && node->inputs[2] == LAM_NO_VALUE &&
        (is_empty(g, node->inputs[0]) || is_empty(g, node->inputs[1]))) {
        results[0] = lam_node_fill(g, node->attrs, 0);
        return true;
    }
    if (node->op == &lam_assemble_primitive && lam_type_elements(node->attrs) > 0) {
        results[0] = without_empty_pieces(g, node);
        return true;
    }
    lam_keep_node(r, node, results);
    for (int32_t i = 0; i < node->n_results && node->n_inputs && g->status == LAM_OK; i++)
        if (is_empty(g, results[i]))
            results[i] = lam_node_fill(g, lam_value_type(g, results[i]), 0);
    return true;
}

void lam_drop_empty_work(lam_graph *g)
{
    for (lam_value x = 0; x < g->n_values && g->status == LAM_OK; x++)
        if (is_empty(g, x)) {
            lam_rewrite(g, drop, NULL);
            return;
        }
}
