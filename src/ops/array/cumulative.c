/* Running sums and products along an axis, whole products, and differences. */
#include "ops/array/reductions.h"
#include "ops/axes.h"

enum { AXIS, INCLUDE_INITIAL, TIMES = INCLUDE_INITIAL };

/* The result has the input's shape, but for `extra` more entries along the node's axis; or none, if
 * that would be fewer. */
static void relate_along(lam_relation *r, int64_t extra)
{
    lam_type *x = r->in, *y = r->out;
    if (x->rank != LAM_UNKNOWN) lam_relate_rank(r, y, x->rank, x);
    if (y->rank != LAM_UNKNOWN) lam_relate_rank(r, x, y->rank, y);
    if (x->rank == LAM_UNKNOWN) return;
    const int along = lam_read_axis(r->g, lam_attr_at(r->node, AXIS)->integer, x->rank, x);
    for (int axis = 0; axis < x->rank && r->g->status == LAM_OK; axis++) {
        if (axis != along || extra == 0)
            lam_relate_axes(r, x, axis, y, axis);
        else if (x->shape[axis] != LAM_UNKNOWN)
            lam_relate_extent(r, y, axis, lam_max(x->shape[axis] + extra, 0), x);
        else if (y->shape[axis] > 0 && y->shape[axis] < LAM_MAX_BYTES + extra)
            lam_relate_extent(r, x, axis, y->shape[axis] - extra, y);
    }
}

static const lam_param_info cumulative_params[] = {
    {LAM_AXIS(-1, "along which it runs")},
    {LAM_FLAG("include_initial", false, "begin with the result for no entries")},
};

static void relate_cumulative(lam_relation *r)
{
    lam_relate_reduced_dtype(r);
    relate_along(r, lam_flag(r->node, INCLUDE_INITIAL));
}

static lam_value run_along(lam_graph *g, lam_function combiner, lam_value x, int axis)
{
    if (combiner != LAM_FN_ADD || !lam_has_planes(g, x))
        return lam_run_along_lines(g, combiner, x, axis);
    const lam_value re = lam_run_along_lines(g, combiner, lam_node_real(g, x), axis);
    return lam_node_complex(g, re, lam_run_along_lines(g, combiner, lam_node_imag(g, x), axis));
}

static void expand_cumulative(lam_graph *g, const lam_node *node, lam_value *results)
{
    const double identity = lam_combiner_of(node) == LAM_FN_MULTIPLY;
    if (lam_type_elements(lam_value_type(g, node->inputs[0])) == 0) {
        results[0] = lam_node_fill(g, node->types, identity);
        return;
    }
    const int axis = lam_axis_param(g, node, node->types->rank);
    lam_value y = run_along(g, lam_combiner_of(node), lam_working_input(g, node), axis);
    if (lam_flag(node, INCLUDE_INITIAL)) y = lam_node_padded(g, y, axis, -1, identity);
    results[0] = lam_node_convert(g, y, node->types->dtype);
}

const lam_rules lam_op_cumulative_sum = {
    .about = {"cumulative_sum", "running sums along an axis", LAM_INPUTS(1, "x"), .n_outputs = 1,
              LAM_PARAMS(cumulative_params)},
    .relate = relate_cumulative,
    .expand = expand_cumulative,
    .detail = &(const lam_reduction){LAM_WIDENS_INTEGERS, LAM_FN_ADD, .takes_complex = true},
};

const lam_rules lam_op_cumulative_prod = {
    .about = {"cumulative_prod", "running products along an axis", LAM_INPUTS(1, "x"),
              .n_outputs = 1, LAM_PARAMS(cumulative_params)},
    .relate = relate_cumulative,
    .expand = expand_cumulative,
    .detail = &(const lam_reduction){LAM_WIDENS_INTEGERS, LAM_FN_MULTIPLY, .takes_complex = true},
};

/* Multiplies in NumPy's order, so that it overflows where NumPy does. An entry's slope is the
 * product of those before it and those after it, which holds at zeros too. */
static lam_value product_of_floats(lam_graph *g, lam_value lines)
{
    const int axis = lam_last_axis(g, lines);
    const int64_t last = lam_extent_of(g, lines, axis) - 1;
    const lam_value running = lam_run_along_lines(g, LAM_FN_MULTIPLY, lines, axis);
    const lam_value whole = lam_node_slice(g, running, axis, last, 1);
    if (last == 0 || g->status != LAM_OK || !g->values[lines].varies) return whole;

    const lam_value later = lam_node_reversed(g, lam_node_slice(g, lines, axis, 1, last), axis);
    const lam_value after =
        lam_node_reversed(g, lam_run_along_lines(g, LAM_FN_MULTIPLY, later, axis), axis);
    const lam_value before = lam_node_slice(g, running, axis, 0, last);
    return lam_node_with_slope(
        g, whole, lines,
        times(g, lam_node_padded(g, before, axis, -1, 1), lam_node_padded(g, after, axis, 1, 1)));
}

static void expand_prod(lam_graph *g, const lam_node *node, lam_value *results)
{
    if (lam_type_elements(lam_value_type(g, node->inputs[0])) == 0) {
        results[0] = lam_node_fill(g, node->types, 1);
        return;
    }
    const uint64_t axes = lam_reduced_axes(g, node);
    const lam_value x = lam_working_input(g, node);
    results[0] = lam_as_result(g, node,
                               lam_is_lane_dtype(lam_value_type(g, x)->dtype)
                                   ? product_of_floats(g, lam_node_lines(g, x, axes))
                                   : lam_fold_lines(g, LAM_FN_MULTIPLY, x, axes));
}

const lam_rules lam_op_prod = {
    .about = {"prod", "product over axes", LAM_INPUTS(1, "x"), .n_outputs = 1,
              LAM_PARAMS(lam_reduction_params)},
    .relate = lam_relate_reduction,
    .expand = expand_prod,
    .detail = &(const lam_reduction){LAM_WIDENS_INTEGERS, .takes_complex = true},
};

static const lam_param_info diff_params[] = {
    {LAM_AXIS(-1, "along which neighbours are subtracted")},
    {"n", LAM_PARAM_INTEGER, {.integer = 1}, "how many times"},
};

static void relate_diff(lam_relation *r)
{
    const int64_t count = lam_attr_at(r->node, TIMES)->integer;
    if (count < 0)
        lam_graph_fail(r->g, LAM_ERR_ARGUMENT, "n is %" PRId64 ", but must not be negative", count);
    lam_relate_dtypes(r, r->in, r->out);
    relate_along(r, -lam_max(count, 0));
}

static void expand_diff(lam_graph *g, const lam_node *node, lam_value *results)
{
    const int axis = lam_axis_param(g, node, node->types->rank);
    const lam_function difference =
        node->types->dtype == LAM_BOOL ? LAM_FN_NOT_EQUAL : LAM_FN_SUBTRACT;
    lam_value x =
        lam_type_elements(node->types) ? node->inputs[0] : lam_node_fill(g, node->types, 0);
    for (int64_t count; (count = lam_extent_of(g, x, axis) - 1) >= node->types->shape[axis];)
        x = combine(g, difference, lam_node_slice(g, x, axis, 1, count),
                    lam_node_slice(g, x, axis, 0, count));
    results[0] = x;
}

const lam_rules lam_op_diff = {
    .about = {"diff", "each entry less the one before it, along an axis", LAM_INPUTS(1, "x"),
              .n_outputs = 1, LAM_PARAMS(diff_params)},
    .relate = relate_diff,
    .expand = expand_diff,
};
