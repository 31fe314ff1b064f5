/* Shares memory between values whose lifetimes do not meet. */
#ifndef LAM_CORE_INTERVALS_H
#define LAM_CORE_INTERVALS_H

#include <stddef.h>
#include <stdint.h>

typedef struct lam_interval {
    int64_t size;
    int32_t first, last; /* the steps during which it is live, both included */
    int64_t offset;      /* the result */
    /* The packer's own: a heap of the live intervals, and a list of the gaps that dead ones left.
     */
    struct lam_interval *left, *right;
    int64_t gap_begin, gap_end;
} lam_interval;

/* Gives each interval the lowest offset that is free for its lifetime. They must come in order of
 * `first`. Returns the size of the whole, or INT64_MAX if that is past LAM_MAX_BYTES. */
int64_t lam_pack_intervals(lam_interval *intervals, size_t count);

#endif
