/* A gather by constant indices that are evenly spaced is a view: a slice, or a diagonal. Such a
 * scatter is an assembly. Both then fuse, and read no index. */
#include "ops/algebra.h"
#include "ops/primitives/gather.h"
#include "passes/passes.h"

/* The position in the input of a view's nth entry, with both in row-major order. */
static int64_t source_of(const lam_view_attrs *view, const lam_type *input, int64_t nth)
{
    int64_t at[LAM_MAX_RANK], position = 0;
    for (int axis = view->result.rank - 1; axis >= 0; axis--)
        at[axis] = nth % view->result.shape[axis], nth /= view->result.shape[axis];
    for (int axis = 0; axis < input->rank; axis++) {
        const int along = input->shape[axis] == 1 ? -1 : view->axis_of[axis];
        position = position * input->shape[axis] + view->start[axis] +
                   (along < 0 ? 0 : view->step[axis] * at[along]);
    }
    return position;
}

const int64_t *lam_constant_indices(lam_graph *g, lam_value indices, int64_t extent)
{
    const lam_type *type = lam_value_type(g, indices);
    const lam_node *view = lam_made_by(g, indices, &lam_view_primitive);
    const lam_view_attrs read = view ? *(const lam_view_attrs *)view->attrs : lam_whole_view(type);
    const lam_value source = view ? view->inputs[0] : indices;
    const lam_node *constant = lam_made_by(g, source, &lam_constant_primitive);
    const lam_node *number = lam_mapped_by(g, source, LAM_FN_NUMBER);
    const int64_t count = lam_type_elements(type);
    if (!(constant || number) || count == 0 || count > LAM_MOST_FOLDED_ELEMENTS) return NULL;

    const void *data = constant ? ((const lam_constant_attrs *)constant->attrs)->data : NULL;
    const double all = number ? ((const lam_map_attrs *)number->attrs)->number : 0;
    int64_t *found = lam_is_whole(all) ? lam_graph_take(g, count, sizeof *found) : NULL;
    for (int64_t i = 0; found && i < count; i++) {
        const int64_t at = source_of(&read, lam_value_type(g, source), i);
        found[i] = !data                      ? (int64_t)all
                   : type->dtype == LAM_INT32 ? ((const int32_t *)data)[at]
                                              : ((const int64_t *)data)[at];
        if (found[i] < -extent || found[i] >= extent) return NULL;
        if (found[i] < 0) found[i] += extent;
    }
    return found;
}

/* Finds the view of an array of that type whose entries are at those positions. It is read off the
 * first step along each axis, and then tried on them all. */
static bool fit_view(const lam_type *input, const int64_t *positions, lam_view_attrs *view)
{
    int64_t strides[LAM_MAX_RANK], own[LAM_MAX_RANK];
    lam_row_major_strides(input->rank, input->shape, strides);
    lam_row_major_strides(view->result.rank, view->result.shape, own);
    for (int axis = 0; axis < input->rank; axis++) {
        view->axis_of[axis] = -1;
        view->start[axis] = positions[0] / strides[axis] % input->shape[axis];
        for (int along = 0; along < view->result.rank; along++) {
            if (view->result.shape[along] == 1) continue;
            const int64_t next = positions[own[along]] / strides[axis] % input->shape[axis];
            if (next == view->start[axis]) continue;
            view->axis_of[axis] = along;
            view->step[axis] = next - view->start[axis];
        }
        int64_t reach[2];
        lam_find_reach(view, axis, reach);
        if (reach[0] < 0 || reach[1] >= input->shape[axis]) return false;
    }
    for (int64_t i = 0; i < lam_type_elements(&view->result); i++)
        if (source_of(view, input, i) != positions[i]) return false;
    return true;
}

/* The view of x that the indices pick, along `count` of its axes from `first` on, as if those were
 * one. */
