/* Runs a region: threads walk the batch, strip by strip. */
#ifndef LAM_CPU_REGION_WALK_H
#define LAM_CPU_REGION_WALK_H

#include "cpu/region/compaction.h"
#include "cpu/region/jit/jit.h"
#include "cpu/region/via_library.h"

/* A lane adds up at most so many terms of a batch sum, in each iteration of a loop, before they go
 * to float64. */
enum { LAM_TILES_PER_DRAIN = 32 };
/* A long loop drains them on the way. */
enum { LAM_ITERATIONS_PER_DRAIN = LAM_MOST_FLOAT32_TERMS / LAM_TILES_PER_DRAIN };

typedef struct lam_region_kernel {
    lam_kernel base;
    lam_region region;
    const lam_lanes *lanes;
    lam_route *routes;                          /* by operand */
    const lam_chain *chains, *streaming_chains; /* by instruction */
    lam_routines routines;
    const unsigned *batch_sum_options; /* by entry */
    int64_t batch, n_strips;
    /* A row is a run of the last batch axis. If strips start anew with each, a row's whole tiles
     * take `row_strips`; and after each band of rows, one strip takes what those have left over. */
    int64_t n_rows, row_strips, band_rows;
    int64_t share, n_shares;  /* the strips that a thread takes at a time */
    int64_t instruction_work; /* the mean, over a strip */
    int strip_matrices, threads;
    bool flushes;                 /* subnormal numbers to zero */
    lam_library_plan via_library; /* if the region is */
    lam_compaction compaction;    /* if its loop stops */
    /* A thread's scratch is its tiles, its chains' spare blocks or routines' spills, their codes,
     * its offsets, its batch sums, and the workspace for going via a library or for compaction.
     * After the last thread's come the batch sums of each share. */
    int64_t spills_at, codes_at, offsets_at, batch_sums_at, workspace_at, thread_bytes;
} lam_region_kernel;

lam_status lam_walk_region(const lam_kernel *base, lam_runtime *runtime, const lam_launch *launch);

#endif
