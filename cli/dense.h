/* Dense tensors: those whose elements fill one block of memory, in any order of the axes. */
#ifndef CLI_DENSE_H
#define CLI_DENSE_H

#include "report.h"

#define HOST ((lam_device){LAM_CPU, 0})

int64_t element_count(const lam_tensor *tensor);
size_t byte_count(const lam_tensor *tensor);

/* Makes `copy` a new tensor on `device`, with the elements and the strides of `dense`. The caller
 * frees it with lam_tensor_free, after a failure too. */
outcome copy_to_device(lam_context *ctx, const lam_tensor *dense, lam_device device,
                       lam_tensor *copy);

#endif
