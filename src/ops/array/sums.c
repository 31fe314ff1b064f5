/* The reductions that are made of sums: totals, counts and moments. */
#include "ops/array/reductions.h"
#include "ops/axes.h"

/* The input's type, with that dtype and with 1 for each axis that is reduced. */
static lam_type kept_type(lam_graph *g, const lam_node *node, lam_dtype dtype)
{
    lam_type kept = lam_reduced_type(lam_value_type(g, node->inputs[0]), lam_reduced_axes(g, node));
    kept.dtype = dtype;
    return kept;
}

/* How many entries of x go into each of the result's. */
static int64_t count_terms(const lam_graph *g, lam_value x, const lam_type *kept)
{
    return lam_type_elements(lam_value_type(g, x)) / lam_max(lam_type_elements(kept), 1);
}

static void expand_sum(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_type kept = kept_type(g, node, node->types->dtype);
    results[0] = lam_as_result(g, node, lam_node_sum_to(g, node->inputs[0], &kept));
}

const lam_rules lam_op_sum = {
    .about = {"sum", "sum over axes", LAM_INPUTS(1, "x"), .n_outputs = 1,
              LAM_PARAMS(lam_reduction_params)},
    .relate = lam_relate_reduction,
    .expand = expand_sum,
    .detail = &(const lam_reduction){LAM_WIDENS_INTEGERS, .takes_complex = true},
};

/* ---- Counts ---- */

/* A truth that a map has computed is counted in that map's float, if that is exact. The sum can
 * then join the map's region, even over the batch. */
static lam_value count_nonzero(lam_graph *g, const lam_node *node)
{
    const lam_value truth = lam_node_convert(g, node->inputs[0], LAM_BOOL);
    lam_type kept = kept_type(g, node, lam_computed_dtype(g, truth));
    if (kept.dtype != lam_counting_dtype(kept.dtype, count_terms(g, truth, &kept))) {
        kept.dtype = LAM_INT64;
        return lam_node_sum_to(g, truth, &kept);
    }
    return lam_node_sum_to(g, lam_node_convert(g, truth, kept.dtype), &kept);
}

static void expand_count_nonzero(lam_graph *g, const lam_node *node, lam_value *results)
{
    results[0] = lam_as_result(g, node, count_nonzero(g, node));
}

/* The count is compared once it has the result's shape, so that no view hides the comparison. */
static void expand_all_or_any(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_value count = lam_node_reshape(g, count_nonzero(g, node), node->types);
    const int64_t terms = count_terms(g, node->inputs[0], node->types);
    const double enough = lam_combiner_of(node) == LAM_FN_AND ? (double)terms : 1;
    results[0] = combine(g, LAM_FN_GREATER_EQUAL, count, number(g, count, enough));
}

const lam_rules lam_op_count_nonzero = {
    .about = {"count_nonzero", "how many entries are not 0, over axes", LAM_INPUTS(1, "x"),
              .n_outputs = 1, LAM_PARAMS(lam_reduction_params)},
    .relate = lam_relate_reduction,
    .expand = expand_count_nonzero,
    .detail = &(const lam_reduction){LAM_GIVES_INT64, .takes_complex = true},
};

const lam_rules lam_op_all = {
    .about = {"all", "whether no entry is 0, over axes", LAM_INPUTS(1, "x"), .n_outputs = 1,
              LAM_PARAMS(lam_reduction_params)},
    .relate = lam_relate_reduction,
    .expand = expand_all_or_any,
    .detail = &(const lam_reduction){LAM_GIVES_BOOL, .combiner = LAM_FN_AND, .takes_complex = true},
};

const lam_rules lam_op_any = {
    .about = {"any", "whether some entry is not 0, over axes", LAM_INPUTS(1, "x"), .n_outputs = 1,
              LAM_PARAMS(lam_reduction_params)},
    .relate = lam_relate_reduction,
    .expand = expand_all_or_any,
    .detail = &(const lam_reduction){LAM_GIVES_BOOL, .combiner = LAM_FN_OR, .takes_complex = true},
};

/* ---- Moments ---- */

static lam_value mean_of(lam_graph *g, lam_value x, const lam_type *kept)
{
    const lam_value sum = lam_node_sum_to(g, x, kept);
    const lam_value divisor = lam_node_fill(g, &(lam_type){.dtype = lam_real_dtype(kept->dtype)},
                                            (double)count_terms(g, x, kept));
    return over(g, sum, divisor);
}

static void expand_mean(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_type kept = kept_type(g, node, lam_facts(node->types->dtype)->accumulator);
    results[0] = lam_as_result(g, node, mean_of(g, node->inputs[0], &kept));
}

const lam_rules lam_op_mean = {
    .about = {"mean", "mean over axes", LAM_INPUTS(1, "x"), .n_outputs = 1,
              LAM_PARAMS(lam_reduction_params)},
    .relate = lam_relate_reduction,
    .expand = expand_mean,
    .detail = &(const lam_reduction){LAM_GIVES_FLOAT, .takes_complex = true},
};

static const lam_param_info spread_params[] = {
    {LAM_AXES},
    {LAM_KEEPDIMS},
    {"correction", LAM_PARAM_REAL, {.real = 0}, "the divisor is the number of entries, less this"},
};

/* The square of the mean's error adds to the variance. So a long float32 mean is refined once, for
 * data that lie far from 0. */
