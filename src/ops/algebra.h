/* Short names in which expansions and gradient rules are written, so that they read like their
 * formulas. All broadcast and promote. */
#ifndef LAM_OPS_ALGEBRA_H
#define LAM_OPS_ALGEBRA_H

#include <float.h>
#include <math.h>

#include "ops/primitives.h"
#include "ops/table.h"

/* A scalar with the dtype of `like`, or one that holds more. */
static inline lam_value number(lam_graph *g, lam_value like, double value)
{
    const lam_dtype dtype = lam_value_type(g, like)->dtype;
    return lam_node_fill(
        g, &(lam_type){.dtype = lam_is_half(dtype) && value != 0 ? LAM_FLOAT32 : dtype}, value);
}

/* Likewise, but real. */
static inline lam_value real_number(lam_graph *g, lam_value like, double value)
{
    const lam_dtype dtype = lam_real_dtype(lam_value_type(g, like)->dtype);
    return lam_has_planes(g, like) ? lam_node_fill(g, &(lam_type){.dtype = dtype}, value)
                                   : number(g, like, value);
}

static inline double epsilon_of(const lam_graph *g, lam_value x)
{
    return lam_real_dtype(lam_value_type(g, x)->dtype) == LAM_FLOAT64 ? DBL_EPSILON : FLT_EPSILON;
}

static inline lam_value apply(lam_graph *g, lam_function function, lam_value x)
{
    return lam_node_of(g, &lam_elementwise_ops[function], &x, 1, NULL);
}

static inline lam_value combine(lam_graph *g, lam_function function, lam_value a, lam_value b)
{
    return lam_node_of(g, &lam_elementwise_ops[function], (lam_value[]){a, b}, 2, NULL);
}

static inline lam_value where(lam_graph *g, lam_value condition, lam_value a, lam_value b)
{
    return lam_node_of(g, &lam_elementwise_ops[LAM_FN_WHERE], (lam_value[]){condition, a, b}, 3,
                       NULL);
}

/* Either may be LAM_NO_VALUE, for zero. */
static inline lam_value plus(lam_graph *g, lam_value a, lam_value b)
{
    return a == LAM_NO_VALUE ? b : b == LAM_NO_VALUE ? a : combine(g, LAM_FN_ADD, a, b);
}

static inline lam_value negated(lam_graph *g, lam_value x)
{
    return x == LAM_NO_VALUE ? x : apply(g, LAM_FN_NEGATIVE, x);
}

/* Either may be LAM_NO_VALUE, for zero. */
static inline lam_value minus(lam_graph *g, lam_value a, lam_value b)
{
    if (a == LAM_NO_VALUE || b == LAM_NO_VALUE) return plus(g, a, negated(g, b));
    return combine(g, LAM_FN_SUBTRACT, a, b);
}

/* Either may be LAM_NO_VALUE, for zero. */
static inline lam_value times(lam_graph *g, lam_value a, lam_value b)
{
    if (a == LAM_NO_VALUE || b == LAM_NO_VALUE) return LAM_NO_VALUE;
    return combine(g, LAM_FN_MULTIPLY, a, b);
}

static inline lam_value scaled(lam_graph *g, double factor, lam_value x)
{
    return factor == 1 || x == LAM_NO_VALUE ? x : times(g, number(g, x, factor), x);
}

static inline lam_value one_plus(lam_graph *g, lam_value x)
{
    return plus(g, number(g, x, 1), x);
}

static inline lam_value one_minus(lam_graph *g, lam_value x)
{
    return minus(g, number(g, x, 1), x);
}

static inline lam_value over(lam_graph *g, lam_value a, lam_value b)
{
    return combine(g, LAM_FN_DIVIDE, a, b);
}

static inline lam_value reciprocal(lam_graph *g, lam_value x)
{
    return over(g, number(g, x, 1), x);
}

static inline lam_value magnitude(lam_graph *g, lam_value x)
{
    return x == LAM_NO_VALUE ? x : apply(g, LAM_FN_ABS, x);
}

/* |x|^2 */
static inline lam_value squared_magnitude(lam_graph *g, lam_value x)
{
    if (!lam_has_planes(g, x)) return times(g, x, x);
    const lam_planes z = lam_planes_of(g, x);
    const lam_value first = times(g, z.re, z.re), sum = plus(g, first, times(g, z.im, z.im));
    return sum == LAM_NO_VALUE ? lam_node_real(g, x) : sum;
}

static inline lam_value is_finite(lam_graph *g, lam_value x)
{
    if (lam_has_planes(g, x)) return apply(g, LAM_FN_ISFINITE, x);
    return combine(g, LAM_FN_LESS, magnitude(g, x), number(g, x, INFINITY));
}

/* x, with no gradient. */
static inline lam_value stop_gradient(lam_graph *g, lam_value x)
{
    return lam_node_of(g, &lam_op_stop_gradient, &x, 1, NULL);
}

/* x times a factor; but 0 where the factor is, even if x is not finite. Either may be LAM_NO_VALUE.
 */
static inline lam_value mul_no_nan(lam_graph *g, lam_value x, lam_value factor)
{
    if (x == LAM_NO_VALUE || factor == LAM_NO_VALUE) return LAM_NO_VALUE;
    return combine(g, LAM_FN_MUL_NO_NAN, x, factor);
}

