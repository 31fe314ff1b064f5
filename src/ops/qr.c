/* The QR factorization, and its transpose. */
#include "ops/batched.h"

static const char *const any_matrix[] = {"mn"};

static const lam_param_info qr_params[] = {{LAM_FLAG("complete", false, "make q square")}};

static lam_status infer_qr(lam_graph *g, const lam_node *node, lam_type *results)
{
    lam_core a = lam_core_of(g, node->inputs[0]);
    int64_t inner = lam_flag(node, 0) ? a.rows : lam_min(a.rows, a.cols);
    const lam_core made[] = {LAM_MATRIX(a.rows, inner), LAM_MATRIX(inner, a.cols)};
    return lam_infer_batched(g, node, any_matrix, made, results);
}

static void expand_qr(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_made made = lam_node_qr(g, lam_real_input(g, node, 0), lam_flag(node, 0),
                                LAM_DO_CHECK | LAM_DO_VECTORS);
    results[0] = made.q;
    results[1] = made.r;
    results[2] = made.codes;
}

const lam_rules lam_op_qr = {
    .about = {"qr", "q and r, with a = q r and r upper triangular", LAM_INPUTS(1, "a"),
              .n_outputs = 2, LAM_PARAMS(qr_params), .failure = lam_not_finite},
    .infer = infer_qr,
    .expand = expand_qr,
};

static lam_status infer_qr_r(lam_graph *g, const lam_node *node, lam_type *results)
{
    lam_core a = lam_core_of(g, node->inputs[0]);
    return lam_infer_batched(g, node, any_matrix, &LAM_MATRIX(lam_min(a.rows, a.cols), a.cols),
                             results);
}

static void expand_qr_r(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_made made = lam_node_qr(g, lam_real_input(g, node, 0), false, LAM_DO_CHECK);
    results[0] = made.r;
    results[1] = made.codes;
}

const lam_rules lam_op_qr_r = {
    .about = {"qr_r", "the r of qr alone", LAM_INPUTS(1, "a"), .n_outputs = 1,
              .failure = lam_not_finite},
    .infer = infer_qr_r,
    .expand = expand_qr_r,
};

static lam_status infer_gelqf(lam_graph *g, const lam_node *node, lam_type *results)
{
    lam_core a = lam_core_of(g, node->inputs[0]);
    if (a.rows > a.cols)
        return lam_fail(g->arena.ctx, LAM_ERR_SHAPE, "a is %s, but must not be taller than wide",
                        LAM_SHAPE_TEXT(lam_value_type(g, node->inputs[0])));
    return lam_infer_batched(g, node, any_matrix, (lam_core[]){a, LAM_MATRIX(a.rows, a.rows)},
                             results);
}

static void expand_gelqf(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_value tall = lam_node_transpose(g, lam_real_input(g, node, 0), true);
    lam_made made = lam_node_qr(g, tall, false, LAM_DO_CHECK | LAM_DO_VECTORS);
    results[0] = lam_node_transpose(g, made.q, true);
    results[1] = lam_node_transpose(g, made.r, true);
    results[2] = made.codes;
}

const lam_rules lam_op_gelqf = {
    .about = {"gelqf", "q and l, with a = l q and l lower triangular", LAM_INPUTS(1, "a"),
              .n_outputs = 2, .failure = lam_not_finite},
    .infer = infer_gelqf,
    .expand = expand_gelqf,
};
