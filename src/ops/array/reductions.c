/* Sums and maxima over axes. */
#include "ops/algebra.h"
#include "ops/axes.h"
#include "ops/gradients/cotangents.h"

enum { AXIS, KEEPDIMS };
static const lam_param_info params[] = {
    {"axis", LAM_PARAM_LIST, {.list = {0}}, "the axes that are reduced; by default, all"},
    {LAM_FLAG("keepdims", false, "keep them, with extent 1")},
};

/* The detail of a reduction's row. */
typedef struct reduction {
    enum { KEEPS_INTEGERS, WIDENS_INTEGERS, GIVES_FLOAT } dtype;
    bool takes_complex, needs_an_entry;
} reduction;

static lam_dtype result_dtype(const reduction *op, lam_dtype dtype)
{
    if (dtype == LAM_NO_DTYPE || !lam_is_exact(dtype) || op->dtype == KEEPS_INTEGERS) return dtype;
    if (op->dtype == GIVES_FLOAT) return LAM_FLOAT64;
    return lam_facts(dtype)->kind == LAM_KIND_UNSIGNED ? LAM_UINT64 : LAM_INT64;
}

static void relate(lam_relation *r)
{
    const reduction *op = r->node->op->detail;
    const lam_list axes = lam_attr_at(r->node, AXIS)->list;
    const bool keeps = lam_flag(r->node, KEEPDIMS);
    lam_type *x = r->in, *y = r->out;
    if (lam_is_complex(x->dtype) && !op->takes_complex)
        lam_graph_fail(r->g, LAM_ERR_DTYPE, "x is %s, but must be real", lam_dtype_name(x->dtype));
    lam_relate_promotion(r, 0, result_dtype(op, x->dtype));
    if (!keeps && !axes.items) lam_relate_rank(r, y, 0, x);
    if (x->rank == LAM_UNKNOWN && y->rank != LAM_UNKNOWN && (keeps || axes.items))
        lam_relate_rank(r, x, y->rank + (keeps ? 0 : (int)axes.count), y);
    if (x->rank == LAM_UNKNOWN) return;

    const uint64_t gone = lam_read_axes(r->g, axes, x);
    lam_relate_rank(r, y, keeps ? x->rank : x->rank - __builtin_popcountll(gone), x);
    for (int axis = 0, at = 0; axis < x->rank; axis++) {
        if (!(gone >> axis & 1))
            lam_relate_axes(r, x, axis, y, at++);
        else if (op->needs_an_entry && x->shape[axis] == 0)
            lam_graph_fail(r->g, LAM_ERR_SHAPE, "x is %s: an empty axis has no maximum",
                           LAM_SHAPE_TEXT(x));
        else if (keeps)
            lam_relate_extent(r, y, at++, 1, x);
    }
}

/* The input's type, with 1 for each axis that is reduced. */
static lam_type kept_type(lam_graph *g, const lam_node *node, lam_dtype dtype)
{
    lam_type type = lam_tidy_type(lam_value_type(g, node->inputs[0]), dtype);
    const uint64_t gone = lam_read_axes(g, lam_attr_at(node, AXIS)->list, &type);
    for (int axis = 0; axis < type.rank; axis++)
        if (gone >> axis & 1) type.shape[axis] = 1;
    return type;
}

static lam_value as_result(lam_graph *g, const lam_node *node, lam_value kept)
{
    return lam_node_convert(g, lam_node_reshape(g, kept, node->types), node->types->dtype);
}

/* Half precision is rounded only at the end. */
static lam_dtype working_dtype(const lam_node *node)
{
    const lam_dtype dtype = node->types->dtype;
    return lam_is_exact(dtype) ? dtype : lam_facts(dtype)->accumulator;
}

static void expand_sum(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_type kept = kept_type(g, node, node->types->dtype);
    results[0] = as_result(g, node, lam_node_sum_to(g, node->inputs[0], &kept));
}

static void expand_mean(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_type kept = kept_type(g, node, working_dtype(node));
    const int64_t count = lam_type_elements(lam_value_type(g, node->inputs[0])) /
                          lam_max(lam_type_elements(&kept), 1);
    lam_value sum = lam_node_sum_to(g, node->inputs[0], &kept);
    lam_value divisor =
        lam_node_fill(g, &(lam_type){.dtype = lam_real_dtype(kept.dtype)}, (double)count);
    results[0] = as_result(g, node,
                           lam_is_complex(kept.dtype) ? times(g, sum, reciprocal(g, divisor))
                                                      : over(g, sum, divisor));
}

