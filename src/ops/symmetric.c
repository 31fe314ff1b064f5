/* The eigenvalues of symmetric matrices, and functions of them. */
#include "ops/batched.h"

static const lam_param_info upper_param[] = {{LAM_UPPER_FLAG}};

/* eigvalsh has only the first result, and syevd has them the other way round. */
static lam_status infer_eigh(lam_graph *g, const lam_node *node, lam_type *results)
{
    lam_core a = lam_core_of(g, node->inputs[0]);
    const lam_core made[] = {a, LAM_VECTOR(a.rows), a};
    return lam_infer_batched(g, node, (const char *[]){"nn"}, made + (node->op != &lam_op_syevd),
                             results);
}

static void expand_eigh(lam_graph *g, const lam_node *node, lam_value *results)
{
    bool vectors = node->op == &lam_op_eigh;
    lam_value a = lam_node_transpose(g, lam_real_input(g, node, 0), lam_flag(node, 0));
    lam_made made = lam_node_eigh(g, a, LAM_F_NONE, LAM_DO_CHECK | (vectors ? LAM_DO_VECTORS : 0));
    *results++ = made.w;
    if (vectors) *results++ = made.v;
    *results = made.codes;
}

const lam_rules lam_op_eigh = {
    .about = {"eigh", "ascending eigenvalues, and eigenvectors in columns, of a symmetric a",
              LAM_INPUTS(1, "a"), .n_outputs = 2, LAM_PARAMS(upper_param),
              .failure = lam_not_finite},
    .infer = infer_eigh,
    .expand = expand_eigh,
};

const lam_rules lam_op_eigvalsh = {
    .about = {"eigvalsh", "ascending eigenvalues of a symmetric a", LAM_INPUTS(1, "a"),
              .n_outputs = 1, LAM_PARAMS(upper_param), .failure = lam_not_finite},
    .infer = infer_eigh,
    .expand = expand_eigh,
};

static void expand_syevd(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_made made =
        lam_node_eigh(g, lam_real_input(g, node, 0), LAM_F_NONE, LAM_DO_CHECK | LAM_DO_VECTORS);
    results[0] = lam_node_transpose(g, made.v, true);
    results[1] = made.w;
    results[2] = made.codes;
}

const lam_rules lam_op_syevd = {
    .about = {"syevd", "eigenvectors in rows, and ascending eigenvalues, of a symmetric a",
              LAM_INPUTS(1, "a"), .n_outputs = 2, .failure = lam_not_finite},
    .infer = infer_eigh,
    .expand = expand_syevd,
};

/* v diag(f(w)) v^T, for the function that is the row's detail. */
static void expand_function(lam_graph *g, const lam_node *node, lam_value *results)
{
    int function = *(const int *)node->op->detail;
    lam_made made = lam_node_eigh(g, lam_real_input(g, node, 0), function,
                                  LAM_DO_CHECK | LAM_DO_VECTORS | LAM_DO_SYMMETRIC);
    lam_value scaled = lam_node_spectral(g, made.v, made.w, function, lam_one, 0).x;
    results[0] = lam_node_gemm(g, scaled, lam_node_transpose(g, made.v, true), LAM_DO_SYMMETRIC);
    results[1] = made.codes;
}

const lam_rules lam_op_sqrtm = {
    .about = {"sqrtm", "square root of a symmetric a", LAM_INPUTS(1, "a"), .n_outputs = 1,
              .failure = "has a negative eigenvalue, or one that overflows"},
    .infer = lam_infer_square,
    .expand = expand_function,
    .detail = &(const int){LAM_F_SQRT},
};

const lam_rules lam_op_logm = {
    .about = {"logm", "logarithm of a symmetric a", LAM_INPUTS(1, "a"), .n_outputs = 1,
              .failure = "is not positive definite, or has an eigenvalue that overflows"},
    .infer = lam_infer_square,
    .expand = expand_function,
    .detail = &(const int){LAM_F_LOG},
};

const lam_rules lam_op_expm = {
    .about = {"expm", "exponential of a symmetric a", LAM_INPUTS(1, "a"), .n_outputs = 1,
              .failure = "has an eigenvalue whose exponential overflows"},
    .infer = lam_infer_square,
    .expand = expand_function,
    .detail = &(const int){LAM_F_EXP},
};
