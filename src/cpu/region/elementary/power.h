/* Powers and roots; and fmod, which like them needs an exact product. */
#ifndef LAM_CPU_REGION_ELEMENTARY_POWER_H
#define LAM_CPU_REGION_ELEMENTARY_POWER_H

#include "cpu/region/elementary/exponential.h"
#include "cpu/region/elementary/logarithm.h"

/* A logarithm as high + low. All its error is the rounding of one term, `tail`. */
typedef struct long_logarithm {
    lane high, low, tail;
} long_logarithm;

/* exponent log 2 + 2 atanh s, for s = (m - 1) / (m + 1). */
LANE_FN long_logarithm long_log(lane x)
{
    const reduced_number parts = reduced_of(x);
    const lane f = parts.m - lane_of(1), inverse = lane_of(1) / (parts.m + lane_of(1));
    const lane s = f * inverse, square = s * s, twice = lane_of(2) * s;
    const lane twice_low = lane_fma(-s, f, f - twice) * (inverse + inverse);
    const lane tail = (POLYNOMIAL(square, LONG_ATANH_TAIL) * s + twice_low) * square + twice_low;

    const lane whole = parts.exponent * lane_of(LN2_HIGH), head = whole + twice;
    const lane rest = (twice - (head - whole)) + (parts.exponent * lane_of(LN2_LOW) + tail);
    const lane high = head + rest;
    return (long_logarithm){high, rest - (high - head), tail};
}

/* exp(y log |x|). The C library takes zeros, infinities and NaN, for which the product is not
 * finite, and any y so large that the logarithm's error would show. */
LANE_MAP_FN lane lane_pow(lane x, lane y)
{
    if (!HAS_FMA) return by_libm2(OF_LIBC(pow), x, y);
    const long_logarithm log = long_log(lane_abs(x));
    const lane high = y * log.high,
               size = exp_of_sum(high, lane_fma(y, log.high, -high) + y * log.low);
    const lane half = lane_of(0.5) * y,
               with_sign = lane_select(lane_rint(half) == half, size, -size);
    const lane of_negative = lane_select(lane_rint(y) == y, with_sign, lane_of(NAN));
    const mask is_in_range = lane_abs(high) < lane_of(0x1p16);
    const mask is_right = is_in_range & (lane_abs(y * log.tail) < lane_of(0.125));
    return or_libm2(lane_select(x < lane_of(0), of_negative, size), is_right, OF_LIBC(pow), x, y);
}

/* A guess with half the digits, and one step of Newton's method. */
LANE_MAP_FN lane lane_cbrt(lane x)
{
    const double up = 1.2599210498948732, down = 1 / up; /* the roots of 2 and 1/2 */
    const reduced_number parts = reduced_of(lane_abs(x));
    const lane third = lane_round(parts.exponent * lane_of(1.0 / 3));
    const lane rest = parts.exponent - lane_of(3) * third; /* -1, 0 or 1 */
    const lane root_of_rest =
        (rest * lane_of((up + down) / 2 - 1) + lane_of((up - down) / 2)) * rest + lane_of(1);
    const lane guess = POLYNOMIAL(parts.m - lane_of(1), CBRT_GUESS) * root_of_rest;
    const lane square = guess * guess;
    const lane excess = lane_fma(square, guess, -parts.m * power_of_two(rest));
    const lane root = (guess - excess / (lane_of(3) * square)) * power_of_two(third);
    return lane_select(is_finite(parts.exponent), lane_copysign(root, x), x);
}

/* The C library takes the lanes whose squares overflow or underflow. */
LANE_MAP_FN lane lane_hypot(lane x, lane y)
{
    const lane sum = x * x + y * y;
    const mask is_origin = lane_abs(x) + lane_abs(y) == lane_of(0);
    const mask is_right = (sum < lane_of(INFINITY)) & ((sum > lane_of(TINY_SQUARE)) | is_origin);
    return or_libm2(lane_sqrt(sum), is_right, OF_LIBC(hypot), x, y);
}

/* While the quotient is small enough to be exact, its rounding makes it at most 1 too large. */
LANE_MAP_FN lane lane_fmod(lane x, lane y)
{
    if (!HAS_FMA) return by_libm2(OF_LIBC(fmod), x, y);
    const lane size = lane_abs(x), period = lane_abs(y), times = lane_floor(size / period);
    const lane rest = lane_fma(-times, period, size);
    const lane result = lane_copysign(lane_select(rest < lane_of(0), rest + period, rest), x);
    const mask is_right = (times < lane_of(1 / LANE_EPSILON)) & (period < lane_of(INFINITY));
    return or_libm2(result, is_right, OF_LIBC(fmod), x, y);
}

#endif
