/* The singular value decomposition, and least squares through it. */
#include <float.h>
#include <math.h>

#include "ops/batched.h"

static const char *const any_matrix[] = {"mn"};

static const lam_param_info svd_params[] = {
    {LAM_FLAG("full_matrices", true, "make u and vh square")},
};

static lam_status infer_svd(lam_graph *g, const lam_node *node, lam_type *results)
{
    lam_core a = lam_core_of(g, node->inputs[0]);
    int64_t k = lam_min(a.rows, a.cols);
    if (node->op == &lam_op_svdvals)
        return lam_infer_batched(g, node, any_matrix, &LAM_VECTOR(k), results);
    bool full = lam_flag(node, 0);
    const lam_core made[] = {LAM_MATRIX(a.rows, full ? a.rows : k), LAM_VECTOR(k),
                             LAM_MATRIX(full ? a.cols : k, a.cols)};
    return lam_infer_batched(g, node, any_matrix, made, results);
}

static void expand_svd(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_made made = lam_node_svd(g, lam_real_input(g, node, 0), lam_flag(node, 0),
                                 LAM_DO_CHECK | LAM_DO_VECTORS);
    results[0] = made.u;
    results[1] = made.s;
    results[2] = made.vt;
    results[3] = made.codes;
}

const lam_rules lam_op_svd = {
    .about = {"svd", "u, s and vh, with a = u diag(s) vh and s descending", LAM_INPUTS(1, "a"),
              .n_outputs = 3, LAM_PARAMS(svd_params), .failure = lam_not_finite},
    .infer = infer_svd,
    .expand = expand_svd,
};

static void expand_svdvals(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_made made = lam_node_svd(g, lam_real_input(g, node, 0), false, LAM_DO_CHECK);
    results[0] = made.s;
    results[1] = made.codes;
}

const lam_rules lam_op_svdvals = {
    .about = {"svdvals", "descending singular values", LAM_INPUTS(1, "a"), .n_outputs = 1,
              .failure = lam_not_finite},
    .infer = infer_svd,
    .expand = expand_svdvals,
};

static const lam_param_info rcond_param[] = {
    {"rcond",
     LAM_PARAM_REAL,
     {.real = -1},
     "singular values up to this share of the largest count as 0; if negative, rounding errors do"},
};

/* v diag(1 / s), with the rank as its codes. In float64 the default cutoffs are NumPy's. NumPy does
 * not compute in float32; there, the cutoff is a little above the rounding errors. */
static lam_made invert_values(lam_graph *g, const lam_node *node, lam_made svd)
{
    lam_core a = lam_core_of(g, node->inputs[0]);
    double size = (double)lam_max(a.rows, a.cols);
    double cutoff = node->op == &lam_op_pinv ? 1e-15 : DBL_EPSILON * size;
    if (lam_value_type(g, svd.s)->dtype == LAM_FLOAT32) cutoff = 4 * FLT_EPSILON * sqrt(size);
    return lam_node_spectral(g, lam_node_transpose(g, svd.vt, true), svd.s, LAM_F_PSEUDO_INVERSE,
                             lam_attr_at(node, 0)->scalar, cutoff);
}

static lam_status infer_pinv(lam_graph *g, const lam_node *node, lam_type *results)
{
    lam_core a = lam_core_of(g, node->inputs[0]);
    return lam_infer_batched(g, node, any_matrix, &LAM_MATRIX(a.cols, a.rows), results);
}

static void expand_pinv(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_made svd =
        lam_node_svd(g, lam_real_input(g, node, 0), false, LAM_DO_CHECK | LAM_DO_VECTORS);
    lam_value scaled = invert_values(g, node, svd).x;
    results[0] = lam_node_gemm(g, scaled, lam_node_transpose(g, svd.u, true), 0);
    results[1] = svd.codes;
}

const lam_rules lam_op_pinv = {
    .about = {"pinv", "pseudo-inverse of each matrix", LAM_INPUTS(1, "a"), .n_outputs = 1,
              LAM_PARAMS(rcond_param), .failure = lam_not_finite},
    .infer = infer_pinv,
    .expand = expand_pinv,
};

enum { SOLUTION, RESIDUALS, RANK, VALUES, CODES };

static lam_status infer_lstsq(lam_graph *g, const lam_node *node, lam_type *results)
{
    bool vector = lam_solves_for_vector(g, node);
    lam_core a = lam_core_of(g, node->inputs[0]);
    int64_t columns = vector ? 1 : lam_core_of(g, node->inputs[1]).cols;
    const lam_core made[] = {
        [SOLUTION] = vector ? LAM_VECTOR(a.cols) : LAM_MATRIX(a.cols, columns),
        [RESIDUALS] = LAM_VECTOR(columns),
        [RANK] = LAM_NUMBER,
        [VALUES] = LAM_VECTOR(lam_min(a.rows, a.cols)),
    };
    lam_status status =
        lam_infer_batched(g, node, (const char *[]){"mn", vector ? "m" : "mr"}, made, results);
    results[RANK].dtype = LAM_INT32;
    return status;
}

static lam_value project(lam_graph *g, lam_value basis, lam_value b)
{
    return lam_node_gemm(g, lam_node_transpose(g, basis, true), b, 0);
}

/* A tall matrix is first reduced to a triangle. That is less work, and keeps the accuracy of
 * columns in different units. The decomposition does not, so a step of refinement follows it. */
static void expand_lstsq(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_system in = lam_real_system(g, node);
    lam_system reduced = in;
    if (lam_core_of(g, in.a).rows > lam_core_of(g, in.a).cols) {
        lam_made qr = lam_node_qr(g, in.a, false, LAM_DO_VECTORS);
        reduced.a = qr.r;
        reduced.b = project(g, qr.q, in.b);
    }
    lam_made svd = lam_node_svd(g, reduced.a, false, LAM_DO_CHECK | LAM_DO_VECTORS);
    lam_made inverse = invert_values(g, node, svd);
    lam_value x = lam_node_gemm(g, inverse.x, project(g, svd.u, reduced.b), 0);
    lam_value left_over = lam_node_gemm_onto(g, -1, reduced.a, x, reduced.b);
    x = lam_node_gemm_onto(g, 1, inverse.x, project(g, svd.u, left_over), x);

    lam_matrix_step squares = {LAM_OP_SQUARES, .results = {LAM_VECTOR(lam_core_of(g, x).cols)}};
    results[RESIDUALS] =
        lam_node_entrywise(g, lam_node_gemm_onto(g, -1, in.a, x, in.b), 2, squares);
    results[SOLUTION] = lam_as_solution(g, node, x);
    results[RANK] = inverse.codes;
    results[VALUES] = svd.s;
    results[CODES] = svd.codes;
}

const lam_rules lam_op_lstsq = {
    .about = {"lstsq", "least-squares x, its squared residuals, and a's rank and singular values",
              LAM_INPUTS(2, "a", "b"), .n_outputs = 4, LAM_PARAMS(rcond_param),
              .failure = lam_not_finite},
    .infer = infer_lstsq,
    .expand = expand_lstsq,
};
