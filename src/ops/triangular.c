/* The Cholesky factorization, and what is done with a triangular factor. */
#include "ops/batched.h"
#include "ops/spectral_gradient.h"

static const char not_definite[] = "is not positive definite, or not finite";

static const lam_param_info lower_param[] = {{LAM_LOWER}}, upper_param[] = {{LAM_UPPER_FLAG}};

static unsigned triangle(bool lower, bool unit_diagonal)
{
    return (lower ? 0 : LAM_DO_UPPER) | (unit_diagonal ? LAM_DO_UNIT_DIAGONAL : 0);
}

/* For potrf, whose flag says lower, and cholesky, whose flag says upper. */
static bool gives_upper(const lam_node *node)
{
    return lam_flag(node, 0) == (node->op == &lam_op_cholesky);
}

static void expand_potrf(lam_graph *g, const lam_node *node, lam_value *results)
{
    bool upper = gives_upper(node);
    lam_made lower = lam_node_potrf(g, lam_node_transpose(g, lam_real_input(g, node, 0), upper));
    results[0] = lam_node_transpose(g, lower.x, upper);
    results[1] = lower.codes;
}

/* l^-T mirror(l^T dl) l^-1 / 2, whose two halves rounding leaves a little apart. */
static lam_value pull_through_block(lam_graph *g, lam_value l, lam_value dl)
{
    lam_value x = mirrored(g, with_triangle(g, &lam_op_trmm, l, dl, TRANSPOSED));
    x = with_triangle(g, &lam_op_trsm, l, x, TRANSPOSED);
    x = with_triangle(g, &lam_op_trsm, l, x, ON_RIGHT);
    return scaled(g, 0.25, plus(g, x, flipped(g, x)));
}

/* The gradient of a = l l^T, from the lower triangle of dl. A large matrix undoes the blocked
 * factorization instead, last step first, which is under a third of the arithmetic:
 *
 *     l11 = potrf(a11)    l21 = a21 l11^-T    l22 = potrf(a22 - l21 l21^T) */
static lam_value pull_through_potrf(lam_graph *g, lam_value l, lam_value dl)
{
    enum { LARGEST_BLOCK = 320, ALIGNED = 16 };
    const int64_t n = lam_core_of(g, l).rows, half = lam_round_up(n / 2, ALIGNED);
    if (n <= LARGEST_BLOCK) return pull_through_block(g, l, dl);

    enum { TOP_LEFT, TOP_RIGHT, BOTTOM_LEFT, BOTTOM_RIGHT, QUARTERS };
    lam_view_attrs *at = lam_graph_take(g, QUARTERS, sizeof *at);
    if (!at) return LAM_NO_VALUE;
    lam_value ls[QUARTERS], dls[QUARTERS], da[QUARTERS];
    for (int quarter = 0; quarter < QUARTERS; quarter++) {
        at[quarter] = lam_whole_view(lam_value_type(g, l));
        for (int axis = at->result.rank - 1, bit = 1; bit < QUARTERS; axis--, bit *= 2) {
            at[quarter].start[axis] = quarter & bit ? half : 0;
            at[quarter].result.shape[axis] = quarter & bit ? n - half : half;
        }
        ls[quarter] = lam_node_view(g, l, &at[quarter]);
        dls[quarter] = lam_node_view(g, dl, &at[quarter]);
    }

    /* a21 stands for a12 too, so each has half of its gradient. */
    da[BOTTOM_RIGHT] = pull_through_potrf(g, ls[BOTTOM_RIGHT], dls[BOTTOM_RIGHT]);
    lam_value x = product(g, da[BOTTOM_RIGHT], ls[BOTTOM_LEFT]);
    x = minus(g, scaled(g, 0.5, dls[BOTTOM_LEFT]), x);
    da[BOTTOM_LEFT] = with_triangle(g, &lam_op_trsm, ls[TOP_LEFT], x, ON_RIGHT);
    da[TOP_RIGHT] = flipped(g, da[BOTTOM_LEFT]);
    x = scaled(g, 2, product(g, da[TOP_RIGHT], ls[BOTTOM_LEFT]));
    da[TOP_LEFT] = pull_through_potrf(g, ls[TOP_LEFT], minus(g, dls[TOP_LEFT], x));
    return lam_node_assemble(g, lam_value_type(g, l), QUARTERS, da, at);
}

static void potrf_gradient(lam_backward *b)
{
    const bool upper = gives_upper(b->node);
    const lam_value l = lam_node_transpose(b->g, b->node->output, upper);
    lam_give(b, 0, pull_through_potrf(b->g, l, lam_node_transpose(b->g, b->cotangents[0], upper)));
}

