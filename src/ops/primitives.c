/* What all the primitives share. */
#include "ops/primitives.h"

#include <string.h>

lam_status lam_infer_stated(lam_graph *g, const lam_node *node, lam_type *results)
{
    (void)g;
    results[0] = *(const lam_type *)node->attrs;
    return LAM_OK;
}

lam_type lam_tidy_type(const lam_type *type, lam_dtype dtype)
{
    lam_type tidy = {.dtype = dtype, .rank = type->rank};
    memcpy(tidy.shape, type->shape, type->rank * sizeof *type->shape);
    return tidy;
}
