/* The slopes that are too long for the table in kernel_ir/functions.h. Each is differentiated in
 * turn for a higher derivative, so it must be right near x as well as at it. */
#include "ops/primitives/slopes.h"

#include "graph/equality.h"

/* 1 / cosh^2, since 1 - tanh^2 has no digits left in the tails. It is 0 long before the limit,
 * which keeps the exponential and its own slope finite. */
static lam_value slope_of_tanh(lam_graph *g, lam_value x)
{
    const double limit = lam_value_type(g, x)->dtype == LAM_FLOAT64 ? 400 : 60;
    x = combine(g, LAM_FN_MINIMUM, x, number(g, x, limit));
    x = combine(g, LAM_FN_MAXIMUM, x, number(g, x, -limit));
    const lam_value twice_cosh =
        plus(g, apply(g, LAM_FN_EXP, x), apply(g, LAM_FN_EXP, negated(g, x)));
    const lam_value sech = over(g, number(g, x, 2), twice_cosh);
    return times(g, sech, sech);
}

/* For an x that is 0: a slope of 0, whose own slope is NaN if x moves. */
static lam_value slope_at_cusp(lam_graph *g, lam_value x)
{
    return mul_no_nan(g, number(g, x, NAN), x);
}

/* Of y = base^p. For a positive p it stays 0 while the base does, though the logarithm is infinite.
 */
static lam_value slope_in_exponent(lam_graph *g, lam_value base, lam_value y)
{
    return where(g, combine(g, LAM_FN_OR, base, y), mul_no_nan(g, apply(g, LAM_FN_LOG, base), y),
                 slope_at_cusp(g, base));
}

/* With mul_no_nan, so that 0^p and x^0 have slopes of 0. */
static lam_value slope_of_power(lam_graph *g, bool is_first, lam_value x, lam_value other,
                                lam_value y)
{
    if (!is_first) return slope_in_exponent(g, other, y);
    return mul_no_nan(g, combine(g, LAM_FN_POWER, x, minus(g, other, number(g, y, 1))), other);
}

/* The product does not cancel near 1, and the other form's slope does not near 0. */
static lam_value one_minus_square(lam_graph *g, lam_value x)
{
    const lam_value square = times(g, x, x);
    return where(g, combine(g, LAM_FN_LESS, square, number(g, x, 0.25)), one_minus(g, square),
                 times(g, one_minus(g, x), one_plus(g, x)));
}

static lam_value slope_of_asin(lam_graph *g, lam_value x)
{
    return reciprocal(g, apply(g, LAM_FN_SQRT, one_minus_square(g, x)));
}

/* Two roots, since x^2 may overflow. */
static lam_value slope_of_acosh(lam_graph *g, lam_value x)
{
    const lam_value below = apply(g, LAM_FN_SQRT, minus(g, x, number(g, x, 1)));
    return reciprocal(g, times(g, below, apply(g, LAM_FN_SQRT, one_plus(g, x))));
}

static lam_value slope_of_erf(lam_graph *g, lam_value x)
{
    return scaled(g, M_2_SQRTPI, apply(g, LAM_FN_EXP, negated(g, times(g, x, x))));
}

static lam_value squared(lam_graph *g, lam_value x)
{
    return times(g, x, x);
}

/* The sum of 1 / (x + k)^2, for a positive x. Past the first few terms it is an asymptotic series,
 * whose share only shrinks in each further derivative. */
static lam_value trigamma(lam_graph *g, lam_value x)
{
    static const double bernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                       5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
    const bool is_double = lam_value_type(g, x)->dtype == LAM_FLOAT64;
    const int shift = is_double ? 9 : 4, terms = is_double ? 8 : 4;
    const lam_value a = reciprocal(g, plus(g, x, number(g, x, shift))), square = squared(g, a);
    lam_value sum = LAM_NO_VALUE;
    for (int k = terms - 1; k >= 0; k--)
        sum = plus(g, times(g, sum, square), number(g, x, bernoulli[k]));
    sum = plus(g, times(g, plus(g, times(g, sum, a), number(g, x, 0.5)), square), a);
    for (int k = shift - 1; k >= 0; k--)
        sum = plus(g, sum, squared(g, reciprocal(g, k ? plus(g, x, number(g, x, k)) : x)));
    return sum;
}

/* trigamma(x) + trigamma(1 - x) = (pi / sin(pi x))^2 */
static lam_value slope_of_digamma(lam_graph *g, lam_value x)
{
    const lam_value reflects = combine(g, LAM_FN_LESS, x, number(g, x, 0));
    const lam_value sum = trigamma(g, where(g, reflects, one_minus(g, x), x));
    const lam_value angle = scaled(g, M_PI, minus(g, x, apply(g, LAM_FN_RINT, x)));
    const lam_value both = squared(g, over(g, number(g, x, M_PI), apply(g, LAM_FN_SIN, angle)));
    return where(g, reflects, minus(g, both, sum), sum);
}

/* A point and its distance from the origin, all times a power of two that keeps that distance from
 * overflowing, and from being subnormal. */
typedef struct scaled_point {
    lam_value x, other, distance, scale;
} scaled_point;

