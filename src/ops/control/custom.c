/* The rows of `custom_jvp` and `custom_vjp`. */
#include "ops/control/custom.h"

#include "graph/bodies.h"
#include "graph/relation.h"
#include "ops/batching/batches.h"
#include "ops/control/branch.h"
#include "ops/control/linearity.h"
#include "ops/control/vjp.h"
#include "ops/control/vmap.h"
#include "ops/gradients/tangents.h"
#include "ops/replay.h"
#include "ops/table.h"

static const lam_custom_attrs *attrs_of(const lam_node *node)
{
    return node->attrs;
}

static bool is_x(const lam_node *node, size_t input)
{
    return input >= (size_t)node->n_results &&
           input < (size_t)node->n_results + attrs_of(node)->n_xs;
}

static bool is_closed_over(const lam_node *node, size_t input)
{
    return input >= (size_t)attrs_of(node)->rule->n_inputs;
}

static void relate(lam_relation *r)
{
    for (int32_t i = 0; i < r->node->n_results; i++) {
        lam_relate_shapes(r, &r->in[i], &r->out[i]);
        lam_relate_dtypes(r, &r->in[i], &r->out[i]);
    }
}

static lam_site site_of_y(const lam_graph *g, const lam_node *node, int32_t result)
{
    return g->values[node->inputs[result]].site;
}

/* The rule follows the types of the node's inputs, and a weak y stays weak. */
static void record(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_custom_attrs attrs = *attrs_of(node);
    lam_value_info *inputs = lam_graph_take(g, attrs.rule->n_inputs, sizeof *inputs);
    if (!inputs) return;
    for (int32_t i = 0; i < attrs.rule->n_inputs; i++) {
        inputs[i].type = lam_value_type(g, node->inputs[i]);
        lam_copy_weakness(&inputs[i], &g->values[node->inputs[i]]);
    }
    attrs.rule = lam_body_for(g, attrs.rule, inputs);
    lam_node custom = *node;
    custom.attrs = &attrs;
    lam_graph_add(g, &custom, results);
    for (int32_t i = 0; i < node->n_results && g->status == LAM_OK; i++)
        lam_copy_weakness(&g->values[results[i]], &inputs[i]);
}

/* ---- Applying a rule ---- */

/* What the rule is given, but for its seeds; or NULL, if there is no derivative to be had. */
static lam_value *begin_rule(const lam_activity *a, const lam_node *node)
{
    lam_graph *g = a->g;
    const lam_graph *rule = attrs_of(node)->rule;
    if (rule->n_outputs == 0)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "%s: no rule was traced for a derivative of this order",
                       node->op->about.name);
    for (size_t i = rule->n_inputs; i < node->n_inputs; i++)
        if (lam_is_active(a, node->inputs[i]))
            lam_graph_fail(
                g, LAM_ERR_ARGUMENT,
                "%s: the function captures a value that is differentiated, which its rule "
                "knows nothing of; pass that as an argument",
                node->op->about.name);
    lam_value *inputs = lam_graph_take_values(g, rule->n_inputs);
    for (int32_t i = 0; inputs && i < rule->n_inputs; i++)
        inputs[i] = i < node->n_results ? node->output + i : node->inputs[i];
    return g->status == LAM_OK ? inputs : NULL;
}

/* What a rule's output is the derivative of, among the node's inputs. */
static size_t subject_of(const lam_node *node, int32_t output)
{
    return node->op == &lam_op_custom_vjp ? node->n_results + output : output;
}

/* Gives the rule's outputs, or NULL. */
static const lam_value *apply_rule(lam_graph *g, const lam_node *node, const lam_value *inputs)
{
    const lam_graph *rule = attrs_of(node)->rule;
    const lam_checking checking = g->origin.checks_gradient ? LAM_CHECK_ALL : LAM_CHECK_NOTHING;
    const lam_value *outputs = lam_replay(g, rule, inputs, checking);
    for (int32_t i = 0; outputs && i < rule->n_outputs; i++) {
        const lam_value subject = node->inputs[subject_of(node, i)];
        const lam_type *wanted = lam_value_type(g, subject), *given = lam_value_type(g, outputs[i]);
        if (lam_can_be_active(g, subject) &&
            (!lam_same_shape(wanted, given) || lam_is_too_complex(given, wanted)))
            lam_graph_fail(
                g, LAM_ERR_SHAPE, "%s: the rule gives %s as derivative %d, for a value that is %s",
                node->op->about.name, lam_type_phrase(given).text, i, lam_type_phrase(wanted).text);
    }
    return g->status == LAM_OK ? outputs : NULL;
}

static lam_value zeros_like(lam_graph *g, lam_value x)
{
    return lam_node_fill(g, lam_value_type(g, x), 0);
}

/* Within a rule that is being transposed, a function of the tangents is linear, and its own code is
 * transposed. Its rule would only call it again. */