const lam_rules lam_op_potrf = {
    .about = {"potrf", "Cholesky factor of each matrix", LAM_INPUTS(1, "a"), .n_outputs = 1,
              LAM_PARAMS(lower_param), .failure = not_definite},
    .infer = lam_infer_square,
    .expand = expand_potrf,
    .cores = "nn->nn",
    .gradient = potrf_gradient,
};

const lam_rules lam_op_cholesky = {
    .about = {"cholesky", "Cholesky factor of each matrix, as numpy.linalg.cholesky",
              LAM_INPUTS(1, "a"), .n_outputs = 1, LAM_PARAMS(upper_param), .failure = not_definite},
    .infer = lam_infer_square,
    .expand = expand_potrf,
    .cores = "nn->nn",
    .gradient = potrf_gradient,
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

/* -tril(y (G + G^T) l^-T) */
static void potri_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const bool upper = !lam_flag(b->node, 0);
    const lam_value l = lam_node_transpose(g, lam_real_input(g, b->node, 0), upper);
    lam_value x = plus(g, b->cotangents[0], flipped(g, b->cotangents[0]));
    x = with_triangle(g, &lam_op_trsm, l, product(g, b->node->output, x), ON_RIGHT | TRANSPOSED);
    lam_give(b, 0, lam_node_transpose(g, triangle_of(g, negated(g, x), true, true), upper));
}

const lam_rules lam_op_potri = {
    .about = {"potri", "a^-1, given the Cholesky factor l of a", LAM_INPUTS(1, "l"), .n_outputs = 1,
              LAM_PARAMS(lower_param), .failure = lam_singular},
    .infer = lam_infer_square,
    .expand = expand_potri,
    .cores = "nn->nn",
    .gradient = potri_gradient,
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

/* With z = (l l^T)^-1 G, l gets -tril((z x^T + x z^T) l). */
static void cho_solve_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const bool upper = !lam_flag(b->node, 0);
    const lam_value factor = lam_real_input(g, b->node, 0),
                    l = lam_node_transpose(g, factor, upper);
    const lam_solution y = lam_solution_of(b);
    const lam_value z =
        lam_node_of(g, &lam_op_cho_solve, (lam_value[]){factor, y.cotangent}, 2, b->node->attrs);
    lam_give(b, 1, lam_as_solution(g, b->node, z));
    if (!lam_wants(b, 0)) return;
    lam_value s = lam_node_sum_to(g, product(g, z, flipped(g, y.x)), lam_value_type(g, l));
    s = with_triangle(g, &lam_op_trmm, l, plus(g, s, flipped(g, s)), ON_RIGHT);
    lam_give(b, 0, lam_node_transpose(g, triangle_of(g, negated(g, s), true, true), upper));
}

const lam_rules lam_op_cho_solve = {
    .about = {"cho_solve", "a^-1 b, given the Cholesky factor l of a", LAM_INPUTS(2, "l", "b"),
              .n_outputs = 1, LAM_PARAMS(lower_param), .failure = lam_singular},
    .infer = lam_infer_solve,
    .expand = expand_cho_solve,
    .relate = lam_relate_solve,
    .gradient = cho_solve_gradient,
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

static void relate_sided(lam_relation *r)
{
    lam_relate_real(r, lam_flag(r->node, RIGHTSIDE) ? "nn,mn->mn" : "mm,mn->mn");
}

/* b gets z, which is the same operation on G with t transposed. On the left, op(t) then gets
 * alpha G b^T from a product, and -z x^T / alpha from a solve. */
static void sided_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_node *node = b->node;
    const bool solves = node->op == &lam_op_trsm, unit = solves && lam_flag(node, UNIT_DIAGONAL);
    const bool right = lam_flag(node, RIGHTSIDE), lower = lam_flag(node, LOWER);
    const unsigned how = (right ? ON_RIGHT : ON_LEFT) |
                         (lam_flag(node, TRANSPOSE) ? 0 : TRANSPOSED) | (lower ? 0 : UPPER) |
                         (unit ? UNIT : 0);
    const double alpha = lam_attr_at(node, ALPHA)->scalar.value;
    const lam_value t = lam_real_input(g, node, 0);
    const lam_value z = with_triangle(g, node->op, t, b->cotangents[0], how);
    if (lam_wants(b, 1)) lam_give(b, 1, scaled(g, alpha, z));
    if (!lam_wants(b, 0)) return;

    const lam_value first = solves ? z : b->cotangents[0];
    const lam_value second = flipped(g, solves ? node->output : lam_real_input(g, node, 1));
    lam_value x = right ? product(g, second, first) : product(g, first, second);
    x = lam_node_sum_to(g, scaled(g, solves ? -1 : alpha, x), lam_value_type(g, t));
    lam_give(b, 0,
             triangle_of(g, lam_node_transpose(g, x, lam_flag(node, TRANSPOSE)), lower, !unit));
}

