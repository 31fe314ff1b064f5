/* A user's request for a Jacobian. */
#ifndef LAM_OPS_CONTROL_JACOBIAN_H
#define LAM_OPS_CONTROL_JACOBIAN_H

#include "graph/graph.h"

/* The inputs are the xs and then the ys, and the attribute counts the xs. There is a result for
 * each y and then each x. One goes by forward passes, and the other by backward ones. */
extern const lam_rules lam_op_jacfwd, lam_op_jacrev;

#endif
