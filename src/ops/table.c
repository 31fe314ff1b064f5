/* Finding a public operation, by its name or its index. */
#include "ops/table.h"

#include <string.h>

#include "ops/primitives.h"
#include "ops/replay.h"

static const lam_rules *const table[] = {
    &lam_op_dot,
    &lam_op_matmul,
    &lam_op_matvec,
    &lam_op_vecdot,
    &lam_op_outer,
    &lam_op_tensordot,
    &lam_op_einsum,
    &lam_op_einsum_labels,
    &lam_op_gemm,
    &lam_op_gemm2,
    &lam_op_gemv,
    &lam_op_ger,
    &lam_op_dotu,
    &lam_op_cross,
    &lam_op_kron,
    &lam_op_conv2d,
    &lam_op_potrf,
    &lam_op_cholesky,
    &lam_op_trsm,
    &lam_op_solve_triangular,
    &lam_op_cho_solve,
    &lam_op_potri,
    &lam_op_trmm,
    &lam_op_syrk,
    &lam_op_sumlogdiag,
    &lam_op_solve,
    &lam_op_inv,
    &lam_op_inverse,
    &lam_op_det,
    &lam_op_slogdet,
    &lam_op_qr,
    &lam_op_qr_r,
    &lam_op_gelqf,
    &lam_op_eigh,
    &lam_op_eigh_symmetric,
    &lam_op_eigvalsh,
    &lam_op_syevd,
    &lam_op_sqrtm,
    &lam_op_logm,
    &lam_op_expm,
    &lam_op_svd,
    &lam_op_svdvals,
    &lam_op_polar,
    &lam_op_pinv,
    &lam_op_lstsq,
    &lam_op_trace,
    &lam_op_matrix_rank,
    &lam_op_matrix_power,
    &lam_op_extractdiag,
    &lam_op_makediag,
    &lam_op_extracttrian,
    &lam_op_maketrian,
    &lam_op_vector_norm,
    &lam_op_matrix_norm,
    &lam_op_sum,
    &lam_op_prod,
    &lam_op_mean,
    &lam_op_var,
    &lam_op_std,
    &lam_op_max,
    &lam_op_min,
    &lam_op_argmax,
    &lam_op_argmin,
    &lam_op_all,
    &lam_op_any,
    &lam_op_count_nonzero,
    &lam_op_logsumexp,
    &lam_op_softmax,
    &lam_op_cumulative_sum,
    &lam_op_cumulative_prod,
    &lam_op_diff,
    &lam_op_sort,
    &lam_op_argsort,
    &lam_op_searchsorted,
    &lam_op_isin,
    &lam_op_reshape,
    &lam_op_transpose,
    &lam_op_swapaxes,
    &lam_op_moveaxis,
    &lam_op_matrix_transpose,
    &lam_op_broadcast_to,
    &lam_op_expand_dims,
    &lam_op_squeeze,
    &lam_op_flip,
    &lam_op_roll,
    &lam_op_tile,
    &lam_op_repeat,
    &lam_op_slice,
    &lam_op_select,
    &lam_op_diagonal,
    &lam_op_concatenate,
    &lam_op_stack,
    &lam_op_take,
    &lam_op_take_along_axis,
    &lam_op_index,
    &lam_op_index_set,
    &lam_op_index_add,
    &lam_op_index_min,
    &lam_op_index_max,
    &lam_op_slice_set,
    &lam_op_tril,
    &lam_op_triu,
    &lam_op_zeros_like,
    &lam_op_astype,
    &lam_op_positive,
    &lam_op_square,
    &lam_op_reciprocal,
    &lam_op_pow,
    &lam_op_round,
    &lam_op_clip,
    &lam_op_copysign,
    &lam_op_nextafter,
    &lam_op_real,
    &lam_op_imag,
    &lam_op_conj,
    &lam_op_angle,
};

static const lam_rules *const for_graphs_alone[] = {
    &lam_op_eye,
    &lam_op_arange,
    &lam_op_to_device,
    &lam_op_to_host,
    &lam_op_stop_gradient,
    &lam_op_identity,
    &lam_op_general_matrix,
    &lam_op_lu_with_order,
    &lam_op_householder_qr,
    &lam_op_complex,
};

/* The elementwise functions that users can call come after the table's rows. */
const lam_op *lam_op_at(size_t index)
{
    if (index < LAM_COUNT(table)) return &table[index]->about;
    index -= LAM_COUNT(table);
    for (int f = 0; f < LAM_FUNCTIONS; f++)
        if (!lam_has_trait(f, LAM_FN_IS_INTERNAL) && index-- == 0)
            return &lam_elementwise_ops[f].about;
    return NULL;
}

static bool is_called(const lam_rules *op, const char *name)
{
    return name && op->about.name[0] == name[0] && strcmp(op->about.name, name) == 0;
}

const lam_op *lam_op_find(const char *name)
{
    for (size_t i = 0; i < LAM_COUNT(table); i++)
        if (is_called(table[i], name)) return &table[i]->about;
    for (int f = 0; f < LAM_FUNCTIONS; f++)
        if (is_called(&lam_elementwise_ops[f], name) && !lam_has_trait(f, LAM_FN_IS_INTERNAL))
            return &lam_elementwise_ops[f].about;
    return NULL;
}

const lam_op *lam_graph_op_find(const char *name)
{
    for (size_t i = 0; i < LAM_COUNT(for_graphs_alone); i++)
        if (is_called(for_graphs_alone[i], name)) return &for_graphs_alone[i]->about;
    return lam_op_find(name);
}
