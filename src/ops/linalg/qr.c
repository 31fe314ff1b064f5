/* The QR factorization, and its transpose. */
#include "ops/linalg/batched.h"
#include "ops/primitives/lines.h"

static const char *const any_matrix[] = {"mn"};
static const char use_reduced[] = "use mode 'reduced'";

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
    const unsigned signs = node->op == &lam_op_householder_qr ? LAM_DO_KEEP_SIGNS : 0;
    lam_made made = lam_node_qr(g, lam_real_input(g, node, 0), lam_flag(node, 0),
                                LAM_DO_CHECK | LAM_DO_VECTORS | signs);
    results[0] = made.q;
    results[1] = made.r;
    results[2] = made.codes;
}

static void relate_qr(lam_relation *r)
{
    lam_relate_thin(r, lam_flag(r->node, 0) ? "mn->mm,mn" : "mn->mk,kn");
}

/* x r^-1, or x r^-T, for the square r that goes with q. A diagonal entry of r that is lost in the
 * rounding of its column becomes 0, so that the solve fails. */
static lam_value over_triangle(lam_graph *g, lam_value x, lam_value q, lam_value r, unsigned how)
{
    const lam_value size = apply(g, LAM_FN_ABS, r);
    const lam_value largest = transposed(g, reduced(g, &lam_op_max, transposed(g, size), 1));
    const double noise = 4 * sqrt((double)lam_core_of(g, q).rows) * epsilon_of(g, r);
    const lam_value is_lost = combine(g, LAM_FN_LESS_EQUAL, size, scaled(g, noise, largest));
    const lam_value on_diagonal = lam_node_mask(g, r, LAM_FN_EQUAL, 0);
    r = where(g, combine(g, LAM_FN_AND, is_lost, on_diagonal), number(g, r, 0), r);
    return with_triangle(g, &lam_op_trsm, r, x, ON_RIGHT | UPPER | how);
}

/* (dq + q mirror(r dr^T - dq^T q)) r^-T, for a square r. */
static lam_value tall_gradient(lam_graph *g, lam_value q, lam_value r, lam_value dq, lam_value dr)
{
    lam_value m = product(g, r, adjoint(g, dr));
    m = mirrored(g, minus(g, m, product(g, adjoint(g, dq), q)));
    return over_triangle(g, plus(g, dq, product(g, q, m)), q, r, ADJOINT);
}

static lam_value part(lam_graph *g, lam_value x, int axis, int64_t start, int64_t count)
{
    return x == LAM_NO_VALUE ? x : lam_node_slice(g, x, axis, start, count);
}

/* A wide a is a square and the rest, whose part of r is q^T times it. */
static void qr_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_value a = lam_real_input(g, b->node, 0);
    const int64_t n = lam_core_of(g, a).cols, k = lam_min(lam_core_of(g, a).rows, n);
    const lam_value q = part(g, b->node->output, -1, 0, k),
                    r = part(g, b->node->output + 1, -2, 0, k);
    lam_value dq = lam_thin_cotangent(g, b->cotangents[0], -1, k, use_reduced);
    lam_value dr = part(g, b->cotangents[1], -2, 0, k);
    if (dr != LAM_NO_VALUE) dr = triangle_of(g, dr, false, true);
    lam_check_derivative(g, lam_rank_deficient);
    if (n == k) {
        lam_give_matrices(b, 0, tall_gradient(g, q, r, dq, dr));
        return;
    }

    const lam_value rest = part(g, a, -1, k, n - k), of_rest = part(g, dr, -1, k, n - k);
    dq = plus(g, dq, product(g, rest, adjoint(g, of_rest)));
    lam_value pieces[] = {tall_gradient(g, q, part(g, r, -1, 0, k), dq, part(g, dr, -1, 0, k)),
                          product(g, q, of_rest)};
    if (of_rest == LAM_NO_VALUE) pieces[1] = lam_node_fill(g, lam_value_type(g, rest), 0);
    lam_give_matrices(b, 0, lam_node_of(g, &lam_op_concatenate, pieces, 2, &(lam_attr){-1}));
}

/* With c = da r^-1 for the square part of r, q^T c is a skew matrix plus a triangle t with a real
 * diagonal. Then dq is c - q t, and dr is t r. The rest of a wide r follows from q^T a. */
