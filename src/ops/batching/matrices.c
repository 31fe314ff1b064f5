/* Batching the rows of linear algebra whose inputs' own batches broadcast together. A shared input
 * stays as it is, so a matrix that all the items solve with is factored once. */
#include "ops/batching/batches.h"
#include "ops/linalg/batched.h"
#include "ops/linalg/spectral/functions.h"

/* The rank of the matrices that a system's batch is made of. */
static int system_rank(const lam_batcher *b)
{
    return (int)lam_max(lam_item_rank(b, 0), lam_item_rank(b, 1));
}

/* A batch of vectors would be taken for a matrix, so they go in as columns. */
static void solve_with(const lam_batcher *b, lam_value a)
{
    lam_graph *g = b->g;
    lam_value right = b->node->inputs[1];
    if (b->is_batched[1]) {
        if (lam_item_rank(b, 1) == 1) right = as_column(g, right);
        right = lam_with_item_rank(g, right, system_rank(b));
    }
    lam_add_again(b, (lam_value[]){a, right}, b->node->attrs);
    if (g->status == LAM_OK && lam_value_type(g, b->results[0])->rank > b->types->rank)
        b->results[0] = lam_node_select(g, b->results[0], -1, 0);
}

static lam_value aligned_matrix(const lam_batcher *b, lam_value a)
{
    return b->is_batched[0] ? lam_with_item_rank(b->g, a, system_rank(b)) : a;
}

void lam_batch_system(lam_batcher *b)
{
    solve_with(b, aligned_matrix(b, b->node->inputs[0]));
}

/* The gradient rule asks for its matrix's proxy, which a view would hide. */
void lam_batch_least_squares(lam_batcher *b)
{
    const lam_value a = b->node->inputs[0], proxy = lam_proxy_of(b->g, a);
    lam_value aligned = aligned_matrix(b, a);
    if (aligned != a && proxy != a)
        aligned = lam_node_with_gradient_of(b->g, aligned, aligned_matrix(b, proxy));
    solve_with(b, aligned);
}

/* An input of a function of a matrix, with a core of that rank. The value has the longest batch. */
static lam_value aligned_input(const lam_batcher *b, lam_value x, int core_rank)
{
    bool is_batched = false;
    for (size_t i = 0; i < b->node->n_inputs; i++)
        is_batched |= b->node->inputs[i] == x && b->is_batched[i];
    return is_batched ? lam_with_item_rank(b->g, x, lam_item_rank(b, 0) - 2 + core_rank) : x;
}

void lam_batch_spectral(lam_batcher *b)
{
    lam_graph *g = b->g;
    const lam_spectral_inputs was = lam_spectral_inputs_of(b->node);
    const int32_t n_operands = was.f.body ? was.f.body->n_inputs - 1 : 0;
    lam_value *operands = lam_graph_take_values(g, n_operands);
    if (!operands) return;
    for (int32_t i = 0; i < n_operands; i++) operands[i] = aligned_input(b, was.f.operands[i], 1);

    lam_spectral_inputs in = {.value = lam_batched_input(b, 0), .f = was.f};
    lam_spectrum *s = &in.spectrum;
    s->values = aligned_input(b, was.spectrum.values, 1);
    s->matrix = aligned_input(b, was.spectrum.matrix, 2);
    s->doubt = aligned_input(b, was.spectrum.doubt, 2);
    s->left = aligned_input(b, was.spectrum.left, 2);
    /* That is how the rules know a symmetric matrix. */
    s->right =
        was.spectrum.right == was.spectrum.left ? s->left : aligned_input(b, was.spectrum.right, 2);
    for (int i = 0; i < 2; i++) in.others[i] = aligned_input(b, was.others[i], 2);
    in.f.operands = operands;
    /* An exchange differentiates the operands by the values, and they do not come from a view. */
    in.f.is_exchangeable &= s->values == was.spectrum.values;
    b->results[0] = lam_node_of_spectrum(g, b->node->op, &in);
}
