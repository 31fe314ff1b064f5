/* Constants: what depends on no input is computed once, on the host, while the plan is made. */
#include "core/context.h"
#include "graph/bodies.h"
#include "ops/loop.h"
#include "ops/primitives.h"
#include "ops/replay.h"
#include "passes/passes.h"
#include "runtime/plan.h"

/* By value of the old graph. */
typedef struct folding {
    bool *is_constant;
    bool *is_read; /* by something that is not folded */
    void **data;   /* of those that are replaced */
    int64_t *size; /* the elements of the largest constant that it comes from */
} folding;

static bool takes_no_work(const lam_graph *g, const lam_node *node)
{
    return node->op == &lam_view_primitive || node->op == &lam_constant_primitive ||
           lam_mapped_by(g, node->output, LAM_FN_NUMBER);
}

/* Whether it is a counted loop of integers or bool. Any other may be long work. */
static bool gives_indices(const lam_graph *g, const lam_node *node)
{
    bool is_exact = node->op == &lam_loop_primitive &&
                    ((const lam_scan_attrs *)node->attrs)->kind == LAM_COUNTED;
    for (int32_t i = 0; i < node->n_results; i++)
        is_exact &= lam_is_exact(lam_value_type(g, node->output + i)->dtype);
    return is_exact;
}

/* A node that reports its failures or has an effect stays, so that every run has those. */
static void find_constants(const lam_graph *g, const folding *f)
{
    for (const lam_node *node = g->nodes; node < LAM_END(g->nodes, g->n_nodes); node++) {
        bool folds = !lam_node_checks(node) && !lam_has_effects(node) &&
                     node->op != &lam_transfer_primitive &&
                     (!lam_runs_bodies(node) || gives_indices(g, node));
        int64_t size = node->op == &lam_constant_primitive ? lam_type_elements(node->attrs) : 0;
        for (size_t i = 0; i < node->n_inputs && folds; i++) {
            if (node->inputs[i] == LAM_NO_VALUE) continue;
            folds = f->is_constant[node->inputs[i]];
            size = lam_max(size, f->size[node->inputs[i]]);
        }
        for (lam_value value = node->output; value < node->output + node->n_results && folds;
             value++)
            folds = takes_no_work(g, node) || lam_type_elements(lam_value_type(g, value)) <=
                                                  lam_max(size, LAM_MOST_FOLDED_ELEMENTS);
        for (lam_value value = node->output; value < node->output + node->n_results; value++)
            f->is_constant[value] = folds, f->size[value] = size;
    }
}

/* The outputs of `work` become the constants that take work and that the rest of the graph reads.
 */
static void find_results(const lam_graph *g, const folding *f, lam_graph *work)
{
    for (int32_t i = 0; i < g->n_outputs; i++) f->is_read[g->outputs[i]] = true;
    for (int32_t n = g->n_nodes - 1; n >= 0; n--) {
        const lam_node *node = &g->nodes[n];
        if (!lam_is_live(g, node)) continue;
        const bool folds = f->is_constant[node->output], is_free = takes_no_work(g, node);
        for (size_t i = 0; i < node->n_inputs && (!folds || (is_free && f->is_read[node->output]));
             i++)
            if (node->inputs[i] != LAM_NO_VALUE) f->is_read[node->inputs[i]] = true;
        for (lam_value value = node->output;
             value < node->output + node->n_results && folds && !is_free; value++)
            if (f->is_read[value]) lam_graph_add_output(work, value);
    }
}

