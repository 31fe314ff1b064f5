/* The rows of the operation table, by family. Every row has a name of its own, internal ones too.
 *
 * A synonym, such as cholesky for potrf, has only its name, its parameters and its shapes, and
 * expands to the other row. So gradients and passes see one row, while a node's origin keeps the
 * name that the user called. */
#ifndef LAM_OPS_TABLE_H
#define LAM_OPS_TABLE_H

#include "core/arith.h"
#include "graph/schema.h"
#include "kernel_ir/opcodes.h"
#include "ops/batch_rules.h"

/* matrix_products.c */
extern const lam_rules lam_op_matmul, lam_op_matvec, lam_op_vecdot, lam_op_gemm, lam_op_gemm2,
    lam_op_gemv, lam_op_ger, lam_op_dotu;
/* tensor_products.c */
extern const lam_rules lam_op_dot, lam_op_outer, lam_op_tensordot, lam_op_einsum,
    lam_op_einsum_labels;
/* cross.c */
extern const lam_rules lam_op_cross;
/* convolution.c */
extern const lam_rules lam_op_conv2d;
/* cholesky.c */
extern const lam_rules lam_op_potrf, lam_op_cholesky, lam_op_potri, lam_op_cho_solve;
/* triangular.c */
extern const lam_rules lam_op_trmm, lam_op_trsm, lam_op_solve_triangular, lam_op_sumlogdiag,
    lam_op_syrk;
/* lu.c */
extern const lam_rules lam_op_solve, lam_op_inv, lam_op_inverse, lam_op_det, lam_op_slogdet;
extern const lam_rules lam_op_lu_with_order, lam_op_householder_qr;
/* qr.c */
extern const lam_rules lam_op_qr, lam_op_qr_r, lam_op_gelqf;
/* symmetric.c */
extern const lam_rules lam_op_eigh, lam_op_eigvalsh, lam_op_eigh_symmetric, lam_op_syevd,
    lam_op_sqrtm, lam_op_logm, lam_op_expm;
/* singular.c */
extern const lam_rules lam_op_svd, lam_op_svdvals;
/* spectral/polar.c */
extern const lam_rules lam_op_polar;
/* least_squares.c */
extern const lam_rules lam_op_pinv, lam_op_lstsq;
/* invariants.c */
extern const lam_rules lam_op_trace, lam_op_matrix_rank;
/* matrix_power.c */
extern const lam_rules lam_op_matrix_power;
/* packing.c */
extern const lam_rules lam_op_extractdiag, lam_op_makediag, lam_op_extracttrian, lam_op_maketrian;
/* elementwise.c, by lam_function. */
extern const lam_rules lam_elementwise_ops[LAM_FUNCTIONS];
/* The float that integers and bool are computed in: the narrowest that holds each input. */
lam_dtype lam_float_for_inputs(const struct lam_relation *r);
/* compositions.c */
extern const lam_rules lam_op_positive, lam_op_square, lam_op_reciprocal, lam_op_pow, lam_op_round,
    lam_op_clip, lam_op_copysign, lam_op_nextafter, lam_op_real, lam_op_imag, lam_op_conj,
    lam_op_angle, lam_op_complex;
/* sums.c */
extern const lam_rules lam_op_sum, lam_op_count_nonzero, lam_op_all, lam_op_any, lam_op_mean,
    lam_op_var, lam_op_std, lam_op_logsumexp, lam_op_softmax;
/* extremes.c */
extern const lam_rules lam_op_max, lam_op_min, lam_op_argmax, lam_op_argmin;
/* cumulative.c */
extern const lam_rules lam_op_cumulative_sum, lam_op_cumulative_prod, lam_op_prod, lam_op_diff;
/* sorting.c */
extern const lam_rules lam_op_sort, lam_op_argsort;
/* searching.c */
extern const lam_rules lam_op_searchsorted, lam_op_isin;
/* norms.c */
extern const lam_rules lam_op_vector_norm, lam_op_matrix_norm;
/* arranging.c */
extern const lam_rules lam_op_reshape, lam_op_broadcast_to, lam_op_transpose, lam_op_swapaxes,
    lam_op_moveaxis, lam_op_matrix_transpose, lam_op_expand_dims, lam_op_squeeze;
/* reordering.c */
extern const lam_rules lam_op_flip, lam_op_roll;
/* repeating.c */
extern const lam_rules lam_op_tile, lam_op_repeat, lam_op_kron;
/* indexing.c */
extern const lam_rules lam_op_slice, lam_op_select, lam_op_diagonal;
/* slice_set.c */
extern const lam_rules lam_op_slice_set;
/* joining.c */
extern const lam_rules lam_op_concatenate, lam_op_stack;
/* take.c */
extern const lam_rules lam_op_take, lam_op_take_along_axis;
/* index_arrays.c */
extern const lam_rules lam_op_index, lam_op_index_set, lam_op_index_add, lam_op_index_min,
    lam_op_index_max;
/* masks.c */
extern const lam_rules lam_op_tril, lam_op_triu, lam_op_eye, lam_op_arange, lam_op_zeros_like;
/* cast.c */
extern const lam_rules lam_op_astype;
/* Fails the graph if no dtype has that name. */
lam_dtype lam_read_dtype(lam_graph *g, const char *name);
/* transfer.c */
extern const lam_rules lam_op_to_device, lam_op_to_host;
/* identity.c. The attribute of expect is a lam_type. */
extern const lam_rules lam_op_stop_gradient, lam_op_general_matrix, lam_op_expect;
/* The result has the type of the first input. */
void lam_relate_same(struct lam_relation *r);
/* The rules of a marker, whose results are its first inputs. */
lam_status lam_infer_marker(lam_graph *g, const lam_node *node, lam_type *results);
void lam_expand_marker(lam_graph *g, const lam_node *node, lam_value *results);
bool lam_always_flat(const lam_node *node);
#define LAM_MARKER(gradient_, tangent_)                                                            \
    .infer = lam_infer_marker, .expand = lam_expand_marker, .gradient = (gradient_),               \
    .tangent = (tangent_), .is_marker = true

/* For writing rows. Callers pass parameters by position, so a row's list may only grow. */
#define LAM_INPUTS(required, ...)                                                                  \
    .input_names = ((const char *const[]){__VA_ARGS__, NULL}), .min_inputs = (required),           \
    .max_inputs = LAM_COUNT(((const char *[]){__VA_ARGS__}))
#define LAM_NO_INPUTS .input_names = ((const char *const[]){NULL})
#define LAM_MANY_INPUTS(name, most)                                                                \
    .input_names = ((const char *const[]){name, NULL}), .min_inputs = 1, .max_inputs = (most)
#define LAM_ALPHA "alpha", LAM_PARAM_REAL, {.real = 1}, "scales the product or the solution"
#define LAM_BETA "beta", LAM_PARAM_REAL, {.real = 1}, "scales the input that is added"
#define LAM_FLAG(name, preset, summary) name, LAM_PARAM_BOOL, {.integer = (preset)}, summary
#define LAM_AXIS(preset, summary) "axis", LAM_PARAM_INTEGER, {.integer = (preset)}, summary
#define LAM_LOWER LAM_FLAG("lower", true, "use the lower triangle")
#define LAM_UPPER_FLAG LAM_FLAG("upper", false, "use the upper triangle")
#define LAM_PARAMS(array) .params = (array), .n_params = LAM_COUNT(array)

#endif
