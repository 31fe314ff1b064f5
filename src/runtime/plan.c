/* From a schedule to a plan: kernels for its tasks, and memory for its buffers. */
#include "runtime/plan.h"

#include <string.h>

#include "kernel_ir/known.h"

typedef struct transfer_kernel {
    lam_kernel base;
    size_t bytes;
} transfer_kernel;

static lam_status run_transfer(const lam_kernel *base, lam_runtime *gpu, const lam_launch *launch)
{
    return gpu->api->transfer(gpu, launch->operands[LAM_A], launch->operands[LAM_C],
                              ((const transfer_kernel *)base)->bytes);
}

static lam_status prepare_transfer(lam_arena *arena, const lam_type *type,
                                   const lam_kernel **prepared)
{
    const transfer_kernel kernel = {{"transfer", 0, run_transfer, NULL},
                                    lam_type_elements(type) * lam_facts(type->dtype)->size};
    *prepared = lam_arena_copy(arena, &kernel, 1, sizeof kernel);
    return *prepared ? LAM_OK : LAM_ERR_NOMEM;
}

/* Where a task's operand starts in a constant, if it does so in every launch. */
static const void *constant_of(const lam_schedule *s, const lam_task *task, int32_t operand)
{
    const int32_t buffer = task->buffers[operand];
    if (buffer < s->n_external || (task->chunks.strides && task->chunks.strides[operand]))
        return NULL;
    const char *constant = s->temporaries[buffer - s->n_external].constant;
    return constant ? constant + task->offsets[operand] : NULL;
}

static lam_status prepare_region(const lam_schedule *s, const lam_task *task, lam_step *step)
{
    lam_known known = {0};
    for (int32_t i = 0; i < task->n_scalars; i++)
        known.scalars[i] = task->scalars[i].argument ? NAN : task->scalars[i].value;
    for (int32_t i = 0; i < task->n_operands; i++) known.operands[i] = constant_of(s, task, i);
    lam_region region = *task->region;
    region.known = &known;
    lam_runtime *runtime = s->target->runtimes[task->device];
    lam_arena scratch = {.ctx = runtime->ctx};
    lam_status status = LAM_ERR_NOMEM;
    if (!runtime->traits->compiles_regions || lam_unroll_region(&scratch, &region, &known.unrolled))
        status =
            runtime->backend->prepare_region(runtime, s->target->arena, &region, &step->kernel);
    lam_arena_free(&scratch);
    return status;
}

static lam_status prepare_kernel(const lam_schedule *s, const lam_task *task, lam_step *step)
{
    const lam_target *target = s->target;
    lam_runtime *runtime = target->runtimes[task->device];
    const lam_backend *backend = runtime->backend;
    lam_arena *arena = target->arena;
    switch (task->kind) {
    case LAM_TASK_COPY: return backend->prepare_copy(runtime, arena, task->copy, &step->kernel);
    case LAM_TASK_REGION: return prepare_region(s, task, step);
    case LAM_TASK_GATHER:
        return backend->prepare_gather(runtime, arena, task->gather, &step->kernel);
    case LAM_TASK_TRANSFER: return prepare_transfer(arena, &task->crossing->type, &step->kernel);
    case LAM_TASK_LOOP: return lam_prepare_loop(arena, task, step);
    case LAM_TASK_PRINT: return lam_prepare_print(arena, task, step);
    default: return backend->prepare_contraction(runtime, arena, task->contraction, &step->kernel);
    }
}

/* The chunks of a convolution do the same work on other memory, so they share their kernels. Gives
 * that of a recent task like this one, or NULL. `step` is the task's own, in the plan's array. */
static const lam_kernel *kernel_of_twin(int32_t index, const lam_task *task, const lam_step *step)
{
    enum { RECENT = 16 };
    if (task->kind != LAM_TASK_COPY && task->kind != LAM_TASK_CONTRACTION) return NULL;
    const size_t size = task->kind == LAM_TASK_COPY ? sizeof(lam_copy) : sizeof(lam_contraction);
    for (int32_t back = 1; back <= lam_min(index, RECENT); back++)
        if (task[-back].kind == task->kind && task[-back].device == task->device &&
            memcmp(task[-back].description, task->description, size) == 0)
            return step[-back].kernel;
    return NULL;
}

