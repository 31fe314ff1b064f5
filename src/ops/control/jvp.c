/* The row of `jvp`, whose expansion is the forward pass. */
#include "ops/control/jvp.h"

#include "graph/relation.h"
#include "ops/control/vjp.h"
#include "ops/linalg/spectral/recognition.h"

void lam_differentiate_forward(lam_graph *g, lam_pushforward pushforward, lam_value *tangents)
{
    pushforward.stand_ins = lam_find_matrix_functions(g, pushforward.n_xs, pushforward.xs);
    lam_push_forward(g, &pushforward, tangents);
}

static size_t count_xs(const lam_node *node)
{
    return (node->n_inputs - node->n_results) / 2;
}

static void relate_jvp(lam_relation *r)
{
    const size_t n_xs = count_xs(r->node), n_ys = r->node->n_results;
    lam_type *xs = r->in, *ys = xs + n_xs, *tangents = ys + n_ys;
    for (size_t i = 0; i < n_xs; i++) {
        lam_require_variable(r->g, &xs[i]);
        lam_type shape = xs[i];
        shape.dtype = LAM_NO_DTYPE;
        const bool is_too_complex = lam_is_too_complex(&tangents[i], &xs[i]);
        if (!lam_types_agree(&shape, &tangents[i]) || is_too_complex)
            lam_graph_fail(r->g, is_too_complex ? LAM_ERR_DTYPE : LAM_ERR_SHAPE,
                           "argument %zu is %s but its tangent is %s", i,
                           lam_type_phrase(&xs[i]).text, lam_type_phrase(&tangents[i]).text);
        lam_relate_shapes(r, &xs[i], &tangents[i]);
    }
    for (size_t i = 0; i < n_ys; i++) {

        lam_relate_shapes(r, &ys[i], &r->out[i]);
        lam_relate_dtypes(r, &ys[i], &r->out[i]);
    }
}

static void expand_jvp(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_pushforward p = {count_xs(node), node->n_results, .xs = node->inputs};
    p.ys = p.xs + p.n_xs;
    p.tangents = p.ys + p.n_ys;
    lam_differentiate_forward(g, p, results);
    for (size_t i = 0; i < p.n_ys; i++)
        if (results[i] == LAM_NO_VALUE) results[i] = lam_node_fill(g, &node->types[i], 0);
}

static lam_site site_of_y(const lam_graph *g, const lam_node *node, int32_t result)
{
    return g->values[node->inputs[count_xs(node) + result]].site;
}

const lam_rules lam_op_jvp = {
    .about = {.name = "jvp"},
    .relate = relate_jvp,
    .expand = expand_jvp,
    .site = site_of_y,
    .count_variables = count_xs,
    .inputs_apart = true,
};
