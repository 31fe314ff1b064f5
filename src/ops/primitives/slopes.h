/* The derivatives of the scalar functions, as nodes. */
#ifndef LAM_OPS_PRIMITIVES_SLOPES_H
#define LAM_OPS_PRIMITIVES_SLOPES_H

#include "ops/algebra.h"
#include "ops/gradients/cotangents.h"

/* The derivative of the result y by x, which is the first argument or else the second. */
lam_value lam_slope(lam_graph *g, lam_function function, bool is_first, lam_value x,
                    lam_value other, lam_value y);

static inline lam_function lam_function_of(const lam_node *map)
{
    return ((const lam_map_attrs *)map->attrs)->function;
}

/* That of a map by one of its inputs; and of a maximum or a minimum, where a tie is shared equally.
 */
lam_value lam_slope_of(lam_graph *g, const lam_node *map, size_t i);
lam_value lam_share_of(lam_graph *g, const lam_node *map, size_t i);

/* Whether it is an even function of that input. */
bool lam_is_even(const lam_graph *g, const lam_node *map, size_t i);

/* Whether the first derivative is 0 wherever that slope is, whatever follows the map. */
bool lam_has_reliable_zeros(const lam_activity *a, const lam_node *map, size_t i);

/* For x[:, None] - x or the like, a mask that is 0 where both sides read the same element.
 * LAM_NO_VALUE for any other difference. */
lam_value lam_off_own_diagonal(lam_graph *g, const lam_node *node);

/* sqrt(1 + x^2), without overflow. */
static inline lam_value distance_from_i(lam_graph *g, lam_value x)
{
    return combine(g, LAM_FN_HYPOT, x, number(g, x, 1));
}

#endif
