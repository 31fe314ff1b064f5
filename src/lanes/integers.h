/* Integers: functions of them, sums, and conversions.
 *
 * In a tile, an integer of any dtype is a 64-bit word with the same value; a uint64 has the same
 * bits. Each result is wrapped to the dtype that the call's options describe, as NumPy's is. No
 * result may overlap an argument. */
#ifndef LAM_LANES_INTEGERS_H
#define LAM_LANES_INTEGERS_H

#include "lanes/map.h"

/* In which overflow is defined. */
typedef unsigned long long natural;

/* It has no branch, or a compiler would copy each loop for each dtype. */
LANE_FN integer wrapped(natural x, unsigned options)
{
    const natural kept = ~0ULL >> 8 * (options / LAM_DO_DROP_BYTE % 8);
    const natural sign = (kept / 2 + 1) * !(options & LAM_DO_UNSIGNED);
    return (integer)(((x & kept) ^ sign) - sign);
}

LANE_FN bool is_below(integer a, integer b, bool is_unsigned)
{
    const natural flipped = (natural)is_unsigned << 63;
    return (integer)(a ^ flipped) < (integer)(b ^ flipped);
}

typedef struct division {
    natural quotient, remainder;
} division;

/* Both are 0 if b is. The quotient is rounded down if it `floors`, and else towards 0. */
LANE_FN division divided(integer a, integer b, bool is_unsigned, bool floors)
{
    division d = {0, 0};
    if (b == 0) return d;
    /* The least integer over -1 would trap. */
    d.quotient = is_unsigned ? (natural)a / (natural)b : b == -1 ? -(natural)a : (natural)(a / b);
    d.remainder = a - d.quotient * b;
    const bool goes_down = floors && !is_unsigned && d.remainder && ((integer)d.remainder ^ b) < 0;
    d.quotient -= goes_down;
    d.remainder += goes_down ? b : 0;
    return d;
}

/* A negative power is rounded towards 0. */
LANE_FN natural raised(natural base, integer exponent, bool is_unsigned)
{
    if (exponent < 0 && !is_unsigned && base != 1 && base != ~0ULL) return 0;
    natural power = 1;
    NO_UNROLL
    for (natural left = exponent; left; left /= 2, base *= base)
        if (left % 2) power *= base;
    return power;
}

/* A count that is negative, or past the width, shifts every bit out. */
LANE_FN natural shifted_right(integer a, natural count, bool is_unsigned)
{
    const natural fill = a < 0 && !is_unsigned ? ~0ULL : 0;
    return (count < 64 ? (a ^ fill) >> count : 0) ^ fill;
}

/* The kernel of each lam_function that has LAM_FN_TAKES_INTEGERS, before its result is wrapped. */
LANE_FN natural integer_of(int function, integer a, integer b, integer c, bool is_unsigned)
{
    const natural x = a, y = b;
    switch (function) {
    case LAM_FN_NEGATIVE: return -x;
    case LAM_FN_ABS: return is_below(a, 0, is_unsigned) ? -x : x;
    case LAM_FN_SIGN: return is_below(a, 0, is_unsigned) ? ~0ULL : a != 0;
    case LAM_FN_ISNAN:
    case LAM_FN_ISINF: return 0;
    case LAM_FN_ISFINITE: return 1;
    case LAM_FN_SIGNBIT: return is_below(a, 0, is_unsigned);
    case LAM_FN_NOT: return a == 0;
    case LAM_FN_ADD: return x + y;
    case LAM_FN_SUBTRACT: return x - y;
    case LAM_FN_MULTIPLY: return x * y;
    case LAM_FN_FLOOR_DIVIDE: return divided(a, b, is_unsigned, true).quotient;
    case LAM_FN_REMAINDER: return divided(a, b, is_unsigned, true).remainder;
    case LAM_FN_FMOD: return divided(a, b, is_unsigned, false).remainder;
    case LAM_FN_POWER: return raised(x, b, is_unsigned);
    case LAM_FN_MAXIMUM: return is_below(a, b, is_unsigned) ? y : x;
    case LAM_FN_MINIMUM: return is_below(a, b, is_unsigned) ? x : y;
    case LAM_FN_EQUAL: return a == b;
    case LAM_FN_NOT_EQUAL: return a != b;
    case LAM_FN_LESS: return is_below(a, b, is_unsigned);
    case LAM_FN_LESS_EQUAL: return !is_below(b, a, is_unsigned);
    case LAM_FN_GREATER: return is_below(b, a, is_unsigned);
    case LAM_FN_GREATER_EQUAL: return !is_below(a, b, is_unsigned);
    case LAM_FN_AND: return (a != 0) & (b != 0);
    case LAM_FN_OR: return (a | b) != 0;
    case LAM_FN_XOR: return (a != 0) != (b != 0);
    case LAM_FN_INVERT: return ~x;
    case LAM_FN_BITWISE_AND: return x & y;
    case LAM_FN_BITWISE_OR: return x | y;
    case LAM_FN_BITWISE_XOR: return x ^ y;
    case LAM_FN_LEFT_SHIFT: return y < 64 ? x << y : 0;
    case LAM_FN_RIGHT_SHIFT: return shifted_right(a, y, is_unsigned);
    case LAM_FN_WHERE: return a ? b : c;
    default: return x; /* a copy, a number or a column */
    }
}

