/* Tensors: plain views of memory that the caller owns. */
#ifndef LAMINA_TENSOR_H
#define LAMINA_TENSOR_H

#include "lamina/base.h"

#define LAM_MAX_RANK 32

typedef enum lam_dtype {
    LAM_NO_DTYPE = 0,
    LAM_BOOL = 1, /* one byte; anything but 0 is true */
    LAM_INT8 = 2,
    LAM_INT16 = 3,
    LAM_INT32 = 4,
    LAM_INT64 = 5,
    LAM_UINT8 = 6,
    LAM_UINT16 = 7,
    LAM_UINT32 = 8,
    LAM_UINT64 = 9,
    LAM_FLOAT16 = 10,
    LAM_BFLOAT16 = 11,
    LAM_FLOAT32 = 12,
    LAM_FLOAT64 = 13,
    LAM_COMPLEX64 = 14,
    LAM_COMPLEX128 = 15,
} lam_dtype;

typedef enum lam_device_kind { LAM_CPU = 0, LAM_CUDA = 1 } lam_device_kind;

/* All zeros is the CPU. */
typedef struct lam_device {
    lam_device_kind kind;
    int32_t index;
} lam_device;

/* Element (i, j, ...) is at data + i * strides[0] + j * strides[1] + ..., counted in elements.
 *
 * An input may have any strides, zero and negative too; an output's elements must not overlap one
 * another. data is aligned to the element's size (on the CPU, half of it will do for a complex
 * dtype), and may be NULL if the tensor is empty. Entries from `rank` on are never read. */
typedef struct lam_tensor {
    void *data;
    lam_dtype dtype;
    lam_device device;
    int32_t rank;
    int64_t shape[LAM_MAX_RANK];
    int64_t strides[LAM_MAX_RANK];
} lam_tensor;

/* A row-major view of host memory. A bad rank or shape is reported by the call that uses it. */
LAM_API lam_tensor lam_tensor_of(void *data, lam_dtype dtype, int rank, const int64_t *shape);

/* Bytes per element, or 0 for a value that is no dtype. */
LAM_API size_t lam_dtype_size(lam_dtype dtype);

/* NumPy's name, such as "float32", or NULL for a value that is no dtype. */
LAM_API const char *lam_dtype_name(lam_dtype dtype);

/* The dtype of a product of the two, by NumPy's rules. bfloat16 promotes as float16 does, and
 * the two together give float32. LAM_NO_DTYPE if either is no dtype. */
LAM_API lam_dtype lam_dtype_promote(lam_dtype a, lam_dtype b);

#endif
