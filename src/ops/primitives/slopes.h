/* The derivatives of the scalar functions, as nodes. */
#ifndef LAM_OPS_PRIMITIVES_SLOPES_H
#define LAM_OPS_PRIMITIVES_SLOPES_H

#include "ops/algebra.h"

/* The derivative of the result y by x, which is the first argument or else the second. */
lam_value lam_slope(lam_graph *g, lam_function function, bool is_first, lam_value x,
                    lam_value other, lam_value y);

/* sqrt(1 + x^2), without overflow. */
static inline lam_value distance_from_i(lam_graph *g, lam_value x)
{
    return combine(g, LAM_FN_HYPOT, x, number(g, x, 1));
}

#endif
