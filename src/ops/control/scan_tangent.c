/* A loop's tangent is the same loop, with a tangent beside each value that has one. Nothing is kept
 * from step to step but the carries. */
#include "ops/algebra.h"
#include "ops/control/jvp.h"
#include "ops/gradients/motion.h"
#include "ops/linalg/one_triangle.h"
#include "ops/loop.h"
#include "ops/replay.h"

/* By value of the body; or NULL. A carry that one step needs is needed of the step before. */
static const bool *find_needs(lam_graph *g, const lam_scan_attrs *attrs, const bool *results)
{
    const lam_graph *body = attrs->body;
    bool *is_needed = lam_graph_take(g, body->n_values, sizeof *is_needed);
    for (int32_t i = 0; is_needed && i < body->n_outputs; i++) {
        is_needed[body->outputs[i]] |= results[i];
        if (i < attrs->n_carried) is_needed[i] |= results[i];
    }
    for (bool grew = is_needed; grew;) {
        lam_spread_needs(g, body, is_needed);
        grew = false;
        for (int32_t i = 0; i < attrs->n_carried; i++) {
            grew |= is_needed[i] && !is_needed[body->outputs[i]];
            is_needed[body->outputs[i]] |= is_needed[i];
        }
    }
    return is_needed;
}

void lam_loop_needs(lam_graph *g, const lam_node *node, const bool *results, bool *inputs)
{
    const bool *is_needed = find_needs(g, node->attrs, results);
    for (size_t i = 0; is_needed && i < node->n_inputs; i++) inputs[i] = is_needed[i];
}

/* The new loop, while it is being built. Arrays are indexed by the old body's inputs. */
typedef struct extension {
    lam_forward *f;
    const lam_scan_attrs *old;
    const bool *varies;
    lam_graph *body;
    lam_value *operands; /* what the outer graph gives each input of `body` */
    lam_value *primals, *tangents;
    lam_support *supports;
} extension;

static bool has_tangent(const extension *e, int32_t input)
{
    const lam_forward *f = e->f;
    if (!e->varies[input] || !lam_needed_inputs(f, f->node)[input]) return false;
    return input < e->old->n_carried || lam_tangent(f, input) != LAM_NO_VALUE;
}

static lam_value pass_in(extension *e, lam_value operand, const lam_type *type)
{
    if (e->body->status != LAM_OK || operand == LAM_NO_VALUE) return LAM_NO_VALUE;
    e->operands[e->body->n_inputs] = operand;
    const lam_value x = lam_graph_add_input(e->body, type);
    if (x != LAM_NO_VALUE) e->body->values[x].varies = e->f->g->values[operand].varies;
    return x;
}

/* Supports matter only to a root. A carry's has the carry's whole shape, since a step may move it.
 */
static lam_support pass_in_support(extension *e, int32_t input)
{
    lam_forward *f = e->f;
    const lam_value x = f->node->inputs[input];
    if (!lam_has_root(f->node) && !lam_precedes_root(&f->activity, f->node)) return lam_everywhere;
    const lam_support outer = lam_motion_of(f, x, LAM_TO_ANY_ORDER);
    if (!lam_is_partial(outer)) return outer;

    const bool is_carried = input < e->old->n_carried;
    const bool is_sliced = !is_carried && input < e->old->n_carried + e->old->n_sliced;
    lam_type type = *lam_value_type(f->g, outer.mask);
    if (is_carried) type = lam_tidy_type(lam_value_type(f->g, x), type.dtype);
    if (is_sliced) type.shape[0] = e->old->length;
    const lam_type inner = is_sliced ? lam_slice_type(&type) : type;
    return (lam_support){.mask = pass_in(e, lam_node_broadcast(f->g, outer.mask, &type), &inner)};
}

/* Adds the inputs of one group: each, and then its tangent and that one's mask. Gives how many. */
static int32_t add_inputs(extension *e, int32_t begin, int32_t end)
{
    const int32_t before = e->body->n_inputs;
    for (int32_t i = begin; i < end; i++) {
        const lam_type *type = lam_value_type(e->old->body, i);
        const lam_value x = e->f->node->inputs[i];
        if ((e->primals[i] = pass_in(e, x, type)) == LAM_NO_VALUE) break;
        e->body->values[e->primals[i]].varies |= i < e->old->n_carried || e->varies[i];
        e->body->values[e->primals[i]].is_lopsided =
            type->rank >= 2 && lam_may_be_lopsided(&e->f->activity, x);
        if (!has_tangent(e, i)) continue;
        e->tangents[i] = pass_in(e, lam_dense_tangent(e->f, i), type);
        e->supports[i] = pass_in_support(e, i);
    }
    return e->body->n_inputs - before;
}

