/* NumPy's indexing by several arrays of integers, which broadcast together: reading, and updating.
 * The indexed axes are merged into one, so that a gather or a scatter needs only one array. */
#include "ops/algebra.h"
#include "ops/array/updates.h"
#include "ops/axes.h"
#include "ops/primitives/gather.h"

enum { AXES, LEADING };

static const lam_param_info index_params[] = {
    {"axes",
     LAM_PARAM_LIST,
     {.list = {0}},
     "of x, one for each array, in order; by default, the first"},
    {LAM_FLAG("leading", false, "put the arrays' axes first, and not where the first one applies")},
};

/* A reading's inputs are x and the arrays; an update has its values between them. */
static size_t first_array(const lam_node *node)
{
    return node->op == &lam_op_index ? 1 : 2;
}

/* x's axes in another order, in which the indexed ones lie together. */
typedef struct grouping {
    lam_term order;
    int first, count; /* of the indexed ones, in that order */
} grouping;

static grouping grouping_of(lam_graph *g, const lam_node *node, const lam_type *x)
{
    const lam_list axes = lam_attr_at(node, AXES)->list;
    grouping by = {.count = (int)(node->n_inputs - first_array(node))};
    if (by.count > x->rank || (axes.items && axes.count != (size_t)by.count)) {
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "%d arrays of indices need an axis each; x is %s",
                       by.count, lam_type_phrase(x).text);
        return (grouping){0};
    }
    const uint64_t indexed = axes.items ? lam_read_axes(g, axes, x) : ((uint64_t)1 << by.count) - 1;
    if (g->status != LAM_OK) return (grouping){0};

    by.first = lam_flag(node, LEADING) ? 0 : __builtin_ctzll(indexed);
    for (int axis = 0; axis < by.first; axis++) by.order.label[by.order.rank++] = axis;
    for (int i = 0; i < by.count; i++)
        by.order.label[by.order.rank++] =
            axes.items ? lam_read_axis(g, axes.items[i], x->rank, x) : i;
    for (int axis = by.first; axis < x->rank; axis++)
        if (!(indexed >> axis & 1)) by.order.label[by.order.rank++] = axis;
    return by;
}

/* Stretches `shape` as broadcasting would, given input i. */
static void broadcast_with(lam_graph *g, const lam_node *node, size_t i, lam_type *shape)
{
    const lam_type *other = lam_value_type(g, node->inputs[i]);
    lam_type both = other->rank > shape->rank ? *other : *shape;
    for (int back = 1; back <= lam_min(other->rank, shape->rank); back++) {
        const int64_t a = shape->shape[shape->rank - back], b = other->shape[other->rank - back];
        if (a != b && a != 1 && b != 1)
            lam_graph_fail(g, LAM_ERR_INDEX,
                           "indices of shapes %s and %s do not broadcast together",
                           lam_shape_phrase(shape->rank, shape->shape).text,
                           lam_shape_phrase(other->rank, other->shape).text);
        both.shape[both.rank - back] = a == 1 ? b : a;
    }
    *shape = both;
}

/* The type of x[indices]. */
static lam_type picked_type(lam_graph *g, const lam_node *node)
{
    const lam_type *x = lam_value_type(g, node->inputs[0]);
    const grouping by = grouping_of(g, node, x);
    lam_type indices = {0};
    for (size_t i = first_array(node); i < node->n_inputs; i++) {
        lam_require_indices(g, lam_value_type(g, node->inputs[i]));
        broadcast_with(g, node, i, &indices);
    }
    lam_type picked = {.dtype = x->dtype};
    if (x->rank - by.count + indices.rank > LAM_MAX_RANK)
        lam_graph_fail(g, LAM_ERR_LIMIT, "the indices pick a tensor of rank %d; the limit is %d",
                       x->rank - by.count + indices.rank, LAM_MAX_RANK);
    if (g->status != LAM_OK) return picked;

    for (int axis = 0; axis < by.first; axis++) picked.shape[picked.rank++] = x->shape[axis];
    for (int axis = 0; axis < indices.rank; axis++)
        picked.shape[picked.rank++] = indices.shape[axis];
    for (int axis = by.first + by.count; axis < x->rank; axis++)
        picked.shape[picked.rank++] = x->shape[by.order.label[axis]];
    return picked;
}

/* ---- One table, and one array of indices ---- */

static lam_type in_order(const lam_type *x, const grouping *by)
{
    lam_type type = *x;
    for (int axis = 0; axis < x->rank; axis++) type.shape[axis] = x->shape[by->order.label[axis]];
    return type;
}

static lam_value table_of(lam_graph *g, lam_value x, const grouping *by)
{
    const lam_type ordered = in_order(lam_value_type(g, x), by);
    const lam_term plain = lam_plain_term(ordered.rank);
    lam_type merged = {.rank = ordered.rank - by->count + 1};
    for (int axis = 0, own = 0; axis < ordered.rank; axis++) {
        if (axis > by->first && axis < by->first + by->count)
            merged.shape[own - 1] *= ordered.shape[axis];
        else
            merged.shape[own++] = ordered.shape[axis];
    }
    return lam_node_reshape(g, lam_node_relabel(g, x, &plain, &by->order, &ordered), &merged);
}

