/* The error function, and the logarithm of the gamma function. */
#ifndef LAM_CPU_REGION_ELEMENTARY_SPECIAL_H
#define LAM_CPU_REGION_ELEMENTARY_SPECIAL_H

#include "cpu/region/elementary/exponential.h"
#include "cpu/region/elementary/logarithm.h"

/* For |x| up to 1. */
LANE_FN lane erf_near_zero(lane x)
{
    return POLYNOMIAL(x * x, ERF_TAIL) * x + x;
}

/* Further out it is 1 - erfc |x|, where a polynomial gives the logarithm of erfc. That needs ever
 * fewer digits, and none from where the result rounds to 1. */
LANE_MAP_FN lane lane_erf(lane x)
{
    const lane past_one = lane_min(lane_of(ELEMENT_BYTES == 4 ? 4 : 6), lane_abs(x)) - lane_of(1);
    const exponential e = exponential_of(POLYNOMIAL(lane_max(lane_of(0), past_one), LOG_ERFC));
    const lane far = lane_of(1) - exp_near_zero(e.r) * power_of_two(e.k);
    return lane_select(past_one < lane_of(0), erf_near_zero(x), lane_copysign(far, x));
}

/* From 1/2 on it is exp(-x^2) u p(u), for u = 1 / (x + 2). The square must be exact. */
LANE_MAP_FN lane lane_erfc(lane x)
{
    if (!HAS_FMA) return by_libm(OF_LIBC(erfc), x);
    const lane size = lane_min(lane_of(28), lane_abs(x)), square = size * size;
    const lane u = lane_of(1) / (size + lane_of(2));
    const lane bell = exp_of_sum(-square, lane_fma(-size, size, square));
    const lane tail = POLYNOMIAL(u - lane_of(0.25), SCALED_ERFC) * u * bell;
    return lane_select(size < lane_of(0.5), lane_of(1) - erf_near_zero(x),
                       lane_select(x < lane_of(0), lane_of(2) - tail, tail));
}

/* Plain lgamma writes the sign to a global variable. */
static inline element libm_gammaln(element x)
{
    int sign;
    return ELEMENT_BYTES == 4 ? lgammaf_r((float)x, &sign) : (element)lgamma_r(x, &sign);
}

/* From 1 to 3, a polynomial with both zeros as factors. Below, gammaln(x + 1) - log x; above,
 * Stirling's formula. The C library takes negative numbers. */
LANE_MAP_FN lane lane_lgamma(lane x)
{
    const mask is_below = x<lane_of(1), is_above = x> lane_of(3);
    const reduced_number parts = reduced_of(x);
    const lane whole = lane_select(is_above, lane_of(1), lane_of(0));
    const lane log = log_less(parts.exponent, parts.m - lane_of(1), whole);

    const lane past_one = lane_select(is_below, x, x - lane_of(1));
    const lane past_two = lane_select(is_below, x - lane_of(1), x - lane_of(2));
    const lane near = POLYNOMIAL(past_two, GAMMALN_FACTOR) * (past_one * past_two) +
                      lane_select(is_below, -log, lane_of(0));

    const double constant = 0.4189385332046728; /* (log(2 pi) - 1) / 2 */
    const lane inverse = lane_of(1) / x;
    const lane rest = POLYNOMIAL(inverse * inverse, STIRLING_TAIL) * inverse + lane_of(constant);
    const lane far = (x - lane_of(0.5)) * log + rest;
    return or_libm(lane_select(is_above, far, near), x >= lane_of(0), libm_gammaln, x);
}

#endif
