/* An allocator that counts, and can be made to fail. */
#ifndef LAMINA_TESTS_LEDGER_H
#define LAMINA_TESTS_LEDGER_H

#include <stdbool.h>
#include <stdlib.h>

#include "lamina/context.h"

typedef struct ledger {
    long asked, live;
    long fail_at;       /* the allocation that fails, from 1; or 0 */
    bool keeps_failing; /* after that one */
    size_t largest;     /* that it grants; 0 for any */
    /* Optional. If it says no when the failure is due, that is put off to the next allocation. */
    bool (*agrees)(void *user, long nth);
    void *user;
} ledger;

static inline bool has_failed(const ledger *l)
{
    return l->fail_at && l->asked >= l->fail_at;
}

static inline void *ledger_allocate(void *user, size_t bytes)
{
    ledger *l = user;
    if (++l->asked == l->fail_at && l->agrees && !l->agrees(l->user, l->asked)) l->fail_at++;
    if (l->asked == l->fail_at || (l->keeps_failing && has_failed(l)) ||
        (l->largest && bytes > l->largest))
        return NULL;
    l->live++;
    return aligned_alloc(64, bytes);
}

static inline void ledger_release(void *user, void *memory)
{
    ((ledger *)user)->live--;
    free(memory);
}

/* NULL if its own allocation fails. */
static inline lam_context *context_on(ledger *l)
{
    lam_context *ctx;
    lam_context_create(&(lam_allocator){ledger_allocate, ledger_release, l}, &ctx);
    return ctx;
}

#endif
