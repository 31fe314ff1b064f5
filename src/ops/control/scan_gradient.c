/* A loop's gradient is a loop in the other direction. Each step is computed again from the carries
 * that it began with, and then differentiated, so nothing else is kept for it. */
#include "graph/bodies.h"
#include "ops/algebra.h"
#include "ops/control/scan.h"
#include "ops/control/sparse_sums.h"
#include "ops/control/vjp.h"
#include "ops/linalg/one_triangle.h"
#include "ops/primitives/gather.h"
#include "ops/replay.h"

/* The backward loop, while it is being built. Arrays are indexed by the forward body's inputs or
 * outputs. */
typedef struct reversal {
    lam_backward *b;
    const lam_scan_attrs *forward;
    const bool *varies;
    lam_graph *body;
    lam_value *operands; /* what the outer graph gives each input of `body` */
    /* Values of `body`: */
    lam_value *primals, *cotangents, *totals;
    lam_value *lost;       /* by the rounding of a long total; else LAM_NO_VALUE */
    lam_support *supports; /* of the carried cotangents and the totals */
    /* For each carried support, the type of its mask; or NULL if supports are not followed. */
    lam_type *masks;
    bool selects;
    /* The indices of its results, by input; -1 for one that says nothing. */
    int32_t *gradient_of, *mask_of;
    /* A table has no total: a step's gradient for it, and that gradient's mask, are sparse sums. */
    bool *is_table;
    lam_value *table_gradients, *table_masks;
    lam_sparse_sums sparse;
} reversal;

static bool is_sliced(const reversal *r, int32_t input)
{
    return input >= r->forward->n_carried && input < r->forward->n_carried + r->forward->n_sliced;
}

static lam_value pass_in(reversal *r, lam_value operand, const lam_type *type)
{
    r->operands[r->body->n_inputs] = operand;
    return lam_graph_add_input(r->body, type);
}

/* For an input of the forward body, with what the outer graph knows of it. */
static lam_value pass_in_primal(reversal *r, int32_t input, lam_value operand)
{
    const lam_value x = pass_in(r, operand, lam_value_type(r->forward->body, input));
    if (x == LAM_NO_VALUE) return x;
    r->body->values[x].varies = r->b->g->values[operand].varies;
    r->body->values[x].is_lopsided =
        lam_value_type(r->body, x)->rank >= 2 &&
        lam_may_be_lopsided(&r->b->activity, r->b->node->inputs[input]);
    return x;
}

/* Whether an input that is not sliced is the same in every step. */
static bool is_shared(const reversal *r, int32_t input)
{
    return input >= r->forward->n_carried || r->forward->body->outputs[input] == input;
}

static bool has_carry(const reversal *r, int32_t input)
{
    return r->varies[input] && !is_sliced(r, input) && !r->is_table[input];
}

/* It carries the cotangents of the carries, and a running total for each shared value. */
static void add_carries(reversal *r)
{
    lam_graph *g = r->b->g;
    const lam_graph *forward = r->forward->body;
    for (int32_t i = 0; i < forward->n_inputs; i++) {
        if (!has_carry(r, i)) continue;
        lam_type type = *lam_value_type(forward, i);
        if (is_shared(r, i)) type.dtype = lam_facts(type.dtype)->accumulator;
        lam_value start = i < r->forward->n_carried ? r->b->cotangents[i] : LAM_NO_VALUE;
        start = start == LAM_NO_VALUE ? lam_node_fill(g, &type, 0)
                                      : lam_node_convert(g, start, type.dtype);
        (is_shared(r, i) ? r->totals : r->cotangents)[i] = pass_in(r, start, &type);
        if (is_shared(r, i) && type.dtype == LAM_FLOAT32 &&
            r->forward->length > LAM_MOST_FLOAT32_TERMS)
            r->lost[i] = pass_in(r, lam_node_fill(g, &type, 0), &type);
    }
}

/* The mask that a carry or a total starts with. */
static lam_value first_mask(const reversal *r, int32_t input)
{
    const lam_backward *b = r->b;
    const bool is_given = input < r->forward->n_carried && b->cotangents[input] != LAM_NO_VALUE;
    if (is_given && lam_is_partial(b->supports[input])) return b->supports[input].mask;
    return lam_node_fill(b->g, &r->masks[input], is_given);
}

