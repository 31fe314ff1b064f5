/* A contraction's batch, and what is left of it for one entry of that. */
#include "kernel_ir/region.h"
#include "schedule/analysis/analysis.h"

enum { IN_A = 1, IN_B = 2, IN_RESULT = 4 };

/* The last kept label that just this side has, or -1. */
static int last_only_in(const lam_labels *labels, const int *sides, int side)
{
    for (int i = labels->n_kept - 1; i >= 0; i--)
        if (sides[labels->kept[i]] == (side | IN_RESULT)) return labels->kept[i];
    return -1;
}

static void find_gemm(lam_labels *labels, const int *sides)
{
    labels->m = last_only_in(labels, sides, IN_A);
    labels->n = last_only_in(labels, sides, IN_B);
    labels->k = labels->n_summed ? labels->summed[0] : -1;
    labels->layer = -1;
    int n_layer_axes = 0;
    for (int i = 0; i < labels->n_kept; i++)
        if (labels->kept[i] != labels->m && labels->kept[i] != labels->n)
            labels->layer = labels->kept[i], n_layer_axes++;
    labels->is_gemm =
        n_layer_axes <= 1 && labels->n_summed <= 1 && (labels->m >= 0 || labels->n >= 0);
}

lam_labels lam_labels_of(const lam_graph *g, const lam_node *node, const lam_batching *batching)
{
    const lam_contract_attrs *attrs = node->attrs;
    const lam_value values[] = {node->inputs[0], node->inputs[1], node->output};
    const lam_term *terms[] = {&attrs->a, &attrs->b, &attrs->out};
    lam_labels labels = {0};
    int sides[LAM_CONTRACT_LABELS] = {0};
    for (int side = 0; side < LAM_SIDES; side++) {
        for (int axis = 0; values[side] != LAM_NO_VALUE && axis < terms[side]->rank; axis++) {
            const int64_t extent = lam_value_type(g, values[side])->shape[axis];
            if (extent == 1) continue;
            labels.extents[terms[side]->label[axis]] = extent;
            sides[terms[side]->label[axis]] |= 1 << side;
        }
    }
    for (int i = 0; i < batching->batch.rank; i++)
        if (batching->axes[i] >= 0) sides[batching->axes[i]] = 0;

    /* The result's labels are numbered first, in its order. */
    for (int label = 0; label < LAM_CONTRACT_LABELS; label++) {
        if (sides[label] & IN_RESULT)
            labels.kept[labels.n_kept++] = label;
        else if (sides[label])
            labels.summed[labels.n_summed++] = label;
    }
    if (values[LAM_B] != LAM_NO_VALUE && !lam_is_exact(attrs->result.dtype))
        find_gemm(&labels, sides);
    return labels;
}

/* The batching of one of a contraction's tensors, by its labels. */
static lam_batching batching_by_labels(const lam_analysis *analysis, lam_value value,
                                       const lam_term *term)
{
    lam_batching batching = lam_batching_of_value(analysis, value);
    for (int i = 0; i < batching.batch.rank; i++) batching.axes[i] = term->label[batching.axes[i]];
    return batching;
}

static bool has_batch_axis(const lam_analysis *analysis, lam_value value)
{
    for (int axis = 0; value != LAM_NO_VALUE && axis < lam_value_type(analysis->g, value)->rank;
         axis++)
        if (analysis->kinds[value][axis] == LAM_BATCH_AXIS) return true;
    return false;
}

/* How many of the batch's labels a factor has; or -1, if it has a batch axis that is not one. */
static int count_batch_labels(const lam_analysis *analysis, lam_value value, const lam_term *term,
                              const lam_batching *batching)
{
    int count = 0;
    for (int axis = 0; value != LAM_NO_VALUE && axis < term->rank; axis++) {
        bool is_in_batch = false;
        for (int i = 0; i < batching->batch.rank; i++)
            is_in_batch |= batching->axes[i] == term->label[axis];
        if (!is_in_batch && analysis->kinds[value][axis] == LAM_BATCH_AXIS) return -1;
        count += is_in_batch && lam_value_type(analysis->g, value)->shape[axis] > 1;
    }
    return count;
}

