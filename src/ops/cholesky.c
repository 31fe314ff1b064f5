/* The Cholesky factorization, and what its factor gives. */
#include "ops/batched.h"

static const char not_definite[] = "is not positive definite, or not finite";

static const lam_param_info lower_param[] = {{LAM_LOWER}}, upper_param[] = {{LAM_UPPER_FLAG}};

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
    /* On a GPU, smaller blocks cost more in launches than they save. */
    enum { LARGEST_BLOCK = 320, LARGEST_GPU_BLOCK = 1024, ALIGNED = 16 };
    const int64_t n = lam_core_of(g, l).rows, half = lam_round_up(n / 2, ALIGNED);
    if (n <= (g->status == LAM_OK && g->values[l].site == LAM_ON_GPU ? LARGEST_GPU_BLOCK
                                                                     : LARGEST_BLOCK))
        return pull_through_block(g, l, dl);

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
    lam_give_matrices(
        b, 0, pull_through_potrf(b->g, l, lam_node_transpose(b->g, b->cotangents[0], upper)));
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
                               LAM_DO_CHECK | (lower ? 0 : LAM_DO_UPPER));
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
    lam_give_matrices(b, 0,
                      lam_node_transpose(g, triangle_of(g, negated(g, x), true, true), upper));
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
        lam_node_triangular(g, LAM_OP_TRSM, lam_one, in.a, lower, y.x, (lower ? 0 : LAM_DO_UPPER));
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
    lam_give_matrices(b, 1, lam_as_solution(g, b->node, z));
    if (!lam_wants(b, 0)) return;
    lam_value s = product(g, z, flipped(g, y.x));
    if (!b->is_behind_where) s = lam_node_sum_to(g, s, lam_value_type(g, l));
    s = lam_spared(b, with_triangle(g, &lam_op_trmm, l, plus(g, s, flipped(g, s)), ON_RIGHT));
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