static void add_carried_masks(reversal *r)
{
    for (int32_t i = 0; i < r->forward->body->n_inputs && r->masks; i++) {
        if (!has_carry(r, i)) continue;
        const lam_value start = lam_node_fit(r->b->g, first_mask(r, i), &r->masks[i]);
        r->supports[i] = (lam_support){pass_in(r, start, &r->masks[i]), .is_selected = r->selects};
    }
}

static lam_support sliced_support(reversal *r, lam_support stacked)
{
    if (!r->masks || !lam_is_partial(stacked)) return lam_everywhere;
    lam_type type = *lam_value_type(r->b->g, stacked.mask);
    const lam_type each = lam_slice_type(&type);
    type.shape[0] = r->forward->length;
    return (lam_support){pass_in(r, lam_node_broadcast(r->b->g, stacked.mask, &type), &each),
                         .is_selected = stacked.is_selected};
}

/* It slices the history of the carries that change, what was sliced, and the cotangents of what was
 * stacked. */
static void add_slices(reversal *r, lam_support *of_outputs)
{
    const lam_graph *forward = r->forward->body;
    const lam_node *node = r->b->node;
    const int32_t n_carried = r->forward->n_carried;
    const lam_value history = node->output + node->n_results - n_carried;
    for (int32_t i = 0; i < n_carried + r->forward->n_sliced; i++)
        if (is_sliced(r, i) || !is_shared(r, i))
            r->primals[i] = pass_in_primal(r, i, i < n_carried ? history + i : node->inputs[i]);
    for (int32_t i = n_carried; i < forward->n_outputs; i++) {
        if (r->b->cotangents[i] == LAM_NO_VALUE) continue;
        r->cotangents[i] =
            pass_in(r, r->b->cotangents[i], lam_value_type(forward, forward->outputs[i]));
        of_outputs[i] = sliced_support(r, r->b->supports[i]);
    }
}

/* Outputs a step's gradient for an input, added to its total if it has one. A long total goes by
 * Kahan's method, since one in float64 would keep the loop out of a region. */
static void put_out(const reversal *r, int32_t input, lam_value gradient)
{
    lam_graph *body = r->body;
    const lam_value total = r->totals[input], lost = r->lost[input];
    const lam_value term = plus(body, gradient, lost), sum = plus(body, total, term);
    lam_graph_add_output(body, sum);
    if (lost != LAM_NO_VALUE)
        lam_graph_add_output(body, minus(body, term, minus(body, sum, total)));
}

/* Gives `type` the extents that `other` has more of. Returns whether there were any. */
static bool widen(lam_type *type, const lam_type *other)
{
    bool grew = false;
    for (int axis = 0; axis < other->rank; axis++)
        if (type->shape[axis] == 1 && other->shape[axis] != 1)
            type->shape[axis] = other->shape[axis], grew = true;
    return grew;
}

/* Outputs the support of that gradient. Returns false if its carry is too narrow for it. */
static bool put_out_mask(const reversal *r, int32_t input, lam_support reached)
{
    lam_graph *body = r->body;
    r->mask_of[input] = lam_is_partial(reached) ? body->n_outputs : -1;
    if (is_sliced(r, input)) {
        if (lam_is_partial(reached)) lam_graph_add_output(body, reached.mask);
        return true;
    }
    if (widen(&r->masks[input], lam_value_type(body, reached.mask))) return false;
    if (is_shared(r, input)) reached = lam_union(body, reached, r->supports[input]);
    lam_graph_add_output(body, lam_is_partial(reached)
                                   ? lam_node_fit(body, reached.mask, &r->masks[input])
                                   : lam_node_fill(body, &r->masks[input], 1));
    return true;
}

/* Asks for the sparse sums. Returns false if something has turned out not to be a table. A mask
 * that is not sparse is left out, unless supports are followed. */
