/* The Cholesky factorization, and what is done with a triangular factor. */
#include "ops/batched.h"

static const char not_definite[] = "is not positive definite, or not finite";

static const lam_param_info lower_param[] = {{LAM_LOWER}}, upper_param[] = {{LAM_UPPER_FLAG}};

static unsigned triangle(bool lower, bool unit_diagonal)
{
    return (lower ? 0 : LAM_DO_UPPER) | (unit_diagonal ? LAM_DO_UNIT_DIAGONAL : 0);
}

/* For potrf, whose flag says lower, and cholesky, whose flag says upper. */
static void expand_potrf(lam_graph *g, const lam_node *node, lam_value *results)
{
    bool upper = lam_flag(node, 0) == (node->op == &lam_op_cholesky);
    lam_made lower = lam_node_potrf(g, lam_node_transpose(g, lam_real_input(g, node, 0), upper));
    results[0] = lam_node_transpose(g, lower.x, upper);
    results[1] = lower.codes;
}

const lam_rules lam_op_potrf = {
    .about = {"potrf", "Cholesky factor of each matrix", LAM_INPUTS(1, "a"), .n_outputs = 1,
              LAM_PARAMS(lower_param), .failure = not_definite},
    .infer = lam_infer_square,
    .expand = expand_potrf,
};

const lam_rules lam_op_cholesky = {
    .about = {"cholesky", "Cholesky factor of each matrix, as numpy.linalg.cholesky",
              LAM_INPUTS(1, "a"), .n_outputs = 1, LAM_PARAMS(upper_param), .failure = not_definite},
    .infer = lam_infer_square,
    .expand = expand_potrf,
};

/* l^-1 b, where l is a Cholesky factor if `lower`, and else its transpose. */
static lam_made solve_with_factor(lam_graph *g, lam_value factor, bool lower, lam_value b)
{
    return lam_node_triangular(g, LAM_OP_TRSM, lam_one, factor, !lower, b,
                               LAM_DO_CHECK | triangle(lower, false));
}

/* (l l^T)^-1 = l^-T l^-1. */
static void expand_potri(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_value factor = lam_real_input(g, node, 0);
    lam_made root =
        solve_with_factor(g, factor, lam_flag(node, 0), lam_node_eye(g, factor, LAM_NO_VALUE));
    results[0] = lam_node_syrk(g, lam_one, lam_node_transpose(g, root.x, true));
    results[1] = root.codes;
}

const lam_rules lam_op_potri = {
    .about = {"potri", "a^-1, given the Cholesky factor l of a", LAM_INPUTS(1, "l"), .n_outputs = 1,
              LAM_PARAMS(lower_param), .failure = lam_singular},
    .infer = lam_infer_square,
    .expand = expand_potri,
};

static void expand_cho_solve(lam_graph *g, const lam_node *node, lam_value *results)
{
    bool lower = lam_flag(node, 0);
    lam_system in = lam_real_system(g, node);
    lam_made y = solve_with_factor(g, in.a, lower, in.b);
    lam_made x =
        lam_node_triangular(g, LAM_OP_TRSM, lam_one, in.a, lower, y.x, triangle(lower, false));
    results[0] = lam_as_solution(g, node, x.x);
    results[1] = y.codes;
}

const lam_rules lam_op_cho_solve = {
    .about = {"cho_solve", "a^-1 b, given the Cholesky factor l of a", LAM_INPUTS(2, "l", "b"),
              .n_outputs = 1, LAM_PARAMS(lower_param), .failure = lam_singular},
    .infer = lam_infer_solve,
    .expand = expand_cho_solve,
};

enum { ALPHA, TRANSPOSE, RIGHTSIDE, LOWER, UNIT_DIAGONAL };
static const lam_param_info trsm_params[] = {
    {LAM_ALPHA},
    {LAM_FLAG("transpose", false, "transpose a")},
    {LAM_FLAG("rightside", false, "a multiplies from the right")},
    {LAM_LOWER},
    {LAM_FLAG("unit_diagonal", false, "take the diagonal as 1")},
};

static lam_status infer_sided(lam_graph *g, const lam_node *node, lam_type *results)
{
    const char *cores[] = {lam_flag(node, RIGHTSIDE) ? "nn" : "mm", "mn"};
    lam_core core = lam_core_of(g, node->inputs[1]);
    return lam_infer_batched(g, node, cores, &core, results);
}

