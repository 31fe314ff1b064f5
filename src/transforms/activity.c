/* Finds the active values of a graph, and the roots among its nodes. */
#include "transforms/activity.h"

#include "core/arith.h"
#include "graph/bodies.h"

bool lam_can_be_active(const lam_graph *g, lam_value value)
{
    const lam_type *type = lam_value_type(g, value);
    return !lam_is_exact(type->dtype) && lam_type_elements(type) > 0;
}

static int32_t first_node_after(const lam_graph *g, lam_value value)
{
    return g->values[value].node + 1;
}

static bool reads_any(const lam_node *node, lam_value first, const bool *is_marked)
{
    for (size_t i = 0; i < node->n_inputs; i++)
        if (node->inputs[i] >= first && is_marked[node->inputs[i] - first]) return true;
    return false;
}

void lam_spread_activity(const lam_graph *g, lam_value first, bool *active)
{
    if (first >= g->n_values) return;
    for (int32_t n = first_node_after(g, first); n < g->n_nodes; n++) {
        const lam_node *node = &g->nodes[n];
        if (!reads_any(node, first, active) || lam_is_flat(node)) continue;
        for (lam_value value = node->output; value < node->output + node->n_results; value++)
            active[value - first] |= lam_can_be_active(g, value);
    }
}

static bool is_root(const lam_node *node)
{
    return node->op->is_root && node->op->is_root(node);
}

bool lam_has_root(const lam_node *node)
{
    return lam_any_node_in(node, is_root);
}

/* The first result of a node speaks for all in `precedes`. */
static void find_roots(const lam_activity *a, bool *follows, bool *precedes)
{
    const lam_graph *g = a->g;
    const lam_value first = a->first;
    const int32_t begin = a->first_node;
    for (int32_t n = begin; n < g->n_nodes; n++) {
        const lam_node *node = &g->nodes[n];
        const bool is_after = lam_has_root(node) || reads_any(node, first, follows);
        for (lam_value value = node->output; value < node->output + node->n_results; value++)
            follows[value - first] = is_after && a->is_active[value - first];
    }
    for (int32_t n = g->n_nodes - 1; n >= begin; n--) {
        const lam_node *node = &g->nodes[n];
        bool *own = &precedes[node->output - first];
        for (int32_t i = 1; i < node->n_results; i++) *own |= own[i];
        for (size_t i = 0; i < node->n_inputs && (*own || lam_has_root(node)); i++)
            if (node->inputs[i] >= first) precedes[node->inputs[i] - first] = true;
    }
}

static bool is_jump(const lam_node *node)
{
    return node->origin.is_jump;
}

static bool has_jump(const lam_activity *a)
{
    for (int32_t n = a->first_node; n < a->end_node; n++) {
        const lam_node *node = &a->g->nodes[n];
        if (reads_any(node, a->first, a->is_active) && lam_any_node_in(node, is_jump)) return true;
    }
    return a->g->is_beside_jump;
}

lam_activity lam_find_activity(lam_graph *g, size_t n_xs, const lam_value *xs)
{
    lam_activity a = {.g = g, .first = g->n_values, .end = g->n_values, .end_node = g->n_nodes};
    for (size_t i = 0; i < n_xs; i++) a.first = (lam_value)lam_min(a.first, xs[i]);
    const size_t count = a.end - a.first;
    bool *flags = lam_graph_take(g, 3 * count, sizeof *flags);
    if (!flags) return a;

    a.first_node = first_node_after(g, a.first);
    a.is_active = flags, a.follows_root = flags + count, a.precedes_root = flags + 2 * count;
    for (size_t i = 0; i < n_xs; i++) flags[xs[i] - a.first] = lam_can_be_active(g, xs[i]);
    lam_spread_activity(g, a.first, flags);
    find_roots(&a, flags + count, flags + 2 * count);
    a.has_jump = has_jump(&a);
    return a;
}

lam_origin lam_origin_of_derivative(const lam_node *node)
{
    return (lam_origin){.op = node->origin.op,
                        .checks_gradient = node->origin.checks_gradient,
                        .is_gradient = true,
                        .is_guarded = node->origin.is_guarded,
                        .location = node->origin.location};
}

bool lam_require_rule(lam_graph *g, const lam_node *node, bool has_rule)
{
    if (!has_rule)
        lam_graph_fail(g, LAM_ERR_DTYPE, "%s has no gradient; put stop_gradient around it",
                       node->origin.op->name);
    return g->status == LAM_OK;
}
