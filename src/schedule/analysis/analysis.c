/* Decides for each node whether it can run in a region, and over which batch. */
#include "schedule/analysis/analysis.h"

#include <string.h>

#include "graph/bodies.h"
#include "kernel_ir/region.h"
#include "ops/control/scan.h"
#include "ops/debug.h"
#include "ops/primitives/lines.h"
#include "ops/primitives/matrix_nodes.h"

bool lam_is_needed(const bool *needed, const lam_node *node)
{
    for (int32_t i = 0; i < node->n_results; i++)
        if (needed[node->output + i]) return true;
    if (node->op == &lam_matrix_primitive) return lam_matrix_node_checks(node);
    return lam_node_checks(node) || lam_has_effects(node);
}

static void mark_needed(lam_graph *outermost, const lam_graph *g, bool *needed);

/* By value of the loop's body. */
static bool *needed_in_body(lam_graph *outermost, const lam_node *loop, const bool *needed)
{
    const lam_scan_attrs *attrs = loop->attrs;
    bool *inner = lam_graph_take(outermost, attrs->body->n_values, sizeof *inner);
    if (!inner) return NULL;
    for (int32_t i = 0; i < attrs->body->n_outputs; i++)
        inner[attrs->body->outputs[i]] |= i < attrs->n_carried || needed[loop->output + i];
    for (int32_t i = 0; i < attrs->n_carried; i++) inner[i] = true;
    mark_needed(outermost, attrs->body, inner);
    return inner;
}

static void mark_needed(lam_graph *outermost, const lam_graph *g, bool *needed)
{
    for (int32_t n = g->n_nodes - 1; n >= 0; n--) {
        const lam_node *node = &g->nodes[n];
        if (!lam_is_needed(needed, node)) continue;
        const bool *is_read =
            node->op == &lam_loop_primitive ? needed_in_body(outermost, node, needed) : NULL;
        for (size_t i = 0; i < node->n_inputs; i++)
            if (node->inputs[i] != LAM_NO_VALUE) needed[node->inputs[i]] |= !is_read || is_read[i];
    }
}

lam_device_kind lam_device_of(const lam_target *target, const lam_graph *g, lam_value value)
{
    const lam_site site = g->values[value].site;
    return site == LAM_ANYWHERE ? target->home : site == LAM_ON_GPU ? LAM_CUDA : LAM_CPU;
}

/* An axis has one kind throughout a graph, so a GPU's tighter limits hold if there is one. */
static const lam_traits *traits_for_cores(const lam_target *target)
{
    return target->runtimes[target->runtimes[LAM_CUDA] ? LAM_CUDA : LAM_CPU]->traits;
}

/* Batch axes if there are any, else layer axes; and then leading axes, while more than `most_left`
 * remain or they hold more than `room` elements. */
static lam_batching choose_batch(const lam_type *type, const lam_axis_kind *kinds, int most_left,
                                 int64_t room)
{
    lam_axis_kind taken = LAM_LAYER_AXIS;
    for (int axis = 0; axis < type->rank; axis++)
        if (kinds[axis] == LAM_BATCH_AXIS) taken = LAM_BATCH_AXIS;
    bool in_batch[LAM_MAX_RANK];
    int64_t elements = 1;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        in_batch[axis] = kinds[axis] == taken;
        if (!in_batch[axis] && type->shape[axis] != 1)
            in_batch[axis] = --most_left < 0 || (elements *= type->shape[axis]) > room;
    }
    lam_batching batching = {.fit = LAM_IN_LANES, .batch.dtype = type->dtype};
    for (int axis = 0; axis < type->rank; axis++) {
        if (!in_batch[axis]) continue;
        batching.axes[batching.batch.rank] = axis;
        batching.batch.shape[batching.batch.rank++] = type->shape[axis];
    }
    return batching;
}

lam_batching lam_batching_of_value(const lam_analysis *analysis, lam_value value)
{
    const int64_t room =
        lam_max(traits_for_cores(analysis->target)->largest_known_core, LAM_LARGEST_CORE);
    lam_batching batching = choose_batch(lam_value_type(analysis->g, value), analysis->kinds[value],
                                         LAM_CORE_AXES, room);
    batching.batch.dtype = analysis->dtypes[value];
    return batching;
}

bool lam_adopt_batch(lam_batching *batching, const lam_type *batch)
{
    if (batching->batch.dtype != batch->dtype) return false;
    if (batching->batch.rank > 0) return lam_same_shape(&batching->batch, batch);
    batching->batch = *batch;
    for (int axis = 0; axis < batch->rank; axis++) batching->axes[axis] = -1;
    return true;
}

lam_sizes lam_sizes_of_node(const lam_graph *g, const lam_node *node)
{
    const lam_matrix_attrs *attrs = node->attrs;
    const lam_type *arg = lam_value_type(g, node->n_inputs ? node->inputs[0] : node->output);
    const int rank = attrs->batch.rank;
    return lam_sizes_of(attrs->step.opcode, arg->rank > rank + 1 ? arg->shape[rank] : 1,
                        arg->rank > rank ? arg->shape[arg->rank - 1] : 1, attrs->step.results->rows,
                        attrs->step.results->cols);
}

