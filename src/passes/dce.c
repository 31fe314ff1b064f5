/* Dead code: what no output depends on, no failure could be reported from, and has no effect. */
#include "graph/bodies.h"
#include "passes/passes.h"

bool lam_is_live(const lam_graph *g, const lam_node *node)
{
    for (int32_t i = 0; i < node->n_results; i++)
        if (g->values[node->output + i].uses) return true;
    return lam_node_checks(node) || lam_has_effects(node);
}

void lam_count_uses(lam_graph *g)
{
    for (lam_value value = 0; value < g->n_values; value++) g->values[value].uses = 0;
    for (int32_t i = 0; i < g->n_outputs; i++) g->values[g->outputs[i]].uses++;
    for (int32_t n = g->n_nodes - 1; n >= 0; n--) {
        const lam_node *node = &g->nodes[n];
        if (!lam_is_live(g, node)) continue;
        const size_t n_read = node->op->is_marker ? (size_t)node->n_results : node->n_inputs;
        for (size_t i = 0; i < n_read; i++)
            if (node->inputs[i] != LAM_NO_VALUE) g->values[node->inputs[i]].uses++;
    }
}
