/* The support of a tangent: the entries that may move at all.
 *
 * A tangent of 0 may meet a slope that is infinite. If the entry is certain to stay where it is, as
 * a constant that `where` has chosen does, the product is 0. If the tangent only happens to be 0,
 * as in (x^3)^(1/3) at 0, the product could be anything, and must be NaN. Few rules need to tell
 * the two apart. So a support is found only when one asks, from the nodes that compute the value.
 * It is never wrong to take in too much: at worst, a derivative that exists becomes NaN. */
#ifndef LAM_OPS_GRADIENTS_MOTION_H
#define LAM_OPS_GRADIENTS_MOTION_H

#include "ops/gradients/support.h"
#include "transforms/forward.h"

/* How certainly the entries outside stay. A square at 0 does so only to first order. */
typedef enum lam_stillness { LAM_TO_ANY_ORDER, LAM_TO_FIRST_ORDER, LAM_STILLNESSES } lam_stillness;

void lam_begin_motions(lam_forward *f);

/* lam_add_tangent_to, for a variable or another value whose support is given. */
void lam_add_tangent_within(lam_forward *f, lam_value value, lam_value tangent,
                            lam_support support);

/* Of a value whose tangent has been found. */
lam_support lam_motion_of(lam_forward *f, lam_value x, lam_stillness stillness);

/* `term`, which is linear in the tangent of x and broadcasts against it, with zeros where x stays
 * to any order. */
lam_value lam_where_moving(lam_forward *f, lam_value x, lam_value term);

#endif
