/* Running a plan. */
#include "core/context.h"
#include "kernel_ir/region.h"
#include "ops/loop.h"
#include "runtime/plan.h"

/* Beside what its kernel reports. */
enum { WORK_OF_A_STEP = 1 << 10 };

static char *start_of(const lam_plan *plan, const lam_frame *frames, void *const *external,
                      int32_t buffer)
{
    if (buffer < plan->n_external) return buffer < 0 ? NULL : external[buffer];
    const lam_buffer *own = &plan->temporaries[buffer - plan->n_external];
    if (own->constant) return own->constant;
    return frames[own->device].scratch ? frames[own->device].scratch + own->offset : NULL;
}

static const lam_step *step_after(const lam_step *step, int64_t *chunk)
{
    if (step->chunks.n_steps == 0) return step + 1;
    *chunk = (*chunk + 1) % step->chunks.count;
    return *chunk ? step + 1 - step->chunks.n_steps : step + 1;
}

lam_status lam_run_steps(const lam_plan *plan, const lam_frame frames[LAM_DEVICE_KINDS],
                         void *const *external, const double *scalars, int64_t checked_before)
{
    void *operands[LAM_LOOP_MAX_OPERANDS];
    double values[LAM_REGION_MAX_SCALARS];
    lam_status status = LAM_OK;
    int64_t chunk = 0;
    for (const lam_step *step = plan->steps;
         step < LAM_END(plan->steps, plan->n_steps) && status == LAM_OK;
         step = step_after(step, &chunk)) {
        for (int32_t i = 0; i < step->n_operands; i++) {
            char *start = start_of(plan, frames, external, step->buffers[i]);
            const int64_t moved = chunk ? chunk * step->chunks.strides[i] : 0;
            operands[i] = start ? start + step->offsets[i] + moved : NULL;
        }
        for (int32_t i = 0; i < step->n_scalars; i++) {
            lam_scalar scalar = step->scalars[i];
            values[i] = scalar.argument ? scalars[scalar.argument - 1] : scalar.value;
        }
        const lam_frame *frame = &frames[step->device];
        char *scratch =
            frame->scratch ? frame->scratch + plan->scratch[step->device].kernel_offset : NULL;
        const lam_launch launch = {
            operands, values, scratch, frame->first_failure, checked_before + step->checked_before,
            chunk};
        status = step->kernel->run(step->kernel, frame->runtime, &launch);
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a step's device has begun */
        lam_context *ctx = frame->runtime->ctx;
        if (status == LAM_OK && lam_should_stop(&ctx->watch, WORK_OF_A_STEP))
            status = lam_fail(ctx, LAM_ERR_INTERRUPTED, "interrupted");
    }
    return status;
}

/* A frame that has begun has its runtime set. */
static lam_status begin(const lam_plan *plan, lam_runtime *const *runtimes, bool checks,
                        lam_frame *frames)
{
    for (int device = 0; device < LAM_DEVICE_KINDS; device++) {
        if (!plan->scratch[device].is_used) continue;
        void *scratch = NULL;
        lam_frame *frame = &frames[device];
        lam_status status =
            runtimes[device]->api->begin_run(runtimes[device], plan->scratch[device].bytes,
                                             &scratch, checks ? &frame->first_failure : NULL);
        if (status != LAM_OK) return status;
        frame->runtime = runtimes[device];
        lam_watch_begin(&frame->runtime->ctx->watch);
        frame->scratch = scratch;
    }
    return LAM_OK;
}

/* Gives `status`, unless that is LAM_OK and ending fails. Reads the first failure, if it is asked
 * for. */
static lam_status end(const lam_frame *frames, lam_status status, uint64_t *first_failure)
{
    for (const lam_frame *frame = frames; frame < frames + LAM_DEVICE_KINDS; frame++) {
        if (!frame->runtime) continue;
        uint64_t failure = LAM_NO_FAILURE;
        const bool reads = first_failure && status == LAM_OK;
        const lam_status ending =
            frame->runtime->api->end_run(frame->runtime, reads ? &failure : NULL);
        if (status == LAM_OK) status = ending;
        if (reads && failure < *first_failure) *first_failure = failure;
    }
    return status;
}

lam_status lam_plan_run(const lam_plan *plan, lam_runtime *const runtimes[LAM_DEVICE_KINDS],
                        void *const *external, const double *scalars, bool checks)
{
    lam_frame frames[LAM_DEVICE_KINDS] = {0};
    uint64_t failure = LAM_NO_FAILURE;
    checks &= plan->n_checked > 0;
    lam_status status = begin(plan, runtimes, checks, frames);
    if (status == LAM_OK) status = lam_run_steps(plan, frames, external, scalars, 0);
    status = end(frames, status, checks ? &failure : NULL);
    if (status != LAM_OK || failure == LAM_NO_FAILURE) return status;
    return lam_report_failure(runtimes[plan->steps->device]->ctx, plan, failure);
}

lam_status lam_plan_reserve(const lam_plan *plan, lam_runtime *const runtimes[LAM_DEVICE_KINDS],
                            bool checks)
{
    lam_frame frames[LAM_DEVICE_KINDS] = {0};
    return end(frames, begin(plan, runtimes, checks && plan->n_checked > 0, frames), NULL);
}
