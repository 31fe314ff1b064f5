/* A context's plans, by key. It is bounded, and forgets the least recently used. */
#ifndef LAM_PLAN_CACHE_H
#define LAM_PLAN_CACHE_H

#include <sys/queue.h>

#include "plan/plan.h"

typedef struct lam_key {
    const uint64_t *words;
    size_t count;
    uint64_t hash;
} lam_key;

/* Lives in its own arena. */
typedef struct lam_cache_entry {
    lam_arena arena;
    lam_key key;
    lam_type *results; /* the type of each of the call's results */
    lam_plan plan;     /* empty if the key is for inference alone */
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
const lam_cache_entry *lam_cache_find(lam_context *ctx, const lam_key *key);

/* A blank entry with a copy of the key. The caller fills it, and then either inserts it or frees
 * its arena. NULL when out of memory. */
lam_cache_entry *lam_cache_new_entry(lam_context *ctx, const lam_key *key);
void lam_cache_insert(lam_context *ctx, lam_cache_entry *entry);

#endif
