/* take and take_along_axis, which read along one axis by an array of indices. */
#include "ops/array/updates.h"
#include "ops/axes.h"
#include "ops/gradients/cotangents.h"
#include "ops/primitives.h"
#include "ops/primitives/gather.h"
#include "ops/table.h"

void lam_require_indices(lam_graph *g, const lam_type *indices)
{
    if (indices->dtype && (!lam_is_exact(indices->dtype) || indices->dtype == LAM_BOOL))
        lam_graph_fail(g, LAM_ERR_DTYPE, "indices is %s, but must be integers",
                       lam_dtype_name(indices->dtype));
}

static const lam_param_info take_params[] = {{LAM_AXIS(0, "of x, that the indices are along")}};

static void relate_take(lam_relation *r)
{
    lam_type *x = r->in, *indices = x + 1, *y = r->out;
    lam_require_indices(r->g, indices);
    lam_relate_dtypes(r, x, y);
    if (x->rank == 0) lam_relate_conflict(r, x, x);
    if (indices->rank == LAM_UNKNOWN && x->rank != LAM_UNKNOWN && y->rank != LAM_UNKNOWN)
        lam_relate_rank(r, indices, y->rank - x->rank + 1, y);
    if (indices->rank == LAM_UNKNOWN || !lam_relate_ranks(r, indices->rank - 1)) return;

    const int along = lam_read_axis(r->g, lam_attr_at(r->node, 0)->integer, x->rank, x);
    for (int axis = 0; axis < x->rank; axis++)
        if (axis != along)
            lam_relate_axes(r, x, axis, y, axis + (axis > along) * (indices->rank - 1));
    for (int axis = 0; axis < indices->rank; axis++)
        lam_relate_axes(r, indices, axis, y, along + axis);
}

static void expand_take(lam_graph *g, const lam_node *node, lam_value *results)
{
    const int axis = lam_axis_param(g, node, lam_value_type(g, node->inputs[0])->rank);
    results[0] = lam_node_gather(g, node->inputs[0], node->inputs[1], (lam_indexing){.axis = axis});
}

const lam_rules lam_op_take = {
    .about = {"take", "x at these indices along an axis; a negative one counts from the end",
              LAM_INPUTS(2, "x", "indices"), .n_outputs = 1, LAM_PARAMS(take_params)},
    .relate = relate_take,
    .expand = expand_take,
    .inputs_apart = true,
};

static const lam_param_info along_params[] = {{LAM_AXIS(-1, "of x, that the indices are along")}};

static void relate_take_along_axis(lam_relation *r)
{
    lam_type *x = r->in, *indices = x + 1;
    lam_require_indices(r->g, indices);
    if (indices->rank != LAM_UNKNOWN) lam_relate_rank(r, x, indices->rank, indices);
    if (!lam_relate_ranks(r, 0)) return;
    lam_relate_rank(r, indices, x->rank, x);
    const int along = lam_read_axis(r->g, lam_attr_at(r->node, 0)->integer, x->rank, x);

    /* The other axes broadcast. Along this one, x has a label of its own. */
    lam_term of_x = lam_plain_term(x->rank), of_y = of_x;
    of_x.label[along] = LAM_MAX_RANK;
    of_y.label[along] = LAM_MAX_RANK + 1;
    lam_relate_labels(r, (const int32_t *[]){of_x.label, of_y.label, of_y.label}, LAM_MAX_RANK + 2,
                      LAM_MAX_RANK);
}

/* The axes from `begin` to `end`, outside which a tensor has extent 1; they include `axis`. */
typedef struct span {
    int begin, end;
} span;

static span span_of(const lam_type *type, int axis)
{
    span s = {0, type->rank};
    while (s.begin < axis && type->shape[s.begin] == 1) s.begin++;
    while (s.end > axis + 1 && type->shape[s.end - 1] == 1) s.end--;
    return s;
}

/* Neither input is broadcast where that can be helped. The indices lose their outermost axes of
 * extent 1, and so pick whole rows. x loses those next to `axis`, and so is shared. */
static void expand_take_along_axis(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_type *x = lam_value_type(g, node->inputs[0]), *y = node->types;
    const int axis = lam_axis_param(g, node, y->rank);
    const span indexed = span_of(lam_value_type(g, node->inputs[1]), axis);
    span picked = {axis, axis + 1};
    while (picked.begin > indexed.begin && x->shape[picked.begin - 1] == 1) picked.begin--;
    while (picked.end < indexed.end && x->shape[picked.end] == 1) picked.end++;

    lam_type table_type = {0}, indices_type = {0};
    lam_term of_table = {0}, of_indices = {0};
    for (int own = 0; own < y->rank; own++) {
        if (own == axis || own < picked.begin || own >= picked.end) {
            of_table.label[of_table.rank++] = own;
            table_type.shape[table_type.rank++] = (own == axis ? x : y)->shape[own];
        }
        if (own >= indexed.begin && own < indexed.end) {
            of_indices.label[of_indices.rank++] = own;
            indices_type.shape[indices_type.rank++] = y->shape[own];
        }
    }
    const lam_term all = lam_plain_term(y->rank);
    const lam_value table = lam_node_relabel(g, node->inputs[0], &all, &of_table, &table_type);
    const lam_value indices =
        lam_node_relabel(g, node->inputs[1], &all, &of_indices, &indices_type);
    const lam_indexing at = {picked.begin, picked.begin - indexed.begin, indexed.end - picked.end};
    results[0] = lam_node_gather(g, table, indices, at);
}

const lam_rules lam_op_take_along_axis = {
    .about = {"take_along_axis", "each line of x along an axis, at its own line of the indices",
              LAM_INPUTS(2, "x", "indices"), .n_outputs = 1, LAM_PARAMS(along_params)},
    .relate = relate_take_along_axis,
    .expand = expand_take_along_axis,
    .inputs_apart = true,
};
