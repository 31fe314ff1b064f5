/* Operations that change a tensor's shape or the order of its axes, but no value. */
#include "ops/axes.h"
#include "ops/primitives.h"
#include "ops/table.h"

static const lam_param_info shape_param[] = {
    {"shape", LAM_PARAM_LIST, {.list = {0}}, "of the result; left out, that of a scalar"},
};

/* Returns the axis whose extent is given as -1, if one may be; or -1. */
static int relate_stated_shape(lam_relation *r, bool may_be_open)
{
    const lam_list shape = lam_attr_at(r->node, 0)->list;
    int open = -1;
    lam_relate_dtypes(r, r->in, r->out);
    lam_relate_rank(r, r->out, (int)shape.count, r->out);
    for (int axis = 0; axis < r->out->rank && r->g->status == LAM_OK; axis++) {
        if (shape.items[axis] == -1 && open < 0 && may_be_open)
            open = axis;
        else if (shape.items[axis] < 0)
            lam_graph_fail(r->g, LAM_ERR_SHAPE, "the shape %s has a negative extent",
                           lam_shape_phrase(r->out->rank, shape.items).text);
        else
            lam_relate_extent(r, r->out, axis, shape.items[axis], r->out);
    }
    return open;
}

/* The product of the known extents, or -1 if that overflows. Gives the one unknown axis, or -1 for
 * none, or -2 for several. */
static int64_t known_elements(const lam_type *type, int *unknown)
{
    int64_t elements = 1;
    *unknown = -1;
    for (int axis = 0; axis < type->rank; axis++) {
        if (type->shape[axis] == LAM_UNKNOWN)
            *unknown = *unknown == -1 ? axis : -2;
        else if (__builtin_mul_overflow(elements, type->shape[axis], &elements))
            return -1;
    }
    return elements;
}

static void relate_reshape(lam_relation *r)
{
    relate_stated_shape(r, true);
    if (r->in->rank == LAM_UNKNOWN || r->g->status != LAM_OK) return;
    int open_in, open_out;
    const int64_t have = known_elements(r->in, &open_in), want = known_elements(r->out, &open_out);
    bool fits = have >= 0 && want >= 0;
    if (fits && open_in == -1 && open_out == -1) {
        fits = have == want;
    } else if (fits && open_in == -1) {
        fits = want > 0 && have % want == 0;
        if (fits) r->out->shape[open_out] = have / want;
    } else if (fits && open_in >= 0 && open_out == -1 && have > 0) {
        fits = want % have == 0;
        if (fits) r->in->shape[open_in] = want / have;
    }
    if (!fits) lam_relate_conflict(r, r->in, r->out);
}

static void expand_reshape(lam_graph *g, const lam_node *node, lam_value *results)
{
    results[0] = lam_node_reshape(g, node->inputs[0], node->types);
}

const lam_rules lam_op_reshape = {
    .about = {"reshape", "the entries in row-major order, in a shape with at most one -1",
              LAM_INPUTS(1, "x"), .n_outputs = 1, LAM_PARAMS(shape_param)},
    .relate = relate_reshape,
    .expand = expand_reshape,
};

static void relate_broadcast(lam_relation *r)
{
    relate_stated_shape(r, false);
    lam_type *x = r->in, *y = r->out;
    if (x->rank > y->rank) lam_relate_conflict(r, x, y);
    for (int axis = 0; axis < x->rank && r->g->status == LAM_OK; axis++)
        if (x->shape[axis] != 1 && x->shape[axis] != LAM_UNKNOWN)
            lam_relate_axes(r, x, axis, y, axis + y->rank - x->rank);
}

static void expand_broadcast(lam_graph *g, const lam_node *node, lam_value *results)
{
    results[0] = lam_node_broadcast(g, node->inputs[0], node->types);
}

const lam_rules lam_op_broadcast_to = {
    .about = {"broadcast_to", "x, repeated to fill a shape", LAM_INPUTS(1, "x"), .n_outputs = 1,
              LAM_PARAMS(shape_param)},
    .relate = relate_broadcast,
    .expand = expand_broadcast,
};

