/* Telling whether a function is linear, without knowing its operations. */
#ifndef LAM_OPS_CONTROL_LINEARITY_H
#define LAM_OPS_CONTROL_LINEARITY_H

#include "graph/graph.h"

/* The xs, in order, and then the function and its gradients are the last nodes. It is linear if the
 * gradients do not depend on the xs, and nothing that has no slope reads them. */
bool lam_is_linear(lam_graph *g, size_t n_xs, const lam_value *xs, const lam_value *gradients);

#endif
