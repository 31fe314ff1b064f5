/* What the LU factorization gives: solutions, inverses and determinants. */
#include "ops/guards.h"
#include "ops/linalg/batched.h"

/* u^-1 l^-1 b, for a b in the order of the factors' rows. The last step finds the failures: a
 * matrix that is singular, or not finite, shows it on u's diagonal. */
static lam_made substitute(lam_graph *g, lam_value lu, lam_value b)
{
    lam_made y = lam_node_triangular(g, LAM_OP_TRSM, lam_one, lu, false, b, LAM_DO_UNIT_DIAGONAL);
    return lam_node_triangular(g, LAM_OP_TRSM, lam_one, lu, false, y.x,
                               LAM_DO_UPPER | LAM_DO_CHECK);
}

/* a^-T b, from the factors of a. */
static lam_made substitute_transposed(lam_graph *g, lam_value lu, lam_value order, lam_value b)
{
    lam_made y =
        lam_node_triangular(g, LAM_OP_TRSM, lam_one, lu, true, b, LAM_DO_UPPER | LAM_DO_CHECK);
    y.x = lam_node_triangular(g, LAM_OP_TRSM, lam_one, lu, true, y.x, LAM_DO_UNIT_DIAGONAL).x;
    y.x = lam_node_permute(g, order, y.x, LAM_DO_UNDO);
    return y;
}

/* Each of the two solves has the other as its gradient, so one factorization serves them all. */
typedef struct solver {
    bool transposes;
    const lam_rules *adjoint;
} solver;

/* A matrix that many right-hand sides share is factored once. */
static void expand_solve(lam_graph *g, const lam_node *node, lam_value *results)
{
    const solver *op = node->op->detail;
    lam_value a = lam_real_input(g, node, 0);
    lam_system in = lam_real_system(g, node);
    lam_made factors = lam_node_lu(g, a);
    lam_value order = lam_node_broadcast_batch(g, factors.order, &in.batch);
    lam_value lu = lam_node_broadcast_batch(g, factors.lu, &in.batch);
    lam_made x = op->transposes ? substitute_transposed(g, lu, order, in.b)
                                : substitute(g, lu, lam_node_permute(g, order, in.b, 0));
    results[0] = lam_as_solution(g, node, x.x);
    results[1] = x.codes;
}

/* b gets z = op(a)^-T G, and op(a) gets -z x^T. */
static void solve_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_solution y = lam_solution_of(b);
    const solver *op = b->node->op->detail;
    const bool transposes = op->transposes;
    const lam_value inputs[] = {lam_real_input(g, b->node, 0), y.cotangent};
    const lam_value z = lam_node_of(g, op->adjoint, inputs, 2, NULL);
    lam_give_matrices(b, 1, lam_as_solution(g, b->node, z));
    if (!lam_wants(b, 0)) return;
    const lam_value outer = product(g, transposes ? y.x : z, transposed(g, transposes ? z : y.x));
    lam_give_matrices(b, 0, negated(g, outer));
}

/* op(a)^-1 (db - op(da) x) */
static void solve_tangent(lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_node *node = f->node;
    const lam_moving_solution y = lam_moving_solution_of(f);
    lam_value da = lam_real_tangent(f, 0);
    if (((const solver *)node->op->detail)->transposes) da = transposed(g, da);
    const lam_value dx = lam_node_with_input(g, node, 1, minus(g, y.of_b, product(g, da, y.x)));
    lam_add_tangent(f, 0, lam_as_solution(g, node, dx));
}

static const lam_rules solve_transposed = {
    .about = {"solve_transposed", "a^-T b", LAM_INPUTS(2, "a", "b"), .n_outputs = 1,
              .failure = lam_singular},
    .batch = lam_batch_system,
    .infer = lam_infer_solve,
    .expand = expand_solve,
    .gradient = solve_gradient,
    .tangent = solve_tangent,
    .detail = &(const solver){true, &lam_op_solve},
};

const lam_rules lam_op_solve = {
    .about = {"solve", "a^-1 b, as numpy.linalg.solve", LAM_INPUTS(2, "a", "b"), .n_outputs = 1,
              .failure = lam_singular},
    .batch = lam_batch_system,
    .infer = lam_infer_solve,
    .expand = expand_solve,
    .relate = lam_relate_solve,
    .gradient = solve_gradient,
    .tangent = solve_tangent,
    .detail = &(const solver){false, &solve_transposed},
};

static void expand_inverse(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_made factors = lam_node_lu(g, lam_real_input(g, node, 0));
    lam_made x = substitute(g, factors.lu, lam_node_eye(g, factors.lu, factors.order));
    results[0] = x.x;
    results[1] = x.codes;
}

static void inverse_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_value yt = transposed(g, b->node->output);
    lam_give_matrices(b, 0, negated(g, product(g, product(g, yt, b->cotangents[0]), yt)));
}