/* As lane_map. A copy converts from any integer dtype. */
LANE_FN lane lane_integer_map(lane_call call)
{
    const int function = call.detail, arity = arity_of(function);
    FOR_ENTRIES (i, j, call.result[0]) {
        FOR_LANES (l) {
            const integer a = arity > 0                   ? integer_at(&AT(call.arg[0], i, j), l)
                              : function == LAM_FN_NUMBER ? (integer)call.number
                                                          : j;
            const integer b = arity > 1 ? integer_at(&AT(call.arg[1], i, j), l) : a;
            const integer c = arity > 2 ? integer_at(&AT(call.arg[2], i, j), l) : a;
            const natural entry = integer_of(function, a, b, c, call.options & LAM_DO_UNSIGNED);
            set_integer(&AT(call.result[0], i, j), l, wrapped(entry, call.options));
        }
    }
    team_sync();
    return lane_of(0);
}

/* The sum of a b over `detail` layers, entry by entry. b is read only under LAM_DO_MULTIPLY. */
LANE_FN lane lane_integer_sum(lane_call call)
{
    FOR_ENTRIES (i, j, call.result[0]) {
        natural sums[LANES] = {0};
        FOR_EACH (layer, 0, call.detail) {
            const lane *a = &AT(call.arg[0], i, j) + layer * call.layer_steps[0],
                       *b = &AT(call.arg[1], i, j) + layer * call.layer_steps[1];
            FOR_LANES (l)
                sums[l] += (natural)integer_at(a, l) *
                           (call.options & LAM_DO_MULTIPLY ? integer_at(b, l) : 1);
        }
        FOR_LANES (l) set_integer(&AT(call.result[0], i, j), l, wrapped(sums[l], call.options));
    }
    team_sync();
    return lane_of(0);
}

/* Towards 0, and then wrapped. What no 64 bits hold, or NaN, counts as the least int64. */
LANE_FN void truncate_to(lane *entry, lane x, unsigned options)
{
    /* Before AVX-512, vectors convert only to 32 bits. */
    if (LANES > 1 && !any((lane_abs(x) >= lane_of(0x1p31)) | is_nan(x))) {
        FOR_LANES (l) set_integer(entry, l, wrapped((int)OF_MATRIX(x, l), options));
        return;
    }
    const lane end = lane_of(0x1p63), signed_x = lane_select(x >= end, x - lane_of(0x1p64), x);
    const lane held = lane_select(lane_abs(signed_x) < end, signed_x, -end);
    FOR_LANES (l) set_integer(entry, l, wrapped((integer)OF_MATRIX(held, l), options));
}

LANE_FN lane real_of_integer(const lane *entry, bool gives_truth, bool is_unsigned)
{
    lane x = lane_of(0);
    FOR_LANES (l) {
        const integer whole = integer_at(entry, l);
        OF_MATRIX(x, l) = gives_truth   ? (element)(whole != 0)
                          : is_unsigned ? (element)(natural)whole
                                        : (element)whole;
    }
    return x;
}

/* From reals or truths to integers, or the reverse. `detail` is the result's lam_tile_type. */
LANE_FN lane lane_cast(lane_call call)
{
    FOR_ENTRIES (i, j, call.result[0]) {
        const lane *from = &AT(call.arg[0], i, j);
        lane *to = &AT(call.result[0], i, j);
        if (call.detail == LAM_INTEGERS)
            truncate_to(to, *from, call.options);
        else
            *to = real_of_integer(from, call.detail == LAM_TRUTHS, call.options & LAM_DO_UNSIGNED);
    }
    team_sync();
    return lane_of(0);
}

#endif
