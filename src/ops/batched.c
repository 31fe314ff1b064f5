#include "ops/batched.h"

#include "ops/shapes.h"

static lam_dtype computed_dtype(const lam_graph *g, const lam_node *node)
{
    for (size_t i = 0; i < node->n_inputs; i++)
        if (lam_value_type(g, node->inputs[i])->dtype != LAM_FLOAT32) return LAM_FLOAT64;
    return LAM_FLOAT32;
}

lam_status lam_infer_batched(lam_graph *g, const lam_node *node, const char *const *cores,
                             const lam_core *made, lam_type *results)
{
    const lam_op *op = &node->op->about;
    lam_network network;
    lam_status status = lam_network_of_inputs(g, node, &network);
    if (status == LAM_OK) status = lam_label_batched(g, node, &network, cores, "");
    if (status == LAM_OK) status = lam_resolve_inputs(g, node, &network);
    if (status != LAM_OK) return status;

    for (size_t i = 0; i < node->n_inputs; i++) {
        lam_dtype given = network.types[i]->dtype;
        if (given != LAM_FLOAT32 && given != LAM_FLOAT64 && !lam_is_exact(given))
            return lam_fail(g->arena.ctx, LAM_ERR_DTYPE, "%s is %s, but must be float32 or float64",
                            lam_input_name(op, i).text, lam_dtype_name(given));
    }
    lam_type batch = lam_term_type(&network, &network.output, computed_dtype(g, node));
    for (size_t i = 0; i < op->n_outputs; i++) {
        if (batch.rank + made[i].rank > LAM_MAX_RANK)
            return lam_fail(g->arena.ctx, LAM_ERR_LIMIT, "the result has rank %d; the limit is %d",
                            batch.rank + made[i].rank, LAM_MAX_RANK);
        results[i] = lam_with_core(&batch, made[i]);
    }
    batch.dtype = LAM_INT32;
    if (op->failure) results[op->n_outputs] = batch;
    return LAM_OK;
}

lam_status lam_infer_square(lam_graph *g, const lam_node *node, lam_type *results)
{
    lam_core core = lam_core_of(g, node->inputs[0]);
    return lam_infer_batched(g, node, (const char *[]){"nn"}, &core, results);
}

bool lam_solves_for_vector(const lam_graph *g, const lam_node *node)
{
    return lam_value_type(g, node->inputs[1])->rank <= 1;
}

lam_status lam_infer_solve(lam_graph *g, const lam_node *node, lam_type *results)
{
    bool vector = lam_solves_for_vector(g, node);
    lam_core core =
        vector ? LAM_VECTOR(lam_core_of(g, node->inputs[0]).cols) : lam_core_of(g, node->inputs[1]);
    return lam_infer_batched(g, node, (const char *[]){"mm", vector ? "m" : "mn"}, &core, results);
}

lam_value lam_real_input(lam_graph *g, const lam_node *node, size_t index)
{
    return lam_node_convert(g, node->inputs[index], computed_dtype(g, node));
}

lam_system lam_real_system(lam_graph *g, const lam_node *node)
{
    lam_value a = lam_real_input(g, node, 0), b = lam_real_input(g, node, 1);
    if (lam_solves_for_vector(g, node)) b = lam_node_to_column(g, b);
    if (g->status != LAM_OK) return (lam_system){LAM_NO_VALUE, LAM_NO_VALUE, {0}};

    const lam_type *longer = lam_value_type(g, a), *shorter = lam_value_type(g, b);
    if (longer->rank < shorter->rank) {
        longer = shorter;
        shorter = lam_value_type(g, a);
    }
    lam_type batch = *longer;
    batch.rank -= 2;
    for (int axis = 0, at = longer->rank - shorter->rank; at < batch.rank; axis++, at++)
        if (batch.shape[at] == 1) batch.shape[at] = shorter->shape[axis];
    a = lam_node_broadcast_batch(g, a, &batch);
    return (lam_system){a, lam_node_broadcast_batch(g, b, &batch), batch};
}

lam_value lam_as_solution(lam_graph *g, const lam_node *node, lam_value x)
{
    return lam_solves_for_vector(g, node) ? lam_node_from_column(g, x) : x;
}
