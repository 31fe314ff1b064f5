/* The table of scalar functions: those that a map applies to each entry. Device code includes this
 * too, so it includes nothing.
 *
 * A new function needs a row here and a line in `entry_of` of lanes/map.h; the library does not
 * compile with only one of the two. Each reader of the table defines ROW to pick its columns:
 *
 *     id, name, arity
 *     cost     of one entry, where an addition is 1
 *     traits   the LAM_FN_ bits below, or 0
 *     summary  for `lamina --help`
 *     slope    the derivative of the result y by the argument x, written with ops/algebra.h. Of two
 *              arguments, `is_first` says which x is, and `other` is the other one.
 *     secant   (f(u[1]) - f(u[0])) / (u[1] - u[0]), in a form that does not cancel as the points
 *              meet. `low` and `high` are the points in order, `gap` is high - low, and `other` is
 *              a second argument. FROM_SLOPE makes one from the slope and the scale.
 *     scale    the distance from x over which the function's curvature changes
 *
 * ops/primitives/slopes.c reads the slope. The secant and the scale serve the derivatives of a
 * function of a matrix, and ops/linalg/spectral/secants.c reads them. Any of the three may be NONE,
 * if the function is flat or those rules handle it by name; and the last two if it jumps. A
 * derivative that needs a NONE is an error.
 *
 * A function that is a short formula in these needs no kernel: see ops/array/compositions.c. */
#ifndef LAM_KERNEL_IR_FUNCTIONS_H
#define LAM_KERNEL_IR_FUNCTIONS_H

enum {
    LAM_FN_IS_INTERNAL = 1 << 0,     /* users cannot call it */
    LAM_FN_IS_RING = 1 << 1,         /* a contraction can compute it, exactly and in any dtype */
    LAM_FN_IS_FLAT = 1 << 2,         /* its slope is 0, wherever it has one */
    LAM_FN_IS_SINGULAR = 1 << 3,     /* a derivative can be infinite where the value is finite */
    LAM_FN_IS_COMPARISON = 1 << 4,   /* it depends only on the sign of a - b */
    LAM_FN_GIVES_FLOAT = 1 << 5,     /* even for an integer */
    LAM_FN_GIVES_TRUTH = 1 << 6,     /* which a kernel holds as 1 or 0 */
    LAM_FN_KEEPS_INTEGERS = 1 << 7,  /* an integer or a bool is its own result */
    LAM_FN_HAS_JUMPS = 1 << 8,       /* though it has a slope between them */
    LAM_FN_TELLS_ZEROS = 1 << 9,     /* -0 for 0 may change more than the sign of a zero */
    LAM_FN_GIVES_DOUBLE = 1 << 10,   /* float64, for an integer of any width */
    LAM_FN_TAKES_INTEGERS = 1 << 11, /* it has a line in `integer_of` of lanes/integers.h too */
    LAM_FN_IS_BITWISE = 1 << 12,     /* it takes no floats */
    LAM_FN_WIDENS_BOOL = 1 << 13,    /* to int8 */

    LAM_FN_ROOT = LAM_FN_GIVES_FLOAT | LAM_FN_IS_SINGULAR,
    LAM_FN_ROUNDING = LAM_FN_KEEPS_INTEGERS | LAM_FN_IS_FLAT,
    LAM_FN_RING = LAM_FN_IS_RING | LAM_FN_TAKES_INTEGERS,
    LAM_FN_ARITHMETIC = LAM_FN_TAKES_INTEGERS | LAM_FN_WIDENS_BOOL,
    LAM_FN_BITWISE = LAM_FN_IS_BITWISE | LAM_FN_TAKES_INTEGERS | LAM_FN_IS_FLAT,
    LAM_FN_PREDICATE = LAM_FN_GIVES_TRUTH | LAM_FN_IS_FLAT | LAM_FN_TAKES_INTEGERS,
    LAM_FN_COMPARISON = LAM_FN_PREDICATE | LAM_FN_IS_COMPARISON,
};