/* The detail of a row that only reorders axes. `order` has, for each axis of the result, that of x.
 */
typedef struct permutation {
    lam_term (*order)(lam_graph *g, const lam_node *node, const lam_type *x);
} permutation;

static void relate_permutation(lam_relation *r)
{
    const permutation *op = r->node->op->detail;
    if (!lam_relate_ranks(r, 0)) return;
    const lam_term order = op->order(r->g, r->node, r->in);
    for (int i = 0; i < order.rank; i++) lam_relate_axes(r, r->in, order.label[i], r->out, i);
}

static void expand_permutation(lam_graph *g, const lam_node *node, lam_value *results)
{
    const permutation *op = node->op->detail;
    const lam_term from = lam_plain_term(node->types->rank);
    const lam_term to = op->order(g, node, lam_value_type(g, node->inputs[0]));
    results[0] = lam_node_relabel(g, node->inputs[0], &from, &to, node->types);
}

static const lam_param_info transpose_params[] = {
    {"axes", LAM_PARAM_LIST, {.list = {0}}, "x's axes in their new order; by default, reversed"},
};

static lam_term listed_order(lam_graph *g, const lam_node *node, const lam_type *x)
{
    const lam_list axes = lam_attr_at(node, 0)->list;
    if (axes.items && axes.count != (size_t)x->rank)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "%zu axes are listed, but x is %s", axes.count,
                       lam_type_phrase(x).text);
    lam_read_axes(g, axes, x);
    lam_term order = {.rank = x->rank};
    for (int i = 0; i < x->rank && g->status == LAM_OK; i++)
        order.label[i] = axes.items ? lam_read_axis(g, axes.items[i], x->rank, x) : x->rank - 1 - i;
    return order;
}

static void relate_transpose(lam_relation *r)
{
    const lam_list axes = lam_attr_at(r->node, 0)->list;
    if (axes.items && r->in->rank == LAM_UNKNOWN) lam_relate_rank(r, r->in, (int)axes.count, r->in);
    relate_permutation(r);
}

const lam_rules lam_op_transpose = {
    .about = {"transpose", "x with its axes in another order", LAM_INPUTS(1, "x"), .n_outputs = 1,
              LAM_PARAMS(transpose_params)},
    .relate = relate_transpose,
    .expand = expand_permutation,
    .detail = &(const permutation){listed_order},
};

static const lam_param_info swapaxes_params[] = {
    {"axis1", LAM_PARAM_INTEGER, {.integer = 0}, "one of the two"},
    {"axis2", LAM_PARAM_INTEGER, {.integer = -1}, "the other"},
};

static lam_term swapped_order(lam_graph *g, const lam_node *node, const lam_type *x)
{
    const int one = lam_read_axis(g, lam_attr_at(node, 0)->integer, x->rank, x);
    const int other = lam_read_axis(g, lam_attr_at(node, 1)->integer, x->rank, x);
    lam_term order = lam_plain_term(x->rank);
    order.label[one] = other;
    order.label[other] = one;
    return order;
}

const lam_rules lam_op_swapaxes = {
    .about = {"swapaxes", "x with two axes swapped", LAM_INPUTS(1, "x"), .n_outputs = 1,
              LAM_PARAMS(swapaxes_params)},
    .relate = relate_permutation,
    .expand = expand_permutation,
    .detail = &(const permutation){swapped_order},
};

static const lam_param_info moveaxis_params[] = {
    {"source", LAM_PARAM_LIST, {.list = {0}}, "the axes that move"},
    {"destination", LAM_PARAM_LIST, {.list = {0}}, "where each of them goes"},
};

