/* A user's request for gradients. */
#ifndef LAM_OPS_CONTROL_VJP_H
#define LAM_OPS_CONTROL_VJP_H

#include "ops/gradients/cotangents.h"

/* lam_pull_back for what a user wrote, where matrix functions first get their stand-ins. */
void lam_differentiate(lam_graph *g, lam_pullback pullback, lam_value *gradients);

/* Each fails the graph if a derivative cannot be taken by, or of, a value of that type. */
void lam_require_variable(lam_graph *g, const lam_type *x);
void lam_require_result(lam_graph *g, const lam_type *y);

/* Whether a tangent or a cotangent is complex, though its value is not. */
bool lam_is_too_complex(const lam_type *derivative, const lam_type *x);

/* The recorded request for gradients: its inputs are the xs, the ys, and then either a cotangent
 * for each y, or none for one scalar y. It has a result for each x, and an attribute that counts
 * the ys. */
extern const lam_rules lam_op_vjp;

#endif
