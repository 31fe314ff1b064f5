/* Batching gathers and scatters. ops/primitives/gather.h names the kinds of axes. */
#include "ops/batching/batches.h"
#include "ops/primitives/gather.h"

enum { TABLE, INDICES, VALUES };

static lam_indexing indexing_of(const lam_batcher *b)
{
    return ((const lam_gather_attrs *)b->node->attrs)->at;
}

/* For a batch of tables. The batch is an outer axis; or, if each item has indices of its own, the
 * first that runs together with them. `axis` is where the table and the values then have it. */
typedef struct placement {
    int axis;
    lam_indexing at;
} placement;

static placement place_batch(const lam_batcher *b)
{
    const lam_indexing at = indexing_of(b);
    const bool with_indices = b->is_batched[INDICES];
    return (placement){with_indices ? at.axis - at.before : 0,
                       {at.axis + 1, at.before + with_indices, at.after}};
}

/* The batch is the first picked axis, so the table is not repeated, and nor is its gradient. If
 * that is not the indices' first axis, they are checked apart, so that a failure names its item
 * first. */
static lam_value gather_from_shared(const lam_batcher *b)
{
    lam_graph *g = b->g;
    const lam_indexing at = indexing_of(b);
    const lam_value table = b->node->inputs[TABLE], indices = b->node->inputs[INDICES];
    if (at.before > 0 && g->origin.checks) {
        const lam_type *type = lam_value_type(g, table);
        const lam_type line = {type->dtype, 1, {type->shape[at.axis]}};
        lam_node_gather(g, lam_node_fill(g, &line, 0), indices, (lam_indexing){0});
        g->origin.checks = false;
    }
    const lam_value values =
        lam_node_gather(g, table, lam_node_move_axis(g, indices, 0, at.before), at);
    return lam_node_move_axis(g, values, at.axis, 0);
}

void lam_batch_gather(lam_batcher *b)
{
    lam_graph *g = b->g;
    if (!b->is_batched[TABLE]) {
        b->results[0] = gather_from_shared(b);
        return;
    }
    const placement p = place_batch(b);
    const lam_value table = lam_node_move_axis(g, b->node->inputs[TABLE], 0, p.axis);
    const lam_value values = lam_node_gather(g, table, b->node->inputs[INDICES], p.at);
    b->results[0] = lam_node_move_axis(g, values, p.axis, 0);
}

void lam_batch_scatter(lam_batcher *b)
{
    lam_graph *g = b->g;
    const lam_update update = ((const lam_gather_attrs *)b->node->attrs)->update;
    const placement p = place_batch(b);
    const lam_value table = lam_node_move_axis(g, lam_batched_input(b, TABLE), 0, p.axis);
    const lam_value values = lam_node_move_axis(g, lam_batched_input(b, VALUES), 0, p.axis);
    const lam_value updated =
        lam_node_scatter(g, update, table, b->node->inputs[INDICES], values, p.at);
    b->results[0] = lam_node_move_axis(g, updated, p.axis, 0);
}
