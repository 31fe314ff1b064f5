/* What a program is debugged with: printing, and the search for the first NaN. control/ defines
 * both. Each of their nodes has one result, which is never computed. */
#ifndef LAM_OPS_DEBUG_H
#define LAM_OPS_DEBUG_H

#include "graph/graph.h"

/* ---- control/debug_print.c ---- */

/* The inputs are the values to print. */
typedef struct lam_print_attrs {
    const char *format; /* see core/format.h */
    int64_t n_mapped;   /* leading axes, which all the inputs have; there is a line for each item */
    int64_t is_guarded; /* the last input is no value, but a bool that says whether to print */
} lam_print_attrs;

extern const lam_rules lam_print_primitive;

/* ---- control/nan_check.c. Each does nothing unless the context's settings ask for it. ---- */

/* Checks the results of one of the user's operations, which has just become the nodes of g from
 * `first_node` on. */
void lam_check_results(lam_graph *g, const lam_node *node, int32_t first_node,
                       const lam_value *results);

/* Checks a tangent or a cotangent that a rule gives. That of a guarded node may not be wanted, so
 * it is checked only as it leaves the branch or the loop. */
void lam_check_derivative_of_rule(lam_graph *g, lam_value derivative);

#endif
