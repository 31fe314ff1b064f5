/* The ends of a region's sums over the batch. All is added in float64, in a fixed order.
 * A maximum or a minimum over the batch goes the same way, with another meaning for adding. */
#ifndef LAM_CPU_REGION_BATCH_SUMS_H
#define LAM_CPU_REGION_BATCH_SUMS_H

#include "kernel_ir/backend.h"
#include "kernel_ir/region.h"

/* The "sum" of no terms, and that of two, for an instruction with these options. */
static inline double lam_empty_batch_sum(unsigned options)
{
    return options & LAM_DO_MAXIMUM ? -INFINITY : options & LAM_DO_MINIMUM ? INFINITY : 0;
}

static inline double lam_joined_batch_sum(unsigned options, double a, double b)
{
    if (!(options & LAM_DO_EXTREME)) return a + b;
    return (options & LAM_DO_MAXIMUM ? a > b : a < b) || isnan(a) ? a : b;
}

/* By entry, the options of the instruction that it belongs to. NULL when out of memory. */
const unsigned *lam_list_batch_sums(lam_arena *arena, const lam_region *region);

/* Starts one share. */
void lam_clear_batch_sums(const lam_region *region, const unsigned *options, double *sums);

/* Adds the rows of shares[n_shares][region->n_batch_sums] into the first, and stores the results.
 */
void lam_write_batch_sums(const lam_region *region, const unsigned *options, double *shares,
                          int64_t n_shares, const lam_launch *launch);

#endif
