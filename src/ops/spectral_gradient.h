/* Gradients of functions of symmetric matrices, which exist even where eigenvectors have none. */
#ifndef LAM_OPS_SPECTRAL_GRADIENT_H
#define LAM_OPS_SPECTRAL_GRADIENT_H

#include "ops/backward.h"
#include "ops/primitives.h"

/* The symmetric parts of v^T x v and of v x v^T. */
lam_value lam_into_basis(lam_graph *g, lam_value v, lam_value x);
lam_value lam_out_of_basis(lam_graph *g, lam_value v, lam_value x);

/* If the node's product of `factors`, as a contraction describes it, completes some spelling of
 * v diag(d) v^T for the eigenvectors v of a matrix a: gives their share of the gradient straight to
 * a and to d, and returns true. */
bool lam_give_as_matrix_function(lam_backward *b, const lam_value factors[2],
                                 const lam_contract_attrs *attrs);

#endif