/* Halves an axis until one entry is left. With an odd extent the halves overlap, harmlessly. */
static void expand_max(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_type *type = lam_value_type(g, node->inputs[0]);
    const lam_type kept = kept_type(g, node, type->dtype);
    lam_value x = node->inputs[0];
    for (int axis = 0; axis < type->rank; axis++) {
        for (int64_t extent = type->shape[axis], half; extent > kept.shape[axis]; extent = half) {
            half = lam_ceil_div(extent, 2);
            lam_value front = lam_node_slice(g, x, axis, 0, half);
            x = combine(g, LAM_FN_MAXIMUM, front, lam_node_slice(g, x, axis, extent - half, half));
        }
    }
    results[0] = as_result(g, node, x);
}

static void max_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_value x = b->node->inputs[0];
    const lam_dtype dtype = lam_facts(lam_value_type(g, x)->dtype)->accumulator;
    const lam_type kept = kept_type(g, b->node, dtype);
    lam_value wins = combine(g, LAM_FN_EQUAL, x, lam_node_reshape(g, b->node->output, &kept));
    wins = lam_node_convert(g, wins, dtype);
    lam_value share = over(g, wins, lam_node_sum_to(g, wins, &kept));
    lam_support support = b->supports[0];
    if (lam_is_partial(support)) {
        const lam_value whole =
            lam_node_broadcast(g, support.mask, lam_value_type(g, b->node->output));
        support = lam_with_mask(g, support, lam_node_reshape(g, whole, &kept));
    }
    lam_give_within(b, 0, mul_no_nan(g, lam_node_reshape(g, b->cotangents[0], &kept), share),
                    lam_narrowed(g, support, share, false));
}

/* The largest term is 1 after the shift. It stays out of the sum, where it would round the others
 * away, and log1p puts it back. The shift cancels, so no gradient need flow through it. */
static void expand_logsumexp(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_type kept = kept_type(g, node, working_dtype(node));
    const lam_value x = lam_node_convert(g, node->inputs[0], kept.dtype),
                    fixed = stop_gradient(g, x);
    const lam_value zero = number(g, x, 0), one = number(g, x, 1);
    const lam_value most = lam_type_elements(lam_value_type(g, x)) == 0
                               ? number(g, x, -INFINITY)
                               : lam_node_of(g, &lam_op_max, &fixed, 1,
                                             (lam_attr[]){*lam_attr_at(node, AXIS), {true}});
    const lam_value shifted = minus(g, x, where(g, is_finite(g, most), most, zero));
    const lam_value is_top =
        lam_node_convert(g, combine(g, LAM_FN_EQUAL, shifted, zero), kept.dtype);
    const lam_value ties =
        combine(g, LAM_FN_MAXIMUM, minus(g, lam_node_sum_to(g, is_top, &kept), one), zero);
    const lam_value others =
        lam_node_sum_to(g, minus(g, apply(g, LAM_FN_EXP, shifted), is_top), &kept);
    results[0] = as_result(g, node, plus(g, apply(g, LAM_FN_LOG1P, plus(g, others, ties)), most));
}

const lam_rules lam_op_sum = {
    .about = {"sum", "sum over axes", LAM_INPUTS(1, "x"), .n_outputs = 1, LAM_PARAMS(params)},
    .relate = relate,
    .expand = expand_sum,
    .detail = &(const reduction){WIDENS_INTEGERS, .takes_complex = true},
};

const lam_rules lam_op_mean = {
    .about = {"mean", "mean over axes", LAM_INPUTS(1, "x"), .n_outputs = 1, LAM_PARAMS(params)},
    .relate = relate,
    .expand = expand_mean,
    .detail = &(const reduction){GIVES_FLOAT, .takes_complex = true},
};

const lam_rules lam_op_max = {
    .about = {"max", "largest entry over axes, or NaN if there is one", LAM_INPUTS(1, "x"),
              .n_outputs = 1, LAM_PARAMS(params)},
    .relate = relate,
    .expand = expand_max,
    .detail = &(const reduction){KEEPS_INTEGERS, .needs_an_entry = true},
    .gradient = max_gradient,
};

const lam_rules lam_op_logsumexp = {
    .about = {"logsumexp", "log(sum(exp(x))) over axes, without overflow", LAM_INPUTS(1, "x"),
              .n_outputs = 1, LAM_PARAMS(params)},
    .relate = relate,
    .expand = expand_logsumexp,
    .detail = &(const reduction){GIVES_FLOAT, .takes_complex = false},
};
