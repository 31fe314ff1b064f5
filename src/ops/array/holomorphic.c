/* Quotients, roots, exponentials and their inverses, of complex numbers. Nothing overflows on the
 * way to a result that is in range, and the sign of a zero chooses the side of a branch cut. The
 * inverse sines and cosines follow Kahan, "Branch cuts for complex elementary functions", 1987. */
#include "graph/schema.h"
#include "ops/array/complex_functions.h"
#include "ops/batch_rules.h"
#include "ops/gradients/cotangents.h"
#include "ops/gradients/tangents.h"
#include "ops/primitives/slopes.h"

/* ---- Values. Both planes of each argument are present. ---- */

static lam_value with_sign_of(lam_graph *g, lam_value size, lam_value sign)
{
    return where(g, apply(g, LAM_FN_SIGNBIT, sign), negated(g, size), size);
}

/* A zero factor stays as it is, sign and all, beside one that has overflowed. */
static lam_value grown(lam_graph *g, lam_value growth, lam_value factor)
{
    return where(g, factor, times(g, growth, factor), factor);
}

static lam_planes times_i(lam_graph *g, lam_planes z)
{
    return (lam_planes){lam_opposite(g, z.im), z.re};
}

static lam_planes over_i(lam_graph *g, lam_planes z)
{
    return (lam_planes){z.im, lam_opposite(g, z.re)};
}

static lam_planes opposite(lam_graph *g, lam_planes z)
{
    return times_i(g, times_i(g, z));
}

static lam_planes shifted(lam_graph *g, lam_planes z, double by)
{
    return (lam_planes){plus(g, z.re, number(g, z.re, by)), z.im};
}

static lam_planes scaled_planes(lam_graph *g, double factor, lam_planes z)
{
    const lam_value re = scaled(g, factor, z.re);
    return (lam_planes){re, scaled(g, factor, z.im)};
}

/* Smith's method, which divides through by the divisor's larger part. */
static lam_planes quotient(lam_graph *g, lam_planes a, lam_planes b)
{
    const lam_value size = magnitude(g, b.re);
    const lam_value is_flat = combine(g, LAM_FN_GREATER_EQUAL, size, magnitude(g, b.im));
    const lam_value larger = where(g, is_flat, b.re, b.im), smaller = where(g, is_flat, b.im, b.re);
    const lam_value x = where(g, is_flat, a.re, a.im), y = where(g, is_flat, a.im, a.re);
    const lam_value ratio = where(g, larger, over(g, smaller, larger), larger);
    const lam_value divisor = plus(g, larger, times(g, smaller, ratio));
    const lam_value re = over(g, plus(g, x, times(g, y, ratio)), divisor);
    const lam_value turned = times(g, x, ratio), across = minus(g, y, turned);
    return (lam_planes){re, over(g, where(g, is_flat, across, minus(g, turned, y)), divisor)};
}

/* The larger part is sqrt((|x| + |z|) / 2), which is found at a safe scale. */
static lam_planes root(lam_graph *g, lam_planes z)
{
    const lam_value x = magnitude(g, z.re), y = magnitude(g, z.im), one = number(g, x, 1);
    const lam_value is_small = combine(g, LAM_FN_LESS, combine(g, LAM_FN_MAXIMUM, x, y), one);
    const lam_value scale = where(g, is_small, number(g, x, 0x1p59), number(g, x, 0.125));
    const lam_value undo = where(g, is_small, number(g, x, 0x1p-30), number(g, x, 2));
    const lam_value part = times(g, scale, x);
    const lam_value sum = plus(g, part, combine(g, LAM_FN_HYPOT, part, times(g, scale, y)));
    const lam_value is_endless = apply(g, LAM_FN_ISINF, y);
    const lam_value larger = where(g, is_endless, y, times(g, undo, apply(g, LAM_FN_SQRT, sum)));
    const lam_value is_own = combine(g, LAM_FN_OR, is_endless, apply(g, LAM_FN_NOT, larger));
    const lam_value smaller = where(g, is_own, y, over(g, y, scaled(g, 2, larger)));

    const lam_value is_left = combine(g, LAM_FN_LESS, z.re, number(g, x, 0));
    const lam_value re = where(g, is_left, smaller, larger);
    return (lam_planes){re, with_sign_of(g, where(g, is_left, larger, smaller), z.im)};
}

