/* The public functions that apply one graph within another, as a `call` node. */
#include <string.h>

#include "api/recorder.h"
#include "graph/bodies.h"
#include "graph/relation.h"
#include "ops/control/call.h"
#include "ops/table.h"

/* Ends each function here. It adds the node unless something has failed. */
static void add_call(lam_recorder *rec, lam_call_attrs attrs, const lam_value *inputs, bool checks,
                     size_t n_results, lam_var *results)
{
    if (n_results && !results)
        lam_graph_fail(&rec->root, LAM_ERR_ARGUMENT, "call: the list for the results is NULL");
    lam_finish_call(rec);
    if (attrs.body && n_results != (size_t)attrs.body->n_outputs)
        lam_graph_fail(&rec->root, LAM_ERR_ARGUMENT, "call: it gives %d results, not %zu",
                       attrs.body->n_outputs, n_results);
    lam_value first = LAM_NO_VALUE;
    if (attrs.body && rec->root.status == LAM_OK)
        first = lam_record_node(rec,
                                &(lam_node){.op = &lam_op_call,
                                            .inputs = inputs,
                                            .n_inputs = attrs.body->n_inputs,
                                            .attrs = &attrs,
                                            .n_results = attrs.body->n_outputs},
                                checks);
    lam_finish_call(rec);
    lam_give_results(rec, first, n_results, results);
}

static const lam_value *resolve_arguments(lam_recorder *rec, int64_t wanted, size_t count,
                                          const lam_var *arguments)
{
    if (count != (size_t)wanted)
        lam_graph_fail(lam_current_graph(rec), LAM_ERR_ARGUMENT,
                       "call: it takes %lld arguments, not %zu", (long long)wanted, count);
    return lam_resolve_vars(rec, count, arguments);
}

/* Keeps alive all that the program's nodes refer to. */
static void share_leases(lam_recorder *rec, const lam_program *program)
{
    for (const lam_lease *theirs = program->leases; theirs; theirs = theirs->next) {
        const lam_lease *ours = rec->leases;
        while (ours && ours->recorder != theirs->recorder) ours = ours->next;
        lam_lease *lease = ours ? NULL : lam_graph_take(&rec->root, 1, sizeof *lease);
        if (!lease) continue;
        *lease = (lam_lease){theirs->recorder, rec->leases};
        lease->recorder->owners++;
        rec->leases = lease;
    }
}

/* The program's graph, as one that outlives the program; or NULL. */
static const lam_graph *adopt(lam_recorder *rec, const lam_program *program)
{
    share_leases(rec, program);
    lam_graph *body = lam_graph_take(&rec->root, 1, sizeof *body);
    lam_value_info *values = lam_graph_take(&rec->root, program->graph.n_values, sizeof *values);
    if (!body || !values) return NULL;
    *body = program->graph;
    body->arena = &rec->arena;
    for (lam_value value = 0; value < body->n_values; value++) values[value] = body->values[value];
    body->values = values;
    return body;
}

/* An argument must be as the program declared it. What is not yet known of it is expected. */
static void require_declared(lam_recorder *rec, int32_t index, lam_value x,
                             const lam_type *declared)
{
    lam_graph *g = lam_current_graph(rec);
    const lam_type *type = lam_value_type(g, x);
    const bool by_dtype = declared->dtype && type->dtype && declared->dtype != type->dtype;
    if (!lam_types_agree(declared, type))
        lam_graph_fail(g, by_dtype ? LAM_ERR_DTYPE : LAM_ERR_SHAPE,
                       "call: argument %d is %s, but the program takes %s", index,
                       lam_type_phrase(type).text, lam_type_phrase(declared).text);
    else if (!lam_is_known(type) && (declared->dtype || declared->rank != LAM_UNKNOWN))
        lam_record_node(
            rec, &(lam_node){.op = &lam_op_expect, .inputs = &x, .n_inputs = 1, .attrs = declared},
            false);
}

