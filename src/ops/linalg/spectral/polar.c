/* The polar decomposition a = q p. The derivative of q is a Sylvester equation in p, and so is the
 * derivative of that; neither divides by a gap. */
#include "ops/linalg/batched.h"
#include "ops/linalg/spectral/functions.h"

static const lam_rules sylvester;

/* The skew x for which p x + x p is the skew part of c. p has the spectrum's values and its right
 * vectors. */
static lam_value solve_skew(lam_graph *g, lam_spectrum s, lam_value p, lam_value c)
{
    const lam_value core = skew_part(g, lam_into_basis(g, s.right, c));
    lam_value x = over(g, core, sums_between(g, s.values));
    if (!lam_has_planes(g, x)) x = off_diagonal(g, x);
    const lam_spectral_inputs in = {lam_out_of_basis(g, s.right, x), s, .others = {p, c}};
    return lam_node_of_spectrum(g, &sylvester, &in);
}

static void sylvester_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_spectral_inputs in = lam_spectral_inputs_of(b->node);
    const lam_value y = solve_skew(g, in.spectrum, in.others[0], b->cotangents[0]);
    lam_give_matrices_to(b, in.others[1], y);
    lam_give_matrices_to(b, in.others[0],
                         scaled(g, 2, symmetric_part(g, product(g, y, b->node->output))));
}

static void sylvester_tangent(lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_spectral_inputs in = lam_spectral_inputs_of(f->node);
    const lam_value dp = symmetric_part(g, lam_tangent_of(f, in.others[0]));
    const lam_value c =
        minus(g, lam_tangent_of(f, in.others[1]), scaled(g, 2, product(g, dp, f->node->output)));
    if (c != LAM_NO_VALUE) lam_add_tangent(f, 0, solve_skew(g, in.spectrum, in.others[0], c));
}

/* The derivative of q along x, for a matrix that is not wide. It is its own transpose, and so
 * serves both modes. Sets the errors. */
static lam_value factor_derivative(lam_graph *g, const lam_node *node, lam_value x,
                                   lam_value *errors)
{
    const lam_spectrum s = lam_spectral_inputs_of(node).spectrum;
    const lam_value q = node->output, p = symmetric_part(g, product(g, adjoint(g, q), s.matrix));
    const lam_value c = product(g, adjoint(g, q), x), all = real_number(g, q, 1);
    const lam_value within = product(g, q, scaled(g, 2, solve_skew(g, s, p, c)));
    *errors = lam_unless_sums_resolved(g, s, all);
    const bool is_square = lam_core_of(g, q).rows == lam_core_of(g, q).cols;
    if (!is_square || lam_has_planes(g, q))
        *errors = plus(g, *errors, lam_unless_values_resolved(g, s, all));
    if (is_square) return within;
    const lam_value outside = minus(g, x, product(g, q, c));
    return plus(g, within, product(g, outside, lam_node_of(g, &lam_op_inv, &p, 1, NULL)));
}

static void factor_gradient(lam_backward *b)
{
    const lam_spectrum s = lam_spectral_inputs_of(b->node).spectrum;
    lam_value errors;
    lam_give_matrices_to(b, s.matrix, factor_derivative(b->g, b->node, b->cotangents[0], &errors));
    lam_give_doubt(b, s, errors);
}

static void factor_tangent(lam_forward *f)
{
    const lam_value da = lam_tangent_of(f, lam_spectral_inputs_of(f->node).spectrum.matrix);
    lam_value errors;
    const lam_value tangent = factor_derivative(f->g, f->node, da, &errors);
    lam_add_tangent(f, 0, lam_unless_lost(f->g, errors, tangent));
}

static const lam_rules sylvester =
    LAM_SPECTRAL_ROW("sylvester", sylvester_gradient, sylvester_tangent);
static const lam_rules factor = LAM_SPECTRAL_ROW("polar_factor", factor_gradient, factor_tangent);

lam_value lam_node_polar_factor(lam_graph *g, lam_value value, lam_spectrum s)
{
    const bool is_wide = lam_core_of(g, value).rows < lam_core_of(g, value).cols;
    value = adjoint_if(g, value, is_wide);
    const lam_spectral_inputs in = {value, is_wide ? lam_transposed_spectrum(g, s) : s,
                                    .others = {LAM_NO_VALUE, LAM_NO_VALUE}};
    return adjoint_if(g, lam_node_of_spectrum(g, &factor, &in), is_wide);
}

static const lam_param_info polar_params[] = {{LAM_FLAG("left", false, "make a = p u")}};

static lam_status infer_polar(lam_graph *g, const lam_node *node, lam_type *results)
{
    const lam_core a = lam_core_of(g, node->inputs[0]);
    const int64_t side = lam_flag(node, 0) ? a.rows : a.cols;
    return lam_infer_batched(g, node, (const char *[]){"mn"},
                             (lam_core[]){a, LAM_MATRIX(side, side)}, results);
}

static void relate_polar(lam_relation *r)
{
    lam_relate_real(r, lam_flag(r->node, 0) ? "mn->mn,mm" : "mn->mn,nn");
}

/* A real u v^T gets its rule as it would if a user had written it. */
static void expand_polar(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_value a = lam_real_input(g, node, 0);
    lam_value svd[4];
    lam_node_all(g, &lam_op_svd, &a, 1, &(lam_attr){false}, svd);
    lam_value q = product(g, svd[0], svd[2]);
    const lam_node *decomposition = lam_decomposition_of(g, svd[1]);
    if (decomposition && lam_has_planes(g, q))
        q = lam_node_polar_factor(g, q, lam_spectrum_of(g, decomposition));
    const lam_value qt = adjoint(g, q);
    results[0] = q;
    results[1] = symmetric_part(g, lam_flag(node, 0) ? product(g, a, qt) : product(g, qt, a));
    results[2] = svd[3];
}

const lam_rules lam_op_polar = {
    .about = {"polar", "u and p, with a = u p, u orthogonal and p positive semidefinite",
              LAM_INPUTS(1, "a"), .n_outputs = 2, LAM_PARAMS(polar_params),
              .failure = lam_not_finite},
    .infer = infer_polar,
    .expand = expand_polar,
    .relate = relate_polar,
};