static lam_planes exponential(lam_graph *g, lam_planes z)
{
    double x;
    const lam_value cos = apply(g, LAM_FN_COS, z.im), sin = apply(g, LAM_FN_SIN, z.im);
    if (lam_is_number(g, z.re, &x) && x == 0) return (lam_planes){cos, sin};
    const lam_value size = apply(g, LAM_FN_EXP, z.re), re = mul_no_nan(g, cos, size);
    return (lam_planes){re, where(g, size, grown(g, size, sin), size)};
}

static lam_planes exponential_less_one(lam_graph *g, lam_planes z)
{
    const lam_value half = apply(g, LAM_FN_SIN, scaled(g, 0.5, z.im));
    const lam_value along = times(g, apply(g, LAM_FN_EXPM1, z.re), apply(g, LAM_FN_COS, z.im));
    const lam_value re = minus(g, along, scaled(g, 2, times(g, half, half)));
    return (lam_planes){re, exponential(g, z).im};
}

static lam_planes logarithm(lam_graph *g, lam_planes z)
{
    const lam_value x = magnitude(g, z.re), y = magnitude(g, z.im);
    const lam_value larger = combine(g, LAM_FN_MAXIMUM, x, y), one = number(g, x, 1);
    const lam_value ratio = over(g, combine(g, LAM_FN_MINIMUM, x, y), larger);
    const lam_value square = where(g, combine(g, LAM_FN_EQUAL, x, y), one, times(g, ratio, ratio));
    const lam_value excess = scaled(g, 0.5, apply(g, LAM_FN_LOG1P, square));
    const lam_value re = plus(g, apply(g, LAM_FN_LOG, larger), excess);
    return (lam_planes){re, combine(g, LAM_FN_ATAN2, z.im, z.re)};
}

/* Near 0, it takes |1 + z|^2 - 1, and so never rounds 1 + x. */
static lam_planes logarithm_of_one_plus(lam_graph *g, lam_planes z)
{
    const lam_planes far = logarithm(g, shifted(g, z, 1));
    const lam_value square = times(g, z.im, z.im), x = magnitude(g, z.re);
    const lam_value excess = plus(g, times(g, z.re, shifted(g, z, 2).re), square);
    const lam_value is_near = combine(g, LAM_FN_LESS, plus(g, x, square), number(g, x, 0.5));
    return (lam_planes){where(g, is_near, scaled(g, 0.5, apply(g, LAM_FN_LOG1P, excess)), far.re),
                        far.im};
}

static lam_planes hyperbolic_sine(lam_graph *g, lam_planes z)
{
    const lam_value re = times(g, apply(g, LAM_FN_SINH, z.re), apply(g, LAM_FN_COS, z.im));
    return (lam_planes){re, grown(g, apply(g, LAM_FN_COSH, z.re), apply(g, LAM_FN_SIN, z.im))};
}

static lam_planes hyperbolic_cosine(lam_graph *g, lam_planes z)
{
    const lam_value re = times(g, apply(g, LAM_FN_COSH, z.re), apply(g, LAM_FN_COS, z.im));
    const lam_value sinh = apply(g, LAM_FN_SINH, z.re), sin = apply(g, LAM_FN_SIN, z.im);
    return (lam_planes){re, times(g, where(g, sin, sinh, apply(g, LAM_FN_SIGN, sinh)), sin)};
}

/* With t = tan y, b = 1 + t^2 and c = 1 / cosh^2 x, it is (b tanh x + i c t) / (c + b tanh^2 x). */
static lam_planes hyperbolic_tangent(lam_graph *g, lam_planes z)
{
    const lam_value t = apply(g, LAM_FN_TAN, z.im), tanh = apply(g, LAM_FN_TANH, z.re);
    const lam_value sech = reciprocal(g, apply(g, LAM_FN_COSH, z.re)), c = times(g, sech, sech);
    const lam_value top = times(g, one_plus(g, times(g, t, t)), tanh);
    const lam_value divisor = plus(g, c, times(g, top, tanh)), re = over(g, top, divisor);
    return (lam_planes){re, over(g, times(g, c, t), divisor)};
}

/* conj(a) b */
static lam_planes inner(lam_graph *g, lam_planes a, lam_planes b)
{
    return lam_planes_product(g, LAM_FN_MULTIPLY, (lam_planes){a.re, lam_opposite(g, a.im)}, b);
}

