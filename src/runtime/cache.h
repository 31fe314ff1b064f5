/* A context's plans, by key. It is bounded, and forgets the least recently used. */
#ifndef LAM_RUNTIME_CACHE_H
#define LAM_RUNTIME_CACHE_H

#include <sys/queue.h>

#include "runtime/plan.h"

typedef struct lam_key {
    const uint64_t *words;
    size_t count;
    uint64_t hash;
    uint64_t program; /* its serial number; or 0, for an eager call */
} lam_key;

static inline lam_key lam_key_of(const uint64_t *words, size_t count)
{
    /* A rotation and an add per word; the multiplications are at the end. */
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++) hash = (hash << 13 | hash >> 51) + words[i];
    return (lam_key){words, count, lam_hash_step(lam_hash_step(0, hash), count), 0};
}

/* It leaves the low 16 bits free. */
static inline uint64_t lam_settings_word(const lam_settings *settings)
{
    return (uint64_t)settings->threads << 48 | (uint64_t)settings->nan_search << 44 |
           (uint64_t)settings->checkpointing << 40 | (uint64_t)settings->strategy << 32 |
           settings->flushes_subnormals << 30 | settings->fusion << 29 | settings->rewrites << 28 |
           settings->engine << 24 | settings->isa << 20 | settings->precision << 16;
}

/* Lives in its own arena. */
typedef struct lam_cache_entry {
    lam_arena arena;
    lam_key key;
    lam_type *results; /* the type of each of the call's results */
    lam_plan plan;     /* empty if the key is for inference alone */
    lam_runtime *runtimes[LAM_DEVICE_KINDS];
    lam_holding *holdings;
    /* For a program: */
    const lam_device *devices; /* of its results */
    const int32_t
        *externals; /* for each of the plan's, which of the run's inputs and then outputs */
    bool is_pinned;
    LIST_ENTRY(lam_cache_entry) in_bucket;
    TAILQ_ENTRY(lam_cache_entry) by_age;
} lam_cache_entry;

/* Room for building one key, and for one call's data pointers. Reused by the next call. */
typedef struct lam_call_room {
    uint64_t *words;
    void **data;
} lam_call_room;

lam_status lam_cache_reserve(lam_context *ctx, size_t n_words, size_t n_tensors,
                             lam_call_room *room);

/* NULL on a miss. The entry lasts until the next insertion. Follows lam_cache_reserve. */
lam_cache_entry *lam_cache_find(lam_context *ctx, const lam_key *key);

/* A blank entry with a copy of the key. The caller fills it, and then either inserts it or frees
 * it. NULL when out of memory. */
lam_cache_entry *lam_cache_new_entry(lam_context *ctx, const lam_key *key);
void lam_cache_insert(lam_context *ctx, lam_cache_entry *entry);
void lam_cache_free_entry(lam_cache_entry *entry);

/* A pinned entry stays, and does not count towards the bounds, until its program is forgotten. */
void lam_cache_pin(lam_context *ctx, lam_cache_entry *entry);
void lam_cache_forget(lam_context *ctx, uint64_t program);

#endif
