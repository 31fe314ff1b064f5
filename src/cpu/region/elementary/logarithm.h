/* Logarithms, and the inverse hyperbolic functions. */
#ifndef LAM_CPU_REGION_ELEMENTARY_LOGARITHM_H
#define LAM_CPU_REGION_ELEMENTARY_LOGARITHM_H

#include "cpu/region/elementary/approximation.h"

/* A number as m 2^exponent, with m within a factor of sqrt(2) of 1. */
typedef struct reduced_number {
    lane m, exponent;
} reduced_number;

/* Of a positive, normal x. For any other, both parts are still finite. */
LANE_FN reduced_number reduced_of_normal(lane x)
{
    const unsigned_bits bits = (unsigned_bits)bits_of(x);
    const unsigned_bits above = bits - (unsigned_bits)bits_of(lane_of(M_SQRT1_2));
    const lane_bits exponent = (lane_bits)above >> FRACTION_BITS;
    const unsigned_bits m = bits - ((unsigned_bits)exponent << FRACTION_BITS);
    const lane whole = lane_of(WHOLE_IN_BITS);
    return (reduced_number){lane_from_bits((lane_bits)m),
                            lane_from_bits(bits_of(whole) + exponent) - whole};
}

/* Of any x. A special value of the logarithm goes in the exponent, and so spreads by itself. */
LANE_FN reduced_number reduced_of(lane x)
{
    const mask is_normal = (x >= lane_of(LANE_SMALLEST_NORMAL)) & (x < lane_of(INFINITY));
    if (__builtin_expect(!any(is_normal == 0), 1)) return reduced_of_normal(x);

    const reduced_number scaled =
        reduced_of_normal(lane_select(is_normal, x, x * lane_of(1 / LANE_EPSILON)));
    const lane exponent =
        scaled.exponent - lane_select(is_normal, lane_of(0), lane_of(FRACTION_BITS));
    const lane above = lane_select(x < lane_of(INFINITY), exponent, x);
    const lane below = lane_select(x == lane_of(0), lane_of(-INFINITY), lane_of(NAN));
    return (reduced_number){scaled.m, lane_select(x > lane_of(0), above, below)};
}

/* log(1 + f) - f, for a reduced 1 + f. With s = f / (2 + f), the logarithm is 2 atanh s, and its
 * first term is f - s f. So the rounding of s touches only what is small. */
LANE_FN lane log_tail(lane f)
{
    const lane s = f / (f + lane_of(2));
    return s * (POLYNOMIAL(s * s, ATANH_TAIL) * (s * s) - f);
}

/* log(2^exponent (1 + f)) - whole, where `whole` is a small whole number. */
LANE_FN lane log_less(lane exponent, lane f, lane whole)
{
    return (exponent * lane_of(LN2_HIGH) - whole) +
           (f + (exponent * lane_of(LN2_LOW) + log_tail(f)));
}

LANE_FN lane log_of_reduced(reduced_number x)
{
    return log_less(x.exponent, x.m - lane_of(1), lane_of(0));
}

LANE_FN lane lane_log(lane x)
{
    return log_of_reduced(reduced_of(x));
}

LANE_MAP_FN lane lane_log2(lane x)
{
    const reduced_number parts = reduced_of(x);
    const lane f = parts.m - lane_of(1);
    return parts.exponent + (f * lane_of(M_LOG2E) + log_tail(f) * lane_of(M_LOG2E));
}

/* With log10(2) in two parts, so that a power of ten gives a whole number. */
LANE_MAP_FN lane lane_log10(lane x)
{
    const double high = 0x1.344p-2, low = 4.605038981195214e-06;
    const reduced_number parts = reduced_of(x);
    const lane f = parts.m - lane_of(1);
    const lane rest = parts.exponent * lane_of(low) + log_tail(f) * lane_of(M_LOG10E);
    return parts.exponent * lane_of(high) + (f * lane_of(M_LOG10E) + rest);
}

/* What the rounding of 1 + x has lost is scaled as the sum is, and put back. */
LANE_MAP_FN lane lane_log1p(lane x)
{
    const lane sum = x + lane_of(1);
    const lane lost = lane_min(x - (sum - lane_of(1)), lane_of(1)); /* finite, even for Inf */
    const reduced_number parts = reduced_of(sum);
    const lane scale = power_of_two(lane_max(-parts.exponent, lane_of(1 - EXPONENT_BIAS)));
    const lane f = lost * scale + (parts.m - lane_of(1));
    return lane_copysign(log_less(parts.exponent, f, lane_of(0)), x);
}

LANE_MAP_FN lane lane_asinh(lane x)
{
    const lane square = x * x, rise = square / (lane_sqrt(square + lane_of(1)) + lane_of(1));
    return or_libm(lane_copysign(lane_log1p(lane_abs(x) + rise), x), square != lane_of(INFINITY),
                   OF_LIBC(asinh), x);
}

LANE_MAP_FN lane lane_acosh(lane x)
{
    const lane t = lane_select(x < lane_of(1), lane_of(NAN), x - lane_of(1));
    const lane square = t * t + (t + t);
    return or_libm(lane_log1p(t + lane_sqrt(square)), square != lane_of(INFINITY), OF_LIBC(acosh),
                   x);
}

LANE_MAP_FN lane lane_atanh(lane x)
{
    const lane size = lane_abs(x), half = lane_copysign(lane_of(0.5), x);
    return half * lane_log1p((size + size) / (lane_of(1) - size));
}

#endif
