/* Sums over the batch within a loop, such as the gradient of a matrix that all steps share. */
#include "ops/control/scan.h"
#include "schedule/analysis/analysis.h"

/* So many steps add no more error than the float32 part of any sum over the batch does. */
enum { MOST_DEFERRED_STEPS = 32 };

typedef struct summands {
    const lam_graph *g;
    bool *is_summand;
} summands;

static bool is_summand(const summands *a, lam_value x)
{
    return x != LAM_NO_VALUE && a->is_summand[x];
}

/* Zero is its own share. */
static bool is_share(const summands *a, lam_value x)
{
    double number;
    return x == LAM_NO_VALUE || a->is_summand[x] ||
           (lam_is_number(a->g, x, &number) && number == 0);
}

static bool map_is_linear(const summands *a, const lam_node *node)
{
    const lam_value *x = node->inputs;
    switch (((const lam_map_attrs *)node->attrs)->function) {
    case LAM_FN_NEGATIVE: return true;
    case LAM_FN_ADD:
    case LAM_FN_SUBTRACT: return is_share(a, x[0]) && is_share(a, x[1]);
    case LAM_FN_MULTIPLY:
    case LAM_FN_MUL_NO_NAN: return is_summand(a, x[0]) != is_summand(a, x[1]);
    case LAM_FN_DIVIDE: return !is_summand(a, x[1]);
    case LAM_FN_WHERE: return !is_summand(a, x[0]) && is_share(a, x[1]) && is_share(a, x[2]);
    default: return false;
    }
}

/* For a node that gives a summand. */
static bool is_linear(const summands *a, const lam_node *node, const lam_batching *batching)
{
    if (batching->fit == LAM_NO_WORK) return true;
    for (int axis = 0; axis < batching->batch.rank && !batching->sums_batch; axis++)
        if (batching->axes[axis] >= 0) return false;
    if (node->op == &lam_map_primitive) return map_is_linear(a, node);
    if (node->op == &lam_contract_primitive)
        return batching->sums_batch + is_summand(a, node->inputs[0]) +
                       is_summand(a, node->inputs[1]) ==
                   1 &&
               is_share(a, node->inputs[2]);
    bool linear = node->op == &lam_assemble_primitive;
    for (size_t i = 0; i < node->n_inputs; i++) linear &= is_share(a, node->inputs[i]);
    return linear;
}

static void spread(const summands *a, const lam_analysis *body, int32_t n_carried)
{
    for (bool grew = true; grew;) {
        for (int32_t n = 0; n < a->g->n_nodes; n++) {
            const lam_node *node = &a->g->nodes[n];
            bool gives = body->batchings[n].sums_batch;
            for (size_t i = 0; i < node->n_inputs; i++) gives |= is_summand(a, node->inputs[i]);
            a->is_summand[node->output] = gives && lam_is_needed(body->needed, node);
        }
        grew = false;
        for (int32_t i = 0; i < n_carried; i++) {
            grew |= a->is_summand[a->g->outputs[i]] && !a->is_summand[i];
            a->is_summand[i] |= a->is_summand[a->g->outputs[i]];
        }
    }
}

/* Whether the node's result is x plus something else. */
static bool adds_to(const lam_graph *g, const lam_node *node, lam_value x)
{
    if (node->op == &lam_contract_primitive)
        return node->inputs[2] == x &&
               lam_scalar_is(((const lam_contract_attrs *)node->attrs)->beta, 1);
    return lam_mapped_by(g, node->output, LAM_FN_ADD) ||
           (lam_mapped_by(g, node->output, LAM_FN_SUBTRACT) && node->inputs[0] == x);
}

/* Whether a carry is only added to, and nothing else reads it on the way. */
static bool only_accumulates(const lam_analysis *body, int32_t n_carried, int32_t carry)
{
    const lam_graph *g = body->g;
    for (lam_value x = carry;;) {
        const lam_node *reader = NULL;
        int readers = 0;
        for (const lam_node *node = g->nodes; node < LAM_END(g->nodes, g->n_nodes); node++)
            for (size_t i = 0; i < node->n_inputs; i++)
                if (node->inputs[i] == x && lam_is_needed(body->needed, node))
                    reader = node, readers++;
        for (int32_t i = 0; i < n_carried; i++) readers += g->outputs[i] == x;
        if (readers != 1) return false;
        if (!reader) return x == g->outputs[carry];
        if (!adds_to(g, reader, x)) return false;
        x = reader->output;
    }
}

static bool has_users_sum(const lam_analysis *body)
{
    for (int32_t n = 0; n < body->g->n_nodes; n++) {
        const lam_node *node = &body->g->nodes[n];
        if (body->batchings[n].sums_batch && lam_is_needed(body->needed, node) &&
            !node->origin.is_gradient)
            return true;
    }
    return false;
}

/* The shares of a sum may grow though its terms cancel in every step, and then float32 loses what
 * the written loop keeps. So each step's shares are totalled at once, which needs a carry that only
 * accumulates. A gradient is one sum over the steps and the batch, in no written order; it is
 * totalled so only if it is a single number, which costs next to nothing. */
static lam_reason choose_step_totals(lam_analysis *body, const lam_scan_attrs *attrs,
                                     const bool *is_result_needed)
{
    bool *chosen = lam_graph_take(body->g, attrs->n_carried, sizeof *chosen);
    body->totals_each_step = chosen;
    if (!chosen || attrs->length <= MOST_DEFERRED_STEPS) return LAM_FUSES;
    const bool is_written = has_users_sum(body);
    for (int32_t i = 0; i < attrs->n_carried; i++) {
        const lam_type *type = lam_value_type(body->g, i);
        if (!body->is_summand[i] || !is_result_needed[i] || type->dtype != LAM_FLOAT32 ||
            !(is_written || lam_type_elements(type) == 1))
            continue;
        chosen[i] = only_accumulates(body, attrs->n_carried, i);
        if (is_written && !chosen[i]) return LAM_SUM_WOULD_DRIFT;
    }
    return LAM_FUSES;
}

lam_reason lam_find_summands(lam_analysis *body, const lam_analysis *outer, const lam_node *loop,
                             const lam_origin **culprit)
{
    const int32_t n_carried = ((const lam_scan_attrs *)loop->attrs)->n_carried;
    const summands a = {body->g, lam_graph_take(body->g, body->g->n_values, sizeof(bool))};
    if (!a.is_summand) return LAM_FUSES; /* the graph has failed */
    spread(&a, body, n_carried);
    body->is_summand = a.is_summand;

    for (const lam_node *node = a.g->nodes; node < LAM_END(a.g->nodes, a.g->n_nodes); node++) {
        if (!a.is_summand[node->output] || is_linear(&a, node, lam_batching_at(body, node)))
            continue;
        *culprit = &node->origin;
        return LAM_SUM_IS_NEEDED;
    }
    /* A carry with a batch needs the whole sum in each entry, and not a share. */
    for (int32_t i = 0; i < n_carried; i++)
        if (a.is_summand[i] && lam_batching_of_value(body, i).batch.rank > 0)
            return LAM_SUM_IS_NEEDED;
    for (int32_t i = n_carried; i < loop->n_results; i++)
        if (a.is_summand[a.g->outputs[i]] && outer->needed[loop->output + i])
            return LAM_SUM_IS_STACKED;
    return choose_step_totals(body, loop->attrs, outer->needed + loop->output);
}
