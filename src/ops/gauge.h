/* At equal eigenvalues or singular values, the vectors are one choice of basis among many: a gauge.
 * What is computed from them depends on that choice until their axis has been summed in pairs, as
 * it is in v f(w) v^T x. */
#ifndef LAM_OPS_GAUGE_H
#define LAM_OPS_GAUGE_H

#include "ops/backward.h"

/* A decomposition's result, and the axis that counts its vectors: -1 or -2. */
typedef struct lam_vectors {
    lam_value value;
    int axis;
} lam_vectors;

/* The same vectors, for a rule that finds its own gradient at equal values. */
lam_value lam_node_settled(lam_graph *g, lam_value vectors);

/* By value, from the first vectors on: whether it comes from them but is free of their gauge, or is
 * the cotangent of such a one. NULL if the gauge goes into more than one other decomposition, where
 * following it from each in turn would take quadratic time; and on failure. */
const bool *lam_find_gauge_free(const lam_backward *b, const lam_vectors *vectors, int count);

#endif
