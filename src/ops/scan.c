#include "ops/scan.h"

#include <string.h>

#include "core/arith.h"
#include "ops/axes.h"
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

const lam_rules lam_loop_primitive = {
    .about = {.name = "loop"},
    .infer = infer_loop,
    .gradient = lam_loop_gradient,
    .attrs_size = sizeof(lam_scan_attrs),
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

static bool is_same_type(const lam_type *a, const lam_type *b)
{
    return a->dtype == b->dtype && a->rank == b->rank &&
           (a->rank == LAM_UNKNOWN || lam_same_shape(a, b));
}

/* Broadcasts a carry's type with that of its next value. Returns whether they fit together. */
static bool widen_shape(lam_type *carry, const lam_type *next)
{
    const lam_type old = *carry;
    const bool is_unknown = old.rank == LAM_UNKNOWN || next->rank == LAM_UNKNOWN;
    carry->rank = is_unknown ? LAM_UNKNOWN : (int)lam_max(old.rank, next->rank);
    for (int back = 1; back <= carry->rank; back++) {
        const int64_t was = back <= old.rank ? old.shape[old.rank - back] : 1;
        const int64_t is = back <= next->rank ? next->shape[next->rank - back] : 1;
        if (was != is && lam_min(was, is) != LAM_UNKNOWN && was != 1 && is != 1) return false;
        carry->shape[carry->rank - back] = was == 1 ? is : was;
    }
    return true;
}

/* Returns whether the carry has changed. */
static bool widen(lam_graph *g, int32_t index, lam_type *type, bool *is_weak,
                  const lam_value_info *next)
{
    const lam_type old = *type;
    const bool was_weak = *is_weak;
    if (!widen_shape(type, next->type))
        lam_graph_fail(g, LAM_ERR_SHAPE, "carry %d is %s, but the body makes it %s", index,
                       lam_type_phrase(&old).text, lam_type_phrase(next->type).text);
    const lam_dtype given = next->type->dtype, promoted = lam_dtype_promote(old.dtype, given);
    const lam_dtype strong = was_weak ? given : old.dtype;
    const bool are_exact = lam_is_exact(old.dtype) && lam_is_exact(given);
    const bool yields = was_weak != next->is_weak && promoted != LAM_NO_DTYPE &&
                        lam_is_exact(strong) == are_exact && strong != LAM_BOOL &&
                        lam_is_complex(strong) == lam_is_complex(promoted);
    type->dtype = yields ? strong : promoted;
    *is_weak &= next->is_weak;
    return g->status == LAM_OK && (!is_same_type(type, &old) || *is_weak != was_weak);
}

/* The recorded body for inputs of these types, with carries wide enough for what it makes of them.
 * NULL on failure. */
static const lam_graph *settle(lam_graph *g, const lam_node *node)
{
    const lam_scan_attrs *attrs = node->attrs;
    const lam_graph *body = attrs->body;
    lam_value_info *inputs = lam_graph_take(g, node->n_inputs, sizeof *inputs);
    lam_type *types = lam_graph_take(g, node->n_inputs, sizeof *types);
    if (!inputs || !types) return NULL;

    bool differs = false;
    for (int32_t i = 0; i < body->n_inputs; i++) {
        const lam_value_info *recorded = &body->values[body->inputs[i]];
        types[i] = *lam_value_type(g, node->inputs[i]);
        if (i >= attrs->n_carried && i < attrs->n_carried + attrs->n_sliced)
            types[i] = lam_slice_type(&types[i]);
        inputs[i] = (lam_value_info){.type = &types[i], .is_weak = recorded->is_weak};
        differs |= !is_same_type(&types[i], recorded->type);
    }
    do {
        if (differs) body = lam_replay_anew(g, LAM_RECORDING, attrs->body, inputs, LAM_CHECK_ALL);
        differs = false;
        for (int32_t i = 0; body && i < attrs->n_carried; i++)
            differs |= widen(g, i, &types[i], &inputs[i].is_weak, &body->values[body->outputs[i]]);
    } while (differs);
    return g->status == LAM_OK ? body : NULL;
}

/* What is sliced and what is stacked all have the scan's length. Gives that, if it is known. */
static int64_t relate_length(lam_relation *r)
{
    const lam_scan_attrs *attrs = r->node->attrs;
    int64_t length = attrs->length;
    for (int32_t i = attrs->n_carried; i < r->node->n_results && length == LAM_UNKNOWN; i++)
        if (r->out[i].rank > 0) length = r->out[i].shape[0];
    for (int turn = 0; turn < 2; turn++) {
        for (lam_type *x = r->in + attrs->n_carried; x < r->in + attrs->n_carried + attrs->n_sliced;
             x++) {
            if (x->rank == 0)
                lam_graph_fail(r->g, LAM_ERR_SHAPE, "a scalar has no time axis to be sliced along");
            if (x->rank <= 0) continue;
            if (length == LAM_UNKNOWN) length = x->shape[0];
            if (x->shape[0] == LAM_UNKNOWN) x->shape[0] = length;
            if (x->shape[0] != length)
                lam_graph_fail(r->g, LAM_ERR_SHAPE, "it has %" PRId64 " steps, but slices %s",
                               length, lam_type_phrase(x).text);
        }
    }
    return length;
}

static void relate_scan(lam_relation *r)
{
    const lam_scan_attrs *attrs = r->node->attrs;
    const int64_t length = relate_length(r);
    const lam_graph *body = r->g->status == LAM_OK ? settle(r->g, r->node) : NULL;
    for (int32_t i = 0; body && i < r->node->n_results; i++) {
        const bool stacks = i >= attrs->n_carried;
        const lam_type *each = lam_value_type(body, stacks ? body->outputs[i] : body->inputs[i]);
        lam_type *y = &r->out[i];
        if (each->dtype != LAM_NO_DTYPE) y->dtype = each->dtype;
        if (each->rank == LAM_UNKNOWN) continue;
        lam_relate_rank(r, y, each->rank + stacks, y);
        if (stacks) lam_relate_extent(r, y, 0, length, y);
        for (int axis = 0; axis < each->rank; axis++)
            lam_relate_extent(r, y, axis + stacks, each->shape[axis], y);
    }
}

static lam_value as_carry(lam_graph *g, lam_value x, const lam_type *type)
{
    return lam_node_fit(g, lam_node_narrow(g, x, type->dtype), type);
}

static void expand_scan(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_scan_attrs attrs = *(const lam_scan_attrs *)node->attrs;
    const lam_graph *recorded = settle(g, node);
    const lam_checking checking = node->origin.checks ? LAM_CHECK_ALL : LAM_CHECK_NOTHING;
    lam_graph *body = recorded ? lam_replay_anew(g, g->stage, recorded, NULL, checking) : NULL;
    lam_value *inputs = lam_graph_take_values(g, node->n_inputs);
    if (!body || !inputs) return;

    memcpy(inputs, node->inputs, node->n_inputs * sizeof *inputs);
    body->origin = node->origin;
    for (int32_t i = 0; i < attrs.n_carried; i++) {
        inputs[i] = as_carry(g, inputs[i], &node->types[i]);
        body->outputs[i] = as_carry(body, body->outputs[i], &node->types[i]);
    }
    if (attrs.n_sliced) attrs.length = lam_value_type(g, inputs[attrs.n_carried])->shape[0];
    const lam_value *made = lam_node_loop(g, body, attrs, inputs);
    if (made) memcpy(results, made, node->n_results * sizeof *results);
}

const lam_rules lam_op_scan = {
    .about = {.name = "scan"},
    .relate = relate_scan,
    .expand = expand_scan,
    .attrs_size = sizeof(lam_scan_attrs),
    .inputs_apart = true,
};
