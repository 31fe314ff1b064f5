/* The Cholesky factorization, and what its factor gives. */
#include "ops/linalg/batched.h"
#include "ops/linalg/cholesky_gradient.h"
#include "ops/linalg/one_triangle.h"

static const char not_definite[] = "is not positive definite, or not finite";

static const lam_param_info lower_param[] = {{LAM_LOWER}}, upper_param[] = {{LAM_UPPER_FLAG}};

static void expand_potrf(lam_graph *g, const lam_node *node, lam_value *results)
{
    bool upper = !lam_flag(node, 0);
    lam_made lower = lam_node_potrf(g, lam_node_transpose(g, lam_real_input(g, node, 0), upper));
    results[0] = lam_node_transpose(g, lower.x, upper);
    results[1] = lower.codes;
}

/* The transpose of a Hermitian matrix, which for reals is no work. */
static lam_value hermitian_transposed(lam_graph *g, lam_value x, bool when)
{
    return when ? lam_node_conj(g, x) : x;
}

static void potrf_gradient(lam_backward *b)
{
    const bool upper = !lam_flag(b->node, 0);
    const lam_value l = lam_node_transpose(b->g, b->node->output, upper);
    const lam_value dl = lam_node_transpose(b->g, b->cotangents[0], upper);
    lam_give_triangle(b, b->node->inputs[0], upper,
                      hermitian_transposed(b->g, lam_pull_through_potrf(b->g, l, dl), upper));
}

/* l tril(l^-1 da l^-T), with half of the diagonal. */
static void potrf_tangent(lam_forward *f)
{
    lam_graph *g = f->g;
    const bool upper = !lam_flag(f->node, 0);
    const lam_value l = lam_node_transpose(g, f->node->output, upper);
    lam_value x = hermitian_transposed(g, lam_tangent_of_triangle(f, upper), upper);
    x = with_triangle(g, &lam_op_trsm, l, x, ON_LEFT);
    x = with_triangle(g, &lam_op_trsm, l, x, ON_RIGHT | ADJOINT);
    x = where(g, lam_node_mask(g, x, LAM_FN_EQUAL, 0), scaled(g, 0.5, x),
              triangle_of(g, x, true, false));
    x = triangle_of(g, with_triangle(g, &lam_op_trmm, l, x, ON_LEFT), true, true);
    lam_add_tangent(f, 0, lam_node_transpose(g, x, upper));
}

const lam_rules lam_op_potrf = {
    .about = {"potrf", "Cholesky factor of each matrix", LAM_INPUTS(1, "a"), .n_outputs = 1,
              LAM_PARAMS(lower_param), .failure = not_definite},
    .batch = lam_batch_leading,
    .infer = lam_infer_square,
    .expand = expand_potrf,
    .cores = "nn->nn",
    .gradient = potrf_gradient,
    .tangent = potrf_tangent,
    .takes_adjoints = true,
};

/* A synonym of potrf, whose flag has the opposite sense. */
static void expand_cholesky(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_node_all(g, &lam_op_potrf, node->inputs, 1, &(lam_attr){!lam_flag(node, 0)}, results);
}

const lam_rules lam_op_cholesky = {
    .about = {"cholesky", "Cholesky factor of each matrix, as numpy.linalg.cholesky",
              LAM_INPUTS(1, "a"), .n_outputs = 1, LAM_PARAMS(upper_param), .failure = not_definite},
    .infer = lam_infer_square,
    .expand = expand_cholesky,
    .cores = "nn->nn",
};

/* l^-1 b, where l is a Cholesky factor if `lower`, and else its adjoint. */
static lam_made solve_with_factor(lam_graph *g, lam_value factor, bool lower, lam_value b)
{
    return lam_node_triangular(g, LAM_OP_TRSM, lam_one, lower ? factor : lam_node_conj(g, factor),
                               !lower, b, LAM_DO_CHECK | (lower ? 0 : LAM_DO_UPPER));
}

/* How a node's first input is read, to be l. */
static unsigned reading_of_factor(const lam_node *node)
{
    return lam_flag(node, 0) ? 0 : UPPER | ADJOINT;
}

/* (l l^T)^-1 = l^-T l^-1. */
static void expand_potri(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_value factor = lam_real_input(g, node, 0);
    lam_made root =
        solve_with_factor(g, factor, lam_flag(node, 0), lam_node_eye(g, factor, LAM_NO_VALUE));
    const lam_value left = adjoint(g, root.x);
    results[0] = lam_has_planes(g, left) ? mirrored(g, product(g, left, root.x))
                                         : lam_node_syrk(g, lam_one, left);
    results[1] = root.codes;
}

