/* The special functions that CUDA lacks, which both back ends make from the elementary ones. */
#ifndef LAM_LANES_SPECIAL_H
#define LAM_LANES_SPECIAL_H

#include "lanes/numbers.h"

LANE_FN lane lane_expit(lane x)
{
    const lane small = lane_exp(-lane_abs(x));
    return lane_select(x < lane_of(0), small, lane_of(1)) / (small + lane_of(1));
}

/* log1p(|2 x - 1| / min(x, 1 - x)), which does not cancel at 1/2. A tiny divisor is scaled up, or
 * the quotient would overflow. */
LANE_MAP_FN lane lane_logit(lane x)
{
    const lane centred = lane_of(2) * x - lane_of(1), nearer = lane_min(lane_of(1) - x, x);
    const mask is_tiny = lane_abs(nearer) < lane_of(LANE_SMALLEST_NORMAL);
    const lane shift = lane_select(is_tiny, lane_of(FRACTION_BITS), lane_of(0));
    const lane divisor = nearer * power_of_two(shift) + lane_of(0); /* never -0 */
    const lane size = lane_log1p(lane_abs(centred) / divisor) + shift * lane_of(LANE_LN2);
    return lane_copysign(size, centred);
}

/* Two equal infinities have no difference. */
LANE_MAP_FN lane lane_logaddexp(lane x, lane y)
{
    const lane gap = lane_select(x == y, lane_of(0), lane_abs(x - y));
    return lane_max(x, y) + lane_log1p(lane_exp(-gap));
}

LANE_MAP_FN lane lane_xlogy(lane x, lane y)
{
    const lane of_zero = lane_select(is_nan(y), y, lane_of(0));
    return lane_select(x == lane_of(0), of_zero, lane_rounded_product(x, lane_log(y)));
}

/* SciPy and C differ at -Inf, where there is no limit. */
LANE_MAP_FN lane lane_gammaln(lane x)
{
    return lane_select(x == lane_of(-LANE_INFINITY), x, lane_lgamma(x));
}

/* digamma(x) - digamma(root), for a positive x, so that no digit is lost near the root. That is
 * (x - root) times the sum of 1 / ((x + k) (root + k)). The terms from SHIFT on are summed by the
 * asymptotic series, log z - 1 / (2 z) - g(1 / z^2), as a divided difference. */
LANE_FN lane digamma_of_positive(lane x)
{
    enum { SHIFT = FRACTION_BITS > 30 ? 9 : 4, TERMS = FRACTION_BITS > 30 ? 8 : 4 };
    const double g[] = {1.0 / 12,  -1.0 / 120,     1.0 / 252, -1.0 / 240,
                        1.0 / 132, -691.0 / 32760, 1.0 / 12,  -3617.0 / 8160};
    const double root = 1.4616321449683622, high = FRACTION_BITS > 30 ? root : (float)root;
    const lane gap = (x - lane_of(high)) - lane_of(root - high + 9.549995429965697e-17);

    const double b = 1 / (root + (int)SHIFT);
    const lane a = lane_of(1) / (x + lane_of(SHIFT));
    double at_root = g[TERMS - 1];
    lane slope = lane_of(at_root);
    UNROLL
    for (int k = TERMS - 2; k >= 0; k--) {
        at_root = at_root * (b * b) + g[k];
        slope = slope * (a * a) + lane_of(at_root);
    }
    const lane ratio = gap * lane_of(b);
    lane sum = ratio * a * ((a + lane_of(b)) * slope + lane_of(0.5));
    UNROLL
    for (int k = SHIFT - 1; k > 0; k--) sum += gap * lane_of(1 / (root + k)) / (x + lane_of(k));
    sum = (sum + lane_log1p(ratio)) + gap * lane_of(1 / root) / x;
    return lane_select(x == lane_of(LANE_INFINITY), x, sum);
}

/* digamma(x) = digamma(1 - x) - pi / tan(pi x), which has no value at a pole. */
LANE_MAP_FN lane lane_digamma(lane x)
{
    const mask reflects = x < lane_of(0);
    const lane pi = lane_of(3.141592653589793), fraction = x - lane_rint(x);
    const lane pole =
        lane_select(fraction == lane_of(0), lane_of(LANE_NAN), pi / lane_tan(pi * fraction));
    return digamma_of_positive(lane_select(reflects, lane_of(1) - x, x)) -
           lane_select(reflects, pole, lane_of(0));
}

#endif
