/* Functions of a matrix that are smooth even where its vectors are not. Each node is a marker: its
 * first input is its value, computed in the ordinary way, and its rule goes straight to the matrix.
 */
#ifndef LAM_OPS_LINALG_SPECTRAL_FUNCTIONS_H
#define LAM_OPS_LINALG_SPECTRAL_FUNCTIONS_H

#include "ops/linalg/spectral/differences.h"
#include "ops/linalg/spectral/spectrum.h"

/* In each of these, `value` may have more batch axes than the matrix, from f's operands. */

/* funm.c. v diag(f(w)) v^T, exact to second order. */
lam_value lam_node_funm(lam_graph *g, lam_value value, lam_spectrum s, lam_weighting f);

/* singular_funm.c. u diag(f(s)) v^T; or v diag(f(s)) v^T, if `is_even`. */
lam_value lam_node_singular_funm(lam_graph *g, lam_value value, lam_spectrum s, lam_weighting f,
                                 bool is_even);

/* polar.c. u v^T, exact to any order. */
lam_value lam_node_polar_factor(lam_graph *g, lam_value value, lam_spectrum s);

/* ---- exchange.c ---- */

/* Whether weights that are pieced together from these values vary only through w, and through
 * numbers that they all share. */
bool lam_are_exchangeable(lam_graph *g, lam_value w, const lam_value *pieces, int32_t count);

/* lam_first_differences; but with no jump between two values that f treats alike. */
lam_differences lam_slopes_of(lam_graph *g, lam_weighting f, lam_value w);

/* ---- functions.c ---- */

/* One function of the value alone; and weights that depend only on the position. The body is NULL
 * on failure. */
lam_weighting lam_elementary_weighting(lam_graph *g, lam_function function, lam_dtype dtype);
lam_weighting lam_fixed_weighting(lam_graph *g, lam_value weights);

/* The inputs of one of the nodes above. `others` are its own affair, or LAM_NO_VALUE. */
typedef struct lam_spectral_inputs {
    lam_value value;
    lam_spectrum spectrum;
    lam_value others[2];
    lam_weighting f; /* its body may be NULL */
} lam_spectral_inputs;

lam_value lam_node_of_spectrum(lam_graph *g, const lam_rules *op, const lam_spectral_inputs *in);
lam_spectral_inputs lam_spectral_inputs_of(const lam_node *node);

extern const struct lam_schema lam_weighting_schema;

/* It needs the tangents of the matrix, the `others` and the operands. */
lam_needs_rule lam_spectral_needs;

#define LAM_SPECTRAL_ROW(name_, gradient_, tangent_)                                               \
    {                                                                                              \
        .about = {.name = (name_), .n_outputs = 1}, LAM_MARKER(gradient_, tangent_),               \
        .needs = lam_spectral_needs, .batch = lam_batch_spectral, .schema = &lam_weighting_schema, \
        .takes_adjoints = true                                                                     \
    }

/* Something that is made of f at the values, such as its weights. */
typedef lam_value lam_weighing(lam_graph *g, lam_weighting f, lam_value w);

/* Gives f's operands their gradients, from the cotangent of what `of` makes of f. */
void lam_give_operands(lam_backward *b, const lam_spectral_inputs *in, lam_weighing *of,
                       lam_value cotangent);

/* The tangent that its operands give to that; or LAM_NO_VALUE. */
lam_value lam_tangent_by_operands(const lam_forward *f, const lam_spectral_inputs *in,
                                  lam_weighing *of);

/* left diag(df) right^T, for the tangent df that the operands give to the weights. */
lam_value lam_reweighted(const lam_forward *f, const lam_spectral_inputs *in, lam_value left,
                         lam_value right);

/* Gives the doubt of the quotients across f's jumps, for a cotangent `core` in the basis of the
 * vectors. */
void lam_doubt_jumps(lam_backward *b, const lam_spectral_inputs *in, lam_differences slopes,
                     lam_value core);

/* The errors of those quotients in a tangent, or LAM_NO_VALUE. */
lam_value lam_lost_jumps(lam_graph *g, const lam_spectral_inputs *in, lam_differences slopes);

/* Whether the weights may depend on the values, and not only on their positions. */
bool lam_weighs_by_value(const lam_graph *g, lam_weighting f);

#endif
