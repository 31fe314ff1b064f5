/* The singular value decomposition. */
#include "ops/batched.h"
#include "ops/clusters.h"

static const char *const any_matrix[] = {"mn"};

static const lam_param_info svd_params[] = {
    {LAM_FLAG("full_matrices", true, "make u and vh square")},
};

static lam_status infer_svd(lam_graph *g, const lam_node *node, lam_type *results)
{
    lam_core a = lam_core_of(g, node->inputs[0]);
    int64_t k = lam_min(a.rows, a.cols);
    if (node->op == &lam_op_svdvals)
        return lam_infer_batched(g, node, any_matrix, &LAM_VECTOR(k), results);
    bool full = lam_flag(node, 0);
    const lam_core made[] = {LAM_MATRIX(a.rows, full ? a.rows : k), LAM_VECTOR(k),
                             LAM_MATRIX(full ? a.cols : k, a.cols)};
    return lam_infer_batched(g, node, any_matrix, made, results);
}

static void expand_svd(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_made made = lam_node_svd(g, lam_real_input(g, node, 0), lam_flag(node, 0),
                                 LAM_DO_CHECK | LAM_DO_VECTORS);
    results[0] = made.u;
    results[1] = made.s;
    results[2] = made.vt;
    results[3] = made.codes;
}

static void relate_svd(lam_relation *r)
{
    lam_relate_thin(r, r->node->op == &lam_op_svdvals ? "mn->k"
                       : lam_flag(r->node, 0)         ? "mn->mm,k,nn"
                                                      : "mn->mk,k,kn");
}

/* (I - u u^T) du: what a tall u can turn out of its own span. */
static lam_value out_of_span(lam_graph *g, lam_value u, lam_value du)
{
    if (lam_core_of(g, u).rows == lam_core_of(g, u).cols) return LAM_NO_VALUE;
    return minus(g, du, product(g, u, product(g, flipped(g, u), du)));
}

/* The gradient has four quotients. With j and k the skew parts of u^T du and v^T dv, the core
 * between u and v^T is diag(ds) + (j + k) / (s_j - s_i) + (j - k) / (s_i + s_j). The other two are
 * the parts of du and dv out of the spans, over s. */
enum { ALIKE, OPPOSED, OUT_OF_U, OUT_OF_V, QUOTIENTS };

typedef struct quotients {
    lam_value tops[QUOTIENTS], bottoms[QUOTIENTS];
} quotients;

/* Each part is linear in s, du and dv, so their rates give its rate. */
static quotients quotients_of(lam_graph *g, lam_value u, lam_value v, lam_value s, lam_value du,
                              lam_value dv)
{
    const lam_value j = skew_part(g, product(g, flipped(g, u), du));
    const lam_value k = skew_part(g, product(g, flipped(g, v), dv)), across = as_row(g, s);
    return (quotients){
        {plus(g, j, k), minus(g, j, k), out_of_span(g, u, du), out_of_span(g, v, dv)},
        {gaps_between(g, s), plus(g, across, as_column(g, s)), across, across},
    };
}

static lam_value first_columns(lam_graph *g, lam_value x, int64_t count)
{
    return x == LAM_NO_VALUE ? x : lam_node_slice(g, x, -1, 0, count);
}

static void svd_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_core a = lam_core_of(g, b->node->inputs[0]);
    const int64_t rank = lam_min(a.rows, a.cols);
    const char *advice = "pass full_matrices=False";
    const lam_value s = b->node->output + 1, u = first_columns(g, s - 1, rank);
    const lam_value v = first_columns(g, flipped(g, s + 1), rank), vt = flipped(g, v);
    const lam_value du = lam_thin_cotangent(g, b->cotangents[0], -1, rank, advice);
    const lam_value dv = flipped(g, lam_thin_cotangent(g, b->cotangents[2], -2, rank, advice));
    if (du == LAM_NO_VALUE && dv == LAM_NO_VALUE) {
        lam_give_matrices(b, 0, product(g, times(g, u, as_row(g, b->cotangents[1])), vt));
        return;
    }

    const lam_parting parting = lam_part_values(b, s, (lam_vectors[]){{s - 1, -1}, {s + 1, -2}}, 2);
    const quotients now = quotients_of(g, u, v, s, du, dv);
    const quotients rates =
        quotients_of(g, u, v, parting.values, first_columns(g, parting.cotangents[0], rank),
                     first_columns(g, flipped(g, parting.cotangents[1]), rank));
    const lam_value width = lam_cluster_width(g, s, lam_max(a.rows, a.cols));
    const lam_value noise = plus(g, lam_noise_of_columns(g, du), lam_noise_of_columns(g, dv));
    lam_value terms[QUOTIENTS];
    for (int i = 0; i < QUOTIENTS; i++) {
        const lam_vanishing top = {now.tops[i], rates.tops[i],
                                   i < OUT_OF_U ? plus(g, noise, flipped(g, noise)) : noise};
        terms[i] =
            lam_quotient_or_limit(g, top, (lam_vanishing){now.bottoms[i], rates.bottoms[i], width});
    }

    const lam_value core =
        plus(g, plus(g, terms[ALIKE], terms[OPPOSED]), diagonal_matrix(g, b->cotangents[1]));
    lam_give_matrices(b, 0, product(g, plus(g, product(g, u, core), terms[OUT_OF_U]), vt));
    lam_give_matrices(b, 0, product(g, u, flipped(g, terms[OUT_OF_V])));
}

const lam_rules lam_op_svd = {
    .about = {"svd", "u, s and vh, with a = u diag(s) vh and s descending", LAM_INPUTS(1, "a"),
              .n_outputs = 3, LAM_PARAMS(svd_params), .failure = lam_not_finite},
    .infer = infer_svd,
    .expand = expand_svd,
    .relate = relate_svd,
    .gradient = svd_gradient,
};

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
    .infer = infer_svd,
    .expand = expand_svdvals,
    .relate = relate_svd,
};
