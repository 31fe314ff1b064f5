/* Tasks for the primitives that only move elements. */
#include "ops/debug.h"
#include "schedule/tasks/tasks.h"

void lam_schedule_copy(lam_schedule *s, const lam_type *type, const lam_place *from,
                       const lam_place *to, lam_dtype dtype)
{
    if (s->g->status != LAM_OK || lam_type_elements(type) == 0 || lam_same_place(s, type, from, to))
        return;
    lam_task *task = lam_schedule_add(s, LAM_TASK_COPY, LAM_SIDES);
    if (!task) return;

    lam_copy *copy = task->copy;
    *copy = (lam_copy){.from = type->dtype, .to = dtype, .axes.count = type->rank};
    for (int axis = 0; axis < type->rank; axis++)
        copy->axes.axis[axis] = (lam_axis){
            type->shape[axis], {[LAM_A] = from->strides[axis], [LAM_C] = to->strides[axis]}};
    lam_axes_sort(&copy->axes, LAM_C);
    lam_axes_merge(&copy->axes);
    lam_bind_sides(task, (const lam_place *[]){from, NULL, to});
}

static bool is_dense(const lam_place *place, const lam_type *type)
{
    return lam_is_row_major(type->rank, type->shape, place->strides);
}

/* A place that has the value in row-major order, and in that dtype: its own, or a copy's. */
static lam_place dense_place(lam_schedule *s, lam_value value, lam_dtype dtype)
{
    const lam_type *type = lam_value_type(s->g, value), wanted = lam_tidy_type(type, dtype);
    if (type->dtype == dtype && is_dense(&s->places[value], type)) return s->places[value];
    const lam_place copy = lam_place_temporary(s, &wanted);
    lam_schedule_copy(s, type, &s->places[value], &copy, dtype);
    return copy;
}

/* For a task that can only write in row-major order. lam_deliver follows that task. */
static lam_place dense_result(lam_schedule *s, lam_value value)
{
    const lam_type *type = lam_value_type(s->g, value);
    const lam_place *claimed = &s->places[value];
    return claimed->buffer != LAM_NONE && is_dense(claimed, type) ? *claimed
                                                                  : lam_place_temporary(s, type);
}

void lam_deliver(lam_schedule *s, lam_value value, const lam_place *place)
{
    const lam_type *type = lam_value_type(s->g, value);
    if (s->places[value].buffer == LAM_NONE)
        s->places[value] = *place;
    else
        lam_schedule_copy(s, type, place, &s->places[value], type->dtype);
}

void lam_schedule_convert(lam_schedule *s, const lam_node *node)
{
    const lam_value x = node->inputs[0];
    lam_schedule_copy(s, lam_value_type(s->g, x), &s->places[x], lam_place_result(s, node->output),
                      lam_value_type(s->g, node->output)->dtype);
}

void lam_schedule_assemble(lam_schedule *s, const lam_node *node)
{
    const lam_assemble_attrs *attrs = node->attrs;
    const lam_place *whole = lam_place_result(s, node->output);
    for (size_t i = 0; i < node->n_inputs; i++) {
        const lam_place part = lam_place_within(whole, &attrs->result, &attrs->views[i]);
        lam_schedule_copy(s, lam_value_type(s->g, node->inputs[i]), &s->places[node->inputs[i]],
                          &part, attrs->result.dtype);
    }
}

void lam_schedule_constant(lam_schedule *s, const lam_node *node)
{
    const lam_constant_attrs *attrs = node->attrs;
    const lam_place place = lam_place_temporary(s, &attrs->result);
    if (s->g->status != LAM_OK) return;
    s->temporaries[s->n_temporaries - 1].constant = attrs->data;
    lam_deliver(s, node->output, &place);
}

static int64_t elements_between(const lam_type *type, int64_t begin, int64_t end)
{
    int64_t elements = 1;
    for (int64_t axis = begin; axis < end; axis++) elements *= type->shape[axis];
    return elements;
}

static lam_rows rows_of(const lam_type *table, const lam_type *indices, lam_indexing at)
{
    const int past_indices = at.axis + 1 + at.after;
    return (lam_rows){
        .outer = elements_between(table, 0, at.axis),
        .extent = table->shape[at.axis],
        .count = elements_between(indices, at.before, indices->rank - at.after),
        .abreast = elements_between(table, at.axis + 1, past_indices),
        .width = elements_between(table, past_indices, table->rank),
        .matched = elements_between(indices, 0, at.before),
        .index_size = lam_facts(indices->dtype)->size,
    };
}

