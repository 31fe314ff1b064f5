/* The row of `scan`, which expands to one loop or more. */
#include "ops/control/scan.h"

#include <string.h>

#include "core/arith.h"
#include "ops/axes.h"
#include "ops/control/scan_types.h"
#include "ops/primitives.h"
#include "ops/replay.h"
#include "ops/table.h"
#include "ops/weak.h"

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

/* What holds of a result whichever steps run. */
static lam_type common_type(const lam_scan_types *by_step, int32_t result, bool is_carry)
{
    const lam_value_info *(*value_of)(const lam_graph *, int32_t) =
        is_carry ? lam_input_of : lam_result_of;
    lam_type common = *value_of(by_step->bodies[0], result)->type;
    for (int32_t t = 1; t < by_step->count; t++) {
        const lam_type *type = value_of(by_step->bodies[t], result)->type;
        if (type->dtype != common.dtype) common.dtype = LAM_NO_DTYPE;
        if (type->rank != common.rank) common.rank = LAM_UNKNOWN;
        for (int axis = 0; axis < common.rank; axis++)
            if (type->shape[axis] != common.shape[axis]) common.shape[axis] = LAM_UNKNOWN;
    }
    return common;
}

/* The type of a last carry, or of one of what is stacked. */
static lam_type type_after(lam_graph *g, const lam_scan_types *by_step, int32_t result,
                           int64_t length)
{
    const bool is_carry = result < by_step->n_carried;
    if (length == LAM_UNKNOWN || !by_step->is_known) return common_type(by_step, result, is_carry);
    const int32_t steps = (int32_t)lam_min(length, by_step->count);
    if (is_carry)
        return *lam_input_of(by_step->bodies[lam_min(steps, by_step->count - 1)], result)->type;

    lam_type all = *lam_result_of(by_step->bodies[0], result)->type;
    bool is_weak = lam_result_of(by_step->bodies[0], result)->is_weak;
    for (int32_t t = 1; t < (length ? steps : by_step->count); t++) {
        const lam_value_info *each = lam_result_of(by_step->bodies[t], result);
        if (!lam_widen(&all, &is_weak, each))
            lam_graph_fail(g, LAM_ERR_SHAPE,
                           "it cannot stack %s from its first step with %s from a later one",
                           lam_type_phrase(lam_result_of(by_step->bodies[0], result)->type).text,
                           lam_type_phrase(each->type).text);
    }
    return all;
}

static void relate_scan(lam_relation *r)
{
    const lam_scan_attrs *attrs = r->node->attrs;
    const int64_t length = relate_length(r);
    const lam_scan_types by_step = lam_find_scan_types(r->g, r->node);
    for (int32_t i = 0; by_step.count && i < r->node->n_results; i++) {
        const bool stacks = i >= attrs->n_carried;
        const lam_type each = type_after(r->g, &by_step, i, length);
        lam_type *y = &r->out[i];
        if (each.dtype != LAM_NO_DTYPE) y->dtype = each.dtype;
        if (each.rank == LAM_UNKNOWN) continue;
        lam_relate_rank(r, y, each.rank + stacks, y);
        if (stacks) lam_relate_extent(r, y, 0, length, y);
        for (int axis = 0; axis < each.rank; axis++)
            lam_relate_extent(r, y, axis + stacks, each.shape[axis], y);
    }
}

static lam_value fitted(lam_graph *g, lam_value x, const lam_type *type)
{
    return lam_node_fit(g, lam_node_narrow(g, x, type->dtype), type);
}

/* A scan that is being expanded, into one loop after another. */
typedef struct expansion {
    lam_graph *g;
    const lam_node *node;
    lam_scan_attrs attrs;
    lam_scan_types by_step;
    lam_value *carries; /* as they are after the steps so far */
    int64_t done;       /* how many those are */
} expansion;

/* The next `count` steps, with the types of step t. Gives the loop's results, or NULL. A step that
 * changes types is a loop too, so that a failure in it has a step; its carries go in as slices, and
 * come out stacked. */