double lam_elements_along(const lam_labels *labels, const int *list, int count)
{
    double elements = 1;
    for (int i = 0; i < count; i++) elements *= list[i] < 0 ? 1 : (double)labels->extents[list[i]];
    return elements;
}

/* A product has as much room as its tensors' cores were given. */
static double room_for(const lam_analysis *analysis, const lam_node *node)
{
    const lam_value tensors[] = {node->inputs[0], node->inputs[1], node->output};
    double room = LAM_LARGEST_CORE;
    for (const lam_value *x = tensors; x < tensors + 3; x++) {
        if (*x == LAM_NO_VALUE) continue;
        const lam_batching own = lam_batching_of_value(analysis, *x);
        room = fmax(room, (double)lam_type_elements(lam_value_type(analysis->g, *x)) /
                              (double)lam_type_elements(&own.batch));
    }
    return room;
}

/* Whether the instructions of lane_products.c can compute it, on small enough cores. */
static bool can_be_lowered(const lam_labels *labels, const lam_batching *batching,
                           const lam_runtime *runtime, double room)
{
    const double kept = lam_elements_along(labels, labels->kept, labels->n_kept);
    const double summed = lam_elements_along(labels, labels->summed, labels->n_summed);
    if (kept > room) return false;
    if (batching->sums_batch && labels->n_summed == 0 && labels->n_kept <= LAM_CORE_AXES)
        return true;
    if (!labels->is_gemm)
        return labels->n_kept + lam_max(labels->n_summed, 1) <= LAM_CORE_AXES &&
               kept * summed <= room;
    const lam_sizes sizes = {(int64_t)lam_elements_along(labels, &labels->m, 1),
                             (int64_t)lam_elements_along(labels, &labels->n, 1), (int64_t)summed};
    const double side = lam_side_of(&sizes);
    /* Leaving the region has its own cost, so it is enough that one thread's tiles would be full.
     */
    const int64_t batch =
        lam_min(lam_type_elements(&batching->batch), INT32_MAX) * runtime->settings->threads;
    return lam_elements_along(labels, &labels->layer, 1) * round(side * side) <= room &&
           !runtime->backend->prefers_library(runtime, batching->batch.dtype,
                                              batching->batch.rank ? batch : 1, LAM_OP_GEMM,
                                              &sizes);
}

/* Where each entry of the batch is just a row of one large product, a lane uses each number that it
 * loads only once. Past a small matrix, the blocks of a contraction more than repay a step. */
static bool is_wide_and_flat(const lam_labels *labels)
{
    if (!labels->is_gemm || (labels->m >= 0 && labels->n >= 0 && labels->k >= 0)) return false;
    return lam_elements_along(labels, (int[]){labels->m, labels->n, labels->k}, 3) >
           LAM_WIDEST_FLAT;
}

/* A region's sums over the batch are real, and so would round. */
static bool is_plain_integer_sum(const lam_node *node, const lam_batching *batching)
{
    const lam_contract_attrs *attrs = node->attrs;
    return lam_is_integer(attrs->result.dtype) && !batching->sums_batch &&
           lam_scalar_is(attrs->alpha, 1) && node->inputs[2] == LAM_NO_VALUE;
}

