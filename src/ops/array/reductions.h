/* What the rows of reductions share. */
#ifndef LAM_OPS_ARRAY_REDUCTIONS_H
#define LAM_OPS_ARRAY_REDUCTIONS_H

#include "graph/relation.h"
#include "ops/algebra.h"
#include "ops/array/lines.h"

/* The first two parameters of each. */
enum { LAM_REDUCED_AXES, LAM_KEEPS_AXES, LAM_OWN_PARAM };
#define LAM_AXES "axis", LAM_PARAM_LIST, {.list = {0}}, "the axes that are reduced; by default, all"
#define LAM_KEEPDIMS LAM_FLAG("keepdims", false, "keep them, with extent 1")

extern const lam_param_info lam_reduction_params[2];

/* The detail of such a row. */
typedef struct lam_reduction {
    enum {
        LAM_KEEPS_DTYPE,
        LAM_WIDENS_INTEGERS,
        LAM_GIVES_FLOAT,
        LAM_GIVES_INT64,
        LAM_GIVES_BOOL,
    } dtype;
    lam_function combiner; /* for rows that share their rules */
    bool takes_complex, gives_real, needs_an_entry;
} lam_reduction;

/* Its shape rule, and the part of that which concerns dtypes. */
void lam_relate_reduction(lam_relation *r);
void lam_relate_reduced_dtype(lam_relation *r);

/* The rest is for its expansion. */

static inline lam_function lam_combiner_of(const lam_node *node)
{
    return ((const lam_reduction *)node->op->detail)->combiner;
}

/* As bits. */
uint64_t lam_reduced_axes(lam_graph *g, const lam_node *node);

/* The input, in the result's dtype; but in float32 for half precision, which is rounded only at the
 * end. */
lam_value lam_working_input(lam_graph *g, const lam_node *node);

/* Gives a value with the result's elements its shape and its dtype. */
lam_value lam_as_result(lam_graph *g, const lam_node *node, lam_value x);

/* The axes stay, with extent 1. */
lam_value lam_sum_along(lam_graph *g, lam_value x, uint64_t axes);

/* y, a reduction of x that has kept its axes, with `slope` as its derivative by each entry of x.
 * Higher derivatives are those of the slope. */
lam_value lam_node_with_slope(lam_graph *g, lam_value y, lam_value x, lam_value slope);

#endif
