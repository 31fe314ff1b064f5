/* The driver of reverse-mode differentiation. It reads each node's rule from its row, and knows no
 * operation. A gradient rule adds ordinary nodes, so its work is rewritten, fused and
 * differentiated like any other. ops/gradients/cotangents.h has the functions that rules are
 * written with. */
#ifndef LAM_TRANSFORMS_BACKWARD_H
#define LAM_TRANSFORMS_BACKWARD_H

#include "transforms/activity.h"

/* What a gradient rule is given. Its nodes report no failures, unless it calls
 * lam_check_derivative. */
typedef struct lam_backward {
    lam_graph *g;
    const lam_node *node;
    const lam_value *cotangents; /* by result; LAM_NO_VALUE is zero, and at least one is not */
    const struct lam_support *supports; /* of those that are not: see ops/gradients/support.h */
    bool transposes; /* it goes through a custom rule, which is linear in the xs */

    lam_activity activity;
    struct lam_sums *sums; /* the accumulator's */
} lam_backward;

static inline bool lam_wants_value(const lam_backward *b, lam_value value)
{
    return lam_is_active(&b->activity, value);
}

static inline bool lam_wants(const lam_backward *b, size_t input)
{
    return lam_wants_value(b, b->node->inputs[input]);
}

/* How the cotangents of a value are added up. That takes operations, so the caller provides it. */
typedef struct lam_accumulator {
    /* Sets the cotangents and supports of the current node. Returns whether it has any. */
    bool (*collect)(lam_backward *b);
    /* Gives those to other values, one for each result. */
    void (*redirect)(lam_backward *b, const lam_value *to);
} lam_accumulator;

/* Applies the gradient rule of each node that has a cotangent, last first. A node with a stand-in
 * is passed over for that. Changes the graph's origin. */
void lam_sweep_backward(lam_backward *b, const lam_accumulator *sums, lam_stand_ins stand_ins);

#endif
