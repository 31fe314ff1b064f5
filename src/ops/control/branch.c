/* The rows of `branch` and `choose`. */
#include "ops/control/branch.h"

#include <string.h>

#include "graph/bodies.h"
#include "graph/relation.h"
#include "ops/algebra.h"
#include "ops/guards.h"
#include "ops/replay.h"

static const lam_type condition_type = {.dtype = LAM_BOOL};

void lam_require_condition(lam_graph *g, const lam_type *type)
{
    if (!lam_types_agree(type, &condition_type))
        lam_graph_fail(g, type->rank > 0 ? LAM_ERR_SHAPE : LAM_ERR_DTYPE,
                       "the condition is %s, but must be a scalar bool%s",
                       lam_type_phrase(type).text,
                       type->rank > 0 ? "; use any or all, or map the function with vmap" : "");
}

/* The body for the node's inputs as they now are; or NULL. Only the body remembers which are weak,
 * unless the node `is_new` to a recording. */
static const lam_graph *current_body(lam_graph *g, const lam_node *node, bool is_new)
{
    const lam_graph *body = lam_body_of(node, 0);
    lam_value_info *inputs = lam_graph_take(g, body->n_inputs, sizeof *inputs);
    if (g->status != LAM_OK) return NULL;
    for (int32_t i = 0; i < body->n_inputs; i++) {
        const lam_value_info *given = &g->values[node->inputs[i]];
        inputs[i].type = given->type;
        lam_copy_weakness(&inputs[i], is_new ? given : lam_input_of(body, i));
    }
    return lam_body_for(g, body, inputs);
}

static void relate_branch(lam_relation *r)
{
    lam_require_condition(r->g, &r->in[r->node->n_inputs - 1]);
    const lam_graph *body = current_body(r->g, r->node, false);
    for (int32_t i = 0; body && i < r->node->n_results; i++)
        lam_relate_to_type(r, &r->out[i], lam_result_of(body, i)->type);
}

/* A weak value stays weak on its way in and on its way out. */
static void record_branch(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_branch_attrs attrs = {current_body(g, node, true)};
    lam_node branch = *node;
    branch.attrs = &attrs;
    lam_graph_add(g, &branch, results);
    for (int32_t i = 0; attrs.body && i < node->n_results && g->status == LAM_OK; i++)
        lam_copy_weakness(&g->values[results[i]], lam_result_of(attrs.body, i));
}

static void expand_branch(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_graph *recorded = current_body(g, node, false);
    const lam_graph *body =
        recorded ? lam_replay_anew(g, g->level, recorded, NULL, lam_checking_of(node)) : NULL;
    lam_value *inputs = lam_graph_take_values(g, node->n_inputs);
    if (!body || !inputs) return;
    const lam_value is_taken = node->inputs[body->n_inputs];
    for (int32_t i = 0; i < body->n_inputs; i++)
        inputs[i] = lam_node_gate(g, node->inputs[i], is_taken);
    const lam_value *outputs = lam_add_guarded(g, body, inputs, is_taken);
    if (outputs) memcpy(results, outputs, node->n_results * sizeof *results);
}

static const lam_field fields[] = {{LAM_FIELD("body", lam_branch_attrs, body)}};

const lam_rules lam_op_branch = {
    .about = {.name = "branch"},
    .relate = relate_branch,
    .record = record_branch,
    .expand = expand_branch,
    LAM_SCHEMA(lam_branch_attrs, fields),
};

const lam_graph *lam_as_branch(lam_graph *g, const lam_graph *body)
{
    lam_graph *outer = lam_graph_nested(g, LAM_RECORDING);
    lam_value *results = lam_graph_take_values(g, body->n_outputs);
    if (g->status != LAM_OK) return NULL;
    for (int32_t i = 0; i < body->n_inputs; i++)
        if (lam_graph_add_input(outer, lam_input_of(body, i)->type) != LAM_NO_VALUE)
            lam_copy_weakness(&outer->values[i], lam_input_of(body, i));
    lam_graph_add_input(outer, &condition_type);
    outer->origin = g->origin;
    outer->origin.checks = outer->origin.checks_gradient = true;
    record_branch(outer,
                  &(lam_node){.op = &lam_op_branch,
                              .inputs = outer->inputs,
                              .n_inputs = outer->n_inputs,
                              .attrs = &(lam_branch_attrs){body},
                              .n_results = body->n_outputs},
                  results);
    for (int32_t i = 0; i < body->n_outputs; i++) lam_graph_add_output(outer, results[i]);
    return lam_graph_ok(g, outer->status) ? outer : NULL;
}

/* A weak condition has been given the dtype of the values. */
static void relate_choose(lam_relation *r)
{
    lam_type *if_true = &r->in[1], *if_false = &r->in[2], shape = *if_true;
    shape.dtype = LAM_NO_DTYPE;
    if (r->in->rank > 0) lam_require_condition(r->g, r->in);
    if (!lam_types_agree(&shape, if_false))
        lam_graph_fail(r->g, LAM_ERR_SHAPE,
                       "the branches must give one shape, but the true one gives %s and the false "
                       "one %s",
                       lam_type_phrase(if_true).text, lam_type_phrase(if_false).text);
    lam_relate_shapes(r, if_true, if_false);
    lam_relate_shapes(r, if_true, r->out);
    lam_relate_promotion(r, 1, lam_promote_inputs(r, 1));
}

static void expand_choose(lam_graph *g, const lam_node *node, lam_value *results)
{
    results[0] = where(g, node->inputs[0], node->inputs[1], node->inputs[2]);
}

const lam_rules lam_op_choose = {
    .about = {.name = "cond", LAM_INPUTS(3, "condition", "if_true", "if_false"), .n_outputs = 1},
    .relate = relate_choose,
    .expand = expand_choose,
    .is_elementwise = true,
};