/* Where a result's tangent and its mask are among the new results; -1 for nowhere. */
typedef struct places {
    int32_t tangent, mask;
} places;

static int32_t put_out(lam_graph *body, lam_value x)
{
    lam_graph_add_output(body, x);
    return body->n_outputs - 1;
}

/* Every carry is put out, and of the rest only the tangents that are needed. */
static places put_out_result(const extension *e, int32_t i, lam_value y, lam_value tangent,
                             lam_support reached)
{
    lam_graph *body = e->body;
    const lam_type *type = lam_value_type(body, y);
    places at = {-1, -1};
    if (i < e->old->n_carried) {
        put_out(body, y);
        if (!has_tangent(e, i)) return at;
        at.tangent =
            put_out(body, tangent == LAM_NO_VALUE ? lam_node_fill(body, type, 0) : tangent);
        if (!lam_is_partial(e->supports[i])) return at;
        const lam_type *mask = lam_value_type(body, e->supports[i].mask);
        at.mask = put_out(body, lam_mask_as(body, reached, mask));
    } else if (tangent != LAM_NO_VALUE) {
        at.tangent = put_out(body, tangent);
        if (lam_is_partial(reached) && lam_precedes_root(&e->f->activity, e->f->node))
            at.mask = put_out(body, reached.mask);
    }
    return at;
}

static void add_step(const extension *e, places *results)
{
    const lam_graph *old = e->old->body;
    lam_graph *body = e->body;
    const lam_value *outputs = lam_replay(body, old, e->primals, LAM_CHECK_GRADIENTS_ONLY);
    lam_value *xs = lam_graph_take_values(body, old->n_inputs);
    lam_value *tangents = lam_graph_take_values(body, old->n_inputs);
    lam_support *supports = lam_graph_take(body, old->n_inputs, sizeof *supports);
    lam_value *ys = lam_graph_take_values(body, old->n_outputs);
    lam_value *pushed = lam_graph_take_values(body, old->n_outputs);
    lam_support *reached = lam_graph_take(body, old->n_outputs, sizeof *reached);
    if (!outputs || body->status != LAM_OK) return;

    lam_pushforward p = {0, old->n_outputs, xs, tangents, ys, supports, .reached = reached};
    for (int32_t i = 0; i < old->n_inputs; i++) {
        if (!e->varies[i]) continue;
        xs[p.n_xs] = e->primals[i], tangents[p.n_xs] = e->tangents[i];
        supports[p.n_xs++] = e->supports[i];
    }
    for (int32_t i = 0; i < old->n_outputs; i++)
        if (i < e->old->n_carried ? has_tangent(e, i) : lam_needs(e->f, i)) ys[i] = outputs[i];
    lam_differentiate_forward(body, p, pushed);
    for (int32_t i = 0; i < old->n_outputs && body->status == LAM_OK; i++)
        results[i] = put_out_result(e, i, outputs[i], pushed[i], reached[i]);
}

void lam_loop_tangent(lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_scan_attrs *old = f->node->attrs;
    const int32_t n_inputs = old->body->n_inputs, n_stepped = old->n_carried + old->n_sliced;
    extension e = {
        f,
        old,
        lam_find_varying(&f->activity, f->node),
        lam_graph_nested(g, LAM_DIFFERENTIABLE),
        .operands = lam_graph_take_values(g, 3 * n_inputs),
        .primals = lam_graph_take_values(g, n_inputs),
        .tangents = lam_graph_take_values(g, n_inputs),
        .supports = lam_graph_take(g, n_inputs, sizeof *e.supports),
    };
    places *at = lam_graph_take(g, f->node->n_results, sizeof *at);
    if (g->status != LAM_OK) return;

    lam_scan_attrs attrs = *old;
    attrs.n_carried = add_inputs(&e, 0, old->n_carried);
    attrs.n_sliced = add_inputs(&e, old->n_carried, n_stepped);
    add_inputs(&e, n_stepped, n_inputs);
    if (g->status != LAM_OK) return;
    add_step(&e, at);
    const lam_value *results = lam_node_loop(g, e.body, attrs, e.operands);
    for (int32_t i = 0; results && i < f->node->n_results; i++) {
        if (at[i].tangent < 0) continue;
        const lam_value mask = at[i].mask < 0 ? LAM_NO_VALUE : results[at[i].mask];
        lam_add_tangent_within(f, f->node->output + i, results[at[i].tangent],
                               (lam_support){.mask = mask});
    }
}
