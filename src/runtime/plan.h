/* A plan: a graph made ready to run, for given layouts of its inputs and outputs. */
#ifndef LAM_RUNTIME_PLAN_H
#define LAM_RUNTIME_PLAN_H

#include "schedule/schedule.h"

/* Device memory that a plan keeps for as long as it lasts. */
typedef struct lam_holding {
    struct lam_holding *next;
    lam_runtime *runtime;
    void *memory;
} lam_holding;

typedef struct lam_step {
    const lam_kernel *kernel;
    lam_device_kind device;
    int32_t n_operands, n_scalars;
    const int32_t *buffers; /* by operand; -1 passes NULL */
    const int64_t *offsets; /* into them, in bytes */
    const lam_scalar *scalars;
    int64_t checked_before;
    lam_chunks chunks;
} lam_step;

/* Immutable. */
typedef struct lam_plan {
    const lam_step *steps;
    int32_t n_steps;
    int32_t n_external; /* inputs and outputs */
    const lam_buffer *temporaries;
    lam_scratch_plan scratch[LAM_DEVICE_KINDS];
    int64_t n_checked;
    const lam_check *checks; /* in the graph's order */
} lam_plan;

/* plan.c. The graph, and the bodies of its loops, are of primitives. The plan does not refer to the
 * graph or the signature, which may be freed; but it does to the data of the graph's constants. */
lam_status lam_plan_create(const lam_target *target, lam_graph *g, const lam_signature *signature,
                           lam_plan *plan);
/* Gives each task of a finished schedule its kernel, and each temporary its memory. */
lam_status lam_plan_prepare(lam_schedule *s, lam_plan *plan);
/* Follows each run. If that was captured, its CUDA graph keeps them. */
lam_status lam_lend_holdings(const lam_holding *holdings);
void lam_release_holdings(lam_holding *holdings);

/* loop.c. Prepares a loop's task, and the steps of its body. */
lam_status lam_prepare_loop(lam_arena *arena, const lam_task *task, lam_step *step);

/* print.c. Likewise for a print's. */
lam_status lam_prepare_print(lam_arena *arena, const lam_task *task, lam_step *step);

/* run.c */

/* `external` has the data of the inputs, then of the outputs. If `checks`, waits for the work and
 * reports its first failure. */
lam_status lam_plan_run(const lam_plan *plan, lam_runtime *const runtimes[LAM_DEVICE_KINDS],
                        void *const *external, const double *scalars, bool checks);

/* Makes sure that the devices have the scratch memory for such a run. */
lam_status lam_plan_reserve(const lam_plan *plan, lam_runtime *const runtimes[LAM_DEVICE_KINDS],
                            bool checks);

/* One device, during a run. */
typedef struct lam_frame {
    lam_runtime *runtime;
    char *scratch;
    uint64_t *first_failure;
} lam_frame;

lam_status lam_run_steps(const lam_plan *plan, const lam_frame frames[LAM_DEVICE_KINDS],
                         void *const *external, const double *scalars, int64_t checked_before);

/* failure.c */

/* Sets the context's message, index and step from a run's first failure. */
lam_status lam_report_failure(lam_context *ctx, const lam_plan *plan, uint64_t failure);

#endif
