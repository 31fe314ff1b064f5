/* Batched factorizations and solves.
 *
 * - The last two axes are the matrix. "..." stands for batch axes, which broadcast.
 * - They compute in float32 or float64, as the inputs promote; integers and bool count as float64.
 * - They take complex64 and complex128 too. Then "symmetric" means Hermitian, "orthogonal" means
 *   unitary, and a factorization's transposes are conjugated; LAM_TRANSPOSE does not conjugate.
 *   Eigenvalues, singular values and the logarithm of a determinant's magnitude are real.
 * - Of a triangular or symmetric input only one triangle is used: the lower, or under LAM_UPPER
 *   the upper. The other may hold anything.
 * - A matrix that fails gives NaN throughout its own results, and leaves the others as they would
 *   be. The call still returns LAM_OK, unless flags has LAM_CHECK. `info`, an int32 tensor of the
 *   results' batch shape or NULL, gets 0 for each matrix that succeeded and a code otherwise.
 * - NaN or Inf in a right-hand side is no failure: it passes into the solution.
 * - Outputs must not overlap one another. */
#ifndef LAMINA_LINALG_H
#define LAMINA_LINALG_H

#include "lamina/context.h"

/* Info codes. A function says what its positive ones mean. */
#define LAM_INFO_NOT_FINITE (-1) /* the part that is read holds a NaN or an infinity */
#define LAM_INFO_NOT_CONVERGED (-2)
#define LAM_INFO_NOT_SYMMETRIC (-3)
#define LAM_INFO_OUT_OF_DOMAIN (-4) /* an eigenvalue, for a function of the matrix */

/* Cholesky factor: a = l l^T, or a = l^T l under LAM_UPPER, with zeros in the other triangle.
 *
 * a, l   [..., n, n]
 * info   k if the k-th pivot (from 1) is the first that is not positive and finite.
 * flags  LAM_UPPER. */
LAM_API lam_status lam_potrf(lam_context *ctx, const lam_tensor *a, const lam_tensor *l,
                             const lam_tensor *info, lam_flags flags);

/* The inverse of a, with both triangles filled, given the factor l that lam_potrf made of a.
 *
 * l, inverse  [..., n, n]
 * info        As for lam_trsm.
 * flags       LAM_UPPER. */
LAM_API lam_status lam_potri(lam_context *ctx, const lam_tensor *l, const lam_tensor *inverse,
                             const lam_tensor *info, lam_flags flags);

/* Solves a x = b, given the factor l that lam_potrf made of a.
 *
 * l      [..., n, n]
 * b, x   [..., n, r]; or b is exactly [n], and x is [..., n].
 * info   As for lam_trsm.
 * flags  LAM_UPPER. */
LAM_API lam_status lam_cho_solve(lam_context *ctx, const lam_tensor *l, const lam_tensor *b,
                                 const lam_tensor *x, const lam_tensor *info, lam_flags flags);

/* Triangular solve: op(a) x = alpha * b, or x op(a) = alpha * b under LAM_RIGHT_SIDE.
 *
 * a      [..., m, m], or [..., n, n] under LAM_RIGHT_SIDE
 * b, x   [..., m, n]
 * info   k if the k-th diagonal entry (from 1) is the first zero.
 * flags  LAM_TRANSPOSE_A, LAM_UPPER, LAM_RIGHT_SIDE, LAM_UNIT_DIAGONAL. */
LAM_API lam_status lam_trsm(lam_context *ctx, double alpha, const lam_tensor *a,
                            const lam_tensor *b, const lam_tensor *x, const lam_tensor *info,
                            lam_flags flags);

/* Triangular product: alpha * op(a) b, or alpha * b op(a) under LAM_RIGHT_SIDE. Shapes are as for
 * lam_trsm.
 *
 * flags  LAM_TRANSPOSE_A, LAM_UPPER, LAM_RIGHT_SIDE. */
LAM_API lam_status lam_trmm(lam_context *ctx, double alpha, const lam_tensor *a,
                            const lam_tensor *b, const lam_tensor *out, lam_flags flags);

/* alpha * a a^T, or alpha * a^T a under LAM_TRANSPOSE_A, with both triangles filled. */
LAM_API lam_status lam_syrk(lam_context *ctx, double alpha, const lam_tensor *a,
                            const lam_tensor *out, lam_flags flags);

/* The sum of the logarithms of the diagonal: [..., n, n] gives [...]. A zero entry gives -Inf and
 * a negative one NaN; neither is a failure. */
LAM_API lam_status lam_sumlogdiag(lam_context *ctx, const lam_tensor *a, const lam_tensor *out,
                                  lam_flags flags);

/* Solves a x = b, by LU factorization with partial pivoting. Shapes are as for lam_cho_solve.
 *
 * info   k if the k-th pivot (from 1) is the first that is exactly zero. */
LAM_API lam_status lam_solve(lam_context *ctx, const lam_tensor *a, const lam_tensor *b,
                             const lam_tensor *x, const lam_tensor *info, lam_flags flags);

/* The inverse of an [..., n, n] a. `info` is as for lam_solve. */
LAM_API lam_status lam_inverse(lam_context *ctx, const lam_tensor *a, const lam_tensor *inverse,
                               const lam_tensor *info, lam_flags flags);

/* The determinant: [..., n, n] gives [...]. No matrix fails; one that is not finite gives NaN. */
LAM_API lam_status lam_det(lam_context *ctx, const lam_tensor *a, const lam_tensor *det,
                           lam_flags flags);

/* The determinant's sign, and the logarithm of its magnitude: 0 and -Inf at a zero pivot. */
LAM_API lam_status lam_slogdet(lam_context *ctx, const lam_tensor *a, const lam_tensor *sign,
                               const lam_tensor *logarithm, lam_flags flags);

