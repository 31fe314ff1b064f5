/* cuBLAS and cuSOLVER, each opened on first use. cuSOLVER is large and seldom needed, so it is not
 * even loaded until then. */
#ifndef LAM_CUDA_LIBRARIES_H
#define LAM_CUDA_LIBRARIES_H

#include <cublas_v2.h>
#include <cusolverDn.h>

#include "cuda/runtime.h"

enum { LAM_BLAS_WORKSPACE_BYTES = 32 << 20 }; /* what cuBLAS asks for on Hopper */

/* The functions in use, each passed to X without its prefix. */
/* clang-format off */
#define LAM_SOLVER_PAIR(X, name) X(name) X(name##_bufferSize)
#define LAM_SOLVER_FAMILY(X, real, complex)                                                        \
    LAM_SOLVER_PAIR(X, S##real) LAM_SOLVER_PAIR(X, D##real)                                        \
    LAM_SOLVER_PAIR(X, C##complex) LAM_SOLVER_PAIR(X, Z##complex)
#define LAM_SOLVER_FUNCTIONS(X)                                                                    \
    X(Create) X(Destroy) X(SetStream) X(CreateGesvdjInfo) X(DestroyGesvdjInfo)                     \
    LAM_SOLVER_FAMILY(X, potrf, potrf) LAM_SOLVER_FAMILY(X, getrf, getrf)                          \
    LAM_SOLVER_FAMILY(X, geqrf, geqrf) LAM_SOLVER_FAMILY(X, orgqr, ungqr)                          \
    LAM_SOLVER_FAMILY(X, syevd, heevd) LAM_SOLVER_FAMILY(X, gesvd, gesvd)                          \
    LAM_SOLVER_FAMILY(X, gesvdj, gesvdj)
/* clang-format on */

typedef struct lam_solver {
    cusolverDnHandle_t handle;
    gesvdjInfo_t jacobi;
#define LAM_SOLVER_MEMBER(name) __typeof__(cusolverDn##name) *(name);
    LAM_SOLVER_FUNCTIONS(LAM_SOLVER_MEMBER)
} lam_solver;

/* These two enter by themselves. */
lam_status lam_cuda_open_blas(lam_cuda *cuda);
lam_status lam_cuda_open_solver(lam_cuda *cuda);

/* Points cuBLAS at the runtime's stream, and at LAM_BLAS_WORKSPACE_BYTES of memory. */
cublasStatus_t lam_cuda_aim_blas(lam_cuda *cuda, void *workspace);

lam_status lam_cuda_check_blas(lam_cuda *cuda, cublasStatus_t result);
lam_status lam_cuda_check_solver(lam_cuda *cuda, cusolverStatus_t result);

#endif
