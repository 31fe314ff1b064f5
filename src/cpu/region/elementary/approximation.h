/* What the elementary functions share: polynomials, and a way out to the C library. */
#ifndef LAM_CPU_REGION_ELEMENTARY_APPROXIMATION_H
#define LAM_CPU_REGION_ELEMENTARY_APPROXIMATION_H

#include "cpu/region/elementary/coefficients.h"
#include "lanes/numbers.h"

/* log 2 in two parts. The first is so short that its product with any exponent is exact. */
#define LN2_HIGH 0x1.62ep-1
#define LN2_LOW 3.1946184945309415e-05

/* Horner's rule, for c[0], c[step] and so on, below c[count]. */
LANE_FN lane horner(lane x, const element *c, int count, int step)
{
    const int degree = (count - 1) / step;
    lane sum = lane_of(c[degree * step]);
    UNROLL
    for (int power = degree - 1; power >= 0; power--) sum = sum * x + lane_of(c[power * step]);
    return sum;
}

/* A long one takes its odd and even powers apart, since each step waits for the one before. */
LANE_FN lane polynomial(lane x, const element *c, int count)
{
    if (count <= 12) return horner(x, c, count, 1);
    const lane odd = horner(x * x, c + 1, count - 1, 2), even = horner(x * x, c + 2, count - 2, 2);
    return (even * x + odd) * x + lane_of(c[0]);
}

/* With an array of coefficients, the constant first. */
#define POLYNOMIAL(x, array) polynomial(x, array, (int)(sizeof(array) / sizeof *(array)))

LANE_LARGE_FN lane mended(lane result, mask is_right, element (*f)(element), lane x)
{
    lane_parts parts = {result};
    for (int l = 0; l < LANES; l++)
        if (!(lane_parts){.bits = is_right}.bits_of_matrix[l])
            parts.of_matrix[l] = f((lane_parts){x}.of_matrix[l]);
    return parts.whole;
}

LANE_LARGE_FN lane mended2(lane result, mask is_right, element (*f)(element, element), lane x,
                           lane y)
{
    lane_parts parts = {result};
    for (int l = 0; l < LANES; l++)
        if (!(lane_parts){.bits = is_right}.bits_of_matrix[l])
            parts.of_matrix[l] = f((lane_parts){x}.of_matrix[l], (lane_parts){y}.of_matrix[l]);
    return parts.whole;
}

/* `result` where it is right, and else the C library's f(x) or f(x, y). */
LANE_FN lane or_libm(lane result, mask is_right, element (*f)(element), lane x)
{
    return __builtin_expect(any(is_right == 0), 0) ? mended(result, is_right, f, x) : result;
}

LANE_FN lane or_libm2(lane result, mask is_right, element (*f)(element, element), lane x, lane y)
{
    return __builtin_expect(any(is_right == 0), 0) ? mended2(result, is_right, f, x, y) : result;
}

/* For every lane. A function that needs exact products has no other way, unless HAS_FMA. */
LANE_FN lane by_libm(element (*f)(element), lane x)
{
    return mended(x, no_lanes(), f, x);
}

LANE_FN lane by_libm2(element (*f)(element, element), lane x, lane y)
{
    return mended2(x, no_lanes(), f, x, y);
}

#endif
