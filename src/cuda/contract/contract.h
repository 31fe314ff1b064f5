/* The ways to contract on a GPU, among which choice.c picks. Their estimates are in cycles of a
 * multiprocessor's clock, and were fitted on an H200. */
#ifndef LAM_CUDA_CONTRACT_CONTRACT_H
#define LAM_CUDA_CONTRACT_CONTRACT_H

#include <math.h>

#include "cuda/contract/walk.h"
#include "cuda/runtime.h"

static inline double lam_memory_cycles(const lam_gpu *gpu, double bytes)
{
    return bytes / (15.0 * gpu->multiprocessors);
}

/* Whether copies of that size are likely to fit beside the tensors themselves. The limit is fixed,
 * so that a choice does not depend on what else is in memory. */
static inline bool lam_can_spare(const lam_gpu *gpu, double bytes)
{
    return bytes <= (double)gpu->memory_bytes / 4;
}

/* An operand's own group of axes: m for a, and n for b. */
static inline const lam_axes *lam_lines_of(const lam_contraction *c, int side)
{
    return side == LAM_A ? &c->m : &c->n;
}

enum { LAM_NO_SIDE = -1 };

/* The same axes for a kernel whose a, b and c are those sides. It does not move along LAM_NO_SIDE.
 */
static inline lam_axes lam_axes_recast(const lam_axes *given, int a, int b, int c)
{
    const int from[LAM_SIDES] = {a, b, c};
    lam_axes axes = {.count = given->count};
    for (int i = 0; i < axes.count; i++) {
        axes.axis[i].extent = given->axis[i].extent;
        for (int side = 0; side < LAM_SIDES; side++)
            if (from[side] != LAM_NO_SIDE)
                axes.axis[i].stride[side] = given->axis[i].stride[from[side]];
    }
    return axes;
}

/* strided.c: a thread, or a few, for each result. Only this takes every contraction but one with a
 * bias. */
lam_status lam_cuda_prepare_strided(lam_runtime *runtime, lam_arena *arena,
                                    const lam_contraction *c, const lam_kernel **prepared);
lam_status lam_cuda_prepare_strided_copy(lam_runtime *runtime, lam_arena *arena,
                                         const lam_copy *copy, const lam_kernel **prepared);

/* layers.c. Few results with long sums would leave most of a GPU idle. So the terms are dealt out
 * to layers, each with a dense c of its own in scratch memory, and these are then added in order.
 */

/* Prepares a kernel whose blockIdx.y is the layer. */
typedef lam_status lam_prepare_layer(lam_runtime *runtime, lam_arena *arena,
                                     const lam_contraction *c, int64_t layers, const void *how,
                                     const lam_kernel **prepared);

lam_status lam_cuda_prepare_layers(lam_runtime *runtime, lam_arena *arena, const lam_contraction *c,
                                   int64_t layers, lam_prepare_layer *prepare, const void *how,
                                   const lam_kernel **prepared);
lam_prepare_layer lam_cuda_prepare_strided_layer;

static inline int64_t lam_results_of(const lam_contraction *c)
{
    return lam_axes_size(&c->batch) * lam_axes_size(&c->m) * lam_axes_size(&c->n);
}

/* tiling.c and tiles.c: a block for each tile of c. */

typedef struct lam_tiling {
    lam_tile_shape shape;
    /* The tile's rows, along which a warp stores, are b's lines, since c is contiguous along n. */
    bool is_transposed;
    /* For a, then b. If the operand is contiguous along another of its lines' axes than c is, a
     * tile takes so many of c's, and then moves along the operand's. */
    int64_t run[2];
    bool along_terms[2], uses_tensor_cores;
    int64_t layers;
    double cycles;
} lam_tiling;

lam_tiling lam_choose_tiling(const lam_gpu *gpu, const lam_contraction *c);
/* Tiles of one fixed shape in one layer, with the lines in their given order. */
lam_tiling lam_plain_tiling(const lam_contraction *c);

lam_status lam_cuda_prepare_tiles(lam_runtime *runtime, lam_arena *arena, const lam_contraction *c,
                                  const lam_tiling *tiling, const lam_kernel **prepared);

/* `split_product` in device/halves.cuh. */
typedef struct lam_split_product {
    const void *sums;
    int64_t leading, batch_stride;
    const void *scales[2];
} lam_split_product;

/* The kernel that ends a split product, and its run. */
lam_status lam_cuda_prepare_split_finish(lam_runtime *runtime, lam_arena *arena,
                                         const lam_contraction *c, const lam_kernel **prepared);
lam_status lam_cuda_finish_split(const lam_kernel *finish, lam_runtime *runtime,
                                 const lam_launch *launch, const lam_split_product *product);

/* gemm_layout.c and gemm.c: cuBLAS, on tensors as they lie or on dense copies. */

typedef struct lam_gemm_operand {
    lam_blas_matrix matrix;
    int64_t batch_stride;
    bool is_packed;
} lam_gemm_operand;

typedef struct lam_gemm_layout {
    lam_contraction regrouped;
    lam_dtype dtype; /* of all three tensors, as cuBLAS sees them */
    lam_gemm_operand operands[LAM_SIDES];
    bool copies, is_plain; /* is_plain: one gemm on the contraction's own groups, with no copy */
    double cycles;
} lam_gemm_layout;

/* cuBLAS may add one term after another, so a long float32 sum takes several calls. Half precision
 * takes one, since each would round its c. */
static inline int64_t lam_terms_of_a_call(lam_dtype dtype)
{
    return lam_real_dtype(dtype) == LAM_FLOAT32 ? 8192 : INT64_MAX;
}

static inline int64_t lam_gemm_calls(const lam_gemm_layout *layout)
{
    return 1 + (lam_axes_size(&layout->regrouped.k) - 1) / lam_terms_of_a_call(layout->dtype);
}

void lam_choose_gemm_layout(const lam_cuda *cuda, const lam_contraction *c, lam_gemm_layout *best);

/* A packed tensor's axes, outermost first: from the tensor, as a, to its dense copy, as c. False if
 * there are too many, or their size overflows; never so for a layout that was chosen. */
bool lam_packing_axes(const lam_contraction *c, int side, bool row_major, lam_axes *axes);

lam_status lam_cuda_prepare_gemm(lam_runtime *runtime, lam_arena *arena,
                                 const lam_gemm_layout *layout, const lam_kernel **prepared);

/* split.c: float32 on the tensor cores, as three products of halves. */
double lam_split_cycles(const lam_gpu *gpu, const lam_contraction *c);
lam_status lam_cuda_prepare_split(lam_runtime *runtime, lam_arena *arena, const lam_contraction *c,
                                  const lam_kernel **prepared);

#endif