/* `from` is a gather's table, or a scatter's values. */
static void add_gather(lam_schedule *s, const lam_node *node, lam_gather gather, lam_value from,
                       const lam_place *to)
{
    const lam_value indices = node->inputs[1];
    const lam_place a = dense_place(s, from, lam_value_type(s->g, from)->dtype),
                    b = dense_place(s, indices, lam_value_type(s->g, indices)->dtype);
    lam_task *task = lam_schedule_add(s, LAM_TASK_GATHER, LAM_SIDES);
    if (!task) return;
    gather.checks = lam_node_checks(node);
    *task->gather = gather;
    lam_bind_sides(task, (const lam_place *[]){&a, &b, to});
    task->checked_before = lam_position_of(s, node);
}

void lam_schedule_gather(lam_schedule *s, const lam_node *node)
{
    const lam_gather_attrs *attrs = node->attrs;
    const lam_type *table = lam_value_type(s->g, node->inputs[0]);
    const lam_gather gather = {rows_of(table, lam_value_type(s->g, node->inputs[1]), attrs->at),
                               .from = table->dtype, .to = table->dtype};
    const lam_place to = dense_result(s, node->output);
    if (lam_type_elements(&attrs->result) > 0) add_gather(s, node, gather, node->inputs[0], &to);
    lam_deliver(s, node->output, &to);
}

/* The table is copied to the result, and updated there. A complex entry is two real ones. */
void lam_schedule_scatter(lam_schedule *s, const lam_node *node)
{
    const lam_gather_attrs *attrs = node->attrs;
    const lam_type *type = &attrs->result;
    const lam_value table = node->inputs[0], values = node->inputs[2];
    lam_gather scatter = {rows_of(type, lam_value_type(s->g, node->inputs[1]), attrs->at),
                          .from = lam_real_dtype(lam_value_type(s->g, values)->dtype),
                          .to = lam_real_dtype(type->dtype),
                          .update = attrs->update,
                          .scatters = true,
                          .keeps_table = table != LAM_NO_VALUE};
    if (lam_is_complex(type->dtype)) scatter.rows.width *= 2;
    const lam_place to = dense_result(s, node->output);
    if (scatter.keeps_table) lam_schedule_copy(s, type, &s->places[table], &to, type->dtype);
    add_gather(s, node, scatter, values, &to);
    lam_deliver(s, node->output, &to);
}

/* Each side makes its own dense copy if it needs one, and the GPU's back end moves the bytes. */
void lam_schedule_transfer(lam_schedule *s, const lam_node *node)
{
    const lam_type *type = node->attrs;
    const lam_runtime *destination = s->runtime;
    s->runtime = s->target->runtimes[destination->device.kind == LAM_CPU ? LAM_CUDA : LAM_CPU];
    const lam_place from = dense_place(s, node->inputs[0], type->dtype);
    s->runtime = destination;
    const lam_place to = dense_result(s, node->output);
    lam_task *task =
        lam_type_elements(type) ? lam_schedule_add(s, LAM_TASK_TRANSFER, LAM_SIDES) : NULL;
    if (task) {
        task->device = LAM_CUDA;
        *task->crossing = (lam_crossing){*type, destination->device.kind};
        lam_bind_sides(task, (const lam_place *[]){&from, NULL, &to});
    }
    lam_deliver(s, node->output, &to);
}

void lam_schedule_print(lam_schedule *s, const lam_node *node)
{
    const lam_print_attrs *attrs = node->attrs;
    lam_type *types = lam_graph_take(s->g, node->n_inputs, sizeof *types);
    lam_place *places = lam_graph_take(s->g, node->n_inputs, sizeof *places);
    for (size_t i = 0; i < node->n_inputs && s->g->status == LAM_OK; i++) {
        types[i] = *lam_value_type(s->g, node->inputs[i]);
        places[i] = dense_place(s, node->inputs[i], types[i].dtype);
    }
    lam_task *task = lam_schedule_add(s, LAM_TASK_PRINT, (int32_t)node->n_inputs);
    if (!task) return;
    *task->printout = (lam_printout){attrs->format, types, (int)attrs->n_mapped, attrs->is_guarded};
    task->n_operands = (int32_t)node->n_inputs;
    for (int32_t i = 0; i < task->n_operands; i++)
        task->buffers[i] = places[i].buffer, task->offsets[i] = places[i].offset;
}
