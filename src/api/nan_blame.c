/* Finds the operation whose derivative made a NaN.
 *
 * A rule may give a NaN that a later one leaves out, so a run checks only finished derivatives. If
 * one holds a NaN, the program runs a second time with a check after every rule. That run writes
 * no outputs, and prints nothing. */
#include <string.h>

#include "api/run.h"
#include "core/context.h"

static int print_nothing(void *user, const char *format, size_t count, const lam_tensor *values)
{
    (void)user, (void)format, (void)count, (void)values;
    return 0;
}

static bool has_overwritten_inputs(const lam_run *run, const lam_sharing *sharing)
{
    bool has = false;
    for (size_t i = 0; i < run->n_inputs + run->n_outputs; i++)
        has |= i < run->n_inputs ? sharing[i].same_as >= 0 : sharing[i].overlaps != 0;
    return has;
}

lam_status lam_blame_derivative(lam_context *ctx, const lam_run *run, const lam_sharing *sharing)
{
    if (ctx->settings.nan_search != LAM_NANS_IN_RESULTS || has_overwritten_inputs(run, sharing))
        return LAM_ERR_NAN;
    char message[LAM_MESSAGE_SIZE];
    memcpy(message, ctx->message, sizeof message);
    lam_print_handler *handler = ctx->print_handler;
    lam_mode *modes = lam_allocate(ctx, (run->n_outputs + 1) * sizeof *modes);
    for (size_t i = 0; modes && i < run->n_outputs; i++) modes[i] = LAM_SKIP;
    lam_run again = *run;
    again.modes = modes;

    ctx->settings.nan_search = LAM_NANS_IN_RULES, ctx->print_handler = print_nothing;
    const lam_status status = modes ? lam_program_run(ctx, &again) : LAM_ERR_NOMEM;
    ctx->settings.nan_search = LAM_NANS_IN_RESULTS, ctx->print_handler = handler;
    lam_release(ctx, modes);
    if (status == LAM_ERR_NAN || status == LAM_ERR_INTERRUPTED) return status;
    memcpy(ctx->message, message, sizeof message);
    return LAM_ERR_NAN;
}
