/* Functions of matrices' entries. */
#ifndef LAM_LANES_MAP_H
#define LAM_LANES_MAP_H

#include "lanes/numbers.h"

LANE_FN lane truth_of(mask holds)
{
    return lane_select(holds, lane_of(1), lane_of(0));
}

/* Past half of log 2, the subtraction loses under two bits. */
LANE_FN lane lane_expm1(lane x)
{
    const mask is_small = lane_abs(x) < lane_of(LANE_LN2 / 2);
    const lane small = lane_select(is_small, x, lane_of(0));
    return lane_select(is_small, small * exp_series(small, 2), lane_exp(x) - lane_of(1));
}

/* The quotient undoes the rounding of 1 + x. */
LANE_FN lane lane_log1p(lane x)
{
    const lane sum = lane_of(1) + x, corrected = lane_log(sum) * (x / (sum - lane_of(1)));
    return lane_select((sum == lane_of(1)) | (x == lane_of(LANE_INFINITY)), x, corrected);
}

LANE_FN lane lane_tanh(lane x)
{
    const lane t = lane_expm1(lane_of(-2) * lane_abs(x)), below = t / (t + lane_of(2));
    return lane_select(x > lane_of(0), -below, lane_select(x == lane_of(0), x, below));
}

LANE_FN lane entry_of(int function, lane a, lane b, lane c)
{
    const lane zero = lane_of(0);
    switch (function) {
    case LAM_FN_NEGATIVE: return -a;
    case LAM_FN_ABS: return lane_abs(a);
    case LAM_FN_SIGN:
        return lane_select(a > zero, lane_of(1), lane_select(a < zero, lane_of(-1), lane_abs(a)));
    case LAM_FN_SQRT: return lane_sqrt(a);
    case LAM_FN_EXP: return lane_exp(a);
    case LAM_FN_EXPM1: return lane_expm1(a);
    case LAM_FN_LOG: return lane_log(a);
    case LAM_FN_LOG1P: return lane_log1p(a);
    case LAM_FN_TANH: return lane_tanh(a);
    case LAM_FN_SIN: return lane_sin(a);
    case LAM_FN_COS: return lane_cos(a);
    case LAM_FN_ISNAN: return truth_of(is_nan(a));
    case LAM_FN_NOT: return truth_of(a == zero);
    case LAM_FN_ADD: return a + b;
    case LAM_FN_SUBTRACT: return a - b;
    case LAM_FN_MULTIPLY: return lane_rounded_product(a, b);
    case LAM_FN_DIVIDE: return a / b;
    case LAM_FN_POWER: return lane_pow(a, b);
    case LAM_FN_MAXIMUM: return lane_select((a > b) | is_nan(a), a, b);
    case LAM_FN_MINIMUM: return lane_select((a < b) | is_nan(a), a, b);
    case LAM_FN_EQUAL: return truth_of(a == b);
    case LAM_FN_NOT_EQUAL: return truth_of(a != b);
    case LAM_FN_LESS: return truth_of(a < b);
    case LAM_FN_LESS_EQUAL: return truth_of(a <= b);
    case LAM_FN_GREATER: return truth_of(a > b);
    case LAM_FN_GREATER_EQUAL: return truth_of(a >= b);
    case LAM_FN_AND: return truth_of((a != zero) & (b != zero));
    case LAM_FN_OR: return truth_of((a != zero) | (b != zero));
    case LAM_FN_CHAIN:
        return lane_select((a == zero) | ((b == zero) & (lane_abs(a) == lane_of(LANE_INFINITY))),
                           zero, lane_rounded_product(a, b));
    default: return lane_select(a != zero, b, c);
    }
}

/* The lam_function in `detail`, of arguments with the result's extents. Their steps may be 0. */
LANE_FN lane lane_map(lane_call call)
{
    const int function = call.detail;
    FOR_ENTRIES (i, j, call.result[0]) {
        lane entry = function == LAM_FN_NUMBER ? call.alpha : lane_of(j);
        if (function >= LAM_FN_NEGATIVE) {
            const lane a = AT(call.arg[0], i, j);
            entry = entry_of(function, a, function >= LAM_FN_ADD ? AT(call.arg[1], i, j) : a,
                             function >= LAM_FN_WHERE ? AT(call.arg[2], i, j) : a);
        }
        AT(call.result[0], i, j) = entry;
    }
    team_sync();
    return lane_of(0);
}

#endif
