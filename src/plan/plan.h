/* A plan: a graph made ready to run on one device, for given layouts of its inputs and outputs. */
#ifndef LAM_PLAN_PLAN_H
#define LAM_PLAN_PLAN_H

#include "core/backend.h"
#include "graph/graph.h"

/* Buffers are numbered: the graph's inputs, then the outputs, then the plan's temporaries. */

typedef struct lam_input_layout {
    const int64_t *strides;
    int32_t same_as; /* the output that is this very tensor, or -1 */
} lam_input_layout;

typedef struct lam_output_layout {
    lam_value value;
    lam_dtype dtype; /* the value is converted to it */
    const int64_t *strides;
    bool overlaps; /* with an input, in some other way than same_as */
} lam_output_layout;

typedef struct lam_signature {
    const lam_input_layout *inputs; /* one for each of the graph's */
    const lam_output_layout *outputs;
    int32_t n_outputs;
} lam_signature;

typedef struct lam_step {
    const lam_kernel *kernel;
    int32_t n_operands, n_scalars;
    const int32_t *buffers; /* by operand; -1 passes NULL */
    const int64_t *offsets; /* into them, in bytes */
    const lam_scalar *scalars;
} lam_step;

/* Immutable. */
typedef struct lam_plan {
    const lam_step *steps;
    int32_t n_steps;
    int32_t n_external;           /* inputs and outputs */
    const int64_t *temporaries;   /* their offsets in scratch memory */
    size_t kernel_scratch_offset; /* after the temporaries */
    size_t scratch_bytes;
} lam_plan;

/* Puts the plan in `arena`. It does not refer to the graph or the signature, which may be freed. */
lam_status lam_plan_create(lam_runtime *runtime, lam_graph *g, const lam_signature *signature,
                           lam_arena *arena, lam_plan *plan);

/* `external` has the data of the inputs, then of the outputs. Given `failure`, waits for the work
 * and sets it to the first (see region/opcodes.h), or to LAM_NO_FAILURE. */
lam_status lam_plan_run(const lam_plan *plan, lam_runtime *runtime, void *const *external,
                        const double *scalars, uint64_t *failure);

#endif
