/* The gradient of a table that each step of a loop reads a little of.
 *
 * A step's gradient is mostly zeros, and adding it to a total would cost the whole table in each
 * step. But it is linear in a few small terms. So the loop stacks those instead, and the same
 * linear work is done once, on the terms of all the steps. */
#ifndef LAM_OPS_CONTROL_SPARSE_SUMS_H
#define LAM_OPS_CONTROL_SPARSE_SUMS_H

#include "ops/control/scan.h"

/* The arrays go by value of the body, as it was when they were made. */
typedef struct lam_sparse_sums {
    lam_graph *body;
    const lam_scan_attrs *loop;
    const lam_value *operands; /* of the loop */
    int32_t n_nodes;
    bool *is_sparse;     /* it can be summed over the steps after the loop */
    bool *is_wanted;     /* it is to be, or it is a term of one that is */
    int32_t *stacked_as; /* 1 + the output that has it, or 0 */
} lam_sparse_sums;

/* Check the body's status after. */
lam_sparse_sums lam_find_sparse_sums(lam_graph *body, const lam_scan_attrs *loop,
                                     const lam_value *operands);

/* Gives the body the outputs that the wanted sums need. They come after all its carries. */
void lam_stack_terms(const lam_sparse_sums *sums);

/* Adds the wanted sums to the graph that has the loop, given the loop's results. Gives them by
 * value of the body, or NULL. */
const lam_value *lam_sum_terms(lam_graph *g, const lam_sparse_sums *sums, const lam_value *results);

#endif
