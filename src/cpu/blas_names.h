/* The bundled OpenBLAS puts a prefix on its names, which keeps it apart from any other BLAS in the
 * process. Every routine that Lamina calls is listed here. */
#ifndef LAM_CPU_BLAS_NAMES_H
#define LAM_CPU_BLAS_NAMES_H

#if defined(LAM_BLAS_BUNDLED)
#define openblas_get_config scipy_openblas_get_config
#define openblas_get_corename scipy_openblas_get_corename
#define openblas_get_parallel scipy_openblas_get_parallel
#define openblas_get_num_threads scipy_openblas_get_num_threads
#define openblas_set_num_threads scipy_openblas_set_num_threads

#define cblas_sdot scipy_cblas_sdot
#define cblas_ddot scipy_cblas_ddot
#define cblas_cdotc_sub scipy_cblas_cdotc_sub
#define cblas_zdotc_sub scipy_cblas_zdotc_sub
#define cblas_cdotu_sub scipy_cblas_cdotu_sub
#define cblas_zdotu_sub scipy_cblas_zdotu_sub
#define cblas_sgemv scipy_cblas_sgemv
#define cblas_dgemv scipy_cblas_dgemv
#define cblas_cgemv scipy_cblas_cgemv
#define cblas_zgemv scipy_cblas_zgemv
#define cblas_sgemm scipy_cblas_sgemm
#define cblas_dgemm scipy_cblas_dgemm
#define cblas_cgemm scipy_cblas_cgemm
#define cblas_zgemm scipy_cblas_zgemm

#define strmm_ scipy_strmm_
#define dtrmm_ scipy_dtrmm_
#define strsm_ scipy_strsm_
#define dtrsm_ scipy_dtrsm_
#define sgemm_ scipy_sgemm_
#define dgemm_ scipy_dgemm_
#define ssyrk_ scipy_ssyrk_
#define dsyrk_ scipy_dsyrk_
#define slacpy_ scipy_slacpy_
#define dlacpy_ scipy_dlacpy_
#define spotrf_ scipy_spotrf_
#define dpotrf_ scipy_dpotrf_
#define sgetrf_ scipy_sgetrf_
#define dgetrf_ scipy_dgetrf_
#define sgeqrf_ scipy_sgeqrf_
#define dgeqrf_ scipy_dgeqrf_
#define sorgqr_ scipy_sorgqr_
#define dorgqr_ scipy_dorgqr_
#define sgeqrt_ scipy_sgeqrt_
#define dgeqrt_ scipy_dgeqrt_
#define slarfb_ scipy_slarfb_
#define dlarfb_ scipy_dlarfb_
#define slaset_ scipy_slaset_
#define dlaset_ scipy_dlaset_
#define ssyevd_ scipy_ssyevd_
#define dsyevd_ scipy_dsyevd_
#define sgesdd_ scipy_sgesdd_
#define dgesdd_ scipy_dgesdd_

#define ctrsm_ scipy_ctrsm_
#define ztrsm_ scipy_ztrsm_
#define cgemm_ scipy_cgemm_
#define zgemm_ scipy_zgemm_
#define cherk_ scipy_cherk_
#define zherk_ scipy_zherk_
#define clacpy_ scipy_clacpy_
#define zlacpy_ scipy_zlacpy_
#define cpotrf_ scipy_cpotrf_
#define zpotrf_ scipy_zpotrf_
#define cgetrf_ scipy_cgetrf_
#define zgetrf_ scipy_zgetrf_
#define cgeqrf_ scipy_cgeqrf_
#define zgeqrf_ scipy_zgeqrf_
#define cungqr_ scipy_cungqr_
#define zungqr_ scipy_zungqr_
#define cheevd_ scipy_cheevd_
#define zheevd_ scipy_zheevd_
#define cgesdd_ scipy_cgesdd_
#define zgesdd_ scipy_zgesdd_
#endif

#endif
