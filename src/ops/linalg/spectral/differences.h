/* Divided differences of a scalar function: f[x, y] = (f(x) - f(y)) / (x - y), which is f'(x) at
 * x = y, and f[x, y, z] = (f[x, y] - f[y, z]) / (x - z). They are the derivatives of a function of
 * a matrix, in the basis of its eigenvectors.
 *
 * The quotients cancel as the points come together. So, like a derivative, each is instead carried
 * through the function's steps, by rules that have no such cancellation (Reps and Rall, 2003). No
 * two points are ever taken to be equal. */
#ifndef LAM_OPS_LINALG_SPECTRAL_DIFFERENCES_H
#define LAM_OPS_LINALG_SPECTRAL_DIFFERENCES_H

#include "graph/graph.h"

/* The weight of each value. The body has only maps of scalars. Its first input is the value, and
 * the others stand for the operands. Each operand broadcasts against the values: it is one
 * parameter for them all, or else has a last axis as long as theirs and no derivative. Values for
 * which any of the latter differ lie on different pieces of the function. */
typedef struct lam_weighting {
    const lam_graph *body;
    const lam_value *operands;
    bool is_exchangeable; /* its pieces may be one function after all: see lam_slopes_of */
} lam_weighting;

/* The function itself. */
lam_value lam_weights_at(lam_graph *g, lam_weighting f, lam_value w);

/* Any member is LAM_NO_VALUE where it would be all zeros. */
typedef struct lam_differences {
    lam_value value;
    lam_value jumps; /* 1 for a pair that lies on two pieces */
    lam_value bends; /* 1 for one that has the corner of a maximum or an abs between */
} lam_differences;

/* Of every pair of values: a matrix. */
lam_differences lam_first_differences(lam_graph *g, lam_weighting f, lam_value w);

/* Of every three: it has three axes for the last of w. It may be LAM_NO_VALUE. */
lam_value lam_second_differences(lam_graph *g, lam_weighting f, lam_value w);

/* f[0, w], along each value's own piece. It may be LAM_NO_VALUE. */
lam_value lam_differences_from_zero(lam_graph *g, lam_weighting f, lam_value w);

/* secants.c. The same of one elementary function, at two points or three, which broadcast.
 * `other` is a second argument that stands still, or LAM_NO_VALUE. */
lam_value lam_secant(lam_graph *g, int function, const lam_value u[2], lam_value other);
lam_value lam_second_secant(lam_graph *g, int function, const lam_value u[3], lam_value other);

#endif
