/* Reverse-mode differentiation. A gradient rule adds ordinary nodes, so its work is rewritten,
 * fused and differentiated like any other. */
#ifndef LAM_OPS_BACKWARD_H
#define LAM_OPS_BACKWARD_H

#include "graph/graph.h"

/* What a gradient rule is given. Its nodes report no failures, unless it calls lam_check_gradient.
 */
typedef struct lam_backward {
    lam_graph *g;
    const lam_node *node;
    const lam_value *cotangents; /* by result; LAM_NO_VALUE is zero, and at least one is not */
    bool is_behind_where;        /* so its cotangents may be zero where its values are not finite */
    bool is_for_limit;           /* see lam_pullback */

    /* The driver's own, for the values from `first` on that were there when it began. */
    lam_value first, end;
    const bool *active;
    lam_value *sums;
    struct lam_parts *parts; /* yet to be added to the sums */
    bool *behind_where;
    bool has_eigenvectors; /* among the active values */
} lam_backward;

bool lam_wants_value(const lam_backward *b, lam_value value);

static inline bool lam_wants(const lam_backward *b, size_t input)
{
    return lam_wants_value(b, b->node->inputs[input]);
}

/* Adds to the cotangent of a value that comes before the node. `gradient` is summed over the axes
 * that the value was broadcast along, and gets its dtype and its site. */
void lam_give_to(lam_backward *b, lam_value value, lam_value gradient);

struct lam_view_attrs;
/* Likewise for the node's first input, given the cotangent of that view of it. */
void lam_give_part(lam_backward *b, lam_value gradient, const struct lam_view_attrs *view);

static inline void lam_give(lam_backward *b, size_t input, lam_value gradient)
{
    lam_give_to(b, b->node->inputs[input], gradient);
}

/* unselected.c */

/* Whether the node is a user's `where`, or a loop that has one. */
bool lam_selects(const lam_node *node);

/* x, with 0 for each entry that is not finite and has a `weight` of 0. */
lam_value lam_finite_unless(lam_graph *g, lam_value weight, lam_value x);

/* Behind a `where`, keeps the gradient finite for each matrix whose cotangents are all zero. All
 * begin with the same `batch_rank` axes. */
lam_value lam_spare_matrices(lam_backward *b, const lam_value *cotangents, int32_t count,
                             int batch_rank, lam_value gradient);

/* That, for a node whose first input is a batch of matrices. */
lam_value lam_spared(lam_backward *b, lam_value gradient);

static inline void lam_give_matrices(lam_backward *b, size_t input, lam_value gradient)
{
    if (lam_wants(b, input)) lam_give(b, input, lam_spared(b, gradient));
}

/* From here on, a matrix that fails in the rule's nodes is one that has no gradient. */
static inline void lam_check_gradient(lam_backward *b)
{
    b->g->origin.checks = b->g->origin.checks_gradient;
}

/* Two rules: the cotangent goes on as it is, or not at all. */
void lam_pass_gradient(lam_backward *b);
void lam_no_gradient(lam_backward *b);

/* Given which of the values from `first` on vary, marks the real ones that vary with them, but for
 * any that are held. `is_held` may be NULL. */
void lam_spread_activity(const lam_graph *g, lam_value first, const bool *is_held, bool *active);

typedef struct lam_pullback {
    size_t n_ys, n_xs;
    const lam_value *ys, *cotangents; /* a cotangent may be LAM_NO_VALUE */
    const lam_value *xs;
    bool is_behind_where;
    bool is_for_limit;   /* of ops/clusters.h: it reports no failure, and takes no limit itself */
    const bool *is_held; /* by value, from the earliest x on: it counts as a constant; or NULL */
} lam_pullback;

/* Adds the nodes for the gradient with respect to each x, in a graph that is LAM_DIFFERENTIABLE. */
void lam_pull_back(lam_graph *g, const lam_pullback *pullback, lam_value *gradients);

/* The recorded request for gradients: its inputs are the xs, the ys, and then either a cotangent
 * for each y, or none for one scalar y. It has a result for each x, and an attribute that counts
 * the ys. */
extern const lam_rules lam_op_vjp;

#endif
