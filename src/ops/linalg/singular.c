/* The singular value decomposition. */
#include "ops/linalg/batched.h"
#include "ops/linalg/spectral/spectrum.h"

static const char *const any_matrix[] = {"mn"};
static const char advice[] = "pass full_matrices=False";

static const lam_param_info svd_params[] = {
    {LAM_FLAG("full_matrices", true, "make u and vh square")},
};

static lam_status infer_svd(lam_graph *g, const lam_node *node, lam_type *results)
{
    lam_core a = lam_core_of(g, node->inputs[0]);
    int64_t k = lam_min(a.rows, a.cols);
    bool full = lam_flag(node, 0);
    const lam_core made[] = {LAM_MATRIX(a.rows, full ? a.rows : k), LAM_VECTOR(k),
                             LAM_MATRIX(full ? a.cols : k, a.cols)};
    return lam_infer_batched(g, node, any_matrix, made, results);
}

static void relate_svd(lam_relation *r)
{
    lam_relate_thin(r, lam_flag(r->node, 0) ? "mn->mm,k,nn" : "mn->mk,k,kn");
}

/* (I - u u^T) du: what a tall u can turn out of its own span. */
static lam_value out_of_span(lam_graph *g, lam_value u, lam_value du)
{
    if (lam_core_of(g, u).rows == lam_core_of(g, u).cols) return LAM_NO_VALUE;
    return minus(g, du, product(g, u, product(g, adjoint(g, u), du)));
}

static lam_status infer_node(lam_graph *g, const lam_node *node, lam_type *results)
{
    const lam_core a = lam_core_of(g, node->inputs[0]);
    const int64_t k = lam_min(a.rows, a.cols);
    const bool full = lam_flag(node, 0);
    const lam_core made[] = {[LAM_VALUES] = LAM_VECTOR(k),
                             [LAM_MATRIX_ITSELF] = a,
                             [LAM_DOUBT] = LAM_MATRIX(1, 1),
                             [LAM_LEFT_COLUMNS] = LAM_MATRIX(a.rows, full ? a.rows : k),
                             [LAM_RIGHT_ROWS] = LAM_MATRIX(full ? a.cols : k, a.cols)};
    return lam_infer_batched(g, node, any_matrix, made, results);
}

enum { CODES = LAM_RIGHT_ROWS + 1 };

static void expand_node(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_made made =
        lam_node_svd(g, node->inputs[0], lam_flag(node, 0), LAM_DO_CHECK | LAM_DO_VECTORS);
    results[LAM_VALUES] = made.s;
    results[LAM_MATRIX_ITSELF] = node->inputs[0];
    results[LAM_DOUBT] = lam_node_fill(g, &node->types[LAM_DOUBT], 0);
    results[LAM_LEFT_COLUMNS] = made.u;
    results[LAM_RIGHT_ROWS] = made.vt;
    results[CODES] = made.codes;
}

/* With j and k the skew parts of u^T du and v^T dv, the core between u and v^T is
 * diag(ds) + (j + k) / (s_j - s_i) + (j - k) / (s_i + s_j). What du and dv have outside the spans
 * goes over s. So does the difference between the phases of two complex vectors. */
static void node_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_core a = lam_core_of(g, b->node->inputs[0]);
    const int64_t rank = lam_min(a.rows, a.cols);
    lam_value du = lam_thin_cotangent(g, b->cotangents[LAM_LEFT_COLUMNS], -1, rank, advice);
    const lam_value dv =
        adjoint(g, lam_thin_cotangent(g, b->cotangents[LAM_RIGHT_ROWS], -2, rank, advice));
    lam_turning turning = lam_begin_turning(b, du, dv);
    const lam_value s = turning.spectrum.values, u = turning.spectrum.left,
                    v = turning.spectrum.right, vt = adjoint(g, v);

    lam_value of_u = times(g, u, as_row(g, b->cotangents[LAM_VALUES])), of_v = LAM_NO_VALUE;
    if (du != LAM_NO_VALUE || dv != LAM_NO_VALUE) {
        const lam_value spin = lam_spin_of(g, v, dv);
        du = lam_with_phase_gradient(g, u, du, plus(g, lam_spin_of(g, u, du), spin));
        if (spin != LAM_NO_VALUE) {
            lam_use_both_sides(g, &turning);
            const lam_value apart = lam_over_values(g, &turning, LAM_RIGHT_ROWS, spin);
            of_u = minus(g, of_u, times(g, u, lam_times_i(g, apart)));
        }
        const lam_value j = skew_part(g, product(g, adjoint(g, u), du));
        const lam_value k = skew_part(g, product(g, vt, dv));
        const lam_value alike = lam_over_pairs(g, &turning, plus(g, j, k), gaps_between(g, s));
        const lam_value opposed = lam_over_pairs(g, &turning, minus(g, j, k), sums_between(g, s));
        of_u = plus(g, of_u, product(g, u, plus(g, alike, opposed)));
        of_u = plus(g, of_u, lam_over_values(g, &turning, LAM_LEFT_COLUMNS, out_of_span(g, u, du)));
        of_v = lam_over_values(g, &turning, LAM_RIGHT_ROWS, out_of_span(g, v, dv));
    }
    const lam_value gradient = plus(g, product(g, of_u, vt), product(g, u, adjoint(g, of_v)));
    lam_give_matrices(b, 0, lam_end_turning(b, &turning, gradient));
}

