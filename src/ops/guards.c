/* Copies a graph with each row's guard applied, and defines the guards that rows share. */
#include "ops/guards.h"

#include <string.h>

#include "graph/copy.h"
#include "ops/algebra.h"

static lam_guard_rule *guard_of(const lam_rules *op)
{
    return op->guard ? op->guard : op->about.failure ? lam_guard_matrices : NULL;
}

const lam_value *lam_add_guarded(lam_graph *g, const lam_graph *from, const lam_value *inputs,
                                 lam_value active)
{
    lam_copier c = lam_begin_copy(g, from, NULL);
    for (int32_t i = 0; i < from->n_inputs && g->status == LAM_OK; i++) c.map[i] = inputs[i];
    for (lam_node node; lam_next_node(&c, &node);) {
        lam_value *results = c.map + node.output;
        g->origin.is_guarded = true;
        lam_guard_rule *guard = guard_of(node.op);
        if (guard)
            guard(g, &node, active, results);
        else
            lam_graph_add(g, &node, results);
        for (int32_t i = 0; i < node.n_results && g->status == LAM_OK; i++)
            g->values[results[i]].is_mapped |= from->values[node.output + i].is_mapped;
    }
    return lam_copies_of(&c, from->outputs, from->n_outputs);
}

lam_value lam_node_gate(lam_graph *g, lam_value x, lam_value active)
{
    if (g->status != LAM_OK || !g->values[x].varies || lam_is_exact(lam_value_type(g, x)->dtype))
        return x;
    return lam_node_with_gradient_of(g, x, where(g, active, x, number(g, x, 0)));
}

static void add_with_input(lam_graph *g, const lam_node *node, size_t index, lam_value input,
                           lam_value *results)
{
    lam_value *inputs = lam_graph_take_values(g, node->n_inputs);
    if (!inputs) return;
    memcpy(inputs, node->inputs, node->n_inputs * sizeof *inputs);
    inputs[index] = input;
    lam_node changed = *node;
    changed.inputs = inputs;
    lam_graph_add(g, &changed, results);
}

/* A diagonal matrix with distinct entries from 1 to 2. Every factorization and every function takes
 * it, and has a derivative there. */
static lam_value harmless_matrix(lam_graph *g, lam_value like)
{
    const lam_type *type = lam_value_type(g, like);
    const int64_t cols = type->shape[type->rank - 1];
    const lam_value columns =
        lam_node_positions(g, cols, lam_real_dtype(lam_facts(type->dtype)->accumulator));
    const lam_value diagonal = one_plus(g, over(g, columns, number(g, columns, (double)cols)));
    const lam_value is_diagonal = lam_node_mask(g, like, LAM_FN_EQUAL, 0);
    return lam_node_convert(g, where(g, is_diagonal, diagonal, number(g, diagonal, 0)),
                            type->dtype);
}

void lam_guard_matrices(lam_graph *g, const lam_node *node, lam_value active, lam_value *results)
{
    lam_value a = node->inputs[0];
    if ((node->origin.checks || node->origin.checks_gradient) &&
        lam_type_elements(lam_value_type(g, a)) > 0)
        a = where(g, active, a, harmless_matrix(g, a));
    add_with_input(g, node, 0, a, results);
}

void lam_guard_indices(lam_graph *g, const lam_node *node, lam_value active, lam_value *results)
{
    lam_value indices = node->inputs[1];
    if (node->origin.checks) indices = where(g, active, indices, number(g, indices, 0));
    add_with_input(g, node, 1, indices, results);
}

void lam_guard_truths(lam_graph *g, const lam_node *node, lam_value active, lam_value *results)
{
    add_with_input(g, node, 0, combine(g, LAM_FN_AND, active, node->inputs[0]), results);
}
