#include "core/intervals.h"

#include "core/arith.h"
#include "core/tensor.h"

int64_t lam_pack_intervals(lam_interval *intervals, size_t count)
{
    lam_interval *lowest = NULL; /* the placed intervals that may still be live, by offset */
    int64_t total = 0;
    for (lam_interval *next = intervals; next < intervals + count; next++) {
        lam_interval **link = &lowest;
        next->offset = 0;
        while (*link) {
            lam_interval *placed = *link;
            if (placed->last < next->first) {
                *link = placed->above;
                continue;
            }
            if (placed->offset - next->offset >= next->size) break;
            next->offset = placed->offset + placed->size;
            link = &placed->above;
        }
        next->above = *link;
        *link = next;
        total = lam_max(total, next->offset + next->size);
        if (total >= LAM_MAX_BYTES) return INT64_MAX;
    }
    return total;
}
