/* A schedule is a plan in the making: where each value lives, and the tasks that compute them. It
 * lives in its graph's arena, and keeps its first error in the graph. This folder adds the tasks
 * that are not regions. */
#ifndef LAM_SCHEDULE_TASKS_TASKS_H
#define LAM_SCHEDULE_TASKS_TASKS_H

#include "kernel_ir/contraction.h"
#include "kernel_ir/region.h"
#include "schedule/analysis/analysis.h"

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

/* Reals that are parts of complex numbers, and so lie between the other parts. */
typedef enum lam_plane { LAM_NO_PLANE, LAM_REAL_PLANE, LAM_IMAGINARY_PLANE } lam_plane;

typedef struct lam_place {
    int32_t buffer; /* LAM_NONE until the value is placed */
    int64_t offset; /* in bytes */
    int64_t strides[LAM_MAX_RANK];
    int64_t iteration_stride; /* within a loop in lanes: from one iteration to the next */
    lam_plane plane;
} lam_place;

typedef enum lam_task_kind {
    LAM_TASK_COPY,
    LAM_TASK_CONTRACTION,
    LAM_TASK_REGION,
    LAM_TASK_GATHER,
    LAM_TASK_TRANSFER,
    LAM_TASK_LOOP,
    LAM_TASK_PRINT,
} lam_task_kind;

/* A dense copy between the host and the GPU. */
typedef struct lam_crossing {
    lam_type type;
    lam_device_kind to;
} lam_crossing;

/* Its operands are two buffers for each carry, the first of which start full; what is sliced; what
 * is shared; and what is stacked. */
typedef struct lam_loop {
    lam_graph *body;
    lam_signature signature;
    int32_t n_carried;
    int64_t length;
    bool reverse;
    lam_loop_kind kind;            /* LAM_COUNTED, if it must take every step */
    int64_t *step_bytes;           /* by operand: how far it moves from one step to the next */
    struct lam_schedule *schedule; /* of the body, once the outer one is finished */
    lam_reason reason;             /* why it is in no region */
    const lam_origin *culprit;     /* the operation of its body that is to blame, or NULL */
} lam_loop;

/* Its operands are the values, in row-major order. */
typedef struct lam_printout {
    const char *format;
    const lam_type *types;
    int n_mapped;    /* leading axes, which all the values have; there is a line for each item */
    bool is_guarded; /* the last is no value, but says which items to print */
} lam_printout;

/* Of a step that runs once for each chunk of a batch; else all zero. */
typedef struct lam_chunks {
    const int64_t *strides; /* by operand: in bytes, from one chunk to the next */
    int64_t count;
    int32_t n_steps; /* that take each chunk in iteration, if this is the last of them; else 0 */
} lam_chunks;

/* A step, before a back end has prepared it. */
typedef struct lam_task {
    lam_task_kind kind;
    lam_device_kind device;
    union {
        void *description;
        lam_copy *copy;
        lam_contraction *contraction;
        lam_region *region;
        lam_gather *gather;
        lam_crossing *crossing;
        lam_loop *loop;
        lam_printout *printout;
    };
    int32_t n_operands, n_scalars, n_origins;
    int32_t *buffers;
    int64_t *offsets; /* in bytes */
    lam_scalar *scalars;
    int64_t checked_before; /* of a gather or a loop; a region's operands have their own */
    lam_origin *origins;    /* the operations that it does a part of */
    lam_reason ending;      /* why a region goes no further */
    lam_chunks chunks;
    bool leads_chunks; /* it takes only the first, and its like follow */
} lam_task;

static inline bool lam_task_writes(const lam_task *task, int32_t operand)
{
    if (task->kind == LAM_TASK_REGION) return lam_is_written(&task->region->operands[operand]);
    if (task->kind == LAM_TASK_PRINT) return false;
    if (task->kind != LAM_TASK_LOOP) return operand == LAM_C;
    const lam_loop *loop = task->loop;
    return operand < 2 * loop->n_carried || operand >= loop->n_carried + loop->body->n_inputs;
}

/* A buffer of the plan's own. */
typedef struct lam_temporary {
    int64_t bytes;
    lam_device_kind device;
    const void *constant; /* its contents, on the host; or NULL if it is in scratch memory */
    bool is_only_in_tile; /* nothing stores it, so nothing may load it */
    bool is_used;         /* by a task, once the schedule is built */
} lam_temporary;