static void inverse_tangent(lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_value y = f->node->output;
    lam_add_tangent(f, 0, negated(g, product(g, product(g, y, lam_tangent(f, 0)), y)));
}

const lam_rules lam_op_inv = {
    .about = {"inv", "inverse of each matrix", LAM_INPUTS(1, "a"), .n_outputs = 1,
              .failure = lam_singular},
    .batch = lam_batch_leading,
    .infer = lam_infer_square,
    .expand = expand_inverse,
    .cores = "nn->nn",
    .gradient = inverse_gradient,
    .tangent = inverse_tangent,
};

static void expand_synonym_of_inv(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_node_all(g, &lam_op_inv, node->inputs, 1, NULL, results);
}

const lam_rules lam_op_inverse = {
    .about = {"inverse", "inv, by MXNet's name", LAM_INPUTS(1, "a"), .n_outputs = 1,
              .failure = lam_singular},
    .infer = lam_infer_square,
    .expand = expand_synonym_of_inv,
    .cores = "nn->nn",
};

static lam_status infer_lu(lam_graph *g, const lam_node *node, lam_type *results)
{
    const lam_core core = lam_core_of(g, node->inputs[0]);
    const lam_status status = lam_infer_batched(g, node, (const char *[]){"nn"},
                                                (lam_core[]){core, LAM_VECTOR(core.rows)}, results);
    results[1].dtype = LAM_INT32;
    return status;
}

static void expand_lu(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_made factors = lam_node_lu(g, lam_real_input(g, node, 0));
    results[0] = factors.lu;
    results[1] = lam_node_convert(g, lam_node_select(g, factors.order, -2, 0), LAM_INT32);
}

/* With p a = l u and x = l^-1 p da u^-1: l tril(x, -1) + triu(x) u. */
static void lu_tangent(lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_value lu = f->node->output, order = as_column(g, lu + 1);
    const lam_value rows =
        lam_node_of(g, &lam_op_take_along_axis, (lam_value[]){lam_real_tangent(f, 0), order}, 2,
                    &(lam_attr){-2});
    lam_value x = with_triangle(g, &lam_op_trsm, lu, rows, UNIT);
    x = with_triangle(g, &lam_op_trsm, lu, x, ON_RIGHT | UPPER);
    const lam_value below = triangle_of(g, x, true, false);
    const lam_value lower = plus(g, below, product(g, triangle_of(g, lu, true, false), below));
    const lam_value upper =
        with_triangle(g, &lam_op_trmm, lu, triangle_of(g, x, false, true), ON_RIGHT | UPPER);
    lam_add_tangent(f, 0, plus(g, lower, upper));
}

/* The transpose of that. */
static void lu_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_value lu = b->node->output, order = as_column(g, lu + 1), given = b->cotangents[0];
    const lam_value below = transposed(g, triangle_of(g, lu, true, false));
    const lam_value lower = plus(g, given, product(g, below, given));
    const lam_value upper =
        with_triangle(g, &lam_op_trmm, lu, given, ON_RIGHT | UPPER | TRANSPOSED);
    lam_value x = where(g, lam_node_mask(g, lu, LAM_FN_LESS, 0), lower, upper);
    x = with_triangle(g, &lam_op_trsm, lu, x, ON_RIGHT | UPPER | TRANSPOSED);
    x = with_triangle(g, &lam_op_trsm, lu, x, UNIT | TRANSPOSED);
    const lam_value places =
        lam_node_of(g, &lam_op_argsort, &order, 1, (lam_attr[]){{-2}, {false}});
    const lam_value inputs[] = {x, places};
    lam_give_matrices(b, 0, lam_node_of(g, &lam_op_take_along_axis, inputs, 2, &(lam_attr){-2}));
}

const lam_rules lam_op_lu_with_order = {
    .about = {"lu_with_order", "l and u in one matrix, and the order of rows: a[order] = l u",
              LAM_INPUTS(1, "a"), .n_outputs = 2},
    .batch = lam_batch_leading,
    .guard = lam_guard_matrices,
    .infer = infer_lu,
    .expand = expand_lu,
    .gradient = lu_gradient,
    .tangent = lu_tangent,
};

static lam_status infer_det(lam_graph *g, const lam_node *node, lam_type *results)
{
    return lam_infer_batched(g, node, (const char *[]){"nn"}, (lam_core[]){LAM_NUMBER, LAM_NUMBER},
                             results);
}

/* A row's `detail` is the instruction's options. */
static void expand_det(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_made factors = lam_node_lu(g, lam_real_input(g, node, 0));
    lam_made made = lam_node_det(g, factors, *(const unsigned *)node->op->detail);
    for (size_t i = 0; i < node->op->about.n_outputs; i++) results[i] = made.results[i];
}

