/* Types (a dtype and a shape), and checks on the tensors that callers hand in. */
#ifndef LAM_CORE_TENSOR_H
#define LAM_CORE_TENSOR_H

#include "core/dtype.h"
#include "lamina/context.h"

typedef struct lam_type {
    lam_dtype dtype;
    int rank;
    int64_t shape[LAM_MAX_RANK];
} lam_type;

/* The rank must be in range. */
lam_type lam_type_of(const lam_tensor *tensor);

bool lam_same_shape(const lam_type *a, const lam_type *b);

/* Refuses a bad dtype, a negative extent, and a size that overflows. Once a type has passed, any
 * product of its nonzero extents, in bytes, is below LAM_MAX_BYTES. */
lam_status lam_type_check(lam_context *ctx, const lam_type *type, const char *name);

/* Refuses a result that would have more than LAM_MAX_RANK axes. */
lam_status lam_check_result_rank(lam_context *ctx, int64_t rank);

/* Far past any memory, and small enough that sums of a few offsets cannot overflow. */
#define LAM_MAX_BYTES ((int64_t)1 << 60)

int64_t lam_type_elements(const lam_type *type);

void lam_row_major_strides(int rank, const int64_t *shape, int64_t *strides);

/* Whether the strides are those, on every axis that is longer than 1. */
bool lam_is_row_major(int rank, const int64_t *shape, const int64_t *strides);

static inline bool lam_same_device(lam_device a, lam_device b)
{
    return a.kind == b.kind && a.index == b.index;
}

/* Whether the tensor exists, with a rank, a dtype and a kind of device that are in range. */
static inline bool lam_tensor_header_is_sound(const lam_tensor *t)
{
    return t && t->rank >= 0 && t->rank <= LAM_MAX_RANK && lam_dtype_is_valid(t->dtype) &&
           (t->device.kind == LAM_CUDA || lam_same_device(t->device, (lam_device){0}));
}

/* Refuses a tensor whose header is not sound. */
lam_status lam_tensor_check_header(lam_context *ctx, const lam_tensor *tensor, const char *name);

/* On the CPU, a complex number need only be aligned as its parts are. */
static inline size_t lam_tensor_alignment(const lam_tensor *t)
{
    return lam_facts(t->device.kind == LAM_CPU ? lam_real_dtype(t->dtype) : t->dtype)->size;
}

/* For a sound header: whether the tensor is empty, or has aligned data. */
static inline bool lam_tensor_data_is_sound(const lam_tensor *t)
{
    if (t->data && ((uintptr_t)t->data & (lam_tensor_alignment(t) - 1)) == 0) return true;
    for (int axis = 0; axis < t->rank; axis++)
        if (t->shape[axis] == 0) return true;
    return false;
}

/* Says why it is not. */
lam_status lam_tensor_refuse_data(lam_context *ctx, const lam_tensor *tensor, const char *name);

/* Makes `tensor` a row-major one of that type, with no data. */
void lam_describe_tensor(const lam_type *type, lam_device device, lam_tensor *tensor);

/* For a tensor whose type has passed: refuses strides whose offsets overflow and, in an output,
 * strides that may reach one element twice. */
lam_status lam_tensor_check_strides(lam_context *ctx, const lam_tensor *tensor, const char *name,
                                    bool is_output);

#endif
