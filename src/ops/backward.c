#include "ops/backward.h"

#include "graph/relation.h"
#include "ops/algebra.h"
#include "ops/parts.h"

bool lam_wants_value(const lam_backward *b, lam_value value)
{
    return value >= b->first && b->active[value - b->first];
}

/* x at `site`, if both are fixed. */
static lam_value brought_to(lam_graph *g, lam_value x, lam_site site)
{
    if (x == LAM_NO_VALUE || site == LAM_ANYWHERE || g->values[x].site == LAM_ANYWHERE) return x;
    return lam_node_transfer(g, x, site);
}

static void add_to_sum(lam_backward *b, lam_value value, lam_value gradient)
{
    lam_graph *g = b->g;
    gradient = brought_to(g, gradient, g->values[value].site);
    lam_value *sum = &b->sums[value - b->first];
    *sum = *sum == LAM_NO_VALUE ? gradient
                                : plus(g, *sum, brought_to(g, gradient, g->values[*sum].site));
}

void lam_give_to(lam_backward *b, lam_value value, lam_value gradient)
{
    lam_graph *g = b->g;
    if (gradient == LAM_NO_VALUE || !lam_wants_value(b, value) || g->status != LAM_OK) return;
    lam_type type = *lam_value_type(g, value);
    if (!lam_same_shape(&type, lam_value_type(g, gradient))) {
        type.dtype = lam_value_type(g, gradient)->dtype;
        gradient = lam_node_sum_to(g, gradient, &type);
    }
    gradient = lam_node_convert(g, gradient, lam_value_type(g, value)->dtype);
    b->behind_where[value - b->first] |= b->is_behind_where;
    add_to_sum(b, value, gradient);
}

/* Brings the value's sum up to date. */
static void join_parts(lam_backward *b, lam_value value)
{
    const lam_value whole =
        lam_join_parts(b->g, &b->parts[value - b->first], lam_value_type(b->g, value));
    if (whole != LAM_NO_VALUE) add_to_sum(b, value, whole);
}

void lam_give_part(lam_backward *b, lam_value gradient, const lam_view_attrs *view)
{
    lam_graph *g = b->g;
    const lam_value value = b->node->inputs[0];
    if (g->status != LAM_OK) return;
    b->behind_where[value - b->first] |= b->is_behind_where;
    lam_parts *parts = &b->parts[value - b->first];
    if (parts->count && g->values[parts->pieces[1]].site != g->values[gradient].site)
        join_parts(b, value);
    while (!lam_add_part(g, parts, lam_value_type(g, value), gradient, view)) join_parts(b, value);
}

void lam_pass_gradient(lam_backward *b)
{
    lam_give(b, 0, b->cotangents[0]);
}

void lam_no_gradient(lam_backward *b)
{
    (void)b;
}

static bool can_vary(const lam_graph *g, lam_value value)
{
    const lam_type *type = lam_value_type(g, value);
    return !lam_is_exact(type->dtype) && lam_type_elements(type) > 0;
}

static int32_t first_node_after(const lam_graph *g, lam_value value)
{
    return g->values[value].node + 1;
}

void lam_spread_activity(const lam_graph *g, lam_value first, const bool *is_held, bool *active)
{
    if (first >= g->n_values) return;
    for (int32_t n = first_node_after(g, first); n < g->n_nodes; n++) {
        const lam_node *node = &g->nodes[n];
        bool varies = false;
        for (size_t i = 0; i < node->n_inputs; i++)
            varies |= node->inputs[i] >= first && active[node->inputs[i] - first];
        if (!varies || node->op->gradient == lam_no_gradient) continue;
        for (lam_value value = node->output; value < node->output + node->n_results; value++)
            active[value - first] |= can_vary(g, value) && !(is_held && is_held[value - first]);
    }
}

static void apply_rule(lam_backward *b, const lam_node *node)
{
    lam_graph *g = b->g;
    const bool checks_gradient = node->origin.checks_gradient && !b->is_for_limit;
    g->origin = (lam_origin){
        .op = node->origin.op, .checks_gradient = checks_gradient, .is_gradient = true};
    for (int32_t i = 0; i < node->n_results; i++) join_parts(b, node->output + i);
    b->node = node;
    b->cotangents = b->sums + (node->output - b->first);
    bool is_wanted = false, has_cotangent = false, is_complex = false;
    for (size_t i = 0; i < node->n_inputs; i++) {
        is_wanted |= lam_wants(b, i);
        is_complex |= lam_is_complex(lam_value_type(g, node->inputs[i])->dtype);
    }
    for (int32_t i = 0; i < node->n_results; i++) has_cotangent |= b->cotangents[i] != LAM_NO_VALUE;
    if (!is_wanted || !has_cotangent) return;

    b->is_behind_where = lam_selects(node);
    for (int32_t i = 0; i < node->n_results; i++)
        b->is_behind_where |= b->behind_where[node->output + i - b->first];
    if (node->op->gradient && !is_complex)
        node->op->gradient(b);
    else
        lam_graph_fail(g, LAM_ERR_DTYPE, "%s has no gradient%s; put stop_gradient around it",
                       node->origin.op->name, is_complex ? " for complex values" : "");
}