static bool passes_cotangents(lam_backward *b)
{
    for (int32_t i = 0; i < b->node->n_results && b->transposes; i++)
        lam_give_within(b, i, b->cotangents[i], b->supports[i]);
    return b->transposes;
}

/* ---- custom_jvp ---- */

static void jvp_tangent(lam_forward *f)
{
    const lam_node *node = f->node;
    lam_value *inputs = begin_rule(&f->activity, node);
    if (!inputs) return;
    for (size_t i = node->n_results; is_x(node, i); i++) inputs[i] = lam_dense_tangent(f, i);
    const lam_value *tangents = apply_rule(f->g, node, inputs);
    for (int32_t i = 0; tangents && i < node->n_results; i++) lam_add_tangent(f, i, tangents[i]);
}

/* Mutes the nodes that depend on the xs, which are the graph's latest variables. */
static void mute_readers(lam_graph *g, size_t n_xs, const lam_value *xs)
{
    const lam_value first = xs[0];
    bool *depends = lam_graph_take(g, g->n_values - first, sizeof *depends);
    if (!depends) return;
    for (size_t i = 0; i < n_xs; i++) depends[xs[i] - first] = true;
    for (int32_t n = g->values[first].node + 1; n < g->n_nodes; n++) {
        lam_node *node = &g->nodes[n];
        bool reads = false;
        for (size_t i = 0; i < node->n_inputs; i++)
            reads |= node->inputs[i] >= first && depends[node->inputs[i] - first];
        node->origin.is_muted |= reads;
        for (int32_t i = 0; i < node->n_results; i++) depends[node->output + i - first] |= reads;
    }
}

/* The gradient of a linear function is its transpose, at any point. So the rule is differentiated
 * at tangents of 0, and what it computes from those is dead code, and not to be printed. */
static void jvp_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_node *node = b->node;
    const int32_t n_xs = attrs_of(node)->n_xs;
    lam_value *inputs = passes_cotangents(b) ? NULL : begin_rule(&b->activity, node);
    lam_value *xs = lam_graph_take_values(g, n_xs), *gradients = lam_graph_take_values(g, n_xs);
    lam_support *reached = lam_graph_take(g, n_xs, sizeof *reached);
    if (!inputs || g->status != LAM_OK) return;

    lam_pullback p = {node->n_results,         .cotangents = b->cotangents, .xs = xs,
                      .supports = b->supports, .reached = reached,          .transposes = true};
    for (size_t i = node->n_results; is_x(node, i); i++) {
        inputs[i] = zeros_like(g, inputs[i]);
        if (lam_wants(b, i)) inputs[i] = xs[p.n_xs++] = lam_node_variable(g, inputs[i]);
    }
    if (p.n_xs == 0 || !(p.ys = apply_rule(g, node, inputs))) return;
    mute_readers(g, p.n_xs, xs);
    lam_differentiate(g, p, gradients);
    if (!lam_is_linear(g, p.n_xs, xs, gradients))
        lam_graph_fail(g, LAM_ERR_ARGUMENT,
                       "custom_jvp: the rule is not linear in its tangents, so reverse mode cannot "
                       "transpose it");
    for (size_t i = node->n_results, x = 0; is_x(node, i) && g->status == LAM_OK; i++) {
        if (!lam_wants(b, i)) continue;
        lam_give_within(b, i, gradients[x], reached[x]);
        g->values[xs[x++]].is_watched = false;
    }
}

/* ---- custom_vjp ---- */

static void vjp_gradient(lam_backward *b)
{
    const lam_node *node = b->node;
    lam_value *inputs = passes_cotangents(b) ? NULL : begin_rule(&b->activity, node);
    if (!inputs) return;
    for (int32_t i = 0; i < node->n_results; i++)
        inputs[i] =
            b->cotangents[i] == LAM_NO_VALUE ? zeros_like(b->g, inputs[i]) : b->cotangents[i];
    const lam_value *gradients = apply_rule(b->g, node, inputs);
    for (int32_t i = 0; gradients && i < attrs_of(node)->n_xs; i++)
        lam_give(b, subject_of(node, i), gradients[i]);
}

static void vjp_tangent(lam_forward *f)
{
    if (attrs_of(f->node)->passes_tangents)
        lam_pass_tangents(f);
    else
        lam_graph_fail(
            f->g, LAM_ERR_ARGUMENT,
            "forward mode cannot go through a custom_vjp; give the function a custom_jvp, "
            "which serves both modes");
}

static void needs(lam_graph *g, const lam_node *node, const bool *results, bool *inputs)
{
    (void)g;
    for (size_t i = 0; i < node->n_inputs; i++)
        inputs[i] = attrs_of(node)->passes_tangents ? i < (size_t)node->n_results && results[i]
                                                    : is_x(node, i) || is_closed_over(node, i);
}

