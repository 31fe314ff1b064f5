/* Products that feed only one another are one network, and may have a much cheaper order:
 * (a @ b) @ x, or the trace of a @ b. */
#include "ops/primitives.h"
#include "ops/table.h"
#include "plan/passes/passes.h"

enum { MOST_FACTORS = 128 };

/* The order that the user wrote stays, unless another saves this share of its cost. */
static const double worthwhile = 0.2;

typedef struct factor {
    lam_value value;
    lam_term term; /* in the network's labels */
} factor;

typedef struct network {
    factor factors[MOST_FACTORS];
    int n_factors, n_contractions;
    int32_t n_labels;
    double alpha, cost;
    bool is_uniform; /* every contraction costs the same, and every tensor has one size */
    bool broadcasts; /* a result has an axis that its operands lack, which einsum cannot say */
} network;

/* Multiplications, and a charge for each element of the result. */
static double cost_of(const lam_graph *g, const lam_node *node)
{
    const lam_contract_attrs *attrs = node->attrs;
    bool counted[LAM_CONTRACT_LABELS] = {0};
    double terms = 1;
    for (int side = 0; side < 2; side++) {
        const lam_term *term = side ? &attrs->b : &attrs->a;
        for (int axis = 0; axis < term->rank; axis++) {
            const int64_t extent = lam_value_type(g, node->inputs[side])->shape[axis];
            if (extent == 1 || counted[term->label[axis]]) continue;
            counted[term->label[axis]] = true;
            terms *= (double)extent;
        }
    }
    return terms + 4 * (double)lam_type_elements(&attrs->result);
}

/* Replaces a factor, which that node computes, by the node's operands. */
static void open_up(const lam_graph *g, network *net, int index, const lam_node *node)
{
    const lam_contract_attrs *attrs = node->attrs;
    int32_t label_of[LAM_CONTRACT_LABELS];
    bool is_given[LAM_CONTRACT_LABELS] = {0};
    for (int label = 0; label < LAM_CONTRACT_LABELS; label++) label_of[label] = -1;
    for (int axis = 0; axis < attrs->out.rank; axis++)
        if (attrs->result.shape[axis] != 1)
            label_of[attrs->out.label[axis]] = net->factors[index].term.label[axis];

    for (int side = 0; side < 2 && node->inputs[side] != LAM_NO_VALUE; side++) {
        const lam_type *type = lam_value_type(g, node->inputs[side]);
        factor *f = &net->factors[side ? net->n_factors++ : index];
        *f = (factor){node->inputs[side], side ? attrs->b : attrs->a};
        for (int axis = 0; axis < type->rank; axis++) {
            is_given[f->term.label[axis]] |= type->shape[axis] != 1;
            int32_t *known = &label_of[f->term.label[axis]];
            if (type->shape[axis] != 1 && *known < 0) *known = net->n_labels++;
            f->term.label[axis] = type->shape[axis] == 1 ? net->n_labels++ : *known;
        }
        net->is_uniform &= lam_type_elements(type) == lam_type_elements(&attrs->result);
    }
    for (int axis = 0; axis < attrs->out.rank; axis++)
        net->broadcasts |= attrs->result.shape[axis] != 1 && !is_given[attrs->out.label[axis]];
    const double cost = cost_of(g, node);
    net->is_uniform &= net->n_contractions == 0 || cost * net->n_contractions == net->cost;
    net->n_contractions++;
    net->cost += cost;
    net->alpha *= attrs->alpha.value;
}

static void gather(const lam_graph *g, const lam_node *root, network *net)
{
    const int rank = ((const lam_type *)root->attrs)->rank;
    net->factors[0].term = lam_plain_term(rank);
    net->n_factors = 1, net->n_contractions = 0, net->n_labels = rank;
    net->alpha = 1, net->cost = 0, net->is_uniform = true, net->broadcasts = false;
    open_up(g, net, 0, root);
    for (int i = 0; i < net->n_factors && net->n_factors < MOST_FACTORS;) {
        const lam_node *inner = lam_open_product(g, net->factors[i].value);
        if (inner)
            open_up(g, net, i, inner);
        else
            i++;
    }
}

/* In the order that einsum finds. */
static lam_value contract_anew(lam_graph *g, const network *net, const lam_type *result)
{
    int64_t *labels = lam_graph_take(g, (size_t)net->n_factors * LAM_MAX_RANK, sizeof *labels),
            kept[LAM_MAX_RANK];
    lam_value inputs[MOST_FACTORS];
    size_t n_labels = 0, n_kept = 0;
    for (int i = 0; labels && i < net->n_factors; i++) {
        inputs[i] = net->factors[i].value;
        for (int axis = 0; axis < net->factors[i].term.rank; axis++)
            labels[n_labels++] = net->factors[i].term.label[axis];
    }
    for (int axis = 0; axis < result->rank; axis++)
        if (result->shape[axis] != 1) kept[n_kept++] = axis;
    const lam_attr attrs[] = {
        {.scalar = {net->alpha, 0}}, {.list = {labels, n_labels}}, {.list = {kept, n_kept}}};
    return labels ? lam_node_of(g, &lam_op_einsum_labels, inputs, net->n_factors, attrs)
                  : LAM_NO_VALUE;
}

typedef struct chains {
    bool *feeds_another; /* by node of the old graph */
    network net;
} chains;

static bool reorder(const lam_rewriter *r, const lam_node *node, lam_value *results)
{
    lam_graph *g = r->g;
    chains *state = r->state;
    network *net = &state->net;
    if (!lam_is_plain_contraction(g, node) || state->feeds_another[r->original - r->old->nodes])
        return false;
    gather(g, node, net);
    if (net->n_contractions == 1 || net->is_uniform || net->broadcasts) return false;

    /* The new order is tried out in the graph. If it is no better, it is left there as dead code.
     */
    const lam_contract_attrs *attrs = node->attrs;
    const int32_t first = g->n_nodes;
    lam_value x = contract_anew(g, net, &attrs->result);
    if (g->status == LAM_ERR_LIMIT) g->status = LAM_OK;
    double cost = 0;
    for (int32_t n = first; n < g->n_nodes; n++)
        if (g->nodes[n].op == &lam_contract_primitive) cost += cost_of(g, &g->nodes[n]);
    if (x == LAM_NO_VALUE || cost > (1 - worthwhile) * net->cost) return false;

    results[0] = lam_node_reshape(g, x, &attrs->result);
    if (node->inputs[2] != LAM_NO_VALUE)
        results[0] = lam_node_accumulate(g, results[0], attrs->beta, node->inputs[2]);
    return true;
}

void lam_reorder_chains(lam_graph *g)
{
    chains *state = lam_graph_take(g, 1, sizeof *state);
    bool *feeds_another = lam_graph_take(g, g->n_nodes, sizeof *feeds_another), any = false;
    if (g->status != LAM_OK) return;
    lam_count_uses(g);
    for (const lam_node *node = g->nodes; node < LAM_END(g->nodes, g->n_nodes); node++) {
        for (int side = 0; side < 2 && lam_is_live(g, node) && lam_is_plain_contraction(g, node);
             side++) {
            const lam_node *inner = lam_open_product(g, node->inputs[side]);
            if (inner) any = feeds_another[inner - g->nodes] = true;
        }
    }
    state->feeds_another = feeds_another;
    if (any) lam_rewrite(g, reorder, state);
}