const lam_rules lam_op_trsm = {
    .about = {"trsm", "alpha op(a)^-1 b, or alpha b op(a)^-1, for a triangular a",
              LAM_INPUTS(2, "a", "b"), .n_outputs = 1, LAM_PARAMS(trsm_params),
              .failure = lam_singular},
    .infer = infer_sided,
    .expand = expand_sided,
    .relate = relate_sided,
    .gradient = sided_gradient,
};

const lam_rules lam_op_trmm = {
    .about = {"trmm", "alpha op(a) b, or alpha b op(a), for a triangular a",
              LAM_INPUTS(2, "a", "b"), .n_outputs = 1, .params = trsm_params,
              .n_params = UNIT_DIAGONAL},
    .infer = infer_sided,
    .expand = expand_sided,
    .relate = relate_sided,
    .gradient = sided_gradient,
};

enum { SOLVE_TRANS, SOLVE_LOWER, SOLVE_UNIT_DIAGONAL };
static const lam_param_info solve_triangular_params[] = {
    {LAM_FLAG("trans", false, "transpose a")},
    {LAM_FLAG("lower", false, "use the lower triangle")},
    {LAM_FLAG("unit_diagonal", false, "take the diagonal as 1")},
};

static void expand_solve_triangular(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_attr attrs[] = {
        [ALPHA].scalar = lam_one,
        [TRANSPOSE] = *lam_attr_at(node, SOLVE_TRANS),
        [LOWER] = *lam_attr_at(node, SOLVE_LOWER),
        [UNIT_DIAGONAL] = *lam_attr_at(node, SOLVE_UNIT_DIAGONAL),
    };
    lam_value b = lam_solves_for_vector(g, node) ? as_column(g, node->inputs[1]) : node->inputs[1];
    lam_node_all(g, &lam_op_trsm, (lam_value[]){node->inputs[0], b}, 2, attrs, results);
    results[0] = lam_as_solution(g, node, results[0]);
}

const lam_rules lam_op_solve_triangular = {
    .about = {"solve_triangular", "op(a)^-1 b for a triangular a, as in scipy.linalg",
              LAM_INPUTS(2, "a", "b"), .n_outputs = 1, LAM_PARAMS(solve_triangular_params),
              .failure = lam_singular},
    .infer = lam_infer_solve,
    .expand = expand_solve_triangular,
    .relate = lam_relate_solve,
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

static void sumlogdiag_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    lam_value slopes = reciprocal(g, lam_node_diagonal(g, lam_real_input(g, b->node, 0), 0));
    lam_give(b, 0, diagonal_matrix(g, chained(g, as_column(g, b->cotangents[0]), slopes)));
}

const lam_rules lam_op_sumlogdiag = {
    .about = {"sumlogdiag", "sum of the logarithms of each matrix's diagonal", LAM_INPUTS(1, "a"),
              .n_outputs = 1},
    .infer = infer_sumlogdiag,
    .expand = expand_sumlogdiag,
    .cores = "nn->",
    .gradient = sumlogdiag_gradient,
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

static void relate_syrk(lam_relation *r)
{
    lam_relate_real(r, lam_flag(r->node, TRANSPOSE) ? "mn->nn" : "mn->mm");
}

static void syrk_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_value a = lam_real_input(g, b->node, 0);
    const int rank = lam_value_type(g, a)->rank, summed = rank - 1 - lam_flag(b->node, TRANSPOSE);
    lam_contract_attrs spelled = {.alpha = lam_attr_at(b->node, ALPHA)->scalar};
    spelled.a = spelled.b = spelled.out = lam_plain_term(rank);
    spelled.a.label[rank - 1] = rank - 2;
    spelled.b.label[rank - 2] = rank - 1;
    spelled.a.label[summed] = spelled.b.label[summed] = rank;
    if (lam_give_as_matrix_function(b, (lam_value[]){a, a}, &spelled)) return;

    lam_value s = plus(g, b->cotangents[0], flipped(g, b->cotangents[0]));
    s = lam_flag(b->node, TRANSPOSE) ? product(g, a, s) : product(g, s, a);
    lam_give(b, 0, scaled(g, lam_attr_at(b->node, ALPHA)->scalar.value, s));
}

const lam_rules lam_op_syrk = {
    .about = {"syrk", "alpha op(a) op(a)^T", LAM_INPUTS(1, "a"), .n_outputs = 1,
              .params = trsm_params, .n_params = RIGHTSIDE},
    .infer = infer_syrk,
    .expand = expand_syrk,
    .relate = relate_syrk,
    .gradient = syrk_gradient,
};
