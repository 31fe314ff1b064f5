/* The eigenvalues of symmetric matrices, and functions of them. */
#include "ops/linalg/batched.h"
#include "ops/linalg/one_triangle.h"
#include "ops/linalg/spectral/functions.h"

static const lam_param_info upper_param[] = {{LAM_UPPER_FLAG}};

/* eigvalsh has only the first result. */
static lam_status infer_eigh(lam_graph *g, const lam_node *node, lam_type *results)
{
    lam_core a = lam_core_of(g, node->inputs[0]);
    const lam_core made[] = {LAM_VECTOR(a.rows), a};
    return lam_infer_batched(g, node, (const char *[]){"nn"}, made, results);
}

/* The attributes of lam_eigh_node, which reads the lower triangle. */
typedef struct eigh_attrs {
    int32_t domain; /* the LAM_F_ that must be defined at the values */
    uint32_t options;
} eigh_attrs;

static lam_status infer_node(lam_graph *g, const lam_node *node, lam_type *results)
{
    const lam_core a = lam_core_of(g, node->inputs[0]);
    const lam_core made[] = {[LAM_VALUES] = LAM_VECTOR(a.rows),
                             [LAM_MATRIX_ITSELF] = a,
                             [LAM_DOUBT] = LAM_MATRIX(1, 1),
                             [LAM_LEFT_COLUMNS] = a};
    return lam_infer_batched(g, node, (const char *[]){"nn"}, made, results);
}

enum { CODES = LAM_LEFT_COLUMNS + 1 };

static void expand_node(lam_graph *g, const lam_node *node, lam_value *results)
{
    const eigh_attrs *attrs = node->attrs;
    const lam_made made = lam_node_eigh(g, node->inputs[0], attrs->domain,
                                        attrs->options | LAM_DO_CHECK | LAM_DO_VECTORS);
    results[LAM_VALUES] = made.w;
    results[LAM_MATRIX_ITSELF] = node->inputs[0];
    results[LAM_DOUBT] = lam_node_fill(g, &node->types[LAM_DOUBT], 0);
    results[LAM_LEFT_COLUMNS] = made.v;
    results[CODES] = made.codes;
}

/* v (diag(dw) + skew(v^T dv) / (w_j - w_i)) v^T. The first term is written as a function of the
 * matrix, which is how the next derivative takes it. */
static void node_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_value dv = b->cotangents[LAM_LEFT_COLUMNS];
    lam_turning turning = lam_begin_turning(b, dv, LAM_NO_VALUE);
    const lam_value w = turning.spectrum.values, v = turning.spectrum.left, vt = adjoint(g, v);
    lam_value moved = times(g, v, as_row(g, b->cotangents[LAM_VALUES]));
    if (dv != LAM_NO_VALUE) {
        const lam_value anchored = lam_with_phase_gradient(g, v, dv, lam_spin_of(g, v, dv));
        const lam_value top = skew_part(g, product(g, vt, anchored));
        moved = plus(g, moved, product(g, v, lam_over_pairs(g, &turning, top, gaps_between(g, w))));
    }
    const lam_value gradient = lam_end_turning(b, &turning, product(g, moved, vt));
    if (((const eigh_attrs *)b->node->attrs)->options & LAM_DO_SYMMETRIC)
        lam_give_both_triangles(b, b->node->inputs[0], gradient);
    else
        lam_give_triangle(b, b->node->inputs[0], false, symmetric_part(g, gradient));
}