static bool want_table_sums(reversal *r, const lam_value *gradients, const lam_support *reached)
{
    const bool *is_sparse = r->sparse.is_sparse;
    bool all_are = true;
    for (int32_t i = 0, x = 0; i < r->forward->body->n_inputs; x += r->varies[i++]) {
        if (!r->is_table[i]) continue;
        const bool is_partial = lam_is_partial(reached[x]);
        const bool has_mask = is_partial && is_sparse[reached[x].mask];
        r->is_table[i] = is_sparse[gradients[x]] && (has_mask || !is_partial || !r->masks);
        all_are &= r->is_table[i];
        r->table_gradients[i] = gradients[x];
        r->table_masks[i] = has_mask ? reached[x].mask : LAM_NO_VALUE;
        r->sparse.is_wanted[gradients[x]] = true;
        if (has_mask) r->sparse.is_wanted[reached[x].mask] = true;
    }
    return all_are;
}

/* Returns false if a mask has had to be widened, or an input needs a total after all. */
static bool add_step(reversal *r, const lam_scan_attrs *backward, const lam_support *of_outputs)
{
    const lam_graph *forward = r->forward->body;
    lam_graph *body = r->body;
    lam_value *xs = lam_graph_take_values(body, forward->n_inputs);
    lam_value *gradients = lam_graph_take_values(body, forward->n_inputs);
    lam_pullback p = {.n_ys = forward->n_outputs,
                      .cotangents = r->cotangents,
                      .xs = xs,
                      .supports = of_outputs,
                      .transposes = r->b->transposes,
                      .reached = lam_graph_take(body, forward->n_inputs, sizeof *p.reached)};
    p.ys = lam_replay(body, forward, r->primals, LAM_CHECK_GRADIENTS_ONLY);
    if (!p.ys) return true;
    for (int32_t i = 0; i < forward->n_inputs; i++)
        if (r->varies[i]) xs[p.n_xs++] = r->primals[i];
    lam_differentiate(body, p, gradients);
    r->sparse = lam_find_sparse_sums(body, backward, r->operands);
    if (body->status != LAM_OK) return true;
    if (!want_table_sums(r, gradients, p.reached)) return false;

    bool fits = true;
    for (int stacked = 0; stacked <= 1 && body->status == LAM_OK; stacked++) {
        for (int32_t i = 0, x = 0; i < forward->n_inputs; x += r->varies[i++]) {
            if (!(stacked ? r->varies[i] && is_sliced(r, i) : has_carry(r, i))) continue;
            double number;
            const bool is_unused = i >= r->forward->n_carried &&
                                   lam_is_number(body, gradients[x], &number) && number == 0;
            r->gradient_of[i] = is_unused ? -1 : body->n_outputs;
            put_out(r, i, gradients[x]);
        }
        for (int32_t i = 0, x = 0; i < forward->n_inputs && r->masks; x += r->varies[i++])
            if (stacked ? r->varies[i] && is_sliced(r, i) : has_carry(r, i))
                fits &= put_out_mask(r, i, p.reached[x]);
    }
    lam_stack_terms(&r->sparse);
    return fits;
}

static bool is_users_where(const lam_node *node)
{
    return node->origin.op == &lam_elementwise_ops[LAM_FN_WHERE].about;
}

/* Supports are followed where something may be left out: by `where` or an index; or, in a body
 * with a root, by the last step, whose carries may go unused. Each mask starts as small as it can.
 */
static void choose_masks(reversal *r)
{
    const lam_backward *b = r->b;
    const lam_graph *forward = r->forward->body;
    r->selects = lam_any_node_in(b->node, is_users_where);
    for (int32_t i = 0; i < b->node->n_results; i++)
        r->selects |= b->cotangents[i] != LAM_NO_VALUE && b->supports[i].is_selected;
    if (!r->selects && !lam_has_root(b->node)) return;

    r->masks = lam_graph_take(b->g, forward->n_inputs, sizeof *r->masks);
    for (int32_t i = 0; r->masks && i < forward->n_inputs; i++) {
        if (!r->varies[i] || is_sliced(r, i)) continue;
        r->masks[i] = lam_single_mask(lam_value_type(forward, i));
        widen(&r->masks[i], lam_value_type(b->g, first_mask(r, i)));
    }
}

static bool is_gather(const lam_node *node)
{
    return node->op == &lam_gather_primitive;
}

/* In a body that reads by indices, each shared input is taken for a table until it proves not to
 * be.
 */
static void guess_tables(const reversal *r)
{
    if (!lam_any_node_in(r->b->node, is_gather)) return;
    for (int32_t i = 0; i < r->forward->body->n_inputs; i++)
        r->is_table[i] = r->varies[i] && !is_sliced(r, i) && is_shared(r, i);
}

