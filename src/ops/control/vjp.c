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

static void require_inexact(lam_graph *g, const lam_type *type, const char *what,
                            const char *advice)
{
    if (type->dtype != LAM_NO_DTYPE && lam_is_exact(type->dtype))
        lam_graph_fail(g, LAM_ERR_DTYPE, "cannot take a gradient %s %s: %s", what,
                       lam_type_phrase(type).text, advice);
}

void lam_require_variable(lam_graph *g, const lam_type *x)
{
    require_inexact(g, x, "with respect to", "convert it to a float, or leave it out");
}

void lam_require_result(lam_graph *g, const lam_type *y)
{
    require_inexact(g, y, "of", "it must be a real float");
}

bool lam_is_too_complex(const lam_type *derivative, const lam_type *x)
{
    return lam_is_complex(derivative->dtype) && x->dtype != LAM_NO_DTYPE &&
           !lam_is_complex(x->dtype);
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
        else if (cotangents == r->out && lam_is_complex(ys[i].dtype))
            lam_graph_fail(
                r->g, LAM_ERR_DTYPE,
                "cannot take a gradient of %s: take its real part or its magnitude, or use vjp",
                lam_type_phrase(&ys[i]).text);
        else if (cotangents < r->out && (!lam_types_agree(&shape, &cotangents[i]) ||
                                         lam_is_too_complex(&cotangents[i], &ys[i])))
            lam_graph_fail(r->g,
                           lam_types_agree(&shape, &cotangents[i]) ? LAM_ERR_DTYPE : LAM_ERR_SHAPE,
                           "result %zu is %s but its cotangent is %s", i,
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
    lam_value *seeds = lam_graph_take_values(g, p.n_ys);
    for (size_t i = 0; seeds && i < p.n_ys; i++)
        seeds[i] = is_of_scalar ? number(g, p.ys[i], 1) : lam_node_conj(g, p.ys[p.n_ys + i]);
    p.cotangents = seeds;
    lam_differentiate(g, p, results);
    for (size_t i = 0; i < p.n_xs && g->status == LAM_OK; i++)
        results[i] = lam_node_conj(g, results[i]);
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
