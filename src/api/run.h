/* A run of a program, between the public functions and the planner. */
#ifndef LAM_API_RUN_H
#define LAM_API_RUN_H

#include "api/recorder.h"
#include "runtime/cache.h"

/* Tensors are numbered: the inputs, and then the outputs. */
static inline const lam_tensor *lam_run_tensor(const lam_run *run, size_t index)
{
    return index < run->n_inputs ? &run->inputs[index] : &run->outputs[index - run->n_inputs];
}

static inline lam_mode lam_mode_of(const lam_run *run, size_t output)
{
    return run->modes ? run->modes[output] : LAM_WRITE;
}

/* "input 2 (y)" or "output 0". */
lam_phrase lam_run_name(const lam_run *run, size_t index);

/* How a tensor shares memory with the outputs; for an output, with the earlier ones. */
typedef struct lam_sharing {
    int32_t same_as;  /* the first output that is this very tensor, or -1 */
    int32_t overlaps; /* of an output: an input lies in it in some other way */
} lam_sharing;

/* specialize.c. Each takes a run whose tensors have sound headers, and checks the rest. */

/* Fills in the entry's results and devices. */
lam_status lam_run_infer(lam_context *ctx, const lam_run *run, lam_cache_entry *entry);

/* Fills in the entry's plan. `explanation` may be NULL. */
lam_status lam_run_plan(lam_context *ctx, const lam_run *run, const lam_sharing *sharing,
                        FILE *explanation, lam_cache_entry *entry);

/* nan_blame.c. After a run that gave LAM_ERR_NAN for a derivative: has the context's message name
 * the operation that is to blame, if that can be found. It may drop the run's plan. */
lam_status lam_blame_derivative(lam_context *ctx, const lam_run *run, const lam_sharing *sharing);

#endif
