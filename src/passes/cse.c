/* Common subexpressions: a node that repeats an earlier one is that one. */
#include <string.h>

#include "graph/bodies.h"
#include "graph/equality.h"
#include "passes/passes.h"

/* Open addressing, and at most half full. */
typedef struct node_table {
    int32_t *slots; /* 1 + a node's index in the new graph, or 0 */
    uint64_t mask;
} node_table;

/* One that reports its failures cannot give way to one that does not. A muted one reports no NaN.
 */
static bool reports_as_much(const lam_node *earlier, const lam_node *node)
{
    return !lam_node_checks(node) ||
           (lam_node_checks(earlier) && earlier->origin.is_muted <= node->origin.is_muted);
}

static bool can_stand_for(const lam_node *earlier, const lam_node *node)
{
    return lam_do_the_same(earlier, node) && reports_as_much(earlier, node) &&
           memcmp(earlier->inputs, node->inputs, node->n_inputs * sizeof *node->inputs) == 0;
}

static bool merge(const lam_copier *r, const lam_node *node, lam_value *results)
{
    if (lam_has_effects(node)) return false;
    const node_table *table = r->state;
    uint64_t slot = lam_node_hash(node) & table->mask;
    for (; table->slots[slot]; slot = (slot + 1) & table->mask) {
        const lam_node *earlier = &r->g->nodes[table->slots[slot] - 1];
        if (!can_stand_for(earlier, node)) continue;
        for (int32_t i = 0; i < node->n_results; i++) results[i] = earlier->output + i;
        return true;
    }
    const int32_t before = r->g->n_nodes;
    lam_keep_node(r, node, results);
    if (r->g->n_nodes > before) table->slots[slot] = r->g->n_nodes;
    return true;
}

void lam_eliminate_common_subexpressions(lam_graph *g)
{
    uint64_t size = 2;
    while (size < 2 * (uint64_t)g->n_nodes) size *= 2;
    node_table table = {lam_graph_take(g, size, sizeof *table.slots), size - 1};
    lam_rewrite(g, merge, &table);
}
