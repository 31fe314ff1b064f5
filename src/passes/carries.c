/* A carry that no step changes is what it started as. So a loop never stacks one: what it would
 * stack is that value, broadcast over time. */
#include "ops/loop.h"
#include "ops/primitives.h"
#include "passes/passes.h"

static bool is_unchanged_carry(const lam_scan_attrs *attrs, lam_value x)
{
    return x < attrs->n_carried && attrs->body->outputs[x] == x;
}

static bool forward(const lam_copier *r, const lam_node *node, lam_value *results)
{
    if (node->op != &lam_loop_primitive) return false;
    const lam_scan_attrs *attrs = node->attrs;
    lam_keep_node(r, node, results);
    for (int32_t i = 0; i < node->n_results && r->g->status == LAM_OK; i++) {
        const lam_value x = i < attrs->n_carried ? i : attrs->body->outputs[i];
        if (is_unchanged_carry(attrs, x))
            results[i] =
                lam_node_broadcast(r->g, node->inputs[x], lam_value_type(r->g, results[i]));
    }
    return true;
}

void lam_forward_unchanged_carries(lam_graph *g)
{
    if (g->status != LAM_OK) return; /* a loop may then have no body */
    bool found = false;
    for (const lam_node *node = g->nodes; node < LAM_END(g->nodes, g->n_nodes); node++) {
        const lam_scan_attrs *attrs = node->op == &lam_loop_primitive ? node->attrs : NULL;
        for (lam_value x = 0; attrs && x < attrs->n_carried; x++)
            found |= is_unchanged_carry(attrs, x);
    }
    if (found) lam_rewrite(g, forward, NULL);
}
