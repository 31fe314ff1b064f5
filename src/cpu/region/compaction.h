/* In a loop that stops, the matrices of a strip finish at different times. Those that go on are
 * moved into the lanes of those that are done, so that each iteration has fewer tiles to run. The
 * results are set aside meanwhile, and put back in order when the loop ends. */
#ifndef LAM_CPU_REGION_COMPACTION_H
#define LAM_CPU_REGION_COMPACTION_H

#include "cpu/region/strip.h"

/* One entry of each matrix, which the loop takes over from before it: a lane or two of each tile,
 * or the offsets of an operand. Positions and sizes count bytes. */
typedef struct lam_column {
    int32_t operand; /* or LAM_NONE, in the tiles */
    int32_t size;    /* of an entry: 4 or 8 */
    int64_t at;      /* in the first tile */
    int64_t kept_at; /* in the workspace; or LAM_NONE, if nothing needs it after the loop */
} lam_column;

typedef struct lam_compaction {
    const lam_column *columns;
    int32_t n_columns;
    int width, most_matrices;
    double work; /* of one matrix in one iteration; or 0, if the matrices must stay in place */
    int64_t workspace_bytes;
} lam_compaction;

/* For a region whose loop stops, in strips of `strip_matrices`. False when out of memory. */
bool lam_plan_compaction(lam_arena *arena, const lam_region *region, int width, int strip_matrices,
                         lam_compaction *plan);

/* One strip's way through the loop. */
typedef struct lam_compactor {
    const lam_compaction *plan;
    lam_strip *strip;
    char *workspace;
    int n_matrices; /* that the strip began with */
    bool was_even;
} lam_compactor;

lam_compactor lam_begin_compaction(const lam_compaction *plan, lam_strip *strip, void *workspace);

/* Call it before each iteration. It may shorten the strip. Returns whether any matrix goes on. */
bool lam_compact(const lam_compactor *c);

/* Gives the strip its length again, and each matrix its lane. */
void lam_end_compaction(const lam_compactor *c);

#endif
