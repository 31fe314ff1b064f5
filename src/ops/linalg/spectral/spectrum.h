/* A decomposition a = left diag(values) right^T, and how far its gradient can be trusted.
 *
 * The gradient through the vectors divides by the gaps between the values. Each rule that does so
 * also estimates its own error, and gives that to the decomposition's `doubt`, as if it were a
 * cotangent. The decomposition's rule then has the whole gradient and the whole error, and fails
 * each matrix that has fewer than two digits left.
 *
 * A tangent cannot know how much of it will cancel later. So it goes by the errors that are
 * infinite, and fails wherever a gap is too small for a result of ordinary size. */
#ifndef LAM_OPS_LINALG_SPECTRAL_SPECTRUM_H
#define LAM_OPS_LINALG_SPECTRAL_SPECTRUM_H

#include "ops/gradients/cotangents.h"
#include "ops/gradients/tangents.h"

/* What eigh and svd become in a graph that is differentiable. Their results are these, and then the
 * codes. LAM_MATRIX_ITSELF is their input, and LAM_DOUBT is zero. eigh has no LAM_RIGHT_ROWS. */
extern const lam_rules lam_eigh_node, lam_svd_node;
/* Markers with the same results, in the body of a loop that is given them. */
extern const lam_rules lam_known_eigh, lam_known_svd;
enum { LAM_VALUES, LAM_MATRIX_ITSELF, LAM_DOUBT, LAM_LEFT_COLUMNS, LAM_RIGHT_ROWS };

/* Both sets of vectors are columns, one for each value. Those of eigh are one and the same. */
typedef struct lam_spectrum {
    lam_value values, matrix, doubt, left, right;
} lam_spectrum;

/* The decomposition that x is a result of, or NULL. */
const lam_node *lam_decomposition_of(const lam_graph *g, lam_value x);

lam_spectrum lam_spectrum_of(lam_graph *g, const lam_node *decomposition);

/* That of the transposed matrix. */
lam_spectrum lam_transposed_spectrum(lam_graph *g, lam_spectrum s);

/* v^T x v, and v x v^T. */
lam_value lam_into_basis(lam_graph *g, lam_value v, lam_value x);
lam_value lam_out_of_basis(lam_graph *g, lam_value v, lam_value x);

/* The size of each matrix, as 1 by 1. It is near the Frobenius norm, but squares nothing. */
lam_value lam_size_of(lam_graph *g, lam_value x);

/* Errors that are Inf where `is_needed` holds but the computed decomposition cannot tell the sum of
 * two different values from zero; or, as a row, one value. Elsewhere they are 0. */
lam_value lam_unless_sums_resolved(lam_graph *g, lam_spectrum s, lam_value is_needed);
lam_value lam_unless_values_resolved(lam_graph *g, lam_spectrum s, lam_value is_needed);

/* A division for each pair of values. */
typedef struct lam_quotients {
    lam_value is_needed;
    lam_value noise;   /* of the numerator, from rounding */
    lam_value swing;   /* its change as the pair's vectors turn by a radian; or LAM_NO_VALUE */
    lam_value divisor; /* their gap, or their sum */
    bool is_weighted;  /* the numerator may depend on the values, and so vanish with the divisor */
} lam_quotients;

/* Their errors, in a derivative of order 1 or 2; Inf where a divisor is too small for that. It is 0
 * for a wide one, since a gradient that is lost in ordinary rounding, as at an optimum, is no
 * failure. */
lam_value lam_error_of(lam_graph *g, lam_spectrum s, lam_quotients q, int order);

/* For a tangent, errors that are Inf where a divisor is too small, and elsewhere 0. */
lam_value lam_unless_apart(lam_graph *g, lam_spectrum s, lam_value is_needed, lam_value divisor,
                           bool is_weighted);

/* The sum of each matrix of errors, as 1 by 1. */
lam_value lam_total_of(lam_graph *g, lam_value errors);

/* Fails the matrices of a tangent that have an infinite error. Either may be LAM_NO_VALUE. */
lam_value lam_unless_lost(lam_graph *g, lam_value errors, lam_value tangent);

/* Gives the doubt the sum of each matrix of errors. */
void lam_give_doubt(lam_backward *b, lam_spectrum s, lam_value errors);

/* What the rule of a decomposition does with the cotangents or the tangents of its vectors. */
typedef struct lam_turning {
    lam_spectrum spectrum;
    /* As rows: the left and the right vectors that are used at all; and the sum of the magnitudes
     * of each one's cotangents. One that is used may have a cotangent of 0 only because its weight
     * is. */
    lam_value is_used[2], sums;
    lam_value doubt; /* so far, or LAM_NO_VALUE */
    bool is_weighted;
    lam_value least; /* for a tangent, the least divisor; else LAM_NO_VALUE */
} lam_turning;

/* The cotangents are columns, one for each value. Either may be LAM_NO_VALUE. */
lam_turning lam_begin_turning(lam_backward *b, lam_value of_left, lam_value of_right);

/* For the tangents. Its errors are all 0 or Inf. */
lam_turning lam_begin_turning_forward(const lam_forward *f);

/* top over a gap or a sum of each pair of values, off the diagonal; and each column of top, which
 * belongs to that result, over its value. Each is 0 where no vector is used. */
lam_value lam_over_pairs(lam_graph *g, lam_turning *t, lam_value top, lam_value divisor);
lam_value lam_over_values(lam_graph *g, lam_turning *t, int result, lam_value top);

/* Adds what other rules gave the matrix itself, and fails the matrices that are in doubt. */
lam_value lam_end_turning(lam_backward *b, const lam_turning *t, lam_value gradient);

/* A right vector's phase follows that of its left one, which is therefore used if either is. */
void lam_use_both_sides(lam_graph *g, lam_turning *t);

/* ---- phases.c. For real vectors, each of these adds no node. ---- */

/* Of a real x, or LAM_NO_VALUE. */
lam_value lam_times_i(lam_graph *g, lam_value x);

/* As a row, Im(v^H x) for each column: how fast x turns that vector's phase. */
lam_value lam_spin_of(lam_graph *g, lam_value vectors, lam_value x);

/* As a row, the imaginary multiple of each vector that is to be added to its textbook tangent. */
lam_value lam_phase_tangents(lam_graph *g, lam_value vectors, lam_value tangent);

/* The transpose of that: the cotangent for the textbook rule, given the spin of the true ones. */
lam_value lam_with_phase_gradient(lam_graph *g, lam_value vectors, lam_value cotangent,
                                  lam_value spin);

/* symmetric.c and singular.c. The tangents of a decomposition's results, from that of its matrix.
 */
void lam_eigh_tangents(lam_forward *f, lam_value da);
void lam_svd_tangents(lam_forward *f, lam_value da);

#endif
