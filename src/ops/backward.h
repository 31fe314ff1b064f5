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

    /* The driver's own, for the values from `first` on that were there when it began. */
    lam_value first;
    const bool *active;
    lam_value *sums;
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

static inline void lam_give(lam_backward *b, size_t input, lam_value gradient)
{
    lam_give_to(b, b->node->inputs[input], gradient);
}

/* From here on, a matrix that fails in the rule's nodes is one that has no gradient. */
static inline void lam_check_gradient(lam_backward *b)
{
    b->g->origin.checks = b->node->origin.checks_gradient;
}

/* Two rules: the cotangent goes on as it is, or not at all. */
void lam_pass_gradient(lam_backward *b);
void lam_no_gradient(lam_backward *b);

/* Whether a gradient may flow back through a node. */
typedef bool lam_path_filter(const lam_graph *g, const lam_node *node);

/* Given which of the values from `first` on vary, marks the real ones that vary with them. */
void lam_spread_activity(const lam_graph *g, lam_value first, lam_path_filter *filter,
                         bool *active);

typedef struct lam_pullback {
    size_t n_ys, n_xs;
    const lam_value *ys, *cotangents; /* a cotangent may be LAM_NO_VALUE */
    const lam_value *xs;
    lam_path_filter *filter; /* NULL lets it flow everywhere */
} lam_pullback;

/* Adds the nodes for the gradient with respect to each x, in a graph that is LAM_DIFFERENTIABLE. */
void lam_pull_back(lam_graph *g, const lam_pullback *pullback, lam_value *gradients);

/* The recorded request for gradients: its inputs are the xs, the ys, and then either a cotangent
 * for each y, or none for one scalar y. It has a result for each x, and an attribute that counts
 * the ys. */
extern const lam_rules lam_op_vjp;

#endif