/* ---- Batching ---- */

/* The rule for the whole batch, whose `inputs` say which are batched; or NULL. The gradient of an x
 * that the items share is the sum of theirs. */
static const lam_graph *batch_rule(const lam_batcher *b, lam_mapped *inputs,
                                   const lam_value_info *items)
{
    const lam_node *node = b->node;
    const lam_graph *item =
        lam_replay_anew(b->g, LAM_DIFFERENTIABLE, attrs_of(node)->rule, items, LAM_CHECK_ALL);
    lam_graph *rule = item ? lam_graph_nested(b->g, LAM_DIFFERENTIABLE) : NULL;
    if (!rule) return NULL;
    for (int32_t i = 0; i < item->n_inputs; i++) {
        const lam_type type =
            inputs[i].is_batched ? lam_batched_type(rule, items[i].type, b->size) : *items[i].type;
        if ((inputs[i].value = lam_graph_add_input(rule, &type)) == LAM_NO_VALUE) break;
        rule->values[i].site = items[i].site, rule->values[i].varies = true;
    }
    const lam_fragment nodes = lam_fragment_of(item);
    const lam_mapped *outputs =
        lam_batch_fragment(rule, &nodes, b->size, inputs, item->n_outputs, item->outputs);
    for (int32_t i = 0; outputs && i < item->n_outputs; i++) {
        const lam_value all = lam_as_batch(rule, outputs[i], b->size);
        const bool is_summed = !inputs[subject_of(node, i)].is_batched;
        lam_graph_add_output(
            rule, is_summed ? lam_node_sum_to(rule, all, lam_result_of(item, i)->type) : all);
    }
    return lam_graph_ok(b->g, rule->status) ? rule : NULL;
}

static void batch(lam_batcher *b)
{
    lam_graph *g = b->g;
    const lam_node *node = b->node;
    lam_value *operands = lam_graph_take_values(g, node->n_inputs);
    lam_mapped *inputs = lam_graph_take(g, node->n_inputs, sizeof *inputs);
    lam_value_info *items = lam_graph_take(g, node->n_inputs, sizeof *items);
    lam_type *types = lam_graph_take(g, node->n_inputs, sizeof *types);
    for (size_t i = 0; i < node->n_inputs && g->status == LAM_OK; i++) {
        const lam_value_info *given = &g->values[node->inputs[i]];
        const bool is_y = i < (size_t)node->n_results;
        types[i] = b->is_batched[i] ? lam_item_type(given->type, 0) : *given->type;
        items[i] = (lam_value_info){.type = &types[i], .site = given->site};
        inputs[i].is_batched = is_y || b->is_batched[i];
        operands[i] = is_y ? lam_batched_input(b, i) : node->inputs[i];
    }
    if (g->status != LAM_OK) return;
    lam_custom_attrs attrs = *attrs_of(node);
    attrs.rule = batch_rule(b, inputs, items);
    lam_add_again(b, operands, &attrs);
}

/* The rule becomes a branch, which captures `active`. */
static void guard(lam_graph *g, const lam_node *node, lam_value active, lam_value *results)
{
    lam_custom_attrs attrs = *attrs_of(node);
    const size_t place = attrs.rule->n_inputs;
    lam_value *inputs = lam_graph_take_values(g, node->n_inputs + 1);
    attrs.rule = lam_as_branch(g, attrs.rule);
    if (!inputs || !attrs.rule) return;
    for (size_t i = 0; i < node->n_inputs; i++) inputs[i + (i >= place)] = node->inputs[i];
    inputs[place] = active;
    lam_node guarded = *node;
    guarded.inputs = inputs, guarded.n_inputs++, guarded.attrs = &attrs;
    lam_graph_add(g, &guarded, results);
}

static const lam_field fields[] = {
    {LAM_FIELD("rule", lam_custom_attrs, rule)},
    {LAM_FIELD("n_xs", lam_custom_attrs, n_xs)},
    {LAM_FIELD("passes_tangents", lam_custom_attrs, passes_tangents)},
};

#define CUSTOM_ROW(name_, gradient_, tangent_, takes_adjoints_)                                    \
    {                                                                                              \
        .about = {.name = (name_)}, LAM_MARKER(gradient_, tangent_), .relate = relate,             \
        .record = record, .needs = needs, .batch = batch, .guard = guard, .site = site_of_y,       \
        LAM_SCHEMA(lam_custom_attrs, fields), .inputs_apart = true,                                \
        .takes_adjoints = (takes_adjoints_)                                                        \
    }

const lam_rules lam_op_custom_jvp = CUSTOM_ROW("custom_jvp", jvp_gradient, jvp_tangent, false);
const lam_rules lam_op_custom_vjp = CUSTOM_ROW("custom_vjp", vjp_gradient, vjp_tangent, true);