static lam_term moved_order(lam_graph *g, const lam_node *node, const lam_type *x)
{
    const lam_list from = lam_attr_at(node, 0)->list, to = lam_attr_at(node, 1)->list;
    if (from.count != to.count)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "source and destination differ in length: %zu != %zu",
                       from.count, to.count);
    const uint64_t moved = from.count ? lam_read_axes(g, from, x) : 0;
    const uint64_t taken = to.count ? lam_read_axes(g, to, x) : 0;
    lam_term order = {.rank = x->rank};
    if (g->status != LAM_OK) return order;

    for (size_t i = 0; i < from.count; i++)
        order.label[lam_read_axis(g, to.items[i], x->rank, x)] =
            lam_read_axis(g, from.items[i], x->rank, x);
    for (int place = 0, axis = 0; place < x->rank; place++) {
        if (taken >> place & 1) continue;
        while (moved >> axis & 1) axis++;
        order.label[place] = axis++;
    }
    return order;
}

const lam_rules lam_op_moveaxis = {
    .about = {"moveaxis", "x with some axes moved, and the others in their order",
              LAM_INPUTS(1, "x"), .n_outputs = 1, LAM_PARAMS(moveaxis_params)},
    .relate = relate_permutation,
    .expand = expand_permutation,
    .detail = &(const permutation){moved_order},
};

static void relate_matrix_transpose(lam_relation *r)
{
    lam_relate_dtypes(r, r->in, r->out);
    lam_relate_cores(r, "mn->nm");
}

static void expand_matrix_transpose(lam_graph *g, const lam_node *node, lam_value *results)
{
    results[0] = lam_node_transpose(g, node->inputs[0], true);
}

const lam_rules lam_op_matrix_transpose = {
    .about = {"matrix_transpose", "x with its last two axes swapped", LAM_INPUTS(1, "x"),
              .n_outputs = 1},
    .relate = relate_matrix_transpose,
    .expand = expand_matrix_transpose,
};

static const lam_param_info expand_dims_params[] = {{LAM_AXIS(0, "where the new one goes")}};

static void relate_expand_dims(lam_relation *r)
{
    if (!lam_relate_ranks(r, 1)) return;
    const int axis = lam_read_axis(r->g, lam_attr_at(r->node, 0)->integer, r->out->rank, r->in);
    lam_relate_extent(r, r->out, axis, 1, r->in);
    lam_relate_around(r, r->out, axis, r->in);
}

const lam_rules lam_op_expand_dims = {
    .about = {"expand_dims", "x with a new axis of extent 1", LAM_INPUTS(1, "x"), .n_outputs = 1,
              LAM_PARAMS(expand_dims_params)},
    .relate = relate_expand_dims,
    .expand = expand_reshape,
};

static const lam_param_info squeeze_params[] = {
    {"axis", LAM_PARAM_LIST, {.list = {0}}, "the axes that go; by default, all of extent 1"},
};

static void relate_squeeze(lam_relation *r)
{
    const lam_list axes = lam_attr_at(r->node, 0)->list;
    lam_type *x = r->in;
    lam_relate_dtypes(r, x, r->out);
    if (axes.items ? !lam_relate_ranks(r, -(int)axes.count) : !lam_shape_is_known(x)) return;

    uint64_t gone = lam_read_axes(r->g, axes, x);
    for (int axis = 0; axis < x->rank; axis++) {
        if (!(gone >> axis & 1) || x->shape[axis] == 1) continue;
        if (!axes.items)
            gone ^= (uint64_t)1 << axis;
        else if (x->shape[axis] == LAM_UNKNOWN)
            x->shape[axis] = 1;
        else
            lam_graph_fail(r->g, LAM_ERR_SHAPE, "axis %d must have extent 1, but x is %s", axis,
                           lam_type_phrase(x).text);
    }
    lam_relate_rank(r, r->out, x->rank - __builtin_popcountll(gone), x);
    for (int axis = 0, at = 0; axis < x->rank; axis++)
        if (!(gone >> axis & 1)) lam_relate_axes(r, x, axis, r->out, at++);
}

const lam_rules lam_op_squeeze = {
    .about = {"squeeze", "x without axes of extent 1", LAM_INPUTS(1, "x"), .n_outputs = 1,
              LAM_PARAMS(squeeze_params)},
    .relate = relate_squeeze,
    .expand = expand_reshape,
};
