/* A loop that goes through a table by index needs no index. Reading x[t] becomes a slice that the
 * loop takes. Updating a carry at [t] becomes a value that it stacks, and one update afterwards. */
#include "ops/primitives/gather.h"
#include "passes/loop_parts.h"

enum { TABLE, INDICES, VALUES };

static bool arranges(const lam_node *node)
{
    return node && (node->op == &lam_view_primitive || node->op == &lam_reshape_primitive);
}

static const lam_node *maker_of(const lam_graph *body, lam_value x)
{
    return body->values[x].node < 0 ? NULL : &body->nodes[body->values[x].node];
}

/* Whether a node's indices are the same all along its table, and leave room for one more axis. */
static bool is_plain(const lam_graph *body, const lam_node *node, lam_value values)
{
    const lam_indexing at = ((const lam_gather_attrs *)node->attrs)->at;
    return !at.before && !at.after && lam_value_type(body, values)->rank < LAM_MAX_RANK;
}

/* ---- Reading ---- */

/* x outside the loop, if it only arranges what all the steps share; or LAM_NO_VALUE. */
static lam_value shared_table(const lam_loop_parts *parts, lam_value x)
{
    const lam_node *node = maker_of(parts->body, x);
    if (!node)
        return x < parts->attrs->n_carried + parts->attrs->n_sliced ? LAM_NO_VALUE
                                                                    : parts->loop->inputs[x];
    const lam_value input = arranges(node) ? shared_table(parts, node->inputs[0]) : LAM_NO_VALUE;
    return input == LAM_NO_VALUE ? input
                                 : lam_node_of(parts->r->g, node->op, &input, 1, node->attrs);
}

static bool slice_instead(const lam_loop_parts *parts, const lam_node *node)
{
    lam_graph *g = parts->r->g;
    if (node->op != &lam_gather_primitive || !is_plain(parts->body, node, node->output) ||
        !lam_is_sliced(parts->attrs, node->inputs[INDICES]))
        return false;
    const int axis = ((const lam_gather_attrs *)node->attrs)->at.axis;
    const lam_value table = shared_table(parts, node->inputs[TABLE]);
    const lam_value all =
        table == LAM_NO_VALUE
            ? table
            : lam_gather_as_view(g, table, parts->steps[node->inputs[INDICES]], axis);
    if (all == LAM_NO_VALUE) return false;
    parts->steps[node->output] = lam_node_move_axis(g, all, axis, 0);
    return parts->is_safe[node - parts->body->nodes] = true;
}

/* ---- Updating ---- */

/* How a step changes a carry: by one scatter into it, or by adding one into zeros. */
typedef struct update {
    const lam_node *scatter;
    lam_value added; /* that scatter's result, as it is arranged to be added; or LAM_NO_VALUE */
    lam_value start; /* outside the loop: the first carry, laid out as the scatter's table */
} update;

static const lam_node *scatter_into_zeros(const lam_graph *body, lam_value x)
{
    const lam_node *node = maker_of(body, x);
    while (arranges(node)) node = maker_of(body, node->inputs[0]);
    double number;
    if (!node || node->op != &lam_op_scatter ||
        !lam_is_number(body, node->inputs[TABLE], &number) || number != 0)
        return NULL;
    const lam_update how = ((const lam_gather_attrs *)node->attrs)->update;
    const bool is_single = lam_type_elements(lam_value_type(body, node->inputs[INDICES])) == 1;
    return how == LAM_UPDATE_ADD || (how == LAM_UPDATE_SET && is_single) ? node : NULL;
}

/* What would become `whole`, if it were arranged as x is from a scatter's result; or LAM_NO_VALUE.
 */
static lam_value unarranged(const lam_loop_parts *parts, lam_value x, lam_value whole)
{
    lam_graph *g = parts->r->g;
    for (const lam_node *node; arranges(node = maker_of(parts->body, x)); x = node->inputs[0]) {
        const lam_type *type = lam_value_type(parts->body, node->inputs[0]);
        double number;
        if (lam_is_number(g, whole, &number))
            whole = lam_node_fill(g, type, number);
        else if (node->op == &lam_reshape_primitive)
            whole = lam_node_reshape(g, whole, type);
        else if (lam_view_permutes(node->attrs, type))
            whole = lam_node_embed(g, whole, type, node->attrs);
        else
            return LAM_NO_VALUE;
    }
    return whole;
}

/* The terms go into the first carry one by one, as in the loop. Their sum alone might overflow. */
static update update_of(const lam_loop_parts *parts, lam_value carry)
{
    const lam_graph *body = parts->body;
    const lam_value first = parts->loop->inputs[carry];
    const lam_node *scatter = lam_made_by(body, body->outputs[carry], &lam_op_scatter);
    if (scatter && scatter->inputs[TABLE] == carry) return (update){scatter, LAM_NO_VALUE, first};
    const lam_node *sum = lam_mapped_by(body, body->outputs[carry], LAM_FN_ADD);
    if (!sum || (sum->inputs[0] != carry && sum->inputs[1] != carry)) return (update){0};
    const lam_value added = sum->inputs[sum->inputs[0] == carry];
    scatter = scatter_into_zeros(body, added);
    const lam_value start = scatter ? unarranged(parts, added, first) : LAM_NO_VALUE;
    return start == LAM_NO_VALUE ? (update){0} : (update){scatter, added, start};
}

