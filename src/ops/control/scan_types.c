/* Follows the types of a scan's carries from step to step, until they stop changing. */
#include "ops/control/scan_types.h"

#include "core/arith.h"
#include "graph/relation.h"
#include "ops/replay.h"
#include "ops/table.h"
#include "ops/weak.h"

static lam_dtype promoted(lam_dtype a, bool a_is_weak, lam_dtype b, bool b_is_weak)
{
    const lam_dtype both = lam_dtype_promote(a, b), strong = a_is_weak ? b : a;
    const bool yields = a_is_weak != b_is_weak && both != LAM_NO_DTYPE && strong != LAM_BOOL &&
                        lam_is_exact(strong) == (lam_is_exact(a) && lam_is_exact(b)) &&
                        lam_is_complex(strong) == lam_is_complex(both);
    return yields ? strong : both;
}

/* Those of the first step, weak as the body has them; or NULL. */
static lam_value_info *first_inputs(lam_graph *g, const lam_node *scan)
{
    const lam_scan_attrs *attrs = scan->attrs;
    lam_value_info *inputs = lam_graph_take(g, scan->n_inputs, sizeof *inputs);
    lam_type *types = lam_graph_take(g, scan->n_inputs, sizeof *types);
    if (g->status != LAM_OK) return NULL;
    for (int32_t i = 0; i < attrs->body->n_inputs; i++) {
        types[i] = *lam_value_type(g, scan->inputs[i]);
        if (i >= attrs->n_carried && i < attrs->n_carried + attrs->n_sliced)
            types[i] = lam_slice_type(&types[i]);
        inputs[i].type = &types[i];
        lam_copy_weakness(&inputs[i], lam_input_of(attrs->body, i));
    }
    return inputs;
}

static const lam_scan_attrs *with_current_weakness(lam_graph *g, const lam_node *scan)
{
    lam_scan_attrs *attrs = lam_graph_take(g, 1, sizeof *attrs);
    lam_value_info *inputs = first_inputs(g, scan);
    if (!inputs) return scan->attrs;
    *attrs = *(const lam_scan_attrs *)scan->attrs;
    for (size_t i = 0; i < scan->n_inputs; i++)
        lam_copy_weakness(&inputs[i], &g->values[scan->inputs[i]]);
    attrs->body = lam_body_for(g, attrs->body, inputs);
    return attrs->body ? attrs : scan->attrs;
}

void lam_record_loop(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_node loop = *node;
    loop.attrs = with_current_weakness(g, node);
    lam_graph_add(g, &loop, results);
}

/* A weak value takes the dtype of the carry that it replaces, as it would on meeting that. */
static lam_value_info next_carry(lam_graph *g, const lam_graph *body, int32_t i)
{
    const lam_value_info *old = lam_input_of(body, i), *next = lam_result_of(body, i);
    lam_type *type = next->is_weak && !old->is_weak ? lam_graph_take(g, 1, sizeof *type) : NULL;
    if (!type)
        return (lam_value_info){
            .type = next->type, .is_weak = next->is_weak, .is_sized = next->is_sized};
    *type = *next->type;
    const bool yields = !next->is_sized || !lam_is_exact(old->type->dtype);
    type->dtype = promoted(old->type->dtype, false, next->type->dtype, yields);
    return (lam_value_info){.type = type};
}

/* Makes `inputs` those of the step after `body`. Gives the first carry that changes, or -1. */
static int32_t advance(lam_graph *g, const lam_graph *body, int32_t n_carried,
                       lam_value_info *inputs)
{
    int32_t changed = -1;
    for (int32_t i = n_carried - 1; i >= 0; i--) {
        inputs[i] = next_carry(g, body, i);
        if (!lam_are_alike(&inputs[i], lam_input_of(body, i))) changed = i;
    }
    return changed;
}

/* The bodies of different steps are compared node by node, so all have their calls inlined. */
static const lam_graph *without_calls(lam_graph *g, const lam_graph *body)
{
    for (int32_t n = 0; n < body->n_nodes; n++)
        if (body->nodes[n].op->is_inlined)
            return lam_replay_anew(g, LAM_RECORDING, body, NULL, LAM_CHECK_ALL);
    return body;
}

