/* A user's request for tangents. */
#ifndef LAM_OPS_CONTROL_JVP_H
#define LAM_OPS_CONTROL_JVP_H

#include "ops/gradients/tangents.h"

/* lam_push_forward for what a user wrote, where matrix functions first get their stand-ins. */
void lam_differentiate_forward(lam_graph *g, lam_pushforward pushforward, lam_value *tangents);

/* The recorded request: its inputs are the xs, the ys, and a tangent for each x. It has a result
 * for each y. */
extern const lam_rules lam_op_jvp;

#endif
