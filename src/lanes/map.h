/* Functions of matrices' entries, and sums of matrices. */
#ifndef LAM_LANES_MAP_H
#define LAM_LANES_MAP_H

#include "lanes/rounding.h"
#include "lanes/special.h"

LANE_FN lane truth_of(mask holds)
{
    return lane_select(holds, lane_of(1), lane_of(0));
}

LANE_FN int arity_of(int function)
{
#define ROW(id, name, arity, ...)                                                                  \
    if (function == (id)) return arity;
    LAM_FUNCTION_TABLE(ROW)
#undef ROW
    return 0;
}

/* The kernel of each lam_function. With no default, the compiler reports one that is left out. On a
 * GPU it is a template, or every kernel would take the time to compile every function. */
#ifdef __CUDACC__
template <int function> LANE_FN lane entry_of(lane a, lane b, lane c)
#else
LANE_FN lane entry_of(int function, lane a, lane b, lane c)
#endif
{
    const lane zero = lane_of(0);
    switch ((lam_function)function) {
    case LAM_FN_NEGATIVE: return -a;
    case LAM_FN_ABS: return lane_abs(a);
    case LAM_FN_SIGN:
        return lane_select(a > zero, lane_of(1), lane_select(a < zero, lane_of(-1), lane_abs(a)));
    case LAM_FN_FLOOR: return lane_floor(a);
    case LAM_FN_CEIL: return lane_ceil(a);
    case LAM_FN_TRUNC: return lane_trunc(a);
    case LAM_FN_RINT: return lane_rint(a);
    case LAM_FN_SQRT: return lane_sqrt(a);
    case LAM_FN_CBRT: return lane_cbrt(a);
    case LAM_FN_EXP: return lane_exp(a);
    case LAM_FN_EXP2: return lane_exp2(a);
    case LAM_FN_EXPM1: return lane_expm1(a);
    case LAM_FN_LOG: return lane_log(a);
    case LAM_FN_LOG2: return lane_log2(a);
    case LAM_FN_LOG10: return lane_log10(a);
    case LAM_FN_LOG1P: return lane_log1p(a);
    case LAM_FN_SIN: return lane_sin(a);
    case LAM_FN_COS: return lane_cos(a);
    case LAM_FN_TAN: return lane_tan(a);
    case LAM_FN_ASIN: return lane_asin(a);
    case LAM_FN_ACOS: return lane_acos(a);
    case LAM_FN_ATAN: return lane_atan(a);
    case LAM_FN_SINH: return lane_sinh(a);
    case LAM_FN_COSH: return lane_cosh(a);
    case LAM_FN_TANH: return lane_tanh(a);
    case LAM_FN_ASINH: return lane_asinh(a);
    case LAM_FN_ACOSH: return lane_acosh(a);
    case LAM_FN_ATANH: return lane_atanh(a);
    case LAM_FN_ERF: return lane_erf(a);
    case LAM_FN_ERFC: return lane_erfc(a);
    case LAM_FN_GAMMALN: return lane_gammaln(a);
    case LAM_FN_DIGAMMA: return lane_digamma(a);
    case LAM_FN_EXPIT: return lane_expit(a);
    case LAM_FN_LOGIT: return lane_logit(a);
    case LAM_FN_ISNAN: return truth_of(is_nan(a));
    case LAM_FN_ISINF: return truth_of(lane_abs(a) == lane_of(LANE_INFINITY));
    case LAM_FN_ISFINITE: return truth_of(is_finite(a));
    case LAM_FN_SIGNBIT: return truth_of(has_minus_sign(a));
    case LAM_FN_NOT: return truth_of(a == zero);
    case LAM_FN_ADD: return a + b;
    case LAM_FN_SUBTRACT: return a - b;
    case LAM_FN_MULTIPLY: return lane_rounded_product(a, b);
    case LAM_FN_DIVIDE: return a / b;
    case LAM_FN_POWER: return lane_pow(a, b);
    case LAM_FN_FLOOR_DIVIDE: return lane_floor_divide(a, b);
    case LAM_FN_REMAINDER: return lane_remainder(a, b);
    case LAM_FN_FMOD: return lane_fmod(a, b);
    case LAM_FN_HYPOT: return lane_hypot(a, b);
    case LAM_FN_ATAN2: return lane_atan2(a, b);
    case LAM_FN_LOGADDEXP: return lane_logaddexp(a, b);
    case LAM_FN_XLOGY: return lane_xlogy(a, b);
    case LAM_FN_NEXT_FLOAT: return lane_nextafter(a, b);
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
    case LAM_FN_XOR: return truth_of((a != zero) ^ (b != zero));
    case LAM_FN_MUL_NO_NAN: return lane_select(b == zero, zero, lane_rounded_product(a, b));
    case LAM_FN_WHERE: return lane_select(a != zero, b, c);
    case LAM_FN_COPY: return a;
    /* These are only for integers. */
    case LAM_FN_INVERT:
    case LAM_FN_BITWISE_AND:
    case LAM_FN_BITWISE_OR:
    case LAM_FN_BITWISE_XOR:
    case LAM_FN_LEFT_SHIFT:
    case LAM_FN_RIGHT_SHIFT:
    /* These depend on more than the entries, so the callers compute them. */
    case LAM_FN_NUMBER:
    case LAM_FN_COLUMN:
    case LAM_FN_TRIANGLE: break;
    }
    return lane_of(LANE_NAN);
}

LANE_FN bool is_in_triangle(unsigned options, int i, int j)
{
    return options & LAM_DO_DIAGONAL ? j == i : options & LAM_DO_UPPER ? j >= i : j <= i;
}

/* result = alpha (the sum of a b over the layers) + beta c, entry by entry. b is read only under
 * LAM_DO_MULTIPLY; c only under LAM_DO_ADD, and may be the result. */
LANE_FN lane lane_sum(lane_call call)
{
    FOR_PART (i, j, call.result[0], call.part) {
        const lane *a = &AT(call.arg[0], i, j), *b = &AT(call.arg[1], i, j);
        lane sum = call.options & LAM_DO_MULTIPLY ? *a * *b : *a;
        FOR_EACH (layer, 1, call.layers) {
            const lane term = a[layer * call.layer_steps[0]];
            sum += call.options & LAM_DO_MULTIPLY ? term * b[layer * call.layer_steps[1]] : term;
        }
        sum *= call.alpha;
        if (call.options & LAM_DO_ADD) sum += call.beta * AT(call.arg[2], i, j);
        AT(call.result[0], i, j) = sum;
    }
    team_sync();
    return lane_of(0);
}

#endif