static void qr_tangent(lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_value a = lam_real_input(g, f->node, 0), da = lam_real_tangent(f, 0);
    const int64_t n = lam_core_of(g, a).cols, k = lam_min(lam_core_of(g, a).rows, n);
    const lam_value q = part(g, f->node->output, -1, 0, k), qt = adjoint(g, q);
    const lam_value r = part(g, part(g, f->node->output + 1, -2, 0, k), -1, 0, k);
    lam_check_derivative(g, lam_rank_deficient);
    const lam_value c = over_triangle(g, part(g, da, -1, 0, k), q, r, 0), inner = product(g, qt, c);
    const lam_value below = adjoint(g, triangle_of(g, inner, true, false));
    lam_value t = plus(g, triangle_of(g, inner, false, true), below);
    if (lam_has_planes(g, t))
        t = lam_node_complex(g, lam_node_real(g, t), off_diagonal(g, lam_node_imag(g, t)));
    const lam_value dq = minus(g, c, product(g, q, t));
    lam_value dr = triangle_of(g, product(g, t, r), false, true);
    if (n > k) {
        const lam_value turned = product(g, adjoint(g, dq), part(g, a, -1, k, n - k));
        const lam_value pieces[] = {dr, plus(g, turned, product(g, qt, part(g, da, -1, k, n - k)))};
        dr = lam_node_of(g, &lam_op_concatenate, pieces, 2, &(lam_attr){-1});
    }
    const int64_t zero_rows = lam_core_of(g, f->node->output + 1).rows - k;
    lam_add_tangent(f, 0, lam_full_tangent(f, 0, dq, -1, use_reduced));
    if (g->status == LAM_OK)
        lam_add_tangent(f, 1,
                        lam_node_padded(g, dr, lam_value_type(g, dr)->rank - 2, zero_rows, 0));
}

const lam_rules lam_op_qr = {
    .about = {"qr", "q and r, with a = q r and r upper triangular", LAM_INPUTS(1, "a"),
              .n_outputs = 2, LAM_PARAMS(qr_params), .failure = lam_not_finite},
    .batch = lam_batch_leading,
    .infer = infer_qr,
    .expand = expand_qr,
    .relate = relate_qr,
    .gradient = qr_gradient,
    .tangent = qr_tangent,
    .takes_adjoints = true,
};

const lam_rules lam_op_householder_qr = {
    .about = {"householder_qr", "qr, with LAPACK's signs on the diagonal of r", LAM_INPUTS(1, "a"),
              .n_outputs = 2, LAM_PARAMS(qr_params), .failure = lam_not_finite},
    .batch = lam_batch_leading,
    .infer = infer_qr,
    .expand = expand_qr,
    .relate = relate_qr,
    .gradient = qr_gradient,
    .tangent = qr_tangent,
    .takes_adjoints = true,
};

static lam_status infer_qr_r(lam_graph *g, const lam_node *node, lam_type *results)
{
    lam_core a = lam_core_of(g, node->inputs[0]);
    return lam_infer_batched(g, node, any_matrix, &LAM_MATRIX(lam_min(a.rows, a.cols), a.cols),
                             results);
}

static void relate_qr_r(lam_relation *r)
{
    lam_relate_thin(r, "mn->kn");
}

static void expand_qr_r(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_value made[3];
    lam_node_all(g, &lam_op_qr, node->inputs, 1, &(lam_attr){false}, made);
    results[0] = made[1];
    results[1] = made[2];
}

const lam_rules lam_op_qr_r = {
    .about = {"qr_r", "the r of qr alone", LAM_INPUTS(1, "a"), .n_outputs = 1,
              .failure = lam_not_finite},
    .infer = infer_qr_r,
    .expand = expand_qr_r,
    .relate = relate_qr_r,
};

static lam_status infer_gelqf(lam_graph *g, const lam_node *node, lam_type *results)
{
    lam_core a = lam_core_of(g, node->inputs[0]);
    if (a.rows > a.cols)
        return lam_fail(g->arena->ctx, LAM_ERR_SHAPE, "a is %s, but must not be taller than wide",
                        LAM_SHAPE_TEXT(lam_value_type(g, node->inputs[0])));
    return lam_infer_batched(g, node, any_matrix, (lam_core[]){a, LAM_MATRIX(a.rows, a.rows)},
                             results);
}

static void expand_gelqf(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_value tall = transposed(g, node->inputs[0]);
    lam_node_all(g, &lam_op_qr, &tall, 1, &(lam_attr){false}, results);
    for (int i = 0; i < 2; i++) results[i] = transposed(g, results[i]);
}

const lam_rules lam_op_gelqf = {
    .about = {"gelqf", "q and l, with a = l q and l lower triangular", LAM_INPUTS(1, "a"),
              .n_outputs = 2, .failure = lam_not_finite},
    .infer = infer_gelqf,
    .expand = expand_gelqf,
    .cores = "mn->mn,mm",
};
