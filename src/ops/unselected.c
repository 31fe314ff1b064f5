/* What `where` leaves unselected may hold Inf or NaN, and gets a zero cotangent. Entry by entry,
 * LAM_FN_CHAIN keeps that zero. A product or a solve would turn it into NaN, so behind a `where`
 * those are guarded. Only what is not finite is replaced, which keeps second derivatives right. */
#include "core/arith.h"
#include "ops/algebra.h"
#include "ops/scan.h"

bool lam_selects(const lam_node *node)
{
    if (node->op != &lam_loop_primitive)
        return node->origin.op == &lam_elementwise_ops[LAM_FN_WHERE].about;
    const lam_graph *body = ((const lam_scan_attrs *)node->attrs)->body;
    for (int32_t n = 0; n < body->n_nodes; n++)
        if (lam_selects(&body->nodes[n])) return true;
    return false;
}

lam_value lam_finite_unless(lam_graph *g, lam_value weight, lam_value x)
{
    const lam_value zero = number(g, x, 0), is_safe = is_finite(g, x);
    const lam_value is_used = combine(g, LAM_FN_NOT_EQUAL, weight, zero);
    return where(g, combine(g, LAM_FN_OR, is_safe, is_used), x, zero);
}

/* The sum of magnitudes for each matrix, with `rank` axes in all. */
static lam_value weight_of(lam_graph *g, lam_value cotangent, int batch_rank, int rank)
{
    lam_type each = *lam_value_type(g, cotangent);
    for (int axis = batch_rank; axis < LAM_MAX_RANK; axis++) each.shape[axis] = 1;
    const lam_value sum = lam_node_sum_to(g, apply(g, LAM_FN_ABS, cotangent), &each);
    each.rank = rank;
    return lam_node_reshape(g, sum, &each);
}

lam_value lam_spare_matrices(lam_backward *b, const lam_value *cotangents, int32_t count,
                             int batch_rank, lam_value gradient)
{
    lam_graph *g = b->g;
    if (!b->is_behind_where || gradient == LAM_NO_VALUE || g->status != LAM_OK) return gradient;
    const int rank = lam_value_type(g, gradient)->rank;
    lam_value weight = LAM_NO_VALUE;
    for (int32_t i = 0; i < count; i++)
        if (cotangents[i] != LAM_NO_VALUE)
            weight = plus(g, weight, weight_of(g, cotangents[i], batch_rank, rank));
    return lam_finite_unless(g, weight, gradient);
}

lam_value lam_spared(lam_backward *b, lam_value gradient)
{
    const lam_node *node = b->node;
    const int64_t rank = lam_max(lam_value_type(b->g, node->inputs[0])->rank,
                                 lam_value_type(b->g, node->output)->rank);
    return lam_spare_matrices(b, b->cotangents, node->n_results, (int)rank - 2, gradient);
}