void lam_pull_back(lam_graph *g, const lam_pullback *p, lam_value *gradients)
{
    if (g->status != LAM_OK) return;
    lam_backward b = {.g = g,
                      .is_behind_where = p->is_behind_where,
                      .is_for_limit = p->is_for_limit,
                      .first = g->n_values,
                      .end = g->n_values};
    for (size_t i = 0; i < p->n_xs; i++) b.first = (lam_value)lam_min(b.first, p->xs[i]);
    bool *active = lam_graph_take(g, g->n_values - b.first, sizeof *active);
    b.sums = lam_graph_take_values(g, g->n_values - b.first);
    b.behind_where = lam_graph_take(g, g->n_values - b.first, sizeof *b.behind_where);
    b.parts = lam_graph_take(g, g->n_values - b.first, sizeof *b.parts);
    if (!active || !b.sums || !b.parts || !b.behind_where || p->n_xs == 0) return;
    b.active = active;
    for (size_t i = 0; i < p->n_xs; i++) active[p->xs[i] - b.first] = can_vary(g, p->xs[i]);
    lam_spread_activity(g, b.first, p->is_held, active);

    const int32_t begin = first_node_after(g, b.first), end = g->n_nodes;
    for (int32_t n = begin; n < end; n++)
        b.has_eigenvectors |= lam_gives_eigenvectors(g->nodes[n].op);
    const lam_origin origin = g->origin;
    for (size_t i = 0; i < p->n_ys; i++) lam_give_to(&b, p->ys[i], p->cotangents[i]);
    for (int32_t n = end - 1; n >= begin && g->status == LAM_OK; n--) apply_rule(&b, &g->nodes[n]);
    for (size_t i = 0; i < p->n_xs; i++) join_parts(&b, p->xs[i]);
    g->origin = origin;

    for (size_t i = 0; i < p->n_xs; i++) {
        gradients[i] = b.sums[p->xs[i] - b.first];
        if (gradients[i] == LAM_NO_VALUE)
            gradients[i] = lam_node_fill(g, lam_value_type(g, p->xs[i]), 0);
    }
}

static void require_real(lam_graph *g, const lam_type *type, const char *what, const char *advice)
{
    if (type->dtype != LAM_NO_DTYPE && lam_facts(type->dtype)->kind != LAM_KIND_FLOAT)
        lam_graph_fail(g, LAM_ERR_DTYPE, "cannot take a gradient %s %s: %s", what,
                       lam_type_phrase(type).text, advice);
}

static void relate_vjp(lam_relation *r)
{
    const size_t n_xs = r->node->n_results, n_ys = lam_attr_at(r->node, 0)->integer;
    lam_type *xs = r->in, *ys = xs + n_xs, *cotangents = ys + n_ys;
    for (size_t i = 0; i < n_xs; i++) {
        require_real(r->g, &xs[i], "with respect to", "convert it to a float, or leave it out");
        lam_relate_shapes(r, &xs[i], &r->out[i]);
        lam_relate_dtypes(r, &xs[i], &r->out[i]);
    }
    for (size_t i = 0; i < n_ys; i++) {
        require_real(r->g, &ys[i], "of", "it must be a real float");
        lam_type shape = ys[i];
        shape.dtype = LAM_NO_DTYPE;
        if (cotangents == r->out && ys[i].rank > 0)
            lam_graph_fail(r->g, LAM_ERR_SHAPE,
                           "cannot take a gradient of %s, which is no scalar: sum it, or use vjp",
                           lam_type_phrase(&ys[i]).text);
        else if (cotangents < r->out && !lam_types_agree(&shape, &cotangents[i]))
            lam_graph_fail(r->g, LAM_ERR_SHAPE, "result %zu is %s but its cotangent is %s", i,
                           lam_type_phrase(&ys[i]).text, lam_type_phrase(&cotangents[i]).text);
        else if (cotangents < r->out)
            lam_relate_shapes(r, &ys[i], &cotangents[i]);
    }
}

static void expand_vjp(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_pullback p = {.n_xs = node->n_results, .n_ys = lam_attr_at(node, 0)->integer};
    p.xs = node->inputs;
    p.ys = p.xs + p.n_xs;
    const bool is_of_scalar = node->n_inputs == p.n_xs + p.n_ys;
    const lam_value one = is_of_scalar && p.n_ys ? number(g, p.ys[0], 1) : LAM_NO_VALUE;
    p.cotangents = is_of_scalar ? &one : p.ys + p.n_ys;
    lam_pull_back(g, &p, results);
}

static lam_site site_of_x(const lam_graph *g, const lam_node *node, int32_t result)
{
    return g->values[node->inputs[result]].site;
}

const lam_rules lam_op_vjp = {
    .about = {.name = "grad"},
    .relate = relate_vjp,
    .expand = expand_vjp,
    .site = site_of_x,
    .attrs_size = sizeof(lam_attr),
    .inputs_apart = true,
};
