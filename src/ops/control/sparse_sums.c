/* Moves the sum of a sparse value over a loop's steps to after the loop. */
#include "ops/control/sparse_sums.h"

#include "ops/algebra.h"
#include "ops/primitives/gather.h"

enum { TABLE, INDICES, VALUES };

static bool is_zero(const lam_graph *g, lam_value x)
{
    double number;
    return lam_is_number(g, x, &number) && number == 0;
}

static int64_t elements_of(const lam_graph *g, lam_value x)
{
    return lam_type_elements(lam_value_type(g, x));
}

/* In all its inputs together, whatever the step. */
static bool is_linear(const lam_graph *g, const lam_node *node)
{
    const lam_rules *op = node->op;
    if (op == &lam_contract_primitive) return node->inputs[1] == LAM_NO_VALUE;
    if (op == &lam_convert_primitive) return !lam_is_exact(lam_value_type(g, node->output)->dtype);
    return op == &lam_view_primitive || op == &lam_reshape_primitive ||
           op == &lam_assemble_primitive || lam_mapped_by(g, node->output, LAM_FN_ADD);
}

/* What a step may stack, even for a smaller table: a few times what it reads already. */
static int64_t allowance_of(const lam_sparse_sums *sums)
{
    enum { TIMES = 8 };
    int64_t sliced = 0;
    for (int32_t i = 0; i < sums->loop->n_sliced; i++)
        sliced += elements_of(sums->body, sums->loop->n_carried + i);
    return TIMES * sliced;
}

/* The terms are a scatter's values, and the pieces of an assembly that are a tiny part of it. */
static bool is_sparse(const lam_sparse_sums *sums, const lam_node *node, int64_t allowance)
{
    enum { TINY = 256 };
    const lam_graph *body = sums->body;
    const int64_t whole = elements_of(body, node->output);
    if (node->op == &lam_op_scatter)
        return ((const lam_gather_attrs *)node->attrs)->update == LAM_UPDATE_ADD &&
               is_zero(body, node->inputs[TABLE]) &&
               elements_of(body, node->inputs[VALUES]) <= lam_max(whole, allowance);
    if (!is_linear(body, node)) return false;
    for (size_t i = 0; i < node->n_inputs; i++) {
        const lam_value x = node->inputs[i];
        if (x != LAM_NO_VALUE && !sums->is_sparse[x] && !is_zero(body, x) &&
            !(node->op == &lam_assemble_primitive && elements_of(body, x) <= whole / TINY))
            return false;
    }
    return true;
}

lam_sparse_sums lam_find_sparse_sums(lam_graph *body, const lam_scan_attrs *loop,
                                     const lam_value *operands)
{
    const lam_sparse_sums sums = {
        .body = body,
        .loop = loop,
        .operands = operands,
        .n_nodes = body->n_nodes,
        .is_sparse = lam_graph_take(body, body->n_values, sizeof *sums.is_sparse),
        .is_wanted = lam_graph_take(body, body->n_values, sizeof *sums.is_wanted),
        .stacked_as = lam_graph_take(body, body->n_values, sizeof *sums.stacked_as),
    };
    const int64_t allowance = body->status == LAM_OK ? allowance_of(&sums) : 0;
    for (int32_t n = 0; n < body->n_nodes && body->status == LAM_OK; n++)
        sums.is_sparse[body->nodes[n].output] = is_sparse(&sums, &body->nodes[n], allowance);
    return sums;
}

static bool is_sliced(const lam_sparse_sums *sums, lam_value x)
{
    return x >= sums->loop->n_carried && x < sums->loop->n_carried + sums->loop->n_sliced;
}

/* Unless the graph around the loop has all its steps already. */
static void stack(const lam_sparse_sums *sums, lam_value x)
{
    double number;
    if (sums->stacked_as[x] || is_sliced(sums, x) || lam_is_number(sums->body, x, &number)) return;
    lam_graph_add_output(sums->body, x);
    sums->stacked_as[x] = sums->body->n_outputs;
}

static bool is_summed(const lam_sparse_sums *sums, const lam_node *node)
{
    return sums->is_wanted[node->output] && sums->is_sparse[node->output];
}

