/* Reading and updating a table by an array of indices. */
#ifndef LAM_OPS_PRIMITIVES_GATHER_H
#define LAM_OPS_PRIMITIVES_GATHER_H

#include "kernel_ir/gather.h"
#include "ops/primitives.h"

/* Where indices apply. They are along `axis` of the table, and their first `before` and last
 * `after` axes run together with the table's on either side of it:
 *
 *     table    [outer..., before..., extent,    after..., inner...]
 *     indices            [before..., picked..., after...]
 *     values   [outer..., before..., picked..., after..., inner...]
 *
 * So `take` has neither kind, and `take_along_axis` has no outer or inner axes. */
typedef struct lam_indexing {
    int32_t axis, before, after;
} lam_indexing;

/* A gather's inputs are a table and int32 or int64 indices, and it gives the values. A scatter has
 * the values as a third input, and gives the updated table. */
typedef struct lam_gather_attrs {
    lam_type result;
    lam_indexing at;
    int32_t update; /* a scatter's lam_update */
} lam_gather_attrs;

extern const lam_schema lam_gather_schema;

/* For each axis of the values, the one of the table and the one of the indices that run along it;
 * or -1. */
typedef struct lam_gather_axes {
    int of_table[LAM_MAX_RANK], of_indices[LAM_MAX_RANK];
} lam_gather_axes;

/* ---- gather.c ---- */

extern const lam_rules lam_gather_primitive;

lam_gather_axes lam_axes_of_gather(const lam_graph *g, const lam_node *node);

/* The type of the values, with the table's dtype. */
lam_type lam_gathered_type(const lam_type *table, const lam_type *indices, lam_indexing at);

/* `table`, with the extents of `like` along the outer and the inner axes; or with 1, if it is NULL.
 * `like` has the rank of the table or of the values. */
lam_type lam_table_like(const lam_type *table, lam_indexing at, const lam_type *like);

/* Integers of any dtype, as int32 or int64. */
lam_value lam_node_indices(lam_graph *g, lam_value indices);

lam_value lam_node_gather(lam_graph *g, lam_value table, lam_value indices, lam_indexing at);

/* ---- scatter.c ---- */

/* The row that gradients and passes see, and the primitive that it expands to if the axis is not
 * short. That takes the dtypes that lam_gather in kernel_ir/backend.h does, and complex ones in
 * place of real ones; a sum's table may be LAM_NO_VALUE, for zeros. */
extern const lam_rules lam_op_scatter, lam_scatter_primitive;

/* Converts and broadcasts the values as need be. */
lam_value lam_node_scatter(lam_graph *g, lam_update update, lam_value table, lam_value indices,
                           lam_value values, lam_indexing at);

/* ---- scatter_gradient.c ---- */

void lam_scatter_gradient(struct lam_backward *b);
void lam_scatter_tangent(struct lam_forward *f);

#endif
