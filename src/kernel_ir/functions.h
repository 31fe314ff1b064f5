/* The table of scalar functions: those that a map applies to each entry. Device code includes this
 * too, so it includes nothing.
 *
 * A new function needs a row here and a line in `entry_of` of lanes/map.h; the library does not
 * compile with only one of the two. Each reader of the table defines ROW to pick its columns:
 *
 *     id, name, arity
 *     cost     of one entry, where an addition is 1
 *     traits   the LAM_FN_IS_ and LAM_FN_GIVES_ bits below, or 0
 *     summary  for `lamina --help`
 *     slope    the derivative of the result y by the argument x, written with ops/algebra.h. Of two
 *              arguments, `is_first` says which x is, and `other` is the other one.
 *     secant   (f(u[1]) - f(u[0])) / (u[1] - u[0]), in a form that does not cancel as the points
 *              meet. `low` and `high` are the points in order, and `gap` is high - low.
 *     scale    the distance from x over which the function's curvature changes
 *
 * ops/primitives/map_gradient.c reads the slope. The secant and the scale serve the derivatives of
 * a function of a matrix, and ops/linalg/spectral/secants.c reads them. Any of the three may be
 * NONE, if the function is flat or those rules handle it by name. A derivative that needs a NONE is
 * an error. */
#ifndef LAM_KERNEL_IR_FUNCTIONS_H
#define LAM_KERNEL_IR_FUNCTIONS_H

enum {
    LAM_FN_IS_INTERNAL = 1 << 0,   /* users cannot call it */
    LAM_FN_IS_RING = 1 << 1,       /* a contraction can compute it, exactly and in any dtype */
    LAM_FN_IS_FLAT = 1 << 2,       /* its slope is 0, wherever it has one */
    LAM_FN_IS_SINGULAR = 1 << 3,   /* a derivative can be infinite where the value is finite */
    LAM_FN_IS_COMPARISON = 1 << 4, /* it depends only on the sign of a - b */
    LAM_FN_GIVES_FLOAT = 1 << 5,   /* even for an integer */
    LAM_FN_GIVES_TRUTH = 1 << 6,   /* which a kernel holds as 1 or 0 */

    LAM_FN_PREDICATE = LAM_FN_GIVES_TRUTH | LAM_FN_IS_FLAT,
    LAM_FN_COMPARISON = LAM_FN_PREDICATE | LAM_FN_IS_COMPARISON,
};