/* The reverse, for a tensor of x's type. */
static lam_value from_table(lam_graph *g, lam_value table, const lam_type *x, const grouping *by)
{
    const lam_type ordered = in_order(x, by);
    const lam_term plain = lam_plain_term(x->rank);
    return lam_node_relabel(g, lam_node_reshape(g, table, &ordered), &by->order, &plain, x);
}

static lam_value whole_number(lam_graph *g, int64_t n)
{
    return lam_node_fill(g, &(lam_type){.dtype = LAM_INT64}, (double)n);
}

/* Along the merged axis. It is past the end wherever an index is outside its own axis. */
static lam_value merged_indices(lam_graph *g, const lam_node *node, const grouping *by)
{
    const lam_type *x = lam_value_type(g, node->inputs[0]);
    const lam_value *arrays = node->inputs + first_array(node);
    if (by->count == 1) return arrays[0];

    const lam_value zero = whole_number(g, 0);
    lam_value merged = LAM_NO_VALUE, all_inside = LAM_NO_VALUE;
    int64_t total = 1;
    for (int i = 0; i < by->count; i++) {
        const int64_t extent = x->shape[by->order.label[by->first + i]];
        const lam_value end = whole_number(g, extent);
        lam_value index = lam_node_convert(g, arrays[i], LAM_INT64);
        index = where(g, combine(g, LAM_FN_LESS, index, zero), plus(g, index, end), index);
        const lam_value inside =
            combine(g, LAM_FN_AND, combine(g, LAM_FN_GREATER_EQUAL, index, zero),
                    combine(g, LAM_FN_LESS, index, end));
        all_inside = i ? combine(g, LAM_FN_AND, all_inside, inside) : inside;
        merged = plus(g, times(g, merged, end), index);
        total *= extent;
    }
    return where(g, all_inside, merged, whole_number(g, total));
}

/* ---- Reading ---- */

static lam_status infer_index(lam_graph *g, const lam_node *node, lam_type *results)
{
    results[0] = picked_type(g, node);
    return g->status;
}

static void relate_index(lam_relation *r)
{
    lam_relate_dtypes(r, r->in, r->out);
}

static void expand_index(lam_graph *g, const lam_node *node, lam_value *results)
{
    const grouping by = grouping_of(g, node, lam_value_type(g, node->inputs[0]));
    const lam_value table = table_of(g, node->inputs[0], &by);
    results[0] =
        lam_node_gather(g, table, merged_indices(g, node, &by), (lam_indexing){.axis = by.first});
}

const lam_rules lam_op_index = {
    .about = {"index", "x at several arrays of indices, which broadcast together",
              .input_names = (const char *const[]){"x", "indices", NULL}, .min_inputs = 2,
              .max_inputs = 1 + LAM_MAX_RANK, .n_outputs = 1, LAM_PARAMS(index_params)},
    .infer = infer_index,
    .relate = relate_index,
    .expand = expand_index,
    .inputs_apart = true,
};

/* ---- Updating ---- */

static lam_update update_of(const lam_node *node)
{
    return *(const lam_update *)node->op->detail;
}

static lam_status infer_update(lam_graph *g, const lam_node *node, lam_type *results)
{
    const lam_type picked = picked_type(g, node);
    const bool compares = update_of(node) == LAM_UPDATE_MIN || update_of(node) == LAM_UPDATE_MAX;
    if (compares && lam_is_complex(picked.dtype))
        lam_graph_fail(g, LAM_ERR_DTYPE, "complex values have no order");
    lam_require_values(g, lam_value_type(g, node->inputs[1]), &picked);
    results[0] = *lam_value_type(g, node->inputs[0]);
    return g->status;
}

static void expand_update(lam_graph *g, const lam_node *node, lam_value *results)
{
    const grouping by = grouping_of(g, node, node->types);
    const lam_value values = lam_node_values(g, node->inputs[1], node->types->dtype);
    const lam_value table = table_of(g, node->inputs[0], &by);
    const lam_value updated =
        lam_node_scatter(g, update_of(node), table, merged_indices(g, node, &by), values,
                         (lam_indexing){.axis = by.first});
    results[0] = from_table(g, updated, node->types, &by);
}

#define ROW(name, summary, update)                                                                 \
    {                                                                                              \
        .about = {name,                                                                            \
                  summary,                                                                         \
                  .input_names = (const char *const[]){"x", "values", "indices", NULL},            \
                  .min_inputs = 3,                                                                 \
                  .max_inputs = 2 + LAM_MAX_RANK,                                                  \
                  .n_outputs = 1,                                                                  \
                  LAM_PARAMS(index_params)},                                                       \
        .infer = infer_update, .relate = lam_relate_same, .expand = expand_update,                 \
        .detail = &(const lam_update){update}, .inputs_apart = true,                               \
    }

const lam_rules lam_op_index_set =
    ROW("index_set", "x, with the values at the indices; of several, the last", LAM_UPDATE_SET);
const lam_rules lam_op_index_add =
    ROW("index_add", "x, with each value added at its indices", LAM_UPDATE_ADD);
const lam_rules lam_op_index_min =
    ROW("index_min", "x, lowered to each value at its indices", LAM_UPDATE_MIN);
const lam_rules lam_op_index_max =
    ROW("index_max", "x, raised to each value at its indices", LAM_UPDATE_MAX);
