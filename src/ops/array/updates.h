/* What the rows that take indices, or values to update with, ask of them. */
#ifndef LAM_OPS_ARRAY_UPDATES_H
#define LAM_OPS_ARRAY_UPDATES_H

#include "graph/graph.h"

/* take.c. Fails the graph unless they are integers, or may yet be. */
void lam_require_indices(lam_graph *g, const lam_type *indices);

/* updates.c. Fails the graph unless the values broadcast to `part`, and lose no fraction and no
 * imaginary part in its dtype. As in NumPy, they may have more axes if those have extent 1. */
void lam_require_values(lam_graph *g, const lam_type *values, const lam_type *part);

/* Such values in that dtype, without their leading axes of extent 1. */
lam_value lam_node_values(lam_graph *g, lam_value values, lam_dtype dtype);

#endif
