/* What every pass is built on: a copy of the live nodes, each of which is offered to a rule. */
#include "graph/bodies.h"
#include "ops/primitives.h"
#include "passes/passes.h"

void lam_keep_node(const lam_copier *r, const lam_node *node, lam_value *results)
{
    lam_graph *g = r->g;
    /* Its builder makes one view of two, and a number of a view of one. */
    double number;
    if (node->op == &lam_view_primitive && (lam_made_by(g, node->inputs[0], &lam_view_primitive) ||
                                            lam_is_number(g, node->inputs[0], &number))) {
        results[0] = lam_node_view(g, node->inputs[0], node->attrs);
        return;
    }
    if (node->op == &lam_reshape_primitive && lam_made_by(g, node->inputs[0], node->op)) {
        results[0] = lam_node_reshape(g, node->inputs[0], node->attrs);
        return;
    }
    lam_copy_node(r, node, results);
    for (int32_t i = 0; i < node->n_results && g->status == LAM_OK; i++)
        g->values[results[i]].uses = 0;
}

static void rewrite_node(const lam_copier *r, const lam_node *node, lam_rewrite_rule *rule)
{
    lam_graph *g = r->g;
    lam_value *results = r->map + node->output;
    if (node->op->is_marker)
        for (int32_t i = 0; i < node->n_results; i++)
            g->values[results[i] = node->inputs[i]].uses--;
    else if (!rule || !rule(r, node, results))
        lam_keep_node(r, node, results);
    for (int32_t i = 0; i < node->n_results && g->status == LAM_OK; i++) {
        if (results[i] == LAM_NO_VALUE) continue;
        g->values[results[i]].uses += r->old->values[node->output + i].uses;
        g->values[results[i]].is_mapped |= r->old->values[node->output + i].is_mapped;
    }
}

lam_copier lam_rewrite_nodes(lam_graph *g, lam_graph *old, lam_rewrite_rule *rule, void *state)
{
    lam_count_uses(old);
    *g = (lam_graph){.arena = old->arena, .level = old->level, .origin = old->origin};
    bool *is_live = lam_graph_take(g, old->n_nodes, sizeof *is_live);
    for (int32_t n = 0; is_live && n < old->n_nodes; n++)
        is_live[n] = lam_is_live(old, &old->nodes[n]);

    lam_copier r = lam_begin_copy(g, old, is_live);
    r.state = state;
    for (lam_value input = 0; input < old->n_inputs && g->status == LAM_OK; input++)
        if ((r.map[input] = lam_graph_add_input(g, old->values[input].type)) != LAM_NO_VALUE)
            g->values[input] = old->values[input];
    for (lam_node node; lam_next_node(&r, &node);) rewrite_node(&r, &node, rule);
    return r;
}

void lam_rewrite(lam_graph *g, lam_rewrite_rule *rule, void *state)
{
    if (g->status != LAM_OK) return;
    lam_graph old = *g;
    const lam_copier r = lam_rewrite_nodes(g, &old, rule, state);
    lam_copy_outputs(&r);
}

typedef struct body_pass {
    lam_pass *run;
    lam_pass_options *options;
} body_pass;

/* Two nodes may share a body, so each gets a copy. */
static const lam_graph *run_on_copy(lam_graph *g, const lam_node *node, const lam_graph *body,
                                    void *state)
{
    (void)node;
    const body_pass *pass = state;
    lam_graph *copy = lam_graph_take(g, 1, sizeof *copy);
    if (!copy) return NULL;
    *copy = *body;
    pass->run(copy, pass->options);
    lam_graph_ok(g, copy->status);
    return copy;
}

void lam_run_on_bodies(lam_graph *g, lam_pass *pass, lam_pass_options *options)
{
    lam_replace_bodies(g, run_on_copy, &(body_pass){pass, options});
}
