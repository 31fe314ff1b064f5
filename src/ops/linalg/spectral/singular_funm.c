/* The derivatives of functions of the singular values. They are those of a symmetric matrix whose
 * eigenvalues are s, -s, and zeros for the longer side. A second derivative goes through the
 * vectors. */
#include "ops/linalg/batched.h"
#include "ops/linalg/spectral/functions.h"

/* The function near a singular value of 0, where it meets its own reflection. */
typedef struct near_zero {
    lam_value start;   /* f(0), on each value's own piece */
    lam_value weights; /* f(s) */
    lam_value ratios;  /* f(s) / s */
} near_zero;

/* If f(0) is 0, the ratio is a divided difference, and needs no division. */
static near_zero near_zero_of(lam_graph *g, const lam_spectral_inputs *in)
{
    const lam_value s = in->spectrum.values, zeros = lam_node_fill(g, lam_value_type(g, s), 0);
    const lam_value start = plus(g, zeros, lam_weights_at(g, in->f, zeros));
    const lam_value weights = lam_weights_at(g, in->f, s);
    const lam_value slopes = lam_differences_from_zero(g, in->f, s);
    return (near_zero){
        start,
        where(g, start, weights, plus(g, start, times(g, s, slopes))),
        where(g, start, over(g, weights, s),
              plus(g, mul_no_nan(g, reciprocal(g, s), start), slopes)),
    };
}

/* One use of a rule. */
typedef struct derivation {
    lam_graph *g;
    lam_spectral_inputs in;
    lam_differences slopes;
    lam_value errors; /* so far, but for those across jumps */
} derivation;

static derivation begin(lam_graph *g, const lam_node *node)
{
    const lam_spectral_inputs in = lam_spectral_inputs_of(node);
    return (derivation){g, in, lam_slopes_of(g, in.f, in.spectrum.values), LAM_NO_VALUE};
}

/* x holds a direction for each of the columns q. Gives its part outside their span, times f(s) / s;
 * or LAM_NO_VALUE if they span everything. */
static lam_value out_of_span(derivation *d, lam_value q, lam_value x)
{
    lam_graph *g = d->g;
    if (lam_core_of(g, q).rows == lam_core_of(g, q).cols) return LAM_NO_VALUE;
    const near_zero f = near_zero_of(g, &d->in);
    d->errors =
        plus(g, d->errors, lam_unless_values_resolved(g, d->in.spectrum, as_row(g, f.start)));
    return times(g, minus(g, x, product(g, q, product(g, transposed(g, q), x))),
                 as_row(g, f.ratios));
}

/* (f(s_i) + f(s_j)) / (s_i + s_j), off the diagonal. */
static lam_value across_zero(derivation *d)
{
    lam_graph *g = d->g;
    const lam_spectrum s = d->in.spectrum;
    const near_zero f = near_zero_of(g, &d->in);
    const lam_value sums = sums_between(g, s.values);
    d->errors = plus(g, d->errors, lam_unless_sums_resolved(g, s, sums_between(g, f.start)));
    return off_diagonal(
        g, where(g, sums, over(g, sums_between(g, f.weights), sums), as_row(g, f.ratios)));
}

static lam_value recombined(lam_graph *g, lam_spectrum s, lam_value of_left, lam_value of_right)
{
    return plus(g, product(g, of_left, transposed(g, s.right)),
                product(g, s.left, transposed(g, of_right)));
}

/* `core` is the cotangent in the basis of the vectors. */
static void give(lam_backward *b, const derivation *d, lam_value core, lam_value gradient)
{
    lam_give_matrices_to(b, d->in.spectrum.matrix, gradient);
    lam_give_doubt(b, d->in.spectrum, d->errors);
    lam_doubt_jumps(b, &d->in, d->slopes, core);
    lam_give_operands(b, &d->in, lam_weights_at, lam_node_diagonal(b->g, core, 0));
}

