/* Arenas: many allocations that are freed at once. */
#include "core/arena.h"

#include <stdalign.h>
#include <string.h>

#include "core/context.h"
#include "core/error.h"

/* Faulting in small pages would take a large graph longer than all its passes. So once an arena has
 * grown, each block is just a huge page. */
enum { SMALLEST_BLOCK = 2 << 10, SMALL_ARENA = 512 << 10, LARGE_BLOCK = (2 << 20) - 32 };

/* For the sanitizers, each take is an allocation of its own: its ends are guarded, and it can be
 * made to fail. */
#if defined(LAM_SANITIZE)
enum { SHARES_BLOCKS = false };
#else
enum { SHARES_BLOCKS = true };
#endif

typedef struct lam_arena_block {
    struct lam_arena_block *previous;
    alignas(max_align_t) char bytes[];
} lam_arena_block;

void *lam_arena_take(lam_arena *arena, size_t count, size_t size)
{
    int64_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > INT64_MAX / 2) {
        lam_set_message(arena->ctx, "out of memory: could not get %zu items of %zu bytes", count,
                        size);
        return NULL;
    }
    bytes = lam_round_up(lam_max(bytes, 1), alignof(max_align_t));
    if (!arena->blocks || bytes > arena->end - arena->next) {
        int64_t usual =
            arena->bytes < SMALL_ARENA ? (int64_t)arena->bytes + SMALLEST_BLOCK : LARGE_BLOCK;
        int64_t capacity = SHARES_BLOCKS ? lam_max(bytes, usual) : bytes;
        lam_arena_block *block = lam_allocate(arena->ctx, sizeof *block + capacity);
        if (!block) return NULL;
        block->previous = arena->blocks;
        arena->blocks = block;
        arena->next = block->bytes;
        arena->end = block->bytes + capacity;
        arena->bytes += capacity;
    }
    void *items = memset(arena->next, 0, bytes);
    arena->next += bytes;
    return items;
}

void *lam_arena_copy(lam_arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = lam_arena_take(arena, count, size);
    if (copy && count && size) memcpy(copy, items, count * size);
    return copy;
}

/* The capacity is implicit: the count, rounded up to a power of two. */
void *lam_arena_grow(lam_arena *arena, void *items, size_t count, size_t size)
{
    if (count & (count - 1)) return items;
    void *larger = lam_arena_take(arena, count ? 2 * count : 1, size);
    if (larger && count) memcpy(larger, items, count * size);
    return larger;
}

typedef struct lam_adopted {
    struct lam_adopted *previous;
    void *memory;
    size_t bytes;
    void (*release)(void *, size_t);
} lam_adopted;

bool lam_arena_adopt(lam_arena *arena, void *memory, size_t bytes, void (*release)(void *, size_t))
{
    lam_adopted *adopted = lam_arena_take(arena, 1, sizeof *adopted);
    if (!adopted) {
        release(memory, bytes);
        return false;
    }
    *adopted = (lam_adopted){arena->adopted, memory, bytes, release};
    arena->adopted = adopted;
    arena->bytes += bytes;
    return true;
}

void lam_arena_free(lam_arena *arena)
{
    for (const lam_adopted *a = arena->adopted; a; a = a->previous) a->release(a->memory, a->bytes);
    /* The arena may live in one of its own blocks. */
    lam_context *ctx = arena->ctx;
    lam_arena_block *block = arena->blocks;
    *arena = (lam_arena){.ctx = ctx};
    while (block) {
        lam_arena_block *previous = block->previous;
        lam_release(ctx, block);
        block = previous;
    }
}
