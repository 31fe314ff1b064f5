/* A loop's body sees the vectors and the values of a decomposition as unrelated inputs. Its
 * stand-in is given all of that decomposition's results, and a marker in its body says that they
 * are one. */
#include <string.h>

#include "ops/linalg/spectral/reader.h"
#include "ops/loop.h"
#include "ops/replay.h"
#include "ops/table.h"

static void pass_each(lam_backward *b)
{
    for (int32_t i = 0; i < b->node->n_results; i++)
        lam_give_within(b, i, b->cotangents[i], b->supports[i]);
}

/* The tangents are found again from the matrix's, so the vectors have one only if the body asks. */
static void known_tangents(lam_forward *f)
{
    const bool is_svd = f->node->op == &lam_known_svd;
    (is_svd ? lam_svd_tangents : lam_eigh_tangents)(f, lam_tangent(f, LAM_MATRIX_ITSELF));
}

static void needs_matrix(lam_graph *g, const lam_node *node, const bool *results, bool *inputs)
{
    (void)g, (void)results;
    for (size_t i = 0; i < node->n_inputs; i++) inputs[i] = i == LAM_MATRIX_ITSELF;
}

const lam_rules lam_known_eigh = {
    .about = {.name = "known_eigh", .n_outputs = LAM_LEFT_COLUMNS + 1},
    .gives_eigenvectors = true,
    .batch = lam_batch_leading,
    LAM_MARKER(pass_each, known_tangents),
    .needs = needs_matrix,
};

const lam_rules lam_known_svd = {
    .about = {.name = "known_svd", .n_outputs = LAM_RIGHT_ROWS + 1},
    .batch = lam_batch_leading,
    LAM_MARKER(pass_each, known_tangents),
    .needs = needs_matrix,
};

/* The first decomposition whose vectors every step shares, or NULL. */
static const lam_node *shared_decomposition(const lam_graph *g, const lam_node *loop)
{
    const lam_scan_attrs *attrs = loop->attrs;
    for (size_t i = attrs->n_carried + attrs->n_sliced; i < loop->n_inputs; i++) {
        const lam_node *node = lam_decomposition_of(g, loop->inputs[i]);
        if (node && loop->inputs[i] - node->output >= LAM_LEFT_COLUMNS) return node;
    }
    return NULL;
}

const lam_value *lam_loop_with_spectra(lam_graph *g, const lam_node *loop)
{
    const lam_scan_attrs *attrs = loop->attrs;
    const lam_node *decomposition = shared_decomposition(g, loop);
    if (!decomposition) return NULL;
    const int32_t count = (int32_t)decomposition->op->about.n_outputs,
                  n_old = attrs->body->n_inputs;
    if (n_old + count + loop->n_results > LAM_LOOP_MAX_OPERANDS / 4) return NULL;
    lam_graph *body = lam_graph_nested(g, LAM_DIFFERENTIABLE);
    lam_value *outer = lam_graph_take_values(g, n_old + count);
    lam_value *inner = lam_graph_take_values(g, n_old), known[LAM_RIGHT_ROWS + 1];
    if (g->status != LAM_OK) return NULL;

    for (int32_t i = 0; i < n_old + count; i++) {
        outer[i] = i < n_old ? loop->inputs[i] : decomposition->output + i - n_old;
        lam_graph_add_input(body,
                            lam_value_type(i < n_old ? attrs->body : g, i < n_old ? i : outer[i]));
    }
    if (!lam_graph_ok(g, body->status)) return NULL;
    lam_node_all(body, count > LAM_RIGHT_ROWS ? &lam_known_svd : &lam_known_eigh,
                 body->inputs + n_old, count, NULL, known);
    for (int32_t i = 0; i < n_old; i++) {
        const int32_t result = outer[i] - decomposition->output;
        const bool is_shared = i >= attrs->n_carried + attrs->n_sliced;
        inner[i] = is_shared && result >= 0 && result < count ? known[result] : i;
    }
    const lam_value *outputs = lam_replay(body, attrs->body, inner, LAM_CHECK_GRADIENTS_ONLY);
    for (int32_t i = 0; outputs && i < loop->n_results - attrs->n_carried; i++)
        lam_graph_add_output(body, outputs[i]);
    return lam_node_loop(g, body, *attrs, outer);
}
