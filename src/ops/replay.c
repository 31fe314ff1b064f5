/* Replays a graph, and carries over which values are weak and which are differentiated for. */
#include "ops/replay.h"

#include "graph/bodies.h"
#include "graph/copy.h"
#include "graph/relation.h"
#include "ops/debug.h"
#include "ops/weak.h"

/* A result may be an input passed on, so one that is watched needs a value of its own. */
static void inline_node(const lam_copier *c, const lam_node *node)
{
    lam_value *results = c->map + node->output;
    node->op->expand(c->g, node, results);
    for (int32_t i = 0; i < node->n_results && c->g->level == LAM_RECORDING; i++)
        if (c->old->values[node->output + i].is_watched)
            results[i] = lam_node_variable(c->g, results[i]);
}

static void replay_node(const lam_copier *c, const lam_node *node)
{
    lam_graph *g = c->g;
    lam_value *results = c->map + node->output;
    const lam_value_info *was = node->n_results ? c->old->values + node->output : NULL;

    /* A primitive is the same in any graph, given inputs of the same types. */
    if (!node->op->expand && c->old->level != LAM_RECORDING) {
        lam_copy_node(c, node, results);
        return;
    }
    if (g->level == LAM_PRIMITIVES && was) g->site = was->site;
    if (g->level == LAM_RECORDING)
        lam_record(g, node, results);
    else
        lam_graph_add(g, node, results);
    for (int32_t i = 0; i < node->n_results && g->level == LAM_RECORDING && g->status == LAM_OK;
         i++)
        if (was[i].is_weak &&
            (!node->n_inputs || (node->op->inputs_apart && g->values[node->inputs[i]].is_weak)))
            lam_copy_weakness(&g->values[results[i]], &was[i]);
}

lam_value lam_node_variable(lam_graph *g, lam_value x)
{
    const lam_value own = lam_node_of(g, &lam_op_identity, &x, 1, NULL);
    if (own == LAM_NO_VALUE) return own;
    g->values[own].is_watched = g->values[own].varies = true;
    g->values[own].is_weak = g->level == LAM_RECORDING && g->values[x].is_weak;
    return own;
}

/* Only a recording passes on its watched values: in any later graph, the gradients have been taken.
 */
static void carry_watch(const lam_copier *c, lam_value old)
{
    lam_graph *g = c->g;
    if (!c->old->values[old].is_watched || c->old->level != LAM_RECORDING || g->status != LAM_OK)
        return;
    if (g->level == LAM_RECORDING) g->values[c->map[old]].is_watched = true;
    if (g->level == LAM_DIFFERENTIABLE) c->map[old] = lam_node_variable(g, c->map[old]);
}

/* By value: the last node that reads it. */
static const int32_t *find_last_readers(lam_graph *g, const lam_graph *from)
{
    int32_t *last = lam_graph_take(g, from->n_values, sizeof *last);
    for (int32_t n = 0; last && n < from->n_nodes; n++)
        for (size_t i = 0; i < from->nodes[n].n_inputs; i++) last[from->nodes[n].inputs[i]] = n;
    return last;
}

/* After its last gradient, a variable is only a value. */
static void end_watches(const lam_copier *c, int32_t n, const int32_t *last_readers)
{
    const lam_node *node = c->original;
    for (size_t i = 0; i < node->n_inputs && c->g->status == LAM_OK; i++)
        if (c->old->values[node->inputs[i]].is_watched && last_readers[node->inputs[i]] == n)
            c->g->values[c->map[node->inputs[i]]].is_watched = false;
}

/* A request for derivatives reports no failures of its own, so it follows its first variable. */
static void check_for_nans(const lam_copier *c, lam_node node, int32_t first_node,
                           lam_checking checking)
{
    if (node.op->count_variables) {
        const int32_t maker = c->old->values[c->original->inputs[0]].node;
        node.origin.checks =
            checking == LAM_CHECK_ALL && (maker < 0 || c->old->nodes[maker].origin.checks);
    }
    lam_check_results(c->g, &node, first_node, c->map + node.output);
}

