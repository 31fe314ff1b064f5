/* The primitives that every operation expands into, and that plans know how to run. Their
 * builders trust the shapes that they are given: the operation's own rule has checked them. The
 * one for small matrices is in matrix_nodes.h. */
#ifndef LAM_OPS_PRIMITIVES_H
#define LAM_OPS_PRIMITIVES_H

#include "contract/network.h"
#include "graph/graph.h"

extern const lam_rules lam_view_primitive, lam_flatten_primitive, lam_convert_primitive,
    lam_contract_primitive;

/* The same elements, indexed another way. Axis i of the input runs along axis_of[i] of the result.
 * Two axes that meet give a diagonal; a result axis that none runs along is broadcast. An axis of
 * extent 1 stretches, and may be dropped with -1; a longer one is read from start[i] on. */
typedef struct lam_view_attrs {
    lam_type result;
    int axis_of[LAM_MAX_RANK];
    int64_t start[LAM_MAX_RANK];
} lam_view_attrs;

/* Inputs a, b and c: alpha * (a b) + beta * c. Without b, a alone is summed and scaled; without c,
 * nothing is added. c has the result's shape. Terms are as lam_fold takes them. */
typedef struct lam_contract_attrs {
    lam_term a, b, out;
    lam_type result;
    lam_scalar alpha, beta;
    bool conjugate_a;
} lam_contract_attrs;

/* Views. */
lam_value lam_node_view(lam_graph *g, lam_value x, const lam_view_attrs *view);
/* Gives x, whose axes are labelled `from`, the axes `to` and the shape of `result`. */
lam_value lam_node_relabel(lam_graph *g, lam_value x, const lam_term *from, const lam_term *to,
                           const lam_type *result);
/* Swaps the last two axes, if `when`. */
lam_value lam_node_transpose(lam_graph *g, lam_value x, bool when);
/* The diagonal of the last two axes, on which column - row = offset. */
lam_value lam_node_diagonal(lam_graph *g, lam_value x, int64_t offset);
/* Broadcasts all but the last two axes to the shape of `batch`. */
lam_value lam_node_broadcast_batch(lam_graph *g, lam_value x, const lam_type *batch);
/* Adds a last axis of extent 1, or drops one. */
lam_value lam_node_to_column(lam_graph *g, lam_value x);
lam_value lam_node_from_column(lam_graph *g, lam_value x);

lam_value lam_node_flatten(lam_graph *g, lam_value x);
lam_value lam_node_convert(lam_graph *g, lam_value x, lam_dtype dtype);

lam_value lam_node_contract(lam_graph *g, lam_value a, lam_value b, lam_value c,
                            const lam_contract_attrs *attrs);
/* x + beta * c, for two values of one shape, in their promoted dtype. Folds into the contraction
 * that computes x where it can. */
lam_value lam_node_accumulate(lam_graph *g, lam_value x, lam_scalar beta, lam_value c);

/* Whether a product of exact dtype can be scaled by it. */
static inline bool lam_is_whole(double x)
{
    return x >= -0x1p63 && x < 0x1p63 && (double)(int64_t)x == x;
}

#endif
