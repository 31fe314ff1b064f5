/* The largest and the smallest entries over axes, and where they are. */
#include "ops/array/reductions.h"
#include "ops/gradients/cotangents.h"
#include "ops/gradients/tangents.h"

/* The input, as a float if one holds it and a region can reduce it better so. Integers that may be
 * in a core stay as they are, and so join a region of either float. */
static lam_value comparable_input(lam_graph *g, const lam_node *node, uint64_t axes)
{
    const lam_value x = node->inputs[0];
    const lam_type *type = lam_value_type(g, x);
    const lam_dtype computed = lam_computed_dtype(g, x);
    if (lam_is_lane_dtype(computed)) return lam_node_convert(g, x, computed);
    bool converts = !lam_is_exact(type->dtype);
    for (int axis = 0; axis < type->rank && lam_facts(type->dtype)->size < 8; axis++)
        converts |= axes & lam_axis_bit(axis) && type->shape[axis] > LAM_SHORT_LINE;
    return converts ? lam_node_convert(g, x, lam_dtype_promote(type->dtype, LAM_FLOAT32)) : x;
}

static bool is_empty(const lam_node *node)
{
    return lam_type_elements(node->types) == 0;
}

/* The inputs are the extremes, with their axes kept, and x. Ties share the derivative equally. */
static lam_value shares_of(lam_graph *g, const lam_node *node)
{
    const lam_type *kept = lam_value_type(g, node->output);
    const lam_value wins =
        lam_node_convert(g, combine(g, LAM_FN_EQUAL, node->inputs[1], node->output), kept->dtype);
    return over(g, wins, lam_node_sum_to(g, wins, kept));
}

static void share_among_ties(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_value share = shares_of(g, b->node);
    lam_give_within(b, 1, mul_no_nan(g, b->cotangents[0], share),
                    lam_narrowed(g, b->supports[0], share, false));
}

static void average_ties(lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_value terms = mul_no_nan(g, lam_tangent(f, 1), shares_of(g, f->node));
    lam_add_tangent(f, 0, lam_node_sum_to(g, terms, lam_value_type(g, f->node->output)));
}

static const lam_rules extreme = {
    .about = {.name = "extreme", .n_outputs = 1},
    .batch = lam_batch_leading,
    LAM_MARKER(share_among_ties, average_ties),
    .needs = lam_needs_second,
};

static void expand_extreme(lam_graph *g, const lam_node *node, lam_value *results)
{
    if (is_empty(node)) {
        results[0] = lam_node_fill(g, node->types, 0);
        return;
    }
    const uint64_t axes = lam_reduced_axes(g, node);
    const lam_value x = comparable_input(g, node, axes);
    const lam_value inputs[] = {lam_fold_lines(g, lam_combiner_of(node), x, axes), x};
    results[0] = lam_as_result(g, node, lam_node_of(g, &extreme, inputs, 2, NULL));
}

/* For lines that the primitive cannot take: the least of the positions that hold the extreme. */
static lam_value first_extreme(lam_graph *g, lam_function function, lam_value lines)
{
    const int axis = lam_last_axis(g, lines);
    const lam_type *type = lam_value_type(g, lines);
    const int64_t length = type->shape[axis];
    lam_value wins =
        combine(g, LAM_FN_EQUAL, lines, lam_fold_lines(g, function, lines, lam_axis_bit(axis)));
    if (!lam_is_exact(type->dtype))
        wins = combine(g, LAM_FN_OR, wins, apply(g, LAM_FN_ISNAN, lines));
    const lam_value positions =
        length <= LAM_SHORT_LINE
            ? lam_node_map(g, LAM_FN_COLUMN, &(lam_type){LAM_INT64, 1, {length}}, NULL)
            : lam_node_positions(g, length, lam_counting_dtype(type->dtype, length));
    const lam_value marked = where(g, wins, positions, number(g, positions, (double)length));
    return lam_fold_lines(g, LAM_FN_MINIMUM, marked, lam_axis_bit(axis));
}

/* One axis is reduced where it lies, as it is for the extreme itself, so the two share a node. */
static void expand_position(lam_graph *g, const lam_node *node, lam_value *results)
{
    if (is_empty(node)) {
        results[0] = lam_node_fill(g, node->types, 0);
        return;
    }
    uint64_t axes = lam_reduced_axes(g, node);
    lam_value x = comparable_input(g, node, axes);
    const lam_type *type = lam_value_type(g, x);
    const bool has_primitive =
        lam_is_lane_dtype(type->dtype) &&
        lam_type_elements(type) / lam_type_elements(node->types) <= LAM_LONGEST_LINE;
    if (!has_primitive || __builtin_popcountll(axes) != 1) {
        x = lam_node_lines(g, x, axes);
        axes = lam_axis_bit(lam_last_axis(g, x));
    }
    const lam_function function = lam_combiner_of(node);
    results[0] = lam_as_result(g, node,
                               has_primitive ? lam_node_reduce(g, function, x, axes).positions
                                             : first_extreme(g, function, x));
}

const lam_rules lam_op_max = {
    .about = {"max", "largest entry over axes, or NaN if there is one", LAM_INPUTS(1, "x"),
              .n_outputs = 1, LAM_PARAMS(lam_reduction_params)},
    .relate = lam_relate_reduction,
    .expand = expand_extreme,
    .detail = &(const lam_reduction){LAM_KEEPS_DTYPE, LAM_FN_MAXIMUM, .needs_an_entry = true},
};

const lam_rules lam_op_min = {
    .about = {"min", "smallest entry over axes, or NaN if there is one", LAM_INPUTS(1, "x"),
              .n_outputs = 1, LAM_PARAMS(lam_reduction_params)},
    .relate = lam_relate_reduction,
    .expand = expand_extreme,
    .detail = &(const lam_reduction){LAM_KEEPS_DTYPE, LAM_FN_MINIMUM, .needs_an_entry = true},
};

const lam_rules lam_op_argmax = {
    .about = {"argmax", "row-major position of the first largest entry, or NaN, over axes",
              LAM_INPUTS(1, "x"), .n_outputs = 1, LAM_PARAMS(lam_reduction_params)},
    .relate = lam_relate_reduction,
    .expand = expand_position,
    .detail = &(const lam_reduction){LAM_GIVES_INT64, LAM_FN_MAXIMUM, .needs_an_entry = true},
};

const lam_rules lam_op_argmin = {
    .about = {"argmin", "row-major position of the first smallest entry, or NaN, over axes",
              LAM_INPUTS(1, "x"), .n_outputs = 1, LAM_PARAMS(lam_reduction_params)},
    .relate = lam_relate_reduction,
    .expand = expand_position,
    .detail = &(const lam_reduction){LAM_GIVES_INT64, LAM_FN_MINIMUM, .needs_an_entry = true},
};