/* With c = v^T da v, the values move by its diagonal, and the vectors by v (c / (w_j - w_i)). */
void lam_eigh_tangents(lam_forward *f, lam_value da)
{
    lam_graph *g = f->g;
    const lam_spectrum s = lam_spectrum_of(g, f->node);
    const lam_value v = s.left, moved = product(g, da, v);
    const lam_value along =
        reduced(g, &lam_op_sum, transposed(g, times(g, lam_node_conj(g, v), moved)), 1);
    lam_add_tangent(f, LAM_MATRIX_ITSELF, da);
    lam_add_tangent(f, LAM_VALUES, lam_node_select(g, along, -1, 0));
    if (!lam_needs(f, LAM_LEFT_COLUMNS)) return;
    const lam_value core = symmetric_part(g, product(g, adjoint(g, v), moved));
    lam_turning turning = lam_begin_turning_forward(f);
    const lam_value turn = lam_over_pairs(g, &turning, core, gaps_between(g, s.values));
    lam_value dv = product(g, v, turn);
    dv = plus(g, dv, times(g, v, lam_phase_tangents(g, v, dv)));
    lam_add_tangent(f, LAM_LEFT_COLUMNS, lam_unless_lost(g, turning.doubt, dv));
}

static void node_tangent(lam_forward *f)
{
    const bool reads_both = ((const eigh_attrs *)f->node->attrs)->options & LAM_DO_SYMMETRIC;
    lam_eigh_tangents(f, reads_both ? lam_tangent_of_both_triangles(f)
                                    : lam_tangent_of_triangle(f, false));
}

static const lam_field eigh_fields[] = {
    {LAM_FIELD("domain", eigh_attrs, domain)},
    {LAM_FIELD("options", eigh_attrs, options)},
};

const lam_rules lam_eigh_node = {
    .about = {"eigh_node", LAM_INPUTS(1, "a"), .n_outputs = CODES, .failure = lam_not_finite},
    .batch = lam_batch_leading,
    .infer = infer_node,
    .expand = expand_node,
    .gradient = node_gradient,
    .tangent = node_tangent,
    LAM_SCHEMA(eigh_attrs, eigh_fields),
    .gives_eigenvectors = true,
    .takes_adjoints = true,
    .real_results = 1 << LAM_VALUES | 1 << LAM_DOUBT,
};

static void decompose(lam_graph *g, lam_value a, eigh_attrs attrs, lam_value *results)
{
    lam_value made[CODES + 1];
    lam_node_all(g, &lam_eigh_node, &a, 1, &attrs, made);
    results[0] = made[LAM_VALUES];
    results[1] = made[LAM_LEFT_COLUMNS];
    results[2] = made[CODES];
}

static void expand_eigh(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_value a = adjoint_if(g, lam_real_input(g, node, 0), lam_flag(node, 0));
    decompose(g, a, (eigh_attrs){LAM_F_NONE, 0}, results);
}

const lam_rules lam_op_eigh = {
    .about = {"eigh", "ascending eigenvalues, and eigenvectors in columns, of a symmetric a",
              LAM_INPUTS(1, "a"), .n_outputs = 2, LAM_PARAMS(upper_param),
              .failure = lam_not_finite},
    .infer = infer_eigh,
    .expand = expand_eigh,
    .cores = "nn->n,nn",
    .real_results = 1 << 0,
};

static void expand_symmetric(lam_graph *g, const lam_node *node, lam_value *results)
{
    decompose(g, lam_real_input(g, node, 0), (eigh_attrs){LAM_F_NONE, LAM_DO_SYMMETRIC}, results);
}

const lam_rules lam_op_eigh_symmetric = {
    .about = {"eigh_symmetric", "eigh, of a matrix that must be symmetric", LAM_INPUTS(1, "a"),
              .n_outputs = 2, .failure = lam_not_finite},
    .infer = infer_eigh,
    .expand = expand_symmetric,
    .cores = "nn->n,nn",
    .real_results = 1 << 0,
};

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
    .real_results = 1 << 0,
};

static lam_status infer_syevd(lam_graph *g, const lam_node *node, lam_type *results)
{
    const lam_core a = lam_core_of(g, node->inputs[0]), made[] = {a, LAM_VECTOR(a.rows)};
    return lam_infer_batched(g, node, (const char *[]){"nn"}, made, results);
}

static void expand_syevd(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_value made[3];
    lam_node_all(g, &lam_op_eigh, node->inputs, 1, &(lam_attr){false}, made);
    results[0] = adjoint(g, made[1]);
    results[1] = made[0];
    results[2] = made[2];
}

