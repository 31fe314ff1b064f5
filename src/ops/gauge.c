#include "ops/gauge.h"

#include "ops/algebra.h"

static const lam_rules settled = {
    .about = {"settled", "x, as a value of its own", LAM_INPUTS(1, "x"), .n_outputs = 1},
    .relate = lam_relate_same,
    .expand = lam_expand_to_input,
    .gradient = lam_pass_gradient,
};

lam_value lam_node_settled(lam_graph *g, lam_value vectors)
{
    return lam_node_of(g, &settled, &vectors, 1, NULL);
}

/* How a value depends on the vectors. */
typedef struct gauge {
    bool depends;
    bool is_lost;  /* it may be anywhere in the value, and stays in all that follows */
    uint32_t axes; /* that count the vectors, as bits */
    uint32_t odd;  /* those of them along which an entry changes sign with its vector */
} gauge;

static bool is_free(gauge x)
{
    return !x.is_lost && !x.axes;
}

static gauge of_sum(gauge x, gauge y)
{
    return (gauge){x.depends || y.depends, x.is_lost || y.is_lost, x.axes | y.axes, x.odd | y.odd};
}

static gauge of_product(gauge x, gauge y)
{
    gauge both = of_sum(x, y);
    both.odd = x.odd ^ y.odd;
    return both;
}

/* What one axis of x gives to `axes` of a result. */
static gauge moved(gauge x, int axis, uint32_t axes)
{
    return (gauge){x.depends, x.is_lost, x.axes >> axis & 1 ? axes : 0,
                   x.odd >> axis & 1 ? axes : 0};
}

static gauge through_view(const lam_view_attrs *view, int rank, gauge x)
{
    gauge result = {x.depends, x.is_lost, 0, 0};
    for (int axis = 0; axis < rank; axis++) {
        const int along = view->axis_of[axis];
        result = of_product(result, moved(x, axis, along < 0 ? 0 : 1U << along));
        result.is_lost |= along < 0 && x.axes >> axis & 1;
    }
    return result;
}

/* The result's axes that only one factor has. */
static uint32_t axes_from(const lam_term *own, const lam_term *other, const lam_term *out)
{
    uint32_t axes = 0;
    for (int axis = 0; axis < out->rank; axis++)
        if (lam_term_find(own, out->label[axis]) >= 0 && lam_term_find(other, out->label[axis]) < 0)
            axes |= 1U << axis;
    return axes;
}

/* One factor's share of a product. If the vectors are summed against something else, that may be
 * a diagonal matrix, whose other axis then counts them. */
static gauge through_factor(const lam_term *own, gauge x, const lam_term *other, gauge y,
                            const lam_term *out)
{
    gauge result = {x.depends, x.is_lost, 0, 0};
    for (int axis = 0; axis < own->rank; axis++) {
        const int kept = lam_term_find(out, own->label[axis]);
        const int met = lam_term_find(other, own->label[axis]);
        const bool is_odd = x.odd >> axis & 1;
        if (kept >= 0) {
            result = of_product(result, moved(x, axis, 1U << kept));
        } else if (met >= 0 && y.axes >> met & 1) {
            result.is_lost |= is_odd != (y.odd >> met & 1);
        } else {
            const uint32_t heirs = axes_from(other, own, out);
            result = of_sum(result, moved(x, axis, heirs));
            result.is_lost |= is_odd && !heirs;
        }
    }
    return result;
}

static gauge through_node(const lam_graph *g, const lam_node *node, const gauge x[3], gauge all)
{
    if (node->op == &lam_view_primitive)
        return through_view(node->attrs, lam_value_type(g, node->inputs[0])->rank, x[0]);
    if (node->op == &lam_contract_primitive) {
        const lam_contract_attrs *c = node->attrs;
        return of_sum(of_product(through_factor(&c->a, x[0], &c->b, x[1], &c->out),
                                 through_factor(&c->b, x[1], &c->a, x[0], &c->out)),
                      x[2]);
    }
    if (lam_mapped_by(g, node->output, LAM_FN_MULTIPLY)) return of_product(x[0], x[1]);
    if (node->op == &lam_map_primitive || node->op->gradient == lam_pass_gradient) return all;
    return (gauge){all.depends, !is_free(all), 0, 0};
}

static bool has_cotangent(const lam_backward *b, const lam_node *node)
{
    for (int32_t i = 0; i < node->n_results; i++)
        if (b->sums[node->output + i - b->first] != LAM_NO_VALUE) return true;
    return false;
}

/* Fills in `gauges`, which begin with the value `first`. Gives how many decompositions it enters.
 */
static int spread(const lam_backward *b, lam_value first, gauge *gauges)
{
    const lam_graph *g = b->g;
    int entered = 0;
    for (int32_t n = g->values[first].node + 1; n <= g->values[b->end - 1].node; n++) {
        const lam_node *node = &g->nodes[n];
        if (node->op->gradient == lam_no_gradient || !has_cotangent(b, node)) continue;
        gauge x[3] = {{0}}, all = {0};
        for (size_t i = 0; i < node->n_inputs; i++) {
            if (node->inputs[i] < first) continue;
            all = of_sum(all, gauges[node->inputs[i] - first]);
            if (i < 3) x[i] = gauges[node->inputs[i] - first];
        }
        if (!all.depends) continue;
        entered += !is_free(all) && (lam_gives_eigenvectors(node->op) || node->op == &lam_op_svd);
        for (int32_t i = 0; i < node->n_results; i++)
            gauges[node->output + i - first] = through_node(g, node, x, all);
    }
    return entered;
}

const bool *lam_find_gauge_free(const lam_backward *b, const lam_vectors *vectors, int count)
{
    lam_graph *g = b->g;
    const lam_value first = vectors->value;
    gauge *gauges = lam_graph_take(g, b->end - first, sizeof *gauges);
    bool *is_held = lam_graph_take(g, g->n_values - first, sizeof *is_held);
    if (g->status != LAM_OK) return NULL;
    for (const lam_vectors *v = vectors; v < vectors + count; v++) {
        const uint32_t axis = 1U << (lam_value_type(g, v->value)->rank + v->axis);
        gauges[v->value - first] = (gauge){true, false, axis, axis};
    }
    if (spread(b, first, gauges) > 1) return NULL;

    /* Two values may share a cotangent, so those that have the gauge come last. */
    for (int frees = 1; frees >= 0; frees--) {
        for (lam_value x = first; x < b->end; x++) {
            const lam_value cotangent = b->sums[x - b->first];
            if (!gauges[x - first].depends || is_free(gauges[x - first]) != frees) continue;
            is_held[x - first] = frees;
            if (cotangent >= first) is_held[cotangent - first] = frees;
        }
    }
    for (lam_value x = first; x < g->n_values; x++) {
        const lam_node *node = lam_made_by(g, x, &settled);
        if (x >= b->end && node && node->inputs[0] == first) is_held[x - first] = true;
    }
    return is_held;
}
