/* Turns each needed node into tasks, in the graph's order. */
#include "plan/schedule.h"

#include <string.h>

#include "contract/fold.h"
#include "ops/primitives.h"

lam_task *lam_schedule_add(lam_schedule *s, lam_task_kind kind)
{
    lam_task *tasks = lam_arena_grow(&s->g->arena, s->tasks, s->n_tasks, sizeof *tasks);
    if (!lam_graph_ok(s->g, tasks ? LAM_OK : LAM_ERR_NOMEM)) return NULL;
    s->tasks = tasks;
    lam_task *task = &tasks[s->n_tasks];
    task->kind = kind;
    switch (kind) {
    case LAM_TASK_COPY: task->copy = lam_graph_take(s->g, 1, sizeof *task->copy); break;
    case LAM_TASK_CONTRACTION:
        task->contraction = lam_graph_take(s->g, 1, sizeof *task->contraction);
        break;
    case LAM_TASK_REGION: task->region = lam_graph_take(s->g, 1, sizeof *task->region); break;
    }
    if (s->g->status != LAM_OK) return NULL;
    s->n_tasks++;
    return task;
}

static void schedule_copy(lam_schedule *s, lam_value value, const lam_place *to, lam_dtype dtype)
{
    const lam_type *type = lam_value_type(s->g, value);
    const lam_place *from = &s->places[value];
    if (s->g->status != LAM_OK || lam_type_elements(type) == 0 || lam_same_place(s, type, from, to))
        return;
    lam_task *task = lam_schedule_add(s, LAM_TASK_COPY);
    if (!task) return;

    lam_copy *copy = task->copy;
    *copy = (lam_copy){.from = type->dtype, .to = dtype, .axes.count = type->rank};
    for (int axis = 0; axis < type->rank; axis++)
        copy->axes.axis[axis] = (lam_axis){
            type->shape[axis], {[LAM_A] = from->strides[axis], [LAM_C] = to->strides[axis]}};
    lam_axes_sort(&copy->axes, LAM_C);
    lam_axes_merge(&copy->axes);
    task->n_operands = LAM_SIDES;
    memcpy(task->buffers, (int32_t[]){from->buffer, LAM_NONE, to->buffer}, sizeof(int32_t[3]));
}

/* A view if the elements are evenly spaced, and else a copy. */
static void schedule_flatten(lam_schedule *s, const lam_node *node)
{
    const lam_type *type = lam_value_type(s->g, node->inputs[0]);
    const lam_place *from = &s->places[node->inputs[0]];
    lam_axes axes = {.count = type->rank};
    for (int axis = 0; axis < type->rank; axis++)
        axes.axis[axis] = (lam_axis){type->shape[axis], {from->strides[axis]}};
    lam_axes_merge(&axes);
    if (axes.count <= 1 && s->places[node->output].buffer == LAM_NONE) {
        s->places[node->output] = (lam_place){from->buffer, {lam_axes_inner(&axes).stride[0]}};
        return;
    }

    lam_place to = *lam_place_result(s, node->output);
    int64_t step = to.strides[0];
    lam_row_major_strides(type->rank, type->shape, to.strides);
    for (int axis = 0; axis < type->rank; axis++) to.strides[axis] *= step;
    schedule_copy(s, node->inputs[0], &to, type->dtype);
}

/* Lane work whose batch is all but the last `core_rank` axes of `type`. */
static lam_lane_work work_over(const lam_type *type, int core_rank, lam_opcode opcode)
{
    lam_lane_work work = {.instruction.opcode = opcode, .dtype = type->dtype};
    work.batch_rank = type->rank - core_rank;
    memcpy(work.batch_shape, type->shape, work.batch_rank * sizeof *type->shape);
    work.info.buffer = LAM_NONE;
    for (int arg = 0; arg < LAM_REGION_MAX_ARGS; arg++) work.args[arg].buffer = LAM_NONE;
    return work;
}