/* clang-format off */
#define LAM_FUNCTION_TABLE(ROW)                                                                    \
    ROW(LAM_FN_NUMBER, "number", 0, 1, LAM_FN_IS_INTERNAL, "the instruction's alpha",              \
        NONE, NONE, NONE)                                                                          \
    ROW(LAM_FN_COLUMN, "count", 0, 1, LAM_FN_IS_INTERNAL, "each entry's column", NONE, NONE, NONE) \
                                                                                                   \
    ROW(LAM_FN_NEGATIVE, "negative", 1, 1, LAM_FN_IS_RING, "-x", NONE, NONE, NONE)                 \
    ROW(LAM_FN_ABS, "abs", 1, 1, LAM_FN_IS_SINGULAR, "magnitude of each entry",                    \
        apply(g, LAM_FN_SIGN, x), NONE, NONE)                                                      \
    ROW(LAM_FN_SIGN, "sign", 1, 1, LAM_FN_IS_FLAT, "-1, 0 or 1 for each entry", NONE, NONE, NONE)  \
    ROW(LAM_FN_SQRT, "sqrt", 1, 6, LAM_FN_GIVES_FLOAT | LAM_FN_IS_SINGULAR,                        \
        "square root of each entry", over(g, number(g, y, 0.5), y), secant_of_sqrt(g, u), x)       \
    ROW(LAM_FN_EXP, "exp", 1, 20, LAM_FN_GIVES_FLOAT, "exponential of each entry",                 \
        y, secant_of_exp(g, u, gap), number(g, x, 1))                                              \
    ROW(LAM_FN_EXPM1, "expm1", 1, 20, LAM_FN_GIVES_FLOAT, "exp(x) - 1, accurate near 0",           \
        apply(g, LAM_FN_EXP, x), secant_of_exp(g, u, gap), number(g, x, 1))                        \
    ROW(LAM_FN_LOG, "log", 1, 20, LAM_FN_GIVES_FLOAT, "natural logarithm of each entry",           \
        reciprocal(g, x), secant_of_log(g, low, gap), x)                                           \
    ROW(LAM_FN_LOG1P, "log1p", 1, 20, LAM_FN_GIVES_FLOAT, "log(1 + x), accurate near 0",           \
        reciprocal(g, plus(g, x, number(g, x, 1))),                                                \
        secant_of_log(g, one_plus(g, low), gap), one_plus(g, x))                                   \
    ROW(LAM_FN_TANH, "tanh", 1, 20, LAM_FN_GIVES_FLOAT, "hyperbolic tangent of each entry",        \
        slope_of_tanh(g, x), secant_of_tanh(g, low, high), number(g, x, 1))                        \
    ROW(LAM_FN_SIN, "sin", 1, 60, LAM_FN_GIVES_FLOAT, "sine of each entry",                        \
        apply(g, LAM_FN_COS, x), secant_of_wave(g, LAM_FN_SIN, u), number(g, x, 1))                \
    ROW(LAM_FN_COS, "cos", 1, 60, LAM_FN_GIVES_FLOAT, "cosine of each entry",                      \
        negated(g, apply(g, LAM_FN_SIN, x)), secant_of_wave(g, LAM_FN_COS, u), number(g, x, 1))    \
    ROW(LAM_FN_ISNAN, "isnan", 1, 1, LAM_FN_PREDICATE, "whether each entry is NaN",                \
        NONE, NONE, NONE)                                                                          \
    ROW(LAM_FN_NOT, "logical_not", 1, 1, LAM_FN_PREDICATE, "whether each entry is 0",              \
        NONE, NONE, NONE)                                                                          \
                                                                                                   \
    ROW(LAM_FN_ADD, "add", 2, 1, LAM_FN_IS_RING, "a + b", NONE, NONE, NONE)                        \
    ROW(LAM_FN_SUBTRACT, "subtract", 2, 1, LAM_FN_IS_RING, "a - b", NONE, NONE, NONE)              \
    ROW(LAM_FN_MULTIPLY, "multiply", 2, 1, LAM_FN_IS_RING, "a * b, entry by entry",                \
        other, NONE, NONE)                                                                         \
    ROW(LAM_FN_DIVIDE, "divide", 2, 6, LAM_FN_GIVES_FLOAT, "a / b, entry by entry",                \
        is_first ? reciprocal(g, other) : negated(g, over(g, y, x)), NONE, NONE)                   \
    ROW(LAM_FN_POWER, "power", 2, 60, LAM_FN_IS_SINGULAR, "a to the power b, entry by entry",      \
        slope_of_power(g, is_first, x, other, y), secant_of_power(g, u, exponent),                 \
        over(g, magnitude(g, x), one_plus(g, magnitude(g, exponent))))                             \
    ROW(LAM_FN_MAXIMUM, "maximum", 2, 1, 0, "the larger of a and b, or NaN if either is",          \
        NONE, NONE, NONE)                                                                          \
    ROW(LAM_FN_MINIMUM, "minimum", 2, 1, 0, "the smaller of a and b, or NaN if either is",         \
        NONE, NONE, NONE)                                                                          \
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
    ROW(LAM_FN_MUL_NO_NAN, "mul_no_nan", 2, 1, LAM_FN_IS_INTERNAL,                                 \
        "a * b; but 0 where b is, even if a is not finite", other, NONE, NONE)                     \
                                                                                                   \
    ROW(LAM_FN_WHERE, "where", 3, 1, 0, "a where the condition holds, and else b",                 \
        NONE, NONE, NONE)                                                                          \
                                                                                                   \
    /* Regions have these, but no graph does. */                                                   \
    ROW(LAM_FN_COPY, "copy", 1, 1, LAM_FN_IS_INTERNAL, "x", NONE, NONE, NONE)                      \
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
