/* Finds the functions of a matrix that a program spells with its vectors.
 *
 * A sum over the values k, each term of which has two entries of the k-th vectors and a weight that
 * depends on k only through the k-th value, is linear in u diag(f(w)) v^T. That holds however its
 * factors are grouped, so v @ (f(w) * (v.T @ x)) is one too. Such a sum gets a stand-in that is
 * made of the nodes of functions.h. One that cannot be proved to have this form is left as it is,
 * and its gradient goes through the vectors, which is right or fails. */
#ifndef LAM_OPS_LINALG_SPECTRAL_RECOGNITION_H
#define LAM_OPS_LINALG_SPECTRAL_RECOGNITION_H

#include "ops/gradients/cotangents.h"

/* The stand-ins for a derivative with respect to the xs. */
lam_stand_ins lam_find_matrix_functions(lam_graph *g, size_t n_xs, const lam_value *xs);

#endif
