/* Batching the rows that read or write parts of a value. */
#include "ops/batching/batches.h"

/* The same view of each item, which has that rank. */
static lam_view_attrs view_of_each(const lam_batcher *b, const lam_view_attrs *view, int rank)
{
    lam_view_attrs each = {lam_batched_type(b->g, &view->result, b->size), .step = {1}};
    for (int axis = 0; axis < rank; axis++) {
        each.axis_of[axis + 1] = view->axis_of[axis] < 0 ? -1 : view->axis_of[axis] + 1;
        each.start[axis + 1] = view->start[axis];
        each.step[axis + 1] = view->step[axis];
    }
    return each;
}

void lam_batch_view(lam_batcher *b)
{
    const lam_view_attrs each = view_of_each(b, b->node->attrs, lam_item_rank(b, 0));
    b->results[0] = lam_node_view(b->g, b->node->inputs[0], &each);
}

void lam_batch_assemble(lam_batcher *b)
{
    const lam_assemble_attrs *attrs = b->node->attrs;
    lam_view_attrs *views = lam_graph_take(b->g, b->node->n_inputs, sizeof *views);
    for (size_t i = 0; views && i < b->node->n_inputs; i++)
        views[i] = view_of_each(b, &attrs->views[i], attrs->result.rank);
    lam_add_again(b, lam_batched_inputs(b), &(lam_assemble_attrs){*b->types, views});
}

/* Shared values broadcast as they did. Batched ones get the rank of the part that they replace. */
void lam_batch_slice_set(lam_batcher *b)
{
    enum { AXES, START, STOP, STEP, N_PARAMS };
    lam_graph *g = b->g;
    lam_attr attrs[N_PARAMS];
    for (int i = 0; i < N_PARAMS; i++) attrs[i] = *lam_attr_at(b->node, i);
    const lam_list sliced = attrs[AXES].list;
    int64_t *axes = lam_graph_take(g, sliced.count, sizeof *axes);
    if (!axes) return;
    int rank = lam_item_rank(b, 0);
    for (size_t i = 0; i < sliced.count; i++) {
        axes[i] = sliced.items[i] + (sliced.items[i] >= 0);
        rank -= attrs[STEP].list.items[i] == 0;
    }
    attrs[AXES].list.items = axes;

    lam_value values = b->node->inputs[1];
    if (b->is_batched[1]) {
        for (int extra = lam_item_rank(b, 1) - rank; extra > 0; extra--)
            values = lam_node_select(g, values, 1, 0);
        values = lam_with_item_rank(g, values, rank);
    }
    lam_add_again(b, (lam_value[]){lam_batched_input(b, 0), values}, attrs);
}
