/* The driver of vmap. It takes nodes that were built for one item, and adds nodes that compute a
 * whole batch of them. It reads each node's rule from its row, and knows no operation.
 *
 * A value that differs between the items is batched: it has one more axis, in front. Any other is
 * shared, and is computed once. */
#ifndef LAM_TRANSFORMS_BATCHING_H
#define LAM_TRANSFORMS_BATCHING_H

#include "graph/graph.h"

/* What a batching rule is given. At least one of the inputs is batched. */
typedef struct lam_batcher {
    lam_graph *g;
    int64_t size;
    const lam_node *node;   /* with one item's attributes, but the batch's inputs */
    const bool *is_batched; /* by input */
    const lam_type *types;  /* of the results, as batched values */
    lam_value *results;     /* for the rule to set */
    bool *is_shared;        /* by result; for the rule to set, if one is */
} lam_batcher;

/* The type of a batch of such items. If they have no axis to spare, it fails the graph. */
lam_type lam_batched_type(lam_graph *g, const lam_type *item, int64_t size);

/* The last nodes of a graph, or all of them. Their values are those from `first` on. */
typedef struct lam_fragment {
    const lam_node *nodes;
    const lam_value_info *values; /* from `first` on */
    int32_t n_nodes, n_values;
    lam_value first;
} lam_fragment;

static inline lam_fragment lam_fragment_of(const lam_graph *g)
{
    return (lam_fragment){g->nodes, g->values, g->n_nodes, g->n_values, 0};
}

/* Removes the inputs and the nodes that g has gained since it was `before`, and gives them. */
lam_fragment lam_take_back(lam_graph *g, const lam_graph *before);

/* What a value of one item has become. */
typedef struct lam_mapped {
    lam_value value;
    bool is_batched;
} lam_mapped;

/* Adds the fragment's nodes to g, which is LAM_DIFFERENTIABLE. `inputs` stand for the fragment's
 * first values, which no node computes. A value from before the fragment is g's own, and is shared.
 * Gives what the `outputs` have become; or NULL. */
lam_mapped *lam_batch_fragment(lam_graph *g, const lam_fragment *item, int64_t size,
                               const lam_mapped *inputs, int32_t n_outputs,
                               const lam_value *outputs);

#endif
