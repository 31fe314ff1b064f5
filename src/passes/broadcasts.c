/* A map or a conversion of what is only repeated along an axis is computed once, and repeated in
 * turn. So the seed of a sum's gradient stays a number, however long the batch. */
#include "ops/primitives.h"
#include "passes/passes.h"

static bool shrink_map(const lam_copier *r, const lam_node *node, lam_value *results)
{
    const bool converts = node->op == &lam_convert_primitive;
    if (!converts && (node->op != &lam_map_primitive || node->n_inputs == 0)) return false;
    const lam_type *type = node->attrs;
    lam_view_attrs once = lam_whole_view(type);
    for (int axis = 0; axis < type->rank; axis++) {
        bool repeats = type->shape[axis] > 1;
        for (size_t i = 0; i < node->n_inputs; i++)
            repeats &= lam_repeats_along(r->g, node->inputs[i], axis);
        if (repeats) once.result.shape[axis] = 1;
    }
    if (lam_same_shape(&once.result, type)) return false;

    lam_value args[LAM_REGION_MAX_ARGS] = {0};
    for (size_t i = 0; i < node->n_inputs; i++)
        args[i] = lam_node_view(r->g, node->inputs[i], &once);
    const lam_value each = converts
                               ? lam_node_convert(r->g, args[0], type->dtype)
                               : lam_node_map(r->g, ((const lam_map_attrs *)node->attrs)->function,
                                              &once.result, args);
    results[0] = lam_node_broadcast(r->g, each, type);
    return true;
}

void lam_shrink_broadcasts(lam_graph *g)
{
    lam_rewrite(g, shrink_map, NULL);
}
