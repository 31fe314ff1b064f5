/* The derivatives of a function of a symmetric matrix, which are Daleckii and Krein's. They hold
 * along any direction, symmetric or not. */
#include "ops/algebra.h"
#include "ops/linalg/spectral/functions.h"

static const lam_rules frechet;

static lam_value slopes_of(lam_graph *g, lam_weighting f, lam_value w)
{
    return lam_slopes_of(g, f, w).value;
}

/* The gradient for a cotangent x, which is the derivative at a^T along x. */
static lam_value derivative(lam_graph *g, lam_spectral_inputs in, lam_value slopes, lam_value x)
{
    const lam_value v = in.spectrum.left;
    in.value = lam_out_of_basis(g, v, times(g, lam_into_basis(g, v, x), slopes));
    in.others[0] = x;
    return lam_node_of_spectrum(g, &frechet, &in);
}

static void funm_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_spectral_inputs in = lam_spectral_inputs_of(b->node);
    const lam_value core = lam_into_basis(g, in.spectrum.left, b->cotangents[0]);
    if (lam_wants_value(b, in.spectrum.matrix)) {
        const lam_differences slopes = lam_slopes_of(g, in.f, in.spectrum.values);
        lam_give_matrices_to(b, in.spectrum.matrix,
                             derivative(g, in, slopes.value, b->cotangents[0]));
        lam_doubt_jumps(b, &in, slopes, core);
    }
    lam_give_operands(b, &in, lam_weights_at, lam_node_diagonal(g, core, 0));
}

static void funm_tangent(lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_spectral_inputs in = lam_spectral_inputs_of(f->node);
    const lam_spectrum s = in.spectrum;
    const lam_value da = lam_tangent_of(f, s.matrix);
    lam_add_tangent(f, 0, lam_reweighted(f, &in, s.left, s.left));
    if (da == LAM_NO_VALUE) return;
    const lam_differences slopes = lam_slopes_of(g, in.f, s.values);
    const lam_value tangent = adjoint(g, derivative(g, in, slopes.value, adjoint(g, da)));
    lam_add_tangent(f, 0, lam_unless_lost(g, lam_lost_jumps(g, &in, slopes), tangent));
}

/* Across a jump or a corner, the second difference is a quotient of first ones. Gives their errors
 * along two directions, or LAM_NO_VALUE. */
static lam_value errors_across_breaks(lam_graph *g, const lam_spectral_inputs *in, lam_value x,
                                      lam_value y)
{
    const lam_spectrum s = in->spectrum;
    const lam_differences first = lam_first_differences(g, in->f, s.values);
    const lam_value breaks = plus(g, first.jumps, first.bends);
    if (breaks == LAM_NO_VALUE) return breaks;
    const lam_value size = times(g, lam_size_of(g, x), lam_size_of(g, y));
    const lam_value noise =
        times(g, scaled(g, epsilon_of(g, s.values), size), magnitude(g, first.value));
    const lam_quotients across = {breaks, noise, LAM_NO_VALUE, gaps_between(g, s.values),
                                  lam_weighs_by_value(g, in->f)};
    return lam_error_of(g, s, across, 2);
}

static lam_value through_middle(lam_graph *g, lam_value x, lam_value y)
{
    return times(g, as_column(g, x), lam_node_new_axis(g, y, -3));
}

/* For two directions in the basis, the sum over k of f[w_i, w_k, w_j] (x_ik y_kj + y_ik x_kj), out
 * of the basis again; or LAM_NO_VALUE. A third derivative goes through the vectors. */
static lam_value second_derivative(lam_graph *g, const lam_spectral_inputs *in, lam_value x,
                                   lam_value y)
{
    const lam_value second = lam_second_differences(g, in->f, in->spectrum.values);
    if (second == LAM_NO_VALUE) return second;
    const lam_value terms =
        times(g, second, plus(g, through_middle(g, x, y), through_middle(g, y, x)));
    const lam_value core =
        lam_node_select(g, reduced(g, &lam_op_sum, transposed(g, terms), 1), -1, 0);
    return lam_out_of_basis(g, in->spectrum.left, core);
}

static void frechet_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_spectral_inputs in = lam_spectral_inputs_of(b->node);
    const lam_spectrum s = in.spectrum;
    const lam_value x = lam_into_basis(g, s.left, in.others[0]);
    const lam_value turned = adjoint(g, b->cotangents[0]);
    const lam_value y = lam_into_basis(g, s.left, turned);
    lam_give_matrices_to(b, in.others[0],
                         adjoint(g, derivative(g, in, slopes_of(g, in.f, s.values), turned)));
    lam_give_operands(b, &in, slopes_of, times(g, x, transposed(g, y)));

    if (!lam_wants_value(b, s.matrix)) return;
    const lam_value second = second_derivative(g, &in, x, y);
    if (second == LAM_NO_VALUE) return;
    lam_give_matrices_to(b, s.matrix, second);
    lam_give_doubt(b, s, errors_across_breaks(g, &in, x, y));
}

static void frechet_tangent(lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_spectral_inputs in = lam_spectral_inputs_of(f->node);
    const lam_spectrum s = in.spectrum;
    const lam_value x = lam_into_basis(g, s.left, in.others[0]);
    const lam_value dx = lam_tangent_of(f, in.others[0]), da = lam_tangent_of(f, s.matrix);
    if (dx != LAM_NO_VALUE)
        lam_add_tangent(f, 0, derivative(g, in, slopes_of(g, in.f, s.values), dx));
    lam_add_tangent(
        f, 0, lam_out_of_basis(g, s.left, times(g, x, lam_tangent_by_operands(f, &in, slopes_of))));

    if (da == LAM_NO_VALUE) return;
    const lam_value y = lam_into_basis(g, s.left, adjoint(g, da));
    const lam_value second = second_derivative(g, &in, x, y);
    lam_add_tangent(f, 0, lam_unless_lost(g, errors_across_breaks(g, &in, x, y), second));
}

static const lam_rules funm = LAM_SPECTRAL_ROW("funm", funm_gradient, funm_tangent);
static const lam_rules frechet = LAM_SPECTRAL_ROW("frechet", frechet_gradient, frechet_tangent);

lam_value lam_node_funm(lam_graph *g, lam_value value, lam_spectrum s, lam_weighting f)
{
    return lam_node_of_spectrum(g, &funm,
                                &(lam_spectral_inputs){value, s, {LAM_NO_VALUE, LAM_NO_VALUE}, f});
}
