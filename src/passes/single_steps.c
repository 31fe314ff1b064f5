/* A loop of one step is that step. Within another loop, it would keep that from fusing. */
#include "graph/bodies.h"
#include "ops/primitives.h"
#include "ops/replay.h"
#include "passes/loop_parts.h"

/* A failure names its step, so a loop that may have one stays. */
static bool inline_step(const lam_copier *r, const lam_node *node, lam_value *results)
{
    const lam_scan_attrs *attrs = node->attrs;
    if (node->op != &lam_loop_primitive || attrs->kind != LAM_COUNTED || attrs->length != 1 ||
        lam_node_checks(node) || lam_has_effects(node))
        return false;
    lam_graph *g = r->g;
    lam_value *inputs = lam_graph_take_values(g, node->n_inputs);
    for (lam_value i = 0; inputs && i < (lam_value)node->n_inputs; i++)
        inputs[i] =
            lam_is_sliced(attrs, i) ? lam_node_select(g, node->inputs[i], 0, 0) : node->inputs[i];
    const lam_value *outputs =
        inputs ? lam_replay(g, attrs->body, inputs, LAM_CHECK_NOTHING) : NULL;
    for (int32_t i = 0; outputs && i < node->n_results; i++)
        results[i] = i < attrs->n_carried ? outputs[i] : lam_node_new_axis(g, outputs[i], 0);
    return true;
}

/* At any depth, so that the passes on a loop see its whole body. */
void lam_inline_single_steps(lam_graph *g, lam_pass_options *options)
{
    lam_rewrite(g, inline_step, NULL);
    lam_run_on_bodies(g, lam_inline_single_steps, options);
}
