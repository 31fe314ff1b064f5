/* Gradients through the vectors of a decomposition, where its values repeat.
 *
 * Those divide by the gaps between the values. If the loss does not depend on the gauge, each
 * numerator vanishes with its gap, and the quotient is that of their rates as the values part. */
#ifndef LAM_OPS_CLUSTERS_H
#define LAM_OPS_CLUSTERS_H

#include "ops/gauge.h"

/* Values closer than this, for each matrix, are taken to be equal. They are along the last axis,
 * and come from a matrix whose larger side is `size`. It has two axes of extent 1. */
lam_value lam_cluster_width(lam_graph *g, lam_value values, int64_t size);

/* 1 / x, or 0 where |x| is at most `width`. */
lam_value lam_reciprocal_beyond(lam_graph *g, lam_value x, lam_value width);

/* Rates of change: distinct, positive and whole for the values, and what follows for the cotangent
 * of each set of vectors. Each of those is LAM_NO_VALUE if it is zero, or cannot be had. */
typedef struct lam_parting {
    lam_value values, cotangents[2];
} lam_parting;

/* All are results of the node at hand. */
lam_parting lam_part_values(const lam_backward *b, lam_value values, const lam_vectors *vectors,
                            int count);

/* The rounding error of a product with each column of x, as a row. */
lam_value lam_noise_of_columns(lam_graph *g, lam_value x);

typedef struct lam_vanishing {
    lam_value value, rate, noise;
} lam_vanishing;

/* top / bottom; but its limit where the bottom is mere noise, or is small and the two agree within
 * the top's. The top's parts may be LAM_NO_VALUE. The limit is not differentiated. */
lam_value lam_quotient_or_limit(lam_graph *g, lam_vanishing top, lam_vanishing bottom);

#endif
