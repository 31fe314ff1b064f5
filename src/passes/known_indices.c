/* Indices that follow from a loop's counter are known before it starts. They go to a loop of their
 * own, which has only constants for operands, and so is folded. The loop then slices them. */
#include "graph/bodies.h"
#include "ops/primitives/gather.h"
#include "passes/loop_parts.h"

static bool can_be_folded(const lam_loop_parts *parts, lam_value x)
{
    const lam_type *type = lam_value_type(parts->body, x);
    return lam_is_exact(type->dtype) && type->rank < LAM_MAX_RANK &&
           lam_type_elements(type) <= LAM_MOST_FOLDED_ELEMENTS / parts->attrs->length;
}

/* By value of the body. NULL on failure. */
static const bool *find_unknown(const lam_loop_parts *parts)
{
    const lam_graph *body = parts->body;
    bool *is_unknown = lam_graph_take(parts->r->g, body->n_values, sizeof *is_unknown);
    if (!is_unknown) return NULL;
    for (lam_value x = 0; x < body->n_values; x++) {
        const lam_node *node = x < body->n_inputs ? NULL : &body->nodes[body->values[x].node];
        is_unknown[x] = node
                            ? lam_node_checks(node) || node->op->has_effect || lam_runs_bodies(node)
                            : !lam_is_constant(parts->r->g, parts->loop->inputs[x]) ||
                                  (x < parts->attrs->n_carried && !can_be_folded(parts, x));
    }
    lam_spread_in_loop(parts, is_unknown);
    return is_unknown;
}

/* What a loop stacks may be another's indices. */
static void want_indices(const lam_loop_parts *parts)
{
    const lam_graph *body = parts->body;
    for (const lam_node *node = body->nodes; node < LAM_END(body->nodes, body->n_nodes); node++)
        if (node->op == &lam_gather_primitive || node->op == &lam_op_scatter)
            parts->is_wanted[node->inputs[1]] = true;
    for (int32_t i = parts->attrs->n_carried; i < body->n_outputs; i++)
        parts->is_wanted[body->outputs[i]] |= lam_is_read(parts, i);
}

static bool precompute(const lam_copier *r, const lam_node *node, lam_value *results)
{
    lam_loop_parts parts;
    if (!lam_open_loop(r, node, &parts)) return false;
    const bool *is_unknown = find_unknown(&parts), *changes = lam_find_changing(&parts);
    if (!is_unknown || !changes) return true;

    bool has_unknown = false, has_gain = false;
    want_indices(&parts);
    for (lam_value x = 0; x < parts.body->n_values; x++) {
        parts.is_wanted[x] &= !is_unknown[x] && changes[x] && !lam_is_sliced(parts.attrs, x) &&
                              can_be_folded(&parts, x);
        has_gain |= parts.is_wanted[x] ||
                    (x < parts.body->n_inputs && !changes[x] && lam_is_sunk(r->g, node->inputs[x]));
        has_unknown |= is_unknown[x];
    }
    if (!has_gain || !has_unknown || !lam_parts_fit(&parts)) return false;
    *(bool *)r->state = true;
    lam_add_loop_part(&parts);
    return lam_close_loop(&parts, results);
}

bool lam_precompute_indices(lam_graph *g)
{
    bool has_changed = false;
    lam_rewrite(g, precompute, &has_changed);
    return has_changed;
}
