/* The derivatives of a symmetric matrix of which only one triangle is read. */
#ifndef LAM_OPS_LINALG_ONE_TRIANGLE_H
#define LAM_OPS_LINALG_ONE_TRIANGLE_H

#include "ops/gradients/cotangents.h"
#include "ops/gradients/tangents.h"

/* Gives `a` its gradient, for an operation that reads its lower triangle, or else its `upper`.
 *
 * `symmetric_gradient` has the type of `a`, and shares each pair's gradient evenly between its two
 * entries. That is right along symmetric directions, and is what a covariance gets. A matrix whose
 * other triangle is no mirror image, or does not move like one, gets the derivative of what was
 * computed: all of each pair's gradient in the entry that was read. */
void lam_give_triangle(lam_backward *b, lam_value a, bool upper, lam_value symmetric_gradient);

/* Likewise for a function that reads both triangles, given its true gradient. That is made
 * symmetric only if `a` moves as a square variable does, or is symmetric by construction. */
void lam_give_both_triangles(lam_backward *b, lam_value a, lam_value gradient);

/* The transposes of those two, for a node's first input: the tangent of the matrix that it reads.
 */
lam_value lam_tangent_of_triangle(const lam_forward *f, bool upper);
lam_value lam_tangent_of_both_triangles(const lam_forward *f);

/* Whether x is square, and its triangles may depend on the variables differently. A loop's body
 * cannot see that of its inputs, and is told. */
bool lam_may_be_lopsided(const lam_activity *a, lam_value x);

#endif