/* A core of rank 1 is a row, and one of rank 0 is 1 by 1. */
static lam_matrices matrices_of(lam_schedule *s, lam_value value, int batch_rank)
{
    const lam_type *type = lam_value_type(s->g, value);
    const lam_place *place = lam_place_result(s, value);
    lam_matrices matrices = {.buffer = place->buffer, .rows = 1, .cols = 1};
    memcpy(matrices.batch_strides, place->strides, batch_rank * sizeof *place->strides);
    if (type->rank > batch_rank) {
        matrices.cols = type->shape[type->rank - 1];
        matrices.col_stride = place->strides[type->rank - 1];
    }
    if (type->rank > batch_rank + 1) {
        matrices.rows = type->shape[batch_rank];
        matrices.row_stride = place->strides[batch_rank];
    }
    return matrices;
}

static void schedule_lane_node(lam_schedule *s, const lam_node *node, lam_lane_work *work)
{
    for (size_t i = 0; i < node->n_inputs; i++)
        work->args[i] = matrices_of(s, node->inputs[i], work->batch_rank);
    work->result = matrices_of(s, node->output, work->batch_rank);
    if (work->instruction.can_fail && s->needed[node->output + 1])
        work->info = matrices_of(s, node->output + 1, work->batch_rank);
    lam_fuse(s, work);
}

static void schedule_potrf(lam_schedule *s, const lam_node *node)
{
    lam_lane_work work = work_over(lam_value_type(s->g, node->output), 2, LAM_OP_POTRF);
    work.instruction.part = LAM_PART_LOWER;
    work.instruction.can_fail = true;
    schedule_lane_node(s, node, &work);
}

static void schedule_trsm(lam_schedule *s, const lam_node *node)
{
    const lam_trsm_attrs *attrs = node->attrs;
    lam_lane_work work = work_over(lam_value_type(s->g, node->output), 2, LAM_OP_TRSM);
    work.instruction.part = attrs->upper ? LAM_PART_UPPER : LAM_PART_LOWER;
    work.instruction.unit_diagonal = attrs->unit_diagonal;
    work.instruction.can_fail = !attrs->trusted;
    work.alpha = attrs->alpha;
    schedule_lane_node(s, node, &work);
}

static void schedule_sumlog(lam_schedule *s, const lam_node *node)
{
    lam_lane_work work = work_over(lam_value_type(s->g, node->output), 0, LAM_OP_SUMLOG);
    schedule_lane_node(s, node, &work);
}

static lam_matrices matrices_along(int32_t buffer, const lam_axes *batch, lam_axis rows,
                                   lam_axis cols, int side)
{
    lam_matrices matrices = {buffer, rows.extent, cols.extent, rows.stride[side], cols.stride[side],
                             {0}};
    for (int i = 0; i < batch->count; i++) matrices.batch_strides[i] = batch->axis[i].stride[side];
    return matrices;
}

/* Schedules a batch of small real products as lane work, if the back end is faster that way. */
static bool schedule_as_lanes(lam_schedule *s, const lam_contraction *c, const int32_t *buffers,
                              const lam_contract_attrs *attrs)
{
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
    lam_lane_work work = work_over(&batch_type, 0, LAM_OP_GEMM);
    work.alpha = attrs->alpha;
    work.beta = attrs->beta;
    work.args[0] = matrices_along(buffers[LAM_A], &batch, m, k, LAM_A);
    work.args[1] = matrices_along(buffers[LAM_B], &batch, k, n, LAM_B);
    work.result = matrices_along(buffers[LAM_C], &batch, m, n, LAM_C);
    if (c->reads_c) work.args[2] = work.result;
    lam_fuse(s, &work);
    return true;
}

