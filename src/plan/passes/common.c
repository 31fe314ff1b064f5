/* Common subexpressions: a node that repeats an earlier one is that one. */
#include <string.h>

#include "core/arith.h"
#include "plan/passes/passes.h"

/* Open addressing, and at most half full. */
typedef struct node_table {
    int32_t *slots; /* 1 + a node's index in the new graph, or 0 */
    uint64_t mask;
} node_table;

/* An attribute that is an integer leaves half of its union unset. */
static size_t bytes_that_count(const lam_rules *op, size_t index)
{
    if (op->attrs_size)
        return op->attrs_size == sizeof(lam_attr) ? sizeof(int64_t) : op->attrs_size;
    const lam_param_kind kind = op->about.params[index].kind;
    return kind == LAM_PARAM_REAL || kind == LAM_PARAM_LIST ? sizeof(lam_attr) : sizeof(int64_t);
}

static size_t attr_count(const lam_rules *op)
{
    return op->attrs_size ? 1 : op->about.n_params;
}

static uint64_t hash_of(const lam_node *node)
{
    uint64_t hash = (uintptr_t)node->op;
    for (size_t i = 0; i < node->n_inputs; i++) hash = lam_hash_step(hash, node->inputs[i]);
    for (size_t i = 0; i < attr_count(node->op); i++) {
        const char *bytes = (const char *)lam_attr_at(node, (int)i);
        for (size_t at = 0, end = bytes_that_count(node->op, i); at < end; at += sizeof(uint64_t)) {
            uint64_t word;
            memcpy(&word, bytes + at, sizeof word);
            if (word) hash = lam_hash_step(hash, word + at);
        }
    }
    return hash;
}

/* One that reports its failures cannot give way to one that does not. */
static bool can_stand_for(const lam_node *earlier, const lam_node *node)
{
    if (earlier->op != node->op || earlier->n_inputs != node->n_inputs ||
        (lam_node_checks(node) && !lam_node_checks(earlier)) ||
        memcmp(earlier->inputs, node->inputs, node->n_inputs * sizeof *node->inputs) != 0)
        return false;
    for (int i = 0; i < (int)attr_count(node->op); i++)
        if (memcmp(lam_attr_at(earlier, i), lam_attr_at(node, i), bytes_that_count(node->op, i)) !=
            0)
            return false;
    return true;
}

static bool merge(const lam_rewriter *r, const lam_node *node, lam_value *results)
{
    const node_table *table = r->state;
    uint64_t slot = hash_of(node) & table->mask;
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

void lam_merge_common(lam_graph *g)
{
    uint64_t size = 2;
    while (size < 2 * (uint64_t)g->n_nodes) size *= 2;
    node_table table = {lam_graph_take(g, size, sizeof *table.slots), size - 1};
    lam_rewrite(g, merge, &table);
}
