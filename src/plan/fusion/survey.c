/* Decides for each node whether it can run in a region, and over which batch. */
#include "plan/fusion/survey.h"

#include "ops/matrix_nodes.h"
#include "ops/scan.h"
#include "region/region.h"

bool lam_is_needed(const bool *needed, const lam_node *node)
{
    for (int32_t i = 0; i < node->n_results; i++)
        if (needed[node->output + i]) return true;
    return node->op == &lam_matrix_primitive ? lam_matrix_node_checks(node) : lam_node_checks(node);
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

/* Batch axes if there are any, else layer axes; and then leading axes, while more than `most_left`
 * remain or they hold more than `room` elements. */
static lam_split split_axes(const lam_type *type, const lam_axis_kind *kinds, int most_left,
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
    lam_split split = {.fit = LAM_IN_LANES, .batch.dtype = type->dtype};
    for (int axis = 0; axis < type->rank; axis++) {
        if (!in_batch[axis]) continue;
        split.axes[split.batch.rank] = axis;
        split.batch.shape[split.batch.rank++] = type->shape[axis];
    }
    return split;
}

lam_split lam_split_of_value(const lam_survey *survey, lam_value value)
{
    return split_axes(lam_value_type(survey->g, value), survey->kinds[value], LAM_CORE_AXES,
                      LAM_LARGEST_CORE);
}

static bool same_batch(const lam_split *a, const lam_split *b)
{
    return a->batch.dtype == b->batch.dtype && lam_same_shape(&a->batch, &b->batch);
}

bool lam_adopt_batch(lam_split *split, const lam_type *batch)
{
    if (split->batch.dtype != batch->dtype) return false;
    if (split->batch.rank > 0) return lam_same_shape(&split->batch, batch);
    split->batch = *batch;
    for (int axis = 0; axis < batch->rank; axis++) split->axes[axis] = -1;
    return true;
}

static const lam_split alone = {.fit = LAM_ALONE};

static bool is_real_and_filled(const lam_graph *g, lam_value value, lam_dtype dtype)
{
    const lam_type *type = lam_value_type(g, value);
    return type->dtype == dtype && lam_is_lane_dtype(dtype) && lam_type_elements(type) > 0;
}

static lam_sizes sizes_of(const lam_graph *g, const lam_node *node)
{
    const lam_matrix_attrs *attrs = node->attrs;
    const lam_type *arg = lam_value_type(g, node->n_inputs ? node->inputs[0] : node->output);
    const int rank = attrs->batch.rank;
    return lam_sizes_of(attrs->step.opcode, arg->rank > rank + 1 ? arg->shape[rank] : 1,
                        arg->rank > rank ? arg->shape[arg->rank - 1] : 1, attrs->step.results->rows,
                        attrs->step.results->cols);
}

/* Matrix nodes that follow one another on one batch have one pace, which the costliest sets. Gives
 * the first node past them. */
static int32_t set_pace(const lam_survey *survey, const lam_runtime *runtime, int32_t first)
{
    const lam_graph *g = survey->g;
    const lam_type *batch = &((const lam_matrix_attrs *)g->nodes[first].attrs)->batch;
    lam_opcode costliest = LAM_OP_LOAD;
    lam_sizes its_sizes = {0};
    int32_t end = first;
    for (; end < g->n_nodes; end++) {
        const lam_node *node = &g->nodes[end];
        const lam_matrix_attrs *attrs = node->attrs;
        if (node->op == &lam_view_primitive || !lam_is_needed(survey->needed, node)) continue;
        if (node->op != &lam_matrix_primitive || !lam_same_shape(&attrs->batch, batch)) break;
        const lam_sizes sizes = sizes_of(g, node);
        if (lam_work_of(attrs->step.opcode, &sizes) < lam_work_of(costliest, &its_sizes)) continue;
        costliest = attrs->step.opcode;
        its_sizes = sizes;
    }
    const bool singly = runtime->backend->prefers_singly(
        runtime, batch->dtype, lam_type_elements(batch), (int)costliest, &its_sizes);
    for (int32_t n = first; n < end; n++)
        survey->splits[n].singly = singly && g->nodes[n].op == &lam_matrix_primitive;
    return end;
}

static lam_split split_matrix_node(const lam_survey *survey, const lam_node *node, bool singly)
{
    const lam_type *batch = &((const lam_matrix_attrs *)node->attrs)->batch;
    const lam_sizes sizes = sizes_of(survey->g, node);
    const double side = lam_side_of(&sizes);
    lam_split split = split_axes(batch, survey->kinds[node->output], !singly,
                                 (int64_t)(LAM_LARGEST_CORE / fmax(side * side, 1)));
    split.singly = singly;
    return split;
}

/* The split of one of a contraction's tensors, by its labels. */
static lam_split split_by_labels(const lam_survey *survey, lam_value value, const lam_term *term)
{
    lam_split split = lam_split_of_value(survey, value);
    for (int i = 0; i < split.batch.rank; i++) split.axes[i] = term->label[split.axes[i]];
    return split;
}

static bool has_batch_axis(const lam_survey *survey, lam_value value)
{
    for (int axis = 0; value != LAM_NO_VALUE && axis < lam_value_type(survey->g, value)->rank;
         axis++)
        if (survey->kinds[value][axis] == LAM_BATCH_AXIS) return true;
    return false;
}

/* How many of the split's labels a factor has; or -1, if it has a batch axis that is not one. */
static int count_batch_labels(const lam_survey *survey, lam_value value, const lam_term *term,
                              const lam_split *split)
{
    int count = 0;
    for (int axis = 0; value != LAM_NO_VALUE && axis < term->rank; axis++) {
        bool is_in_split = false;
        for (int i = 0; i < split->batch.rank; i++)
            is_in_split |= split->axes[i] == term->label[axis];
        if (!is_in_split && survey->kinds[value][axis] == LAM_BATCH_AXIS) return -1;
        count += is_in_split && lam_value_type(survey->g, value)->shape[axis] > 1;
    }
    return count;
}

static double elements_along(const lam_labels *labels, const int *list, int count)
{
    double elements = 1;
    for (int i = 0; i < count; i++) elements *= list[i] < 0 ? 1 : (double)labels->extents[list[i]];
    return elements;
}

/* Whether the instructions of lane_products.c can spell it, on small enough cores. */
static bool suits_lanes(const lam_labels *labels, const lam_split *split,
                        const lam_runtime *runtime)
{
    const double kept = elements_along(labels, labels->kept, labels->n_kept);
    const double summed = elements_along(labels, labels->summed, labels->n_summed);
    if (kept > LAM_LARGEST_CORE) return false;
    if (split->sums_batch && labels->n_summed == 0 && labels->n_kept <= LAM_CORE_AXES) return true;
    if (!labels->is_gemm)
        return labels->n_kept + lam_max(labels->n_summed, 1) <= LAM_CORE_AXES &&
               kept * summed <= LAM_LARGEST_CORE;
    const lam_sizes sizes = {(int64_t)elements_along(labels, &labels->m, 1),
                             (int64_t)elements_along(labels, &labels->n, 1), (int64_t)summed};
    const double side = lam_side_of(&sizes);
    /* Leaving the region has its own cost, so it is enough that one thread's tiles would be full.
     */
    const int64_t batch =
        lam_min(lam_type_elements(&split->batch), INT32_MAX) * runtime->settings->threads;
    return elements_along(labels, &labels->layer, 1) * side * side <= LAM_LARGEST_CORE &&
           !runtime->backend->prefers_singly(runtime, split->batch.dtype,
                                             split->batch.rank ? batch : 1, LAM_OP_GEMM, &sizes);
}

/* The batch is all kept or all summed. */
static lam_split split_contraction(const lam_survey *survey, const lam_runtime *runtime,
                                   const lam_node *node)
{
    const lam_graph *g = survey->g;
    const lam_contract_attrs *attrs = node->attrs;
    for (int i = 0; i < 3; i++)
        if (node->inputs[i] != LAM_NO_VALUE &&
            !is_real_and_filled(g, node->inputs[i], attrs->result.dtype))
            return alone;

    lam_split split = split_by_labels(survey, node->output, &attrs->out);
    for (int side = LAM_A; side <= LAM_B && !has_batch_axis(survey, node->output); side++) {
        if (!has_batch_axis(survey, node->inputs[side])) continue;
        const lam_split own =
            split_by_labels(survey, node->inputs[side], side ? &attrs->b : &attrs->a);
        if (split.sums_batch && own.batch.rank <= split.batch.rank) continue;
        split = own;
        split.sums_batch = true;
    }
    for (int i = 0; i < split.batch.rank; i++) {
        if (split.sums_batch && lam_term_find(&attrs->out, split.axes[i]) >= 0) return alone;
        for (int j = 0; j < i; j++)
            if (split.axes[i] == split.axes[j]) return alone;
    }
    const lam_labels labels = lam_labels_of(g, node, &split);
    const int in_a = count_batch_labels(survey, node->inputs[0], &attrs->a, &split);
    const int in_b = count_batch_labels(survey, node->inputs[1], &attrs->b, &split);
    /* Two long axes that only meet in the result make one large product, not many small ones. */
    if (in_a < 0 || in_b < 0 || (lam_max(in_a, in_b) < split.batch.rank && lam_min(in_a, in_b) > 0))
        return alone;
    return suits_lanes(&labels, &split, runtime) ? split : alone;
}

/* Long rows are better copied whole. */
static lam_split split_gather(const lam_survey *survey, const lam_node *node)
{
    const lam_gather_attrs *attrs = node->attrs;
    const lam_split split = lam_split_of_value(survey, node->output);
    const int64_t past_indices = attrs->axis + lam_value_type(survey->g, node->inputs[1])->rank;
    const bool fits = is_real_and_filled(survey->g, node->output, attrs->result.dtype) &&
                      is_real_and_filled(survey->g, node->inputs[0], attrs->result.dtype) &&
                      (split.batch.rank == 0 || split.axes[split.batch.rank - 1] < past_indices);
    return fits ? split : alone;
}

/* Every piece must have the whole batch. */
static lam_split split_assembly(const lam_survey *survey, const lam_node *node)
{
    const lam_assemble_attrs *attrs = node->attrs;
    const lam_split split = lam_split_of_value(survey, node->output);
    bool fits = is_real_and_filled(survey->g, node->output, attrs->result.dtype);
    for (size_t i = 0; i < node->n_inputs && fits; i++) {
        const lam_view_attrs *view = &attrs->views[i];
        fits = is_real_and_filled(survey->g, node->inputs[i], attrs->result.dtype);
        for (int b = 0; b < split.batch.rank && fits; b++) {
            const int axis = split.axes[b], along = view->axis_of[axis];
            fits = along >= 0 && view->result.shape[along] == split.batch.shape[b] &&
                   view->step[axis] == 1;
        }
    }
    return fits ? split : alone;
}

static lam_survey *split_nodes(const lam_target *target, lam_graph *g, const bool *needed,
                               int32_t n_carried);

/* Gives the whole body one batch, if it can. */
static bool unify_body(lam_survey *body, const lam_scan_attrs *attrs, lam_type *batch)
{
    const lam_graph *g = body->g;
    *batch = (lam_type){.dtype = LAM_FLOAT64};
    for (int32_t n = 0; n < g->n_nodes; n++)
        if (body->splits[n].fit == LAM_IN_LANES && batch->rank == 0) *batch = body->splits[n].batch;
    for (int32_t n = 0; n < g->n_nodes; n++) {
        lam_split *split = &body->splits[n];
        const lam_node *node = &g->nodes[n];
        if (split->fit == LAM_NO_WORK) continue;
        if (split->fit == LAM_ALONE || split->singly || split->body ||
            (node->op == &lam_matrix_primitive &&
             body->needed[node->output + LAM_REGION_MAX_RESULTS]) ||
            !lam_adopt_batch(split, batch))
            return false;
    }
    for (int32_t i = 0; i < g->n_outputs; i++) {
        lam_split split = lam_split_of_value(body, i < attrs->n_carried ? i : g->outputs[i]);
        if (body->needed[g->outputs[i]] &&
            !(is_real_and_filled(g, g->outputs[i], batch->dtype) && lam_adopt_batch(&split, batch)))
            return false;
    }
    return lam_type_elements(batch) > 0;
}

static lam_split split_loop(const lam_target *target, const lam_survey *survey,
                            const lam_node *node)
{
    const lam_scan_attrs *attrs = node->attrs;
    lam_graph *g = lam_graph_take(survey->g, 1, sizeof *g);
    bool *needed = needed_in_body(survey->g, node, survey->needed);
    if (!g || !needed || attrs->length == 0) return alone;
    *g = *attrs->body;

    lam_target inner = *target;
    inner.home = lam_device_of(target, survey->g, node->output);
    lam_survey *body = split_nodes(&inner, g, needed, attrs->n_carried);
    lam_split split = {.fit = LAM_IN_LANES, .body = body};
    if (body && unify_body(body, attrs, &split.batch))
        body->is_summand = lam_find_summands(body, survey, node);
    return lam_graph_ok(survey->g, g->status) && body && body->is_summand ? split : alone;
}

static lam_split split_node(const lam_target *target, const lam_survey *survey,
                            const lam_runtime *runtime, int32_t n)
{
    const lam_node *node = &survey->g->nodes[n];
    const lam_rules *op = node->op;
    if (op == &lam_view_primitive || op == &lam_reshape_primitive ||
        op == &lam_constant_primitive || lam_mapped_by(survey->g, node->output, LAM_FN_NUMBER))
        return (lam_split){.fit = LAM_NO_WORK};
    if (op == &lam_matrix_primitive)
        return split_matrix_node(survey, node, survey->splits[n].singly);
    if (lam_mapped_by(survey->g, node->output, LAM_FN_COLUMN))
        return (lam_split){.fit = LAM_IN_LANES, .batch.dtype = ((lam_type *)node->attrs)->dtype};
    if (op == &lam_map_primitive) return lam_split_of_value(survey, node->output);
    if (!runtime->settings->fusion) return alone;
    if (op == &lam_contract_primitive) return split_contraction(survey, runtime, node);
    if (op == &lam_gather_primitive) return split_gather(survey, node);
    if (op == &lam_assemble_primitive) return split_assembly(survey, node);
    return op == &lam_loop_primitive ? split_loop(target, survey, node) : alone;
}

static lam_survey *split_nodes(const lam_target *target, lam_graph *g, const bool *needed,
                               int32_t n_carried)
{
    lam_survey *survey = lam_graph_take(g, 1, sizeof *survey);
    if (!survey) return NULL;
    *survey = (lam_survey){g,
                           needed,
                           lam_classify_axes(g, needed, n_carried),
                           lam_graph_take(g, g->n_nodes, sizeof *survey->splits),
                           lam_count_checks(g),
                           NULL};
    for (int32_t n = 0, paced = 0; n < g->n_nodes && g->status == LAM_OK; n++) {
        if (!lam_is_needed(needed, &g->nodes[n])) continue;
        const lam_device_kind device = lam_device_of(target, g, g->nodes[n].output);
        if (n >= paced && g->nodes[n].op == &lam_matrix_primitive)
            paced = set_pace(survey, target->runtimes[device], n);
        survey->splits[n] = split_node(target, survey, target->runtimes[device], n);
        survey->splits[n].device = device;
    }
    return g->status == LAM_OK ? survey : NULL;
}

/* The node that does the work behind a value, or -1. */
static int32_t maker_of(const lam_survey *survey, lam_value value)
{
    while (value != LAM_NO_VALUE && survey->g->values[value].node >= 0) {
        const int32_t n = survey->g->values[value].node;
        if (survey->splits[n].fit != LAM_NO_WORK) return n;
        value = survey->g->nodes[n].n_inputs ? survey->g->nodes[n].inputs[0] : LAM_NO_VALUE;
    }
    return -1;
}

static bool has_steps_of_its_own(const lam_rules *op)
{
    return op == &lam_contract_primitive || op == &lam_gather_primitive ||
           op == &lam_assemble_primitive;
}

/* A product, a gather or an assembly is better as a step of its own, unless it is next to other
 * work on its batch. On a short batch, a chain of mere products would not repay a kernel.
 */
static void leave_loners_alone(const lam_survey *survey, bool *has_company)
{
    enum { LONG_BATCH = 256 };
    const lam_graph *g = survey->g;
    for (int sweep = 0; sweep < 2; sweep++) {
        for (int32_t step = 0; step < g->n_nodes; step++) {
            const int32_t n = sweep ? g->n_nodes - 1 - step : step;
            const lam_split *own = &survey->splits[n];
            for (size_t i = 0; i < g->nodes[n].n_inputs && own->fit == LAM_IN_LANES; i++) {
                const int32_t m = maker_of(survey, g->nodes[n].inputs[i]);
                const lam_split *other = m < 0 ? &alone : &survey->splits[m];
                if (other->fit == LAM_IN_LANES && !own->singly && !other->singly &&
                    !other->sums_batch && same_batch(own, other) &&
                    (has_company[n] || has_company[m] ||
                     g->nodes[n].op != &lam_contract_primitive ||
                     g->nodes[m].op != &lam_contract_primitive ||
                     lam_type_elements(&own->batch) >= LONG_BATCH))
                    has_company[n] = has_company[m] = true;
            }
        }
    }
    for (int32_t n = 0; n < g->n_nodes; n++)
        if (!has_company[n] && has_steps_of_its_own(g->nodes[n].op) &&
            survey->splits[n].fit == LAM_IN_LANES)
            survey->splits[n].fit = LAM_ALONE;
}

/* How a node with no batch is read. */
typedef struct readers {
    const lam_split *first;
    bool lead_to_batch; /* some, in the end */
    bool come_first;    /* one of them leads to a batch, and is no part of its region */
} readers;

/* A map of shared values, such as exp(log_scale), joins the region of its first reader. */
static void adopt_shared_maps(const lam_survey *survey, readers *of_node)
{
    const lam_graph *g = survey->g;
    for (int32_t n = g->n_nodes - 1; n >= 0; n--) {
        lam_split *split = &survey->splits[n];
        const readers own = of_node[n];
        if (split->fit == LAM_NO_WORK) continue;
        const bool adopts = g->nodes[n].op == &lam_map_primitive &&
                            lam_split_of_value(survey, g->nodes[n].output).batch.rank == 0 &&
                            own.first && !own.come_first && own.first->fit == LAM_IN_LANES &&
                            !own.first->singly && own.first->device == split->device &&
                            lam_type_elements(&own.first->batch) > 0 &&
                            lam_type_elements(g->nodes[n].attrs) > 0;
        if (adopts) lam_adopt_batch(split, &own.first->batch);

        const bool has_batch = split->fit == LAM_IN_LANES && split->batch.rank > 0;
        for (size_t i = 0; i < g->nodes[n].n_inputs; i++) {
            const int32_t maker = maker_of(survey, g->nodes[n].inputs[i]);
            if (maker < 0) continue;
            readers *its = &of_node[maker];
            its->come_first |=
                has_batch ? its->first && its->first->batch.rank && !same_batch(its->first, split)
                          : own.lead_to_batch;
            its->lead_to_batch |= has_batch || own.lead_to_batch;
            its->first = split;
        }
    }
}

const lam_survey *lam_survey_graph(const lam_target *target, lam_graph *g, bool *needed)
{
    mark_needed(g, g, needed);
    const lam_survey *survey = split_nodes(target, g, needed, 0);
    bool *has_company = lam_graph_take(g, g->n_nodes, sizeof *has_company);
    readers *of_node = lam_graph_take(g, g->n_nodes, sizeof *of_node);
    if (g->status != LAM_OK) return NULL;
    leave_loners_alone(survey, has_company);
    if (target->runtimes[target->home]->settings->fusion) adopt_shared_maps(survey, of_node);
    return survey;
}
