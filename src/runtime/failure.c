/* Goes from the one number that a run keeps back to the operation, the matrix and the step that
 * failed. */
#include <inttypes.h>

#include "core/context.h"
#include "ops/control/while.h"
#include "runtime/plan.h"

/* `position` counts the matrices that were checked before it, and becomes its flat batch index. A
 * while loop counts no steps, since its rounds may share their positions. */
static const lam_check *find_check(const lam_check *check, int64_t *position, int64_t *time_step)
{
    bool counts_steps = true; /* in the outermost loop, and within its segments */
    for (*time_step = -1;; check = check->body) {
        for (; *position >= check->count; check++) *position -= check->count;
        if (!check->body) return check;
        const int64_t each = check->count / check->iterations, iteration = *position / each;
        *position %= each;
        if (!counts_steps || check->origin.op == &lam_op_while.about) continue;
        const int64_t slice = check->reverse ? check->iterations - 1 - iteration : iteration;
        *time_step = lam_max(*time_step, 0) + check->offset + slice * lam_max(check->segment, 1);
        counts_steps = check->segment != 0;
    }
}

static const char *cause_of(const lam_check *check, int code)
{
    switch (code) {
    case LAM_CODE_NOT_FINITE: return "has a NaN or an infinity, or overflows";
    case LAM_CODE_NOT_CONVERGED: return "did not converge";
    case LAM_CODE_NOT_SYMMETRIC: return "is not symmetric";
    default: break;
    }
    return check->origin.failure ? check->origin.failure : check->origin.op->failure;
}

static lam_status describe_nan(lam_context *ctx, const lam_check *check, const char *when)
{
    const int n_mapped = check->n_mapped, rank = check->batch.rank - n_mapped;
    lam_phrase item = {""};
    if (n_mapped == 1) snprintf(item.text, sizeof item.text, "%" PRId64, ctx->failed_index[0]);
    if (n_mapped > 1) item = lam_shape_phrase(n_mapped, ctx->failed_index);
    const lam_phrase entry = lam_shape_phrase(rank, ctx->failed_index + n_mapped);
    ctx->failed_in_derivative = check->origin.is_gradient;
    return lam_fail(ctx, LAM_ERR_NAN, "%sthe %s%s%s %s%s", when,
                    check->origin.is_gradient ? "derivative" : "result",
                    n_mapped ? " for item " : "", item.text, rank ? "has a NaN at " : "is NaN",
                    rank ? entry.text : "");
}

/* Sets the message. `when` names the step of a scan, if there is one. */
static lam_status describe(lam_context *ctx, const lam_check *check, const char *when, int code)
{
    const int rank = check->batch.rank;
    const char *at = !rank ? "" : check->fault == LAM_BAD_MATRIX ? " at batch index " : " at ";
    const lam_phrase index = rank ? lam_shape_phrase(rank, ctx->failed_index) : (lam_phrase){""};
    switch (check->fault) {
    case LAM_BAD_MATRIX: break;
    case LAM_NAN_RESULT: return describe_nan(ctx, check, when);
    case LAM_BAD_INDEX:
        return lam_fail(ctx, LAM_ERR_INDEX, "%sthe index%s%s is out of range", when, at,
                        index.text);
    case LAM_INTEGER_OVERFLOW:
        return lam_fail(ctx, LAM_ERR_OVERFLOW,
                        "%sa scalar integer does not fit the dtype of those that it meets; "
                        "widen them with astype",
                        when);
    case LAM_NEGATIVE_POWER:
        return lam_fail(ctx, LAM_ERR_ARGUMENT,
                        "%sthe exponent%s%s is negative, and the base is an integer; "
                        "make that a float with astype",
                        when, at, index.text);
    case LAM_UNFINISHED_LOOP:
        return lam_fail(ctx, LAM_ERR_UNFINISHED, "%sthe condition%s%s still holds after max_steps",
                        when, at, index.text);
    }
    return lam_fail(ctx, LAM_ERR_MATRIX, "%sthe matrix%s%s %s", when, at, index.text,
                    cause_of(check, code));
}

lam_status lam_report_failure(lam_context *ctx, const lam_plan *plan, uint64_t failure)
{
    int64_t flat_index = (int64_t)(failure / LAM_FAILURE_CAUSES);
    const lam_check *check = find_check(plan->checks, &flat_index, &ctx->failed_step);
    const lam_type *batch = &check->batch;
    ctx->failed_rank = batch->rank;
    for (int axis = batch->rank - 1; axis >= 0; axis--) {
        ctx->failed_index[axis] = flat_index % batch->shape[axis];
        flat_index /= batch->shape[axis];
    }

    char when[64] = "";
    if (ctx->failed_step >= 0)
        snprintf(when, sizeof when, "in step %" PRId64 " of a scan, ", ctx->failed_step);
    const char *outer_scope = ctx->scope;
    ctx->scope = check->origin.op->name;
    const lam_status status = describe(ctx, check, when, -(int)(failure % LAM_FAILURE_CAUSES));
    ctx->scope = outer_scope;
    lam_blame_location(ctx, check->origin.location);
    return status;
}
