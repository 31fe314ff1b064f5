/* From the one number that a run keeps, back to the operation, the matrix and the step that failed.
 */
#include <inttypes.h>

#include "core/context.h"
#include "plan/plan.h"
#include "region/opcodes.h"

/* `position` counts the matrices that were checked before it, and becomes its flat batch index. */
static const lam_check *find_check(const lam_plan *plan, int64_t *position, int64_t *time_step)
{
    const lam_step *step = plan->steps;
    for (*time_step = -1;; step = step->body->steps) {
        for (; *position >= step->n_checked; step++) *position -= step->n_checked;
        if (!step->body) break;
        const int64_t each = step->body->n_checked, turn = *position / each;
        if (*time_step < 0) *time_step = step->reverse ? step->n_checked / each - 1 - turn : turn;
        *position %= each;
    }
    const lam_check *check = step->checks;
    for (; *position >= lam_type_elements(&check->batch); check++)
        *position -= lam_type_elements(&check->batch);
    return check;
}

static const char *cause_of(const lam_check *check, int code)
{
    if (check->is_of_indices) return "is out of range";
    switch (code) {
    case LAM_CODE_NOT_FINITE: return "has a NaN or an infinity, or overflows";
    case LAM_CODE_NOT_CONVERGED: return "did not converge";
    case LAM_CODE_NOT_SYMMETRIC: return "is not symmetric";
    default: break;
    }
    return check->origin.is_gradient ? "has no gradient, since its rank is not full"
                                     : check->origin.op->failure;
}

lam_status lam_report_failure(lam_context *ctx, const lam_plan *plan, uint64_t failure)
{
    int64_t flat_index = (int64_t)(failure / LAM_FAILURE_CAUSES);
    const lam_check *check = find_check(plan, &flat_index, &ctx->failed_step);
    const lam_type *batch = &check->batch;
    ctx->failed_rank = batch->rank;
    for (int axis = batch->rank - 1; axis >= 0; axis--) {
        ctx->failed_index[axis] = flat_index % batch->shape[axis];
        flat_index /= batch->shape[axis];
    }

    char when[64] = "";
    if (ctx->failed_step >= 0)
        snprintf(when, sizeof when, "in step %" PRId64 " of a scan, ", ctx->failed_step);
    const char *at = check->is_of_indices ? " at " : " at batch index ", *outer_scope = ctx->scope;
    ctx->scope = check->origin.op->name;
    lam_set_message(ctx, "%sthe %s%s%s %s", when, check->is_of_indices ? "index" : "matrix",
                    batch->rank ? at : "",
                    batch->rank ? lam_shape_phrase(batch->rank, ctx->failed_index).text : "",
                    cause_of(check, -(int)(failure % LAM_FAILURE_CAUSES)));
    ctx->scope = outer_scope;
    return check->is_of_indices ? LAM_ERR_INDEX : LAM_ERR_MATRIX;
}