void lam_stack_terms(const lam_sparse_sums *sums)
{
    for (int32_t n = sums->n_nodes - 1; n >= 0; n--) {
        const lam_node *node = &sums->body->nodes[n];
        for (size_t i = 0; i < node->n_inputs && is_summed(sums, node); i++) {
            const lam_value x = node->inputs[i];
            if (x == LAM_NO_VALUE) continue;
            if (sums->is_sparse[x] && node->op != &lam_op_scatter)
                sums->is_wanted[x] = true;
            else
                stack(sums, x);
        }
    }
}

/* The sums, while they are being added to the graph around the loop. */
typedef struct summation {
    lam_graph *g;
    const lam_sparse_sums *sums;
    const lam_value *results; /* of the loop */
    lam_value *totals;        /* by value of the body */
} summation;

/* x at every step, with the steps along that axis. */
static lam_value steps_of(const summation *s, lam_value x, int axis)
{
    const lam_sparse_sums *sums = s->sums;
    const lam_type *each = lam_value_type(sums->body, x);
    if (each->rank == LAM_MAX_RANK)
        lam_graph_fail(s->g, LAM_ERR_LIMIT, "stacking gives rank %d; the limit is %d",
                       each->rank + 1, LAM_MAX_RANK);
    if (s->g->status != LAM_OK) return LAM_NO_VALUE;

    lam_type all = {each->dtype, each->rank + 1, {0}};
    lam_term order = {.rank = all.rank};
    for (int own = 0; own < all.rank; own++) {
        order.label[own] = own == axis ? 0 : own + (own < axis);
        all.shape[own] = own == axis ? sums->loop->length : each->shape[order.label[own] - 1];
    }
    double number;
    if (lam_is_number(sums->body, x, &number)) return lam_node_fill(s->g, &all, number);
    const lam_value stacked =
        is_sliced(sums, x) ? sums->operands[x] : s->results[sums->stacked_as[x] - 1];
    const lam_term plain = lam_plain_term(all.rank);
    return lam_node_relabel(s->g, stacked, &plain, &order, &all);
}

static lam_value total_of(const summation *s, lam_value x)
{
    const lam_type *type = lam_value_type(s->sums->body, x);
    if (x == LAM_NO_VALUE) return x;
    if (s->sums->is_sparse[x]) return s->totals[x];
    if (is_zero(s->sums->body, x)) return lam_node_fill(s->g, type, 0);
    return lam_node_sum_to(s->g, steps_of(s, x, 0), type);
}

/* The steps are one more axis of the indices. */
static lam_value scatter_all(const summation *s, const lam_node *node)
{
    const lam_indexing at = ((const lam_gather_attrs *)node->attrs)->at;
    const lam_value zeros = total_of(s, node->inputs[TABLE]);
    const lam_value indices = steps_of(s, node->inputs[INDICES], at.before);
    return lam_node_scatter(s->g, LAM_UPDATE_ADD, zeros, indices,
                            steps_of(s, node->inputs[VALUES], at.axis), at);
}

static lam_value apply_to_totals(const summation *s, const lam_node *node)
{
    lam_value *inputs = lam_graph_take_values(s->g, node->n_inputs);
    for (size_t i = 0; inputs && i < node->n_inputs; i++) inputs[i] = total_of(s, node->inputs[i]);
    return lam_node_of(s->g, node->op, inputs, node->n_inputs, node->attrs);
}

const lam_value *lam_sum_terms(lam_graph *g, const lam_sparse_sums *sums, const lam_value *results)
{
    const summation s = {g, sums, results, lam_graph_take_values(g, sums->body->n_values)};
    const lam_origin origin = g->origin;
    for (int32_t n = 0; n < sums->n_nodes && g->status == LAM_OK; n++) {
        const lam_node *node = &sums->body->nodes[n];
        if (!is_summed(sums, node)) continue;
        g->origin = node->origin;
        s.totals[node->output] =
            node->op == &lam_op_scatter ? scatter_all(&s, node) : apply_to_totals(&s, node);
    }
    g->origin = origin;
    return g->status == LAM_OK ? s.totals : NULL;
}
