/* The row of `loop`, and its builders. */
#include "ops/loop.h"

#include <string.h>

#include "graph/relation.h"
#include "ops/gradients/cotangents.h"
#include "ops/guards.h"
#include "ops/primitives.h"
#include "ops/replay.h"

lam_type lam_slice_type(const lam_type *x)
{
    lam_type slice = {.dtype = x->dtype, .rank = x->rank > 0 ? x->rank - 1 : LAM_UNKNOWN};
    for (int axis = 0; axis < slice.rank; axis++) slice.shape[axis] = x->shape[axis + 1];
    return slice;
}

static lam_status infer_loop(lam_graph *g, const lam_node *node, lam_type *results)
{
    const lam_scan_attrs *attrs = node->attrs;
    for (int32_t i = 0; i < node->n_results; i++) {
        const lam_type *each = lam_value_type(attrs->body, attrs->body->outputs[i]);
        results[i] = *each;
        if (i < attrs->n_carried) continue;
        if (each->rank == LAM_MAX_RANK)
            return lam_fail(g->arena->ctx, LAM_ERR_LIMIT, "stacking gives rank %d; the limit is %d",
                            each->rank + 1, LAM_MAX_RANK);
        results[i].rank++;
        results[i].shape[0] = attrs->length;
        memcpy(results[i].shape + 1, each->shape, each->rank * sizeof *each->shape);
    }
    return LAM_OK;
}

static const char *verify_loop(const lam_graph *g, const lam_node *node)
{
    const lam_scan_attrs *attrs = node->attrs;
    const lam_graph *body = attrs->body;
    if (node->n_inputs != (size_t)body->n_inputs || node->n_results != body->n_outputs)
        return "its body has another number of inputs or results";
    for (int32_t i = 0; i < body->n_inputs; i++) {
        const lam_type *outer = lam_value_type(g, node->inputs[i]);
        const lam_type *inner = lam_value_type(body, body->inputs[i]);
        const bool is_sliced = i >= attrs->n_carried && i < attrs->n_carried + attrs->n_sliced;
        if (is_sliced && (outer->rank == 0 || outer->shape[0] != attrs->length))
            return "it slices an input whose first axis is not its length";
        const lam_type each = is_sliced ? lam_slice_type(outer) : *outer;
        if (!lam_types_agree(&each, inner)) return "an input has another type in its body";
        if (i < attrs->n_carried && !lam_types_agree(inner, lam_value_type(body, body->outputs[i])))
            return "its body changes the type of a carry";
    }
    if (attrs->kind != LAM_COUNTED &&
        (attrs->n_carried == 0 || lam_value_type(body, 0)->dtype != LAM_BOOL))
        return "it may stop, but its first carry is not bool";
    return NULL;
}

/* A loop that may stop guards its own steps, and need only not start. Any other passes `active` on
 * to its body. */
static void guard_loop(lam_graph *g, const lam_node *node, lam_value active, lam_value *results)
{
    lam_scan_attrs attrs = *(const lam_scan_attrs *)node->attrs;
    if (attrs.kind != LAM_COUNTED) {
        lam_guard_truths(g, node, active, results);
        return;
    }
    const lam_graph *old = attrs.body;
    lam_graph *body = lam_graph_nested(g, old->level);
    lam_value *inputs = lam_graph_take_values(g, node->n_inputs + 1);
    if (node->n_inputs + node->n_results >= LAM_LOOP_MAX_OPERANDS)
        lam_graph_fail(g, LAM_ERR_LIMIT, "a scan under a condition has over %d inputs and results",
                       LAM_LOOP_MAX_OPERANDS - 1);
    if (g->status != LAM_OK) return;
    for (int32_t i = 0; i < old->n_inputs; i++) {
        inputs[i] = node->inputs[i];
        if (lam_graph_add_input(body, old->values[i].type) == i) body->values[i] = old->values[i];
    }
    inputs[old->n_inputs] = active;
    const lam_value own = lam_graph_add_input(body, lam_value_type(g, active));
    const lam_value *outputs = lam_add_guarded(body, old, body->inputs, own);
    for (int32_t i = 0; outputs && i < old->n_outputs; i++) lam_graph_add_output(body, outputs[i]);

    lam_node guarded = *node;
    attrs.body = body;
    guarded.inputs = inputs, guarded.n_inputs++, guarded.attrs = &attrs;
    if (lam_graph_ok(g, body->status)) lam_graph_add(g, &guarded, results);
}

