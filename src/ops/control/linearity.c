/* Follows which values are computed from the xs, into loops too. */
#include "ops/control/linearity.h"

#include "ops/loop.h"

/* The values of a graph, from `first` on, that are computed from the xs. */
typedef struct dependence {
    const lam_graph *graph;
    lam_value first;
    bool *flags;
} dependence;

static bool depends(dependence d, lam_value value)
{
    return value >= d.first && d.flags[value - d.first];
}

static bool spread(lam_graph *g, dependence d);

/* The loop of a gradient computes each step again, so only some of its results depend on that. */
static bool spread_through_loop(lam_graph *g, dependence d, const lam_node *loop)
{
    const lam_scan_attrs *attrs = loop->attrs;
    const lam_graph *body = attrs->body;
    const dependence inner = {body, 0, lam_graph_take(g, body->n_values, sizeof *inner.flags)};
    if (!inner.flags) return true;
    for (int32_t i = 0; i < body->n_inputs; i++) inner.flags[i] = depends(d, loop->inputs[i]);
    for (bool grew = true; grew;) {
        if (!spread(g, inner)) return false;
        grew = false;
        for (int32_t i = 0; i < attrs->n_carried; i++) {
            grew |= inner.flags[body->outputs[i]] && !inner.flags[i];
            inner.flags[i] |= inner.flags[body->outputs[i]];
        }
    }
    for (int32_t i = 0; i < loop->n_results; i++)
        d.flags[loop->output + i - d.first] =
            inner.flags[i < attrs->n_carried ? i : body->outputs[i]];
    return true;
}

/* Returns false if a flat node reads any of them. */
static bool spread(lam_graph *g, dependence d)
{
    for (int32_t n = d.graph->values[d.first].node + 1; n < d.graph->n_nodes; n++) {
        const lam_node *node = &d.graph->nodes[n];
        bool reads = false;
        for (size_t i = 0; i < node->n_inputs; i++) reads |= depends(d, node->inputs[i]);
        if (!reads) continue;
        if (lam_is_flat(node)) return false;
        if (node->op == &lam_loop_primitive) {
            if (!spread_through_loop(g, d, node)) return false;
            continue;
        }
        for (int32_t i = 0; i < node->n_results; i++)
            d.flags[node->output + i - d.first] |=
                !node->op->is_marker || depends(d, node->inputs[i]);
    }
    return true;
}

bool lam_is_linear(lam_graph *g, size_t n_xs, const lam_value *xs, const lam_value *gradients)
{
    const dependence d = {g, xs[0], lam_graph_take(g, g->n_values - xs[0], sizeof *d.flags)};
    if (g->status != LAM_OK) return true;
    for (size_t i = 0; i < n_xs; i++) d.flags[xs[i] - d.first] = true;
    bool is_linear = spread(g, d);
    for (size_t i = 0; i < n_xs; i++) is_linear &= !depends(d, gradients[i]);
    return is_linear;
}
