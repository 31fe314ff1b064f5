/* Applies the gradient rules, from the last node to the first. */
#include "transforms/backward.h"

/* Makes it the current node. Returns whether any of its results has a cotangent. */
static bool visit(lam_backward *b, const lam_accumulator *sums, const lam_node *node)
{
    b->g->origin = lam_origin_of_derivative(node);
    b->node = node;
    return sums->collect(b);
}

static bool wants_any(const lam_backward *b)
{
    for (size_t i = 0; i < b->node->n_inputs; i++)
        if (lam_wants(b, i)) return true;
    return false;
}

static void apply_rule(lam_backward *b, const lam_accumulator *sums, const lam_node *node)
{
    lam_graph *g = b->g;
    if (g->status != LAM_OK || !visit(b, sums, node) || !wants_any(b)) return;
    if (lam_require_rule(g, node, node->op->gradient)) node->op->gradient(b);
    if (g->status != LAM_OK) lam_blame_location(g->arena->ctx, node->origin.location);
}

static void go_through(lam_backward *b, const lam_accumulator *sums, const lam_stand_in *stand_in)
{
    if (!visit(b, sums, &b->g->nodes[stand_in->node])) return;
    sums->redirect(b, stand_in->results);
    for (int32_t n = stand_in->end - 1; n >= stand_in->begin; n--)
        apply_rule(b, sums, &b->g->nodes[n]);
}

void lam_sweep_backward(lam_backward *b, const lam_accumulator *sums, lam_stand_ins stand_ins)
{
    const int32_t end = stand_ins.count ? stand_ins.items[0].begin : b->activity.end_node;
    const bool was_beside_jump = b->g->is_beside_jump;
    b->g->is_beside_jump = b->activity.has_jump; /* for the passes over its bodies */
    for (int32_t n = end - 1, left = stand_ins.count; n >= b->activity.first_node; n--) {
        if (left && stand_ins.items[left - 1].node == n)
            go_through(b, sums, &stand_ins.items[--left]);
        else
            apply_rule(b, sums, &b->g->nodes[n]);
    }
    b->g->is_beside_jump = was_beside_jump;
}
