/* The operation table: every operation by name, for bindings and tools, and the shapes of an
 * operation's results ahead of running it. */
#ifndef LAMINA_OPERATIONS_H
#define LAMINA_OPERATIONS_H

#include "lamina/context.h"

#define LAM_MAX_PARAMS 16
#define LAM_MAX_OUTPUTS 8

typedef enum lam_param_kind {
    LAM_PARAM_BOOL = 0,    /* in .integer */
    LAM_PARAM_INTEGER = 1, /* in .integer */
    LAM_PARAM_REAL = 2,    /* in .real */
    LAM_PARAM_TEXT = 3,    /* in .text; required */
    LAM_PARAM_LIST = 4,    /* in .list; NULL items mean that it was left out */
} lam_param_kind;

typedef struct lam_list {
    const int64_t *items;
    size_t count;
} lam_list;

typedef union lam_param {
    int64_t integer;
    double real;
    const char *text;
    lam_list list;
} lam_param;

typedef struct lam_param_info {
    const char *name;
    lam_param_kind kind;
    lam_param preset; /* the default */
    const char *summary;
} lam_param_info;

/* A row of the table. Only the library makes these, and a later release may append fields to it
 * or parameters to an operation. */
typedef struct lam_op {
    const char *name;
    const char *summary;
    const char *const *input_names; /* ends with NULL; fewer than max_inputs if that is large */
    size_t min_inputs, max_inputs;
    size_t n_outputs;
    const lam_param_info *params;
    size_t n_params;
    const char *failure; /* such as "is not positive definite"; NULL if no matrix can fail */
} lam_op;

/* The index-th operation, or NULL past the last. The order may change between releases. */
LAM_API const lam_op *lam_op_at(size_t index);

/* NULL if no operation has that name. */
LAM_API const lam_op *lam_op_find(const char *name);

/* An operation with its arguments. Parameters from n_params on take their defaults. */
typedef struct lam_call {
    const lam_op *op;
    const lam_tensor *const *inputs;
    size_t n_inputs;
    const lam_param *params;
    size_t n_params;
} lam_call;

/* Describes the call's op->n_outputs results: dtype, device, shape and row-major strides, with a
 * NULL data. Reads no input's data, which may be NULL too. */
LAM_API lam_status lam_call_infer(lam_context *ctx, const lam_call *call, lam_tensor *outputs);

/* Runs the call into its op->n_outputs outputs. `info` is as in linalg.h, and must be NULL if no
 * matrix can fail. flags: LAM_CHECK. */
LAM_API lam_status lam_call_run(lam_context *ctx, const lam_call *call,
                                const lam_tensor *const *outputs, const lam_tensor *info,
                                lam_flags flags);

#endif
