/* The BLAS that the build found. Only a build with one compiles what includes this. */
#ifndef LAM_CPU_BLAS_LIBRARY_H
#define LAM_CPU_BLAS_LIBRARY_H

#if defined(LAM_BLAS_MKL)
#include <mkl.h>
#else
#include <cblas.h>
#endif

/* Calls to the library stand between these two, and use `threads` threads each. OpenBLAS has one
 * count for the whole process: overlapping callers share the smallest that any of them asked for,
 * and the last to leave restores the original. */
void lam_blas_enter(int threads);
void lam_blas_leave(void);

#endif
