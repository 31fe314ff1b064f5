/* Products. Each but lam_conv2d computes out = alpha * product + beta * out.
 *
 * - beta = 0 never reads out. No other zero is a shortcut: 0 * Inf is NaN.
 * - The product has the promoted dtype of its operands. float16 and bfloat16 are summed in float32
 *   and rounded once. Integers wrap, and bool uses and/or; for these, alpha and beta must be whole.
 * - out has exactly the product's shape, and any dtype that NumPy's same_kind casting allows.
 * - "..." stands for batch axes, which broadcast. Nothing is conjugated, except by lam_vecdot. */
#ifndef LAMINA_PRODUCTS_H
#define LAMINA_PRODUCTS_H

#include "lamina/context.h"

#define LAM_MAX_OPERANDS 4096
#define LAM_MAX_EQUATION_LENGTH 65536

/* numpy.dot: a's last axis against b's last but one, or its only one. A 0-d operand scales. */
LAM_API lam_status lam_dot(lam_context *ctx, double alpha, const lam_tensor *a, const lam_tensor *b,
                           double beta, const lam_tensor *out, lam_flags flags);

/* numpy.matmul: [..., m, k] and [..., k, n] give [..., m, n]. A 1-d a is a row and a 1-d b a
 * column, and the result lacks that axis. */
LAM_API lam_status lam_matmul(lam_context *ctx, double alpha, const lam_tensor *a,
                              const lam_tensor *b, double beta, const lam_tensor *out,
                              lam_flags flags);

/* numpy.matvec: [..., m, k] and [..., k] give [..., m]. */
LAM_API lam_status lam_matvec(lam_context *ctx, double alpha, const lam_tensor *a,
                              const lam_tensor *x, double beta, const lam_tensor *out,
                              lam_flags flags);

/* numpy.vecdot: [..., k] and [..., k] give [...]. As in NumPy, a complex x is conjugated. */
LAM_API lam_status lam_vecdot(lam_context *ctx, double alpha, const lam_tensor *x,
                              const lam_tensor *y, double beta, const lam_tensor *out,
                              lam_flags flags);

/* numpy.outer: x and y are flattened to m and n elements, and give [m, n]. */
LAM_API lam_status lam_outer(lam_context *ctx, double alpha, const lam_tensor *x,
                             const lam_tensor *y, double beta, const lam_tensor *out,
                             lam_flags flags);

/* numpy.tensordot: sums axes_a[i] of a against axes_b[i] of b, for i < n_axes; negative axes count
 * from the end. With both lists NULL, a's last n_axes against b's first. The result has a's other
 * axes, then b's. */
LAM_API lam_status lam_tensordot(lam_context *ctx, double alpha, const lam_tensor *a,
                                 const lam_tensor *b, int n_axes, const int64_t *axes_a,
                                 const int64_t *axes_b, double beta, const lam_tensor *out,
                                 lam_flags flags);

/* numpy.einsum, such as "...ij,...jk->...ik". Three or more operands are contracted in pairs, in
 * an order that Lamina chooses. */
LAM_API lam_status lam_einsum(lam_context *ctx, double alpha, const char *equation,
                              size_t n_operands, const lam_tensor *const *operands, double beta,
                              const lam_tensor *out, lam_flags flags);

/* lam_einsum with any integers as labels. `labels` has one for each axis of each operand, in
 * order, and `out_labels` one for each axis of out. */
LAM_API lam_status lam_einsum_labels(lam_context *ctx, double alpha, const int64_t *labels,
                                     const int64_t *out_labels, size_t n_operands,
                                     const lam_tensor *const *operands, double beta,
                                     const lam_tensor *out, lam_flags flags);

/* c = alpha * op(a) op(b) + beta * c, for [..., m, k], [..., k, n] and [..., m, n].
 * Integer a and b are multiplied in the dtype that they promote to together with c.
 * flags: LAM_TRANSPOSE_A, LAM_TRANSPOSE_B. */
LAM_API lam_status lam_gemm(lam_context *ctx, double alpha, const lam_tensor *a,
                            const lam_tensor *b, double beta, const lam_tensor *c, lam_flags flags);

/* y = alpha * op(a) x + beta * y, for [..., m, k], [..., k] and [..., m].
 * flags: LAM_TRANSPOSE_A. */
LAM_API lam_status lam_gemv(lam_context *ctx, double alpha, const lam_tensor *a,
                            const lam_tensor *x, double beta, const lam_tensor *y, lam_flags flags);

/* a = alpha * x y^T + beta * a, for [..., m], [..., n] and [..., m, n]. */
LAM_API lam_status lam_ger(lam_context *ctx, double alpha, const lam_tensor *x, const lam_tensor *y,
                           double beta, const lam_tensor *a, lam_flags flags);

/* The inner product x^T y, unconjugated as in BLAS's dotu: [..., k] and [..., k] give [...]. */
LAM_API lam_status lam_dotu(lam_context *ctx, double alpha, const lam_tensor *x,
                            const lam_tensor *y, double beta, const lam_tensor *out,
                            lam_flags flags);

/* out = bias + the cross-correlation of x with w, for each group of channels.
 *
 * x     [n, c, height, width]. Channels-last memory is a matter of strides, for out too.
 * w     [o, c / groups, filter height, filter width].
 * bias  [o], or NULL.
 * out   [n, o, h, w], where h = (height + 2 padding - dilation (filter height - 1) - 1) / stride
 * + 1.
 *
 * stride, padding and dilation are for the height and the width; NULL means 1, 0 and 1. */
LAM_API lam_status lam_conv2d(lam_context *ctx, const lam_tensor *x, const lam_tensor *w,
                              const lam_tensor *bias, const int64_t stride[2],
                              const int64_t padding[2], const int64_t dilation[2], int64_t groups,
                              const lam_tensor *out, lam_flags flags);

#endif