static const lam_value *add_steps(expansion *e, int32_t t, int64_t count)
{
    lam_graph *g = e->g;
    const lam_node *node = e->node;
    const bool changes_types = t < e->by_step.count - 1;
    const lam_graph *recorded = e->by_step.bodies[t], *next = e->by_step.bodies[t + changes_types];
    const lam_checking checking = node->origin.checks ? LAM_CHECK_ALL : LAM_CHECK_NOTHING;
    lam_graph *body = lam_replay_anew(g, g->level, recorded, NULL, checking);
    lam_value *inputs = lam_graph_take_values(g, node->n_inputs);
    if (!body || !inputs) return NULL;

    lam_scan_attrs attrs = e->attrs;
    const int32_t n_carried = attrs.n_carried;
    attrs.length = count;
    attrs.offset = attrs.reverse ? e->attrs.length - e->done - count : e->done;
    memcpy(inputs, node->inputs, node->n_inputs * sizeof *inputs);
    for (int32_t i = 0; i < n_carried; i++) {
        inputs[i] = fitted(g, e->carries[i], lam_input_of(recorded, i)->type);
        if (changes_types) inputs[i] = lam_node_new_axis(g, inputs[i], 0);
    }
    for (int32_t i = n_carried; i < n_carried + attrs.n_sliced && count < e->attrs.length; i++)
        inputs[i] = lam_node_slice(g, inputs[i], 0, attrs.offset, count);
    body->origin = node->origin;
    for (int32_t i = 0; i < node->n_results; i++) {
        const lam_type type =
            i < n_carried ? *lam_input_of(next, i)->type : lam_slice_type(&node->types[i]);
        body->outputs[i] = fitted(body, body->outputs[i], &type);
    }
    if (changes_types) attrs.n_carried = 0, attrs.n_sliced += n_carried;

    const lam_value *made = lam_node_loop(g, body, attrs, inputs);
    for (int32_t i = 0; made && i < n_carried; i++)
        e->carries[i] = changes_types ? lam_node_select(g, made[i], 0, 0) : made[i];
    e->done += count;
    return made;
}

/* The steps before the carries' types have settled are peeled off, unless that changes nothing. */
static void expand_scan(lam_graph *g, const lam_node *node, lam_value *results)
{
    expansion e = {
        g, node, *(const lam_scan_attrs *)node->attrs, lam_find_scan_types(g, node), results, 0};
    const int32_t n_carried = e.attrs.n_carried;
    if (e.attrs.n_sliced) e.attrs.length = lam_value_type(g, node->inputs[n_carried])->shape[0];
    const int64_t length = e.attrs.length;
    const lam_value **loops = lam_graph_take(g, e.by_step.count, sizeof *loops);
    lam_value *pieces = lam_graph_take_values(g, e.by_step.count);
    if (g->status != LAM_OK) return;

    memcpy(results, node->inputs, n_carried * sizeof *results);
    const int32_t last = e.by_step.count - 1;
    int32_t n_loops = 0;
    if (length <= last || !lam_can_start_settled(&e.by_step))
        for (; n_loops < lam_min(last, length); n_loops++)
            loops[n_loops] = add_steps(&e, n_loops, 1);
    if (e.done < length || last == 0) loops[n_loops++] = add_steps(&e, last, length - e.done);

    for (int32_t i = n_carried; i < node->n_results && g->status == LAM_OK; i++) {
        for (int32_t n = 0; n < n_loops; n++)
            pieces[e.attrs.reverse ? n_loops - 1 - n : n] = loops[n][i];
        results[i] = n_loops == 0 ? lam_node_fill(g, &node->types[i], 0)
                     : n_loops == 1
                         ? pieces[0]
                         : lam_node_of(g, &lam_op_concatenate, pieces, n_loops, &(lam_attr){0});
    }
}

const lam_rules lam_op_scan = {
    .about = {.name = "scan"},
    .relate = relate_scan,
    .record = lam_record_loop,
    .expand = expand_scan,
    .schema = &lam_scan_schema,
    .inputs_apart = true,
};
