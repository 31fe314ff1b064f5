/* The search for the first NaN. Only what an operation gives is checked, and never the values
 * within its expansion, which may make NaN and leave it out. A check only reads its value, so
 * derivatives and rewrites see the graph that they would without it. */
#include "core/context.h"
#include "graph/bodies.h"
#include "ops/algebra.h"
#include "ops/batching/batches.h"
#include "ops/debug.h"
#include "ops/gradients/cotangents.h"
#include "ops/gradients/tangents.h"

static lam_status infer(lam_graph *g, const lam_node *node, lam_type *results)
{
    (void)g, (void)node;
    results[0] = (lam_type){.dtype = LAM_BOOL};
    return LAM_OK;
}

static void batch(lam_batcher *b)
{
    lam_add_again(b, b->node->inputs, &(lam_attr){lam_attr_at(b->node, 0)->integer + 1});
    b->is_shared[0] = true;
}

static void guard(lam_graph *g, const lam_node *node, lam_value active, lam_value *results)
{
    const lam_value x = node->inputs[0], wanted = where(g, active, x, number(g, x, 0));
    results[0] = lam_node_of(g, node->op, &wanted, 1, node->attrs);
}

static void expand(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_value x = node->inputs[0];
    results[0] = lam_node_fill(g, node->types, 0);
    if (!g->origin.checks || g->origin.is_muted || lam_type_elements(lam_value_type(g, x)) == 0)
        return;
    const lam_value is_nan = combine(g, LAM_FN_NOT_EQUAL, x, x);
    const lam_check_attrs attrs = {lam_tidy_type(lam_value_type(g, is_nan), LAM_BOOL),
                                   LAM_NAN_RESULT, lam_attr_at(node, 0)->integer};
    lam_node_of(g, &lam_check_primitive, &is_nan, 1, &attrs);
}

static const lam_field fields[] = {
    {LAM_FIELD("n_mapped", lam_attr, integer)},
};

/* It has rules so that it stays one node until the graph is lowered, and counts its vmaps. */
static const lam_rules nan_check = {
    .about = {.name = "nan_check", .n_outputs = 1},
    .infer = infer,
    .batch = batch,
    .guard = guard,
    .expand = expand,
    .gradient = lam_no_gradient,
    .tangent = lam_no_tangent,
    LAM_SCHEMA(lam_attr, fields),
    .can_fail = true,
};

static void add_check(lam_graph *g, lam_origin origin, lam_value x)
{
    if (x == LAM_NO_VALUE || lam_is_exact(lam_value_type(g, x)->dtype)) return;
    const lam_origin outer = g->origin;
    g->origin = origin;
    lam_node_of(g, &nan_check, &x, 1, &(lam_attr){0});
    g->origin = outer;
}

/* Whether it is more than a constant, or another arrangement or dtype of what there was. */
static bool computes(const lam_node *node)
{
    const lam_rules *op = node->op;
    const bool rearranges = op->moves_entries || op->is_marker || op == &lam_convert_primitive;
    return node->n_inputs > 0 && (!rearranges || op->can_fail);
}

void lam_check_results(lam_graph *g, const lam_node *node, int32_t first_node,
                       const lam_value *results)
{
    if (g->arena->ctx->settings.nan_search == LAM_NANS_NOWHERE || g->status != LAM_OK ||
        lam_runs_bodies(node))
        return;
    lam_origin origin = node->origin;
    origin.is_gradient = node->op->count_variables != NULL;
    bool is_checked = origin.is_gradient;
    for (int32_t n = first_node; n < g->n_nodes; n++) is_checked |= computes(&g->nodes[n]);
    for (int32_t i = 0; i < node->n_results && is_checked && origin.checks; i++)
        add_check(g, origin, results[i]);
}

void lam_check_derivative_of_rule(lam_graph *g, lam_value derivative)
{
    if (g->arena->ctx->settings.nan_search != LAM_NANS_IN_RULES || !g->origin.is_gradient) return;
    lam_origin origin = g->origin;
    origin.checks = origin.checks_gradient;
    if (origin.checks && !origin.is_guarded) add_check(g, origin, derivative);
}