lam_batching lam_batching_of_contraction(const lam_analysis *analysis, const lam_runtime *runtime,
                                         const lam_node *node)
{
    const lam_graph *g = analysis->g;
    const lam_contract_attrs *attrs = node->attrs;
    for (int i = 0; i < 3; i++) {
        if (node->inputs[i] == LAM_NO_VALUE) continue;
        const lam_reason misfit = lam_misfit_of(g, node->inputs[i], analysis->dtypes[node->output]);
        if (misfit) return lam_alone(misfit);
    }

    lam_batching batching = batching_by_labels(analysis, node->output, &attrs->out);
    for (int side = LAM_A; side <= LAM_B && !has_batch_axis(analysis, node->output); side++) {
        if (!has_batch_axis(analysis, node->inputs[side])) continue;
        const lam_batching own =
            batching_by_labels(analysis, node->inputs[side], side ? &attrs->b : &attrs->a);
        if (batching.sums_batch && own.batch.rank <= batching.batch.rank) continue;
        batching = own;
        batching.batch.dtype = analysis->dtypes[node->output];
        batching.sums_batch = true;
    }
    if (lam_is_exact(attrs->result.dtype) && !is_plain_integer_sum(node, &batching))
        return lam_alone(LAM_EXACT_SUM);
    for (int i = 0; i < batching.batch.rank; i++) {
        if (batching.sums_batch && lam_term_find(&attrs->out, batching.axes[i]) >= 0)
            return lam_alone(LAM_PARTIAL_SUM);
        for (int j = 0; j < i; j++)
            if (batching.axes[i] == batching.axes[j]) return lam_alone(LAM_LONG_AXES_MEET);
    }
    const lam_labels labels = lam_labels_of(g, node, &batching);
    const int in_a = count_batch_labels(analysis, node->inputs[0], &attrs->a, &batching);
    const int in_b = count_batch_labels(analysis, node->inputs[1], &attrs->b, &batching);
    if (in_a < 0 || in_b < 0) return lam_alone(LAM_PARTIAL_SUM);
    /* Two long axes that only meet in the result make one large product, not many small ones. */
    if (lam_max(in_a, in_b) < batching.batch.rank && lam_min(in_a, in_b) > 0)
        return lam_alone(LAM_LONG_AXES_MEET);
    const bool is_one_product =
        batching.sums_batch || (batching.batch.rank > 0 && lam_min(in_a, in_b) == 0);
    batching.is_flat = is_one_product && is_wide_and_flat(&labels);
    return can_be_lowered(&labels, &batching, runtime, room_for(analysis, node))
               ? batching
               : lam_alone(LAM_LARGE_PRODUCT);
}

static bool is_product_beside(const lam_analysis *analysis, int32_t n, const lam_batching *other)
{
    const lam_batching *batching = &analysis->batchings[n];
    return batching->fit == LAM_IN_LANES && analysis->g->nodes[n].op == &lam_contract_primitive &&
           batching->device == other->device && lam_same_batch(batching, other);
}

/* Decides for all the flat products that could share a region with that one, which is the first. */
static void weigh_flat_products(const lam_analysis *analysis, int32_t first)
{
    enum { OUTWEIGHS = 4 };
    const lam_graph *g = analysis->g;
    const lam_batching own = analysis->batchings[first];
    double flat = 0, other = 0; /* multiply-adds */
    for (int32_t n = 0; n < g->n_nodes; n++) {
        if (!is_product_beside(analysis, n, &own)) continue;
        const lam_labels labels = lam_labels_of(g, &g->nodes[n], &analysis->batchings[n]);
        *(analysis->batchings[n].is_flat ? &flat : &other) += lam_multiply_adds(&labels);
    }
    for (int32_t n = first; n < g->n_nodes; n++) {
        lam_batching *batching = &analysis->batchings[n];
        if (!batching->is_flat || !is_product_beside(analysis, n, &own)) continue;
        batching->is_flat = false;
        if (OUTWEIGHS * flat > other)
            *batching =
                (lam_batching){.fit = LAM_ALONE, .device = own.device, .reason = LAM_FLAT_PRODUCT};
    }
}

void lam_leave_flat_products(const lam_analysis *analysis)
{
    for (int32_t n = 0; n < analysis->g->n_nodes; n++)
        if (analysis->batchings[n].is_flat) weigh_flat_products(analysis, n);
}
