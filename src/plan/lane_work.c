/* Spells matrix nodes, maps and batches of tiny products, as work for regions. */
#include <string.h>

#include "ops/matrix_nodes.h"
#include "plan/schedule.h"

static lam_lane_work work_over(const lam_type *batch, lam_opcode opcode)
{
    lam_lane_work work = {.opcode = opcode, .dtype = batch->dtype, .batch_rank = batch->rank};
    memcpy(work.batch_shape, batch->shape, batch->rank * sizeof *batch->shape);
    work.codes.buffer = LAM_NONE;
    for (int i = 0; i < LAM_REGION_MAX_ARGS; i++) work.args[i].buffer = LAM_NONE;
    for (int i = 0; i < LAM_REGION_MAX_RESULTS; i++) work.results[i].buffer = LAM_NONE;
    return work;
}

/* A core of rank 1 is a row, and one of rank 0 is 1 by 1. */
static lam_matrices extents_of(const lam_type *type, int batch_rank)
{
    return (lam_matrices){
        .rows = type->rank > batch_rank + 1 ? type->shape[batch_rank] : 1,
        .cols = type->rank > batch_rank ? type->shape[type->rank - 1] : 1,
    };
}

static lam_matrices matrices_of(lam_schedule *s, lam_value value, int batch_rank)
{
    const lam_type *type = lam_value_type(s->g, value);
    const lam_place *place = lam_place_result(s, value);
    lam_matrices matrices = extents_of(type, batch_rank);
    matrices.buffer = place->buffer;
    matrices.offset = place->offset;
    memcpy(matrices.batch_strides, place->strides, batch_rank * sizeof *place->strides);
    if (type->rank > batch_rank) matrices.col_stride = place->strides[type->rank - 1];
    if (type->rank > batch_rank + 1) matrices.row_stride = place->strides[batch_rank];
    return matrices;
}

static lam_sizes sizes_of(const lam_schedule *s, const lam_node *node)
{
    const lam_matrix_attrs *attrs = node->attrs;
    lam_matrices result = extents_of(lam_value_type(s->g, node->output), attrs->batch.rank);
    lam_matrices arg = result;
    if (node->n_inputs) arg = extents_of(lam_value_type(s->g, node->inputs[0]), attrs->batch.rank);
    return lam_sizes_of(attrs->step.opcode, arg.rows, arg.cols, result.rows, result.cols);
}

/* Whether a node leaves a region over this batch unbroken. */
static bool continues_region(const lam_schedule *s, const lam_node *node, const lam_type *batch)
{
    if (node->op == &lam_view_primitive || !lam_is_needed(s, node)) return true;
    return node->op == &lam_matrix_primitive &&
           lam_same_shape(&((const lam_matrix_attrs *)node->attrs)->batch, batch);
}

/* A region has one pace, which its costliest node sets. */
static void set_pace(lam_schedule *s, const lam_node *first)
{
    const lam_type *batch = &((const lam_matrix_attrs *)first->attrs)->batch;
    const lam_node *node = first, *end = s->g->nodes + s->g->n_nodes;
    lam_opcode costliest = LAM_OP_LOAD;
    lam_sizes its_sizes = {0};
    for (; node < end && continues_region(s, node, batch); node++) {
        if (node->op != &lam_matrix_primitive || !lam_is_needed(s, node)) continue;
        lam_opcode opcode = ((const lam_matrix_attrs *)node->attrs)->step.opcode;
        lam_sizes sizes = sizes_of(s, node);
        if (lam_work_of(opcode, &sizes) < lam_work_of(costliest, &its_sizes)) continue;
        costliest = opcode;
        its_sizes = sizes;
    }
    s->paced_until = (int32_t)(node - s->g->nodes);
    s->goes_singly = s->runtime->backend->prefers_singly(
        s->runtime, batch->dtype, lam_type_elements(batch), (int)costliest, &its_sizes);
}

