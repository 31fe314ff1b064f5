/* The Fortran interface, which OpenBLAS and MKL both export. Each text has a hidden length. */
#ifndef LAM_CPU_REGION_FORTRAN_H
#define LAM_CPU_REGION_FORTRAN_H

#include "cpu/blas_names.h"
#include "cpu/cpu.h"
#include "cpu/region/lapack.h"

typedef const int *number;
typedef const char *text;
typedef void triangle_routine(text side, text uplo, text trans, text diag, number m, number n,
                              const void *alpha, const void *a, number lda, void *b, number ldb,
                              size_t, size_t, size_t, size_t);
typedef void gemm_routine(text transa, text transb, number m, number n, number k, const void *alpha,
                          const void *a, number lda, const void *b, number ldb, const void *beta,
                          void *c, number ldc, size_t, size_t);
typedef void syrk_routine(text uplo, text trans, number n, number k, const void *alpha,
                          const void *a, number lda, const void *beta, void *c, number ldc, size_t,
                          size_t);
typedef void lacpy_routine(text uplo, number m, number n, const void *a, number lda, void *b,
                           number ldb, size_t);
typedef void potrf_routine(text uplo, number n, void *a, number lda, int *info, size_t);
typedef void getrf_routine(number m, number n, void *a, number lda, int *pivots, int *info);
typedef void geqrf_routine(number m, number n, void *a, number lda, void *tau, void *work,
                           number lwork, int *info);
typedef void orgqr_routine(number m, number n, number k, void *a, number lda, const void *tau,
                           void *work, number lwork, int *info);
typedef void geqrt_routine(number m, number n, number nb, void *a, number lda, void *t, number ldt,
                           void *work, int *info);
typedef void larfb_routine(text side, text trans, text direct, text storev, number m, number n,
                           number k, const void *v, number ldv, const void *t, number ldt, void *c,
                           number ldc, void *work, number ldwork, size_t, size_t, size_t, size_t);
typedef void laset_routine(text uplo, number m, number n, const void *off_diagonal,
                           const void *diagonal, void *a, number lda, size_t);
typedef void syevd_routine(text jobz, text uplo, number n, void *a, number lda, void *w, void *work,
                           number lwork, int *iwork, number liwork, int *info, size_t, size_t);
typedef void gesdd_routine(text jobz, number m, number n, void *a, number lda, void *s, void *u,
                           number ldu, void *vt, number ldvt, void *work, number lwork, int *iwork,
                           int *info, size_t);

/* The same two for complex matrices, which take a workspace of reals too. */
typedef void heevd_routine(text jobz, text uplo, number n, void *a, number lda, void *w, void *work,
                           number lwork, void *rwork, number lrwork, int *iwork, number liwork,
                           int *info, size_t, size_t);
typedef void complex_gesdd_routine(text jobz, number m, number n, void *a, number lda, void *s,
                                   void *u, number ldu, void *vt, number ldvt, void *work,
                                   number lwork, void *rwork, int *iwork, int *info, size_t);

extern triangle_routine strmm_, dtrmm_, strsm_, dtrsm_, ctrsm_, ztrsm_;
extern gemm_routine sgemm_, dgemm_, cgemm_, zgemm_;
extern syrk_routine ssyrk_, dsyrk_, cherk_, zherk_;
extern lacpy_routine slacpy_, dlacpy_, clacpy_, zlacpy_;
extern potrf_routine spotrf_, dpotrf_, cpotrf_, zpotrf_;
extern getrf_routine sgetrf_, dgetrf_, cgetrf_, zgetrf_;
extern geqrf_routine sgeqrf_, dgeqrf_, cgeqrf_, zgeqrf_;
extern orgqr_routine sorgqr_, dorgqr_, cungqr_, zungqr_;
extern geqrt_routine sgeqrt_, dgeqrt_;
extern larfb_routine slarfb_, dlarfb_;
extern laset_routine slaset_, dlaset_;
extern syevd_routine ssyevd_, dsyevd_;
extern gesdd_routine sgesdd_, dgesdd_;
extern heevd_routine cheevd_, zheevd_;
extern complex_gesdd_routine cgesdd_, zgesdd_;

#define REAL_ROUTINE(r, name) ((r)->is_double ? d##name##_ : s##name##_)
#define COMPLEX_ROUTINE(r, name) ((r)->is_double ? z##name##_ : c##name##_)
#define EITHER_ROUTINE(r, real, complex)                                                           \
    ((r)->is_complex ? COMPLEX_ROUTINE(r, complex) : REAL_ROUTINE(r, real))
#define ROUTINE(r, name) EITHER_ROUTINE(r, name, name)

#define CALL_REAL(r, name, ...) CALL_ROUTINE(REAL_ROUTINE(r, name), __VA_ARGS__)
#define CALL_COMPLEX(r, name, ...) CALL_ROUTINE(COMPLEX_ROUTINE(r, name), __VA_ARGS__)
#define CALL_EITHER(r, real, complex, ...)                                                         \
    CALL_ROUTINE(EITHER_ROUTINE(r, real, complex), __VA_ARGS__)
#define CALL(r, name, ...) CALL_ROUTINE(ROUTINE(r, name), __VA_ARGS__)
#define CALL_ROUTINE(routine, ...)                                                                 \
    do {                                                                                           \
        const bool begun = lam_blas_begin_call();                                                  \
        (routine)(__VA_ARGS__);                                                                    \
        lam_blas_end_call(begun);                                                                  \
    } while (0)

/* -1, 0 or 1, in the routine's precision: as a real, and as a complex number. */
static inline const void *constant_of(const lam_routine *r, int value)
{
    static const float single[][2] = {{-1}, {0}, {1}};
    static const double twice[][2] = {{-1}, {0}, {1}};
    return r->is_double ? (const void *)twice[value + 1] : single[value + 1];
}

#endif