/* clang-format off */
#define LAM_FUNCTION_TABLE(ROW)                                                                    \
    ROW(LAM_FN_NUMBER, "number", 0, 1, LAM_FN_IS_INTERNAL | LAM_FN_TAKES_INTEGERS,                 \
        "the instruction's alpha", NONE, NONE, NONE)                                               \
    ROW(LAM_FN_COLUMN, "count", 0, 1, LAM_FN_IS_INTERNAL | LAM_FN_TAKES_INTEGERS,                  \
        "each entry's column", NONE, NONE, NONE)                                                   \
                                                                                                   \
    ROW(LAM_FN_NEGATIVE, "negative", 1, 1, LAM_FN_RING, "-x", NONE, NONE, NONE)                    \
    ROW(LAM_FN_ABS, "abs", 1, 1, LAM_FN_IS_SINGULAR | LAM_FN_TAKES_INTEGERS,                       \
        "magnitude of each entry", apply(g, LAM_FN_SIGN, x), NONE, NONE)                           \
    ROW(LAM_FN_SIGN, "sign", 1, 1, LAM_FN_IS_FLAT | LAM_FN_TAKES_INTEGERS,                         \
        "-1, 0 or 1 for each entry", NONE, NONE, NONE)                                             \
    ROW(LAM_FN_FLOOR, "floor", 1, 1, LAM_FN_ROUNDING, "each entry, rounded down",                  \
        NONE, NONE, NONE)                                                                          \
    ROW(LAM_FN_CEIL, "ceil", 1, 1, LAM_FN_ROUNDING, "each entry, rounded up", NONE, NONE, NONE)    \
    ROW(LAM_FN_TRUNC, "trunc", 1, 1, LAM_FN_ROUNDING, "each entry, rounded towards 0",             \
        NONE, NONE, NONE)                                                                          \
    ROW(LAM_FN_RINT, "rint", 1, 1, LAM_FN_GIVES_FLOAT | LAM_FN_IS_FLAT,                            \
        "the nearest whole number, as a float; of two, the even one", NONE, NONE, NONE)            \
                                                                                                   \
    ROW(LAM_FN_SQRT, "sqrt", 1, 6, LAM_FN_ROOT, "square root of each entry",                       \
        over(g, number(g, y, 0.5), y), secant_of_sqrt(g, u), x)                                    \
    ROW(LAM_FN_CBRT, "cbrt", 1, 30, LAM_FN_ROOT, "cube root of each entry",                        \
        over(g, number(g, y, 1.0 / 3), times(g, y, y)), FROM_SLOPE, magnitude(g, x))               \
    ROW(LAM_FN_EXP, "exp", 1, 20, LAM_FN_GIVES_FLOAT, "exponential of each entry",                 \
        y, secant_of_exp(g, u, gap), number(g, x, 1))                                              \
    ROW(LAM_FN_EXP2, "exp2", 1, 20, LAM_FN_GIVES_FLOAT, "2 to the power of each entry",            \
        scaled(g, M_LN2, y), FROM_SLOPE, number(g, x, 1))                                          \
    ROW(LAM_FN_EXPM1, "expm1", 1, 20, LAM_FN_GIVES_FLOAT, "exp(x) - 1, accurate near 0",           \
        apply(g, LAM_FN_EXP, x), secant_of_exp(g, u, gap), number(g, x, 1))                        \
    ROW(LAM_FN_LOG, "log", 1, 20, LAM_FN_GIVES_FLOAT, "natural logarithm of each entry",           \
        reciprocal(g, x), secant_of_log(g, low, gap), x)                                           \
    ROW(LAM_FN_LOG2, "log2", 1, 20, LAM_FN_GIVES_FLOAT, "logarithm of each entry, to base 2",      \
        over(g, number(g, x, M_LOG2E), x), scaled(g, M_LOG2E, secant_of_log(g, low, gap)), x)      \
    ROW(LAM_FN_LOG10, "log10", 1, 20, LAM_FN_GIVES_FLOAT, "logarithm of each entry, to base 10",   \
        over(g, number(g, x, M_LOG10E), x), scaled(g, M_LOG10E, secant_of_log(g, low, gap)), x)    \
    ROW(LAM_FN_LOG1P, "log1p", 1, 20, LAM_FN_GIVES_FLOAT, "log(1 + x), accurate near 0",           \
        reciprocal(g, plus(g, x, number(g, x, 1))),                                                \
        secant_of_log(g, one_plus(g, low), gap), one_plus(g, x))                                   \
                                                                                                   \
    ROW(LAM_FN_SIN, "sin", 1, 40, LAM_FN_GIVES_FLOAT, "sine of each entry",                        \
        apply(g, LAM_FN_COS, x), secant_of_wave(g, LAM_FN_SIN, u), number(g, x, 1))                \
    ROW(LAM_FN_COS, "cos", 1, 40, LAM_FN_GIVES_FLOAT, "cosine of each entry",                      \
        negated(g, apply(g, LAM_FN_SIN, x)), secant_of_wave(g, LAM_FN_COS, u), number(g, x, 1))    \
    ROW(LAM_FN_TAN, "tan", 1, 40, LAM_FN_GIVES_FLOAT, "tangent of each entry",                     \
        one_plus(g, times(g, y, y)), FROM_SLOPE, magnitude(g, apply(g, LAM_FN_COS, x)))            \
    ROW(LAM_FN_ASIN, "asin", 1, 30, LAM_FN_ROOT, "inverse sine of each entry",                     \
        slope_of_asin(g, x), FROM_SLOPE, one_minus(g, magnitude(g, x)))                            \
    ROW(LAM_FN_ACOS, "acos", 1, 30, LAM_FN_ROOT, "inverse cosine of each entry",                   \
        negated(g, slope_of_asin(g, x)), FROM_SLOPE, one_minus(g, magnitude(g, x)))                \
    ROW(LAM_FN_ATAN, "atan", 1, 30, LAM_FN_GIVES_FLOAT, "inverse tangent of each entry",           \
        reciprocal(g, one_plus(g, times(g, x, x))), FROM_SLOPE, distance_from_i(g, x))             \
    ROW(LAM_FN_SINH, "sinh", 1, 30, LAM_FN_GIVES_FLOAT, "hyperbolic sine of each entry",           \
        apply(g, LAM_FN_COSH, x), FROM_SLOPE, number(g, x, 1))                                     \
    ROW(LAM_FN_COSH, "cosh", 1, 20, LAM_FN_GIVES_FLOAT, "hyperbolic cosine of each entry",         \
        apply(g, LAM_FN_SINH, x), FROM_SLOPE, number(g, x, 1))                                     \
    ROW(LAM_FN_TANH, "tanh", 1, 20, LAM_FN_GIVES_FLOAT, "hyperbolic tangent of each entry",        \
        slope_of_tanh(g, x), secant_of_tanh(g, low, high), number(g, x, 1))                        \
    ROW(LAM_FN_ASINH, "asinh", 1, 40, LAM_FN_GIVES_FLOAT, "inverse hyperbolic sine of each entry", \
        reciprocal(g, distance_from_i(g, x)), FROM_SLOPE, distance_from_i(g, x))                   \
    ROW(LAM_FN_ACOSH, "acosh", 1, 40, LAM_FN_ROOT, "inverse hyperbolic cosine of each entry",      \
        slope_of_acosh(g, x), FROM_SLOPE, negated(g, one_minus(g, x)))                             \
    ROW(LAM_FN_ATANH, "atanh", 1, 30, LAM_FN_GIVES_FLOAT,                                          \
        "inverse hyperbolic tangent of each entry",                                                \
        reciprocal(g, one_minus_square(g, x)), FROM_SLOPE, one_minus(g, magnitude(g, x)))          \
                                                                                                   \
    ROW(LAM_FN_ERF, "erf", 1, 40, LAM_FN_GIVES_DOUBLE, "error function of each entry",             \
        slope_of_erf(g, x), FROM_SLOPE, reciprocal(g, distance_from_i(g, x)))                      \
    ROW(LAM_FN_ERFC, "erfc", 1, 50, LAM_FN_GIVES_DOUBLE, "1 - erf(x), accurate for a large x",     \
        negated(g, slope_of_erf(g, x)), FROM_SLOPE, reciprocal(g, distance_from_i(g, x)))          \
    ROW(LAM_FN_GAMMALN, "gammaln", 1, 60, LAM_FN_GIVES_DOUBLE, "log |gamma(x)|",                   \
        apply(g, LAM_FN_DIGAMMA, x), FROM_SLOPE, distance_from_pole(g, x))                         \
    ROW(LAM_FN_DIGAMMA, "digamma", 1, 120, LAM_FN_GIVES_DOUBLE | LAM_FN_TELLS_ZEROS,               \
        "the derivative of gammaln", slope_of_digamma(g, x), FROM_SLOPE, distance_from_pole(g, x)) \
    ROW(LAM_FN_EXPIT, "expit", 1, 20, LAM_FN_GIVES_DOUBLE, "1 / (1 + exp(-x)), the sigmoid",       \
        times(g, y, apply(g, LAM_FN_EXPIT, negated(g, x))),                                        \
        scaled(g, 0.25, secant_of_tanh(g, scaled(g, 0.5, low), scaled(g, 0.5, high))),             \
        number(g, x, 1))                                                                           \
    ROW(LAM_FN_LOGIT, "logit", 1, 40, LAM_FN_GIVES_DOUBLE, "log(x / (1 - x)), which undoes expit", \
        reciprocal(g, times(g, x, one_minus(g, x))), FROM_SLOPE, times(g, x, one_minus(g, x)))     \
                                                                                                   \
    ROW(LAM_FN_ISNAN, "isnan", 1, 1, LAM_FN_PREDICATE, "whether each entry is NaN",                \
        NONE, NONE, NONE)                                                                          \
    ROW(LAM_FN_ISINF, "isinf", 1, 1, LAM_FN_PREDICATE, "whether each entry is infinite",           \
        NONE, NONE, NONE)                                                                          \
    ROW(LAM_FN_ISFINITE, "isfinite", 1, 1, LAM_FN_PREDICATE,                                       \
        "whether each entry is neither infinite nor NaN", NONE, NONE, NONE)                        \
    ROW(LAM_FN_SIGNBIT, "signbit", 1, 1, LAM_FN_PREDICATE | LAM_FN_TELLS_ZEROS,                    \
        "whether each entry has a minus sign, as -0 has", NONE, NONE, NONE)                        \
    ROW(LAM_FN_NOT, "logical_not", 1, 1, LAM_FN_PREDICATE, "whether each entry is 0",              \
        NONE, NONE, NONE)                                                                          \
                                                                                                   \
    ROW(LAM_FN_ADD, "add", 2, 1, LAM_FN_RING, "a + b", NONE, NONE, NONE)                           \
    ROW(LAM_FN_SUBTRACT, "subtract", 2, 1, LAM_FN_RING, "a - b", NONE, NONE, NONE)                 \
    ROW(LAM_FN_MULTIPLY, "multiply", 2, 1, LAM_FN_RING, "a * b, entry by entry",                   \
        other, NONE, NONE)                                                                         \
    ROW(LAM_FN_DIVIDE, "divide", 2, 6, LAM_FN_GIVES_DOUBLE, "a / b, entry by entry",               \
        is_first ? reciprocal(g, other) : negated(g, over(g, y, x)), NONE, NONE)                   \
    ROW(LAM_FN_FLOOR_DIVIDE, "floor_divide", 2, 30, LAM_FN_IS_FLAT | LAM_FN_ARITHMETIC,            \
        "a / b, rounded down", NONE, NONE, NONE)                                                   \
    ROW(LAM_FN_REMAINDER, "remainder", 2, 20, LAM_FN_HAS_JUMPS | LAM_FN_ARITHMETIC,                \
        "what floor_divide leaves over; it has the sign of b",                                     \
        is_first ? number(g, x, 1) : negated(g, combine(g, LAM_FN_FLOOR_DIVIDE, other, x)),        \
        NONE, NONE)                                                                                \
    ROW(LAM_FN_FMOD, "fmod", 2, 20, LAM_FN_HAS_JUMPS | LAM_FN_ARITHMETIC,                          \
        "the remainder of a / b with the sign of a",                                               \
        is_first ? number(g, x, 1) : apply(g, LAM_FN_RINT, over(g, minus(g, y, other), x)),        \
        NONE, NONE)                                                                                \
    ROW(LAM_FN_POWER, "power", 2, 60, LAM_FN_IS_SINGULAR | LAM_FN_TELLS_ZEROS | LAM_FN_ARITHMETIC, \
        "a to the power b, entry by entry",                                                        \
        slope_of_power(g, is_first, x, other, y), secant_of_power(g, u, other),                    \
        over(g, magnitude(g, x), one_plus(g, magnitude(g, other))))                                \
    ROW(LAM_FN_HYPOT, "hypot", 2, 10, LAM_FN_ROOT, "sqrt(a^2 + b^2), without overflow",            \
        slope_of_hypot(g, is_first, x, other), NONE, NONE)                                         \
    ROW(LAM_FN_ATAN2, "atan2", 2, 30, LAM_FN_ROOT | LAM_FN_HAS_JUMPS | LAM_FN_TELLS_ZEROS,         \
        "the angle of the point (b, a), from -pi to pi",                                           \
        slope_of_atan2(g, is_first, x, other), NONE, NONE)                                         \
    ROW(LAM_FN_LOGADDEXP, "logaddexp", 2, 50, LAM_FN_GIVES_FLOAT,                                  \
        "log(exp(a) + exp(b)), without overflow", apply(g, LAM_FN_EXPIT, minus(g, x, other)),      \
        FROM_SLOPE, one_plus(g, combine(g, LAM_FN_MAXIMUM, minus(g, x, other), number(g, x, 0))))  \
    ROW(LAM_FN_XLOGY, "xlogy", 2, 20, LAM_FN_GIVES_DOUBLE | LAM_FN_IS_SINGULAR,                    \
        "a log(b); but 0 where a is, unless b is NaN",                                             \
        is_first ? apply(g, LAM_FN_LOG, other) : slope_of_xlogy(g, x, other), NONE, NONE)          \
    ROW(LAM_FN_NEXT_FLOAT, "next_float", 2, 6,                                                     \
        LAM_FN_IS_INTERNAL | LAM_FN_IS_FLAT | LAM_FN_TELLS_ZEROS,                                  \
        "the float32 or float64 that follows a, towards b", NONE, NONE, NONE)                      \
    ROW(LAM_FN_MAXIMUM, "maximum", 2, 1, LAM_FN_TAKES_INTEGERS,                                    \
        "the larger of a and b, or NaN if either is", NONE, NONE, NONE)                            \
    ROW(LAM_FN_MINIMUM, "minimum", 2, 1, LAM_FN_TAKES_INTEGERS,                                    \
        "the smaller of a and b, or NaN if either is", NONE, NONE, NONE)                           \
    ROW(LAM_FN_EQUAL, "equal", 2, 1, LAM_FN_COMPARISON, "a == b", NONE, NONE, NONE)                \
    ROW(LAM_FN_NOT_EQUAL, "not_equal", 2, 1, LAM_FN_COMPARISON, "a != b", NONE, NONE, NONE)        \
    ROW(LAM_FN_LESS, "less", 2, 1, LAM_FN_COMPARISON, "a < b", NONE, NONE, NONE)                   \
    ROW(LAM_FN_LESS_EQUAL, "less_equal", 2, 1, LAM_FN_COMPARISON, "a <= b", NONE, NONE, NONE)      \
    ROW(LAM_FN_GREATER, "greater", 2, 1, LAM_FN_COMPARISON, "a > b", NONE, NONE, NONE)             \
    ROW(LAM_FN_GREATER_EQUAL, "greater_equal", 2, 1, LAM_FN_COMPARISON, "a >= b",                  \
        NONE, NONE, NONE)                                                                          \
    ROW(LAM_FN_AND, "logical_and", 2, 1, LAM_FN_PREDICATE, "whether neither a nor b is 0",         \
        NONE, NONE, NONE)                                                                          \
    ROW(LAM_FN_OR, "logical_or", 2, 1, LAM_FN_PREDICATE, "whether a or b is not 0",                \
        NONE, NONE, NONE)                                                                          \
    ROW(LAM_FN_XOR, "logical_xor", 2, 1, LAM_FN_PREDICATE, "whether just one of a and b is 0",     \
        NONE, NONE, NONE)                                                                          \
    ROW(LAM_FN_MUL_NO_NAN, "mul_no_nan", 2, 1, LAM_FN_IS_INTERNAL,                                 \
        "a * b; but 0 where b is, even if a is not finite", other, NONE, NONE)                     \
                                                                                                   \
    ROW(LAM_FN_WHERE, "where", 3, 1, LAM_FN_TAKES_INTEGERS,                                        \
        "a where the condition holds, and else b", NONE, NONE, NONE)                               \
                                                                                                   \
    ROW(LAM_FN_INVERT, "bitwise_invert", 1, 1, LAM_FN_BITWISE,                                     \
        "each bit flipped", NONE, NONE, NONE)                                                      \
    ROW(LAM_FN_BITWISE_AND, "bitwise_and", 2, 1, LAM_FN_BITWISE,                                   \
        "the bits that are set in both", NONE, NONE, NONE)                                         \
    ROW(LAM_FN_BITWISE_OR, "bitwise_or", 2, 1, LAM_FN_BITWISE,                                     \
        "the bits that are set in either", NONE, NONE, NONE)                                       \
    ROW(LAM_FN_BITWISE_XOR, "bitwise_xor", 2, 1, LAM_FN_BITWISE,                                   \
        "the bits that are set in just one", NONE, NONE, NONE)                                     \
    ROW(LAM_FN_LEFT_SHIFT, "bitwise_left_shift", 2, 1, LAM_FN_BITWISE | LAM_FN_WIDENS_BOOL,        \
        "a's bits, moved up by b", NONE, NONE, NONE)                                               \
    ROW(LAM_FN_RIGHT_SHIFT, "bitwise_right_shift", 2, 1, LAM_FN_BITWISE | LAM_FN_WIDENS_BOOL,      \
        "a's bits, moved down by b", NONE, NONE, NONE)                                             \
                                                                                                   \
    /* Regions have these, but no graph does. */                                                   \
    ROW(LAM_FN_COPY, "copy", 1, 1, LAM_FN_IS_INTERNAL | LAM_FN_TAKES_INTEGERS,                     \
        "x", NONE, NONE, NONE)                                                                     \
    ROW(LAM_FN_TRIANGLE, "triangle", 2, 1, LAM_FN_IS_INTERNAL,                                     \
        "a in the triangle that the options name, and else b", NONE, NONE, NONE)
/* clang-format on */

#define ROW(id, ...) id,
typedef enum lam_function { LAM_FUNCTION_TABLE(ROW) } lam_function;
#undef ROW

#ifndef __CUDACC__

typedef struct lam_function_facts {
    const char *name;
    int arity, cost;
    unsigned traits;
} lam_function_facts;

#define ROW(id, name, arity, cost, traits, ...) [id] = {name, arity, cost, traits},
static const lam_function_facts lam_functions[] = {LAM_FUNCTION_TABLE(ROW)};
#undef ROW

enum { LAM_FUNCTIONS = sizeof lam_functions / sizeof *lam_functions };

#endif

#endif
