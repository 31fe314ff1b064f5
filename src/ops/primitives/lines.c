/* The rows of the primitives that work on lines, and their builders. */
#include "ops/primitives/lines.h"

#include "ops/algebra.h"
#include "ops/gradients/cotangents.h"
#include "ops/gradients/tangents.h"

static lam_status infer(lam_graph *g, const lam_node *node, lam_type *results)
{
    (void)g;
    for (size_t i = 0; i < node->op->about.n_outputs; i++)
        results[i] = ((const lam_line_attrs *)node->attrs)->result;
    return LAM_OK;
}

static const lam_field fields[] = {
    {LAM_FIELD("result", lam_line_attrs, result)},
    {LAM_FIELD("axes", lam_line_attrs, axes)},
    {LAM_FIELD("options", lam_line_attrs, options)},
};

/* `type` is that of its results. */
static lam_picked add(lam_graph *g, const lam_rules *op, const lam_value *inputs, size_t n_inputs,
                      const lam_type *type, uint64_t axes, unsigned options)
{
    const lam_line_attrs attrs = {lam_tidy_type(type, type->dtype), (int64_t)axes, options};
    lam_value results[] = {LAM_NO_VALUE, LAM_NO_VALUE};
    lam_node_all(g, op, inputs, n_inputs, &attrs, results);
    return (lam_picked){results[0], results[1]};
}

lam_value lam_node_reversed(lam_graph *g, lam_value x, int axis)
{
    lam_view_attrs view = lam_whole_view(lam_value_type(g, x));
    view.start[axis] = lam_max(view.result.shape[axis] - 1, 0);
    view.step[axis] = -1;
    return lam_node_view(g, x, &view);
}

lam_value lam_node_padded(lam_graph *g, lam_value x, int axis, int64_t count, double number)
{
    if (count == 0) return x;
    lam_type padding = *lam_value_type(g, x);
    padding.shape[axis] = lam_abs(count);
    lam_value pieces[2];
    pieces[count < 0] = x;
    pieces[count > 0] = lam_node_fill(g, &padding, number);
    return lam_node_of(g, &lam_op_concatenate, pieces, 2, &(lam_attr){axis});
}

/* ---- reduce ---- */

const lam_rules lam_reduce_primitive = {
    .about = {.name = "reduce", .n_outputs = 2},
    .batch = lam_batch_reduce,
    .infer = infer,
    LAM_SCHEMA(lam_line_attrs, fields),
};

lam_type lam_reduced_type(const lam_type *type, uint64_t axes)
{
    lam_type reduced = lam_tidy_type(type, type->dtype);
    for (int axis = 0; axis < type->rank; axis++)
        if (axes & lam_axis_bit(axis)) reduced.shape[axis] = 1;
    return reduced;
}

bool lam_can_reduce_batch(const lam_type *result)
{
    enum { MOST_AXES = 3, MOST_ELEMENTS = 256 };
    int count = 0;
    for (int axis = 0; axis < result->rank; axis++) count += result->shape[axis] != 1;
    return count <= MOST_AXES && lam_type_elements(result) <= MOST_ELEMENTS;
}

lam_picked lam_node_reduce(lam_graph *g, lam_function function, lam_value x, uint64_t axes)
{
    const lam_type result = lam_reduced_type(lam_value_type(g, x), axes);
    if (lam_same_shape(&result, lam_value_type(g, x)))
        return (lam_picked){x, lam_node_fill(g, &result, 0)};
    return add(g, &lam_reduce_primitive, &x, 1, &result, axes,
               function == LAM_FN_MAXIMUM ? LAM_DO_MAXIMUM : LAM_DO_MINIMUM);
}

/* ---- accumulate ---- */

/* Entry j is x[j - 1], and the first is that number. */
static lam_value delayed(lam_graph *g, lam_value x, int axis, double first)
{
    const lam_value but_last = lam_node_slice(g, x, axis, 0, lam_extent_of(g, x, axis) - 1);
    return lam_node_padded(g, but_last, axis, -1, first);
}

