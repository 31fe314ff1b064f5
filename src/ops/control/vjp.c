/* The row of `grad`, whose expansion is the backward pass. */
#include "ops/control/vjp.h"

#include "graph/relation.h"
#include "ops/algebra.h"
#include "ops/linalg/spectral/recognition.h"

void lam_differentiate(lam_graph *g, lam_pullback pullback, lam_value *gradients)
{
    pullback.stand_ins = lam_find_matrix_functions(g, pullback.n_xs, pullback.xs);
    lam_pull_back(g, &pullback, gradients);
}

static void require_real(lam_graph *g, const lam_type *type, const char *what, const char *advice)
{
    if (type->dtype != LAM_NO_DTYPE && lam_facts(type->dtype)->kind != LAM_KIND_FLOAT)
        lam_graph_fail(g, LAM_ERR_DTYPE, "cannot take a gradient %s %s: %s", what,
                       lam_type_phrase(type).text, advice);
}

void lam_require_variable(lam_graph *g, const lam_type *x)
{
    require_real(g, x, "with respect to", "convert it to a float, or leave it out");
}

void lam_require_result(lam_graph *g, const lam_type *y)
{
    require_real(g, y, "of", "it must be a real float");
}

static size_t count_xs(const lam_node *node)
{
    return node->n_results;
}

static void relate_vjp(lam_relation *r)
{
    const size_t n_xs = r->node->n_results, n_ys = lam_attr_at(r->node, 0)->integer;
    lam_type *xs = r->in, *ys = xs + n_xs, *cotangents = ys + n_ys;
    for (size_t i = 0; i < n_xs; i++) {
        lam_require_variable(r->g, &xs[i]);
        lam_relate_shapes(r, &xs[i], &r->out[i]);
        lam_relate_dtypes(r, &xs[i], &r->out[i]);
    }
    for (size_t i = 0; i < n_ys; i++) {
        lam_require_result(r->g, &ys[i]);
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
    lam_differentiate(g, p, results);
}

static lam_site site_of_x(const lam_graph *g, const lam_node *node, int32_t result)
{
    return g->values[node->inputs[result]].site;
}

static const lam_field fields[] = {
    {LAM_FIELD("n_ys", lam_attr, integer)},
};

const lam_rules lam_op_vjp = {
    .about = {.name = "grad"},
    .relate = relate_vjp,
    .expand = expand_vjp,
    .site = site_of_x,
    .count_variables = count_xs,
    LAM_SCHEMA(lam_attr, fields),
    .inputs_apart = true,
};
