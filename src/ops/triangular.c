/* The Cholesky factorization, and what is done with a triangular factor. */
#include "ops/primitives.h"
#include "ops/shapes.h"
#include "ops/table.h"

static const char not_definite[] = "is not positive definite, or not finite";
static const char singular[] = "is singular, or not finite";

/* The shape rule of this family: inputs with these cores and one real dtype. */
static lam_status infer_real(lam_graph *g, const lam_node *node, const char *const *cores,
                             const char *result_core, lam_type *results)
{
    lam_network network;
    lam_status status = lam_network_of_inputs(g, node, &network);
    if (status == LAM_OK) status = lam_label_batched(g, node, &network, cores, result_core);
    if (status == LAM_OK) status = lam_resolve_inputs(g, node, &network);
    if (status != LAM_OK) return status;

    lam_dtype dtype = LAM_FLOAT32;
    int batch_rank = 0;
    for (size_t i = 0; i < node->n_inputs; i++) {
        lam_dtype given = network.types[i]->dtype;
        if (given != LAM_FLOAT32 && given != LAM_FLOAT64 && !lam_is_exact(given))
            return lam_fail(g->arena.ctx, LAM_ERR_DTYPE, "%s is %s, but must be float32 or float64",
                            lam_input_name(&node->op->about, i).text, lam_dtype_name(given));
        if (given != LAM_FLOAT32) dtype = LAM_FLOAT64;
    }
    while (batch_rank < network.output.rank && network.output.label[batch_rank] < LAM_MAX_RANK)
        batch_rank++;

    results[0] = results[1] = lam_term_type(&network, &network.output, dtype);
    results[1].dtype = LAM_INT32;
    results[1].rank = batch_rank;
    return LAM_OK;
}

/* The node's inputs in the dtype and with the batch shape of its result. */
static void conform_inputs(lam_graph *g, const lam_node *node, lam_value *inputs)
{
    lam_type types[2];
    if (lam_graph_infer(g, node, types) != LAM_OK) return;
    for (size_t i = 0; i < node->n_inputs; i++) {
        lam_value x = lam_node_convert(g, node->inputs[i], types[0].dtype);
        if (lam_value_type(g, x)->rank == 1) x = lam_node_to_column(g, x);
        inputs[i] = lam_node_broadcast_batch(g, x, &types[1]);
    }
}

static bool flag(const lam_node *node, int index)
{
    return ((const lam_attr *)node->attrs)[index].integer;
}

static lam_status infer_potrf(lam_graph *g, const lam_node *node, lam_type *results)
{
    return infer_real(g, node, (const char *[]){"nn"}, "nn", results);
}

/* For potrf, whose flag says lower, and cholesky, whose flag says upper. */
static void expand_potrf(lam_graph *g, const lam_node *node, lam_value *results)
{
    bool upper = flag(node, 0) == (node->op == &lam_op_cholesky);
    lam_value a = LAM_NO_VALUE;
    conform_inputs(g, node, &a);
    lam_value lower = lam_node_potrf(g, lam_node_transpose(g, a, upper), &results[1]);
    results[0] = lam_node_transpose(g, lower, upper);
}

static const lam_param_info lower_param[] = {{LAM_FLAG("lower", true, "use the lower triangle")}};
static const lam_param_info upper_param[] = {{LAM_FLAG("upper", false, "use the upper triangle")}};

const lam_rules lam_op_potrf = {
    .about = {"potrf", "Cholesky factor of each matrix", LAM_INPUTS(1, "a"), .n_outputs = 1,
              LAM_PARAMS(lower_param), .failure = not_definite},
    .infer = infer_potrf,
    .expand = expand_potrf,
};

const lam_rules lam_op_cholesky = {
    .about = {"cholesky", "Cholesky factor of each matrix, as numpy.linalg.cholesky",
              LAM_INPUTS(1, "a"), .n_outputs = 1, LAM_PARAMS(upper_param), .failure = not_definite},
    .infer = infer_potrf,
    .expand = expand_potrf,
};

/* op(t)^-1 b, where `attrs` describes t as it is stored. */
static lam_value solve(lam_graph *g, lam_value t, bool transpose, lam_value b, lam_trsm_attrs attrs,
                       lam_value *info)
{
    attrs.upper ^= transpose;
    return lam_node_trsm(g, lam_node_transpose(g, t, transpose), b, &attrs, info);
}

enum { TRSM_ALPHA, TRSM_TRANSPOSE, TRSM_RIGHTSIDE, TRSM_LOWER, TRSM_UNIT_DIAGONAL };
static const lam_param_info trsm_params[] = {
    {LAM_ALPHA},
    {LAM_FLAG("transpose", false, "transpose a")},
    {LAM_FLAG("rightside", false, "a multiplies from the right")},
    {LAM_FLAG("lower", true, "use the lower triangle")},
    {LAM_FLAG("unit_diagonal", false, "take the diagonal as 1")},
};

