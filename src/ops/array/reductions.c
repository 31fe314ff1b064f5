/* What the rows of reductions share: their shapes, their dtypes, and a way to state a gradient. */
#include "ops/array/reductions.h"

#include "ops/axes.h"
#include "ops/gradients/cotangents.h"
#include "ops/gradients/motion.h"
#include "ops/gradients/tangents.h"

const lam_param_info lam_reduction_params[] = {{LAM_AXES}, {LAM_KEEPDIMS}};

static lam_dtype result_dtype(const lam_reduction *op, lam_dtype dtype)
{
    if (op->dtype == LAM_GIVES_INT64) return LAM_INT64;
    if (op->dtype == LAM_GIVES_BOOL) return LAM_BOOL;
    if (op->gives_real) dtype = lam_real_dtype(dtype);
    if (dtype == LAM_NO_DTYPE || !lam_is_exact(dtype) || op->dtype == LAM_KEEPS_DTYPE) return dtype;
    if (op->dtype == LAM_GIVES_FLOAT) return LAM_FLOAT64;
    return lam_facts(dtype)->kind == LAM_KIND_UNSIGNED ? LAM_UINT64 : LAM_INT64;
}

void lam_relate_reduced_dtype(lam_relation *r)
{
    const lam_reduction *op = r->node->op->detail;
    const lam_dtype dtype = r->in->dtype;
    if (lam_is_complex(dtype) && !op->takes_complex)
        lam_graph_fail(r->g, LAM_ERR_DTYPE, "x is %s, but must be real", lam_dtype_name(dtype));
    const bool is_fixed = op->dtype == LAM_GIVES_INT64 || op->dtype == LAM_GIVES_BOOL;
    lam_relate_promotion(r, is_fixed, result_dtype(op, dtype));
}

void lam_relate_reduction(lam_relation *r)
{
    const lam_reduction *op = r->node->op->detail;
    const lam_list axes = lam_attr_at(r->node, LAM_REDUCED_AXES)->list;
    const bool keeps = lam_flag(r->node, LAM_KEEPS_AXES);
    lam_type *x = r->in, *y = r->out;
    lam_relate_reduced_dtype(r);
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
            lam_graph_fail(r->g, LAM_ERR_SHAPE, "x is %s: an empty axis has no %s",
                           LAM_SHAPE_TEXT(x), lam_functions[op->combiner].name);
        else if (keeps)
            lam_relate_extent(r, y, at++, 1, x);
    }
}

uint64_t lam_reduced_axes(lam_graph *g, const lam_node *node)
{
    return lam_read_axes(g, lam_attr_at(node, LAM_REDUCED_AXES)->list,
                         lam_value_type(g, node->inputs[0]));
}

lam_value lam_working_input(lam_graph *g, const lam_node *node)
{
    if (lam_has_planes(g, node->inputs[0])) return node->inputs[0];
    const lam_dtype dtype = node->types->dtype;
    return lam_node_convert(g, node->inputs[0], lam_is_half(dtype) ? LAM_FLOAT32 : dtype);
}

lam_value lam_as_result(lam_graph *g, const lam_node *node, lam_value x)
{
    return lam_node_convert(g, lam_node_reshape(g, x, node->types), node->types->dtype);
}

lam_value lam_sum_along(lam_graph *g, lam_value x, uint64_t axes)
{
    const lam_type kept = lam_reduced_type(lam_value_type(g, x), axes);
    return lam_node_sum_to(g, x, &kept);
}

/* As the slope of a norm does, which is x / norm, but 0 at 0. */
static bool jumps(lam_graph *g, lam_value slope)
{
    return lam_mapped_by(g, lam_node_real(g, slope), LAM_FN_MUL_NO_NAN);
}

static void give_by_slope(lam_backward *b)
{
    b->g->origin.is_jump = jumps(b->g, b->node->inputs[2]);
    const lam_value gradient = times(b->g, b->cotangents[0], b->node->inputs[2]);
    lam_give_within(b, 1, lam_confined(b->g, b->supports[0], gradient), b->supports[0]);
}

static void sum_by_slope(lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_value *x = f->node->inputs;
    g->origin.is_jump = jumps(g, x[2]);
    const lam_value terms = lam_where_moving(f, x[1], times(g, lam_tangent(f, 1), x[2]));
    lam_add_tangent(f, 0, lam_node_sum_to(g, terms, lam_value_type(g, x[0])));
}

static const lam_rules with_slope = {
    .about = {.name = "with_slope", .n_outputs = 1},
    .batch = lam_batch_broadcasting,
    LAM_MARKER(give_by_slope, sum_by_slope),
    .needs = lam_needs_second,
};

lam_value lam_node_with_slope(lam_graph *g, lam_value y, lam_value x, lam_value slope)
{
    return lam_node_of(g, &with_slope, (lam_value[]){y, x, slope}, 3, NULL);
}