/* ---- Of batches of matrices and vectors. Each gives LAM_NO_VALUE for LAM_NO_VALUE. ---- */

static inline lam_value transposed(lam_graph *g, lam_value x)
{
    return lam_node_transpose(g, x, x != LAM_NO_VALUE);
}

/* The conjugate transpose. */
static inline lam_value adjoint(lam_graph *g, lam_value x)
{
    return transposed(g, lam_node_conj(g, x));
}

static inline lam_value adjoint_if(lam_graph *g, lam_value x, bool when)
{
    return when ? adjoint(g, x) : x;
}

static inline lam_value as_column(lam_graph *g, lam_value x)
{
    return x == LAM_NO_VALUE ? x : lam_node_new_axis(g, x, -1);
}

static inline lam_value as_row(lam_graph *g, lam_value x)
{
    return x == LAM_NO_VALUE ? x : lam_node_new_axis(g, x, -2);
}

/* One number for each matrix, ready to scale it. */
static inline lam_value as_matrix(lam_graph *g, lam_value x)
{
    return as_column(g, as_column(g, x));
}

static inline lam_value product(lam_graph *g, lam_value a, lam_value b)
{
    if (a == LAM_NO_VALUE || b == LAM_NO_VALUE) return LAM_NO_VALUE;
    return lam_node_of(g, &lam_op_matmul, (lam_value[]){a, b}, 2, &(lam_attr){.scalar = {1, 0}});
}

/* (x + x^H) / 2 and (x - x^H) / 2. */
static inline lam_value symmetric_part(lam_graph *g, lam_value x)
{
    return scaled(g, 0.5, plus(g, x, adjoint(g, x)));
}

static inline lam_value skew_part(lam_graph *g, lam_value x)
{
    return scaled(g, 0.5, minus(g, x, adjoint(g, x)));
}

/* The matrix of x_j - x_i, for a vector x. */
static inline lam_value gaps_between(lam_graph *g, lam_value x)
{
    return minus(g, as_row(g, x), as_column(g, x));
}

static inline lam_value sums_between(lam_graph *g, lam_value x)
{
    return plus(g, as_row(g, x), as_column(g, x));
}

static inline lam_value diagonal_matrix(lam_graph *g, lam_value x)
{
    return x == LAM_NO_VALUE ? x : lam_node_of(g, &lam_op_makediag, &x, 1, &(lam_attr){0});
}

/* masks.c. The vector 0, 1, 2 and so on. */
lam_value lam_node_positions(lam_graph *g, int64_t count, lam_dtype dtype);

/* Whether `comparison` holds between an entry's column - row and `offset`, for the entries
 * of the last two axes of `like`. */
lam_value lam_node_mask(lam_graph *g, lam_value like, lam_function comparison, int64_t offset);

static inline lam_value triangle_of(lam_graph *g, lam_value x, bool lower, bool with_diagonal)
{
    const lam_attr offset = {with_diagonal ? 0 : lower ? -1 : 1};
    return lam_node_of(g, lower ? &lam_op_tril : &lam_op_triu, &x, 1, &offset);
}

static inline lam_value off_diagonal(lam_graph *g, lam_value x)
{
    return where(g, lam_node_mask(g, x, LAM_FN_EQUAL, 0), number(g, x, 0), x);
}

/* The Hermitian matrix that has its lower triangle. */
static inline lam_value mirrored(lam_graph *g, lam_value x)
{
    if (x == LAM_NO_VALUE) return x;
    const lam_value re = lam_node_real(g, x);
    const lam_value symmetric =
        where(g, lam_node_mask(g, x, LAM_FN_LESS_EQUAL, 0), re, transposed(g, re));
    if (!lam_has_planes(g, x)) return symmetric;
    const lam_value below = triangle_of(g, lam_node_imag(g, x), true, false);
    return lam_node_complex(g, symmetric, minus(g, below, transposed(g, below)));
}

/* A reduction's row, over the last `count` axes, which are kept with extent 1. */
static inline lam_value reduced(lam_graph *g, const lam_rules *op, lam_value x, size_t count)
{
    static const int64_t last_axes[] = {-1, -2};
    return lam_node_of(g, op, &x, 1, (lam_attr[]){{.list = {last_axes, count}}, {true}});
}

/* Which side a triangular matrix t acts on, and how it is read. */
enum { ON_LEFT = 0, ON_RIGHT = 1, TRANSPOSED = 2, UPPER = 4, UNIT = 8, CONJUGATED = 16 };
enum { ADJOINT = TRANSPOSED | CONJUGATED };

/* trsm or trmm. */
static inline lam_value with_triangle(lam_graph *g, const lam_rules *op, lam_value t, lam_value b,
                                      unsigned how)
{
    const lam_attr attrs[] = {{.scalar = {1, 0}},
                              {(how & TRANSPOSED) != 0},
                              {(how & ON_RIGHT) != 0},
                              {!(how & UPPER)},
                              {(how & UNIT) != 0}};
    if (how & CONJUGATED) t = lam_node_conj(g, t);
    return b == LAM_NO_VALUE ? b : lam_node_of(g, op, (lam_value[]){t, b}, 2, attrs);
}

#endif