/* Neighbouring matrix nodes on one batch all go via a library, or all run in lanes. The costliest
 * decides. Gives the first node past them. */
static int32_t choose_library(const lam_analysis *analysis, const lam_runtime *runtime,
                              int32_t first)
{
    const lam_graph *g = analysis->g;
    const lam_type *batch = &((const lam_matrix_attrs *)g->nodes[first].attrs)->batch;
    lam_opcode costliest = LAM_OP_LOAD;
    lam_sizes its_sizes = {0};
    int32_t end = first;
    for (; end < g->n_nodes; end++) {
        const lam_node *node = &g->nodes[end];
        const lam_matrix_attrs *attrs = node->attrs;
        if (lam_is_view(node) || !lam_is_needed(analysis->needed, node)) continue;
        if (node->op != &lam_matrix_primitive || !lam_same_shape(&attrs->batch, batch)) break;
        const lam_sizes sizes = lam_sizes_of_node(g, node);
        if (lam_work_of(attrs->step.opcode, &sizes) < lam_work_of(costliest, &its_sizes)) continue;
        costliest = attrs->step.opcode;
        its_sizes = sizes;
    }
    const bool via_library = runtime->backend->prefers_library(
        runtime, batch->dtype, lam_type_elements(batch), (int)costliest, &its_sizes);
    for (int32_t n = first; n < end; n++)
        analysis->batchings[n].via_library = via_library && g->nodes[n].op == &lam_matrix_primitive;
    return end;
}

static lam_batching batching_of_matrix_node(const lam_analysis *analysis, const lam_node *node,
                                            bool via_library)
{
    const lam_type *batch = &((const lam_matrix_attrs *)node->attrs)->batch;
    const lam_sizes sizes = lam_sizes_of_node(analysis->g, node);
    const double side = lam_side_of(&sizes);
    lam_batching batching = choose_batch(batch, analysis->kinds[node->output], !via_library,
                                         (int64_t)(LAM_LARGEST_CORE / fmax(side * side, 1)));
    batching.via_library = via_library;
    return batching;
}

/* Long rows are better copied whole, unless the device loads them as it does any matrix. */
static lam_batching batching_of_gather(const lam_analysis *analysis, const lam_runtime *runtime,
                                       const lam_node *node)
{
    enum { LONGEST_ROW = 16 };
    const lam_gather_attrs *attrs = node->attrs;
    const lam_batching batching = lam_batching_of_value(analysis, node->output);
    const int64_t past_indices =
        attrs->at.axis - attrs->at.before + lam_value_type(analysis->g, node->inputs[1])->rank;
    int64_t row = 1;
    for (int64_t axis = past_indices; axis < attrs->result.rank; axis++)
        row *= attrs->result.shape[axis];
    const bool is_in_core =
        batching.batch.rank > 0 && batching.axes[batching.batch.rank - 1] < past_indices;
    lam_reason reason = lam_misfit_of(analysis->g, node->output, batching.batch.dtype);
    if (!reason) reason = lam_misfit_of(analysis->g, node->inputs[0], batching.batch.dtype);
    if (!reason && row > LONGEST_ROW && !(runtime->traits->gathers_long_rows && is_in_core))
        reason = LAM_LONG_ROWS;
    return reason ? lam_alone(reason) : batching;
}

static lam_batching batching_of_conversion(const lam_analysis *analysis, const lam_node *node)
{
    const lam_reason reason =
        lam_is_lane_dtype(analysis->dtypes[node->inputs[0]])
            ? lam_misfit_of(analysis->g, node->output, analysis->dtypes[node->output])
            : LAM_HALF_OR_COMPLEX;
    return reason ? lam_alone(reason) : lam_batching_of_value(analysis, node->output);
}

/* Every piece must have the whole batch. */
static lam_batching batching_of_assembly(const lam_analysis *analysis, const lam_node *node)
{
    const lam_assemble_attrs *attrs = node->attrs;
    const lam_batching batching = lam_batching_of_value(analysis, node->output);
    lam_reason reason = lam_misfit_of(analysis->g, node->output, batching.batch.dtype);
    for (size_t i = 0; i < node->n_inputs && !reason; i++) {
        const lam_view_attrs *view = &attrs->views[i];
        reason = lam_misfit_of(analysis->g, node->inputs[i], batching.batch.dtype);
        for (int b = 0; b < batching.batch.rank && !reason; b++) {
            const int axis = batching.axes[b], along = view->axis_of[axis];
            if (along < 0 || view->result.shape[along] != batching.batch.shape[b] ||
                view->step[axis] != 1)
                reason = LAM_JOINED_ALONG_BATCH;
        }
    }
    return reason ? lam_alone(reason) : batching;
}

static lam_analysis *find_batchings(const lam_target *target, lam_graph *g, const bool *needed,
                                    int32_t n_carried, lam_dtype likely_dtype);

