/* Whether a loop's body can run in a region, and should. */
#include "kernel_ir/region.h"
#include "ops/control/scan.h"
#include "ops/primitives/lines.h"
#include "ops/primitives/matrix_nodes.h"
#include "schedule/analysis/analysis.h"

/* Has the batching take the loop's batch, or gives the reason why it cannot. */
static lam_reason adopt(lam_batching *batching, const lam_type *batch)
{
    if (batching->batch.dtype != batch->dtype) return LAM_DTYPE_CHANGES;
    return lam_adopt_batch(batching, batch) ? LAM_FUSES : LAM_BATCH_CHANGES;
}

static lam_reason admit_node(const lam_analysis *body, int32_t n, const lam_type *batch)
{
    const lam_node *node = &body->g->nodes[n];
    lam_batching *batching = &body->batchings[n];
    if (batching->fit == LAM_NO_WORK) return LAM_FUSES;
    if (node->op == &lam_loop_primitive) return LAM_NESTED_SCAN;
    if (batching->fit == LAM_ALONE) return batching->reason;
    if (batching->via_library) return LAM_LARGE_MATRICES;
    if (batching->sums_batch && lam_works_on_lines(node)) return LAM_EXTREME_OF_BATCH;
    /* Of the integer codes of matrix nodes, a program sees only ranks. */
    if (node->op == &lam_matrix_primitive && body->needed[node->output + LAM_REGION_MAX_RESULTS])
        return LAM_RANK_IS_USED;
    return adopt(batching, batch);
}

/* Gives the whole body one batch, that of `loop`, or else gives the reason why it cannot. */
static lam_reason unify(const lam_analysis *body, const lam_scan_attrs *attrs, lam_batching *loop)
{
    const lam_graph *g = body->g;
    lam_type *batch = &loop->batch;
    *batch = (lam_type){.dtype = g->n_outputs ? body->dtypes[g->outputs[0]] : LAM_FLOAT64};
    for (int32_t n = 0; n < g->n_nodes; n++)
        if (body->batchings[n].fit == LAM_IN_LANES && batch->rank == 0)
            *batch = body->batchings[n].batch;
    lam_reason reason = LAM_FUSES;
    for (int32_t n = 0; n < g->n_nodes && !reason; n++) {
        reason = admit_node(body, n, batch);
        if (reason) loop->culprit = &g->nodes[n].origin;
    }
    for (int32_t i = 0; i < g->n_outputs && !reason; i++) {
        if (!body->needed[g->outputs[i]]) continue;
        lam_batching batching =
            lam_batching_of_value(body, i < attrs->n_carried ? i : g->outputs[i]);
        reason = lam_misfit_of(g, g->outputs[i], batch->dtype);
        if (!reason) reason = adopt(&batching, batch);
    }
    return reason || lam_type_elements(batch) > 0 ? reason : LAM_EMPTY_ARRAY;
}

static bool has_batch(const lam_batching *batching)
{
    return batching->batch.rank > 0 && batching->axes[0] >= 0;
}

/* For one entry of the batch. */
static double work_of(const lam_graph *g, const lam_node *node, const lam_batching *batching)
{
    const double entries = has_batch(batching) ? (double)lam_type_elements(&batching->batch) : 1;
    if (node->op == &lam_matrix_primitive) {
        const lam_matrix_attrs *attrs = node->attrs;
        const lam_sizes sizes = lam_sizes_of_node(g, node);
        return lam_work_of(attrs->step.opcode, &sizes) * (double)lam_type_elements(&attrs->batch) /
               entries;
    }
    if (node->op != &lam_contract_primitive)
        return (double)lam_type_elements(lam_value_type(g, node->output)) / entries;
    const lam_labels labels = lam_labels_of(g, node, batching);
    return lam_multiply_adds(&labels);
}

/* In a region, every matrix repeats what changes from iteration to iteration but is the same for
 * all, such as a covariance that many filters share. That must cost less than going step by step
 * does. */
static lam_reason weigh(const lam_analysis *body, const lam_scan_attrs *attrs,
                        const lam_type *batch, lam_device_kind device)
{
    const lam_traits *traits = lam_traits_at(body, device);
    lam_graph *g = body->g;
    bool *changes = lam_graph_take(g, g->n_values, sizeof *changes);
    double own = 0, repeated = 0;
    for (int32_t i = 0; changes && i < attrs->n_carried + attrs->n_sliced; i++) changes[i] = true;
    for (int32_t n = 0; changes && n < g->n_nodes; n++) {
        const lam_node *node = &g->nodes[n];
        bool any = false;
        for (size_t i = 0; i < node->n_inputs; i++)
            any |= node->inputs[i] != LAM_NO_VALUE && changes[node->inputs[i]];
        for (int32_t i = 0; i < node->n_results; i++) changes[node->output + i] = any;
        if (!any || body->batchings[n].fit != LAM_IN_LANES) continue;
        const double work = work_of(g, node, &body->batchings[n]);
        *(has_batch(&body->batchings[n]) || body->is_summand[node->output] ? &own : &repeated) +=
            work;
        if (batch->rank == 0 && node->op == &lam_map_primitive &&
            work > (double)traits->largest_unbatched_map)
            return LAM_UNBATCHED_MAP;
    }
    const double extra = (repeated - own / 2) * (double)(lam_type_elements(batch) - 1);
    return extra <= traits->loop_overhead ? LAM_FUSES : LAM_SHARED_WORK;
}

/* Whether each step of a while loop is itself a round of steps. */
static bool takes_rounds(const lam_scan_attrs *attrs)
{
    return attrs->kind == LAM_UNBOUNDED ||
           (attrs->kind == LAM_BOUNDED &&
            lam_made_by(attrs->body, attrs->body->outputs[0], &lam_loop_primitive));
}

lam_loop_kind lam_kind_as_used(const lam_analysis *outer, const lam_node *loop)
{
    const lam_scan_attrs *attrs = loop->attrs;
    for (int32_t i = attrs->n_carried; i < loop->n_results; i++)
        if (outer->needed[loop->output + i]) return LAM_COUNTED;
    return (lam_loop_kind)attrs->kind;
}

lam_batching lam_batching_of_loop(const lam_analysis *outer, const lam_node *loop,
                                  lam_analysis *body, lam_device_kind device)
{
    if (((const lam_scan_attrs *)loop->attrs)->segment) return lam_alone(LAM_SEGMENTS);
    lam_batching batching = {.fit = LAM_IN_LANES, .body = body};
    lam_reason reason =
        takes_rounds(loop->attrs) ? LAM_ROUNDS : unify(body, loop->attrs, &batching);
    if (!reason) reason = lam_find_summands(body, outer, loop, &batching.culprit);
    if (!reason && body->g->status == LAM_OK)
        reason = weigh(body, loop->attrs, &batching.batch, device);
    if (!reason) return batching;
    return (lam_batching){.fit = LAM_ALONE, .reason = reason, .culprit = batching.culprit};
}
