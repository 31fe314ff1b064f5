/* What batching rules are written with. */
#ifndef LAM_OPS_BATCHING_BATCHES_H
#define LAM_OPS_BATCHING_BATCHES_H

#include "ops/batch_rules.h"
#include "ops/primitives.h"
#include "transforms/batching.h"

/* x as a batched value: a shared one is repeated, by a view. LAM_NO_VALUE stays as it is. */
lam_value lam_as_batch(lam_graph *g, lam_mapped x, int64_t size);

/* Likewise for an input of the node. */
static inline lam_value lam_batched_input(const lam_batcher *b, size_t i)
{
    return lam_as_batch(b->g, (lam_mapped){b->node->inputs[i], b->is_batched[i]}, b->size);
}

/* Likewise for all of them; or NULL. */
lam_value *lam_batched_inputs(const lam_batcher *b);

/* That of one item of an input. */
static inline int lam_item_rank(const lam_batcher *b, size_t i)
{
    return lam_value_type(b->g, b->node->inputs[i])->rank - b->is_batched[i];
}

/* A batched value, with axes of extent 1 after the batch's until its items have at least that rank.
 * It then broadcasts against others as its items do. */
lam_value lam_with_item_rank(lam_graph *g, lam_value x, int rank);

/* Gives the results, by a node of the same row with these inputs and attributes. */
void lam_add_again(const lam_batcher *b, const lam_value *inputs, const void *attrs);

/* For a primitive that cannot be empty. If the batch is, gives the results and returns true. */
bool lam_give_if_empty(const lam_batcher *b);

#endif
