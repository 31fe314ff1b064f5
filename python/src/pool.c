/* Contexts for the threads of another runtime, which may run each call on a different one.
 *
 * A call takes the oldest context that is free. So calls that follow one another share their plans
 * and scratch memory, and there are only as many contexts as have been in use at once. No lock is
 * held while memory is freed, since that may wait for a GPU, and the GPU for another call. */
#include "binding.h"

static pooled_context *_Atomic oldest; /* the list only grows, at its end */

static bool claim(pooled_context *pooled)
{
    return !atomic_exchange(&pooled->is_taken, true);
}

/* One that is taken already. */
static pooled_context *add_context(void)
{
    pooled_context *made = calloc(1, sizeof *made);
    if (!made || lam_context_create(NULL, &made->ctx) != LAM_OK) {
        free(made);
        return NULL;
    }
    lam_set_print_handler(made->ctx, print_unraisably, NULL);
    made->is_taken = true;
    lock_process();
    pooled_context *_Atomic *end = &oldest;
    while (*end) end = &(*end)->next;
    *end = made;
    unlock_process();
    return made;
}

pooled_context *pool_take(void)
{
    pooled_context *taken = oldest;
    while (taken && !claim(taken)) taken = taken->next;
    if (!taken) taken = add_context();
    if (taken) follow_settings(taken->ctx, &taken->generation);
    return taken;
}

void pool_give_back(pooled_context *pooled)
{
    if (!pooled) return;
    if (atomic_exchange(&pooled->owes_memory, false)) lam_release_memory(pooled->ctx);
    pooled->is_taken = false;
}

void pool_forget(const lam_program *program)
{
    for (pooled_context *each = oldest; each; each = each->next) {
        if (!claim(each)) continue;
        lam_program_forget(each->ctx, program);
        pool_give_back(each);
    }
}

void pool_release_memory(void)
{
    for (pooled_context *each = oldest; each; each = each->next) {
        each->owes_memory = true;
        if (claim(each)) pool_give_back(each);
    }
}
