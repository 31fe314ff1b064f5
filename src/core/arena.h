/* Host memory that is freed all at once. Graphs and plans each live in one arena. */
#ifndef LAM_CORE_ARENA_H
#define LAM_CORE_ARENA_H

#include <stdbool.h>

#include "lamina/context.h"

/* Starts as {.ctx = ctx}. */
typedef struct lam_arena {
    lam_context *ctx;
    struct lam_arena_block *blocks;
    char *next, *end;
    size_t bytes; /* held in all */
    struct lam_adopted *adopted;
} lam_arena;

/* `count` zeroed items, aligned for any scalar. On failure: NULL, with the context's message set
 * for LAM_ERR_NOMEM. */
void *lam_arena_take(lam_arena *arena, size_t count, size_t size);

/* As lam_arena_take, filled from `items`. */
void *lam_arena_copy(lam_arena *arena, const void *items, size_t count, size_t size);

/* An array with room for one more than its `count` items: `items` itself, or a larger copy. The
 * array must start as NULL, or with room for twice its count, and grow through this function alone.
 */
void *lam_arena_grow(lam_arena *arena, void *items, size_t count, size_t size);

/* Has the arena call `release` when it is freed; or at once, if that fails for want of memory. */
bool lam_arena_adopt(lam_arena *arena, void *memory, size_t bytes, void (*release)(void *, size_t));

void lam_arena_free(lam_arena *arena);

#endif