typedef struct lam_schedule {
    lam_graph *g;
    const lam_target *target;
    const lam_signature *signature;
    const lam_analysis *analysis; /* of `g`, which is the body while a fused loop is lowered */
    lam_place *places;            /* by value of `g` */
    const lam_runtime *runtime;   /* for the node at hand */
    lam_origin origin;            /* of that node */
    lam_reason reason;            /* why that node is in no region */
    int32_t n_external;
    lam_temporary *temporaries;
    int32_t n_temporaries;
    lam_task *tasks;
    int32_t n_tasks;
} lam_schedule;

static inline lam_region *lam_last_region(const lam_schedule *s)
{
    const lam_task *last = s->n_tasks ? &s->tasks[s->n_tasks - 1] : NULL;
    return last && last->kind == LAM_TASK_REGION ? last->region : NULL;
}

/* tasks.c */
size_t lam_description_size(lam_task_kind kind);
/* Appends a task, with room for its operands. NULL on failure. */
lam_task *lam_schedule_add(lam_schedule *s, lam_task_kind kind, int32_t most_operands);
/* Notes that the last task does a part of the node at hand. */
void lam_note_origin(lam_schedule *s);
/* How many matrices its graph checks before this node's. */
int64_t lam_position_of(const lam_schedule *s, const lam_node *node);
/* `places` are by LAM_A, LAM_B and LAM_C, and may be NULL. */
void lam_bind_sides(lam_task *task, const lam_place *const places[LAM_SIDES]);

/* moves.c: the primitives that only move elements. */
void lam_schedule_copy(lam_schedule *s, const lam_type *type, const lam_place *from,
                       const lam_place *to, lam_dtype dtype);

/* The value has been left at `place`. If it was to go elsewhere, it is copied there. */
void lam_deliver(lam_schedule *s, lam_value value, const lam_place *place);
void lam_schedule_convert(lam_schedule *s, const lam_node *node);
void lam_schedule_assemble(lam_schedule *s, const lam_node *node);
void lam_schedule_constant(lam_schedule *s, const lam_node *node);
void lam_schedule_gather(lam_schedule *s, const lam_node *node);
void lam_schedule_scatter(lam_schedule *s, const lam_node *node);
void lam_schedule_transfer(lam_schedule *s, const lam_node *node);
void lam_schedule_print(lam_schedule *s, const lam_node *node);

/* contraction.c */
/* `places` are as for lam_bind_sides, and then the bias's if there is one. */
void lam_schedule_contraction(lam_schedule *s, const lam_contraction *contraction,
                              const lam_place *const *places, lam_scalar alpha, lam_scalar beta);
void lam_schedule_zeros(lam_schedule *s, const lam_type *type, const lam_place *place);

/* convolution.c */
void lam_schedule_convolution(lam_schedule *s, const lam_node *node);

/* loop.c */
void lam_schedule_loop(lam_schedule *s, const lam_node *node, lam_reason reason);

/* place.c */
/* Places the inputs, and the values that can be computed right in their outputs. */
void lam_place_externals(lam_schedule *s, bool in_place);
lam_place lam_place_of_output(const lam_schedule *s, int32_t output);
/* A new buffer, in row-major order. */
lam_place lam_place_temporary(lam_schedule *s, const lam_type *type);
/* The value's place, which is a new temporary if it had none. */
const lam_place *lam_place_result(lam_schedule *s, lam_value value);
/* The place of a view of the tensor at `from`, which has that type. */
lam_place lam_place_within(const lam_place *from, const lam_type *type, const lam_view_attrs *view);
/* Changes the place of a tensor of one shape to that of the same elements in another, if they are
 * spaced evenly enough. */
bool lam_place_reshaped(lam_place *place, const lam_type *from, const lam_type *to);
/* Places a view node's result, or a plane, within its input. */
void lam_place_view(lam_schedule *s, const lam_node *node);
/* The buffer itself; but an input that is an output goes by the output's number. */
int32_t lam_memory_of(const lam_schedule *s, int32_t buffer);
/* Whether the two places hold the same elements of a value of this type. */
bool lam_same_place(const lam_schedule *s, const lam_type *type, const lam_place *a,
                    const lam_place *b);

#endif
