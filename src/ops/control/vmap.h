/* A body that is applied to each item of a batch. Only a recording holds such a node. It expands to
 * ordinary nodes with one more axis, so gradients, rewrites and fusion never meet one. */
#ifndef LAM_OPS_CONTROL_VMAP_H
#define LAM_OPS_CONTROL_VMAP_H

#include "graph/graph.h"

/* The node's inputs and results are its body's. The mapped arguments come first among the inputs,
 * and then the outer values that the body captured. A negative axis counts from the end. */
typedef struct lam_vmap_attrs {
    const lam_graph *body;
    lam_list in_axes;  /* by argument */
    lam_list out_axes; /* by result; or LAM_UNMAPPED */
    int64_t size;      /* or LAM_UNKNOWN, to leave it to the arguments */
} lam_vmap_attrs;

extern const lam_rules lam_op_vmap;

/* How many items these arguments have, or LAM_UNKNOWN. Fails the graph if one lacks its axis, or if
 * they disagree. It reads no body. */
int64_t lam_count_items(lam_graph *g, const lam_vmap_attrs *attrs, const lam_value *arguments);

/* The type of x without that axis, which x has if its rank is known. */
lam_type lam_item_type(const lam_type *x, int64_t axis);

#endif
