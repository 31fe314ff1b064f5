/* A matrix's trace and its rank. */
#include "ops/linalg/batched.h"

static const lam_param_info trace_params[] = {
    {"offset", LAM_PARAM_INTEGER, {.integer = 0}, "column less row, of the diagonal"},
};

/* As in any sum, integers and bool are added up in 64 bits. */
static void relate_trace(lam_relation *r)
{
    lam_dtype dtype = r->in->dtype;
    if (dtype != LAM_NO_DTYPE && lam_is_exact(dtype))
        dtype = lam_facts(dtype)->kind == LAM_KIND_UNSIGNED ? LAM_UINT64 : LAM_INT64;
    lam_relate_cores(r, "mn->");
    lam_relate_promotion(r, 0, dtype);
}

static void expand_trace(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_attr attrs[] = {*lam_attr_at(node, 0), {-2}, {-1}};
    const lam_value diagonal = lam_node_of(g, &lam_op_diagonal, node->inputs, 1, attrs);
    results[0] = lam_node_select(g, reduced(g, &lam_op_sum, diagonal, 1), -1, 0);
}

const lam_rules lam_op_trace = {
    .about = {"trace", "sum of a diagonal of each matrix", LAM_INPUTS(1, "a"), .n_outputs = 1,
              LAM_PARAMS(trace_params)},
    .relate = relate_trace,
    .expand = expand_trace,
};

static const lam_param_info rank_params[] = {
    {LAM_FLAG("relative", true, "the tolerance is a share of the largest singular value")},
};

static lam_status infer_rank(lam_graph *g, const lam_node *node, lam_type *results)
{
    const lam_status status =
        lam_infer_batched(g, node, (const char *[]){"mn", ""}, &LAM_NUMBER, results);
    results[0].dtype = LAM_INT64;
    return status;
}

static void relate_rank(lam_relation *r)
{
    lam_relate_cores(r, "mn,->");
    r->out[0].dtype = LAM_INT64;
    r->out[1].dtype = LAM_INT32;
}

/* By default, what rounding a's entries could account for does not count. */
static lam_value cutoff_of(lam_graph *g, const lam_node *node, lam_value largest)
{
    if (node->n_inputs == 2) {
        const lam_value given = as_column(g, node->inputs[1]);
        return lam_flag(node, 0) ? times(g, given, largest) : given;
    }
    const lam_core a = lam_core_of(g, node->inputs[0]);
    const double noise = epsilon_of(g, lam_real_input(g, node, 0));
    return scaled(g, noise * (double)lam_max(a.rows, a.cols), largest);
}

/* As in NumPy, the singular values are found in float64. In float32, their own rounding errors
 * would be as large as the cutoff. */
static void expand_rank(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_dtype wide =
        lam_dtype_promote(lam_value_type(g, node->inputs[0])->dtype, LAM_FLOAT64);
    const lam_value a = lam_node_convert(g, stop_gradient(g, node->inputs[0]), wide);
    lam_value made[2];
    lam_node_all(g, &lam_op_svdvals, &a, 1, NULL, made);
    const lam_value s = made[0];
    const lam_core core = lam_core_of(g, node->inputs[0]);
    const lam_value largest = core.rows && core.cols ? lam_node_slice(g, s, -1, 0, 1) : s;
    const lam_value counts = combine(g, LAM_FN_GREATER, s, cutoff_of(g, node, largest));
    const lam_value rank = reduced(g, &lam_op_sum, lam_node_convert(g, counts, LAM_FLOAT64), 1);
    results[0] = lam_node_convert(g, lam_node_select(g, rank, -1, 0), LAM_INT64);
    results[1] = lam_node_broadcast(g, made[1], &node->types[1]);
}

const lam_rules lam_op_matrix_rank = {
    .about = {"matrix_rank", "how many singular values of each matrix are above a tolerance",
              LAM_INPUTS(1, "a", "tolerance"), .n_outputs = 1, LAM_PARAMS(rank_params),
              .failure = lam_not_finite},
    .infer = infer_rank,
    .relate = relate_rank,
    .expand = expand_rank,
    .inputs_apart = true,
};