lam_scan_types lam_find_scan_types(lam_graph *g, const lam_node *scan)
{
    /* A change may pass through every carry in turn, and then each may change a few times more. */
    enum { SPARE_STEPS = 8 };
    const lam_scan_attrs *attrs = scan->attrs;
    const int32_t most = attrs->n_carried + SPARE_STEPS;
    lam_scan_types by_step = {lam_graph_take(g, most, sizeof(lam_graph *)), 0, attrs->n_carried,
                              lam_inputs_are_known(g, scan)};
    const lam_graph *recorded = without_calls(g, attrs->body);
    lam_value_info *inputs = recorded && by_step.bodies ? first_inputs(g, scan) : NULL;
    for (const lam_graph *body; inputs && (body = lam_body_for(g, recorded, inputs));) {
        by_step.bodies[by_step.count++] = body;
        const int32_t changed = advance(g, body, attrs->n_carried, inputs);
        if (changed < 0 && g->status == LAM_OK) return by_step;
        if (by_step.count < most && g->status == LAM_OK) continue;
        if (by_step.is_known)
            lam_graph_fail(g, LAM_ERR_SHAPE,
                           "carry %d never settles: one step turns %s into %s; start it as an "
                           "array of the shape and dtype that it is to keep",
                           changed, lam_type_phrase(lam_input_of(body, changed)->type).text,
                           lam_type_phrase(inputs[changed].type).text);
        break;
    }
    return (lam_scan_types){0};
}

bool lam_widen(lam_type *type, bool *is_weak, const lam_value_info *other)
{
    const lam_type old = *type, *next = other->type;
    type->rank = (int)lam_max(old.rank, next->rank);
    for (int back = 1; back <= type->rank; back++) {
        const int64_t was = back <= old.rank ? old.shape[old.rank - back] : 1;
        const int64_t is = back <= next->rank ? next->shape[next->rank - back] : 1;
        if (was != is && was != 1 && is != 1) return false;
        type->shape[type->rank - back] = was == 1 ? is : was;
    }
    type->dtype = promoted(old.dtype, *is_weak, next->dtype, other->is_weak);
    *is_weak &= other->is_weak;
    return true;
}

/* Whether a value can be converted and broadcast to another's type, and lose only by rounding. A
 * weak integer might not fit a narrower one. */
static bool widens_to(const lam_value_info *narrow, const lam_value_info *wide)
{
    lam_type type = *narrow->type;
    bool is_weak =
        narrow->is_weak && !lam_is_exact(wide->type->dtype) && !lam_is_half(wide->type->dtype);
    return lam_widen(&type, &is_weak, wide) && lam_same_type(&type, wide->type);
}

/* A derivative also depends on what lies between its variables and itself. */
static bool spans(const lam_graph *g, const lam_node *node, int32_t n)
{
    for (size_t i = 0; node->op->count_variables && i < node->op->count_variables(node); i++)
        if (g->values[node->inputs[i]].node < n) return true;
    return false;
}

/* Whether the wide body's node gives what the narrow one's does, widened; if its inputs do.
 * `last_widened` is the latest node of the narrow body whose inputs differ, or -1. */
static bool commutes(const lam_graph *narrow, const lam_node *ours, const lam_graph *wide,
                     const lam_node *theirs, int32_t *last_widened)
{
    bool has_same_inputs = true, has_same_dtypes = true;
    for (size_t i = 0; i < ours->n_inputs; i++) {
        const lam_type *a = lam_value_type(narrow, ours->inputs[i]),
                       *b = lam_value_type(wide, theirs->inputs[i]);
        has_same_inputs &= lam_same_type(a, b);
        has_same_dtypes &= a->dtype == b->dtype;
    }
    if (has_same_inputs) return !spans(narrow, ours, *last_widened);
    *last_widened = (int32_t)(ours - narrow->nodes);
    if (!ours->op->is_elementwise) return false;

    /* Integers wrap and truth is sharp, but floats only round. */
    const lam_value_info *a = &narrow->values[ours->output], *b = &wide->values[theirs->output];
    const bool only_rounds = a->type->dtype == b->type->dtype || a->is_weak;
    return widens_to(a, b) && (has_same_dtypes || (only_rounds && !lam_is_exact(b->type->dtype)));
}

static int32_t past_adapting(const lam_graph *body, int32_t n)
{
    while (n < body->n_nodes && body->nodes[n].op == &lam_op_adapt) n++;
    return n;
}

/* Both come from one recording, so their nodes go together, but for those that adapt weak values.
 */
static bool can_stand_for(const lam_graph *wide, const lam_graph *narrow, int32_t n_carried)
{
    for (int32_t i = 0; i < n_carried; i++)
        if (!widens_to(lam_input_of(narrow, i), lam_input_of(wide, i))) return false;
    int32_t last_widened = -1;
    for (int32_t n = past_adapting(narrow, 0), w = past_adapting(wide, 0); n < narrow->n_nodes;
         n = past_adapting(narrow, n + 1), w = past_adapting(wide, w + 1))
        if (!commutes(narrow, &narrow->nodes[n], wide, &wide->nodes[w], &last_widened))
            return false;
    return true;
}

bool lam_can_start_settled(const lam_scan_types *by_step)
{
    for (int32_t t = 0; t < by_step->count - 1; t++)
        if (!can_stand_for(by_step->bodies[by_step->count - 1], by_step->bodies[t],
                           by_step->n_carried))
            return false;
    return true;
}
