/* Finds which values need a tangent, and applies the tangent rules from the first node to the last.
 */
#include "transforms/forward.h"

/* The inputs whose tangents the node's rule reads; or NULL, if none of its results needs one. */
static const bool *needs_of(lam_graph *g, const lam_node *node, const bool *results)
{
    bool is_needed = false;
    for (int32_t i = 0; i < node->n_results; i++) is_needed |= results[i];
    if (!is_needed || lam_is_flat(node)) return NULL;
    bool *inputs = lam_graph_take(g, node->n_inputs, sizeof *inputs);
    for (size_t i = 0; inputs && i < node->n_inputs; i++) inputs[i] = true;
    if (inputs && node->op->needs) node->op->needs(g, node, results, inputs);
    return inputs;
}

void lam_spread_needs(lam_graph *g, const lam_graph *body, bool *is_needed)
{
    for (int32_t n = body->n_nodes - 1; n >= 0; n--) {
        const lam_node *node = &body->nodes[n];
        const bool *inputs = needs_of(g, node, is_needed + node->output);
        for (size_t i = 0; inputs && i < node->n_inputs; i++)
            if (inputs[i] && node->inputs[i] != LAM_NO_VALUE)
                is_needed[node->inputs[i]] |= lam_can_be_active(body, node->inputs[i]);
    }
}

static void need(lam_forward *f, lam_value value)
{
    if (lam_is_active(&f->activity, value)) f->is_needed[value - f->activity.first] = true;
}

static void need_inputs(lam_forward *f, int32_t n)
{
    const lam_node *node = &f->g->nodes[n];
    const bool *inputs = needs_of(f->g, node, f->is_needed + (node->output - f->activity.first));
    f->needed_inputs[n - f->activity.first_node] = inputs;
    for (size_t i = 0; inputs && i < node->n_inputs; i++)
        if (inputs[i]) need(f, node->inputs[i]);
}

static void need_stand_in(lam_forward *f, const lam_stand_in *stand_in)
{
    f->node = &f->g->nodes[stand_in->node];
    for (int32_t i = 0; i < f->node->n_results; i++)
        if (lam_needs(f, i)) need(f, stand_in->results[i]);
    for (int32_t n = stand_in->end - 1; n >= stand_in->begin; n--) need_inputs(f, n);
}

static int32_t end_of_own_nodes(const lam_forward *f)
{
    return f->stand_ins.count ? f->stand_ins.items[0].begin : f->activity.end_node;
}

void lam_begin_forward(lam_forward *f, size_t n_xs, const lam_value *xs)
{
    lam_graph *g = f->g;
    const lam_activity a = f->activity = lam_find_activity(g, n_xs, xs);
    f->tangents = lam_graph_take_values(g, a.end - a.first);
    f->is_needed = lam_graph_take(g, a.end - a.first, sizeof *f->is_needed);
    f->needed_inputs = lam_graph_take(g, a.end_node - a.first_node, sizeof *f->needed_inputs);
    if (g->status != LAM_OK) return;

    for (size_t i = 0; i < f->n_ys; i++) need(f, f->ys[i]);
    for (int32_t n = end_of_own_nodes(f) - 1, left = f->stand_ins.count; n >= a.first_node; n--) {
        if (left && f->stand_ins.items[left - 1].node == n)
            need_stand_in(f, &f->stand_ins.items[--left]);
        else
            need_inputs(f, n);
    }
}

const lam_node *lam_next_reader(const lam_forward *f, lam_value value, const lam_node *after)
{
    const lam_graph *g = f->g;
    for (int32_t n = g->values[after ? after->output : value].node + 1; n < f->activity.end_node;
         n++) {
        const bool *inputs = f->needed_inputs[n - f->activity.first_node];
        for (size_t i = 0; inputs && i < g->nodes[n].n_inputs; i++)
            if (inputs[i] && g->nodes[n].inputs[i] == value) return &g->nodes[n];
    }
    return NULL;
}

static void visit(lam_forward *f, int32_t n)
{
    f->node = &f->g->nodes[n];
    f->g->origin = lam_origin_of_derivative(f->node);
}

static void apply_rule(lam_forward *f, int32_t n)
{
    lam_graph *g = f->g;
    const bool *inputs = f->needed_inputs[n - f->activity.first_node];
    if (!inputs || g->status != LAM_OK) return;
    visit(f, n);
    const lam_node *node = f->node;
    bool moves = false;
    for (size_t i = 0; i < node->n_inputs; i++)
        moves |= inputs[i] && lam_tangent(f, i) != LAM_NO_VALUE;
    if (moves && lam_require_rule(g, node, node->op->tangent)) node->op->tangent(f);
    if (g->status != LAM_OK) lam_blame_location(g->arena->ctx, node->origin.location);
}

static void go_through(lam_forward *f, lam_tangent_sink *add, const lam_stand_in *stand_in)
{
    for (int32_t n = stand_in->begin; n < stand_in->end; n++) apply_rule(f, n);
    visit(f, stand_in->node);
    for (int32_t i = 0; i < f->node->n_results; i++)
        add(f, f->node->output + i, lam_tangent_of(f, stand_in->results[i]));
}

void lam_sweep_forward(lam_forward *f, lam_tangent_sink *add)
{
    for (int32_t n = f->activity.first_node, next = 0; n < end_of_own_nodes(f); n++) {
        if (next < f->stand_ins.count && f->stand_ins.items[next].node == n)
            go_through(f, add, &f->stand_ins.items[next++]);
        else
            apply_rule(f, n);
    }
}