static void expand_spread(lam_graph *g, const lam_node *node, lam_value *results)
{
    enum { MOST_UNREFINED_TERMS = LAM_LONGEST_LINE };
    const lam_value x = lam_working_input(g, node);
    const lam_type kept = kept_type(g, node, lam_value_type(g, x)->dtype);
    const int64_t terms = count_terms(g, x, &kept);
    lam_value mean = mean_of(g, x, &kept);
    if (lam_real_dtype(kept.dtype) == LAM_FLOAT32 && terms > MOST_UNREFINED_TERMS)
        mean = plus(g, mean, stop_gradient(g, mean_of(g, minus(g, x, mean), &kept)));

    const lam_value deviations = minus(g, x, mean);
    const double freedom = (double)terms - lam_attr_at(node, LAM_OWN_PARAM)->scalar.value;
    const lam_value variance =
        over(g, lam_sum_along(g, squared_magnitude(g, deviations), lam_reduced_axes(g, node)),
             real_number(g, x, freedom < 0 ? 0 : freedom));
    results[0] = lam_as_result(
        g, node, node->op == &lam_op_std ? apply(g, LAM_FN_SQRT, variance) : variance);
}

const lam_rules lam_op_var = {
    .about = {"var", "variance over axes", LAM_INPUTS(1, "x"), .n_outputs = 1,
              LAM_PARAMS(spread_params)},
    .relate = lam_relate_reduction,
    .expand = expand_spread,
    .detail = &(const lam_reduction){LAM_GIVES_FLOAT, .takes_complex = true, .gives_real = true},
    .has_fixed_reals = true,
};

const lam_rules lam_op_std = {
    .about = {"std", "standard deviation over axes", LAM_INPUTS(1, "x"), .n_outputs = 1,
              LAM_PARAMS(spread_params)},
    .relate = lam_relate_reduction,
    .expand = expand_spread,
    .detail = &(const lam_reduction){LAM_GIVES_FLOAT, .takes_complex = true, .gives_real = true},
    .has_fixed_reals = true,
};

/* ---- Sums of exponentials. Each is shifted by the largest exponent. The shift cancels, so no
 * gradient need flow through it. ---- */

static lam_value largest_exponent(lam_graph *g, lam_value x, uint64_t axes)
{
    if (lam_type_elements(lam_value_type(g, x)) == 0) return number(g, x, -INFINITY);
    return lam_fold_lines(g, LAM_FN_MAXIMUM, stop_gradient(g, x), axes);
}

/* The largest term is 1 after the shift. It stays out of the sum, where it would round the others
 * away, and log1p puts it back. */
static void expand_logsumexp(lam_graph *g, const lam_node *node, lam_value *results)
{
    const uint64_t axes = lam_reduced_axes(g, node);
    const lam_value x = lam_working_input(g, node), zero = number(g, x, 0), one = number(g, x, 1);
    const lam_value most = largest_exponent(g, x, axes);
    const lam_value shifted = minus(g, x, where(g, is_finite(g, most), most, zero));
    const lam_value is_top =
        lam_node_convert(g, combine(g, LAM_FN_EQUAL, shifted, zero), lam_value_type(g, x)->dtype);
    const lam_value ties =
        combine(g, LAM_FN_MAXIMUM, minus(g, lam_sum_along(g, is_top, axes), one), zero);
    const lam_value others =
        lam_sum_along(g, minus(g, apply(g, LAM_FN_EXP, shifted), is_top), axes);
    results[0] =
        lam_as_result(g, node, plus(g, apply(g, LAM_FN_LOG1P, plus(g, others, ties)), most));
}

const lam_rules lam_op_logsumexp = {
    .about = {"logsumexp", "log(sum(exp(x))) over axes, without overflow", LAM_INPUTS(1, "x"),
              .n_outputs = 1, LAM_PARAMS(lam_reduction_params)},
    .relate = lam_relate_reduction,
    .expand = expand_logsumexp,
    .detail = &(const lam_reduction){.dtype = LAM_GIVES_FLOAT},
};

static const lam_param_info softmax_params[] = {
    {"axis", LAM_PARAM_LIST, {.list = {0}}, "the axes that sum to 1; by default, all"},
};

static void relate_softmax(lam_relation *r)
{
    lam_relate_reduced_dtype(r);
    lam_relate_shapes(r, r->in, r->out);
    if (r->in->rank != LAM_UNKNOWN)
        lam_read_axes(r->g, lam_attr_at(r->node, LAM_REDUCED_AXES)->list, r->in);
}

static void expand_softmax(lam_graph *g, const lam_node *node, lam_value *results)
{
    const uint64_t axes = lam_reduced_axes(g, node);
    const lam_value x = lam_working_input(g, node);
    const lam_value terms = apply(g, LAM_FN_EXP, minus(g, x, largest_exponent(g, x, axes)));
    results[0] = lam_as_result(g, node, over(g, terms, lam_sum_along(g, terms, axes)));
}

const lam_rules lam_op_softmax = {
    .about = {"softmax", "exp(x) / sum(exp(x)) over axes, without overflow", LAM_INPUTS(1, "x"),
              .n_outputs = 1, LAM_PARAMS(softmax_params)},
    .relate = relate_softmax,
    .expand = expand_softmax,
    .detail = &(const lam_reduction){.dtype = LAM_GIVES_FLOAT},
};
