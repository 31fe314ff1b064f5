/* The public functions that record a scan. */
#include "api/recorder.h"

void lam_scan_begin(lam_graph *g, int64_t length, lam_flags flags)
{
    lam_recorder *rec = lam_recording(g);
    if (!rec) return;
    if (flags & ~LAM_REVERSE)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "scan: does not take flags 0x%x", flags & ~LAM_REVERSE);
    if (length < LAM_UNKNOWN) lam_graph_fail(g, LAM_ERR_ARGUMENT, "scan: its length is negative");
    lam_scope *scope = lam_open_scope(rec, &lam_op_scan);
    if (scope) scope->length = length, scope->reverse = flags & LAM_REVERSE;
    lam_finish_call(rec);
}

static lam_recorder *scanning(lam_graph *g, const char *function)
{
    return lam_recording_body(g, &lam_op_scan, function, "lam_scan_begin");
}

static lam_var bind(lam_recorder *rec, lam_binding_role role, lam_var outer)
{
    if (!rec) return (lam_var){0};
    const lam_value value = lam_resolve_at(rec, rec->depth - 1, outer);
    if (role == LAM_SLICED && lam_value_type(rec->scopes[rec->depth - 1].graph, value)->rank == 0)
        lam_graph_fail(lam_current_graph(rec), LAM_ERR_SHAPE,
                       "scan: a scalar has no time axis to be sliced along");
    const lam_value input = lam_bind(rec, rec->depth, role, value);
    lam_finish_call(rec);
    return lam_var_of(rec, input);
}

lam_var lam_scan_carry(lam_graph *g, lam_var initial)
{
    return bind(scanning(g, "lam_scan_carry"), LAM_CARRIED, initial);
}

lam_var lam_scan_slice(lam_graph *g, lam_var xs)
{
    return bind(scanning(g, "lam_scan_slice"), LAM_SLICED, xs);
}

void lam_scan_cancel(lam_graph *g)
{
    lam_recorder *rec = lam_recording(g);
    if (rec && !lam_is_control_flow(rec->scopes[rec->depth].op))
        rec = scanning(g, "lam_scan_cancel");
    if (rec) rec->depth--;
}

/* Puts the body's inputs in the order of their roles, and gives the values that they stand for. */
static lam_value *sort_inputs(const lam_scope *scope, lam_scan_attrs *attrs)
{
    lam_graph *body = scope->graph;
    lam_value *outer = lam_graph_take_values(body, body->n_inputs),
              *inner = lam_graph_take_values(body, body->n_inputs);
    if (!outer || !inner) return NULL;
    int32_t count = 0;
    for (lam_binding_role role = 0; role < LAM_ROLES; role++) {
        for (int32_t i = 0; i < body->n_inputs; i++) {
            if (scope->bindings[i].role != role) continue;
            inner[count] = body->inputs[i];
            outer[count++] = scope->bindings[i].outer;
            attrs->n_carried += role == LAM_CARRIED;
            attrs->n_sliced += role == LAM_SLICED;
        }
    }
    body->inputs = inner;
    return outer;
}

static lam_value close_scan(lam_recorder *rec, size_t count, const lam_var *values)
{
    const lam_scope *scope = &rec->scopes[rec->depth];
    lam_graph *body = scope->graph;
    const lam_value *outputs = lam_resolve_vars(rec, count, values);
    for (size_t i = 0; outputs && i < count; i++) lam_graph_add_output(body, outputs[i]);

    lam_scan_attrs attrs = {.body = body, .length = scope->length, .reverse = scope->reverse};
    const lam_value *inputs = sort_inputs(scope, &attrs);
    if (count < (size_t)attrs.n_carried)
        lam_graph_fail(body, LAM_ERR_ARGUMENT, "scan: it has %d carries, but got %zu values",
                       attrs.n_carried, count);
    if (attrs.length == LAM_UNKNOWN && attrs.n_sliced == 0)
        lam_graph_fail(body, LAM_ERR_ARGUMENT, "scan: give it a length, or something to slice");
    lam_finish_call(rec);
    if (rec->root.status != LAM_OK) return LAM_NO_VALUE;
    rec->depth--;
    return lam_record_node(rec,
                           &(lam_node){.op = &lam_op_scan,
                                       .inputs = inputs,
                                       .n_inputs = body->n_inputs,
                                       .attrs = &attrs,
                                       .n_results = (int32_t)count},
                           true);
}

void lam_scan_end(lam_graph *g, size_t count, const lam_var *values, lam_var *results)
{
    lam_recorder *rec = scanning(g, "lam_scan_end");
    if (rec && count && !results)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "lam_scan_end: the list for the results is NULL");
    const lam_value first = rec ? close_scan(rec, count, values) : LAM_NO_VALUE;
    if (rec) lam_finish_call(rec);
    lam_give_results(rec, first, count, results);
}
