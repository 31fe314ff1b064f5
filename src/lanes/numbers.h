/* Magnitudes, signs, exponents and powers of two. */
#ifndef LAM_LANES_NUMBERS_H
#define LAM_LANES_NUMBERS_H

#include "lanes/matrix.h"

#define LANE_EPSILON (1.0 / (double)(1LL << FRACTION_BITS))
#define LANE_SMALLEST_NORMAL (sizeof(lane) == LANES * sizeof(float) ? 0x1p-126 : 0x1p-1022)
#define LANE_LN2 0.6931471805599453
/* Adding this to a small number rounds it to a whole one, which the sum's low bits then hold. */
#define LANE_ROUNDER (1.5 / LANE_EPSILON)

/* The larger of a magnitude and |x|. Comparing their bits ranks NaN above all, so it sticks. */
LANE_FN lane larger_magnitude(lane magnitude, lane x)
{
    lane other = lane_abs(x);
    return lane_select(bits_of(other) > bits_of(magnitude), other, magnitude);
}

LANE_FN mask is_finite(lane x)
{
    return lane_abs(x) < lane_of(LANE_INFINITY);
}

LANE_FN mask is_nan(lane x)
{
    return bits_of(lane_abs(x)) > bits_of(lane_of(LANE_INFINITY));
}

/* True of -0 too. */
LANE_FN mask has_minus_sign(lane x)
{
    return bits_of(x) < 0;
}

LANE_FN lane lane_copysign(lane size, lane sign)
{
    const lane_bits bit = bits_of(lane_of(-0.0));
    return lane_from_bits((bits_of(size) & ~bit) | (bits_of(sign) & bit));
}

/* The code of a matrix whose largest magnitude this is. */
LANE_FN lane finiteness_code(lane largest)
{
    return lane_select(is_finite(largest), lane_of(0), lane_of(LAM_CODE_NOT_FINITE));
}

/* Keeps an earlier failure. */
LANE_FN lane fail_where(mask fails, lane code, int cause)
{
    return lane_select(fails & (code == lane_of(0)), lane_of(cause), code);
}

LANE_FN lane lane_round(lane x)
{
    return (x + lane_of(LANE_ROUNDER)) - lane_of(LANE_ROUNDER);
}

/* floor(log2 |x|); for zero and subnormal numbers, -EXPONENT_BIAS. */
LANE_FN lane exponent_of(lane x)
{
    lane_bits sum = bits_of(lane_of(LANE_ROUNDER)) + (bits_of(lane_abs(x)) >> FRACTION_BITS);
    return lane_from_bits(sum) - lane_of(LANE_ROUNDER + EXPONENT_BIAS);
}

/* 2 to the whole number nearest to e. That must be a normal number. */
LANE_FN lane power_of_two(lane e)
{
    lane_bits biased = bits_of(e + lane_of(LANE_ROUNDER + EXPONENT_BIAS));
    return lane_from_bits((biased & (2 * EXPONENT_BIAS + 1)) << FRACTION_BITS);
}

/* x 2^e, for an x near 1 and a whole e of any size. */
LANE_FN lane times_power_of_two(lane x, lane e)
{
    lane clamped =
        lane_max(lane_min(e, lane_of(2 * EXPONENT_BIAS)), lane_of(2 - 2 * EXPONENT_BIAS));
    lane half = lane_round(lane_of(0.5) * clamped);
    return x * power_of_two(half) * power_of_two(clamped - half);
}

/* The orthogonal factorizations work on a matrix whose largest entry is within a factor of two of
 * this. Fourth powers of its norm do not overflow, and those of its rounding errors do not vanish.
 */
#define WORKING_SCALE 0x1p12
/* A sum of squares below this has lost bits to underflow. At the working scale it is negligible. */
#define TINY_SQUARE (LANE_SMALLEST_NORMAL / LANE_EPSILON)

/* What a first look at a matrix, or a column, has found. */
typedef struct screening {
    lane code;
    lane factor; /* a power of two that, applied twice, brings it to the working scale */
} screening;

LANE_FN screening screening_of(lane largest)
{
    lane gap = exponent_of(lane_of(WORKING_SCALE)) - exponent_of(largest);
    screening found = {finiteness_code(largest), power_of_two(lane_of(0.5) * gap)};
    return found;
}

#endif
