/* Batching contractions and convolutions. A shared factor is not repeated where that can be helped,
 * so that the items make one large product with it. */
#include "ops/algebra.h"
#include "ops/batching/batches.h"
#include "ops/products/convolution.h"

static void label_batch(lam_term *term)
{
    for (int axis = term->rank++; axis > 0; axis--) term->label[axis] = term->label[axis - 1];
    term->label[0] = LAM_CONTRACT_LABELS; /* which no node has */
}

void lam_batch_contract(lam_batcher *b)
{
    lam_graph *g = b->g;
    lam_contract_attrs attrs = *(const lam_contract_attrs *)b->node->attrs;
    const lam_value *x = b->node->inputs;
    if (!b->is_batched[0] && !b->is_batched[1]) {
        const lam_value product = lam_node_contract(g, x[0], x[1], LAM_NO_VALUE, &attrs);
        b->results[0] =
            lam_node_accumulate(g, lam_node_broadcast(g, product, b->types), attrs.beta, x[2]);
        return;
    }
    attrs.result = *b->types;
    label_batch(&attrs.out);
    if (b->is_batched[0]) label_batch(&attrs.a);
    if (b->is_batched[1]) label_batch(&attrs.b);
    b->results[0] = lam_node_contract(g, x[0], x[1], lam_batched_input(b, 2), &attrs);
}

/* ---- Convolution. The batch is merged into an axis that the primitive has. ---- */

enum { APART = -1 };

/* By tensor, the axis that takes the batch, or APART. */
typedef struct merging {
    int axes[LAM_CONVOLVED];
    bool makes_groups;
} merging;

static merging choose_merging(const lam_batcher *b)
{
    const lam_convolve_attrs *attrs = b->node->attrs;
    if (attrs->unknown != LAM_FILTERS && !b->is_batched[LAM_FILTERS])
        return (merging){{[LAM_IMAGES] = 0, [LAM_FILTERS] = APART, [LAM_RESPONSES] = 0}, false};
    if (attrs->unknown != LAM_IMAGES && !b->is_batched[LAM_IMAGES] && attrs->groups == 1)
        return (merging){{[LAM_IMAGES] = APART, [LAM_FILTERS] = 0, [LAM_RESPONSES] = 1}, false};
    return (merging){{[LAM_IMAGES] = 1, [LAM_FILTERS] = 0, [LAM_RESPONSES] = 1}, true};
}

/* The type of a batched value, once that axis of its items has taken the batch. */
static lam_type merged_type(const lam_type *x, int axis)
{
    lam_type type = {x->dtype, 4, {x->shape[1], x->shape[2], x->shape[3], x->shape[4]}};
    type.shape[axis] *= x->shape[0];
    return type;
}

static lam_value merged(lam_graph *g, lam_value x, int axis)
{
    const lam_type type = merged_type(lam_value_type(g, x), axis);
    x = lam_node_move_axis(g, x, 0, axis);
    return g->status == LAM_OK ? lam_node_reshape(g, x, &type) : LAM_NO_VALUE;
}

static lam_value unmerged(lam_graph *g, lam_value x, int axis, const lam_type *batched)
{
    lam_type type = *batched;
    type.shape[0] = batched->shape[axis];
    type.shape[axis] = batched->shape[0];
    return lam_node_move_axis(g, lam_node_reshape(g, x, &type), axis, 0);
}

/* A bias stays in the node only if it is shared, and the channels are as they were. */
void lam_batch_convolve(lam_batcher *b)
{
    lam_graph *g = b->g;
    if (lam_give_if_empty(b)) return;
    lam_convolve_attrs attrs = *(const lam_convolve_attrs *)b->node->attrs;
    const int unknown = (int)attrs.unknown;
    const merging m = choose_merging(b);
    const lam_value bias = b->node->inputs[unknown];
    const bool keeps_bias = !b->is_batched[unknown] && m.axes[LAM_FILTERS] == APART;

    lam_value inputs[LAM_CONVOLVED];
    for (int i = 0; i < LAM_CONVOLVED; i++)
        inputs[i] = i == unknown         ? (keeps_bias ? bias : LAM_NO_VALUE)
                    : m.axes[i] == APART ? b->node->inputs[i]
                                         : merged(g, lam_batched_input(b, i), m.axes[i]);
    attrs.result = merged_type(b->types, m.axes[unknown]);
    if (m.makes_groups) attrs.groups *= b->size;
    lam_add_again(b, inputs, &attrs);
    if (g->status != LAM_OK) return;
    b->results[0] = unmerged(g, b->results[0], m.axes[unknown], b->types);
    if (!keeps_bias) b->results[0] = plus(g, b->results[0], bias);
}
