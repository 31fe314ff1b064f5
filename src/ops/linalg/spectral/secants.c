/* The divided differences of the elementary functions. */
#include "ops/algebra.h"
#include "ops/linalg/spectral/differences.h"
#include "ops/primitives/slopes.h"

/* f(t) / t. Near 0 it is 1 + first t + second t^2, whose slope does not cancel. */
static lam_value over_argument(lam_graph *g, lam_function f, lam_value t, double first,
                               double second)
{
    const lam_value slope = plus(g, number(g, t, first), scaled(g, second, t));
    const lam_value is_small =
        combine(g, LAM_FN_LESS, magnitude(g, t), number(g, t, cbrt(epsilon_of(g, t))));
    return where(g, is_small, plus(g, number(g, t, 1), times(g, slope, t)),
                 over(g, apply(g, f, t), t));
}

static lam_value exprel(lam_graph *g, lam_value t)
{
    return over_argument(g, LAM_FN_EXPM1, t, 1.0 / 2, 1.0 / 6);
}

static lam_value logrel(lam_graph *g, lam_value t)
{
    return over_argument(g, LAM_FN_LOG1P, t, -1.0 / 2, 1.0 / 3);
}

/* sinh(gap) / (gap cosh(low) cosh(high)), with no exponential that can overflow. */
static lam_value secant_of_tanh(lam_graph *g, lam_value low, lam_value high)
{
    const lam_value gap = minus(g, high, low), zero = number(g, gap, 0);
    const lam_value nearest = combine(g, LAM_FN_MAXIMUM, low, negated(g, high));
    const lam_value distance = where(g, combine(g, LAM_FN_GREATER, nearest, zero), nearest, zero);
    lam_value top = times(g, apply(g, LAM_FN_EXP, scaled(g, -2, distance)),
                          scaled(g, 4, exprel(g, scaled(g, -2, gap))));
    for (int end = 0; end < 2; end++) {
        const lam_value x = end ? high : low;
        const lam_value is_positive = combine(g, LAM_FN_GREATER, x, zero);
        const lam_value twice = scaled(g, -2, where(g, is_positive, x, negated(g, x)));
        top = over(g, top, one_plus(g, apply(g, LAM_FN_EXP, twice)));
    }
    return top;
}

/* With y = x (1 + t), it is the slope at x times (exp(p log(1 + t)) - 1) / (p t). Where that
 * exponent is not small, or the signs differ, the plain quotient does not cancel. */
static lam_value secant_of_power(lam_graph *g, const lam_value u[2], lam_value p)
{
    const lam_value is_first = combine(g, LAM_FN_LESS, magnitude(g, u[0]), magnitude(g, u[1]));
    const lam_value x = where(g, is_first, u[0], u[1]), y = where(g, is_first, u[1], u[0]);
    const lam_value gap = minus(g, y, x), t = mul_no_nan(g, reciprocal(g, x), gap);
    const lam_value one = number(g, t, 1), exponent = times(g, p, apply(g, LAM_FN_LOG1P, t));
    const lam_value slope = mul_no_nan(g, combine(g, LAM_FN_POWER, x, minus(g, p, one)), p);
    const lam_value rise =
        minus(g, combine(g, LAM_FN_POWER, u[1], p), combine(g, LAM_FN_POWER, u[0], p));
    return where(g, combine(g, LAM_FN_LESS, magnitude(g, exponent), one),
                 times(g, slope, times(g, exprel(g, exponent), logrel(g, t))),
                 over(g, rise, minus(g, u[1], u[0])));
}

/* With h half the gap, it is the slope at the middle times sin(h) / h. */
static lam_value secant_of_wave(lam_graph *g, lam_function function, const lam_value u[2])
{
    const lam_value half = scaled(g, 0.5, minus(g, u[1], u[0])), middle = plus(g, u[0], half);
    const lam_value slope = function == LAM_FN_SIN ? apply(g, LAM_FN_COS, middle)
                                                   : negated(g, apply(g, LAM_FN_SIN, middle));
    return times(g, slope, over_argument(g, LAM_FN_SIN, half, 0, -1.0 / 6));
}

static lam_value secant_of_sqrt(lam_graph *g, const lam_value u[2])
{
    return reciprocal(g, plus(g, apply(g, LAM_FN_SQRT, u[0]), apply(g, LAM_FN_SQRT, u[1])));
}

static lam_value secant_of_exp(lam_graph *g, const lam_value u[2], lam_value gap)
{
    const lam_value most =
        combine(g, LAM_FN_MAXIMUM, apply(g, LAM_FN_EXP, u[0]), apply(g, LAM_FN_EXP, u[1]));
    return times(g, most, exprel(g, negated(g, gap)));
}

static lam_value secant_of_log(lam_graph *g, lam_value low, lam_value gap)
{
    return over(g, logrel(g, over(g, gap, low)), low);
}

