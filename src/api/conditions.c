/* The public functions that record what depends on a condition: while loops, and branches. */
#include "api/recorder.h"
#include "graph/relation.h"
#include "ops/control/branch.h"
#include "ops/control/while.h"

/* What is wrong with a condition is said now, before a body can trip over it. */
static lam_value resolve_condition(lam_recorder *rec, const lam_rules *op, lam_var condition)
{
    lam_graph *g = lam_current_graph(rec);
    const lam_value value = lam_resolve_var(rec, condition);
    if (value == LAM_NO_VALUE || g->status != LAM_OK) return LAM_NO_VALUE;
    lam_require_condition(g, lam_value_type(g, value));
    if (g->status != LAM_OK) lam_blame_node(rec->arena.ctx, g->n_nodes, op, rec->location);
    return value;
}

/* Ends the current scope, whose body has its outputs. Records `node` with the values that the
 * body's inputs stand for, and then `last` unless that is LAM_NO_VALUE. */
static lam_value close_scope(lam_recorder *rec, lam_node node, lam_value last, bool checks)
{
    const lam_scope *scope = &rec->scopes[rec->depth];
    const int32_t count = scope->graph->n_inputs;
    lam_value *inputs = lam_graph_take_values(scope->graph, count + 1);
    lam_finish_call(rec);
    if (!inputs || rec->root.status != LAM_OK) return LAM_NO_VALUE;
    for (int32_t i = 0; i < count; i++) inputs[i] = scope->bindings[i].outer;
    inputs[count] = last;
    node.op = scope->op, node.inputs = inputs, node.n_inputs = count + (last != LAM_NO_VALUE);
    rec->depth--;
    return lam_record_node(rec, &node, checks);
}

static void add_outputs(lam_recorder *rec, size_t count, const lam_var *values)
{
    const lam_value *outputs = lam_resolve_vars(rec, count, values);
    for (size_t i = 0; outputs && i < count; i++)
        lam_graph_add_output(lam_current_graph(rec), outputs[i]);
}

void lam_while_begin(lam_graph *g, lam_var condition, int64_t max_steps, size_t count,
                     const lam_var *initial, lam_var *carries)
{
    lam_recorder *rec = lam_recording(g);
    if (rec && (count == 0 || !carries))
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "while_loop: it needs something to carry");
    if (rec && max_steps < LAM_UNKNOWN)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "while_loop: max_steps is negative");
    lam_scope *scope = NULL;
    if (rec && g->status == LAM_OK) {
        const lam_value holds = resolve_condition(rec, &lam_op_while, condition);
        const lam_value *outer = lam_resolve_vars(rec, count, initial);
        if (outer && (scope = lam_open_scope(rec, &lam_op_while))) {
            scope->length = max_steps, scope->n_carried = (int32_t)count;
            for (size_t i = 0; i < count; i++) lam_bind(rec, rec->depth, LAM_CARRIED, outer[i]);
            lam_bind(rec, rec->depth, LAM_SHARED, holds);
        }
    }
    if (rec) lam_finish_call(rec);
    lam_give_results(rec, scope ? 0 : LAM_NO_VALUE, count, carries);
}

static lam_value close_while(lam_recorder *rec, lam_var condition, size_t count,
                             const lam_var *values, bool checks)
{
    const lam_scope *scope = &rec->scopes[rec->depth];
    if (count != (size_t)scope->n_carried)
        lam_graph_fail(scope->graph, LAM_ERR_ARGUMENT,
                       "while_loop: it has %d carries, but got %zu values", scope->n_carried,
                       count);
    add_outputs(rec, count, values);
    add_outputs(rec, 1, &condition);
    const bool is_bounded = scope->length != LAM_UNKNOWN;
    const lam_scan_attrs attrs = {.body = scope->graph,
                                  .n_carried = scope->n_carried,
                                  .length = is_bounded ? scope->length : 1,
                                  .kind = is_bounded ? LAM_BOUNDED : LAM_UNBOUNDED};
    return close_scope(rec, (lam_node){.attrs = &attrs, .n_results = scope->n_carried},
                       LAM_NO_VALUE, checks);
}

void lam_while_end(lam_graph *g, lam_var condition, size_t count, const lam_var *values,
                   lam_var *results, lam_flags flags)
{
    lam_recorder *rec = lam_recording_body(g, &lam_op_while, "lam_while_end", "lam_while_begin");
    if (rec && !results)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "lam_while_end: the list for the results is NULL");
    if (rec && flags & ~LAM_UNCHECKED)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "while_loop: does not take flags 0x%x",
                       flags & ~LAM_UNCHECKED);
    const lam_value first =
        rec ? close_while(rec, condition, count, values, !(flags & LAM_UNCHECKED)) : LAM_NO_VALUE;
    if (rec) lam_finish_call(rec);
    lam_give_results(rec, first, count, results);
}

void lam_branch_begin(lam_graph *g, lam_var condition)
{
    lam_recorder *rec = lam_recording(g);
    if (!rec) return;
    const lam_value is_taken = resolve_condition(rec, &lam_op_choose, condition);
    lam_scope *scope = lam_open_scope(rec, &lam_op_branch);
    if (scope) scope->condition = is_taken;
    lam_finish_call(rec);
}

static lam_value close_branch(lam_recorder *rec, size_t count, const lam_var *values)
{
    const lam_scope *scope = &rec->scopes[rec->depth];
    add_outputs(rec, count, values);
    const lam_branch_attrs attrs = {scope->graph};
    return close_scope(rec, (lam_node){.attrs = &attrs, .n_results = (int32_t)count},
                       scope->condition, true);
}

void lam_branch_end(lam_graph *g, size_t count, const lam_var *values, lam_var *results)
{
    lam_recorder *rec = lam_recording_body(g, &lam_op_branch, "lam_branch_end", "lam_branch_begin");
    if (rec && count && !results)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "lam_branch_end: the list for the results is NULL");
    const lam_value first = rec ? close_branch(rec, count, values) : LAM_NO_VALUE;
    if (rec) lam_finish_call(rec);
    lam_give_results(rec, first, count, results);
}

lam_var lam_choose(lam_graph *g, lam_var condition, lam_var if_true, lam_var if_false)
{
    lam_recorder *rec = lam_recording(g);
    if (!rec) return (lam_var){0};
    const lam_node node = {.op = &lam_op_choose,
                           .inputs =
                               lam_resolve_vars(rec, 3, (lam_var[]){condition, if_true, if_false}),
                           .n_inputs = 3};
    const lam_value chosen = node.inputs ? lam_record_node(rec, &node, true) : LAM_NO_VALUE;
    lam_finish_call(rec);
    return lam_var_of(rec, chosen);
}