static int readers_of(const lam_loop_parts *parts, lam_value x)
{
    const lam_graph *body = parts->body;
    int count = 0;
    for (const lam_node *node = body->nodes; node < LAM_END(body->nodes, body->n_nodes); node++)
        for (size_t i = 0; i < node->n_inputs; i++) count += node->inputs[i] == x;
    for (int32_t i = 0; i < body->n_outputs; i++)
        count += body->outputs[i] == x && (i < parts->attrs->n_carried || lam_is_read(parts, i));
    return count;
}

/* It must free the loop of the carry, stack little more than that held, and move no failure. */
static bool can_be_put_off(const lam_loop_parts *parts, lam_value carry, const lam_node *scatter)
{
    const lam_graph *body = parts->body;
    const int64_t each = lam_type_elements(lam_value_type(body, scatter->inputs[VALUES]));
    const int64_t whole = lam_type_elements(scatter->attrs);
    const lam_gather_attrs *attrs = scatter->attrs;
    const lam_value indices = scatter->inputs[INDICES];
    return is_plain(body, scatter, scatter->inputs[VALUES]) && lam_is_read(parts, carry) &&
           readers_of(parts, carry) == 1 && readers_of(parts, body->outputs[carry]) == 1 &&
           each <= 2 * (whole / parts->attrs->length) &&
           (!lam_node_checks(scatter) ||
            (lam_is_sliced(parts->attrs, indices) &&
             lam_constant_indices(parts->r->g, parts->steps[indices],
                                  attrs->result.shape[attrs->at.axis])));
}

/* In the order in which the loop takes them. */
static lam_value steps_along(const lam_loop_parts *parts, lam_value x, int axis)
{
    lam_graph *g = parts->r->g;
    lam_view_attrs order = lam_whole_view(lam_value_type(g, parts->steps[x]));
    if (parts->attrs->reverse) order.start[0] = parts->attrs->length - 1, order.step[0] = -1;
    return lam_node_move_axis(g, lam_node_view(g, parts->steps[x], &order), 0, axis);
}

/* x, which is the scatter's result or arranges it, with `all` in place of that result. */
static lam_value arranged(const lam_loop_parts *parts, lam_value x, lam_value all)
{
    const lam_node *node = maker_of(parts->body, x);
    if (!arranges(node)) return all;
    const lam_value input = arranged(parts, node->inputs[0], all);
    return lam_node_of(parts->r->g, node->op, &input, 1, node->attrs);
}

static lam_value update_at_once(const lam_loop_parts *parts, update u)
{
    lam_graph *g = parts->r->g;
    const lam_gather_attrs *attrs = u.scatter->attrs;
    const bool adds = u.added != LAM_NO_VALUE;
    g->origin = u.scatter->origin;
    g->origin.checks = false;
    const lam_value all =
        lam_node_scatter(g, adds ? LAM_UPDATE_ADD : attrs->update, u.start,
                         steps_along(parts, u.scatter->inputs[INDICES], 0),
                         steps_along(parts, u.scatter->inputs[VALUES], attrs->at.axis), attrs->at);
    return adds ? arranged(parts, u.added, all) : all;
}

static bool use_no_tables(const lam_copier *r, const lam_node *node, lam_value *results)
{
    lam_loop_parts parts;
    if (!lam_open_loop(r, node, &parts)) return false;
    const lam_graph *body = parts.body;
    update *updates = lam_graph_take(r->g, parts.attrs->n_carried, sizeof *updates);
    bool has_changed = false;
    for (int32_t n = 0; n < body->n_nodes; n++)
        has_changed |= slice_instead(&parts, &body->nodes[n]);
    for (lam_value carry = 0; updates && carry < parts.attrs->n_carried; carry++) {
        const update u = update_of(&parts, carry);
        if (!u.scatter || !can_be_put_off(&parts, carry, u.scatter)) continue;
        updates[carry] = u;
        parts.last[carry] = node->inputs[carry]; /* for now, so that no part carries it */
        parts.is_wanted[u.scatter->inputs[INDICES]] = true;
        parts.is_wanted[u.scatter->inputs[VALUES]] = true;
        has_changed = parts.is_safe[u.scatter - body->nodes] = true;
    }
    if (!has_changed || !lam_parts_fit(&parts)) return false;
    lam_close_loop(&parts, results);
    for (lam_value carry = 0; carry < parts.attrs->n_carried && r->g->status == LAM_OK; carry++)
        if (updates[carry].scatter) results[carry] = update_at_once(&parts, updates[carry]);
    return true;
}

void lam_take_tables_out_of_loops(lam_graph *g)
{
    lam_rewrite(g, use_no_tables, NULL);
}
