/* The eigenvalues of symmetric matrices, and functions of them. */
#include "ops/batched.h"
#include "ops/clusters.h"
#include "ops/spectral_gradient.h"

static const lam_param_info upper_param[] = {{LAM_UPPER_FLAG}};

/* eigvalsh has only the first result, and syevd has them the other way round. */
static lam_status infer_eigh(lam_graph *g, const lam_node *node, lam_type *results)
{
    lam_core a = lam_core_of(g, node->inputs[0]);
    const lam_core made[] = {a, LAM_VECTOR(a.rows), a};
    return lam_infer_batched(g, node, (const char *[]){"nn"}, made + (node->op != &lam_op_syevd),
                             results);
}

static void decompose(lam_graph *g, lam_value a, int domain, unsigned options, lam_value *results)
{
    lam_made made = lam_node_eigh(g, a, domain, options | LAM_DO_CHECK | LAM_DO_VECTORS);
    results[0] = made.w;
    results[1] = made.v;
    results[2] = made.codes;
}

static void expand_eigh(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_value a = lam_node_transpose(g, lam_real_input(g, node, 0), lam_flag(node, 0));
    decompose(g, a, LAM_F_NONE, 0, results);
}

/* v (diag(dw) + skew(v^T dv) / (w_j - w_i)) v^T */
static void eigh_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_value w = b->node->output, v = w + 1, dw = b->cotangents[0], dv = b->cotangents[1];
    if (dv == LAM_NO_VALUE) {
        lam_give_matrices(b, 0,
                          symmetric_part(g, product(g, times(g, v, as_row(g, dw)), flipped(g, v))));
        return;
    }
    const lam_parting rates = lam_part_values(b, w, &(lam_vectors){v, -1}, 1);
    const lam_value noise = lam_noise_of_columns(g, dv);
    const lam_vanishing turns = {skew_part(g, product(g, flipped(g, v), dv)),
                                 skew_part(g, product(g, flipped(g, v), rates.cotangents[0])),
                                 plus(g, noise, flipped(g, noise))};
    const lam_vanishing gaps = {gaps_between(g, w), gaps_between(g, rates.values),
                                lam_cluster_width(g, w, lam_core_of(g, v).rows)};
    const lam_value turn = lam_quotient_or_limit(g, turns, gaps);
    lam_give_matrices(b, 0, lam_out_of_basis(g, v, plus(g, turn, diagonal_matrix(g, dw))));
}

const lam_rules lam_op_eigh = {
    .about = {"eigh", "ascending eigenvalues, and eigenvectors in columns, of a symmetric a",
              LAM_INPUTS(1, "a"), .n_outputs = 2, LAM_PARAMS(upper_param),
              .failure = lam_not_finite},
    .infer = infer_eigh,
    .expand = expand_eigh,
    .cores = "nn->n,nn",
    .gradient = eigh_gradient,
};

/* Its attribute, if it has one, is the LAM_F_ whose domain the values must lie in. */
static void expand_symmetric(lam_graph *g, const lam_node *node, lam_value *results)
{
    const int domain = node->op->attrs_size ? (int)lam_attr_at(node, 0)->integer : LAM_F_NONE;
    decompose(g, lam_real_input(g, node, 0), domain, LAM_DO_SYMMETRIC, results);
}

const lam_rules lam_op_eigh_symmetric = {
    .about = {"eigh_symmetric", "eigh, of a matrix that must be symmetric", LAM_INPUTS(1, "a"),
              .n_outputs = 2, .failure = lam_not_finite},
    .infer = infer_eigh,
    .expand = expand_symmetric,
    .cores = "nn->n,nn",
    .gradient = eigh_gradient,
};

static const lam_rules eigh_in_domain = {
    .about = {"eigh", "that, for a function", LAM_INPUTS(1, "a"), .n_outputs = 2,
              .failure = lam_not_finite},
    .infer = infer_eigh,
    .expand = expand_symmetric,
    .gradient = eigh_gradient,
    .attrs_size = sizeof(lam_attr),
};

bool lam_gives_eigenvectors(const lam_rules *op)
{
    return op->gradient == eigh_gradient;
}

static void expand_eigvalsh(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_value made[3];
    lam_node_all(g, &lam_op_eigh, node->inputs, 1, node->attrs, made);
    results[0] = made[0];
    results[1] = made[2];
}

const lam_rules lam_op_eigvalsh = {
    .about = {"eigvalsh", "ascending eigenvalues of a symmetric a", LAM_INPUTS(1, "a"),
              .n_outputs = 1, LAM_PARAMS(upper_param), .failure = lam_not_finite},
    .infer = infer_eigh,
    .expand = expand_eigvalsh,
    .cores = "nn->n",
};

static void expand_syevd(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_value made[3];
    lam_node_all(g, &lam_op_eigh, node->inputs, 1, &(lam_attr){false}, made);
    results[0] = flipped(g, made[1]);
    results[1] = made[0];
    results[2] = made[2];
}