lam_value *lam_replay(lam_graph *g, const lam_graph *from, const lam_value *inputs,
                      lam_checking checking)
{
    lam_copier c = lam_begin_copy(g, from, NULL);
    const bool differentiates = from->level == LAM_RECORDING && g->level == LAM_DIFFERENTIABLE;
    const int32_t *last_readers = differentiates ? find_last_readers(g, from) : NULL;
    for (int32_t i = 0; i < from->n_inputs && g->status == LAM_OK; i++) {
        c.map[from->inputs[i]] = inputs[i];
        carry_watch(&c, from->inputs[i]);
    }

    for (lam_node node; lam_next_node(&c, &node);) {
        const int32_t n = (int32_t)(c.original - from->nodes), first_node = g->n_nodes;
        node.origin.checks &= checking == LAM_CHECK_ALL;
        node.origin.checks_gradient &= checking != LAM_CHECK_NOTHING;
        node.origin.is_muted |= c.outer_origin.is_muted || checking == LAM_CHECK_GRADIENTS_ONLY;
        if (!node.origin.location.file && from->level == LAM_RECORDING)
            node.origin.location = c.outer_origin.location;
        g->origin = node.origin;
        (node.op->is_inlined ? inline_node : replay_node)(&c, &node);
        if (g->status != LAM_OK && from->level == LAM_RECORDING && !node.op->is_inlined)
            lam_blame_node(g->arena->ctx, n, node.op, node.origin.location);
        if (differentiates) check_for_nans(&c, node, first_node, checking);
        for (int32_t i = 0; i < node.n_results; i++) carry_watch(&c, node.output + i);
        if (last_readers) end_watches(&c, n, last_readers);
    }
    return lam_copies_of(&c, from->outputs, from->n_outputs);
}

lam_graph *lam_replay_anew(lam_graph *g, lam_graph_level level, const lam_graph *from,
                           const lam_value_info *inputs, lam_checking checking)
{
    lam_graph *to = lam_graph_nested(g, level);
    if (!to) return NULL;
    for (int32_t i = 0; i < from->n_inputs; i++) {
        const lam_value_info *like = inputs ? &inputs[i] : &from->values[from->inputs[i]];
        if (lam_graph_add_input(to, like->type) == LAM_NO_VALUE) break;
        to->values[i].site = like->site;
        lam_copy_weakness(&to->values[i], like);
        to->values[i].varies = true;
    }
    const lam_value *outputs = lam_replay(to, from, to->inputs, checking);
    for (int32_t i = 0; outputs && i < from->n_outputs; i++) lam_graph_add_output(to, outputs[i]);
    return lam_graph_ok(g, to->status) ? to : NULL;
}

const lam_graph *lam_body_for(lam_graph *g, const lam_graph *body, const lam_value_info *inputs)
{
    for (int32_t i = 0; i < body->n_inputs; i++)
        if (!lam_are_alike(&inputs[i], lam_input_of(body, i)))
            return lam_replay_anew(g, LAM_RECORDING, body, inputs, LAM_CHECK_ALL);
    return body;
}

static const lam_graph *lower_body(lam_graph *g, const lam_node *node, const lam_graph *body,
                                   void *state)
{
    (void)state;
    const lam_origin outer = g->origin;
    g->origin.is_muted = node->origin.is_muted;
    const lam_graph *lowered =
        lam_lower(g, body, node->origin.checks ? LAM_CHECK_ALL : LAM_CHECK_NOTHING);
    g->origin = outer;
    return lowered;
}

lam_graph *lam_lower(lam_graph *g, const lam_graph *from, lam_checking checking)
{
    lam_graph *lowered =
        g->status == LAM_OK ? lam_replay_anew(g, LAM_PRIMITIVES, from, NULL, checking) : NULL;
    if (lowered) lam_replace_bodies(lowered, lower_body, NULL);
    return lowered && lam_graph_ok(g, lowered->status) ? lowered : NULL;
}
