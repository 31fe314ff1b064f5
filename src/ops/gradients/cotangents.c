/* Adds up the cotangents of each value, and drives a whole pullback. */
#include "ops/gradients/cotangents.h"

#include "ops/algebra.h"
#include "ops/debug.h"
#include "ops/gradients/parts.h"

/* The cotangents so far, by value, from the backward pass's `first` on. */
typedef struct lam_sums {
    lam_value *values;
    lam_support *supports;
    lam_parts *parts; /* yet to be added to the values */
} lam_sums;

static void add_to_sum(lam_backward *b, lam_value value, lam_value gradient, lam_support support)
{
    lam_graph *g = b->g;
    lam_value *sum = &b->sums->values[value - b->activity.first];
    lam_support *whole = &b->sums->supports[value - b->activity.first];
    lam_site site = g->values[value].site;
    if (site == LAM_ANYWHERE && *sum != LAM_NO_VALUE) site = g->values[*sum].site;
    gradient = lam_brought_to(g, gradient, site);
    support.mask = lam_brought_to(g, support.mask, site);
    *whole = *sum == LAM_NO_VALUE ? support : lam_union(g, *whole, support);
    *sum = plus(g, *sum, gradient);
    if (b->node && !b->node->op->is_marker) lam_check_derivative_of_rule(g, *sum);
}

void lam_give_to(lam_backward *b, lam_value value, lam_value gradient, lam_support support)
{
    lam_graph *g = b->g;
    if (gradient == LAM_NO_VALUE || !lam_wants_value(b, value) || g->status != LAM_OK) return;
    lam_type type = *lam_value_type(g, value);
    const lam_dtype dtype = type.dtype;
    if (!lam_is_complex(dtype)) gradient = lam_node_real(g, gradient);
    if (b->node && b->node->op->takes_adjoints) gradient = lam_node_conj(g, gradient);
    if (!lam_same_shape(&type, lam_value_type(g, gradient))) {
        type.dtype = lam_value_type(g, gradient)->dtype;
        gradient = lam_node_sum_to(g, gradient, &type);
    }
    support = lam_support_summed_to(g, support, &type);
    if (lam_is_partial(support))
        support.mask = lam_node_convert(g, support.mask, lam_mask_dtype(dtype));
    add_to_sum(b, value, lam_node_convert(g, gradient, dtype), support);
}

/* Brings the value's sum up to date. */
static void join_parts(lam_backward *b, lam_value value)
{
    lam_support support;
    const lam_value whole = lam_join_parts(b->g, &b->sums->parts[value - b->activity.first],
                                           lam_value_type(b->g, value), &support);
    if (whole != LAM_NO_VALUE) add_to_sum(b, value, whole, support);
}

void lam_give_part(lam_backward *b, lam_value gradient, lam_support support,
                   const lam_view_attrs *view)
{
    lam_graph *g = b->g;
    const lam_value value = b->node->inputs[0];
    if (g->status != LAM_OK) return;
    lam_parts *parts = &b->sums->parts[value - b->activity.first];
    if (parts->count && g->values[parts->pieces[1]].site != g->values[gradient].site)
        join_parts(b, value);
    while (!lam_add_part(g, parts, lam_value_type(g, value), gradient, support, view))
        join_parts(b, value);
}

lam_support lam_used_matrices(const lam_backward *b, lam_value like)
{
    lam_graph *g = b->g;
    const lam_node *node = b->node;
    const int64_t matrix_rank =
        lam_max(lam_value_type(g, node->inputs[0])->rank, lam_value_type(g, node->output)->rank);
    lam_term batch = lam_plain_term(lam_value_type(g, like)->rank);
    for (int64_t axis = matrix_rank - 2; axis < batch.rank; axis++) batch.label[axis] = -1;

    lam_support used = lam_everywhere;
    for (int32_t i = 0; i < node->n_results; i++) {
        if (b->cotangents[i] == LAM_NO_VALUE) continue;
        if (!b->supports[i].is_selected) return lam_everywhere;
        const lam_term own = lam_plain_term(lam_value_type(g, node->output + i)->rank);
        const lam_support each = lam_support_relabelled(g, b->supports[i], &own, &batch);
        if (!lam_is_partial(each)) return each;
        used = lam_is_partial(used) ? lam_union(g, used, each) : each;
    }
    return used;
}

void lam_give_matrices_to(lam_backward *b, lam_value value, lam_value gradient)
{
    if (!lam_wants_value(b, value) || gradient == LAM_NO_VALUE) return;
    const lam_support used = lam_used_matrices(b, gradient);
    lam_give_to(b, value, lam_confined(b->g, used, gradient), used);
}

void lam_pass_gradient(lam_backward *b)
{
    lam_give_within(b, 0, b->cotangents[0], b->supports[0]);
}

void lam_no_gradient(lam_backward *b)
{
    (void)b;
}

static bool collect(lam_backward *b)
{
    const lam_node *node = b->node;
    b->cotangents = b->sums->values + (node->output - b->activity.first);
    b->supports = b->sums->supports + (node->output - b->activity.first);
    bool has_cotangent = false;
    for (int32_t i = 0; i < node->n_results; i++) {
        join_parts(b, node->output + i);
        lam_value *sum = &b->sums->values[node->output + i - b->activity.first];
        if (node->op->takes_adjoints) *sum = lam_node_conj(b->g, *sum);
        has_cotangent |= *sum != LAM_NO_VALUE;
    }
    return has_cotangent;
}

static void redirect(lam_backward *b, const lam_value *to)
{
    for (int32_t i = 0; i < b->node->n_results; i++)
        lam_give_to(b, to[i], b->cotangents[i], b->supports[i]);
}

void lam_pull_back(lam_graph *g, const lam_pullback *p, lam_value *gradients)
{
    if (g->status != LAM_OK || p->n_xs == 0) return;
    lam_backward b = {g, .transposes = p->transposes,
                      .activity = lam_find_activity(g, p->n_xs, p->xs)};
    const lam_value first = b.activity.first;
    const size_t count = b.activity.end - first;
    lam_sums sums = {lam_graph_take_values(g, count),
                     lam_graph_take(g, count, sizeof *sums.supports),
                     lam_graph_take(g, count, sizeof *sums.parts)};
    if (!sums.values || !sums.supports || !sums.parts || g->status != LAM_OK) return;
    b.sums = &sums;

    const lam_origin origin = g->origin;
    for (size_t i = 0; i < p->n_ys; i++)
        lam_give_to(&b, p->ys[i], p->cotangents[i], p->supports ? p->supports[i] : lam_everywhere);
    lam_sweep_backward(&b, &(lam_accumulator){collect, redirect}, p->stand_ins);
    for (size_t i = 0; i < p->n_xs; i++) join_parts(&b, p->xs[i]);
    g->origin = origin;

    for (size_t i = 0; i < p->n_xs; i++) {
        const lam_type *type = lam_value_type(g, p->xs[i]);
        const lam_value sum = sums.values[p->xs[i] - first];
        gradients[i] = sum == LAM_NO_VALUE ? lam_node_fill(g, type, 0) : sum;
        if (p->reached)
            p->reached[i] =
                sum == LAM_NO_VALUE ? lam_nowhere(g, type) : sums.supports[p->xs[i] - first];
    }
}
