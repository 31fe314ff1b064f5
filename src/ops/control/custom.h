/* Values whose derivative is a rule of the user's. Each node is a marker on the results of a call,
 * which is inlined and fused like any other. */
#ifndef LAM_OPS_CONTROL_CUSTOM_H
#define LAM_OPS_CONTROL_CUSTOM_H

#include "graph/graph.h"

/* The node's inputs are the ys, the xs, the values that the rule captured, and last those that the
 * call did. The rule has an input for each of the first three kinds. A custom_jvp's gets the node's
 * results for the ys, and tangents for the xs; a custom_vjp's gets cotangents for the ys. */
typedef struct lam_custom_attrs {
    const lam_graph *rule; /* it has no outputs if there is none */
    int32_t n_xs;
    int32_t passes_tangents; /* a custom_vjp's, as in lamina/graph.h */
} lam_custom_attrs;

extern const lam_rules lam_op_custom_jvp, lam_op_custom_vjp;

#endif
