/* Runs a loop that no region holds: the plan of its body, again and again. The carries go back and
 * forth between two sets of buffers. */
#include "ops/loop.h"
#include "core/arith.h"
#include "core/context.h"
#include "runtime/plan.h"

typedef struct loop_kernel {
    lam_kernel base;
    lam_plan body;
    int32_t n_carried, n_inputs, n_operands;
    int64_t length;
    bool reverse;
    lam_loop_kind kind;
    int64_t n_going; /* bools in the first carry, if it may stop */
    const int64_t *step_bytes;
} loop_kernel;

static lam_status take_step(const loop_kernel *loop, lam_runtime *runtime, const lam_launch *launch,
                            int64_t iteration)
{
    const int32_t n_carried = loop->n_carried;
    lam_frame frames[LAM_DEVICE_KINDS] = {0};
    frames[runtime->device.kind] = (lam_frame){runtime, launch->scratch, launch->first_failure};
    void *external[LAM_LOOP_MAX_OPERANDS];

    const int64_t turn = loop->kind == LAM_UNBOUNDED ? 0 : iteration;
    const int64_t t = loop->reverse ? loop->length - 1 - turn : turn;
    for (int32_t i = 0; i < n_carried; i++) {
        external[i] = launch->operands[iteration % 2 * n_carried + i];
        external[loop->n_inputs + i] = launch->operands[(1 - iteration % 2) * n_carried + i];
    }
    for (int32_t i = 2 * n_carried; i < loop->n_operands; i++) {
        char *start = launch->operands[i];
        external[i < n_carried + loop->n_inputs ? i - n_carried : i] =
            start ? start + t * loop->step_bytes[i] : NULL;
    }
    return lam_run_steps(&loop->body, frames, external, NULL,
                         launch->checked_before + turn * loop->body.n_checked);
}

/* Whether any of those bools holds, once the device has caught up. Out of line, so that nested
 * loops do not each have its buffer on the stack. */
__attribute__((noinline)) static lam_status find_any(lam_runtime *runtime, const char *truths,
                                                     int64_t count, bool *any)
{
    unsigned char part[1 << 14], seen = 0;
    lam_status status = LAM_OK;
    for (int64_t first = 0; first < count && !seen && status == LAM_OK; first += sizeof part) {
        const int64_t size = lam_min(count - first, sizeof part);
        status = runtime->api->transfer(runtime, truths + first, part, size);
        for (int64_t i = 0; i < size && status == LAM_OK; i++) seen |= part[i];
    }
    *any = seen;
    return status;
}

/* A failure ends an unbounded loop, since the NaN that it leaves might keep that going for ever. */
static lam_status find_if_going(const loop_kernel *loop, lam_runtime *runtime,
                                const lam_launch *launch, bool *goes_on)
{
    const char *going = launch->operands[loop->length % 2 * loop->n_carried];
    lam_status status = find_any(runtime, going, loop->n_going, goes_on);
    uint64_t failure = LAM_NO_FAILURE;
    if (status == LAM_OK && *goes_on && loop->kind == LAM_UNBOUNDED && launch->first_failure)
        status = runtime->api->transfer(runtime, launch->first_failure, &failure, sizeof failure);
    *goes_on &= failure == LAM_NO_FAILURE;
    /* Waiting for a GPU may have taken any time. */
    if (status == LAM_OK && lam_should_stop(&runtime->ctx->watch, LAM_WORK_PER_LOOK))
        status = lam_fail(runtime->ctx, LAM_ERR_INTERRUPTED, "interrupted");
    return status;
}

/* It stops only when the carries are in the buffers that its last step would leave them in. A CUDA
 * graph cannot stop at all. */
static lam_status run_loop(const lam_kernel *base, lam_runtime *runtime, const lam_launch *launch)
{
    const loop_kernel *loop = (const loop_kernel *)base;
    if (loop->body.n_steps == 0) return LAM_OK; /* its iterations could not even be interrupted */
    if (loop->kind == LAM_UNBOUNDED && runtime->is_capturing)
        return lam_fail(runtime->ctx, LAM_ERR_ARGUMENT,
                        "while_loop: a CUDA graph can capture one only if it has max_steps");

    const bool may_stop = loop->kind != LAM_COUNTED && !runtime->is_capturing;
    const int64_t most = loop->kind == LAM_UNBOUNDED ? INT64_MAX : loop->length;
    lam_status status = LAM_OK;
    bool goes_on = true;
    for (int64_t iteration = 0; iteration < most && goes_on && status == LAM_OK; iteration++) {
        status = take_step(loop, runtime, launch, iteration);
        if (status == LAM_OK && may_stop && (iteration + 1) % 2 == loop->length % 2)
            status = find_if_going(loop, runtime, launch, &goes_on);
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
                            .kind = loop->kind,
                            .step_bytes = step_bytes};
    if (loop->kind != LAM_COUNTED)
        kernel->n_going = lam_type_elements(lam_value_type(loop->body, 0));

    const lam_status status = lam_plan_prepare(loop->schedule, &kernel->body);
    if (status != LAM_OK) return status;
    kernel->base = (lam_kernel){"loop", kernel->body.scratch[task->device].bytes, run_loop, NULL};
    step->kernel = &kernel->base;
    return LAM_OK;
}
