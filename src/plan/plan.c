#include "plan/plan.h"

#include "plan/schedule.h"

static lam_status prepare_step(lam_runtime *runtime, const lam_task *task, lam_arena *arena,
                               lam_step *step)
{
    *step = (lam_step){
        .n_operands = task->n_operands,
        .n_scalars = task->n_scalars,
        .buffers = lam_arena_copy(arena, task->buffers, task->n_operands, sizeof *step->buffers),
        .offsets = lam_arena_copy(arena, task->offsets, task->n_operands, sizeof *step->offsets),
        .scalars = lam_arena_copy(arena, task->scalars, task->n_scalars, sizeof *step->scalars),
    };
    if (!step->buffers || !step->offsets || !step->scalars) return LAM_ERR_NOMEM;

    const lam_backend *backend = runtime->backend;
    if (task->kind == LAM_TASK_COPY)
        return backend->prepare_copy(runtime, arena, task->copy, &step->kernel);
    if (task->kind == LAM_TASK_REGION)
        return backend->prepare_region(runtime, arena, task->region, &step->kernel);
    return backend->prepare_contraction(runtime, arena, task->contraction, &step->kernel);
}

lam_status lam_plan_create(lam_runtime *runtime, lam_graph *g, const lam_signature *signature,
                           lam_arena *arena, lam_plan *plan)
{
    lam_schedule s = {.g = g, .runtime = runtime, .signature = signature};
    if (g->status == LAM_OK && lam_schedule_build(&s, true) == LAM_OK && !lam_in_place_is_safe(&s))
        lam_schedule_build(&s, false);
    if (g->status != LAM_OK) return g->status;

    lam_step *steps = lam_arena_take(arena, s.n_tasks, sizeof *steps);
    int64_t *offsets = lam_arena_take(arena, s.n_temporaries, sizeof *offsets);
    if (!steps || !offsets) return LAM_ERR_NOMEM;
    int64_t temporary_bytes = lam_place_temporaries(&s, offsets), kernel_bytes = 0;

    for (int32_t t = 0; t < s.n_tasks && g->status == LAM_OK; t++)
        if (lam_graph_ok(g, prepare_step(runtime, &s.tasks[t], arena, &steps[t])))
            kernel_bytes = lam_max(kernel_bytes, (int64_t)steps[t].kernel->scratch_bytes);
    if (g->status != LAM_OK) return g->status;

    *plan = (lam_plan){
        .steps = steps,
        .n_steps = s.n_tasks,
        .n_external = s.n_external,
        .temporaries = offsets,
        .kernel_scratch_offset = temporary_bytes,
        .scratch_bytes = temporary_bytes + kernel_bytes,
    };
    return LAM_OK;
}

lam_status lam_plan_run(const lam_plan *plan, lam_runtime *runtime, void *const *external,
                        const double *scalars, uint64_t *failure)
{
    void *operands[LAM_REGION_MAX_OPERANDS], *memory = NULL;
    double values[LAM_REGION_MAX_SCALARS];
    lam_launch launch = {.operands = operands, .scalars = values};
    lam_status status = runtime->backend->begin_run(runtime, plan->scratch_bytes, &memory,
                                                    failure ? &launch.first_failure : NULL);
    if (status != LAM_OK) return status;
    char *scratch = memory;
    launch.scratch = scratch ? scratch + plan->kernel_scratch_offset : NULL;

    for (int32_t n = 0; n < plan->n_steps && status == LAM_OK; n++) {
        const lam_step *step = &plan->steps[n];
        for (int32_t i = 0; i < step->n_operands; i++) {
            int32_t buffer = step->buffers[i];
            char *start = NULL;
            if (buffer >= 0 && buffer < plan->n_external)
                start = external[buffer];
            else if (buffer >= 0 && scratch)
                start = scratch + plan->temporaries[buffer - plan->n_external];
            operands[i] = start ? start + step->offsets[i] : NULL;
        }
        for (int32_t i = 0; i < step->n_scalars; i++) {
            lam_scalar scalar = step->scalars[i];
            values[i] = scalar.argument ? scalars[scalar.argument - 1] : scalar.value;
        }
        status = step->kernel->run(step->kernel, runtime, &launch);
    }
    lam_status ending = runtime->backend->end_run(runtime, status == LAM_OK ? failure : NULL);
    return status != LAM_OK ? status : ending;
}
