/* Turns each needed node into tasks, in the graph's order. */
#include "plan/schedule.h"

#include "contract/fold.h"
#include "ops/matrix_nodes.h"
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

static void bind_sides(lam_task *task, const lam_place *const places[LAM_SIDES])
{
    task->n_operands = LAM_SIDES;
    for (int side = 0; side < LAM_SIDES; side++) {
        task->buffers[side] = places[side] ? places[side]->buffer : LAM_NONE;
        task->offsets[side] = places[side] ? places[side]->offset : 0;
    }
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
    bind_sides(task, (const lam_place *[]){from, NULL, to});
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
        s->places[node->output] =
            (lam_place){from->buffer, from->offset, {lam_axes_inner(&axes).stride[0]}};
        return;
    }

    lam_place to = *lam_place_result(s, node->output);
    int64_t step = to.strides[0];
    lam_row_major_strides(type->rank, type->shape, to.strides);
    for (int axis = 0; axis < type->rank; axis++) to.strides[axis] *= step;
    schedule_copy(s, node->inputs[0], &to, type->dtype);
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
    const lam_place *places[LAM_SIDES] = {0};
    for (int side = 0; side < LAM_SIDES; side++) {
        if (values[side] == LAM_NO_VALUE) continue;
        places[side] = &s->places[values[side]];
        tensors[side] =
            (lam_labelled){terms[side], lam_value_type(s->g, values[side]), places[side]->strides};
    }
    lam_contraction contraction = {
        .conjugate_a = attrs->conjugate_a,
        .alpha_is_zero = lam_scalar_is(attrs->alpha, 0),
        .reads_c = addend != LAM_NO_VALUE,
    };
    lam_fold(tensors, &contraction);
    if (lam_schedule_as_lanes(s, &contraction, places, attrs->alpha, attrs->beta)) return;

    lam_task *task = lam_schedule_add(s, LAM_TASK_CONTRACTION);
    if (!task) return;
    *task->contraction = contraction;
    bind_sides(task, places);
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
    {&lam_view_primitive, lam_place_view},
    {&lam_flatten_primitive, schedule_flatten},
    {&lam_convert_primitive, schedule_convert},
    {&lam_contract_primitive, schedule_contraction},
    {&lam_matrix_primitive, lam_schedule_matrix_node},
};

bool lam_is_needed(const lam_schedule *s, const lam_node *node)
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
        for (size_t i = 0; i < node->n_inputs && lam_is_needed(s, node); i++)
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
            if (schedulers[i].primitive == g->nodes[n].op && lam_is_needed(s, &g->nodes[n]))
                schedulers[i].schedule(s, &g->nodes[n]);

    for (int32_t output = 0; output < s->signature->n_outputs && g->status == LAM_OK; output++)
        schedule_output(s, output, in_place);
    if (g->status == LAM_OK) lam_finish_regions(s);
    return g->status;
}
