#include "plan/cache.h"

#include <string.h>

#include "core/context.h"

enum { MOST_ENTRIES = 1024, MOST_BYTES = 32 << 20, BUCKETS = 1024 };

typedef struct lam_plan_cache {
    LIST_HEAD(, lam_cache_entry) buckets[BUCKETS];
    TAILQ_HEAD(, lam_cache_entry) oldest_first;
    size_t n_entries, bytes;
    void *room;
    size_t room_bytes;
} lam_plan_cache;

static void evict_oldest(lam_plan_cache *cache)
{
    lam_cache_entry *entry = TAILQ_FIRST(&cache->oldest_first);
    TAILQ_REMOVE(&cache->oldest_first, entry, by_age);
    LIST_REMOVE(entry, in_bucket);
    cache->n_entries--;
    cache->bytes -= entry->arena.bytes;
    lam_arena_free(&entry->arena);
}

static void free_cache(lam_context *ctx)
{
    while (ctx->plans->n_entries) evict_oldest(ctx->plans);
    lam_release(ctx, ctx->plans->room);
    lam_release(ctx, ctx->plans);
}

lam_status lam_cache_reserve(lam_context *ctx, size_t n_words, size_t n_tensors,
                             lam_call_room *room)
{
    if (!ctx->plans) {
        ctx->plans = lam_allocate(ctx, sizeof *ctx->plans);
        if (!ctx->plans) return LAM_ERR_NOMEM;
        memset(ctx->plans, 0, sizeof *ctx->plans);
        TAILQ_INIT(&ctx->plans->oldest_first);
        ctx->free_plans = free_cache;
    }
    lam_plan_cache *cache = ctx->plans;
    size_t bytes = n_words * sizeof(uint64_t) + n_tensors * sizeof(void *);
    if (bytes > cache->room_bytes) {
        void *larger = lam_allocate(ctx, 2 * bytes);
        if (!larger) return LAM_ERR_NOMEM;
        lam_release(ctx, cache->room);
        cache->room = larger;
        cache->room_bytes = 2 * bytes;
    }
    room->words = cache->room;
    room->data = (void **)(room->words + n_words);
    return LAM_OK;
}

const lam_cache_entry *lam_cache_find(lam_context *ctx, const lam_key *key)
{
    lam_plan_cache *cache = ctx->plans;
    lam_cache_entry *entry = LIST_FIRST(&cache->buckets[key->hash % BUCKETS]);
    while (entry && (entry->key.hash != key->hash || entry->key.count != key->count ||
                     memcmp(entry->key.words, key->words, key->count * sizeof *key->words) != 0))
        entry = LIST_NEXT(entry, in_bucket);
    if (entry) {
        TAILQ_REMOVE(&cache->oldest_first, entry, by_age);
        TAILQ_INSERT_TAIL(&cache->oldest_first, entry, by_age);
    }
    return entry;
}

lam_cache_entry *lam_cache_new_entry(lam_context *ctx, const lam_key *key)
{
    lam_arena arena = {.ctx = ctx};
    lam_cache_entry *entry = lam_arena_take(&arena, 1, sizeof *entry);
    const uint64_t *words = lam_arena_copy(&arena, key->words, key->count, sizeof *words);
    if (!entry || !words) {
        lam_arena_free(&arena);
        return NULL;
    }
    entry->arena = arena;
    entry->key = (lam_key){words, key->count, key->hash};
    return entry;
}

void lam_cache_insert(lam_context *ctx, lam_cache_entry *entry)
{
    lam_plan_cache *cache = ctx->plans;
    while (cache->n_entries == MOST_ENTRIES ||
           (cache->n_entries && cache->bytes + entry->arena.bytes > MOST_BYTES))
        evict_oldest(cache);
    LIST_INSERT_HEAD(&cache->buckets[entry->key.hash % BUCKETS], entry, in_bucket);
    TAILQ_INSERT_TAIL(&cache->oldest_first, entry, by_age);
    cache->n_entries++;
    cache->bytes += entry->arena.bytes;
}
