/* A whole region as scalar code, for a back end that compiles source.
 *
 * Only the numbers 0, 1 and -1 are built in. So programs that differ in any other have the same
 * source, and are compiled once. */
#ifndef LAM_KERNEL_IR_UNROLLED_STRETCHES_H
#define LAM_KERNEL_IR_UNROLLED_STRETCHES_H

#include "kernel_ir/unrolled/scalars.h"

/* Consecutive instructions that all have a scalar form. Its nodes are those in [first, end). */
typedef struct lam_stretch {
    int32_t n_instructions; /* 0 where none begins */
    lam_ref first, end;
    const lam_scalar_output *outputs;
    int32_t n_outputs;
} lam_stretch;

typedef struct lam_unrolled {
    const lam_scalar_node *nodes;
    const bool *is_live;          /* by node: an output depends on it */
    const lam_stretch *stretches; /* by instruction; the common section has none */
} lam_unrolled;

/* Leaves `unrolled` empty if the region is far too large for one thread. False when out of memory.
 */
bool lam_unroll_region(lam_arena *arena, const lam_region *region, lam_unrolled *unrolled);

#endif
