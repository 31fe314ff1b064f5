/* The views that put a batch's axis where a rule needs it. */
#include "ops/batching/batches.h"

lam_value lam_as_batch(lam_graph *g, lam_mapped x, int64_t size)
{
    if (x.is_batched || x.value == LAM_NO_VALUE) return x.value;
    const lam_type type = lam_batched_type(g, lam_value_type(g, x.value), size);
    return g->status == LAM_OK ? lam_node_broadcast(g, x.value, &type) : LAM_NO_VALUE;
}

lam_value *lam_batched_inputs(const lam_batcher *b)
{
    lam_value *inputs = lam_graph_take_values(b->g, b->node->n_inputs);
    for (size_t i = 0; inputs && i < b->node->n_inputs; i++) inputs[i] = lam_batched_input(b, i);
    return b->g->status == LAM_OK ? inputs : NULL;
}

lam_value lam_with_item_rank(lam_graph *g, lam_value x, int rank)
{
    while (g->status == LAM_OK && lam_value_type(g, x)->rank <= rank)
        x = lam_node_new_axis(g, x, 1);
    return x;
}

void lam_add_again(const lam_batcher *b, const lam_value *inputs, const void *attrs)
{
    lam_node node = *b->node;
    node.inputs = inputs, node.attrs = attrs;
    if (b->g->status == LAM_OK) lam_graph_add(b->g, &node, b->results);
}

bool lam_give_if_empty(const lam_batcher *b)
{
    for (int32_t i = 0; i < b->node->n_results && b->size == 0; i++)
        b->results[i] = lam_node_fill(b->g, &b->types[i], 0);
    return b->size == 0;
}
