/* A map of what is only repeated along an axis is computed once, and repeated in turn. So the seed
 * of a sum's gradient stays a number, however long the batch. */
#include "ops/primitives.h"
#include "passes/passes.h"

static bool shrink_map(const lam_copier *r, const lam_node *node, lam_value *results)
{
    if (node->op != &lam_map_primitive || node->n_inputs == 0) return false;
    const lam_map_attrs *attrs = node->attrs;
    lam_view_attrs once = lam_whole_view(&attrs->result);
    for (int axis = 0; axis < attrs->result.rank; axis++) {
        bool repeats = attrs->result.shape[axis] > 1;
        for (size_t i = 0; i < node->n_inputs; i++)
            repeats &= lam_repeats_along(r->g, node->inputs[i], axis);
        if (repeats) once.result.shape[axis] = 1;
    }
    if (lam_same_shape(&once.result, &attrs->result)) return false;

    lam_value args[LAM_REGION_MAX_ARGS];
    for (size_t i = 0; i < node->n_inputs; i++)
        args[i] = lam_node_view(r->g, node->inputs[i], &once);
    results[0] = lam_node_broadcast(r->g, lam_node_map(r->g, attrs->function, &once.result, args),
                                    &attrs->result);
    return true;
}

void lam_shrink_broadcasts(lam_graph *g)
{
    lam_rewrite(g, shrink_map, NULL);
}
