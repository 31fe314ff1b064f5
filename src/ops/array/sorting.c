/* sort and argsort. Both are stable, and take NaN to be above every number. */
#include "ops/array/reductions.h"
#include "ops/axes.h"
#include "ops/gradients/cotangents.h"
#include "ops/gradients/tangents.h"

enum { AXIS, DESCENDING };
static const lam_param_info params[] = {
    {LAM_AXIS(-1, "along which it sorts")},
    {LAM_FLAG("descending", false, "put the largest first")},
};

static void relate(lam_relation *r)
{
    lam_relate_reduced_dtype(r);
    lam_relate_shapes(r, r->in, r->out);
    if (r->in->rank != LAM_UNKNOWN)
        lam_read_axis(r->g, lam_attr_at(r->node, AXIS)->integer, r->in->rank, r->in);
}

static lam_value positions_in(lam_graph *g, lam_value lines)
{
    const lam_type *type = lam_value_type(g, lines);
    const int64_t length = type->shape[lam_last_axis(g, lines)];
    return lam_node_broadcast(g, lam_node_positions(g, length, type->dtype), type);
}

/* For a dtype that a float holds. */
static lam_picked sort_as_floats(lam_graph *g, lam_value lines)
{
    const lam_dtype dtype = lam_dtype_promote(lam_computed_dtype(g, lines), LAM_FLOAT32);
    const int64_t length = lam_extent_of(g, lines, lam_last_axis(g, lines));
    const lam_value keys = lam_node_convert(g, lines, lam_counting_dtype(dtype, length));
    return lam_sort_lines(g, keys, positions_in(g, keys));
}

/* No float holds 64 bits. So the key has the high 48, and the tag has the low 16, above 32 for the
 * position. */
static lam_picked sort_wide_integers(lam_graph *g, lam_value lines)
{
    const double step = 0x1p32;
    const lam_dtype dtype = lam_value_type(g, lines)->dtype;
    if (lam_extent_of(g, lines, lam_last_axis(g, lines)) > UINT32_MAX)
        lam_graph_fail(g, LAM_ERR_LIMIT, "it sorts fewer than 2^32 integers of 64 bits");
    const lam_value low = lam_node_convert(g, lines, LAM_UINT16);
    const lam_value keys = lam_node_convert(g, minus(g, lines, low), LAM_FLOAT64);
    const lam_value tags =
        plus(g, scaled(g, step, lam_node_convert(g, low, LAM_FLOAT64)), positions_in(g, keys));

    const lam_picked sorted = lam_sort_lines(g, keys, tags);
    const lam_value sorted_low = lam_node_convert(g, scaled(g, 1 / step, sorted.positions), dtype);
    return (lam_picked){
        plus(g, lam_node_convert(g, sorted.values, dtype), sorted_low),
        lam_node_convert(g, lam_node_convert(g, sorted.positions, LAM_INT64), LAM_UINT32)};
}

/* The results may have other dtypes. To descend and still keep ties in order, it sorts the lines
 * backwards, and reads the result backwards. */
static lam_picked sort_lines(lam_graph *g, lam_value lines, bool descends)
{
    const int axis = lam_last_axis(g, lines);
    const lam_dtype dtype = lam_value_type(g, lines)->dtype;
    if (descends) lines = lam_node_reversed(g, lines, axis);
    lam_picked sorted = dtype == LAM_INT64 || dtype == LAM_UINT64 ? sort_wide_integers(g, lines)
                                                                  : sort_as_floats(g, lines);
    if (descends) {
        const double last = (double)(lam_extent_of(g, lines, axis) - 1);
        sorted.values = lam_node_reversed(g, sorted.values, axis);
        sorted.positions = minus(g, number(g, sorted.positions, last),
                                 lam_node_reversed(g, sorted.positions, axis));
    }
    return sorted;
}

static void give_back_in_place(lam_backward *b);
static void permute_alike(lam_forward *f);

/* The inputs are y, x and the positions in x that the entries of y were taken from. */
static const lam_rules permuted = {
    .about = {.name = "permuted", .n_outputs = 1},
    .batch = lam_batch_leading,
    LAM_MARKER(give_back_in_place, permute_alike),
    .needs = lam_needs_second,
};

/* To sort by the positions puts each entry back where it came from. */
static lam_value put_back(lam_graph *g, lam_value y, lam_value positions)
{
    return lam_sort_lines(g, positions, lam_node_fit(g, y, lam_value_type(g, positions))).positions;
}

/* That is a permutation too, so the same rule serves for the next derivative. */
static void give_back_in_place(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_value positions = stop_gradient(g, b->node->inputs[2]), cotangent = b->cotangents[0];
    const lam_value inputs[] = {put_back(g, cotangent, positions), cotangent,
                                put_back(g, positions_in(g, positions), positions)};
    lam_support used = b->supports[0];
    if (lam_is_partial(used) && lam_extent_of(g, used.mask, lam_last_axis(g, positions)) > 1)
        used.mask = put_back(g, used.mask, positions);
    lam_give_within(b, 1, lam_node_of(g, &permuted, inputs, 3, NULL), used);
}

static void permute_alike(lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_value positions = stop_gradient(g, f->node->inputs[2]), tangent = lam_tangent(f, 1);
    const lam_value ranks = put_back(g, positions_in(g, positions), positions);
    const lam_value inputs[] = {put_back(g, tangent, ranks), tangent, positions};
    lam_add_tangent(f, 0, lam_node_of(g, &permuted, inputs, 3, NULL));
}

static void expand(lam_graph *g, const lam_node *node, lam_value *results)
{
    if (lam_type_elements(node->types) == 0) {
        results[0] = lam_node_fill(g, node->types, 0);
        return;
    }
    const uint64_t axis = lam_axis_bit(lam_axis_param(g, node, node->types->rank));
    const lam_value lines = lam_node_lines(g, node->inputs[0], axis);
    const lam_picked sorted = sort_lines(g, lines, lam_flag(node, DESCENDING));
    const lam_value inputs[] = {sorted.values, lines, sorted.positions};
    lam_value result =
        node->op == &lam_op_sort ? lam_node_of(g, &permuted, inputs, 3, NULL) : sorted.positions;
    result = lam_node_convert(g, result, node->types->dtype);
    results[0] = lam_node_from_lines(g, result, node->types, axis);
}

const lam_rules lam_op_sort = {
    .about = {"sort", "x in ascending order along an axis, with NaN last", LAM_INPUTS(1, "x"),
              .n_outputs = 1, LAM_PARAMS(params)},
    .relate = relate,
    .expand = expand,
    .detail = &(const lam_reduction){.dtype = LAM_KEEPS_DTYPE},
};

const lam_rules lam_op_argsort = {
    .about = {"argsort", "the positions that sort x along an axis; ties keep their order",
              LAM_INPUTS(1, "x"), .n_outputs = 1, LAM_PARAMS(params)},
    .relate = relate,
    .expand = expand,
    .detail = &(const lam_reduction){.dtype = LAM_GIVES_INT64},
};
