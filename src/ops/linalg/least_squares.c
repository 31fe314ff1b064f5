/* Least squares and the pseudo-inverse, through the singular values. As in NumPy, both work in
 * float64: float32 cannot tell the small singular values of an ordinary fit from its own rounding.
 */
#include <math.h>

#include "ops/linalg/batched.h"
#include "ops/linalg/spectral/functions.h"

static const lam_param_info rcond_param[] = {
    {"rcond",
     LAM_PARAM_REAL,
     {.real = -1},
     "singular values up to this share of the largest count as 0; if negative, rounding errors do"},
};

/* The public rows again, for inputs in float64, and with the default cutoff as an attribute. */
static const lam_rules wide_pinv, wide_lstsq;

/* A public row's `detail`. */
typedef struct problem {
    const lam_rules *wide;
    bool solves; /* as lstsq does, which also gives the singular values */
} problem;

static const problem *problem_of(const lam_node *node)
{
    return node->op->detail;
}

enum { RCOND, DEFAULT_RCOND };
static const lam_param_info wide_params[] = {{.name = "rcond", .kind = LAM_PARAM_REAL},
                                             {.name = "default", .kind = LAM_PARAM_REAL}};

/* NumPy's default cutoff. For pinv, that can keep the rounding errors of a large matrix. So
 * float32, whose entries cannot resolve such values anyway, has at least the cutoff of lstsq. */
static double default_cutoff(const lam_graph *g, const lam_node *node)
{
    const lam_core a = lam_core_of(g, node->inputs[0]);
    const double noise = DBL_EPSILON * (double)lam_max(a.rows, a.cols);
    if (problem_of(node)->solves) return noise;
    return lam_real_dtype(node->types->dtype) == LAM_FLOAT32 ? fmax(noise, 1e-15) : 1e-15;
}

/* a without the singular values that `rcond` drops: its product with a projector, which is a
 * function of a^T a. The gradients below are those at constant rank, and this has it. */
static lam_value kept_part(lam_graph *g, lam_value a, double rcond)
{
    const bool is_wide = lam_core_of(g, a).rows < lam_core_of(g, a).cols;
    const lam_value tall = adjoint_if(g, a, is_wide);
    lam_value svd[4];
    lam_node_all(g, &lam_op_svd, &tall, 1, &(lam_attr){false}, svd);
    const lam_value s = svd[1], v = adjoint(g, svd[2]);
    const lam_value cutoff = scaled(g, rcond, lam_node_slice(g, s, -1, 0, 1));
    const lam_value is_kept =
        lam_node_convert(g, combine(g, LAM_FN_GREATER, s, cutoff), LAM_FLOAT64);
    const lam_spectrum gram = {times(g, s, s), product(g, adjoint(g, tall), tall), number(g, s, 0),
                               v, v};
    const lam_value projector =
        lam_node_funm(g, product(g, times(g, v, as_row(g, is_kept)), svd[2]), gram,
                      lam_fixed_weighting(g, is_kept));
    return adjoint_if(g, product(g, tall, projector), is_wide);
}

enum { SOLUTION, RESIDUALS, RANK, VALUES, CODES };

/* Gives `a`, and the singular values if the row has them, the gradients that the wide row's rule
 * lacks. The work that this takes reports no failure of its own. */
static void add_wide_node(lam_graph *g, const lam_node *node, lam_value inputs[2],
                          const lam_attr *attrs, lam_value *results)
{
    const lam_value a = inputs[0];
    const double rcond = attrs[RCOND].scalar.value;
    lam_value values = LAM_NO_VALUE;
    if (g->status == LAM_OK && g->level == LAM_DIFFERENTIABLE && g->values[a].varies &&
        lam_type_elements(lam_value_type(g, a)) > 0) {
        g->origin.checks = false;
        if (rcond > 0) inputs[0] = lam_node_with_gradient_of(g, a, kept_part(g, a, rcond));
        if (problem_of(node)->solves) values = lam_node_of(g, &lam_op_svdvals, &a, 1, NULL);
        g->origin = node->origin;
    }
    lam_node_all(g, problem_of(node)->wide, inputs, node->n_inputs, attrs, results);
    if (values != LAM_NO_VALUE)
        results[VALUES] = lam_node_with_gradient_of(g, results[VALUES], values);
}

