/* Numbers the matrices that a run checks, in the program's order. A matrix's number is its
 * position.
 */
#ifndef LAM_SCHEDULE_ANALYSIS_CHECKS_H
#define LAM_SCHEDULE_ANALYSIS_CHECKS_H

#include "ops/primitives.h"

/* A node whose failures are reported: a batch of matrices, of indices or of conditions, or a loop.
 */
typedef struct lam_check {
    lam_origin origin;
    int64_t count; /* of matrices, in all */
    lam_fault fault;
    lam_type batch;
    int n_mapped;                 /* as in lam_check_attrs */
    const struct lam_check *body; /* a loop's checks, for one iteration */
    int64_t iterations, offset, segment;
    bool reverse;
} lam_check;

/* By node, and one more: how many matrices are checked before it. NULL on failure. */
const int64_t *lam_count_checks(lam_graph *g);
/* The graph's checks, kept in `arena`. */
const lam_check *lam_list_checks(lam_graph *g, lam_arena *arena);

#endif