static lam_planes inverse_sine(lam_graph *g, lam_planes z)
{
    const lam_planes a = root(g, shifted(g, opposite(g, z), 1)), b = root(g, shifted(g, z, 1));
    const lam_value re =
        combine(g, LAM_FN_ATAN2, z.re, lam_planes_product(g, LAM_FN_MULTIPLY, a, b).re);
    return (lam_planes){re, apply(g, LAM_FN_ASINH, inner(g, a, b).im)};
}

static lam_planes inverse_cosine(lam_graph *g, lam_planes z)
{
    const lam_planes a = root(g, shifted(g, opposite(g, z), 1)), b = root(g, shifted(g, z, 1));
    const lam_value re = scaled(g, 2, combine(g, LAM_FN_ATAN2, a.re, b.re));
    return (lam_planes){re, apply(g, LAM_FN_ASINH, inner(g, b, a).im)};
}

static lam_planes inverse_hyperbolic_cosine(lam_graph *g, lam_planes z)
{
    const lam_planes a = root(g, shifted(g, z, -1)), b = root(g, shifted(g, z, 1));
    const lam_value re = apply(g, LAM_FN_ASINH, inner(g, a, b).re);
    return (lam_planes){re, scaled(g, 2, combine(g, LAM_FN_ATAN2, a.im, b.re))};
}

static lam_planes inverse_hyperbolic_tangent(lam_graph *g, lam_planes z)
{
    const lam_planes a = logarithm_of_one_plus(g, z), b = logarithm_of_one_plus(g, opposite(g, z));
    const lam_value re = minus(g, a.re, b.re);
    return scaled_planes(g, 0.5, (lam_planes){re, minus(g, a.im, b.im)});
}

static lam_planes value_of(lam_graph *g, lam_function f, lam_planes z, lam_planes w)
{
    switch (f) {
    case LAM_FN_DIVIDE: return quotient(g, z, w);
    case LAM_FN_POWER:
        return exponential(g, lam_planes_product(g, LAM_FN_MUL_NO_NAN, logarithm(g, z), w));
    case LAM_FN_SQRT: return root(g, z);
    case LAM_FN_EXP: return exponential(g, z);
    case LAM_FN_EXP2: return exponential(g, scaled_planes(g, M_LN2, z));
    case LAM_FN_EXPM1: return exponential_less_one(g, z);
    case LAM_FN_LOG: return logarithm(g, z);
    case LAM_FN_LOG2: return scaled_planes(g, M_LOG2E, logarithm(g, z));
    case LAM_FN_LOG10: return scaled_planes(g, M_LOG10E, logarithm(g, z));
    case LAM_FN_LOG1P: return logarithm_of_one_plus(g, z);
    case LAM_FN_SINH: return hyperbolic_sine(g, z);
    case LAM_FN_COSH: return hyperbolic_cosine(g, z);
    case LAM_FN_TANH: return hyperbolic_tangent(g, z);
    case LAM_FN_SIN: return over_i(g, hyperbolic_sine(g, times_i(g, z)));
    case LAM_FN_COS: return hyperbolic_cosine(g, times_i(g, z));
    case LAM_FN_TAN: return over_i(g, hyperbolic_tangent(g, times_i(g, z)));
    case LAM_FN_ASIN: return inverse_sine(g, z);
    case LAM_FN_ACOS: return inverse_cosine(g, z);
    case LAM_FN_ATAN: return over_i(g, inverse_hyperbolic_tangent(g, times_i(g, z)));
    case LAM_FN_ASINH: return times_i(g, inverse_sine(g, over_i(g, z)));
    case LAM_FN_ACOSH: return inverse_hyperbolic_cosine(g, z);
    default: return inverse_hyperbolic_tangent(g, z);
    }
}

bool lam_is_holomorphic(lam_function f)
{
    static const lam_function all[] = {
        LAM_FN_DIVIDE, LAM_FN_POWER, LAM_FN_SQRT,  LAM_FN_EXP,   LAM_FN_EXP2, LAM_FN_EXPM1,
        LAM_FN_LOG,    LAM_FN_LOG2,  LAM_FN_LOG10, LAM_FN_LOG1P, LAM_FN_SINH, LAM_FN_COSH,
        LAM_FN_TANH,   LAM_FN_SIN,   LAM_FN_COS,   LAM_FN_TAN,   LAM_FN_ASIN, LAM_FN_ACOS,
        LAM_FN_ATAN,   LAM_FN_ASINH, LAM_FN_ACOSH, LAM_FN_ATANH};
    for (size_t i = 0; i < LAM_COUNT(all); i++)
        if (all[i] == f) return true;
    return false;
}

