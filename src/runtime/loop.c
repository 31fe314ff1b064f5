/* Runs a loop that no region holds: the plan of its body, again and again. The carries go back and
 * forth between two sets of buffers. */
#include "ops/loop.h"
#include "runtime/plan.h"

typedef struct loop_kernel {
    lam_kernel base;
    lam_plan body;
    int32_t n_carried, n_inputs, n_operands;
    int64_t length;
    bool reverse;
    const int64_t *step_bytes;
} loop_kernel;

static lam_status run_loop(const lam_kernel *base, lam_runtime *runtime, const lam_launch *launch)
{
    const loop_kernel *loop = (const loop_kernel *)base;
    const int32_t n_carried = loop->n_carried;
    lam_frame frames[LAM_DEVICE_KINDS] = {0};
    frames[runtime->device.kind] = (lam_frame){runtime, launch->scratch, launch->first_failure};
    void *external[LAM_LOOP_MAX_OPERANDS];

    if (loop->body.n_steps == 0) return LAM_OK; /* its iterations could not even be interrupted */
    lam_status status = LAM_OK;
    for (int64_t iteration = 0; iteration < loop->length && status == LAM_OK; iteration++) {
        const int64_t t = loop->reverse ? loop->length - 1 - iteration : iteration;
        for (int32_t i = 0; i < n_carried; i++) {
            external[i] = launch->operands[iteration % 2 * n_carried + i];
            external[loop->n_inputs + i] = launch->operands[(1 - iteration % 2) * n_carried + i];
        }
        for (int32_t i = 2 * n_carried; i < loop->n_operands; i++) {
            char *start = launch->operands[i];
            external[i < n_carried + loop->n_inputs ? i - n_carried : i] =
                start ? start + t * loop->step_bytes[i] : NULL;
        }
        status = lam_run_steps(&loop->body, frames, external, NULL,
                               launch->checked_before + iteration * loop->body.n_checked);
    }
    return status;
}

lam_status lam_prepare_loop(lam_arena *arena, const lam_task *task, lam_step *step)
{
    const lam_loop *loop = task->loop;
    loop_kernel *kernel = lam_arena_take(arena, 1, sizeof *kernel);
    const int64_t *step_bytes =
        lam_arena_copy(arena, loop->step_bytes, task->n_operands, sizeof *step_bytes);
    if (!kernel || !step_bytes) return LAM_ERR_NOMEM;
    *kernel = (loop_kernel){.n_carried = loop->n_carried,
                            .n_inputs = loop->body->n_inputs,
                            .n_operands = task->n_operands,
                            .length = loop->length,
                            .reverse = loop->reverse,
                            .step_bytes = step_bytes};

    const lam_status status = lam_plan_prepare(loop->schedule, &kernel->body);
    if (status != LAM_OK) return status;
    kernel->base = (lam_kernel){"loop", kernel->body.scratch[task->device].bytes, run_loop, NULL};
    step->kernel = &kernel->base;
    return LAM_OK;
}
