/* Applies the batching rule of each node that reads a batched value, and copies the others. */
#include "transforms/batching.h"

#include <string.h>

lam_type lam_batched_type(lam_graph *g, const lam_type *item, int64_t size)
{
    lam_type type = {item->dtype, 1, {size}};
    if (item->rank == LAM_MAX_RANK) {
        lam_graph_fail(g, LAM_ERR_LIMIT, "mapping gives rank %d; the limit is %d", item->rank + 1,
                       LAM_MAX_RANK);
        return type;
    }
    memcpy(type.shape + 1, item->shape, item->rank * sizeof *item->shape);
    type.rank += item->rank;
    return type;
}

lam_fragment lam_take_back(lam_graph *g, const lam_graph *before)
{
    lam_fragment taken = {.n_nodes = g->n_nodes - before->n_nodes,
                          .n_values = g->n_values - before->n_values,
                          .first = before->n_values};
    lam_node *nodes = lam_graph_take(g, taken.n_nodes, sizeof *nodes);
    lam_value_info *values = lam_graph_take(g, taken.n_values, sizeof *values);
    for (int32_t n = 0; nodes && n < taken.n_nodes; n++) nodes[n] = g->nodes[before->n_nodes + n];
    for (int32_t i = 0; values && i < taken.n_values; i++) values[i] = g->values[taken.first + i];
    taken.nodes = nodes, taken.values = values;
    g->n_nodes = before->n_nodes, g->n_values = before->n_values, g->n_inputs = before->n_inputs;
    return taken;
}

/* A fragment that is being added. */
typedef struct progress {
    lam_graph *g;
    const lam_fragment *item;
    int64_t size;
    lam_mapped *map; /* by value, from the fragment's first on */
} progress;

static lam_mapped mapped(const progress *p, lam_value value)
{
    return value < p->item->first ? (lam_mapped){value, false} : p->map[value - p->item->first];
}

/* `was` describes the results of one item. */
static void apply_rule(const progress *p, const lam_node *node, const bool *is_batched,
                       const lam_value_info *was, lam_mapped *made)
{
    lam_graph *g = p->g;
    lam_type *types = lam_graph_take(g, node->n_results, sizeof *types);
    lam_value *results = lam_graph_take_values(g, node->n_results);
    bool *is_shared = lam_graph_take(g, node->n_results, sizeof *is_shared);
    for (int32_t i = 0; types && i < node->n_results; i++)
        types[i] = lam_batched_type(g, was[i].type, p->size);
    if (!node->op->batch)
        lam_graph_fail(g, LAM_ERR_INTERNAL, "a bug in Lamina: %s has no batching rule",
                       node->op->about.name);
    if (!node->op->batch || g->status != LAM_OK) return;

    node->op->batch(&(lam_batcher){g, p->size, node, is_batched, types, results, is_shared});
    for (int32_t i = 0; i < node->n_results && g->status == LAM_OK; i++) {
        made[i] = (lam_mapped){results[i], !is_shared[i]};
        g->values[results[i]].is_mapped |= was[i].is_mapped || !is_shared[i];
    }
}

static void add_node(const progress *p, lam_node node)
{
    lam_graph *g = p->g;
    lam_value *inputs = lam_graph_take_values(g, node.n_inputs);
    bool *is_batched = lam_graph_take(g, node.n_inputs, sizeof *is_batched), reads_batch = false;
    if (g->status != LAM_OK) return;
    for (size_t i = 0; i < node.n_inputs; i++) {
        const lam_mapped input = mapped(p, node.inputs[i]);
        inputs[i] = input.value;
        reads_batch |= is_batched[i] = input.is_batched;
    }
    node.inputs = inputs;
    g->origin = node.origin;

    const lam_value_info *was = p->item->values + (node.output - p->item->first);
    lam_mapped *made = p->map + (node.output - p->item->first);
    if (reads_batch) {
        apply_rule(p, &node, is_batched, was, made);
        return;
    }
    const lam_value first = lam_graph_append(g, &node, was);
    for (int32_t i = 0; i < node.n_results; i++) made[i] = (lam_mapped){first + i, false};
}

lam_mapped *lam_batch_fragment(lam_graph *g, const lam_fragment *item, int64_t size,
                               const lam_mapped *inputs, int32_t n_outputs,
                               const lam_value *outputs)
{
    const progress p = {g, item, size, lam_graph_take(g, item->n_values, sizeof *p.map)};
    lam_mapped *results = lam_graph_take(g, n_outputs, sizeof *results);
    if (g->status != LAM_OK) return NULL;
    for (int32_t i = 0; i < item->n_values && item->values[i].node < 0; i++) p.map[i] = inputs[i];

    const lam_origin origin = g->origin;
    for (int32_t n = 0; n < item->n_nodes && g->status == LAM_OK; n++) add_node(&p, item->nodes[n]);
    g->origin = origin;
    for (int32_t i = 0; i < n_outputs; i++) results[i] = mapped(&p, outputs[i]);
    return g->status == LAM_OK ? results : NULL;
}