/* The orthogonal factorizations skip their vectors if nothing uses them. */
static bool needs_vectors(const lam_schedule *s, const lam_node *node, lam_opcode opcode)
{
    return s->needed[node->output] || (opcode == LAM_OP_SVD && s->needed[node->output + 2]);
}

void lam_schedule_matrix_node(lam_schedule *s, const lam_node *node)
{
    const lam_matrix_attrs *attrs = node->attrs;
    const lam_matrix_step *step = &attrs->step;
    lam_lane_work work = work_over(&attrs->batch, step->opcode);
    work.options = step->options;
    work.detail = step->detail;
    work.alpha = step->alpha;
    work.beta = step->beta;
    work.checks = lam_matrix_node_checks(node);
    if (!needs_vectors(s, node, step->opcode)) work.options &= ~LAM_DO_VECTORS;
    if (node >= s->g->nodes + s->paced_until) set_pace(s, node);
    work.singly = s->goes_singly;
    for (size_t i = 0; i < node->n_inputs; i++)
        work.args[i] = matrices_of(s, node->inputs[i], work.batch_rank);
    for (int i = 0; i < LAM_REGION_MAX_RESULTS && step->results[i].is_present; i++)
        work.results[i] = matrices_of(s, node->output + i, work.batch_rank);
    lam_value codes = node->output + LAM_REGION_MAX_RESULTS;
    if (s->needed[codes]) work.codes = matrices_of(s, codes, work.batch_rank);
    lam_fuse(s, &work);
}

/* How many of a map's axes are its batch. It follows the open region if it can. Otherwise a long
 * last axis makes it a region of scalars, and short ones make small matrices. */
static int batch_rank_for(const lam_schedule *s, const lam_type *type)
{
    enum { LONG_AXIS = 48, LARGEST_CORE = LONG_AXIS * LONG_AXIS };
    const lam_region *open = lam_open_region(s);
    if (open && !open->singly && open->dtype == type->dtype && open->batch_rank <= type->rank &&
        open->batch_rank >= type->rank - 2 &&
        memcmp(open->batch_shape, type->shape, open->batch_rank * sizeof *type->shape) == 0) {
        const lam_matrices core = extents_of(type, open->batch_rank);
        if (core.rows * core.cols <= LARGEST_CORE) return open->batch_rank;
    }
    int rank = type->rank;
    while (rank > lam_max(type->rank - 2, 1) && type->shape[rank - 1] < LONG_AXIS) rank--;
    return rank;
}

/* What an argument repeats along its core is loaded once. */
static lam_matrices map_argument(lam_schedule *s, lam_value value, int batch_rank)
{
    lam_matrices arg = {.buffer = LAM_NONE};
    arg.is_number = lam_is_number(s->g, value, &arg.number);
    if (arg.is_number) return arg;
    arg = matrices_of(s, value, batch_rank);
    if (arg.row_stride == 0) arg.rows = 1;
    if (arg.col_stride == 0) arg.cols = 1;
    return arg;
}

/* One element, which every index of the value leads to. */
static void schedule_number(lam_schedule *s, lam_value value, double number)
{
    const lam_type *type = lam_value_type(s->g, value), wanted = {.dtype = type->dtype};
    const lam_type real = {.dtype = lam_is_lane_dtype(type->dtype) ? type->dtype : LAM_FLOAT64};
    const lam_place made = lam_place_temporary(s, &real);
    lam_lane_work work = work_over(&real, LAM_OP_MAP);
    work.detail = LAM_FN_NUMBER;
    work.alpha.value = number;
    work.results[0] = (lam_matrices){.buffer = made.buffer, .rows = 1, .cols = 1};
    lam_fuse(s, &work);

    const lam_place place = real.dtype == type->dtype ? made : lam_place_temporary(s, &wanted);
    lam_schedule_copy(s, &real, &made, &place, type->dtype);
    lam_deliver(s, value, &place);
}