static void gradient(lam_backward *b)
{
    if (((const lam_scan_attrs *)b->node->attrs)->kind != LAM_UNBOUNDED)
        lam_loop_gradient(b);
    else
        lam_graph_fail(b->g, LAM_ERR_ARGUMENT,
                       "while_loop: a gradient keeps each step's carry, so it needs a bound; give "
                       "max_steps, or use forward mode or a custom derivative");
}

static const lam_field fields[] = {
    {LAM_FIELD("body", lam_scan_attrs, body)},
    {LAM_FIELD("n_carried", lam_scan_attrs, n_carried)},
    {LAM_FIELD("n_sliced", lam_scan_attrs, n_sliced)},
    {LAM_FIELD("length", lam_scan_attrs, length)},
    {LAM_FIELD("reverse", lam_scan_attrs, reverse)},
    {LAM_FIELD("offset", lam_scan_attrs, offset)},
    {LAM_FIELD("kind", lam_scan_attrs, kind)},
    {LAM_FIELD("segment", lam_scan_attrs, segment)},
};

const lam_schema lam_scan_schema = {sizeof(lam_scan_attrs), fields, LAM_COUNT(fields)};

const lam_rules lam_loop_primitive = {
    .about = {.name = "loop"},
    .batch = lam_batch_loop,
    .infer = infer_loop,
    .guard = guard_loop,
    .gradient = gradient,
    .tangent = lam_loop_tangent,
    .needs = lam_loop_needs,
    .verify = verify_loop,
    .schema = &lam_scan_schema,
    .can_fail = true,
};

const lam_value *lam_node_loop(lam_graph *g, lam_graph *body, lam_scan_attrs attrs,
                               const lam_value *inputs)
{
    for (int32_t i = 0; i < attrs.n_carried && body->status == LAM_OK; i++)
        lam_graph_add_output(body, body->inputs[i]);
    /* A node needs a result to have a site, even one that is there only to be checked. */
    if (body->n_outputs == 0)
        lam_graph_add_output(body, lam_node_fill(body, &(lam_type){.dtype = LAM_FLOAT32}, 0));
    if (body->n_inputs + body->n_outputs > LAM_LOOP_MAX_OPERANDS)
        lam_graph_fail(body, LAM_ERR_LIMIT, "a scan has %d inputs and results; the limit is %d",
                       body->n_inputs + body->n_outputs, LAM_LOOP_MAX_OPERANDS);
    lam_value *results = lam_graph_take_values(g, body->n_outputs);
    if (!lam_graph_ok(g, body->status)) return NULL;

    const lam_origin origin = g->origin;
    g->origin.checks = false;
    for (int32_t n = 0; n < body->n_nodes; n++)
        g->origin.checks |= lam_node_checks(&body->nodes[n]);
    attrs.body = body;
    lam_graph_add(g,
                  &(lam_node){.op = &lam_loop_primitive,
                              .inputs = inputs,
                              .n_inputs = body->n_inputs,
                              .attrs = &attrs,
                              .n_results = body->n_outputs},
                  results);
    g->origin = origin;
    return g->status == LAM_OK ? results : NULL;
}

const lam_value *lam_unroll(lam_graph *g, const lam_node *loop)
{
    const lam_scan_attrs *attrs = loop->attrs;
    lam_value *inputs = lam_graph_take_values(g, loop->n_inputs);
    if (inputs) memcpy(inputs, loop->inputs, loop->n_inputs * sizeof *inputs);
    for (int64_t turn = 0; inputs && turn < attrs->length; turn++) {
        const int64_t step = attrs->reverse ? attrs->length - 1 - turn : turn;
        for (int32_t i = attrs->n_carried; i < attrs->n_carried + attrs->n_sliced; i++)
            inputs[i] = lam_node_select(g, loop->inputs[i], 0, step);
        const lam_value *outputs = lam_replay(g, attrs->body, inputs, LAM_CHECK_GRADIENTS_ONLY);
        if (!outputs) return NULL;
        memcpy(inputs, outputs, attrs->n_carried * sizeof *inputs);
    }
    return inputs;
}

const bool *lam_find_varying(const lam_activity *outer, const lam_node *loop)
{
    const lam_scan_attrs *attrs = loop->attrs;
    const lam_graph *body = attrs->body;
    bool *varies = lam_graph_take(outer->g, body->n_values, sizeof *varies);
    for (int32_t i = 0; varies && i < body->n_inputs; i++)
        varies[i] = lam_is_active(outer, loop->inputs[i]);
    for (bool grew = varies; grew;) {
        lam_spread_activity(body, 0, varies);
        grew = false;
        for (int32_t i = 0; i < attrs->n_carried; i++) {
            grew |= varies[body->outputs[i]] && !varies[i];
            varies[i] |= varies[body->outputs[i]];
        }
    }
    return varies;
}
