/* Loop fission. Filters that share their parameters also share their covariances, step by step. In
 * one loop, each would compute those again. So that work gets a loop of its own, which stacks what
 * the batch needs. */
#include "graph/bodies.h"
#include "ops/primitives.h"
#include "passes/loop_parts.h"
#include "schedule/analysis/analysis.h"

static bool is_long(const lam_graph *g, lam_value x)
{
    const lam_type *type = lam_value_type(g, x);
    for (int axis = 0; axis < type->rank; axis++)
        if (type->shape[axis] > LAM_LONGEST_CORE_AXIS) return true;
    return false;
}

static bool is_view(const lam_graph *g, lam_value x)
{
    return lam_made_by(g, x, &lam_view_primitive) || lam_mapped_by(g, x, LAM_FN_NUMBER);
}

/* A product or a factorization, which is worth a loop where a few maps are not. */
static bool is_heavy(const lam_node *node)
{
    return node->op == &lam_contract_primitive ? node->inputs[1] != LAM_NO_VALUE
                                               : node->op->about.failure && node->op->expand;
}

static bool has_heavy_work(const lam_graph *body, const bool *is_among)
{
    for (const lam_node *node = body->nodes; node < LAM_END(body->nodes, body->n_nodes); node++)
        if (is_among[node->output] && is_heavy(node)) return true;
    return false;
}

/* Whether each value of the body could be stacked, and no part could fail before another does. */
static bool can_be_divided(const lam_loop_parts *parts)
{
    const lam_graph *body = parts->body;
    bool has_batch = false;
    for (lam_value x = 0; x < body->n_values; x++) {
        if (lam_value_type(body, x)->rank == LAM_MAX_RANK) return false;
        has_batch |= is_long(body, x);
    }
    return has_batch && !lam_node_checks(parts->loop) && !lam_has_effects(parts->loop) &&
           2 * body->n_values < LAM_LOOP_MAX_OPERANDS;
}

/* Wants those of the shared values that the rest needs, and gives whether there is room to stack
 * them. A view of one is taken again by the rest. */
static bool want_shared(const lam_loop_parts *parts, bool *is_shared)
{
    enum { MOST_STACKED = 1 << 22 };
    const lam_graph *body = parts->body;
    for (lam_value x = 0; x < body->n_values; x++) is_shared[x] &= !is_view(body, x);
    const bool *is_read = lam_find_read_by_rest(parts, is_shared);
    int64_t each = 0;
    for (lam_value x = 0; is_read && x < body->n_values && each <= MOST_STACKED; x++) {
        parts->is_wanted[x] = is_shared[x] && is_read[x];
        if (parts->is_wanted[x]) each += lam_type_elements(lam_value_type(body, x));
    }
    return each <= MOST_STACKED / parts->attrs->length;
}

static bool share_first(const lam_copier *r, const lam_node *node, lam_value *results)
{
    lam_loop_parts parts;
    if (!lam_open_loop(r, node, &parts) || !can_be_divided(&parts)) return false;
    const lam_graph *body = parts.body;
    bool *is_batched = lam_graph_take(r->g, body->n_values, sizeof *is_batched);
    bool *is_shared = lam_find_changing(&parts);
    if (!is_batched || !is_shared) return true;
    for (lam_value x = 0; x < body->n_values; x++)
        is_batched[x] = is_long(body, x) && !is_view(body, x);
    lam_spread_in_loop(&parts, is_batched);
    for (lam_value x = 0; x < body->n_values; x++) is_shared[x] &= !is_batched[x];
    if (!has_heavy_work(body, is_shared) || !want_shared(&parts, is_shared)) return false;
    lam_add_loop_part(&parts);
    return lam_close_loop(&parts, results);
}

void lam_divide_loops(lam_graph *g)
{
    lam_rewrite(g, share_first, NULL);
}