/* a = q r, where q has orthonormal columns and r is upper triangular, with no negative diagonal.
 *
 * a      [..., m, n]
 * q, r   [..., m, k] and [..., k, n], where k is min(m, n), or m under LAM_FULL. q may be NULL.
 * flags  LAM_FULL, if there is a q. */
LAM_API lam_status lam_qr(lam_context *ctx, const lam_tensor *a, const lam_tensor *q,
                          const lam_tensor *r, const lam_tensor *info, lam_flags flags);

/* a = l q, where q has orthonormal rows and l is lower triangular, with no negative diagonal.
 *
 * a, q   [..., m, n], with m <= n
 * l      [..., m, m] */
LAM_API lam_status lam_gelqf(lam_context *ctx, const lam_tensor *a, const lam_tensor *q,
                             const lam_tensor *l, const lam_tensor *info, lam_flags flags);

/* a = v diag(w) v^T, for a symmetric a. w ascends. The first of the largest entries of each column
 * of v is positive.
 *
 * a, v   [..., n, n]; v may be NULL
 * w      [..., n]
 * flags  LAM_UPPER. */
LAM_API lam_status lam_eigh(lam_context *ctx, const lam_tensor *a, const lam_tensor *w,
                            const lam_tensor *v, const lam_tensor *info, lam_flags flags);

/* lam_eigh of the lower triangle, with u = v^T. */
LAM_API lam_status lam_syevd(lam_context *ctx, const lam_tensor *a, const lam_tensor *u,
                             const lam_tensor *w, const lam_tensor *info, lam_flags flags);

/* Functions of a symmetric [..., n, n] a, through its eigenvalues. Both triangles are read, and
 * must agree to rounding, or so nearly that the result changes by under 16 sqrt(eps). lam_sqrtm
 * takes as 0 a negative eigenvalue within 16 sqrt(n) eps of the largest, unless it is far beyond
 * the rounding of its own, smaller, rows; lam_logm needs positive ones; lam_expm must not overflow.
 */
LAM_API lam_status lam_sqrtm(lam_context *ctx, const lam_tensor *a, const lam_tensor *out,
                             const lam_tensor *info, lam_flags flags);
LAM_API lam_status lam_logm(lam_context *ctx, const lam_tensor *a, const lam_tensor *out,
                            const lam_tensor *info, lam_flags flags);
LAM_API lam_status lam_expm(lam_context *ctx, const lam_tensor *a, const lam_tensor *out,
                            const lam_tensor *info, lam_flags flags);

/* a = u diag(s) vh. s descends. The first of the largest entries of each column of u is positive.
 *
 * a      [..., m, n]
 * s      [..., k], where k is min(m, n)
 * u, vh  [..., m, k] and [..., k, n], or square under LAM_FULL. Both may be NULL.
 * flags  LAM_FULL, if there are u and vh. */
LAM_API lam_status lam_svd(lam_context *ctx, const lam_tensor *a, const lam_tensor *u,
                           const lam_tensor *s, const lam_tensor *vh, const lam_tensor *info,
                           lam_flags flags);

/* The polar decomposition a = u p: u is the nearest matrix with orthonormal columns or rows, and p
 * is symmetric and positive semidefinite.
 *
 * a, u   [..., m, n]
 * p      [..., n, n]; or [..., m, m] under LAM_RIGHT_SIDE, which puts u on the right: a = p u.
 * flags  LAM_RIGHT_SIDE. */
LAM_API lam_status lam_polar(lam_context *ctx, const lam_tensor *a, const lam_tensor *u,
                             const lam_tensor *p, const lam_tensor *info, lam_flags flags);

/* The pseudo-inverse: [..., m, n] gives [..., n, m]. Singular values up to rcond times the largest
 * count as zero. A negative rcond means 1e-15. float32 is computed in float64, and there the
 * default is at least lam_lstsq's. */
LAM_API lam_status lam_pinv(lam_context *ctx, double rcond, const lam_tensor *a,
                            const lam_tensor *out, const lam_tensor *info, lam_flags flags);

/* The least x that minimises |a x - b|. rcond is as for lam_pinv, but a negative one means
 * 2^-52 max(m, n).
 *
 * a          [..., m, n]
 * b, x       [..., m, r] and [..., n, r]; or b is exactly [m], x is [..., n], and r is 1.
 * residuals  [..., r]: the sum of squares of each column of a x - b.
 * rank       [...] int32; 0 for a matrix that failed.
 * s          [..., min(m, n)]: the singular values. */
LAM_API lam_status lam_lstsq(lam_context *ctx, double rcond, const lam_tensor *a,
                             const lam_tensor *b, const lam_tensor *x, const lam_tensor *residuals,
                             const lam_tensor *rank, const lam_tensor *s, const lam_tensor *info,
                             lam_flags flags);

/* The diagonal on which column - row = offset: [..., n, n] gives [..., n - |offset|]; and the
 * reverse, with zeros elsewhere. */
LAM_API lam_status lam_extractdiag(lam_context *ctx, int64_t offset, const lam_tensor *a,
                                   const lam_tensor *out, lam_flags flags);
LAM_API lam_status lam_makediag(lam_context *ctx, int64_t offset, const lam_tensor *a,
                                const lam_tensor *out, lam_flags flags);

/* The triangle beyond that diagonal, itself included, row by row; and the reverse. At offset 0 it
 * is the lower triangle, or the upper under LAM_UPPER. */
LAM_API lam_status lam_extracttrian(lam_context *ctx, int64_t offset, const lam_tensor *a,
                                    const lam_tensor *out, lam_flags flags);
LAM_API lam_status lam_maketrian(lam_context *ctx, int64_t offset, const lam_tensor *a,
                                 const lam_tensor *out, lam_flags flags);

#endif
