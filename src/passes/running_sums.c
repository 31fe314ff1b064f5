/* A loop's stacked output that is only summed over time becomes a running sum among its carries, so
 * that the steps' values need no memory. */
#include "ops/algebra.h"
#include "ops/control/scan.h"
#include "ops/replay.h"
#include "passes/passes.h"

/* By value of the old graph. */
typedef struct sums {
    bool *is_only_summed;
    lam_value *totals; /* over time, in the new graph */
} sums;

static bool sums_over_time(const lam_graph *g, const lam_node *node)
{
    if (node->op != &lam_contract_primitive || node->inputs[1] != LAM_NO_VALUE ||
        !lam_is_plain_contraction(g, node))
        return false;
    const lam_contract_attrs *attrs = node->attrs;
    const lam_node *loop = lam_only_for(g, node->inputs[0], &lam_loop_primitive);
    const lam_scan_attrs *scan = loop ? loop->attrs : NULL;
    if (!loop || node->inputs[0] < loop->output + scan->n_carried ||
        (attrs->result.dtype == LAM_FLOAT32 && scan->length > LAM_MOST_FLOAT32_TERMS))
        return false;
    int uses = lam_term_find(&attrs->out, attrs->a.label[0]) >= 0;
    for (int axis = 0; axis < attrs->a.rank; axis++)
        uses += attrs->a.label[axis] == attrs->a.label[0];
    return uses == 1;
}

/* The new carries follow the old, among the inputs and among the results alike. */
static bool add_running_sums(const lam_copier *r, const lam_node *node, lam_value *results)
{
    const sums *s = r->state;
    const bool *is_summed = s->is_only_summed + r->original->output;
    lam_scan_attrs attrs = *(const lam_scan_attrs *)node->attrs;
    const lam_graph *old = attrs.body;
    const int32_t n_carried = attrs.n_carried, n_written = node->n_results - n_carried;
    int32_t n_sums = 0;
    for (int32_t i = 0; i < n_written; i++) n_sums += is_summed[i];
    if (n_sums == 0 || node->n_inputs + node->n_results + 3L * n_sums > LAM_LOOP_MAX_OPERANDS)
        return false;

    lam_graph *g = r->g, *body = lam_graph_nested(g, g->level);
    lam_value *operands = lam_graph_take_values(g, old->n_inputs + n_sums);
    lam_value *inputs = lam_graph_take_values(g, old->n_inputs);
    if (g->status != LAM_OK) return true;
    for (int32_t i = 0; i <= old->n_inputs; i++) {
        for (int32_t out = 0; out < n_written && i == n_carried; out++) {
            if (!is_summed[out]) continue;
            const lam_type *type = lam_value_type(old, old->outputs[out]);
            operands[body->n_inputs] = lam_node_fill(g, type, 0);
            lam_graph_add_input(body, type);
        }
        if (i == old->n_inputs) break;
        operands[body->n_inputs] = node->inputs[i];
        inputs[i] = lam_graph_add_input(body, lam_value_type(old, i));
    }
    const lam_value *outputs = lam_replay(body, old, inputs, LAM_CHECK_ALL);
    for (int32_t i = 0; outputs && i < n_carried; i++) lam_graph_add_output(body, outputs[i]);
    for (int32_t i = 0, sum = n_carried; outputs && i < n_written; i++)
        if (is_summed[i]) lam_graph_add_output(body, plus(body, sum++, outputs[i]));
    for (int32_t i = n_carried; outputs && i < n_written; i++)
        lam_graph_add_output(body, outputs[i]);

    attrs.n_carried += n_sums;
    attrs.kind = LAM_COUNTED; /* the sums go on changing */
    const lam_value *made = lam_node_loop(g, body, attrs, operands);
    for (int32_t i = 0, sum = n_carried; made && i < node->n_results; i++) {
        results[i] = made[i < n_carried ? i : i + n_sums];
        if (i < n_written && is_summed[i]) s->totals[r->original->output + i] = made[sum++];
    }
    return true;
}

static bool use_running_sums(const lam_copier *r, const lam_node *node, lam_value *results)
{
    const sums *s = r->state;
    if (node->op == &lam_loop_primitive) return add_running_sums(r, node, results);
    if (node->op != &lam_contract_primitive || s->totals[r->original->inputs[0]] == LAM_NO_VALUE)
        return false;
    const lam_value total = lam_node_new_axis(r->g, s->totals[r->original->inputs[0]], 0);
    results[0] = lam_node_contract(r->g, total, LAM_NO_VALUE, node->inputs[2], node->attrs);
    return true;
}

void lam_keep_running_sums(lam_graph *g)
{
    sums s = {lam_graph_take(g, g->n_values, sizeof(bool)), lam_graph_take_values(g, g->n_values)};
    if (!s.is_only_summed || g->status != LAM_OK) return;
    lam_count_uses(g);
    bool found = false;
    for (const lam_node *node = g->nodes; node < LAM_END(g->nodes, g->n_nodes); node++)
        if (lam_is_live(g, node) && sums_over_time(g, node))
            found = s.is_only_summed[node->inputs[0]] = true;
    if (found) lam_rewrite(g, use_running_sums, &s);
}
