/* Contexts for the threads of another runtime, which may run each call on a different one.
 *
 * The context that was given back last is taken first. So calls that follow one another share their
 * plans and scratch memory, and there are only as many contexts as calls have run at once. */
#include "binding.h"

/* The process's lock guards these. */
static pooled_context *idle;
static unsigned long releases; /* how often all memory has been asked back */

static pooled_context *create(void)
{
    pooled_context *made = calloc(1, sizeof *made);
    if (!made || lam_context_create(NULL, &made->ctx) != LAM_OK) {
        free(made);
        return NULL;
    }
    lam_set_print_handler(made->ctx, print_unraisably, NULL);
    return made;
}

pooled_context *pool_take(void)
{
    lock_process();
    pooled_context *taken = idle ? idle : create();
    if (taken) {
        idle = taken->next;
        taken->releases = releases;
        follow_settings(taken->ctx, &taken->generation);
    }
    unlock_process();
    return taken;
}

void pool_give_back(pooled_context *pooled)
{
    if (!pooled) return;
    lock_process();
    if (pooled->releases != releases) lam_release_memory(pooled->ctx);
    pooled->next = idle;
    idle = pooled;
    unlock_process();
}

void pool_forget(const lam_program *program)
{
    lock_process();
    for (pooled_context *each = idle; each; each = each->next)
        lam_program_forget(each->ctx, program);
    unlock_process();
}

void pool_release_memory(void)
{
    lock_process();
    releases++;
    for (pooled_context *each = idle; each; each = each->next) lam_release_memory(each->ctx);
    unlock_process();
}