/* `work` is the whole graph, with the wanted values as its outputs. */
static void evaluate(lam_graph *work, lam_arena *lasting, const folding *f)
{
    const lam_value *wanted = work->outputs;
    const int32_t n_inputs = work->n_inputs, n_outputs = work->n_outputs;
    lam_node *unchecked =
        lam_arena_copy(work->arena, work->nodes, work->n_nodes, sizeof *unchecked);
    if (!lam_graph_ok(work, unchecked ? LAM_OK : LAM_ERR_NOMEM)) return;
    for (int32_t n = 0; n < work->n_nodes; n++)
        unchecked[n].origin.checks = false, unchecked[n].origin.is_muted = true;
    work->nodes = unchecked;
    lam_rewrite(work, NULL, NULL);
    lam_graph *lowered = lam_lower(work, work, LAM_CHECK_NOTHING);
    if (lowered) lam_split_complex(lowered);
    if (!lowered || !lam_graph_ok(work, lowered->status)) return;
    /* A value keeps its site, even if a rewrite has since found that it needs nothing from there.
     */
    for (lam_value value = 0; value < lowered->n_values; value++)
        lowered->values[value].site = LAM_ANYWHERE;

    static const int64_t no_strides[LAM_MAX_RANK];
    lam_input_layout *inputs = lam_graph_take(work, n_inputs, sizeof *inputs);
    lam_output_layout *outputs = lam_graph_take(work, n_outputs, sizeof *outputs);
    void **external = lam_graph_take(work, n_inputs + n_outputs, sizeof *external);
    for (int32_t i = 0; i < n_inputs && work->status == LAM_OK; i++)
        inputs[i] = (lam_input_layout){no_strides, -1};
    for (int32_t i = 0; i < n_outputs && work->status == LAM_OK; i++) {
        const lam_type *type = lam_value_type(lowered, lowered->outputs[i]);
        int64_t *strides = lam_graph_take(work, type->rank, sizeof *strides);
        void *data = lam_arena_take(lasting, lam_type_elements(type), lam_facts(type->dtype)->size);
        if (!lam_graph_ok(work, data ? LAM_OK : LAM_ERR_NOMEM)) return;
        lam_row_major_strides(type->rank, type->shape, strides);
        outputs[i] = (lam_output_layout){lowered->outputs[i], type->dtype, strides, false};
        external[n_inputs + i] = f->data[wanted[i]] = data;
    }

    lam_target target = {.home = LAM_CPU, .arena = work->arena};
    lam_plan plan;
    if (work->status == LAM_OK &&
        lam_graph_ok(
            work, lam_runtime_of(work->arena->ctx, (lam_device){0}, &target.runtimes[LAM_CPU])) &&
        lam_graph_ok(work, lam_plan_create(&target, lowered,
                                           &(lam_signature){inputs, outputs, n_outputs}, &plan)))
        lam_graph_ok(work, lam_plan_run(&plan, target.runtimes, external, NULL, false));
}

static bool replace(const lam_copier *r, const lam_node *node, lam_value *results)
{
    const folding *f = r->state;
    if (!f->is_constant[node->output]) return false;
    if (takes_no_work(r->old, r->original)) return !f->is_read[node->output];
    for (int32_t i = 0; i < node->n_results; i++) {
        const lam_value old = node->output + i;
        if (f->data[old])
            results[i] = lam_node_constant(r->g, lam_value_type(r->old, old), f->data[old]);
    }
    return true;
}

void lam_fold_constants(lam_graph *g, lam_arena *lasting)
{
    folding f = {
        .is_constant = lam_graph_take(g, g->n_values, sizeof *f.is_constant),
        .is_read = lam_graph_take(g, g->n_values, sizeof *f.is_read),
        .data = lam_graph_take(g, g->n_values, sizeof *f.data),
        .size = lam_graph_take(g, g->n_values, sizeof *f.size),
    };
    if (g->status != LAM_OK) return;
    lam_count_uses(g);
    find_constants(g, &f);
    lam_graph work = *g;
    work.outputs = NULL;
    work.n_outputs = 0;
    find_results(g, &f, &work);
    if (work.status == LAM_OK && work.n_outputs == 0) return;
    if (work.status == LAM_OK) evaluate(&work, lasting, &f);
    if (lam_graph_ok(g, work.status)) lam_rewrite(g, replace, &f);
}
