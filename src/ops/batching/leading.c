/* Batching the rows that do the same along any number of leading axes. */
#include <string.h>

#include "ops/array/lines.h"
#include "ops/batching/batches.h"

void lam_batch_leading(lam_batcher *b)
{
    lam_add_again(b, lam_batched_inputs(b), b->node->attrs);
}

void lam_batch_broadcasting(lam_batcher *b)
{
    lam_value *inputs = lam_batched_inputs(b);
    for (size_t i = 1; inputs && i < b->node->n_inputs; i++)
        inputs[i] = lam_with_item_rank(b->g, inputs[i], lam_item_rank(b, 0));
    lam_add_again(b, inputs, b->node->attrs);
}

void lam_batch_stated(lam_batcher *b)
{
    const size_t size = lam_attrs_size(b->node->op);
    lam_type *attrs = lam_graph_take(b->g, 1, size);
    if (!attrs) return;
    memcpy(attrs, b->node->attrs, size);
    *attrs = lam_batched_type(b->g, attrs, b->size);
    lam_add_again(b, lam_batched_inputs(b), attrs);
}

/* The builder may now see where a mapped bool came from. */
void lam_batch_convert(lam_batcher *b)
{
    b->results[0] = lam_node_convert(b->g, b->node->inputs[0], b->types->dtype);
}

void lam_batch_lines(lam_batcher *b)
{
    lam_line_attrs attrs = *(const lam_line_attrs *)b->node->attrs;
    attrs.result = *b->types;
    attrs.axes <<= 1;
    if (!lam_give_if_empty(b)) lam_add_again(b, lam_batched_inputs(b), &attrs);
}

/* The primitive takes long lines only if they are few, which they may no longer be. Those have no
 * positions. */
void lam_batch_reduce(lam_batcher *b)
{
    lam_graph *g = b->g;
    const lam_line_attrs *attrs = b->node->attrs;
    const lam_value x = b->node->inputs[0];
    const uint64_t axes = (uint64_t)attrs->axes << 1;
    const int first = __builtin_ctzll(axes);
    if (axes == lam_axis_bit(first) && lam_extent_of(g, x, first) <= LAM_LONGEST_LINE) {
        lam_batch_lines(b);
    } else if (!lam_give_if_empty(b)) {
        const bool is_maximum = attrs->options == LAM_DO_MAXIMUM;
        b->results[0] = lam_fold_lines(g, is_maximum ? LAM_FN_MAXIMUM : LAM_FN_MINIMUM, x, axes);
        b->results[1] = lam_node_fill(g, b->types, 0);
    }
}
