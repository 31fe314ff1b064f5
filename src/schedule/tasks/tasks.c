/* Appends tasks to a schedule. */
#include "schedule/tasks/tasks.h"

size_t lam_description_size(lam_task_kind kind)
{
    static const size_t sizes[] = {
        [LAM_TASK_COPY] = sizeof(lam_copy),
        [LAM_TASK_CONTRACTION] = sizeof(lam_contraction),
        [LAM_TASK_REGION] = sizeof(lam_region),
        [LAM_TASK_GATHER] = sizeof(lam_gather),
        [LAM_TASK_TRANSFER] = sizeof(lam_crossing),
        [LAM_TASK_LOOP] = sizeof(lam_loop),
        [LAM_TASK_PRINT] = sizeof(lam_printout),
    };
    return sizes[kind];
}

/* A region's arrays grow instead. */
lam_task *lam_schedule_add(lam_schedule *s, lam_task_kind kind, int32_t most_operands)
{
    lam_graph *g = s->g;
    lam_task task = {
        .kind = kind,
        .device = s->runtime->device.kind,
        .description = lam_graph_take(g, 1, lam_description_size(kind)),
        .buffers = lam_graph_take(g, most_operands, sizeof *task.buffers),
        .offsets = lam_graph_take(g, most_operands, sizeof *task.offsets),
        .scalars = lam_graph_take(g, 2, sizeof *task.scalars),
    };
    lam_task *tasks = lam_graph_grow(g, s->tasks, s->n_tasks, sizeof *tasks);
    if (!tasks) return NULL;
    s->tasks = tasks;
    if (lam_last_region(s) && kind != LAM_TASK_REGION) tasks[s->n_tasks - 1].ending = s->reason;
    tasks[s->n_tasks++] = task;
    lam_note_origin(s);
    return &tasks[s->n_tasks - 1];
}

void lam_note_origin(lam_schedule *s)
{
    lam_task *task = &s->tasks[s->n_tasks - 1];
    if (!s->target->explanation || !s->origin.op) return;
    lam_origin *origins = lam_graph_grow(s->g, task->origins, task->n_origins, sizeof *origins);
    if (!origins) return;
    task->origins = origins;
    origins[task->n_origins++] = s->origin;
}

int64_t lam_position_of(const lam_schedule *s, const lam_node *node)
{
    return s->analysis->positions[node - s->g->nodes];
}

void lam_bind_sides(lam_task *task, const lam_place *const places[LAM_SIDES])
{
    task->n_operands = LAM_SIDES;
    for (int side = 0; side < LAM_SIDES; side++) {
        task->buffers[side] = places[side] ? places[side]->buffer : LAM_NONE;
        task->offsets[side] = places[side] ? places[side]->offset : 0;
    }
}
