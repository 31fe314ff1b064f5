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
    &lam_op_sumlogdiag,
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
