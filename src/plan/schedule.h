/* A plan in the making: where each value lives, and the tasks that compute them. It lives in its
 * graph's arena, and keeps its first error in the graph. */
#ifndef LAM_PLAN_SCHEDULE_H
#define LAM_PLAN_SCHEDULE_H

#include "contract/contraction.h"
#include "plan/plan.h"
#include "region/region.h"

typedef struct lam_place {
    int32_t buffer; /* LAM_NONE until the value is placed */
    int64_t offset; /* in bytes */
    int64_t strides[LAM_MAX_RANK];
} lam_place;

typedef enum lam_task_kind { LAM_TASK_COPY, LAM_TASK_CONTRACTION, LAM_TASK_REGION } lam_task_kind;

/* A step, before a back end has prepared it. */
typedef struct lam_task {
    lam_task_kind kind;
    union {
        lam_copy *copy;
        lam_contraction *contraction;
        lam_region *region;
    };
    int32_t n_operands, n_scalars;
    int32_t buffers[LAM_REGION_MAX_OPERANDS];
    int64_t offsets[LAM_REGION_MAX_OPERANDS]; /* in bytes */
    lam_scalar scalars[LAM_REGION_MAX_SCALARS];
} lam_task;

static inline bool lam_task_writes(const lam_task *task, int32_t operand)
{
    return task->kind == LAM_TASK_REGION ? task->region->operands[operand].is_written
                                         : operand == LAM_C;
}

typedef struct lam_schedule {
    lam_graph *g;
    const lam_runtime *runtime;
    const lam_signature *signature;
    bool *needed;      /* by value: whether an output depends on it */
    lam_place *places; /* by value */
    int32_t n_external;
    int64_t *temporary_bytes;
    int32_t n_temporaries;
    lam_task *tasks;
    int32_t n_tasks;
    struct lam_resident *residents; /* what the last task has in its tile, if it is a region */
    int32_t n_residents;
} lam_schedule;

/* schedule.c. Given the first three fields, fills in the rest. If `in_place` is false, an output
 * that is also an input is computed in a temporary. */
lam_status lam_schedule_build(lam_schedule *s, bool in_place);
bool lam_is_needed(const lam_schedule *s, const lam_node *node);
/* Appends a task. NULL on failure. */
lam_task *lam_schedule_add(lam_schedule *s, lam_task_kind kind);

/* place.c */
/* Places the inputs, and the values that can be computed right in their outputs. */
void lam_place_externals(lam_schedule *s, bool in_place);
lam_place lam_place_of_output(const lam_schedule *s, int32_t output);
/* A new buffer, in row-major order. */
lam_place lam_place_temporary(lam_schedule *s, const lam_type *type);
/* The value's place, which is a new temporary if it had none. */
const lam_place *lam_place_result(lam_schedule *s, lam_value value);
/* Places a view node's result within its input. */
void lam_place_view(lam_schedule *s, const lam_node *node);
/* Whether the two places hold the same elements of a value of this type. */
bool lam_same_place(const lam_schedule *s, const lam_type *type, const lam_place *a,
                    const lam_place *b);

/* fuse.c: forming regions. */

/* A batch of matrices in a buffer. */
typedef struct lam_matrices {
    int32_t buffer; /* LAM_NONE if absent */
    int64_t offset; /* in bytes */
    int64_t rows, cols, row_stride, col_stride;
    int64_t batch_strides[LAM_MAX_RANK];
} lam_matrices;

/* One small-matrix operation, from memory to memory. */
typedef struct lam_lane_work {
    lam_opcode opcode;
    unsigned options;
    int detail;
    lam_scalar alpha, beta;
    lam_dtype dtype;
    bool singly;
    int batch_rank;
    int64_t batch_shape[LAM_MAX_RANK];
    lam_matrices args[LAM_REGION_MAX_ARGS], results[LAM_REGION_MAX_RESULTS], codes;
} lam_lane_work;

/* Adds the work to the last task if that is a region that can take it, and else starts one. */
void lam_fuse(lam_schedule *s, const lam_lane_work *work);
/* Drops the stores that no later task reads, and finishes every region. */
void lam_finish_regions(lam_schedule *s);

/* lane_work.c */
void lam_schedule_matrix_node(lam_schedule *s, const lam_node *node);
/* Schedules a batch of small real products as lane work, if the back end is faster that way. */
bool lam_schedule_as_lanes(lam_schedule *s, const lam_contraction *contraction,
                           const lam_place *const places[LAM_SIDES], lam_scalar alpha,
                           lam_scalar beta);

/* memory.c */
/* Whether no task reads an input after another has overwritten it as an output. */
bool lam_in_place_is_safe(const lam_schedule *s);
/* Gives each temporary an offset, sharing memory by liveness. Returns the bytes in all. */
int64_t lam_place_temporaries(lam_schedule *s, int64_t *offsets);

#endif
