/* The two halves of a conditional. Both of its branches run, so that they fuse, and so that each
 * item of a vmap can take its own. Only a recording holds these nodes. */
#ifndef LAM_OPS_CONTROL_BRANCH_H
#define LAM_OPS_CONTROL_BRANCH_H

#include "graph/graph.h"

/* The node's inputs are its body's, and then a condition that guards it: see ops/guards.h. */
typedef struct lam_branch_attrs {
    const lam_graph *body;
} lam_branch_attrs;

extern const lam_rules lam_op_branch;

/* `where`, for a condition and two values of one shape. */
extern const lam_rules lam_op_choose;

/* Fails the graph, unless it may be that of a scalar bool. */
void lam_require_condition(lam_graph *g, const lam_type *type);

/* A recording that applies `body` as a branch. Its inputs are the body's, and then the condition.
 * NULL on failure. */
const lam_graph *lam_as_branch(lam_graph *g, const lam_graph *body);

#endif
