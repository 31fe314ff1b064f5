/* The tangent rules that many rows share, and the driving of a whole pushforward. */
#include "ops/gradients/tangents.h"

#include <string.h>

#include "ops/algebra.h"
#include "ops/debug.h"
#include "ops/gradients/motion.h"

void lam_add_tangent_to(lam_forward *f, lam_value value, lam_value tangent)
{
    lam_graph *g = f->g;
    if (tangent == LAM_NO_VALUE || g->status != LAM_OK || !lam_is_active(&f->activity, value))
        return;
    tangent = lam_brought_to(g, tangent, g->values[value].site);
    lam_value *sum = &f->tangents[value - f->activity.first];
    *sum = plus(g, *sum, lam_node_fit(g, tangent, lam_value_type(g, value)));
    lam_check_derivative_of_rule(g, *sum);
}

lam_value lam_dense_tangent(const lam_forward *f, size_t input)
{
    const lam_value x = f->node->inputs[input], tangent = lam_tangent(f, input);
    if (tangent != LAM_NO_VALUE || x == LAM_NO_VALUE) return tangent;
    return lam_node_fill(f->g, lam_value_type(f->g, x), 0);
}

lam_value lam_node_with_input(lam_graph *g, const lam_node *node, size_t input, lam_value x)
{
    lam_value *inputs = x == LAM_NO_VALUE ? NULL : lam_graph_take_values(g, node->n_inputs);
    if (!inputs) return LAM_NO_VALUE;
    memcpy(inputs, node->inputs, node->n_inputs * sizeof *inputs);
    inputs[input] = x;
    return lam_node_of(g, node->op, inputs, node->n_inputs, node->attrs);
}

void lam_no_tangent(lam_forward *f)
{
    (void)f;
}

void lam_pass_tangents(lam_forward *f)
{
    for (int32_t i = 0; i < f->node->n_results; i++) lam_add_tangent(f, i, lam_tangent(f, i));
}

void lam_linear_tangent(lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_node *node = f->node;
    const bool *is_linear = lam_needed_inputs(f, node);
    lam_value *inputs = lam_graph_take_values(g, node->n_inputs);
    for (size_t i = 0; inputs && i < node->n_inputs; i++)
        inputs[i] = is_linear[i] ? lam_dense_tangent(f, i) : node->inputs[i];
    lam_add_tangent(f, 0, lam_node_of(g, node->op, inputs, node->n_inputs, node->attrs));
}

void lam_needs_first(lam_graph *g, const lam_node *node, const bool *results, bool *inputs)
{
    (void)g, (void)results;
    for (size_t i = 0; i < node->n_inputs; i++) inputs[i] = i == 0;
}

void lam_needs_second(lam_graph *g, const lam_node *node, const bool *results, bool *inputs)
{
    (void)g, (void)results;
    for (size_t i = 0; i < node->n_inputs; i++) inputs[i] = i == 1;
}

void lam_needs_all_but_second(lam_graph *g, const lam_node *node, const bool *results, bool *inputs)
{
    (void)g, (void)node, (void)results;
    inputs[1] = false;
}

void lam_push_forward(lam_graph *g, const lam_pushforward *p, lam_value *tangents)
{
    for (size_t i = 0; i < p->n_ys; i++) tangents[i] = LAM_NO_VALUE;
    if (g->status != LAM_OK || p->n_xs == 0) return;
    lam_forward f = {g, .stand_ins = p->stand_ins, .n_ys = p->n_ys, .ys = p->ys};
    lam_begin_forward(&f, p->n_xs, p->xs);
    lam_begin_motions(&f);
    if (g->status != LAM_OK) return;

    for (size_t i = 0; i < p->n_xs; i++)
        lam_add_tangent_within(&f, p->xs[i], p->tangents[i],
                               p->supports ? p->supports[i] : lam_everywhere);
    const lam_origin origin = g->origin;
    lam_sweep_forward(&f, lam_add_tangent_to);
    g->origin = origin;
    g->origin.checks = false;
    for (size_t i = 0; i < p->n_ys; i++) {
        tangents[i] = lam_tangent_of(&f, p->ys[i]);
        if (p->reached) p->reached[i] = lam_motion_of(&f, p->ys[i], LAM_TO_ANY_ORDER);
    }
    g->origin = origin;
}
