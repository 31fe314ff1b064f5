/* What the LU factorization gives: solutions, inverses and determinants. */
#include "ops/batched.h"

/* u^-1 l^-1 b, for a b in the order of the factors' rows. The last step finds the failures: a
 * matrix that is singular, or not finite, shows it on u's diagonal. */
static lam_made substitute(lam_graph *g, lam_value lu, lam_value b)
{
    lam_made y = lam_node_triangular(g, LAM_OP_TRSM, lam_one, lu, false, b, LAM_DO_UNIT_DIAGONAL);
    return lam_node_triangular(g, LAM_OP_TRSM, lam_one, lu, false, y.x,
                               LAM_DO_UPPER | LAM_DO_CHECK);
}

/* A matrix that many right-hand sides share is factored once. */
static void expand_solve(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_value a = lam_real_input(g, node, 0);
    lam_system in = lam_real_system(g, node);
    lam_made factors = lam_node_lu(g, a);
    lam_value order = lam_node_broadcast_batch(g, factors.order, &in.batch);
    lam_value lu = lam_node_broadcast_batch(g, factors.lu, &in.batch);
    lam_made x = substitute(g, lu, lam_node_permute(g, order, in.b));
    results[0] = lam_as_solution(g, node, x.x);
    results[1] = x.codes;
}

const lam_rules lam_op_solve = {
    .about = {"solve", "a^-1 b, as numpy.linalg.solve", LAM_INPUTS(2, "a", "b"), .n_outputs = 1,
              .failure = lam_singular},
    .infer = lam_infer_solve,
    .expand = expand_solve,
};

static void expand_inverse(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_made factors = lam_node_lu(g, lam_real_input(g, node, 0));
    lam_made x = substitute(g, factors.lu, lam_node_eye(g, factors.lu, factors.order));
    results[0] = x.x;
    results[1] = x.codes;
}

const lam_rules lam_op_inv = {
    .about = {"inv", "inverse of each matrix", LAM_INPUTS(1, "a"), .n_outputs = 1,
              .failure = lam_singular},
    .infer = lam_infer_square,
    .expand = expand_inverse,
};

const lam_rules lam_op_inverse = {
    .about = {"inverse", "inv, by MXNet's name", LAM_INPUTS(1, "a"), .n_outputs = 1,
              .failure = lam_singular},
    .infer = lam_infer_square,
    .expand = expand_inverse,
};

static lam_status infer_det(lam_graph *g, const lam_node *node, lam_type *results)
{
    return lam_infer_batched(g, node, (const char *[]){"nn"}, (lam_core[]){LAM_NUMBER, LAM_NUMBER},
                             results);
}

static void expand_det(lam_graph *g, const lam_node *node, lam_value *results)
{
    bool logarithm = node->op == &lam_op_slogdet;
    lam_made factors = lam_node_lu(g, lam_real_input(g, node, 0));
    lam_made made = lam_node_det(g, factors, logarithm ? LAM_DO_LOGARITHM : 0);
    for (size_t i = 0; i < node->op->about.n_outputs; i++) results[i] = made.results[i];
}

const lam_rules lam_op_det = {
    .about = {"det", "determinant of each matrix", LAM_INPUTS(1, "a"), .n_outputs = 1},
    .infer = infer_det,
    .expand = expand_det,
};

const lam_rules lam_op_slogdet = {
    .about = {"slogdet", "sign, and logarithm of the magnitude, of each determinant",
              LAM_INPUTS(1, "a"), .n_outputs = 2},
    .infer = infer_det,
    .expand = expand_det,
};
