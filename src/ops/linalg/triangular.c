/* Products and solves with a triangle, the logarithms of its diagonal, and a a^T. */
#include "ops/linalg/batched.h"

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

/* The `detail` of trmm and trsm is their instruction. */
static lam_opcode opcode_of(const lam_node *node)
{
    return *(const lam_opcode *)node->op->detail;
}

/* b op(t) is the transpose of op(t)^T b^T. */
static void expand_sided(lam_graph *g, const lam_node *node, lam_value *results)
{
    bool solves = opcode_of(node) == LAM_OP_TRSM, right = lam_flag(node, RIGHTSIDE);
    unsigned options = (lam_flag(node, LOWER) ? 0 : LAM_DO_UPPER) |
                       (solves && lam_flag(node, UNIT_DIAGONAL) ? LAM_DO_UNIT_DIAGONAL : 0);
    lam_system in = lam_real_system(g, node);
    lam_made made =
        lam_node_triangular(g, opcode_of(node), lam_attr_at(node, ALPHA)->scalar, in.a,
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
    const bool solves = opcode_of(node) == LAM_OP_TRSM,
               unit = solves && lam_flag(node, UNIT_DIAGONAL);
    const bool right = lam_flag(node, RIGHTSIDE), lower = lam_flag(node, LOWER);
    const unsigned how = (right ? ON_RIGHT : ON_LEFT) |
                         (lam_flag(node, TRANSPOSE) ? 0 : TRANSPOSED) | (lower ? 0 : UPPER) |
                         (unit ? UNIT : 0);
    const double alpha = lam_attr_at(node, ALPHA)->scalar.value;
    const lam_value t = lam_real_input(g, node, 0);
    const lam_value z = with_triangle(g, node->op, t, b->cotangents[0], how);
    if (lam_wants(b, 1)) lam_give_matrices(b, 1, scaled(g, alpha, z));
    if (!lam_wants(b, 0)) return;

    const lam_value first = solves ? z : b->cotangents[0];
    const lam_value second = transposed(g, solves ? node->output : lam_real_input(g, node, 1));
    lam_value x = right ? product(g, second, first) : product(g, first, second);
    const lam_support used = lam_used_matrices(b, x);
    x = lam_confined(g, used, scaled(g, solves ? -1 : alpha, x));
    x = lam_node_transpose(g, lam_node_sum_to(g, x, lam_value_type(g, t)),
                           lam_flag(node, TRANSPOSE));
    lam_give_within(b, 0, triangle_of(g, x, lower, !unit), used);
}

/* On the left, op(t)^-1 (alpha db - op(dt) x). */
static void trsm_tangent(lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_node *node = f->node;
    const bool lower = lam_flag(node, LOWER), unit = lam_flag(node, UNIT_DIAGONAL);
    const unsigned how = (lam_flag(node, RIGHTSIDE) ? ON_RIGHT : ON_LEFT) |
                         (lam_flag(node, TRANSPOSE) ? TRANSPOSED : 0) | (lower ? 0 : UPPER);
    lam_value rest = scaled(g, lam_attr_at(node, ALPHA)->scalar.value, lam_real_tangent(f, 1));
    lam_value dt = lam_real_tangent(f, 0);
    if (dt != LAM_NO_VALUE) {
        if (unit) dt = triangle_of(g, dt, lower, false);
        rest = minus(g, rest, with_triangle(g, &lam_op_trmm, dt, node->output, how));
    }
    lam_add_tangent(f, 0,
                    with_triangle(g, &lam_op_trsm, node->inputs[0], rest, how | (unit ? UNIT : 0)));
}

static void trmm_tangent(lam_forward *f)
{
    for (size_t i = 0; i < 2; i++)
        lam_add_tangent(f, 0, lam_node_with_input(f->g, f->node, i, lam_tangent(f, i)));
}

const lam_rules lam_op_trsm = {
    .about = {"trsm", "alpha op(a)^-1 b, or alpha b op(a)^-1, for a triangular a",
              LAM_INPUTS(2, "a", "b"), .n_outputs = 1, LAM_PARAMS(trsm_params),
              .failure = lam_singular},
    .batch = lam_batch_system,
    .infer = infer_sided,
    .expand = expand_sided,
    .relate = relate_sided,
    .gradient = sided_gradient,
    .tangent = trsm_tangent,
    .detail = &(const lam_opcode){LAM_OP_TRSM},
};

const lam_rules lam_op_trmm = {
    .about = {"trmm", "alpha op(a) b, or alpha b op(a), for a triangular a",
              LAM_INPUTS(2, "a", "b"), .n_outputs = 1, .params = trsm_params,
              .n_params = UNIT_DIAGONAL},
    .batch = lam_batch_system,
    .infer = infer_sided,
    .expand = expand_sided,
    .relate = relate_sided,
    .gradient = sided_gradient,
    .tangent = trmm_tangent,
    .detail = &(const lam_opcode){LAM_OP_TRMM},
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
    lam_give_matrices(b, 0, diagonal_matrix(g, times(g, as_column(g, b->cotangents[0]), slopes)));
}

static void sumlogdiag_tangent(lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_value diagonal = lam_node_diagonal(g, lam_real_input(g, f->node, 0), 0);
    const lam_value terms = over(g, lam_node_diagonal(g, lam_tangent(f, 0), 0), diagonal);
    lam_add_tangent(f, 0, lam_node_select(g, reduced(g, &lam_op_sum, terms, 1), -1, 0));
}

const lam_rules lam_op_sumlogdiag = {
    .about = {"sumlogdiag", "sum of the logarithms of each matrix's diagonal", LAM_INPUTS(1, "a"),
              .n_outputs = 1},
    .batch = lam_batch_leading,
    .infer = infer_sumlogdiag,
    .expand = expand_sumlogdiag,
    .cores = "nn->",
    .gradient = sumlogdiag_gradient,
    .tangent = sumlogdiag_tangent,
};

static lam_status infer_syrk(lam_graph *g, const lam_node *node, lam_type *results)
{
    lam_core a = lam_core_of(g, node->inputs[0]);
    int64_t n = lam_flag(node, TRANSPOSE) ? a.cols : a.rows;
    return lam_infer_batched(g, node, (const char *[]){"mn"}, &LAM_MATRIX(n, n), results);
}

/* Neither lanes nor libraries keep a long float32 sum from drifting. So the columns go in slices,
 * as one more batch, whose results a contraction adds up. */
static lam_value sliced_syrk(lam_graph *g, lam_scalar alpha, lam_value a)
{
    enum { SLICE = 8192 };
    lam_type type = *lam_value_type(g, a);
    const int64_t columns = lam_core_of(g, a).cols;
    if (type.dtype != LAM_FLOAT32 || columns <= SLICE || type.rank == LAM_MAX_RANK)
        return lam_node_syrk(g, alpha, a);

    const int rows = type.rank - 2;
    const int64_t left = columns % SLICE;
    type.shape[rows + 1] = columns / SLICE;
    type.shape[type.rank++] = SLICE;
    const lam_value cut =
        lam_node_reshape(g, lam_node_slice(g, a, -1, left, columns - left), &type);
    const lam_term from = lam_plain_term(type.rank);
    lam_term to = from;
    to.label[rows] = rows + 1, to.label[rows + 1] = rows;
    type.shape[rows + 1] = type.shape[rows], type.shape[rows] = columns / SLICE;
    const lam_value each = lam_node_syrk(g, alpha, lam_node_relabel(g, cut, &from, &to, &type));
    const lam_value sum = lam_node_of(g, &lam_op_sum, &each, 1,
                                      (lam_attr[]){{.list = {(const int64_t[]){-3}, 1}}, {false}});
    return left ? plus(g, sum, lam_node_syrk(g, alpha, lam_node_slice(g, a, -1, 0, left))) : sum;
}

static void expand_syrk(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_value a = lam_node_transpose(g, lam_real_input(g, node, 0), lam_flag(node, TRANSPOSE));
    results[0] = sliced_syrk(g, lam_attr_at(node, ALPHA)->scalar, a);
}

static void relate_syrk(lam_relation *r)
{
    lam_relate_real(r, lam_flag(r->node, TRANSPOSE) ? "mn->nn" : "mn->mm");
}

static void syrk_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_value a = lam_real_input(g, b->node, 0);
    lam_value s = plus(g, b->cotangents[0], transposed(g, b->cotangents[0]));
    s = lam_flag(b->node, TRANSPOSE) ? product(g, a, s) : product(g, s, a);
    lam_give_matrices(b, 0, scaled(g, lam_attr_at(b->node, ALPHA)->scalar.value, s));
}

static void syrk_tangent(lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_value a = lam_real_input(g, f->node, 0), turned = transposed(g, lam_tangent(f, 0));
    const lam_value half =
        lam_flag(f->node, TRANSPOSE) ? product(g, turned, a) : product(g, a, turned);
    const double alpha = lam_attr_at(f->node, ALPHA)->scalar.value;
    lam_add_tangent(f, 0, scaled(g, alpha, plus(g, half, transposed(g, half))));
}

const lam_rules lam_op_syrk = {
    .about = {"syrk", "alpha op(a) op(a)^T", LAM_INPUTS(1, "a"), .n_outputs = 1,
              .params = trsm_params, .n_params = RIGHTSIDE},
    .batch = lam_batch_leading,
    .infer = infer_syrk,
    .expand = expand_syrk,
    .relate = relate_syrk,
    .gradient = syrk_gradient,
    .tangent = syrk_tangent,
};
