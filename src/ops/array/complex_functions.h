/* The elementwise functions of complex numbers. Each is a formula in functions of reals, so no
 * kernel has complex arithmetic, and all of it fuses. */
#ifndef LAM_OPS_ARRAY_COMPLEX_FUNCTIONS_H
#define LAM_OPS_ARRAY_COMPLEX_FUNCTIONS_H

#include "ops/algebra.h"

static const char lam_takes_no_complex[] = "takes no complex values; use real, imag or abs first";

/* ---- complex_arithmetic.c ---- */

bool lam_takes_complex(lam_function f);

/* A function that does, of arguments of which some are complex. `type` is the result's. */
lam_value lam_complex_function(lam_graph *g, lam_function f, const lam_type *type,
                               const lam_value *args);

/* `f` is LAM_FN_MULTIPLY or LAM_FN_MUL_NO_NAN. */
lam_planes lam_planes_product(lam_graph *g, lam_function f, lam_planes a, lam_planes b);

/* ---- holomorphic.c ---- */

bool lam_is_holomorphic(lam_function f);

/* The marker on such a function's value. Its other inputs are the arguments, and its attribute is
 * the function. */
extern const lam_rules lam_holomorphic_marker;

/* Its arguments have the result's dtype. Its derivative is by its slope, and not through its
 * formula, whose branches are not smooth. */
lam_value lam_holomorphic_function(lam_graph *g, lam_function f, const lam_type *type,
                                   const lam_value *args);

#endif
