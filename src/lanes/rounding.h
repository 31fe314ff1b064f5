/* Whole numbers, remainders and neighbours, with NumPy's signs of zero. */
#ifndef LAM_LANES_ROUNDING_H
#define LAM_LANES_ROUNDING_H

#include "lanes/numbers.h"

LANE_FN lane lane_ceil(lane x)
{
    return -lane_floor(-x);
}

LANE_FN lane lane_trunc(lane x)
{
    return lane_copysign(lane_floor(lane_abs(x)), x);
}

/* Whether fmod has left a rest on the other side of 0 from the divisor. */
LANE_FN mask has_overshot(lane rest, lane divisor)
{
    return lane_select(divisor < lane_of(0), -rest, rest) < lane_of(0);
}

LANE_MAP_FN lane lane_remainder(lane x, lane y)
{
    const lane rest = lane_fmod(x, y);
    return lane_copysign(lane_select(has_overshot(rest, y), rest + y, rest), y);
}

/* Not floor(x / y), whose rounding would disagree with the remainder, as in 1 // 0.1. */
LANE_MAP_FN lane lane_floor_divide(lane x, lane y)
{
    const lane rest = lane_fmod(x, y), toward_zero = (x - rest) / y;
    const lane near = lane_select(has_overshot(rest, y), toward_zero - lane_of(1), toward_zero);
    const lane below = lane_floor(near);
    const lane whole = lane_select(near - below > lane_of(0.5), below + lane_of(1), below);
    return lane_select(y == lane_of(0), x / y, lane_copysign(whole, x / y));
}

/* Neighbouring magnitudes have neighbouring bits. */
LANE_MAP_FN lane lane_nextafter(lane x, lane toward)
{
    const lane size = lane_abs(x), sign = lane_select(x == lane_of(0), toward, x);
    const mask grows = lane_select(sign < lane_of(0), -toward, toward) > size;
    const lane bounded = lane_min(size, lane_of(LANE_INFINITY)); /* so that no sum overflows */
    const lane next = lane_select(grows, lane_from_bits(bits_of(bounded) + 1),
                                  lane_from_bits(bits_of(bounded) - 1));
    return lane_select(
        x == toward, toward,
        lane_select(is_nan(x) | is_nan(toward), x + toward, lane_copysign(next, sign)));
}

#endif