/* Expands to the wide row, which is the same operation in float64. The gradient is then taken
 * in float64 too. */
static void expand_widened(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_attr attrs[] = {*lam_attr_at(node, RCOND), {.scalar = {default_cutoff(g, node), 0}}};
    lam_value inputs[2] = {LAM_NO_VALUE, LAM_NO_VALUE};
    for (size_t i = 0; i < node->n_inputs; i++)
        inputs[i] = lam_node_convert(g, node->inputs[i],
                                     lam_dtype_promote(node->types->dtype, LAM_FLOAT64));
    add_wide_node(g, node, inputs, attrs, results);
    for (int32_t i = 0; i < node->n_results; i++)
        results[i] = lam_node_convert(g, results[i], node->types[i].dtype);
}

/* v diag(1 / s), with the rank as its codes. */
static lam_made invert_values(lam_graph *g, const lam_node *node, lam_made svd)
{
    return lam_node_spectral(g, adjoint_if(g, svd.vt, true), svd.s, LAM_F_PSEUDO_INVERSE,
                             lam_attr_at(node, RCOND)->scalar,
                             lam_attr_at(node, DEFAULT_RCOND)->scalar.value);
}

static lam_status infer_pinv(lam_graph *g, const lam_node *node, lam_type *results)
{
    lam_core a = lam_core_of(g, node->inputs[0]);
    return lam_infer_batched(g, node, (const char *[]){"mn"}, &LAM_MATRIX(a.cols, a.rows), results);
}

static void expand_pinv(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_made svd = lam_node_svd(g, node->inputs[0], false, LAM_DO_CHECK | LAM_DO_VECTORS);
    lam_value scaled = invert_values(g, node, svd).x;
    results[0] = lam_node_gemm(g, scaled, adjoint_if(g, svd.u, true), 0);
    results[1] = svd.codes;
}

/* Golub and Pereyra's gradient, at constant rank: with p the result, -p^T G p^T + (I - a p) G^T p
 * p^T + p^T p G^T (I - p a). A square a of full rank has only the first term, but the ranks are not
 * known here. A wide a is transposed, so that no product is larger than a. */
static void pinv_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_value given = lam_proxy_of(g, b->node->inputs[0]);
    const bool is_wide = lam_core_of(g, given).rows < lam_core_of(g, given).cols;
    const lam_value a = adjoint_if(g, given, is_wide), p = adjoint_if(g, b->node->output, is_wide),
                    pt = adjoint(g, p);
    const lam_value gt = adjoint_if(g, b->cotangents[0], !is_wide), pg = product(g, p, gt);
    lam_value sum = product(g, minus(g, gt, product(g, a, pg)), product(g, p, pt));
    sum = minus(g, sum, product(g, pt, adjoint(g, pg)));
    sum = plus(g, sum, product(g, pt, minus(g, pg, product(g, pg, product(g, p, a)))));
    lam_give_matrices(b, 0, adjoint_if(g, sum, is_wide));
}

/* -p da p + p p^T da^T (I - a p) + (I - p a) da^T p^T p */
static void pinv_tangent(lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_value given = lam_proxy_of(g, f->node->inputs[0]);
    const bool is_wide = lam_core_of(g, given).rows < lam_core_of(g, given).cols;
    const lam_value a = adjoint_if(g, given, is_wide), p = adjoint_if(g, f->node->output, is_wide);
    const lam_value da = adjoint_if(g, lam_tangent(f, 0), is_wide), dat = adjoint(g, da);
    const lam_value within = product(g, p, da), turned = adjoint(g, within);
    const lam_value outside = minus(g, dat, product(g, product(g, dat, a), p));
    const lam_value unseen = minus(g, turned, product(g, product(g, p, a), turned));
    const lam_value sum = plus(g, product(g, minus(g, unseen, within), p),
                               product(g, product(g, p, adjoint(g, p)), outside));
    lam_add_tangent(f, 0, adjoint_if(g, sum, is_wide));
}

