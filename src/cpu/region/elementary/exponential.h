/* Exponentials, and the hyperbolic functions. */
#ifndef LAM_CPU_REGION_ELEMENTARY_EXPONENTIAL_H
#define LAM_CPU_REGION_ELEMENTARY_EXPONENTIAL_H

#include "cpu/region/elementary/approximation.h"

/* NaN stays. */
LANE_FN lane clamped(lane x, double least, double most)
{
    return lane_max(lane_of(least), lane_min(lane_of(most), x));
}

/* exp x as 2^k exp r, with |r| up to half of log 2. */
typedef struct exponential {
    lane k, r;
} exponential;

/* For |x| up to EXPONENT_BIAS, which is past both overflow and underflow. */
LANE_FN exponential exponential_of(lane x)
{
    const lane k = lane_round(x * lane_of(M_LOG2E));
    return (exponential){k, (x - k * lane_of(LN2_HIGH)) - k * lane_of(LN2_LOW)};
}

LANE_FN lane exp_near_zero(lane r)
{
    return (POLYNOMIAL(r, EXP_TAIL) * r + lane_of(1)) * r + lane_of(1);
}

LANE_FN lane expm1_near_zero(lane r)
{
    return POLYNOMIAL(r, EXP_TAIL) * (r * r) + r;
}

LANE_FN lane lane_exp(lane x)
{
    const exponential e = exponential_of(clamped(x, -EXPONENT_BIAS, EXPONENT_BIAS));
    return lane_ldexp(exp_near_zero(e.r), e.k);
}

/* exp(high + low), for a tiny `low`. The small terms are added first, so a result that the dtype
 * holds exactly, such as 3^2, comes out so. */
LANE_FN lane exp_of_sum(lane high, lane low)
{
    const lane x = clamped(high, -EXPONENT_BIAS, EXPONENT_BIAS), k = exponential_of(x).k;
    const lane r_high = x - k * lane_of(LN2_HIGH), r_low = low - k * lane_of(LN2_LOW);
    const lane r = r_high + r_low;
    return lane_ldexp(((POLYNOMIAL(r, EXP_TAIL) * (r * r) + r_low) + r_high) + lane_of(1), k);
}

LANE_MAP_FN lane lane_exp2(lane x)
{
    const lane bounded = clamped(x, -1.25 * EXPONENT_BIAS, 1.25 * EXPONENT_BIAS);
    const lane k = lane_round(bounded);
    return lane_ldexp(exp_near_zero((bounded - k) * lane_of(M_LN2)), k);
}

/* By halves, since 2^k may overflow where the result does not. */
LANE_MAP_FN lane lane_expm1(lane x)
{
    const exponential e =
        exponential_of(clamped(x, -FRACTION_BITS, (EXPONENT_BIAS + 1.25) * M_LN2));
    const lane tail = expm1_near_zero(e.r), half = power_of_two(e.k - lane_of(1));
    const lane sum = half * tail + (half - lane_of(0.5));
    return lane_select(e.k == lane_of(0), lane_copysign(tail, x), sum + sum);
}

/* exp |x| / 2, which overflows later than exp |x|. */
LANE_FN lane half_exp(lane x)
{
    const exponential e = exponential_of(lane_min(lane_of(EXPONENT_BIAS), lane_abs(x)));
    return lane_ldexp(exp_near_zero(e.r), e.k - lane_of(1));
}

LANE_MAP_FN lane lane_sinh(lane x)
{
    const lane half = half_exp(x), square = x * x;
    const lane large = lane_copysign(half - lane_of(0.25) / half, x);
    return lane_select(square < lane_of(1), POLYNOMIAL(square, SINH_TAIL) * square * x + x, large);
}

LANE_MAP_FN lane lane_cosh(lane x)
{
    const lane half = half_exp(x);
    return half + lane_of(0.25) / half;
}

/* t / (t + 2), for t = expm1(2 |x|). From 20 on, that rounds to 1. */
LANE_FN lane lane_tanh(lane x)
{
    const exponential e = exponential_of(lane_of(2) * lane_min(lane_of(20), lane_abs(x)));
    const lane scale = power_of_two(e.k), t = scale * expm1_near_zero(e.r) + (scale - lane_of(1));
    return lane_copysign(t / (t + lane_of(2)), x);
}

#endif
