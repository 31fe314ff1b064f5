/* A batched product of random matrices, to be checked and timed. */
#ifndef CLI_GEMM_TRIAL_H
#define CLI_GEMM_TRIAL_H

#include "report.h"

typedef struct gemm_problem {
    int64_t batch, m, n, k; /* all positive */
    lam_dtype dtype;        /* floating-point, real or complex */
    lam_device device;
} gemm_problem;

typedef struct gemm_trial {
    gemm_problem problem;
    lam_tensor host_a, host_b; /* for the check */
    lam_tensor a, b, c;        /* on the problem's device */
} gemm_trial;

/* The caller frees the trial, after a failure too. */
outcome gemm_trial_create(lam_context *ctx, gemm_problem problem, gemm_trial *trial);
void gemm_trial_free(lam_context *ctx, gemm_trial *trial);

/* Compares a sample of the product's entries with plain sums and then, if they agree, gives the
 * median time of one call. `transposes` holds LAM_TRANSPOSE_A and LAM_TRANSPOSE_B, or 0. */
outcome gemm_trial_run(lam_context *ctx, const gemm_trial *trial, lam_flags transposes,
                       double *seconds);

#endif