static const lam_rules wide_pinv = {
    .about = {"wide_pinv", .n_outputs = 1, LAM_PARAMS(wide_params), .failure = lam_not_finite},
    .batch = lam_batch_leading,
    .infer = infer_pinv,
    .expand = expand_pinv,
    .gradient = pinv_gradient,
    .tangent = pinv_tangent,
    .takes_adjoints = true,
};

const lam_rules lam_op_pinv = {
    .about = {"pinv", "pseudo-inverse of each matrix", LAM_INPUTS(1, "a"), .n_outputs = 1,
              LAM_PARAMS(rcond_param), .failure = lam_not_finite},
    .infer = infer_pinv,
    .expand = expand_widened,
    .cores = "mn->nm",
    .detail = &(const problem){&wide_pinv, .solves = false},
};

static lam_status infer_lstsq(lam_graph *g, const lam_node *node, lam_type *results)
{
    bool vector = lam_solves_for_vector(g, node);
    lam_core a = lam_core_of(g, node->inputs[0]);
    int64_t columns = vector ? 1 : lam_core_of(g, node->inputs[1]).cols;
    const lam_core made[] = {
        [SOLUTION] = vector ? LAM_VECTOR(a.cols) : LAM_MATRIX(a.cols, columns),
        [RESIDUALS] = LAM_VECTOR(columns),
        [RANK] = LAM_NUMBER,
        [VALUES] = LAM_VECTOR(lam_min(a.rows, a.cols)),
    };
    lam_status status =
        lam_infer_batched(g, node, (const char *[]){"mn", vector ? "m" : "mr"}, made, results);
    results[RANK].dtype = LAM_INT32;
    return status;
}

static lam_value project(lam_graph *g, lam_value basis, lam_value b)
{
    return lam_node_gemm(g, adjoint_if(g, basis, true), b, 0);
}

/* A tall matrix is first reduced to a triangle. That is less work, and keeps the accuracy of
 * columns in different units. The decomposition does not, so a step of refinement follows it. */
static void expand_lstsq(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_system in = lam_real_system(g, node);
    lam_system reduced = in;
    if (lam_core_of(g, in.a).rows > lam_core_of(g, in.a).cols) {
        lam_made qr = lam_node_qr(g, in.a, false, LAM_DO_VECTORS);
        reduced.a = qr.r;
        reduced.b = project(g, qr.q, in.b);
    }
    lam_made svd = lam_node_svd(g, reduced.a, false, LAM_DO_CHECK | LAM_DO_VECTORS);
    lam_made inverse = invert_values(g, node, svd);
    lam_value x = lam_node_gemm(g, inverse.x, project(g, svd.u, reduced.b), 0);
    lam_value left_over = lam_node_gemm_onto(g, -1, reduced.a, x, reduced.b);
    x = lam_node_gemm_onto(g, 1, inverse.x, project(g, svd.u, left_over), x);

    lam_matrix_step squares = {LAM_OP_SQUARES, .results = {LAM_VECTOR(lam_core_of(g, x).cols)}};
    results[RESIDUALS] =
        lam_node_entrywise(g, lam_node_gemm_onto(g, -1, in.a, x, in.b), 2, squares);
    results[SOLUTION] = lam_as_solution(g, node, x);
    results[RANK] = inverse.codes;
    results[VALUES] = svd.s;
    results[CODES] = svd.codes;
}

static void relate_lstsq(lam_relation *r)
{
    const int rank = r->in[1].rank;
    r->out[RANK].dtype = LAM_INT32;
    if (rank == LAM_UNKNOWN) return;
    lam_relate_thin(r, rank <= 1 ? "mn,m->n,r,,k" : "mn,mr->nr,r,,k");
    if (rank <= 1 && r->out[RESIDUALS].rank > 0)
        lam_relate_extent(r, &r->out[RESIDUALS], r->out[RESIDUALS].rank - 1, 1, &r->in[1]);
}