static void schedule_contraction(lam_schedule *s, const lam_node *node)
{
    const lam_contract_attrs *attrs = node->attrs;
    const lam_value values[] = {node->inputs[0], node->inputs[1], node->output};
    const lam_term *terms[] = {&attrs->a, &attrs->b, &attrs->out};
    const lam_place *result = lam_place_result(s, node->output);
    lam_value addend = node->inputs[2];
    if (addend != LAM_NO_VALUE) schedule_copy(s, addend, result, attrs->result.dtype);
    if (s->g->status != LAM_OK || lam_type_elements(&attrs->result) == 0) return;

    lam_labelled tensors[LAM_SIDES] = {0};
    int32_t buffers[LAM_SIDES] = {LAM_NONE, LAM_NONE, LAM_NONE};
    for (int side = 0; side < LAM_SIDES; side++) {
        if (values[side] == LAM_NO_VALUE) continue;
        const lam_place *place = &s->places[values[side]];
        tensors[side] =
            (lam_labelled){terms[side], lam_value_type(s->g, values[side]), place->strides};
        buffers[side] = place->buffer;
    }
    lam_contraction contraction = {
        .conjugate_a = attrs->conjugate_a,
        .alpha_is_zero = lam_scalar_is(attrs->alpha, 0),
        .reads_c = addend != LAM_NO_VALUE,
    };
    lam_fold(tensors, &contraction);
    if (schedule_as_lanes(s, &contraction, buffers, attrs)) return;

    lam_task *task = lam_schedule_add(s, LAM_TASK_CONTRACTION);
    if (!task) return;
    *task->contraction = contraction;
    task->n_operands = LAM_SIDES;
    memcpy(task->buffers, buffers, sizeof buffers);
    task->n_scalars = 2;
    task->scalars[0] = attrs->alpha;
    task->scalars[1] = attrs->beta;
}

static void schedule_convert(lam_schedule *s, const lam_node *node)
{
    schedule_copy(s, node->inputs[0], lam_place_result(s, node->output),
                  lam_value_type(s->g, node->output)->dtype);
}

static const struct {
    const lam_rules *primitive;
    void (*schedule)(lam_schedule *s, const lam_node *node);
} schedulers[] = {
    {&lam_view_primitive, lam_place_view},      {&lam_flatten_primitive, schedule_flatten},
    {&lam_convert_primitive, schedule_convert}, {&lam_contract_primitive, schedule_contraction},
    {&lam_potrf_primitive, schedule_potrf},     {&lam_trsm_primitive, schedule_trsm},
    {&lam_sumlog_primitive, schedule_sumlog},
};

static bool is_needed(const lam_schedule *s, const lam_node *node)
{
    for (size_t i = 0; i < lam_result_count(node->op); i++)
        if (s->needed[node->output + i]) return true;
    return false;
}

static void mark_needed(lam_schedule *s)
{
    for (int32_t output = 0; output < s->signature->n_outputs; output++)
        s->needed[s->signature->outputs[output].value] = true;
    for (int32_t n = s->g->n_nodes - 1; n >= 0; n--) {
        const lam_node *node = &s->g->nodes[n];
        for (size_t i = 0; i < node->n_inputs && is_needed(s, node); i++)
            if (node->inputs[i] != LAM_NO_VALUE) s->needed[node->inputs[i]] = true;
    }
}

/* Copies a value to its output, unless it was computed there. */
static void schedule_output(lam_schedule *s, int32_t output, bool in_place)
{
    const lam_output_layout *layout = &s->signature->outputs[output];
    const lam_type *type = lam_value_type(s->g, layout->value);
    bool views_an_input = s->places[layout->value].buffer < s->g->n_inputs;
    if (views_an_input && (layout->overlaps || !in_place)) {
        lam_place staged = lam_place_temporary(s, type);
        schedule_copy(s, layout->value, &staged, type->dtype);
        s->places[layout->value] = staged;
    }
    lam_place place = lam_place_of_output(s, output);
    schedule_copy(s, layout->value, &place, layout->dtype);
}

lam_status lam_schedule_build(lam_schedule *s, bool in_place)
{
    lam_graph *g = s->g;
    *s = (lam_schedule){.g = g, .runtime = s->runtime, .signature = s->signature};
    s->n_external = g->n_inputs + s->signature->n_outputs;
    s->needed = lam_graph_take(s->g, g->n_values, sizeof *s->needed);
    s->places = lam_graph_take(s->g, g->n_values, sizeof *s->places);
    if (!s->needed || !s->places) return g->status;
    mark_needed(s);
    lam_place_externals(s, in_place);

    for (int32_t n = 0; n < g->n_nodes && g->status == LAM_OK; n++)
        for (size_t i = 0; i < LAM_COUNT(schedulers); i++)
            if (schedulers[i].primitive == g->nodes[n].op && is_needed(s, &g->nodes[n]))
                schedulers[i].schedule(s, &g->nodes[n]);

    for (int32_t output = 0; output < s->signature->n_outputs && g->status == LAM_OK; output++)
        schedule_output(s, output, in_place);
    if (g->status == LAM_OK) lam_finish_regions(s);
    return g->status;
}