const lam_rules lam_op_syevd = {
    .about = {"syevd", "eigenvectors in rows, and ascending eigenvalues, of a symmetric a",
              LAM_INPUTS(1, "a"), .n_outputs = 2, .failure = lam_not_finite},
    .infer = infer_eigh,
    .expand = expand_syevd,
    .cores = "nn->nn,n",
};

/* v diag(f(w)) v^T, from a, its v and w, and the LAM_F_ that is the attribute. */
enum { A, V, W };

static void expand_recompose(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_value v = node->inputs[V];
    const int function = (int)lam_attr_at(node, 0)->integer;
    lam_value weighted = lam_node_spectral(g, v, node->inputs[W], function, lam_one, 0).x;
    results[0] = lam_node_gemm(g, weighted, flipped(g, v), LAM_DO_SYMMETRIC);
}

/* f(t) / t. Near 0 it is 1 + first t + second t^2, whose slope does not cancel. */
static lam_value over_argument(lam_graph *g, lam_function f, lam_value t, double first,
                               double second)
{
    const lam_value slope = plus(g, number(g, t, first), scaled(g, second, t));
    const lam_value is_small =
        combine(g, LAM_FN_LESS, apply(g, LAM_FN_ABS, t), number(g, t, cbrt(epsilon_of(g, t))));
    return where(g, is_small, plus(g, number(g, t, 1), times(g, slope, t)),
                 over(g, apply(g, f, t), t));
}

/* (f(w_i) - f(w_j)) / (w_i - w_j), and f'(w_i) where they are equal, with no cancellation. */
static lam_value divided_differences(lam_graph *g, int function, lam_value w)
{
    if (function == LAM_F_SQRT) {
        lam_value root = apply(g, LAM_FN_SQRT, combine(g, LAM_FN_MAXIMUM, w, number(g, w, 0)));
        return reciprocal(g, plus(g, as_row(g, root), as_column(g, root)));
    }
    const lam_value across = as_row(g, w), down = as_column(g, w);
    const lam_value low = combine(g, LAM_FN_MINIMUM, across, down);
    const lam_value high = combine(g, LAM_FN_MAXIMUM, across, down), gap = minus(g, high, low);
    if (function == LAM_F_LOG)
        return over(g, over_argument(g, LAM_FN_LOG1P, over(g, gap, low), -1.0 / 2, 1.0 / 3), low);
    const lam_value share = over_argument(g, LAM_FN_EXPM1, negated(g, gap), 1.0 / 2, 1.0 / 6);
    return times(g, apply(g, LAM_FN_EXP, high), share);
}

/* Daleckii and Krein's. It goes straight to a, since v has no gradient at equal values. */
static void recompose_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_value v = b->node->inputs[V], core = lam_into_basis(g, v, b->cotangents[0]);
    const lam_value slopes =
        divided_differences(g, (int)lam_attr_at(b->node, 0)->integer, b->node->inputs[W]);
    lam_give_matrices(b, A, lam_out_of_basis(g, v, chained(g, core, slopes)));
}

static lam_status infer_recompose(lam_graph *g, const lam_node *node, lam_type *results)
{
    results[0] = *lam_value_type(g, node->inputs[V]);
    return LAM_OK;
}

static const lam_rules recompose = {
    .about = {.name = "recompose", .n_outputs = 1},
    .infer = infer_recompose,
    .expand = expand_recompose,
    .gradient = recompose_gradient,
    .attrs_size = sizeof(lam_attr),
};

/* For the function that is the row's detail. */
static void expand_function(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_attr function = {*(const int *)node->op->detail};
    lam_value made[3];
    lam_node_all(g, &eigh_in_domain, node->inputs, 1, &function, made);
    const lam_value inputs[] = {[A] = node->inputs[0], [V] = made[1], [W] = made[0]};
    results[0] = lam_node_of(g, &recompose, inputs, 3, &function);
    results[1] = made[2];
}

const lam_rules lam_op_sqrtm = {
    .about = {"sqrtm", "square root of a symmetric a", LAM_INPUTS(1, "a"), .n_outputs = 1,
              .failure = "has a negative eigenvalue, or one that overflows"},
    .infer = lam_infer_square,
    .expand = expand_function,
    .detail = &(const int){LAM_F_SQRT},
    .cores = "nn->nn",
};

const lam_rules lam_op_logm = {
    .about = {"logm", "logarithm of a symmetric a", LAM_INPUTS(1, "a"), .n_outputs = 1,
              .failure = "is not positive definite, or has an eigenvalue that overflows"},
    .infer = lam_infer_square,
    .expand = expand_function,
    .detail = &(const int){LAM_F_LOG},
    .cores = "nn->nn",
};

const lam_rules lam_op_expm = {
    .about = {"expm", "exponential of a symmetric a", LAM_INPUTS(1, "a"), .n_outputs = 1,
              .failure = "has an eigenvalue whose exponential overflows"},
    .infer = lam_infer_square,
    .expand = expand_function,
    .detail = &(const int){LAM_F_EXP},
    .cores = "nn->nn",
};