static bool find_view(lam_graph *g, lam_value x, int first, int count, lam_value indices,
                      lam_view_attrs *view)
{
    const lam_type *whole = lam_value_type(g, x);
    lam_type indexed = {.rank = count};
    for (int axis = 0; axis < count; axis++) indexed.shape[axis] = whole->shape[first + axis];
    lam_view_attrs picked = {.result = *lam_value_type(g, indices)};
    const int added = picked.result.rank - count;
    const int64_t *positions = lam_constant_indices(g, indices, lam_type_elements(&indexed));
    if (!positions || whole->rank + added > LAM_MAX_RANK || !fit_view(&indexed, positions, &picked))
        return false;

    *view = lam_whole_view(whole);
    view->result.rank += added;
    for (int axis = 0; axis < picked.result.rank; axis++)
        view->result.shape[first + axis] = picked.result.shape[axis];
    for (int axis = 0; axis < count; axis++) {
        view->axis_of[first + axis] = picked.axis_of[axis] < 0 ? -1 : first + picked.axis_of[axis];
        view->start[first + axis] = picked.start[axis];
        view->step[first + axis] = picked.step[axis];
    }
    for (int axis = first + count; axis < whole->rank; axis++)
        view->result.shape[view->axis_of[axis] = axis + added] = whole->shape[axis];
    return true;
}

int lam_count_merged(const lam_type *from, const lam_type *to, int axis)
{
    const int more = from->rank - to->rank;
    for (int own = 0; own < to->rank && more > 0; own++)
        if (own != axis && to->shape[own] != from->shape[own < axis ? own : own + more]) return 0;
    return more > 0 ? more + 1 : 0;
}

lam_value lam_gather_as_view(lam_graph *g, lam_value table, lam_value indices, int axis)
{
    if (g->status != LAM_OK || lam_type_elements(lam_value_type(g, table)) == 0)
        return LAM_NO_VALUE;
    lam_view_attrs view;
    const lam_node *reshape = lam_made_by(g, table, &lam_reshape_primitive);
    const lam_value x = reshape ? reshape->inputs[0] : table;
    const int count = lam_count_merged(lam_value_type(g, x), lam_value_type(g, table), axis);
    if (count && find_view(g, x, axis, count, indices, &view)) return lam_node_view(g, x, &view);
    return find_view(g, table, axis, 1, indices, &view) ? lam_node_view(g, table, &view)
                                                        : LAM_NO_VALUE;
}

static lam_value scatter_as_assembly(lam_graph *g, const lam_node *node)
{
    const lam_gather_attrs *attrs = node->attrs;
    const lam_value table = node->inputs[0];
    lam_view_attrs *views = lam_graph_take(g, 2, sizeof *views);
    if (!views || (attrs->update != LAM_UPDATE_SET && attrs->update != LAM_UPDATE_ADD) ||
        !find_view(g, table, attrs->at.axis, 1, node->inputs[1], &views[1]))
        return LAM_NO_VALUE;
    for (int axis = 0; axis < views[1].result.rank; axis++)
        if (views[1].result.shape[axis] > 1 &&
            !lam_view_runs_along(&views[1], &attrs->result, axis))
            return LAM_NO_VALUE; /* several values meet in an entry */

    lam_value values = node->inputs[2];
    if (attrs->update == LAM_UPDATE_ADD)
        values = plus(g, lam_node_sparse_view(g, table, &views[1]), values);
    if (lam_view_permutes(&views[1], &attrs->result))
        return lam_node_embed(g, values, &attrs->result, &views[1]);
    views[0] = lam_whole_view(&attrs->result);
    return lam_node_assemble(g, &attrs->result, 2, (lam_value[]){table, values}, views);
}

static bool use_slice(const lam_copier *r, const lam_node *node, lam_value *results)
{
    const bool gathers = node->op == &lam_gather_primitive;
    if (!gathers && node->op != &lam_op_scatter) return false;
    const lam_gather_attrs *attrs = node->attrs;
    if (attrs->at.before || attrs->at.after || lam_type_elements(&attrs->result) == 0) return false;
    results[0] = gathers
                     ? lam_gather_as_view(r->g, node->inputs[0], node->inputs[1], attrs->at.axis)
                     : scatter_as_assembly(r->g, node);
    return results[0] != LAM_NO_VALUE;
}

void lam_find_slices(lam_graph *g)
{
    lam_rewrite(g, use_slice, NULL);
}