void lam_schedule_map(lam_schedule *s, const lam_node *node)
{
    const lam_map_attrs *attrs = node->attrs;
    if (lam_type_elements(&attrs->result) == 0) {
        lam_place_result(s, node->output);
        return;
    }
    if (attrs->function == LAM_FN_NUMBER) {
        schedule_number(s, node->output, attrs->number);
        return;
    }
    lam_type batch = attrs->result;
    batch.rank = attrs->function == LAM_FN_COLUMN ? 0 : batch_rank_for(s, &attrs->result);
    lam_lane_work work = work_over(&batch, LAM_OP_MAP);
    work.detail = (int)attrs->function;
    work.alpha = lam_one;
    for (size_t i = 0; i < node->n_inputs; i++)
        work.args[i] = map_argument(s, node->inputs[i], batch.rank);
    work.results[0] = matrices_of(s, node->output, batch.rank);
    lam_fuse(s, &work);
}

static lam_matrices matrices_along(const lam_place *place, const lam_axes *batch, lam_axis rows,
                                   lam_axis cols, int side)
{
    lam_matrices matrices = {.buffer = place->buffer,
                             .offset = place->offset,
                             .rows = rows.extent,
                             .cols = cols.extent,
                             .row_stride = rows.stride[side],
                             .col_stride = cols.stride[side]};
    for (int i = 0; i < batch->count; i++) matrices.batch_strides[i] = batch->axis[i].stride[side];
    return matrices;
}

bool lam_schedule_as_lanes(lam_schedule *s, const lam_contraction *contraction,
                           const lam_place *const places[LAM_SIDES], lam_scalar alpha,
                           lam_scalar beta)
{
    const lam_contraction *c = contraction;
    lam_dtype dtype = c->dtype[LAM_C];
    if ((dtype != LAM_FLOAT32 && dtype != LAM_FLOAT64) || c->dtype[LAM_A] != dtype ||
        c->dtype[LAM_B] != dtype || c->b_is_one || c->m.count > 1 || c->n.count > 1 ||
        c->k.count > 1 || c->batch.count >= LAM_MAX_RANK || lam_axes_size(&c->k) == 0)
        return false;

    const lam_runtime *runtime = s->runtime;
    lam_axes batch = c->batch;
    lam_axis m = lam_axes_inner(&c->m), n = lam_axes_inner(&c->n), k = lam_axes_inner(&c->k);
    int64_t count = lam_axes_size(&batch);
    if (!runtime->backend->prefers_region(runtime, dtype, count, m.extent, n.extent, k.extent)) {
        /* Many short rows times one tiny matrix are a batch too, though each row loads it anew.
         * That beats cuBLAS, but not the CPU's own tiles. */
        enum { TINY = 4 };
        if (runtime->device.kind == LAM_CPU ||
            lam_abs(m.stride[LAM_C]) < lam_abs(n.stride[LAM_C]) || n.extent > TINY ||
            k.extent > TINY ||
            !runtime->backend->prefers_region(runtime, dtype, count * m.extent, 1, n.extent,
                                              k.extent))
            return false;
        batch.axis[batch.count++] = m;
        m = (lam_axis){.extent = 1};
    }

    lam_type batch_type = {.dtype = dtype, .rank = batch.count};
    for (int i = 0; i < batch.count; i++) batch_type.shape[i] = batch.axis[i].extent;
    lam_lane_work work = work_over(&batch_type, LAM_OP_GEMM);
    work.alpha = alpha;
    work.beta = beta;
    work.args[0] = matrices_along(places[LAM_A], &batch, m, k, LAM_A);
    work.args[1] = matrices_along(places[LAM_B], &batch, k, n, LAM_B);
    work.results[0] = matrices_along(places[LAM_C], &batch, m, n, LAM_C);
    if (c->reads_c) {
        work.options = LAM_DO_ADD;
        work.args[2] = work.results[0];
    }
    lam_fuse(s, &work);
    return true;
}