/* That of x = pinv(a) b, with r = b - a x and z = pinv(a)^T G: b gets z, and a gets
 * -z x^T + r (pinv(a) z)^T + pinv(a)^T x (G - a^T z)^T. The residuals are flat in x. */
static void lstsq_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_system in = lam_real_system(g, b->node);
    const lam_solution y = lam_solution_of(b);
    const lam_value a = lam_proxy_of(g, b->node->inputs[0]);
    const lam_value p = lam_node_of(g, &wide_pinv, b->node->inputs, 1, b->node->attrs),
                    pt = adjoint(g, p);
    const lam_value r = minus(g, in.b, product(g, a, y.x));
    const lam_value of_r = scaled(g, 2, times(g, r, as_row(g, b->cotangents[RESIDUALS])));

    const lam_value z = product(g, pt, y.cotangent), of_b = plus(g, z, of_r);
    if (of_b != LAM_NO_VALUE) lam_give_matrices(b, 1, lam_as_solution(g, b->node, of_b));
    if (!lam_wants(b, 0)) return;
    const lam_value unseen = minus(g, y.cotangent, product(g, adjoint(g, a), z));
    lam_give_matrices(b, 0, negated(g, product(g, of_b, adjoint(g, y.x))));
    lam_give_matrices(b, 0, product(g, r, adjoint(g, product(g, p, z))));
    lam_give_matrices(b, 0, product(g, product(g, pt, y.x), adjoint(g, unseen)));
}

/* With p = pinv(a), e = db - da x and z = da^T p^T x, it is p (e + p^T da^T r) + z - p a z. */
static void lstsq_tangent(lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_moving_solution y = lam_moving_solution_of(f);
    const lam_value a = lam_proxy_of(g, f->node->inputs[0]), da = lam_tangent(f, 0);
    const lam_value p = lam_node_of(g, &wide_pinv, f->node->inputs, 1, f->node->attrs);
    const lam_value pt = adjoint(g, p), dat = adjoint(g, da);
    const lam_value r = minus(g, lam_real_system(g, f->node).b, product(g, a, y.x));
    const lam_value e = minus(g, y.of_b, product(g, da, y.x));
    const lam_value z = product(g, dat, product(g, pt, y.x));
    const lam_value seen = minus(g, product(g, pt, product(g, dat, r)), product(g, a, z));
    const lam_value dx = plus(g, product(g, p, plus(g, e, seen)), z);
    lam_add_tangent(f, SOLUTION, lam_as_solution(g, f->node, dx));
    const lam_value halves = reduced(
        g, &lam_op_sum, transposed(g, lam_node_real(g, times(g, lam_node_conj(g, r), e))), 1);
    lam_add_tangent(f, RESIDUALS, scaled(g, 2, lam_node_select(g, halves, -1, 0)));
}

static const lam_rules wide_lstsq = {
    .about = {"wide_lstsq", .n_outputs = 4, LAM_PARAMS(wide_params), .failure = lam_not_finite},
    .batch = lam_batch_least_squares,
    .infer = infer_lstsq,
    .expand = expand_lstsq,
    .gradient = lstsq_gradient,
    .tangent = lstsq_tangent,
    .takes_adjoints = true,
    .real_results = 1 << RESIDUALS | 1 << VALUES,
};

const lam_rules lam_op_lstsq = {
    .about = {"lstsq", "least-squares x, its squared residuals, and a's rank and singular values",
              LAM_INPUTS(2, "a", "b"), .n_outputs = 4, LAM_PARAMS(rcond_param),
              .failure = lam_not_finite},
    .infer = infer_lstsq,
    .expand = expand_widened,
    .relate = relate_lstsq,
    .detail = &(const problem){&wide_lstsq, .solves = true},
    .real_results = 1 << RESIDUALS | 1 << VALUES,
};