/* `number` is the task's in an explanation. */
static lam_status prepare_step(const lam_schedule *s, int32_t index, int32_t number,
                               const lam_task *task, lam_step *step)
{
    const lam_target *target = s->target;
    lam_arena *arena = target->arena;
    *step = (lam_step){
        .device = task->device,
        .n_operands = task->n_operands,
        .n_scalars = task->n_scalars,
        .buffers = lam_arena_copy(arena, task->buffers, task->n_operands, sizeof *step->buffers),
        .offsets = lam_arena_copy(arena, task->offsets, task->n_operands, sizeof *step->offsets),
        .scalars = lam_arena_copy(arena, task->scalars, task->n_scalars, sizeof *step->scalars),
        .checked_before = task->checked_before,
        .chunks = task->chunks,
    };
    if (task->chunks.strides &&
        !(step->chunks.strides =
              lam_arena_copy(arena, task->chunks.strides, task->n_operands, sizeof(int64_t))))
        return LAM_ERR_NOMEM;
    if (!step->buffers || !step->offsets || !step->scalars) return LAM_ERR_NOMEM;

    /* A loop is explained ahead of the steps of its body. */
    if (task->kind == LAM_TASK_LOOP) lam_explain_task(target, number, task, NULL);
    step->kernel = kernel_of_twin(index, task, step);
    lam_status status = step->kernel ? LAM_OK : prepare_kernel(s, task, step);
    if (task->kind != LAM_TASK_LOOP && status == LAM_OK)
        lam_explain_task(target, number, task, step->kernel);
    return status;
}

static lam_status place_constant(const lam_target *target, const lam_temporary *constant,
                                 lam_buffer *buffer)
{
    buffer->constant = (void *)constant->constant;
    if (constant->device == LAM_CPU || constant->bytes == 0) return LAM_OK;

    lam_runtime *gpu = target->runtimes[constant->device];
    lam_holding *holding = lam_arena_take(target->arena, 1, sizeof *holding);
    if (!holding) return LAM_ERR_NOMEM;
    lam_status status = gpu->api->allocate_constant(gpu, constant->bytes, &buffer->constant);
    if (status != LAM_OK) return status;
    *holding = (lam_holding){*target->holdings, gpu, buffer->constant};
    *target->holdings = holding;
    return gpu->api->transfer(gpu, constant->constant, buffer->constant, constant->bytes);
}

lam_status lam_lend_holdings(const lam_holding *holdings)
{
    lam_status status = LAM_OK;
    for (const lam_holding *held = holdings;
         held && held->runtime->is_capturing && status == LAM_OK; held = held->next)
        status = held->runtime->api->lend_to_graph(held->runtime, held->memory);
    return status;
}

void lam_release_holdings(lam_holding *holdings)
{
    for (lam_holding *held = holdings; held; held = held->next)
        held->runtime->api->release_constant(held->runtime, held->memory);
}

lam_status lam_plan_prepare(lam_schedule *s, lam_plan *plan)
{
    const lam_target *target = s->target;
    lam_graph *g = s->g;
    lam_step *steps = lam_arena_take(target->arena, s->n_tasks, sizeof *steps);
    lam_buffer *buffers = lam_arena_take(target->arena, s->n_temporaries, sizeof *buffers);
    if (!steps || !buffers) return LAM_ERR_NOMEM;
    *plan = (lam_plan){.steps = steps,
                       .n_steps = s->n_tasks,
                       .n_external = s->n_external,
                       .temporaries = buffers,
                       .n_checked = s->analysis->positions[g->n_nodes],
                       .checks = target->depth ? NULL : lam_list_checks(g, target->arena)};
    for (lam_device_kind device = 0; device < LAM_DEVICE_KINDS; device++) {
        const size_t bytes =
            target->runtimes[device] ? lam_place_temporaries(s, device, buffers) : 0;
        plan->scratch[device] = (lam_scratch_plan){bytes > 0, bytes, bytes};
    }
    for (int32_t i = 0; i < s->n_temporaries && g->status == LAM_OK; i++)
        if (s->temporaries[i].constant && s->temporaries[i].is_used)
            lam_graph_ok(g, place_constant(target, &s->temporaries[i], &buffers[i]));

    for (int32_t t = 0, number = 0; t < s->n_tasks && g->status == LAM_OK; t++) {
        number += !s->tasks[t].leads_chunks;
        if (!lam_graph_ok(g, prepare_step(s, t, number, &s->tasks[t], &steps[t]))) break;
        lam_scratch_plan *scratch = &plan->scratch[steps[t].device];
        scratch->is_used = true;
        scratch->bytes =
            lam_max((int64_t)scratch->bytes,
                    (int64_t)(scratch->kernel_offset + steps[t].kernel->scratch_bytes));
    }
    if (g->status == LAM_OK) lam_explain_memory(s, plan->scratch);
    return g->status;
}

lam_status lam_plan_create(const lam_target *target, lam_graph *g, const lam_signature *signature,
                           lam_plan *plan)
{
    lam_schedule *s = lam_schedule_graph(target, g, signature);
    return s ? lam_plan_prepare(s, plan) : g->status;
}
