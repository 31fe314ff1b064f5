/* Asks the caller, now and then, whether a long call should stop. */
#include "core/watch.h"

#include "core/clock.h"
#include "core/context.h"
#include "core/float_mode.h"

enum { NANOSECONDS_BETWEEN_ASKS = 100 * 1000 * 1000 };

void lam_watch_look(lam_watch *watch)
{
    watch->work_left = LAM_WORK_PER_LOOK;
    if (!watch->interrupt || watch->has_stopped) return;
    const int64_t now = lam_nanoseconds();
    if (watch->due == 0) watch->due = now + NANOSECONDS_BETWEEN_ASKS;
    if (now < watch->due) return;

    const lam_float_mode kernels_mode = lam_enter_float_mode(false);
    watch->has_stopped = watch->interrupt(watch->user) != 0;
    lam_restore_float_mode(kernels_mode);
    watch->due = lam_nanoseconds() + NANOSECONDS_BETWEEN_ASKS;
}

void lam_set_interrupt(lam_context *ctx, lam_interrupt *interrupt, void *user)
{
    if (!ctx) return;
    ctx->watch.interrupt = interrupt;
    ctx->watch.user = user;
}
