/* Operations whose result holds copies of an operand. Each broadcasts along new axes, and then
 * merges those with the operand's own. */
#include "ops/algebra.h"
#include "ops/axes.h"

/* The extent of x along an axis of a result with `rank` axes, aligned at the right. */
static int64_t aligned_extent(const lam_type *x, int rank, int axis)
{
    const int own = axis - (rank - x->rank);
    return own < 0 ? 1 : x->shape[own];
}

/* The result's extent is the product of two that may be unknown. */
static void relate_multiple(lam_relation *r, int axis, int64_t extent, int64_t copies)
{
    int64_t total;
    if (extent == LAM_UNKNOWN || copies == LAM_UNKNOWN) return;
    if (__builtin_mul_overflow(extent, copies, &total))
        lam_graph_fail(r->g, LAM_ERR_LIMIT, "axis %d of the result is too long", axis);
    lam_relate_extent(r, r->out, axis, total, r->in);
}

static void refuse_negative(lam_graph *g, int64_t copies)
{
    if (copies < 0)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "cannot make %" PRId64 " copies of x", copies);
}

typedef enum copying { WHOLE_AXES, EACH_ENTRY } copying;

/* x with its copies, before the axes are merged: each axis of `result` is two, of which one runs
 * along x and the other counts the copies. Those of extent 1 are left out, to keep the rank low. */
static lam_value unmerged(lam_graph *g, lam_value x, const lam_type *result, copying how)
{
    if (lam_type_elements(result) == 0) return lam_node_fill(g, result, 0);
    const lam_type *type = lam_value_type(g, x);
    lam_view_attrs view = lam_whole_view(type);
    view.result.rank = 0;
    for (int axis = 0; axis < result->rank; axis++) {
        const int64_t extent = aligned_extent(type, result->rank, axis);
        for (int half = 0; half < 2; half++) {
            const bool runs = half == (how == WHOLE_AXES);
            const int64_t length = runs ? extent : result->shape[axis] / extent;
            if (length == 1) continue;
            if (view.result.rank == LAM_MAX_RANK) {
                lam_graph_fail(g, LAM_ERR_LIMIT, "an intermediate has over %d axes", LAM_MAX_RANK);
                return LAM_NO_VALUE;
            }
            if (runs) view.axis_of[axis - (result->rank - type->rank)] = view.result.rank;
            view.result.shape[view.result.rank++] = length;
        }
    }
    return lam_node_view(g, x, &view);
}

static void expand_copies(lam_graph *g, const lam_node *node, lam_value *results)
{
    const copying *how = node->op->detail;
    results[0] = lam_node_reshape(g, unmerged(g, node->inputs[0], node->types, *how), node->types);
}

static const lam_param_info tile_params[] = {
    {"repetitions", LAM_PARAM_LIST, {.list = {0}}, "how many copies, along each of the last axes"},
};

static void relate_tile(lam_relation *r)
{
    const lam_list copies = lam_attr_at(r->node, 0)->list;
    for (size_t i = 0; i < copies.count; i++) refuse_negative(r->g, copies.items[i]);
    lam_relate_dtypes(r, r->in, r->out);
    if (r->in->rank == LAM_UNKNOWN) return;
    const int listed = (int)copies.count, rank = (int)lam_max(r->in->rank, listed);
    lam_relate_rank(r, r->out, rank, r->in);
    for (int axis = 0; axis < rank && r->g->status == LAM_OK; axis++)
        relate_multiple(r, axis, aligned_extent(r->in, rank, axis),
                        axis < rank - listed ? 1 : copies.items[axis - (rank - listed)]);
}

const lam_rules lam_op_tile = {
    .about = {"tile", "copies of x, end to end along each axis", LAM_INPUTS(1, "x"), .n_outputs = 1,
              LAM_PARAMS(tile_params)},
    .relate = relate_tile,
    .expand = expand_copies,
    .detail = &(const copying){WHOLE_AXES},
};

static const lam_param_info repeat_params[] = {
    {LAM_AXIS(0, "along which the entries repeat")},
    {"repeats", LAM_PARAM_INTEGER, {.integer = 1}, "how many times each comes"},
};

static void relate_repeat(lam_relation *r)
{
    const int64_t copies = lam_attr_at(r->node, 1)->integer;
    refuse_negative(r->g, copies);
    if (!lam_relate_ranks(r, 0)) return;
    const int along = lam_axis_param(r->g, r->node, r->in->rank);
    for (int axis = 0; axis < r->in->rank; axis++) {
        if (axis == along)
            relate_multiple(r, axis, r->in->shape[axis], copies);
        else
            lam_relate_axes(r, r->in, axis, r->out, axis);
    }
}

const lam_rules lam_op_repeat = {
    .about = {"repeat", "x with each entry repeated along an axis", LAM_INPUTS(1, "x"),
              .n_outputs = 1, LAM_PARAMS(repeat_params)},
    .relate = relate_repeat,
    .expand = expand_copies,
    .detail = &(const copying){EACH_ENTRY},
};

static void relate_kron(lam_relation *r)
{
    const lam_type *a = r->in, *b = r->in + 1;
    lam_relate_promotion(r, 0, lam_promote_inputs(r, 0));
    if (a->rank == LAM_UNKNOWN || b->rank == LAM_UNKNOWN) return;
    const int rank = (int)lam_max(a->rank, b->rank);
    lam_relate_rank(r, r->out, rank, a->rank > b->rank ? a : b);
    for (int axis = 0; axis < rank; axis++)
        relate_multiple(r, axis, aligned_extent(a, rank, axis), aligned_extent(b, rank, axis));
}

static void expand_kron(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_value a = unmerged(g, node->inputs[0], node->types, EACH_ENTRY);
    const lam_value b = unmerged(g, node->inputs[1], node->types, WHOLE_AXES);
    results[0] = lam_node_reshape(g, times(g, a, b), node->types);
}

const lam_rules lam_op_kron = {
    .about = {"kron", "the Kronecker product: a block for each entry of a, which is b times that",
              LAM_INPUTS(2, "a", "b"), .n_outputs = 1},
    .relate = relate_kron,
    .expand = expand_kron,
    .sizes_integers = true,
};
