/* The trigonometric functions, and their inverses. */
#ifndef LAM_CPU_REGION_ELEMENTARY_TRIGONOMETRIC_H
#define LAM_CPU_REGION_ELEMENTARY_TRIGONOMETRIC_H

#include "cpu/region/elementary/approximation.h"

/* |x| as a number of quarter turns and an angle of up to pi / 4, whose sine and cosine these are.
 */
typedef struct angle {
    unsigned_bits quarters; /* in the lowest two bits */
    lane sine, cosine;
    mask is_right; /* x is small enough for the three parts of pi / 2 */
} angle;

LANE_FN angle angle_of(lane x)
{
    const lane size = lane_abs(x), rounded = size * lane_of(M_2_PI) + lane_of(LANE_ROUNDER);
    const lane quarters = rounded - lane_of(LANE_ROUNDER);
    lane r = size;
    FOR_BLOCK (part, 3) r = lane_fma(quarters, lane_of(-HALF_PI[part]), r);
    const lane square = r * r;
    return (angle){(unsigned_bits)bits_of(rounded), POLYNOMIAL(square, SIN_TAIL) * (square * r) + r,
                   POLYNOMIAL(square, COS_TAIL) * square + lane_of(1),
                   size < lane_of(ELEMENT_BYTES == 4 ? 0x1p17 : 0x1p40)};
}

/* x, negated where that bit of `bits` is set. */
LANE_FN lane negated_by_bit(lane x, unsigned_bits bits, int bit)
{
    const lane_bits sign = (lane_bits)(bits << (8 * ELEMENT_BYTES - 1 - bit));
    return lane_from_bits(bits_of(x) ^ (sign & bits_of(lane_of(-0.0))));
}

/* x, negated where y has a minus sign. */
LANE_FN lane negated_with(lane x, lane y)
{
    return negated_by_bit(x, (unsigned_bits)bits_of(y), 8 * ELEMENT_BYTES - 1);
}

LANE_FN lane sine_of(angle a)
{
    return negated_by_bit(lane_select((a.quarters & 1) == 0, a.sine, a.cosine), a.quarters, 1);
}

LANE_FN lane cosine_of(angle a)
{
    a.quarters += 1;
    return sine_of(a);
}

LANE_MAP_FN lane lane_sin(lane x)
{
    if (!HAS_FMA) return by_libm(OF_LIBC(sin), x);
    const angle a = angle_of(x);
    return or_libm(negated_with(sine_of(a), x), a.is_right, OF_LIBC(sin), x);
}

LANE_MAP_FN lane lane_cos(lane x)
{
    if (!HAS_FMA) return by_libm(OF_LIBC(cos), x);
    const angle a = angle_of(x);
    return or_libm(cosine_of(a), a.is_right, OF_LIBC(cos), x);
}

typedef struct sine_and_cosine {
    lane sine, cosine;
} sine_and_cosine;

/* The same bits as those two give, for the cost of one. */
LANE_FN sine_and_cosine lane_sincos(lane x)
{
    if (HAS_FMA) {
        const angle a = angle_of(x);
        if (__builtin_expect(!any(a.is_right == 0), 1))
            return (sine_and_cosine){negated_with(sine_of(a), x), cosine_of(a)};
    }
    return (sine_and_cosine){lane_sin(x), lane_cos(x)};
}

LANE_MAP_FN lane lane_tan(lane x)
{
    if (!HAS_FMA) return by_libm(OF_LIBC(tan), x);
    const angle a = angle_of(x);
    const mask is_even = (a.quarters & 1) == 0;
    const lane tangent =
        lane_select(is_even, a.sine, -a.cosine) / lane_select(is_even, a.cosine, a.sine);
    return or_libm(negated_with(tangent, x), a.is_right, OF_LIBC(tan), x);
}

/* That many quarter turns, less y. */
LANE_FN lane quarters_less(element quarters, lane y)
{
    return (lane_of(quarters * HALF_PI[0]) - y) + lane_of(quarters * HALF_PI[1]);
}

/* asin |x| where |x| is up to 1/2, and past that acos |x|, which is 2 asin sqrt((1 - |x|) / 2). */
LANE_FN lane smaller_arc(lane x, mask is_small)
{
    const lane size = lane_abs(x), gap = lane_of(0.5) - lane_of(0.5) * size;
    const lane square = lane_select(is_small, x * x, gap);
    const lane first = lane_select(is_small, size, lane_of(2) * lane_sqrt(gap));
    return POLYNOMIAL(square, ASIN_TAIL) * (square * first) + first;
}

LANE_MAP_FN lane lane_asin(lane x)
{
    const mask is_small = lane_abs(x) <= lane_of(0.5);
    const lane arc = smaller_arc(x, is_small);
    return negated_with(lane_select(is_small, arc, quarters_less(1, arc)), x);
}

LANE_MAP_FN lane lane_acos(lane x)
{
    const mask is_small = lane_abs(x) <= lane_of(0.5);
    const lane arc = smaller_arc(x, is_small);
    return lane_select(is_small, quarters_less(1, negated_with(arc, x)),
                       lane_select(x > lane_of(0), arc, quarters_less(2, arc)));
}

/* atan(y / x), where neither is negative. */
LANE_FN lane first_quadrant_arc(lane y, lane x)
{
    const mask is_steep = y > x;
    const lane t = lane_select(is_steep, x, y) / lane_select(is_steep, y, x), square = t * t;
    const lane arc = POLYNOMIAL(square, ATAN_TAIL) * (square * t) + t;
    return lane_select(is_steep, quarters_less(1, arc), arc);
}

LANE_MAP_FN lane lane_atan(lane x)
{
    return negated_with(first_quadrant_arc(lane_abs(x), lane_of(1)), x);
}

/* The C library takes 0 / 0 and Inf / Inf. */
LANE_MAP_FN lane lane_atan2(lane y, lane x)
{
    const lane arc = first_quadrant_arc(lane_abs(y), lane_abs(x));
    const lane upper = lane_select(has_minus_sign(x), quarters_less(2, arc), arc);
    return or_libm2(negated_with(upper, y), is_finite(arc), OF_LIBC(atan2), y, x);
}

#endif