/* s[j] = factors[j + 1] s[j + 1] + terms[j] */
static lam_value accumulated_backwards(lam_graph *g, lam_value factors, lam_value terms, int axis)
{
    if (factors != LAM_NO_VALUE) factors = delayed(g, lam_node_reversed(g, factors, axis), axis, 0);
    terms = lam_node_reversed(g, terms, axis);
    return lam_node_reversed(g, lam_node_accumulate_lines(g, factors, terms, axis), axis);
}

/* The whole cotangent of each entry obeys the same recurrence, backwards. Nothing is divided, so a
 * product may have zeros. An entry is used if any from there on is. */
static void accumulate_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_line_attrs *attrs = b->node->attrs;
    const int axis = __builtin_ctzll(attrs->axes);
    const lam_value factors = b->node->inputs[0], terms = b->node->inputs[1];
    lam_support used = b->supports[0];
    if (lam_is_partial(used)) used.mask = accumulated_backwards(g, LAM_NO_VALUE, used.mask, axis);

    const lam_value whole =
        accumulated_backwards(g, lam_confined(g, used, factors), b->cotangents[0], axis);
    if (lam_wants(b, 1)) lam_give_within(b, 1, whole, used);
    if (!lam_wants(b, 0)) return;
    const lam_value before = delayed(g, b->node->output, axis, terms == LAM_NO_VALUE);
    lam_give_within(b, 0, lam_confined(g, used, times(g, whole, before)), used);
}

/* The tangent obeys the same recurrence, with other terms. */
static void accumulate_tangent(lam_forward *f)
{
    lam_graph *g = f->g;
    const int axis = __builtin_ctzll(((const lam_line_attrs *)f->node->attrs)->axes);
    const lam_value *x = f->node->inputs;
    const lam_value before = delayed(g, f->node->output, axis, x[1] == LAM_NO_VALUE);
    const lam_value terms = plus(g, times(g, lam_tangent(f, 0), before), lam_tangent(f, 1));
    lam_add_tangent(f, 0, lam_node_accumulate_lines(g, x[0], terms, axis));
}

const lam_rules lam_accumulate_primitive = {
    .about = {.name = "accumulate", .n_outputs = 1},
    .batch = lam_batch_lines,
    .infer = infer,
    .gradient = accumulate_gradient,
    .tangent = accumulate_tangent,
    LAM_SCHEMA(lam_line_attrs, fields),
};

lam_value lam_node_accumulate_lines(lam_graph *g, lam_value factors, lam_value terms, int axis)
{
    const lam_value start = terms == LAM_NO_VALUE ? factors : terms;
    if (lam_extent_of(g, start, axis) == 1) return start;
    const unsigned options =
        (factors == LAM_NO_VALUE ? 0 : LAM_DO_MULTIPLY) | (terms == LAM_NO_VALUE ? 0 : LAM_DO_ADD);
    return add(g, &lam_accumulate_primitive, (lam_value[]){factors, terms}, 2,
               lam_value_type(g, start), lam_axis_bit(axis), options)
        .values;
}

/* ---- sort ---- */

const lam_rules lam_sort_primitive = {
    .about = {.name = "sort_primitive", .n_outputs = 2},
    .batch = lam_batch_lines,
    .infer = infer,
    LAM_SCHEMA(lam_line_attrs, fields),
};

lam_picked lam_node_sort(lam_graph *g, lam_value keys, lam_value tags, lam_value descends, int axis,
                         unsigned options)
{
    const lam_type *type = lam_value_type(g, keys);
    if (type->shape[axis] == 1) return (lam_picked){keys, tags};
    const lam_value inputs[] = {keys, tags, lam_node_fit(g, descends, type)};
    return add(g, &lam_sort_primitive, inputs, 3, type, lam_axis_bit(axis), options);
}
