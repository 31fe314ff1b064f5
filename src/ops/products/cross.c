/* The cross product of vectors with three entries. */
#include "ops/algebra.h"
#include "ops/axes.h"

enum { ENTRIES = 3 };

static const lam_param_info params[] = {
    {LAM_AXIS(-1, "of the vectors, in each operand and in the result")},
};

static int vector_axis(lam_graph *g, const lam_node *node, const lam_type *type)
{
    return lam_read_axis(g, lam_attr_at(node, 0)->integer, type->rank, type);
}

/* The other axes broadcast, so their labels count from the right. */
static void relate(lam_relation *r)
{
    lam_type *a = r->in, *b = r->in + 1;
    const lam_dtype dtype = lam_promote_inputs(r, 0);
    if (dtype == LAM_BOOL) lam_graph_fail(r->g, LAM_ERR_DTYPE, "does not take bool; use astype");
    lam_relate_promotion(r, 0, dtype);
    if (a->rank == LAM_UNKNOWN || b->rank == LAM_UNKNOWN) return;
    lam_relate_rank(r, r->out, (int)lam_max(a->rank, b->rank), a->rank > b->rank ? a : b);

    int32_t labels[3][LAM_MAX_RANK];
    for (int t = 0; t < 3; t++) {
        lam_type *type = &r->in[t];
        const int along = vector_axis(r->g, r->node, type);
        if (r->g->status != LAM_OK) return;
        if (type->shape[along] == LAM_UNKNOWN) type->shape[along] = ENTRIES;
        if (type->shape[along] != ENTRIES)
            lam_graph_fail(r->g, LAM_ERR_SHAPE, "axis %d of %s must have 3 entries", along,
                           lam_type_phrase(type).text);
        for (int axis = type->rank - 1, batch = 0; axis >= 0; axis--)
            labels[t][axis] = axis == along ? LAM_MAX_RANK : batch++;
    }
    lam_relate_labels(r, (const int32_t *[]){labels[0], labels[1], labels[2]}, LAM_MAX_RANK + 1,
                      LAM_MAX_RANK);
}

static void expand(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_value a[ENTRIES], b[ENTRIES], c[ENTRIES];
    const int of_a = vector_axis(g, node, lam_value_type(g, node->inputs[0]));
    const int of_b = vector_axis(g, node, lam_value_type(g, node->inputs[1]));
    for (int i = 0; i < ENTRIES; i++) {
        a[i] = lam_node_select(g, node->inputs[0], of_a, i);
        b[i] = lam_node_select(g, node->inputs[1], of_b, i);
    }
    for (int i = 0; i < ENTRIES; i++) {
        const int j = (i + 1) % ENTRIES, k = (i + 2) % ENTRIES;
        const lam_value forward = times(g, a[j], b[k]), backward = times(g, a[k], b[j]);
        c[i] = minus(g, forward, backward);
    }
    results[0] = lam_node_of(g, &lam_op_stack, c, ENTRIES, lam_attr_at(node, 0));
}

const lam_rules lam_op_cross = {
    .about = {"cross", "cross product of each pair of vectors with three entries",
              LAM_INPUTS(2, "a", "b"), .n_outputs = 1, LAM_PARAMS(params)},
    .relate = relate,
    .expand = expand,
};
