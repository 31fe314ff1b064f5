/* One graph applied within another. Only a user's recording holds such a node: every replay puts
 * the body's nodes in its place, so gradients, rewrites and fusion never meet one. */
#ifndef LAM_OPS_CONTROL_CALL_H
#define LAM_OPS_CONTROL_CALL_H

#include "graph/graph.h"

/* The node's inputs and results are its body's. The arguments come first among the inputs, and then
 * the outer values that the body captured. */
typedef struct lam_call_attrs {
    const lam_graph *body;
    const char *name; /* for printing; it may be empty */
    int64_t n_arguments;
} lam_call_attrs;

extern const lam_rules lam_op_call;

#endif
