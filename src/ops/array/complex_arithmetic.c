/* The functions of complex numbers that are differentiated through their planes. Within a formula
 * or a derivative, a plane that is known to be 0 is left out. */
#include "ops/array/complex_functions.h"

static lam_value term(lam_graph *g, lam_function f, lam_value a, lam_value b)
{
    return a == LAM_NO_VALUE || b == LAM_NO_VALUE ? LAM_NO_VALUE : combine(g, f, a, b);
}

/* a + b, or a - b, with no step for a negation that b begins with. */
static lam_value signed_sum(lam_graph *g, lam_value a, bool subtracts, lam_value b)
{
    const lam_node *negation = lam_mapped_by(g, b, LAM_FN_NEGATIVE);
    if (negation) b = negation->inputs[0];
    return subtracts != (negation != NULL) ? minus(g, a, b) : plus(g, a, b);
}

/* sum + a b, or sum - a b. The sign of a conjugate goes into the addition. */
static lam_value with_term(lam_graph *g, lam_function f, lam_value sum, bool subtracts, lam_value a,
                           lam_value b)
{
    lam_value factors[] = {a, b};
    for (int i = 0; i < 2; i++) {
        const lam_node *negation = lam_mapped_by(g, factors[i], LAM_FN_NEGATIVE);
        if (negation) factors[i] = negation->inputs[0], subtracts = !subtracts;
    }
    return signed_sum(g, sum, subtracts, term(g, f, factors[0], factors[1]));
}

lam_planes lam_planes_product(lam_graph *g, lam_function f, lam_planes a, lam_planes b)
{
    const lam_value re = with_term(g, f, term(g, f, a.re, b.re), true, a.im, b.im);
    if (lam_mapped_by(g, a.im, LAM_FN_NEGATIVE))
        return (lam_planes){re, with_term(g, f, term(g, f, a.re, b.im), false, a.im, b.re)};
    return (lam_planes){re, with_term(g, f, term(g, f, a.im, b.re), false, a.re, b.im)};
}

/* Both planes of an argument, in the real dtype that goes with `dtype`. */
static lam_planes dense_planes(lam_graph *g, lam_value x, lam_dtype dtype)
{
    const lam_value re = lam_node_convert(g, lam_node_real(g, x), lam_real_dtype(dtype));
    return (lam_planes){re, lam_node_convert(g, lam_node_imag(g, x), lam_real_dtype(dtype))};
}

/* The user's own arithmetic keeps its zeros, as NumPy's does. They decide the sign of a zero in the
 * result, and so the side of a branch cut in sqrt(-1 * z). */
static lam_planes operand(lam_graph *g, lam_function f, lam_value z)
{
    const bool is_users = g->origin.op == &lam_elementwise_ops[f].about && !g->origin.is_gradient;
    return is_users ? dense_planes(g, z, lam_value_type(g, z)->dtype) : lam_planes_of(g, z);
}

/* Whether the function holds of both planes, or of either. */
static lam_value of_each_plane(lam_graph *g, lam_function f, lam_function joined,
                               const lam_value *args)
{
    const size_t arity = lam_functions[f].arity;
    lam_value re[2], im[2];
    for (size_t i = 0; i < arity; i++)
        re[i] = lam_node_real(g, args[i]), im[i] = lam_node_imag(g, args[i]);
    const lam_value first = lam_node_of(g, &lam_elementwise_ops[f], re, arity, NULL);
    return combine(g, joined, first, lam_node_of(g, &lam_elementwise_ops[f], im, arity, NULL));
}

static lam_value predicate(lam_graph *g, lam_function f, const lam_value *args)
{
    if (f == LAM_FN_EQUAL || f == LAM_FN_ISFINITE || f == LAM_FN_NOT)
        return of_each_plane(g, f, LAM_FN_AND, args);
    if (f == LAM_FN_NOT_EQUAL || f == LAM_FN_ISNAN || f == LAM_FN_ISINF)
        return of_each_plane(g, f, LAM_FN_OR, args);
    const lam_value first = lam_node_convert(g, args[0], LAM_BOOL);
    return combine(g, f, first, lam_node_convert(g, args[1], LAM_BOOL));
}