/* det(a) a^-T, with both from one factorization, which is accurate even where a is nearly singular.
 * The last step mends it where a is singular, or the two do not multiply within range. */
static void expand_cofactors(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_made f = lam_node_lu(g, node->inputs[0]);
    const lam_value det = lam_node_det(g, f, 0).x, rows = lam_node_eye(g, f.lu, f.order);
    lam_value y =
        lam_node_triangular(g, LAM_OP_TRSM, lam_one, f.lu, false, rows, LAM_DO_UNIT_DIAGONAL).x;
    lam_value x = lam_node_triangular(g, LAM_OP_TRSM, lam_one, f.lu, false, y, LAM_DO_UPPER).x;
    x = times(g, as_matrix(g, det), x);
    y = times(g, as_matrix(g, f.sign), y);
    results[0] = transposed(g, lam_node_cofactor(g, f.lu, y, x));
}

/* a^-T, which fails not only at a zero pivot, but wherever rounding a's entries could change its
 * determinant by more than 1 part in 64. That test ignores the units of rows and columns. */
static lam_value inverse_unless_lost(lam_graph *g, lam_value a)
{
    const lam_value w = transposed(g, lam_node_of(g, &lam_op_inv, &a, 1, NULL));
    const lam_value shares = scaled(g, 64 * epsilon_of(g, a), stop_gradient(g, times(g, a, w)));
    const lam_value doubt = reduced(g, &lam_op_sum, squared_magnitude(g, shares), 2);
    return lam_node_unless(g, combine(g, LAM_FN_GREATER, doubt, number(g, doubt, 1)), w);
}

/* With c the cofactors, (<e, c> c - c e^T c) / det(a). That needs a^-1 = c^T / det(a), and its two
 * terms cancel as the determinant's do. */
static lam_value curvature_by_inverse(lam_graph *g, const lam_node *node, lam_value e)
{
    const lam_value c = node->output;
    lam_check_derivative(g, lam_rank_deficient);
    const lam_value w = inverse_unless_lost(g, node->inputs[0]);
    const lam_value along = times(g, reduced(g, &lam_op_sum, times(g, e, c), 2), w);
    return minus(g, along, product(g, product(g, c, transposed(g, e)), w));
}

/* The cofactors of one row are linear in each other row. So their derivative is a sum over those,
 * with the row of e in its place. Nothing is divided, so a may be singular. */
static lam_value curvature_by_rows(lam_graph *g, const lam_node *node, lam_value e)
{
    const lam_value a = node->inputs[0];
    const lam_value is_replaced = as_column(g, lam_node_mask(g, a, LAM_FN_EQUAL, 0));
    const lam_value rows = lam_node_new_axis(g, e, -3);
    const lam_value mixed = where(g, is_replaced, rows, lam_node_new_axis(g, a, -3));
    const lam_value each = lam_node_with_input(g, node, 0, mixed);
    const lam_value terms = where(g, is_replaced, number(g, a, 0), each);
    return lam_node_of(g, &lam_op_sum, &terms, 1,
                       (lam_attr[]){{.list = {(const int64_t[]){-3}, 1}}, {false}});
}

/* Entry (i, j) of each 3 by 3 matrix, counting round. */
static lam_view_attrs entry_at(const lam_type *type, int i, int j)
{
    lam_view_attrs entry = lam_whole_view(type);
    const int rows = entry.result.rank -= 2;
    entry.axis_of[rows] = entry.axis_of[rows + 1] = -1;
    entry.start[rows] = i % 3, entry.start[rows + 1] = j % 3;
    return entry;
}

/* The derivative along e of a[i, j] a[k, l]. The zeros of a Jacobian's seed add nothing. */
static lam_value along_pair(lam_graph *g, lam_value a, lam_value e, int i, int j, int k, int l)
{
    const lam_view_attrs first = entry_at(lam_value_type(g, a), i, j),
                         second = entry_at(lam_value_type(g, a), k, l);
    const lam_value one =
        times(g, lam_node_view(g, a, &first), lam_node_sparse_view(g, e, &second));
    return plus(g, one, times(g, lam_node_view(g, a, &second), lam_node_sparse_view(g, e, &first)));
}

/* Each cofactor of a 3 by 3 matrix is a difference of two products. */
static lam_value curvature_by_entries(lam_graph *g, const lam_node *node, lam_value e)
{
    const lam_value a = node->inputs[0];
    const lam_type *type = lam_value_type(g, a);
    lam_value entries[9];
    lam_view_attrs *views = lam_graph_take(g, LAM_COUNT(entries), sizeof *views);
    for (int n = 0; views && n < (int)LAM_COUNT(entries); n++) {
        const int i = n / 3, j = n % 3;
        const lam_value along = along_pair(g, a, e, i + 1, j + 1, i + 2, j + 2);
        views[n] = entry_at(type, i, j);
        entries[n] = minus(g, along, along_pair(g, a, e, i + 1, j + 2, i + 2, j + 1));
        if (entries[n] == LAM_NO_VALUE) entries[n] = lam_node_fill(g, &views[n].result, 0);
    }
    return views ? lam_node_assemble(g, type, LAM_COUNT(entries), entries, views) : LAM_NO_VALUE;
}

