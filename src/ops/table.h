/* The rows of the operation table, by family. */
#ifndef LAM_OPS_TABLE_H
#define LAM_OPS_TABLE_H

#include "core/arith.h"
#include "graph/graph.h"

/* matrix_products.c */
extern const lam_rules lam_op_matmul, lam_op_matvec, lam_op_vecdot, lam_op_gemm, lam_op_gemm2,
    lam_op_gemv, lam_op_ger, lam_op_dotu;
/* tensor_products.c */
extern const lam_rules lam_op_dot, lam_op_outer, lam_op_tensordot, lam_op_einsum,
    lam_op_einsum_labels;
/* triangular.c */
extern const lam_rules lam_op_potrf, lam_op_cholesky, lam_op_trsm, lam_op_solve_triangular,
    lam_op_cho_solve, lam_op_sumlogdiag;

/* For writing rows. Callers pass parameters by position, so a row's list may only grow. */
#define LAM_INPUTS(required, ...)                                                                  \
    .input_names = ((const char *const[]){__VA_ARGS__, NULL}), .min_inputs = (required),           \
    .max_inputs = LAM_COUNT(((const char *[]){__VA_ARGS__}))
#define LAM_MANY_INPUTS(name, most)                                                                \
    .input_names = ((const char *const[]){name, NULL}), .min_inputs = 1, .max_inputs = (most)
#define LAM_ALPHA "alpha", LAM_PARAM_REAL, {.real = 1}, "scales the product or the solution"
#define LAM_BETA "beta", LAM_PARAM_REAL, {.real = 1}, "scales the input that is added"
#define LAM_FLAG(name, preset, summary) name, LAM_PARAM_BOOL, {.integer = (preset)}, summary
#define LAM_PARAMS(array) .params = (array), .n_params = LAM_COUNT(array)

#endif
