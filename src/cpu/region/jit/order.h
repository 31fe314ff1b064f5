/* The order in which a routine computes its nodes. */
#ifndef LAM_CPU_REGION_JIT_ORDER_H
#define LAM_CPU_REGION_JIT_ORDER_H

#include "kernel_ir/unrolled/scalars.h"

/* Lists the nodes that the outputs and the stores of the routine at hand need, each after its
 * arguments. Every load comes before the first store, which may overwrite it. NULL when out of
 * memory. */
const lam_ref *lam_order_scalars(lam_arena *arena, const lam_scalar_code *code,
                                 const lam_scalar_output *outputs, int32_t n_outputs,
                                 int32_t *count);

#endif