/* For trmm and trsm. b op(t) is the transpose of op(t)^T b^T. */
static void expand_sided(lam_graph *g, const lam_node *node, lam_value *results)
{
    bool solves = node->op == &lam_op_trsm, right = lam_flag(node, RIGHTSIDE);
    unsigned options = triangle(lam_flag(node, LOWER), solves && lam_flag(node, UNIT_DIAGONAL));
    lam_system in = lam_real_system(g, node);
    lam_made made = lam_node_triangular(
        g, solves ? LAM_OP_TRSM : LAM_OP_TRMM, lam_attr_at(node, ALPHA)->scalar, in.a,
        lam_flag(node, TRANSPOSE) != right, lam_node_transpose(g, in.b, right),
        options | (solves ? LAM_DO_CHECK : 0));
    results[0] = lam_node_transpose(g, made.x, right);
    if (solves) results[1] = made.codes;
}

const lam_rules lam_op_trsm = {
    .about = {"trsm", "alpha op(a)^-1 b, or alpha b op(a)^-1, for a triangular a",
              LAM_INPUTS(2, "a", "b"), .n_outputs = 1, LAM_PARAMS(trsm_params),
              .failure = lam_singular},
    .infer = infer_sided,
    .expand = expand_sided,
};

const lam_rules lam_op_trmm = {
    .about = {"trmm", "alpha op(a) b, or alpha b op(a), for a triangular a",
              LAM_INPUTS(2, "a", "b"), .n_outputs = 1, .params = trsm_params,
              .n_params = UNIT_DIAGONAL},
    .infer = infer_sided,
    .expand = expand_sided,
};

enum { SOLVE_TRANS, SOLVE_LOWER, SOLVE_UNIT_DIAGONAL };
static const lam_param_info solve_triangular_params[] = {
    {LAM_FLAG("trans", false, "transpose a")},
    {LAM_FLAG("lower", false, "use the lower triangle")},
    {LAM_FLAG("unit_diagonal", false, "take the diagonal as 1")},
};

static void expand_solve_triangular(lam_graph *g, const lam_node *node, lam_value *results)
{
    unsigned options = triangle(lam_flag(node, SOLVE_LOWER), lam_flag(node, SOLVE_UNIT_DIAGONAL));
    lam_system in = lam_real_system(g, node);
    lam_made made = lam_node_triangular(g, LAM_OP_TRSM, lam_one, in.a, lam_flag(node, SOLVE_TRANS),
                                        in.b, options | LAM_DO_CHECK);
    results[0] = lam_as_solution(g, node, made.x);
    results[1] = made.codes;
}

const lam_rules lam_op_solve_triangular = {
    .about = {"solve_triangular", "op(a)^-1 b for a triangular a, as in scipy.linalg",
              LAM_INPUTS(2, "a", "b"), .n_outputs = 1, LAM_PARAMS(solve_triangular_params),
              .failure = lam_singular},
    .infer = lam_infer_solve,
    .expand = expand_solve_triangular,
};

static lam_status infer_sumlogdiag(lam_graph *g, const lam_node *node, lam_type *results)
{
    return lam_infer_batched(g, node, (const char *[]){"nn"}, &LAM_NUMBER, results);
}

static void expand_sumlogdiag(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_value diagonal = lam_node_diagonal(g, lam_real_input(g, node, 0), 0);
    results[0] = lam_node_entrywise(g, diagonal, 1,
                                    (lam_matrix_step){LAM_OP_SUMLOG, .results = {LAM_NUMBER}});
}

const lam_rules lam_op_sumlogdiag = {
    .about = {"sumlogdiag", "sum of the logarithms of each matrix's diagonal", LAM_INPUTS(1, "a"),
              .n_outputs = 1},
    .infer = infer_sumlogdiag,
    .expand = expand_sumlogdiag,
};

static lam_status infer_syrk(lam_graph *g, const lam_node *node, lam_type *results)
{
    lam_core a = lam_core_of(g, node->inputs[0]);
    int64_t n = lam_flag(node, TRANSPOSE) ? a.cols : a.rows;
    return lam_infer_batched(g, node, (const char *[]){"mn"}, &LAM_MATRIX(n, n), results);
}

static void expand_syrk(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_value a = lam_node_transpose(g, lam_real_input(g, node, 0), lam_flag(node, TRANSPOSE));
    results[0] = lam_node_syrk(g, lam_attr_at(node, ALPHA)->scalar, a);
}

const lam_rules lam_op_syrk = {
    .about = {"syrk", "alpha op(a) op(a)^T", LAM_INPUTS(1, "a"), .n_outputs = 1,
              .params = trsm_params, .n_params = RIGHTSIDE},
    .infer = infer_syrk,
    .expand = expand_syrk,
};