/* A table that is carried also gets the cotangent of the last carry, which is the table again. */
static void give_tables(const reversal *r, const lam_value *results)
{
    lam_backward *b = r->b;
    const lam_value *sums = lam_sum_terms(b->g, &r->sparse, results);
    for (int32_t i = 0; sums && i < r->forward->body->n_inputs; i++) {
        if (!r->is_table[i]) continue;
        const lam_value mask = r->table_masks[i];
        lam_give_within(b, i, sums[r->table_gradients[i]],
                        mask == LAM_NO_VALUE ? lam_everywhere
                                             : (lam_support){sums[mask], .is_selected = true});
        if (i < r->forward->n_carried) lam_give_within(b, i, b->cotangents[i], b->supports[i]);
    }
}

/* Returns false if it must be done again. */
static bool build_body(reversal *r, lam_scan_attrs *backward)
{
    lam_graph *g = r->b->g;
    const lam_graph *forward = r->forward->body;
    const int32_t n_inputs = forward->n_inputs, n_outputs = forward->n_outputs;
    r->body = lam_graph_nested(g, LAM_DIFFERENTIABLE);
    r->operands = lam_graph_take_values(g, 4 * n_inputs + 2 * n_outputs);
    r->primals = lam_graph_take_values(g, n_inputs);
    r->cotangents = lam_graph_take_values(g, n_outputs);
    r->totals = lam_graph_take_values(g, n_inputs);
    r->lost = lam_graph_take_values(g, n_inputs);
    r->supports = lam_graph_take(g, n_inputs, sizeof *r->supports);
    lam_support *of_outputs = lam_graph_take(g, n_outputs, sizeof *of_outputs);
    if (g->status != LAM_OK) return true;

    add_carries(r);
    add_carried_masks(r);
    for (int32_t i = 0; i < r->forward->n_carried; i++)
        of_outputs[i] = r->masks && has_carry(r, i) ? r->supports[i] : lam_everywhere;
    backward->n_carried = r->body->n_inputs;
    add_slices(r, of_outputs);
    backward->n_sliced = r->body->n_inputs - backward->n_carried;
    for (int32_t i = 0; i < n_inputs; i++)
        if (!is_sliced(r, i) && is_shared(r, i))
            r->primals[i] = pass_in_primal(r, i, r->b->node->inputs[i]);
    /* The next derivative would otherwise take a carried mask for something that varies. */
    for (int32_t i = 0; i < r->forward->n_carried; i++)
        if (lam_is_partial(of_outputs[i]))
            of_outputs[i].mask = stop_gradient(r->body, of_outputs[i].mask);
    return add_step(r, backward, of_outputs);
}

void lam_loop_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_scan_attrs *attrs = b->node->attrs;
    const int32_t n_inputs = attrs->body->n_inputs;
    reversal r = {
        .b = b,
        .forward = attrs,
        .varies = lam_find_varying(&b->activity, b->node),
        .gradient_of = lam_graph_take(g, n_inputs, sizeof *r.gradient_of),
        .mask_of = lam_graph_take(g, n_inputs, sizeof *r.mask_of),
        .is_table = lam_graph_take(g, n_inputs, sizeof *r.is_table),
        .table_gradients = lam_graph_take_values(g, n_inputs),
        .table_masks = lam_graph_take_values(g, n_inputs),
    };
    if (!r.varies || !r.is_table || g->status != LAM_OK) return;
    choose_masks(&r);
    guess_tables(&r);
    lam_scan_attrs backward = {
        .length = attrs->length, .reverse = !attrs->reverse, .offset = attrs->offset};
    while (!build_body(&r, &backward)) continue;
    if (g->status != LAM_OK) return;

    const lam_value *results = lam_node_loop(g, r.body, backward, r.operands);
    for (int32_t i = 0; results && i < n_inputs; i++) {
        if (!r.varies[i] || r.is_table[i] || r.gradient_of[i] < 0) continue;
        const lam_value mask = r.masks && r.mask_of[i] >= 0 ? results[r.mask_of[i]] : LAM_NO_VALUE;
        lam_give_within(b, i, results[r.gradient_of[i]],
                        lam_with_mask(g, (lam_support){.is_selected = r.selects}, mask));
    }
    if (results) give_tables(&r, results);
}
