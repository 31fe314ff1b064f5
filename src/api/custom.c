/* The public functions that give the results of a call a rule for their derivative. */
#include "ops/control/custom.h"
#include "api/recorder.h"
#include "ops/control/call.h"

/* The call that gave all the ys; or NULL. */
static const lam_node *call_of(lam_graph *g, const lam_rules *op, size_t n_ys, const lam_value *ys)
{
    const lam_node *call = n_ys ? lam_made_by(g, ys[0], &lam_op_call) : NULL;
    for (size_t i = 0; i < n_ys; i++)
        if (lam_made_by(g, ys[i], &lam_op_call) != call) call = NULL;
    if (!call)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "%s: the ys must be results of one call in this body",
                       op->about.name);
    return call;
}

static size_t count_arguments(const lam_node *call)
{
    return ((const lam_call_attrs *)call->attrs)->n_arguments;
}

/* Opens the rule's scope, with an input for each y and then each x. NULL on failure. */
static lam_scope *begin_rule(lam_recorder *rec, const lam_rules *op, size_t n_ys, const lam_var *ys)
{
    lam_graph *g = lam_current_graph(rec);
    const lam_value *outer = lam_resolve_vars(rec, n_ys, ys);
    const lam_node *call = outer ? call_of(g, op, n_ys, outer) : NULL;
    lam_scope *scope = call ? lam_open_scope(rec, op) : NULL;
    if (!scope) return NULL;
    scope->call = g->values[outer[0]].node, scope->n_ys = (int32_t)n_ys;
    for (size_t i = 0; i < n_ys + count_arguments(call); i++)
        lam_bind(rec, rec->depth, LAM_ARGUMENT, i < n_ys ? outer[i] : call->inputs[i - n_ys]);
    return scope;
}

void lam_custom_jvp_begin(lam_graph *g, size_t n_ys, const lam_var *ys, lam_var *results,
                          size_t n_xs, lam_var *tangents)
{
    lam_recorder *rec = lam_recording(g);
    if (rec && (!results || (n_xs && !tangents)))
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "custom_jvp: a list for the rule's values is NULL");
    const lam_scope *scope = rec ? begin_rule(rec, &lam_op_custom_jvp, n_ys, ys) : NULL;
    if (scope && scope->graph->status == LAM_OK && n_ys + n_xs != (size_t)scope->graph->n_inputs)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "custom_jvp: the call has %d arguments, not %zu",
                       scope->graph->n_inputs - scope->n_ys, n_xs);
    if (rec) lam_finish_call(rec);
    lam_give_results(rec, scope ? 0 : LAM_NO_VALUE, n_ys, results);
    lam_give_results(rec, scope ? scope->n_ys : LAM_NO_VALUE, n_xs, tangents);
}

void lam_custom_vjp_begin(lam_graph *g, size_t n_ys, const lam_var *ys, lam_var *cotangents,
                          int passes_tangents)
{
    lam_recorder *rec = lam_recording(g);
    if (rec && !cotangents)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "custom_vjp: the list for the cotangents is NULL");
    lam_scope *scope = rec ? begin_rule(rec, &lam_op_custom_vjp, n_ys, ys) : NULL;
    if (scope) scope->passes_tangents = passes_tangents;
    if (rec) lam_finish_call(rec);
    lam_give_results(rec, scope ? 0 : LAM_NO_VALUE, n_ys, cotangents);
}

static lam_value close_rule(lam_recorder *rec, size_t count, const lam_var *values, size_t n_ys)
{
    const lam_scope *scope = &rec->scopes[rec->depth];
    lam_graph *rule = scope->graph;
    const lam_value *outputs = lam_resolve_vars(rec, count, values);
    for (size_t i = 0; outputs && i < count; i++) lam_graph_add_output(rule, outputs[i]);

    const lam_node *call = &rec->scopes[rec->depth - 1].graph->nodes[scope->call];
    const size_t n_xs = count_arguments(call), n_inputs = rule->n_inputs + call->n_inputs - n_xs;
    const size_t wanted = scope->op == &lam_op_custom_vjp ? n_xs : n_ys;
    const char *name = scope->op->about.name;
    if (n_ys != (size_t)scope->n_ys)
        lam_graph_fail(rule, LAM_ERR_ARGUMENT, "%s: it gives %d results, not %zu", name,
                       scope->n_ys, n_ys);
    if (count && count != wanted)
        lam_graph_fail(rule, LAM_ERR_ARGUMENT, "%s: the rule must give %zu values, not %zu", name,
                       wanted, count);
    lam_value *inputs = lam_graph_take_values(rule, n_inputs);
    for (size_t i = 0, bound = rule->n_inputs; inputs && i < n_inputs; i++)
        inputs[i] = i < bound ? scope->bindings[i].outer : call->inputs[n_xs + i - bound];
    lam_finish_call(rec);
    if (rec->root.status != LAM_OK) return LAM_NO_VALUE;
    const lam_custom_attrs attrs = {rule, (int32_t)n_xs, scope->passes_tangents};
    rec->depth--;
    return lam_record_node(
        rec, &(lam_node){scope->op, inputs, n_inputs, &attrs, .n_results = scope->n_ys}, true);
}

static void end_rule(lam_recorder *rec, size_t count, const lam_var *values, size_t n_ys,
                     lam_var *results)
{
    if (rec && !results)
        lam_graph_fail(&rec->root, LAM_ERR_ARGUMENT,
                       "the list for a custom rule's results is NULL");
    const lam_value first = rec ? close_rule(rec, count, values, n_ys) : LAM_NO_VALUE;
    if (rec) lam_finish_call(rec);
    lam_give_results(rec, first, n_ys, results);
}

void lam_custom_jvp_end(lam_graph *g, size_t count, const lam_var *values, size_t n_ys,
                        lam_var *results)
{
    end_rule(
        lam_recording_body(g, &lam_op_custom_jvp, "lam_custom_jvp_end", "lam_custom_jvp_begin"),
        count, values, n_ys, results);
}

void lam_custom_vjp_end(lam_graph *g, size_t count, const lam_var *values, size_t n_ys,
                        lam_var *results)
{
    end_rule(
        lam_recording_body(g, &lam_op_custom_vjp, "lam_custom_vjp_end", "lam_custom_vjp_begin"),
        count, values, n_ys, results);
}
