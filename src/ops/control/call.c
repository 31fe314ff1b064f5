/* The row of `call`. */
#include "ops/control/call.h"

#include <string.h>

#include "graph/bodies.h"
#include "graph/relation.h"
#include "graph/schema.h"
#include "ops/replay.h"

/* The body for the node's inputs as they now are; or NULL. */
static const lam_graph *current_body(lam_graph *g, const lam_node *node)
{
    lam_value_info *inputs = lam_graph_take(g, node->n_inputs, sizeof *inputs);
    if (g->status != LAM_OK) return NULL;
    for (size_t i = 0; i < node->n_inputs; i++) {
        const lam_value_info *input = &g->values[node->inputs[i]];
        inputs[i] = (lam_value_info){.type = input->type};
        lam_copy_weakness(&inputs[i], input);
    }
    return lam_body_for(g, lam_body_of(node, 0), inputs);
}

static void relate_call(lam_relation *r)
{
    const lam_graph *body = current_body(r->g, r->node);
    for (int32_t i = 0; body && i < r->node->n_results; i++)
        lam_relate_to_type(r, &r->out[i], lam_result_of(body, i)->type);
}

/* A weak value stays weak on its way in and on its way out. */
static void record_call(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_call_attrs attrs = *(const lam_call_attrs *)node->attrs;
    attrs.body = current_body(g, node);
    lam_node call = *node;
    call.attrs = &attrs;
    lam_graph_add(g, &call, results);
    for (int32_t i = 0; attrs.body && i < node->n_results && g->status == LAM_OK; i++)
        lam_copy_weakness(&g->values[results[i]], lam_result_of(attrs.body, i));
}

static void expand_call(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_graph *body = lam_body_of(node, 0);
    lam_value *inputs = lam_graph_take_values(g, node->n_inputs);
    /* A gradient within the body must not count the uses that an input has outside. Below a
     * recording, the replay sees to that. */
    for (int32_t i = 0; inputs && i < body->n_inputs; i++)
        inputs[i] = g->level == LAM_RECORDING && lam_input_of(body, i)->is_watched
                        ? lam_node_variable(g, node->inputs[i])
                        : node->inputs[i];
    const lam_value *outputs = lam_replay(g, body, inputs, lam_checking_of(node));
    if (outputs) memcpy(results, outputs, node->n_results * sizeof *results);
}

static lam_site site_in_body(const lam_graph *g, const lam_node *node, int32_t result)
{
    (void)g;
    return lam_result_of(lam_body_of(node, 0), result)->site;
}

static const lam_field fields[] = {
    {LAM_FIELD("body", lam_call_attrs, body)},
    {LAM_FIELD("name", lam_call_attrs, name)},
    {LAM_FIELD("n_arguments", lam_call_attrs, n_arguments)},
};

const lam_rules lam_op_call = {
    .about = {.name = "call"},
    .relate = relate_call,
    .record = record_call,
    .expand = expand_call,
    .site = site_in_body,
    LAM_SCHEMA(lam_call_attrs, fields),
    .is_inlined = true,
};