/* The Hessian of det, times e. It is symmetric, so this serves both modes. By rows, it costs n
 * factorizations. */
static lam_value curvature(lam_graph *g, const lam_node *node, lam_value e)
{
    enum { MOST_ROWS = 16 };
    const int64_t n = lam_core_of(g, node->output).rows;
    if (n == 3) return curvature_by_entries(g, node, e);
    return (n <= MOST_ROWS ? curvature_by_rows : curvature_by_inverse)(g, node, e);
}

static void cofactors_gradient(lam_backward *b)
{
    lam_give_matrices(b, 0, curvature(b->g, b->node, b->cotangents[0]));
}

static void cofactors_tangent(lam_forward *f)
{
    lam_add_tangent(f, 0, curvature(f->g, f->node, lam_tangent(f, 0)));
}

static const lam_rules cofactors = {
    .about = {"cofactors", "the gradient of det", LAM_INPUTS(1, "a"), .n_outputs = 1},
    .batch = lam_batch_leading,
    .guard = lam_guard_matrices,
    .infer = lam_infer_square,
    .expand = expand_cofactors,
    .gradient = cofactors_gradient,
    .tangent = cofactors_tangent,
};

static void det_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_value a = lam_real_input(g, b->node, 0);
    const lam_value slopes = lam_node_of(g, &cofactors, &a, 1, NULL);
    lam_give_matrices(b, 0, times(g, as_matrix(g, b->cotangents[0]), slopes));
}

/* With t = tr(a^-1 da), the logarithm moves by Re t, and the sign by i Im t times itself. So a real
 * sign has no slope. */
static void slogdet_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    lam_value weight = b->cotangents[1];
    if (lam_has_planes(g, b->node->output))
        weight = lam_node_complex(g, weight,
                                  lam_node_imag(g, times(g, b->cotangents[0], b->node->output)));
    if (weight == LAM_NO_VALUE) return;
    lam_check_derivative(g, lam_rank_deficient);
    const lam_value slopes = transposed(g, lam_node_of(g, &lam_op_inv, b->node->inputs, 1, NULL));
    lam_give_matrices(b, 0, times(g, as_matrix(g, weight), slopes));
}

/* The tangent of one number for each matrix, with those slopes. */
static lam_value moved_along(const lam_forward *f, lam_value slopes)
{
    lam_graph *g = f->g;
    const lam_value sums = reduced(g, &lam_op_sum, times(g, slopes, lam_tangent(f, 0)), 2);
    return lam_node_reshape(g, sums, lam_value_type(g, f->node->output));
}

static void det_tangent(lam_forward *f)
{
    const lam_value a = lam_real_input(f->g, f->node, 0);
    lam_add_tangent(f, 0, moved_along(f, lam_node_of(f->g, &cofactors, &a, 1, NULL)));
}

static void slogdet_tangent(lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_value sign = f->node->output;
    const bool turns = lam_has_planes(g, sign) && lam_needs(f, 0);
    if (!lam_needs(f, 1) && !turns) return;
    lam_check_derivative(g, lam_rank_deficient);
    const lam_value t =
        moved_along(f, transposed(g, lam_node_of(g, &lam_op_inv, f->node->inputs, 1, NULL)));
    lam_add_tangent(f, 1, lam_node_real(g, t));
    if (turns)
        lam_add_tangent(f, 0,
                        times(g, sign, lam_node_complex(g, LAM_NO_VALUE, lam_node_imag(g, t))));
}

const lam_rules lam_op_det = {
    .about = {"det", "determinant of each matrix", LAM_INPUTS(1, "a"), .n_outputs = 1},
    .batch = lam_batch_leading,
    .guard = lam_guard_matrices,
    .infer = infer_det,
    .expand = expand_det,
    .cores = "nn->",
    .gradient = det_gradient,
    .tangent = det_tangent,
    .detail = &(const unsigned){0},
};

const lam_rules lam_op_slogdet = {
    .about = {"slogdet", "sign, and logarithm of the magnitude, of each determinant",
              LAM_INPUTS(1, "a"), .n_outputs = 2},
    .batch = lam_batch_leading,
    .guard = lam_guard_matrices,
    .infer = infer_det,
    .expand = expand_det,
    .cores = "nn->",
    .gradient = slogdet_gradient,
    .tangent = slogdet_tangent,
    .detail = &(const unsigned){LAM_DO_LOGARITHM},
    .real_results = 1 << 1,
};
