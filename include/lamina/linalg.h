/* Batched factorizations and solves.
 *
 * - The last two axes are the matrix. "..." stands for batch axes, which broadcast.
 * - They compute in float32 or float64, as the inputs promote; integers and bool count as float64.
 * - Of a triangular or symmetric input only one triangle is used: the lower, or under LAM_UPPER
 *   the upper. The other may hold anything.
 * - A matrix that fails gives NaN throughout its own result, and leaves the others as they would
 *   be. The call still returns LAM_OK, unless flags has LAM_CHECK. `info`, an int32 tensor of the
 *   result's batch shape or NULL, gets 0 for each matrix that succeeded and a code otherwise. */
#ifndef LAMINA_LINALG_H
#define LAMINA_LINALG_H

#include "lamina/context.h"

/* An info code: the triangle holds a NaN or an infinity. */
#define LAM_INFO_NOT_FINITE (-1)

/* Cholesky factor: a = l l^T, or a = l^T l under LAM_UPPER, with zeros in the other triangle.
 *
 * a, l   [..., n, n]
 * info   k if the k-th pivot (from 1) is the first that is not positive and finite.
 * flags  LAM_UPPER, LAM_CHECK. */
LAM_API lam_status lam_potrf(lam_context *ctx, const lam_tensor *a, const lam_tensor *l,
                             const lam_tensor *info, lam_flags flags);

/* Triangular solve: op(a) x = alpha * b, or x op(a) = alpha * b under LAM_RIGHT_SIDE.
 *
 * a      [..., m, m], or [..., n, n] under LAM_RIGHT_SIDE
 * b, x   [..., m, n]. NaN or Inf in b is no failure: it passes into x.
 * info   LAM_INFO_NOT_FINITE; else k if the k-th diagonal entry (from 1) is the first zero.
 * flags  LAM_TRANSPOSE_A, LAM_UPPER, LAM_RIGHT_SIDE, LAM_UNIT_DIAGONAL, LAM_CHECK. */
LAM_API lam_status lam_trsm(lam_context *ctx, double alpha, const lam_tensor *a,
                            const lam_tensor *b, const lam_tensor *x, const lam_tensor *info,
                            lam_flags flags);

/* Solves a x = b, given the factor l that lam_potrf made of a.
 *
 * l      [..., n, n]
 * b, x   [..., n, r]; or b is exactly [n], and x is [..., n].
 * info   As for lam_trsm.
 * flags  LAM_UPPER, LAM_CHECK. */
LAM_API lam_status lam_cho_solve(lam_context *ctx, const lam_tensor *l, const lam_tensor *b,
                                 const lam_tensor *x, const lam_tensor *info, lam_flags flags);

/* The sum of the logarithms of the diagonal: [..., n, n] gives [...]. A zero entry gives -Inf and
 * a negative one NaN; neither is a failure. */
LAM_API lam_status lam_sumlogdiag(lam_context *ctx, const lam_tensor *a, const lam_tensor *out,
                                  lam_flags flags);

#endif