/* With c = u^T da v, the values move by its diagonal. Its symmetric part turns u and v alike, over
 * the gaps; and its skew part turns them apart, over the sums. */
void lam_svd_tangents(lam_forward *f, lam_value da)
{
    lam_graph *g = f->g;
    const lam_spectrum s = lam_spectrum_of(g, f->node);
    const lam_value u = s.left, v = s.right, moved = product(g, da, v);
    const lam_value along = reduced(
        g, &lam_op_sum, transposed(g, lam_node_real(g, times(g, lam_node_conj(g, u), moved))), 1);
    lam_add_tangent(f, LAM_MATRIX_ITSELF, da);
    lam_add_tangent(f, LAM_VALUES, lam_node_select(g, along, -1, 0));
    if (!lam_needs(f, LAM_LEFT_COLUMNS) && !lam_needs(f, LAM_RIGHT_ROWS)) return;

    const lam_value core = product(g, adjoint(g, u), moved);
    lam_turning t = lam_begin_turning_forward(f);
    if (lam_has_planes(g, u)) lam_use_both_sides(g, &t);
    const lam_value alike =
        lam_over_pairs(g, &t, symmetric_part(g, core), gaps_between(g, s.values));
    const lam_value opposed = lam_over_pairs(g, &t, skew_part(g, core), sums_between(g, s.values));
    const lam_value moved_back = product(g, adjoint(g, da), u);
    lam_value du = lam_over_values(g, &t, LAM_LEFT_COLUMNS, out_of_span(g, u, moved));
    lam_value dv = lam_over_values(g, &t, LAM_RIGHT_ROWS, out_of_span(g, v, moved_back));
    du = plus(g, du, product(g, u, plus(g, alike, opposed)));
    dv = plus(g, dv, product(g, v, minus(g, alike, opposed)));
    const lam_value together = lam_phase_tangents(g, u, du);
    const lam_value apart = lam_over_values(g, &t, LAM_RIGHT_ROWS, lam_spin_of(g, u, moved));
    du = lam_unless_lost(g, t.doubt, plus(g, du, times(g, u, together)));
    dv = plus(g, dv, times(g, v, minus(g, together, lam_times_i(g, apart))));
    dv = lam_unless_lost(g, t.doubt, dv);
    lam_add_tangent(f, LAM_LEFT_COLUMNS, lam_full_tangent(f, LAM_LEFT_COLUMNS, du, -1, advice));
    lam_add_tangent(f, LAM_RIGHT_ROWS,
                    lam_full_tangent(f, LAM_RIGHT_ROWS, adjoint(g, dv), -2, advice));
}

static void node_tangent(lam_forward *f)
{
    lam_svd_tangents(f, lam_tangent(f, 0));
}

const lam_rules lam_svd_node = {
    .about = {"svd_node", LAM_INPUTS(1, "a"), .n_outputs = CODES, LAM_PARAMS(svd_params),
              .failure = lam_not_finite},
    .batch = lam_batch_leading,
    .infer = infer_node,
    .expand = expand_node,
    .gradient = node_gradient,
    .tangent = node_tangent,
    .takes_adjoints = true,
    .real_results = 1 << LAM_VALUES | 1 << LAM_DOUBT,
};

/* A square matrix has one decomposition, whichever is asked for. */
static void expand_svd(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_value a = lam_real_input(g, node, 0);
    const lam_attr full = {lam_flag(node, 0) && lam_core_of(g, a).rows != lam_core_of(g, a).cols};
    lam_value made[CODES + 1];
    lam_node_all(g, &lam_svd_node, &a, 1, &full, made);
    results[0] = made[LAM_LEFT_COLUMNS];
    results[1] = made[LAM_VALUES];
    results[2] = made[LAM_RIGHT_ROWS];
    results[3] = made[CODES];
}

const lam_rules lam_op_svd = {
    .about = {"svd", "u, s and vh, with a = u diag(s) vh and s descending", LAM_INPUTS(1, "a"),
              .n_outputs = 3, LAM_PARAMS(svd_params), .failure = lam_not_finite},
    .infer = infer_svd,
    .expand = expand_svd,
    .relate = relate_svd,
    .real_results = 1 << 1,
};

static lam_status infer_svdvals(lam_graph *g, const lam_node *node, lam_type *results)
{
    const lam_core a = lam_core_of(g, node->inputs[0]);
    return lam_infer_batched(g, node, any_matrix, &LAM_VECTOR(lam_min(a.rows, a.cols)), results);
}

static void relate_svdvals(lam_relation *r)
{
    lam_relate_thin(r, "mn->k");
}

static void expand_svdvals(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_value made[4];
    lam_node_all(g, &lam_op_svd, node->inputs, 1, &(lam_attr){false}, made);
    results[0] = made[1];
    results[1] = made[3];
}

const lam_rules lam_op_svdvals = {
    .about = {"svdvals", "descending singular values", LAM_INPUTS(1, "a"), .n_outputs = 1,
              .failure = lam_not_finite},
    .infer = infer_svdvals,
    .expand = expand_svdvals,
    .relate = relate_svdvals,
    .real_results = 1 << 0,
};