/* The two slopes of a function get the same nodes, and so share the work. */
static scaled_point scaled_point_of(lam_graph *g, bool is_first, lam_value x, lam_value other)
{
    const lam_value a = is_first ? x : other, b = is_first ? other : x;
    const lam_value size = plus(g, magnitude(g, a), magnitude(g, b));
    const lam_value scale = where(g, combine(g, LAM_FN_LESS, size, number(g, x, 1)),
                                  number(g, x, 1 / epsilon_of(g, x)), number(g, x, 0.5));
    const lam_value at[] = {times(g, a, scale), times(g, b, scale)};
    return (scaled_point){at[!is_first], at[is_first], combine(g, LAM_FN_HYPOT, at[0], at[1]),
                          scale};
}

/* At the origin it is 0, as that of abs is. */
static lam_value slope_of_hypot(lam_graph *g, bool is_first, lam_value x, lam_value other)
{
    const scaled_point p = scaled_point_of(g, is_first, x, other);
    return where(g, combine(g, LAM_FN_OR, x, other), over(g, p.x, p.distance),
                 slope_at_cusp(g, plus(g, x, other)));
}

static lam_value slope_of_atan2(lam_graph *g, bool is_first, lam_value x, lam_value other)
{
    const scaled_point p = scaled_point_of(g, is_first, x, other);
    const lam_value slope = over(g, over(g, times(g, p.other, p.scale), p.distance), p.distance);
    return is_first ? slope : negated(g, slope);
}

/* Of factor log(x), which stays 0 while the factor does. */
static lam_value slope_of_xlogy(lam_graph *g, lam_value x, lam_value factor)
{
    return where(g, combine(g, LAM_FN_OR, x, factor), over(g, factor, x), slope_at_cusp(g, factor));
}

lam_value lam_slope(lam_graph *g, lam_function function, bool is_first, lam_value x,
                    lam_value other, lam_value y)
{
#define NONE lam_missing_rule(g, function, "derivative")
#define ROW(id, name, arity, cost, traits, summary, slope, secant, scale)                          \
    if (function == (id)) return slope;
    LAM_FUNCTION_TABLE(ROW)
    return NONE;
#undef ROW
#undef NONE
}

lam_value lam_slope_of(lam_graph *g, const lam_node *map, size_t i)
{
    const lam_value *x = map->inputs;
    return lam_slope(g, lam_function_of(map), i == 0, x[i], x[map->n_inputs - 1 - i], map->output);
}

lam_value lam_share_of(lam_graph *g, const lam_node *map, size_t i)
{
    const lam_value *x = map->inputs, y = map->output;
    const lam_type *type = lam_value_type(g, y);
    const lam_value wins = lam_node_map(g, LAM_FN_EQUAL, type, (lam_value[]){x[i], y});
    const lam_value loses = lam_node_map(g, LAM_FN_EQUAL, type, (lam_value[]){x[1 - i], y});
    return over(g, wins, plus(g, wins, loses));
}

bool lam_is_even(const lam_graph *g, const lam_node *map, size_t i)
{
    const lam_value *x = map->inputs;
    double exponent;
    switch (lam_function_of(map)) {
    case LAM_FN_ABS:
    case LAM_FN_COS:
    case LAM_FN_COSH:
    case LAM_FN_HYPOT: return true;
    case LAM_FN_MULTIPLY:
    case LAM_FN_MUL_NO_NAN: return lam_are_equal(g, x[0], x[1]);
    case LAM_FN_POWER: return i == 0 && lam_is_number(g, x[1], &exponent) && fmod(exponent, 2) == 0;
    default: return false;
    }
}

bool lam_has_reliable_zeros(const lam_activity *a, const lam_node *map, size_t i)
{
    if (lam_is_even(a->g, map, i)) return !a->has_jump;
    switch (lam_function_of(map)) {
    case LAM_FN_MULTIPLY:
    case LAM_FN_MUL_NO_NAN: return !lam_is_active(a, map->inputs[1 - i]);
    case LAM_FN_DIVIDE:
    case LAM_FN_POWER: return i == 1 && !lam_is_active(a, map->inputs[0]);
    default: return false;
    }
}

lam_value lam_off_own_diagonal(lam_graph *g, const lam_node *node)
{
    const lam_view_attrs *views[2];
    lam_value sources[2];
    for (int i = 0; i < 2; i++) {
        const lam_node *view = lam_made_by(g, node->inputs[i], &lam_view_primitive);
        if (!view) return LAM_NO_VALUE;
        views[i] = view->attrs, sources[i] = view->inputs[0];
    }
    if (!lam_are_equal(g, sources[0], sources[1])) return LAM_NO_VALUE;

    const lam_type *type = &views[0]->result;
    lam_value differs = LAM_NO_VALUE;
    for (int axis = 0; axis < lam_value_type(g, sources[0])->rank; axis++) {
        if (views[0]->start[axis] != views[1]->start[axis] ||
            views[0]->step[axis] != views[1]->step[axis])
            return LAM_NO_VALUE;
        if (views[0]->axis_of[axis] == views[1]->axis_of[axis]) continue;
        lam_value at[2];
        for (int i = 0; i < 2; i++) {
            const int along = views[i]->axis_of[axis];
            if (type->dtype == LAM_FLOAT32 && type->shape[along] > 1 << FLT_MANT_DIG)
                return LAM_NO_VALUE;
            at[i] = lam_node_positions(g, type->shape[along], type->dtype);
            for (int later = along + 1; later < type->rank; later++) at[i] = as_column(g, at[i]);
        }
        differs = plus(g, differs, combine(g, LAM_FN_NOT_EQUAL, at[0], at[1]));
    }
    return differs;
}