const lam_rules lam_op_syevd = {
    .about = {"syevd", "eigenvectors in rows, and ascending eigenvalues, of a symmetric a",
              LAM_INPUTS(1, "a"), .n_outputs = 2, .failure = lam_not_finite},
    .infer = infer_syevd,
    .expand = expand_syevd,
    .cores = "nn->nn,n",
    .real_results = 1 << 1,
};

/* v diag(f(w)) v^T, exactly symmetric, from v, w and the LAM_F_ that is the attribute. */
static void expand_recompose(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_value v = node->inputs[0];
    const int function = (int)lam_attr_at(node, 0)->integer;
    lam_value weighted = lam_node_spectral(g, v, node->inputs[1], function, lam_one, 0).x;
    results[0] = lam_has_planes(g, v)
                     ? mirrored(g, product(g, weighted, adjoint(g, v)))
                     : lam_node_gemm(g, weighted, transposed(g, v), LAM_DO_SYMMETRIC);
}

static const lam_field recompose_fields[] = {
    {LAM_FIELD("function", lam_attr, integer)},
};

/* It is only ever the value of a funm, which has the gradient. */
static const lam_rules recompose = {
    .about = {.name = "recompose", .n_outputs = 1},
    .batch = lam_batch_leading,
    .infer = lam_infer_marker,
    .expand = expand_recompose,
    .gradient = lam_no_gradient,
    .tangent = lam_no_tangent,
    LAM_SCHEMA(lam_attr, recompose_fields),
};

/* A row's detail: one function, as an instruction and as a map. */
typedef struct named_function {
    int domain;
    lam_function map;
} named_function;

static lam_value with_gradient(lam_graph *g, lam_value value, lam_value w, lam_function function)
{
    if (g->status != LAM_OK || !g->values[w].varies) return value;
    lam_spectrum s = lam_spectrum_of(g, lam_decomposition_of(g, w));
    if (function == LAM_FN_SQRT) s.values = combine(g, LAM_FN_MAXIMUM, w, number(g, w, 0));
    return lam_node_funm(g, value, s,
                         lam_elementary_weighting(g, function, lam_value_type(g, w)->dtype));
}

static void expand_function(lam_graph *g, const lam_node *node, lam_value *results)
{
    const named_function *f = node->op->detail;
    lam_value made[3];
    decompose(g, lam_real_input(g, node, 0), (eigh_attrs){f->domain, LAM_DO_SYMMETRIC}, made);
    results[0] =
        lam_node_of(g, &recompose, (lam_value[]){made[1], made[0]}, 2, &(lam_attr){f->domain});
    if (g->level == LAM_DIFFERENTIABLE) results[0] = with_gradient(g, results[0], made[0], f->map);
    results[1] = made[2];
}

const lam_rules lam_op_sqrtm = {
    .about = {"sqrtm", "square root of a symmetric a", LAM_INPUTS(1, "a"), .n_outputs = 1,
              .failure = "has a negative eigenvalue, or one that overflows"},
    .infer = lam_infer_square,
    .expand = expand_function,
    .detail = &(const named_function){LAM_F_SQRT, LAM_FN_SQRT},
    .cores = "nn->nn",
};

const lam_rules lam_op_logm = {
    .about = {"logm", "logarithm of a symmetric a", LAM_INPUTS(1, "a"), .n_outputs = 1,
              .failure = "is not positive definite, or has an eigenvalue that overflows"},
    .infer = lam_infer_square,
    .expand = expand_function,
    .detail = &(const named_function){LAM_F_LOG, LAM_FN_LOG},
    .cores = "nn->nn",
};

const lam_rules lam_op_expm = {
    .about = {"expm", "exponential of a symmetric a", LAM_INPUTS(1, "a"), .n_outputs = 1,
              .failure = "has an eigenvalue whose exponential overflows"},
    .infer = lam_infer_square,
    .expand = expand_function,
    .detail = &(const named_function){LAM_F_EXP, LAM_FN_EXP},
    .cores = "nn->nn",
};
