/* What tangent rules are written with: each gives tangents to its node's results. */
#ifndef LAM_OPS_GRADIENTS_TANGENTS_H
#define LAM_OPS_GRADIENTS_TANGENTS_H

#include "ops/gradients/support.h"
#include "transforms/forward.h"

/* Adds to the tangent of a value. `tangent` may be LAM_NO_VALUE. It is broadcast to the value's
 * shape, and gets its dtype and its site. */
void lam_add_tangent_to(lam_forward *f, lam_value value, lam_value tangent);

static inline void lam_add_tangent(lam_forward *f, int32_t result, lam_value tangent)
{
    lam_add_tangent_to(f, f->node->output + result, tangent);
}

/* The tangent of an input, with real zeros for LAM_NO_VALUE. */
lam_value lam_dense_tangent(const lam_forward *f, size_t input);

/* The node's own operation, with `x` in place of one input. */
lam_value lam_node_with_input(lam_graph *g, const lam_node *node, size_t input, lam_value x);

/* Three rules. No result has a tangent; or each has that of the input in its place; or the
 * operation is linear, and is applied to the tangents. Inputs that it does not need, such as
 * indices, then stay as they are. */
void lam_no_tangent(lam_forward *f);
void lam_pass_tangents(lam_forward *f);
void lam_linear_tangent(lam_forward *f);

/* Rules for a row's `needs`: only the first input, only the second, or all but the second. */
typedef void lam_needs_rule(lam_graph *g, const lam_node *node, const bool *results, bool *inputs);
lam_needs_rule lam_needs_first, lam_needs_second, lam_needs_all_but_second;

/* A request for the tangents of the ys, given those of the xs. */
typedef struct lam_pushforward {
    size_t n_xs, n_ys;
    const lam_value *xs, *tangents; /* a tangent may be LAM_NO_VALUE */
    const lam_value *ys;            /* likewise, for one that is not wanted */
    const lam_support *supports; /* of the tangents, or NULL. Then no x may follow from another. */
    lam_support *reached;        /* NULL, or set to the supports of the results */
    lam_stand_ins stand_ins;
} lam_pushforward;

/* Adds the nodes for the tangent of each y, in a graph that is LAM_DIFFERENTIABLE. One that is
 * known to be zero is LAM_NO_VALUE. */
void lam_push_forward(lam_graph *g, const lam_pushforward *pushforward, lam_value *tangents);

#endif