/* Those of the gamma function are at 0, -1, -2 and so on. */
static lam_value distance_from_pole(lam_graph *g, lam_value x)
{
    const lam_value nearest = combine(g, LAM_FN_MINIMUM, apply(g, LAM_FN_RINT, x), number(g, x, 0));
    return magnitude(g, minus(g, x, nearest));
}

/* This and lam_secant read their columns of the table in kernel_ir/functions.h. */
#define NONE lam_missing_rule(g, function, "divided difference")

static lam_value scale_at(lam_graph *g, lam_function function, lam_value x, lam_value other)
{
#define ROW(id, name, arity, cost, traits, summary, slope, secant, scale)                          \
    if (function == (id)) return scale;
    LAM_FUNCTION_TABLE(ROW)
#undef ROW
    return NONE;
}

static lam_value value_at(lam_graph *g, lam_function function, lam_value x, lam_value other)
{
    return other == LAM_NO_VALUE ? apply(g, function, x) : combine(g, function, x, other);
}

/* A secant is the mean of the slope. Between close points, Gauss's rule of three nodes gives that
 * with an error of (gap / scale)^6 / 400; between others, the plain quotient has one of
 * eps scale / gap. The two meet at about eps^(6/7). */
static lam_value secant_from_slope(lam_graph *g, lam_function function, const lam_value u[2],
                                   lam_value other)
{
    const lam_value gap = minus(g, u[1], u[0]), middle = plus(g, u[0], scaled(g, 0.5, gap));
    const lam_value offset = scaled(g, sqrt(0.15), gap);
    const lam_value nodes[] = {middle, minus(g, middle, offset), plus(g, middle, offset)};
    lam_value mean = LAM_NO_VALUE;
    for (int i = 0; i < 3; i++) {
        const lam_value y = value_at(g, function, nodes[i], other);
        const lam_value slope = lam_slope(g, function, true, nodes[i], other, y);
        mean = plus(g, mean, scaled(g, i ? 5.0 / 18 : 8.0 / 18, slope));
    }
    const lam_value reach =
        scaled(g, 2 * pow(epsilon_of(g, gap), 1.0 / 7), scale_at(g, function, middle, other));
    const lam_value rise =
        minus(g, value_at(g, function, u[1], other), value_at(g, function, u[0], other));
    return where(g, combine(g, LAM_FN_LESS_EQUAL, magnitude(g, gap), reach), mean,
                 over(g, rise, gap));
}

lam_value lam_secant(lam_graph *g, int function, const lam_value u[2], lam_value other)
{
    const lam_value low = combine(g, LAM_FN_MINIMUM, u[0], u[1]);
    const lam_value high = combine(g, LAM_FN_MAXIMUM, u[0], u[1]), gap = minus(g, high, low);
#define FROM_SLOPE secant_from_slope(g, function, u, other)
#define ROW(id, name, arity, cost, traits, summary, slope, secant, scale)                          \
    if (function == (id)) return secant;
    LAM_FUNCTION_TABLE(ROW)
#undef ROW
#undef FROM_SLOPE
    return NONE;
}

/* Points that are too close to divide by are moved apart, about their mean. Each of the two errors
 * is then eps^(2/3) at most. */
lam_value lam_second_secant(lam_graph *g, int function, const lam_value u[3], lam_value other)
{
    const lam_value lower = combine(g, LAM_FN_MINIMUM, u[0], u[1]);
    const lam_value upper = combine(g, LAM_FN_MAXIMUM, u[0], u[1]);
    lam_value sorted[] = {
        combine(g, LAM_FN_MINIMUM, lower, u[2]),
        combine(g, LAM_FN_MAXIMUM, lower, combine(g, LAM_FN_MINIMUM, upper, u[2])),
        combine(g, LAM_FN_MAXIMUM, upper, u[2]),
    };
    const lam_value mean = scaled(g, 1.0 / 3, plus(g, plus(g, u[0], u[1]), u[2]));
    const double epsilon = epsilon_of(g, mean);
    lam_value step = scaled(g, cbrt(epsilon), scale_at(g, function, mean, other));
    step = stop_gradient(
        g, combine(g, LAM_FN_MAXIMUM, step, scaled(g, 2 * epsilon, magnitude(g, mean))));
    const lam_value is_close = combine(g, LAM_FN_LESS, minus(g, sorted[2], sorted[0]), step);
    const lam_value apart[] = {minus(g, mean, step), mean, plus(g, mean, step)};
    for (int i = 0; i < 3; i++) sorted[i] = where(g, is_close, apart[i], sorted[i]);
    const lam_value rise = minus(g, lam_secant(g, function, sorted + 1, other),
                                 lam_secant(g, function, sorted, other));
    return over(g, rise, minus(g, sorted[2], sorted[0]));
}