static lam_status infer_trsm(lam_graph *g, const lam_node *node, lam_type *results)
{
    const char *cores[] = {flag(node, TRSM_RIGHTSIDE) ? "nn" : "mm", "mn"};
    return infer_real(g, node, cores, "mn", results);
}

/* x op(t) = b is op(t)^T x^T = b^T. */
static void expand_trsm(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_trsm_attrs attrs = {
        .alpha = ((const lam_attr *)node->attrs)[TRSM_ALPHA].scalar,
        .upper = !flag(node, TRSM_LOWER),
        .unit_diagonal = flag(node, TRSM_UNIT_DIAGONAL),
    };
    bool right = flag(node, TRSM_RIGHTSIDE);
    lam_value in[2] = {LAM_NO_VALUE, LAM_NO_VALUE};
    conform_inputs(g, node, in);
    lam_value x = solve(g, in[0], flag(node, TRSM_TRANSPOSE) != right,
                        lam_node_transpose(g, in[1], right), attrs, &results[1]);
    results[0] = lam_node_transpose(g, x, right);
}

const lam_rules lam_op_trsm = {
    .about = {"trsm", "alpha op(a)^-1 b, or alpha b op(a)^-1, for a triangular a",
              LAM_INPUTS(2, "a", "b"), .n_outputs = 1, LAM_PARAMS(trsm_params),
              .failure = singular},
    .infer = infer_trsm,
    .expand = expand_trsm,
};

/* As in NumPy's solve, b is a vector only if it is exactly 1-d. */
static bool solves_for_vector(const lam_graph *g, const lam_node *node)
{
    return lam_value_type(g, node->inputs[1])->rank <= 1;
}

static lam_status infer_solve(lam_graph *g, const lam_node *node, lam_type *results)
{
    const char *core = solves_for_vector(g, node) ? "m" : "mn";
    return infer_real(g, node, (const char *[]){"mm", core}, core, results);
}

enum { SOLVE_TRANS, SOLVE_LOWER, SOLVE_UNIT_DIAGONAL };
static const lam_param_info solve_triangular_params[] = {
    {LAM_FLAG("trans", false, "transpose a")},
    {LAM_FLAG("lower", false, "use the lower triangle")},
    {LAM_FLAG("unit_diagonal", false, "take the diagonal as 1")},
};

static void expand_solve_triangular(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_trsm_attrs attrs = {
        .alpha = {.value = 1},
        .upper = !flag(node, SOLVE_LOWER),
        .unit_diagonal = flag(node, SOLVE_UNIT_DIAGONAL),
    };
    lam_value in[2] = {LAM_NO_VALUE, LAM_NO_VALUE};
    conform_inputs(g, node, in);
    lam_value x = solve(g, in[0], flag(node, SOLVE_TRANS), in[1], attrs, &results[1]);
    results[0] = solves_for_vector(g, node) ? lam_node_from_column(g, x) : x;
}

const lam_rules lam_op_solve_triangular = {
    .about = {"solve_triangular", "op(a)^-1 b for a triangular a, as in scipy.linalg",
              LAM_INPUTS(2, "a", "b"), .n_outputs = 1, LAM_PARAMS(solve_triangular_params),
              .failure = singular},
    .infer = infer_solve,
    .expand = expand_solve_triangular,
};

static void expand_cho_solve(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_trsm_attrs attrs = {.alpha = {.value = 1}, .upper = !flag(node, 0)};
    lam_value in[2] = {LAM_NO_VALUE, LAM_NO_VALUE};
    conform_inputs(g, node, in);
    lam_value y = solve(g, in[0], attrs.upper, in[1], attrs, &results[1]);
    attrs.trusted = true;
    lam_value x = solve(g, in[0], !attrs.upper, y, attrs, NULL);
    results[0] = solves_for_vector(g, node) ? lam_node_from_column(g, x) : x;
}

const lam_rules lam_op_cho_solve = {
    .about = {"cho_solve", "a^-1 b, given the Cholesky factor l of a", LAM_INPUTS(2, "l", "b"),
              .n_outputs = 1, LAM_PARAMS(lower_param), .failure = singular},
    .infer = infer_solve,
    .expand = expand_cho_solve,
};

static lam_status infer_sumlogdiag(lam_graph *g, const lam_node *node, lam_type *results)
{
    return infer_real(g, node, (const char *[]){"nn"}, "", results);
}

static void expand_sumlogdiag(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_value a = LAM_NO_VALUE;
    conform_inputs(g, node, &a);
    results[0] = lam_node_sumlog(g, lam_node_diagonal(g, a));
}

const lam_rules lam_op_sumlogdiag = {
    .about = {"sumlogdiag", "sum of the logarithms of each matrix's diagonal", LAM_INPUTS(1, "a"),
              .n_outputs = 1},
    .infer = infer_sumlogdiag,
    .expand = expand_sumlogdiag,
};