void lam_apply_program(lam_graph *g, const lam_program *program, size_t n_arguments,
                       const lam_var *arguments, size_t n_results, lam_var *results,
                       lam_flags flags)
{
    lam_recorder *rec = lam_recording(g);
    if (!rec) {
        lam_give_results(NULL, LAM_NO_VALUE, n_results, results);
        return;
    }
    if (!program) lam_graph_fail(g, LAM_ERR_ARGUMENT, "call: the program is NULL");
    if (flags & ~LAM_UNCHECKED)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "call: does not take flags 0x%x",
                       flags & ~LAM_UNCHECKED);
    const lam_graph *body = program ? adopt(rec, program) : NULL;
    const lam_value *inputs = g->status == LAM_OK && body
                                  ? resolve_arguments(rec, body->n_inputs, n_arguments, arguments)
                                  : NULL;
    for (int32_t i = 0; inputs && i < body->n_inputs; i++)
        require_declared(rec, i, inputs[i], lam_input_of(body, i)->type);
    add_call(rec, (lam_call_attrs){body, "", (int64_t)n_arguments}, inputs,
             !(flags & LAM_UNCHECKED), n_results, results);
}

void lam_subgraph_begin(lam_graph *g, const char *name, size_t count, const lam_var *arguments,
                        lam_var *parameters)
{
    lam_recorder *rec = lam_recording(g);
    if (rec && count && !parameters)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "call: the list for the parameters is NULL");
    const lam_value *outer = rec ? lam_resolve_vars(rec, count, arguments) : NULL;
    lam_scope *scope = outer ? lam_open_scope(rec, &lam_op_call) : NULL;
    if (scope) {
        const size_t size = name ? strlen(name) + 1 : 1;
        char *own_name = lam_graph_take(g, size, 1);
        scope->name = own_name && name ? memcpy(own_name, name, size) : own_name;
        for (size_t i = 0; i < count; i++) lam_bind(rec, rec->depth, LAM_ARGUMENT, outer[i]);
    }
    if (rec) lam_finish_call(rec);
    lam_give_results(rec, scope ? 0 : LAM_NO_VALUE, count, parameters);
}

void lam_subgraph_end(lam_graph *g, size_t count, const lam_var *values, lam_var *results)
{
    lam_recorder *rec =
        lam_recording_body(g, &lam_op_call, "lam_subgraph_end", "lam_subgraph_begin");
    if (!rec) {
        lam_give_results(NULL, LAM_NO_VALUE, count, results);
        return;
    }
    const lam_scope *scope = &rec->scopes[rec->depth];
    lam_graph *body = scope->graph;
    const lam_value *outputs = lam_resolve_vars(rec, count, values);
    for (size_t i = 0; outputs && i < count; i++) lam_graph_add_output(body, outputs[i]);

    lam_call_attrs attrs = {body, scope->name, 0};
    lam_value *inputs = lam_graph_take_values(body, body->n_inputs);
    for (int32_t i = 0; inputs && i < body->n_inputs; i++) {
        inputs[i] = scope->bindings[i].outer;
        attrs.n_arguments += scope->bindings[i].role == LAM_ARGUMENT;
    }
    lam_finish_call(rec);
    rec->depth--;
    add_call(rec, attrs, inputs, true, count, results);
}

void lam_subgraph_repeat(lam_graph *g, lam_var sibling, size_t n_arguments,
                         const lam_var *arguments, size_t n_results, lam_var *results)
{
    lam_recorder *rec = lam_recording(g);
    if (!rec) {
        lam_give_results(NULL, LAM_NO_VALUE, n_results, results);
        return;
    }
    g = lam_current_graph(rec);
    const lam_node *earlier = lam_made_by(g, lam_resolve_var(rec, sibling), &lam_op_call);
    if (!earlier) {
        lam_graph_fail(g, LAM_ERR_ARGUMENT,
                       "lam_subgraph_repeat: the value is no result of a call in this body");
        add_call(rec, (lam_call_attrs){0}, NULL, true, n_results, results);
        return;
    }
    const lam_call_attrs *attrs = earlier->attrs;
    const lam_value *given = resolve_arguments(rec, attrs->n_arguments, n_arguments, arguments);
    lam_value *inputs = lam_graph_take_values(g, earlier->n_inputs);
    for (size_t i = 0; given && inputs && i < earlier->n_inputs; i++)
        inputs[i] = i < n_arguments ? given[i] : earlier->inputs[i];
    add_call(rec, *attrs, inputs, earlier->origin.checks, n_results, results);
}