static lam_batching batching_of_loop(const lam_target *target, const lam_analysis *analysis,
                                     const lam_node *node)
{
    const lam_scan_attrs *attrs = node->attrs;
    lam_graph *g = lam_graph_take(analysis->g, 1, sizeof *g);
    bool *needed = needed_in_body(analysis->g, node, analysis->needed);
    lam_target *inner = lam_graph_take(analysis->g, 1, sizeof *inner);
    const lam_batching stepwise = lam_alone(LAM_EMPTY_ARRAY); /* or the graph has failed */
    if (!g || !needed || !inner || attrs->length == 0) return stepwise;
    *g = *attrs->body;

    *inner = *target;
    inner->home = lam_device_of(target, analysis->g, node->output);
    lam_analysis *body =
        find_batchings(inner, g, needed, attrs->n_carried, analysis->dtypes[node->output]);
    const lam_batching batching =
        body ? lam_batching_of_loop(analysis, node, body, inner->home) : stepwise;
    return lam_graph_ok(analysis->g, g->status) ? batching : stepwise;
}

static lam_batching batching_of_node(const lam_target *target, const lam_analysis *analysis,
                                     const lam_runtime *runtime, int32_t n)
{
    const lam_node *node = &analysis->g->nodes[n];
    const lam_rules *op = node->op;
    if (lam_is_view(node) || op == &lam_reshape_primitive || op == &lam_constant_primitive ||
        lam_mapped_by(analysis->g, node->output, LAM_FN_NUMBER))
        return (lam_batching){.fit = LAM_NO_WORK};
    if (op == &lam_matrix_primitive)
        return batching_of_matrix_node(analysis, node, analysis->batchings[n].via_library);
    if (lam_mapped_by(analysis->g, node->output, LAM_FN_COLUMN))
        return (lam_batching){.fit = LAM_IN_LANES, .batch.dtype = analysis->dtypes[node->output]};
    if (op == &lam_map_primitive || op == &lam_check_primitive || op == &lam_complex_primitive)
        return lam_batching_of_value(analysis, node->output);
    if (lam_works_on_lines(node)) return lam_batching_of_lines(analysis, node);
    if (op == &lam_print_primitive) return lam_alone(LAM_PRINTS);
    if (!runtime->settings->fusion) return lam_alone(LAM_FUSION_IS_OFF);
    if (op == &lam_contract_primitive) return lam_batching_of_contraction(analysis, runtime, node);
    if (op == &lam_gather_primitive) return batching_of_gather(analysis, runtime, node);
    if (op == &lam_convert_primitive) return batching_of_conversion(analysis, node);
    if (op == &lam_assemble_primitive) return batching_of_assembly(analysis, node);
    if (op == &lam_loop_primitive) return batching_of_loop(target, analysis, node);
    if (op == &lam_transfer_primitive) return lam_alone(LAM_DEVICE_CHANGES);
    return lam_alone(op == &lam_scatter_primitive ? LAM_SCATTER : LAM_CONVOLUTION);
}

static lam_analysis *find_batchings(const lam_target *target, lam_graph *g, const bool *needed,
                                    int32_t n_carried, lam_dtype likely_dtype)
{
    lam_analysis *analysis = lam_graph_take(g, 1, sizeof *analysis);
    if (!analysis) return NULL;
    *analysis =
        (lam_analysis){.target = target,
                       .g = g,
                       .needed = needed,
                       .kinds = lam_classify_axes(traits_for_cores(target), g, needed, n_carried),
                       .dtypes = lam_choose_region_dtypes(g, needed, likely_dtype),
                       .batchings = lam_graph_take(g, g->n_nodes, sizeof *analysis->batchings),
                       .positions = lam_count_checks(g)};
    if (!analysis->kinds || !analysis->dtypes || !analysis->batchings) return NULL;
    for (int32_t n = 0, undecided = 0; n < g->n_nodes && g->status == LAM_OK; n++) {
        if (!lam_is_needed(needed, &g->nodes[n])) continue;
        const lam_device_kind device = lam_device_of(target, g, g->nodes[n].output);
        if (n >= undecided && g->nodes[n].op == &lam_matrix_primitive)
            undecided = choose_library(analysis, target->runtimes[device], n);
        analysis->batchings[n] = batching_of_node(target, analysis, target->runtimes[device], n);
        analysis->batchings[n].device = device;
    }
    if (g->status == LAM_OK) lam_leave_flat_products(analysis);
    return g->status == LAM_OK ? analysis : NULL;
}

const lam_analysis *lam_analyse(const lam_target *target, lam_graph *g, const bool *is_output)
{
    bool *needed = lam_graph_take(g, g->n_values, sizeof *needed);
    if (!needed) return NULL;
    mark_needed(g, g, memcpy(needed, is_output, g->n_values * sizeof *needed));
    lam_analysis *analysis = find_batchings(target, g, needed, 0, LAM_NO_DTYPE);
    if (!analysis) return NULL;
    lam_revise_batchings(analysis, target->runtimes[target->home]->settings->fusion);
    if (g->status == LAM_OK) lam_order_nodes(analysis, is_output);
    return g->status == LAM_OK ? analysis : NULL;
}