/* -tril(y (G + G^T) l^-T) */
static void potri_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const bool upper = !lam_flag(b->node, 0);
    const lam_value l = adjoint_if(g, lam_real_input(g, b->node, 0), upper);
    lam_value x = plus(g, b->cotangents[0], adjoint(g, b->cotangents[0]));
    x = with_triangle(g, &lam_op_trsm, l, product(g, b->node->output, x), ON_RIGHT | ADJOINT);
    lam_give_matrices(b, 0, adjoint_if(g, triangle_of(g, negated(g, x), true, true), upper));
}

/* -(x + x^T), where x = y dl l^-1. */
static void potri_tangent(lam_forward *f)
{
    lam_graph *g = f->g;
    const unsigned how = ON_RIGHT | reading_of_factor(f->node);
    lam_value x = with_triangle(g, &lam_op_trmm, lam_tangent(f, 0), f->node->output, how);
    x = with_triangle(g, &lam_op_trsm, f->node->inputs[0], x, how);
    lam_add_tangent(f, 0, scaled(g, -2, symmetric_part(g, x)));
}

const lam_rules lam_op_potri = {
    .about = {"potri", "a^-1, given the Cholesky factor l of a", LAM_INPUTS(1, "l"), .n_outputs = 1,
              LAM_PARAMS(lower_param), .failure = lam_singular},
    .batch = lam_batch_leading,
    .infer = lam_infer_square,
    .expand = expand_potri,
    .cores = "nn->nn",
    .gradient = potri_gradient,
    .tangent = potri_tangent,
    .takes_adjoints = true,
};

static void expand_cho_solve(lam_graph *g, const lam_node *node, lam_value *results)
{
    bool lower = lam_flag(node, 0);
    lam_system in = lam_real_system(g, node);
    lam_made y = solve_with_factor(g, in.a, lower, in.b);
    const lam_value second = lower ? lam_node_conj(g, in.a) : in.a;
    lam_made x = lam_node_triangular(g, LAM_OP_TRSM, lam_one, second, lower, y.x,
                                     (lower ? 0 : LAM_DO_UPPER));
    results[0] = lam_as_solution(g, node, x.x);
    results[1] = y.codes;
}

/* With z = (l l^T)^-1 G, l gets -tril((z x^T + x z^T) l). */
static void cho_solve_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const bool upper = !lam_flag(b->node, 0);
    const lam_value factor = lam_real_input(g, b->node, 0), l = adjoint_if(g, factor, upper);
    const lam_solution y = lam_solution_of(b);
    const lam_value z =
        lam_node_of(g, &lam_op_cho_solve, (lam_value[]){factor, y.cotangent}, 2, b->node->attrs);
    lam_give_matrices(b, 1, lam_as_solution(g, b->node, z));
    if (!lam_wants(b, 0)) return;
    lam_value s = product(g, z, adjoint(g, y.x));
    const lam_support used = lam_used_matrices(b, s);
    if (!lam_is_partial(used)) s = lam_node_sum_to(g, s, lam_value_type(g, l));
    s = lam_confined(g, used,
                     with_triangle(g, &lam_op_trmm, l, plus(g, s, adjoint(g, s)), ON_RIGHT));
    s = adjoint_if(g, triangle_of(g, negated(g, s), true, true), upper);
    lam_give_within(b, 0, s, used);
}

/* p q^T x, for two matrices that are read as the factor is. */
static lam_value through_factors(lam_graph *g, const lam_node *node, lam_value p, lam_value q,
                                 lam_value x)
{
    const unsigned how = reading_of_factor(node);
    return with_triangle(g, &lam_op_trmm, p, with_triangle(g, &lam_op_trmm, q, x, how ^ ADJOINT),
                         how);
}

/* (l l^T)^-1 (db - dl l^T x - l dl^T x) */
static void cho_solve_tangent(lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_node *node = f->node;
    const lam_moving_solution y = lam_moving_solution_of(f);
    const lam_value l = node->inputs[0], dl = lam_tangent(f, 0);
    lam_value rest = y.of_b;
    if (dl != LAM_NO_VALUE) {
        rest = minus(g, rest, through_factors(g, node, dl, l, y.x));
        rest = minus(g, rest, through_factors(g, node, l, dl, y.x));
    }
    lam_add_tangent(f, 0, lam_as_solution(g, node, lam_node_with_input(g, node, 1, rest)));
}

const lam_rules lam_op_cho_solve = {
    .about = {"cho_solve", "a^-1 b, given the Cholesky factor l of a", LAM_INPUTS(2, "l", "b"),
              .n_outputs = 1, LAM_PARAMS(lower_param), .failure = lam_singular},
    .batch = lam_batch_system,
    .infer = lam_infer_solve,
    .expand = expand_cho_solve,
    .relate = lam_relate_solve,
    .gradient = cho_solve_gradient,
    .tangent = cho_solve_tangent,
    .takes_adjoints = true,
};
