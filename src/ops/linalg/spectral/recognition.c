/* Tries to read each sum over eigenvectors or singular vectors as a function of the matrix. */
#include "ops/linalg/spectral/recognition.h"

#include <string.h>

#include "ops/algebra.h"
#include "ops/linalg/spectral/reader.h"
#include "ops/loop.h"
#include "ops/replay.h"

/* How many entries are read for one sum. That also bounds the recursion. */
enum { MOST_STEPS = 512 };

/* The whole of x, with a label for each axis. */
static lam_entry whole_of(lam_reader *r, lam_value x, lam_term *labels)
{
    const lam_type *type = lam_value_type(r->g, x);
    lam_index *at =
        type->rank < LAM_MOST_LABELS ? lam_graph_take(&r->body, type->rank, sizeof *at) : NULL;
    labels->rank = type->rank;
    for (int axis = 0; at && axis < type->rank; axis++) {
        const bool runs = type->shape[axis] > 1;
        labels->label[axis] = runs ? lam_new_label(r, type->shape[axis]) : LAM_NO_LABEL;
        at[axis] = (lam_index){labels->label[axis], 0, runs};
    }
    return (lam_entry){at ? x : LAM_NO_VALUE, .at = at};
}

static lam_value sum_of_terms(lam_reader *r, const lam_sum_entry *sum, lam_polynomial p,
                              const lam_term *labels)
{
    bool has_vectors = false;
    for (int i = 0; i < p.count; i++) has_vectors |= p.terms[i].n_vectors > 0;
    if (!has_vectors) return LAM_NO_VALUE;
    lam_value total = scaled(r->g, sum->attrs.beta.value, sum->inputs[2]);
    for (int i = 0; i < p.count; i++) {
        const lam_value term = lam_node_term(r, &p.terms[i], &sum->attrs.result, labels);
        if (term == LAM_NO_VALUE) return term;
        total = plus(r->g, total, term);
    }
    return total;
}

/* Reads x with that one of its summed indices as k. Sets `n_summed` to how many it has. */
static lam_value stand_in_for_sum(lam_graph *g, lam_value x, int which, int *n_summed)
{
    lam_arena arena = {.ctx = g->arena->ctx};
    lam_reader r = {g, MOST_STEPS, .n_labels = 1, .body = {.arena = &arena},
                    .scalar.dtype = lam_real_dtype(lam_value_type(g, x)->dtype)};
    lam_graph_add_input(&r.body, &r.scalar);
    lam_term labels;
    lam_sum_entry *sum = lam_sum_entry_of(&r, whole_of(&r, x, &labels));
    *n_summed = sum ? sum->n_summed : 0;

    lam_value found = LAM_NO_VALUE;
    if (sum && which < sum->n_summed) {
        sum->indices[sum->summed[which]] = (lam_index){LAM_K, 0, 1};
        sum->whole.end = r.extents[LAM_K] = sum->extents[which];
        found = sum_of_terms(&r, sum, lam_terms_of_product(&r, sum), &labels);
    }
    lam_graph_ok(g, r.body.status);
    lam_arena_free(&arena);
    return found;
}

static const lam_value *stand_in_for(lam_graph *g, const lam_node *node)
{
    if (node->op == &lam_loop_primitive) return lam_loop_with_spectra(g, node);
    if (node->op != &lam_contract_primitive && node->op != &lam_op_syrk) return NULL;
    lam_value found = LAM_NO_VALUE;
    for (int which = 0, count = 1; which < count && found == LAM_NO_VALUE; which++)
        found = stand_in_for_sum(g, node->output, which, &count);
    lam_value *result = found == LAM_NO_VALUE ? NULL : lam_graph_take_values(g, 1);
    if (result) *result = found;
    return result;
}

lam_stand_ins lam_find_matrix_functions(lam_graph *g, size_t n_xs, const lam_value *xs)
{
    lam_value first = g->n_values;
    for (size_t i = 0; i < n_xs; i++) first = (lam_value)lam_min(first, xs[i]);
    bool *has_vectors = lam_graph_take(g, g->n_values - first, sizeof *has_vectors);
    if (g->status != LAM_OK || n_xs == 0) return (lam_stand_ins){0};
    for (lam_value x = first; x < g->n_values; x++) {
        const lam_node *node = lam_decomposition_of(g, x);
        has_vectors[x - first] =
            node && x - node->output >= LAM_LEFT_COLUMNS && g->values[x].varies;
    }
    lam_spread_activity(g, first, has_vectors);

    lam_stand_in *all = NULL;
    int32_t count = 0;
    const lam_origin origin = g->origin;
    for (int32_t n = g->values[first].node + 1, end = g->n_nodes; n < end && g->status == LAM_OK;
         n++) {
        const lam_node *node = &g->nodes[n];
        if (node->n_results == 0 || !has_vectors[node->output - first]) continue;
        const int32_t begin = g->n_nodes;
        g->origin = node->origin;
        g->origin.checks = false;
        const lam_value *results = stand_in_for(g, node);
        if (!results || !(all = lam_graph_grow(g, all, count, sizeof *all))) continue;
        all[count++] = (lam_stand_in){n, results, begin, g->n_nodes};
    }
    g->origin = origin;
    return (lam_stand_ins){all, all ? count : 0};
}