static lam_planes chosen(lam_graph *g, const lam_value *args, lam_dtype dtype)
{
    const lam_value condition =
        lam_has_planes(g, args[0]) ? lam_node_convert(g, args[0], LAM_BOOL) : args[0];
    const lam_planes a = dense_planes(g, args[1], dtype), b = dense_planes(g, args[2], dtype);
    const lam_value re = where(g, condition, a.re, b.re);
    return (lam_planes){re, where(g, condition, a.im, b.im)};
}

/* z / |z|, and 0 at 0. */
static lam_planes direction(lam_graph *g, lam_planes z)
{
    const lam_value one = number(g, z.re, 1), size = combine(g, LAM_FN_HYPOT, z.re, z.im);
    const lam_value divisor = where(g, size, size, one), re = over(g, z.re, divisor);
    return (lam_planes){re, over(g, z.im, divisor)};
}

static lam_planes unary(lam_graph *g, lam_function f, lam_planes z)
{
    if (f == LAM_FN_SIGN) return direction(g, z);
    const lam_value re = apply(g, f, z.re);
    return (lam_planes){re, apply(g, f, z.im)};
}

static lam_planes binary(lam_graph *g, lam_function f, lam_value z, lam_value w)
{
    const lam_planes a = operand(g, f, z), b = operand(g, f, w);
    if (f == LAM_FN_MULTIPLY || f == LAM_FN_MUL_NO_NAN) return lam_planes_product(g, f, a, b);
    const lam_value re = signed_sum(g, a.re, f == LAM_FN_SUBTRACT, b.re);
    return (lam_planes){re, signed_sum(g, a.im, f == LAM_FN_SUBTRACT, b.im)};
}

static lam_planes over_real(lam_graph *g, lam_planes z, lam_value divisor)
{
    const lam_value re = over(g, z.re, divisor);
    return (lam_planes){re, over(g, z.im, divisor)};
}

bool lam_takes_complex(lam_function f)
{
    switch (f) {
    case LAM_FN_ABS:
    case LAM_FN_SIGN:
    case LAM_FN_RINT:
    case LAM_FN_WHERE:
    case LAM_FN_MUL_NO_NAN:
    case LAM_FN_EQUAL:
    case LAM_FN_NOT_EQUAL: return true;
    case LAM_FN_SIGNBIT: return false;
    default:
        if (lam_has_trait(f, LAM_FN_GIVES_TRUTH)) return !lam_has_trait(f, LAM_FN_IS_COMPARISON);
        return lam_has_trait(f, LAM_FN_IS_RING) || lam_is_holomorphic(f);
    }
}

lam_value lam_complex_function(lam_graph *g, lam_function f, const lam_type *type,
                               const lam_value *args)
{
    const lam_dtype dtype = type->dtype;
    if (lam_has_trait(f, LAM_FN_GIVES_TRUTH)) return predicate(g, f, args);
    if (f == LAM_FN_ABS) {
        const lam_planes z = dense_planes(g, args[0], dtype);
        return combine(g, LAM_FN_HYPOT, z.re, z.im);
    }
    if (f == LAM_FN_WHERE && !lam_is_complex(dtype))
        return where(g, lam_node_convert(g, args[0], LAM_BOOL), args[1], args[2]);
    if (f == LAM_FN_WHERE) return lam_node_interleave(g, chosen(g, args, dtype), type);

    const bool is_binary = lam_functions[f].arity == 2;
    const lam_value x = lam_node_convert(g, args[0], dtype);
    const lam_value other = is_binary ? lam_node_convert(g, args[1], dtype) : LAM_NO_VALUE;
    lam_planes y;
    if (f == LAM_FN_DIVIDE && lam_planes_of(g, other).im == LAM_NO_VALUE)
        y = over_real(g, dense_planes(g, x, dtype), lam_node_real(g, other));
    else if (lam_is_holomorphic(f))
        return lam_holomorphic_function(g, f, type, (lam_value[]){x, other});
    else if (!is_binary)
        y = unary(g, f, dense_planes(g, x, dtype));
    else
        y = binary(g, f, x, other);
    const lam_value value = lam_node_interleave(g, y, type);
    return f == LAM_FN_MULTIPLY ? lam_node_formula(g, value, args, 2) : value;
}