/* ---- Slopes, where the table's are only for reals ---- */

static lam_value turned(lam_graph *g, lam_value z)
{
    const lam_value re = lam_opposite(g, lam_node_imag(g, z));
    return lam_node_complex(g, re, lam_node_real(g, z));
}

/* 4 e / (1 + e)^2, for whichever of exp(2 z) and exp(-2 z) is the smaller. */
static lam_value slope_of_tanh(lam_graph *g, lam_value z)
{
    const lam_value x = lam_node_real(g, z), two = number(g, x, 2);
    const lam_value rate = where(g, apply(g, LAM_FN_SIGNBIT, x), two, number(g, x, -2));
    const lam_value e = apply(g, LAM_FN_EXP, times(g, rate, z)), sum = one_plus(g, e);
    return over(g, scaled(g, 4, e), times(g, sum, sum));
}

/* The two roots are on the same sides of their cuts as the function is of its own. */
static lam_value slope_of_asin(lam_graph *g, lam_value z)
{
    const lam_value below = apply(g, LAM_FN_SQRT, one_minus(g, z));
    return reciprocal(g, times(g, below, apply(g, LAM_FN_SQRT, one_plus(g, z))));
}

static lam_value slope_of_atanh(lam_graph *g, lam_value z)
{
    const lam_value first = reciprocal(g, one_minus(g, z));
    return over(g, first, one_plus(g, z));
}

/* The node's inputs are its value and then its arguments. */
static lam_value slope_of(lam_graph *g, const lam_node *node, size_t input)
{
    const lam_function f = (lam_function)lam_attr_at(node, 0)->integer;
    const lam_value z = node->inputs[input], other = node->inputs[node->n_inputs - input];
    switch (f) {
    case LAM_FN_TANH: return slope_of_tanh(g, z);
    case LAM_FN_TAN: return slope_of_tanh(g, turned(g, z));
    case LAM_FN_ASIN: return slope_of_asin(g, z);
    case LAM_FN_ACOS: return negated(g, slope_of_asin(g, z));
    case LAM_FN_ASINH: return slope_of_asin(g, turned(g, z));
    case LAM_FN_ATANH: return slope_of_atanh(g, z);
    case LAM_FN_ATAN: return slope_of_atanh(g, turned(g, z));
    default: return lam_slope(g, f, input == 1, z, other, node->output);
    }
}

static void gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    for (size_t i = 1; i < b->node->n_inputs; i++) {
        if (!lam_wants(b, i)) continue;
        const lam_value term = times(g, b->cotangents[0], slope_of(g, b->node, i));
        lam_give_within(b, i, lam_confined(g, b->supports[0], term), b->supports[0]);
    }
}

static void tangent(lam_forward *f)
{
    for (size_t i = 1; i < f->node->n_inputs; i++)
        if (lam_tangent(f, i) != LAM_NO_VALUE)
            lam_add_tangent(f, 0, times(f->g, lam_tangent(f, i), slope_of(f->g, f->node, i)));
}

static void needs(lam_graph *g, const lam_node *node, const bool *results, bool *inputs)
{
    (void)g, (void)node, (void)results;
    inputs[0] = false;
}

static const lam_field fields[] = {
    {LAM_FIELD("function", lam_attr, integer)},
};

const lam_rules lam_holomorphic_marker = {
    .about = {.name = "holomorphic", .n_outputs = 1},
    .batch = lam_batch_broadcasting,
    LAM_MARKER(gradient, tangent),
    .needs = needs,
    LAM_SCHEMA(lam_attr, fields),
};

lam_value lam_holomorphic_function(lam_graph *g, lam_function f, const lam_type *type,
                                   const lam_value *args)
{
    const int arity = lam_functions[f].arity;
    lam_planes planes[2] = {{LAM_NO_VALUE, LAM_NO_VALUE}, {LAM_NO_VALUE, LAM_NO_VALUE}};
    for (int i = 0; i < arity && i < 2; i++) {
        planes[i].re = lam_node_real(g, args[i]);
        planes[i].im = lam_node_imag(g, args[i]);
    }
    const lam_value y = lam_node_interleave(g, value_of(g, f, planes[0], planes[1]), type);
    if (g->level != LAM_DIFFERENTIABLE) return y;
    const lam_value inputs[] = {y, args[0], args[1]};
    return lam_node_of(g, &lam_holomorphic_marker, inputs, 1 + arity, &(lam_attr){f});
}
