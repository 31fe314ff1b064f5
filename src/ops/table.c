#include "ops/table.h"

#include <string.h>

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
    &lam_op_eigvalsh,
    &lam_op_syevd,
    &lam_op_sqrtm,
    &lam_op_logm,
    &lam_op_expm,
    &lam_op_svd,
    &lam_op_svdvals,
    &lam_op_pinv,
    &lam_op_lstsq,
    &lam_op_extractdiag,
    &lam_op_makediag,
    &lam_op_extracttrian,
    &lam_op_maketrian,
};

const lam_op *lam_op_at(size_t index)
{
    return index < LAM_COUNT(table) ? &table[index]->about : NULL;
}

const lam_op *lam_op_find(const char *name)
{
    for (size_t i = 0; name && i < LAM_COUNT(table); i++)
        if (strcmp(table[i]->about.name, name) == 0) return &table[i]->about;
    return NULL;
}
