/* What gradient rules are written with: each gives cotangents to its node's inputs. */
#ifndef LAM_OPS_GRADIENTS_COTANGENTS_H
#define LAM_OPS_GRADIENTS_COTANGENTS_H

#include "ops/gradients/support.h"
#include "transforms/backward.h"

/* Adds to the cotangent of a value that comes before the node. `gradient` and its support are
 * summed over the axes that the value was broadcast along, and get its dtype and its site. */
void lam_give_to(lam_backward *b, lam_value value, lam_value gradient, lam_support support);

/* Likewise for the node's first input, given the cotangent of that view of it. */
void lam_give_part(lam_backward *b, lam_value gradient, lam_support support,
                   const lam_view_attrs *view);

static inline void lam_give_within(lam_backward *b, size_t input, lam_value gradient,
                                   lam_support support)
{
    lam_give_to(b, b->node->inputs[input], gradient, support);
}

/* It is never wrong to leave the support out: at worst, a gradient that exists becomes NaN. */
static inline void lam_give(lam_backward *b, size_t input, lam_value gradient)
{
    lam_give_within(b, input, gradient, lam_everywhere);
}

/* For a node whose first input is a batch of matrices: those with any result that is used. The
 * support has the batch's axes, and then as many as give it the rank of `like`. */
lam_support lam_used_matrices(const lam_backward *b, lam_value like);

/* Gives the gradient of the matrices that are used. */
void lam_give_matrices_to(lam_backward *b, lam_value value, lam_value gradient);

static inline void lam_give_matrices(lam_backward *b, size_t input, lam_value gradient)
{
    lam_give_matrices_to(b, b->node->inputs[input], gradient);
}

/* Two rules: the first input gets the cotangent as it is; or none gets anything. */
void lam_pass_gradient(lam_backward *b);
void lam_no_gradient(lam_backward *b);

/* A request for the gradients of the xs, given the cotangents of the ys. */
typedef struct lam_pullback {
    size_t n_ys, n_xs;
    const lam_value *ys, *cotangents; /* a cotangent may be LAM_NO_VALUE */
    const lam_value *xs;
    const lam_support *supports; /* of the cotangents, or NULL */
    lam_support *reached;        /* NULL, or set to the supports of the gradients */
    lam_stand_ins stand_ins;
    bool transposes; /* as in lam_backward */
} lam_pullback;

/* Adds the nodes for the gradient with respect to each x, in a graph that is LAM_DIFFERENTIABLE. */
void lam_pull_back(lam_graph *g, const lam_pullback *pullback, lam_value *gradients);

#endif
