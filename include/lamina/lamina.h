/* Lamina: differentiable, batched linear algebra and tensor contraction, on the CPU and on CUDA.
 *
 * These rules hold for every function:
 * - Nothing aborts, exits or prints. A refused call leaves its outputs untouched, and
 *   lam_last_error says why it was refused.
 * - The caller owns every tensor. An operation runs on the device that holds its tensors; on a
 *   GPU it is queued on the context's stream and may return before it has run.
 * - An output may overlap the inputs in any way: the result is that of a separate output.
 * - `flags` takes 0, LAM_CHECK, and the bits that the function names. Any other is refused. */
#ifndef LAMINA_LAMINA_H
#define LAMINA_LAMINA_H

#include "lamina/base.h"
#include "lamina/context.h"
#include "lamina/device.h"
#include "lamina/graph.h"
#include "lamina/linalg.h"
#include "lamina/operations.h"
#include "lamina/products.h"
#include "lamina/program.h"
#include "lamina/tensor.h"

#endif