static void add_tangent(lam_forward *f, const derivation *d, lam_value tangent)
{
    const lam_value errors = plus(f->g, d->errors, lam_lost_jumps(f->g, &d->in, d->slopes));
    lam_add_tangent(f, 0, lam_unless_lost(f->g, errors, tangent));
}

/* The derivative along x, which is its own transpose. Sets `core` to x in the basis. */
static lam_value odd_derivative(derivation *d, lam_value x, lam_value *core)
{
    lam_graph *g = d->g;
    const lam_spectrum s = d->in.spectrum;
    const lam_value moved = product(g, x, s.right);
    *core = product(g, transposed(g, s.left), moved);
    const lam_value within = plus(g, times(g, symmetric_part(g, *core), d->slopes.value),
                                  times(g, skew_part(g, *core), across_zero(d)));
    const lam_value of_left = plus(g, product(g, s.left, within), out_of_span(d, s.left, moved));
    return recombined(g, s, of_left, out_of_span(d, s.right, product(g, transposed(g, x), s.left)));
}

static void odd_gradient(lam_backward *b)
{
    derivation d = begin(b->g, b->node);
    lam_value core;
    const lam_value gradient = odd_derivative(&d, b->cotangents[0], &core);
    give(b, &d, core, gradient);
}

static void odd_tangent(lam_forward *f)
{
    derivation d = begin(f->g, f->node);
    const lam_spectrum s = d.in.spectrum;
    lam_value da = lam_tangent_of(f, s.matrix), core;
    lam_add_tangent(f, 0, lam_reweighted(f, &d.in, s.left, s.right));
    if (da != LAM_NO_VALUE) add_tangent(f, &d, odd_derivative(&d, da, &core));
}

/* It is a function of a^T a, whose entry (i, j) moves by s_i da_ij + s_j da_ji. */
static lam_value even_slopes(const derivation *d)
{
    lam_graph *g = d->g;
    const lam_value s = d->in.spectrum.values, sums = sums_between(g, s);
    const lam_value shares =
        where(g, sums, over(g, scaled(g, 2, as_column(g, s)), sums), number(g, sums, 1));
    return times(g, shares, d->slopes.value);
}

static void even_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    derivation d = begin(g, b->node);
    const lam_spectrum s = d.in.spectrum;
    const lam_value x = product(g, symmetric_part(g, b->cotangents[0]), s.right);
    const lam_value core = product(g, transposed(g, s.right), x);
    const lam_value of_left = product(g, s.left, times(g, core, even_slopes(&d)));
    give(b, &d, core, recombined(g, s, of_left, scaled(g, 2, out_of_span(&d, s.right, x))));
}

static void even_tangent(lam_forward *f)
{
    lam_graph *g = f->g;
    derivation d = begin(g, f->node);
    const lam_spectrum s = d.in.spectrum;
    const lam_value v = s.right, da = lam_tangent_of(f, s.matrix);
    lam_add_tangent(f, 0, lam_reweighted(f, &d.in, v, v));
    if (da == LAM_NO_VALUE) return;
    const lam_value x = product(g, transposed(g, da), s.left),
                    core = product(g, transposed(g, x), v);
    const lam_value within = product(g, v, times(g, core, even_slopes(&d)));
    const lam_value moved = plus(g, within, scaled(g, 2, out_of_span(&d, v, x)));
    add_tangent(f, &d, symmetric_part(g, product(g, moved, transposed(g, v))));
}

static const lam_rules odd = LAM_SPECTRAL_ROW("singular_funm", odd_gradient, odd_tangent);
static const lam_rules even = LAM_SPECTRAL_ROW("even_singular_funm", even_gradient, even_tangent);

lam_value lam_node_singular_funm(lam_graph *g, lam_value value, lam_spectrum s, lam_weighting f,
                                 bool is_even)
{
    return lam_node_of_spectrum(g, is_even ? &even : &odd,
                                &(lam_spectral_inputs){value, s, {LAM_NO_VALUE, LAM_NO_VALUE}, f});
}
