/* From a step to machine code: CUDA source, NVRTC and the disk cache. None of it needs a GPU.
 *
 * Every generated source defines one kernel, "lamina", which takes one struct. The source is
 * made of numbers and of names from this folder: no text of a user's reaches it. */
#ifndef LAM_CUDA_CODEGEN_CODEGEN_H
#define LAM_CUDA_CODEGEN_CODEGEN_H

#include <stdio.h>

#include "kernel_ir/backend.h"
#include "kernel_ir/contraction.h"
#include "kernel_ir/region.h"

#define LAM_KERNEL_NAME "lamina"

typedef struct lam_gpu {
    char name[128];
    int architecture; /* 90 for compute capability 9.0 */
    int multiprocessors;
    int shared_bytes; /* the most that one block may have */
    size_t memory_bytes;
    int cache_bytes; /* of the second level */
} lam_gpu;

/* Whether generated kernels give that dtype's products to the tensor cores. */
static inline bool lam_uses_tensor_cores(const lam_gpu *gpu, lam_dtype dtype)
{
    return dtype == LAM_FLOAT64 && gpu->architecture >= 90;
}

/* region_shape.c and region.c */

enum { LAM_WARP = 32 };

typedef struct lam_register_block {
    int rows, cols;
} lam_register_block;

/* Where a group's matrices of one operand lie among the slots, one after another. Their odd spacing
 * keeps threads to separate banks, and lets those of an odd size lie just as they do in memory. */
typedef struct lam_room {
    int32_t offset, spacing;
} lam_room;

/* How a region is spread over threads. Each matrix has a slot, in shared memory or the workspace.
 */
typedef struct lam_region_shape {
    int team, threads;        /* for each matrix, and in each block */
    lam_register_block block; /* of a thread's registers */
    bool has_tensor_cores;    /* for its dtype */
    /* One thread has the tile in its registers, and its slot holds only what is on the way in or
     * out. Otherwise the slot is the tile. */
    bool in_registers;
    int direct_loads, direct_stores; /* the most entries that such a thread moves by itself */
    bool fetches_ahead;              /* in a loop, it starts those loads an iteration early */
    bool divides_quickly;            /* its maps do, by lane_divide */
    bool persists;                   /* a block stays for many groups of matrices */
    bool loops_alone;                /* no thread needs another within the loop */
    int refill_cost;                 /* as in device/refill.cuh; 0 if it does not refill */
    bool slots_are_shared;
    int64_t slot;                            /* elements from one matrix's slot to the next */
    int32_t common;                          /* elements of shared memory, ahead of the slots */
    lam_room rooms[LAM_REGION_MAX_OPERANDS]; /* if the tile is in registers */
} lam_region_shape;

/* Whether a load, a store or a batch sum is so small that a thread with the tile in its registers
 * does it alone. */
static inline bool lam_is_direct(const lam_region_shape *shape, const lam_instruction *in)
{
    const int64_t size = (int64_t)in->layers * lam_main_view(in)->rows * lam_main_view(in)->cols;
    if (in->opcode == LAM_OP_BATCH_SUM) return lam_folds(in);
    return shape->in_registers && (in->opcode == LAM_OP_LOAD || in->opcode == LAM_OP_STORE) &&
           in->section != LAM_COMMON &&
           size <= (in->opcode == LAM_OP_LOAD ? shape->direct_loads : shape->direct_stores);
}

/* The room that the entries of a view need, leaving out those that it repeats. */
static inline int32_t lam_dense_size(const lam_region *region, lam_tile_view view, int32_t layers)
{
    return region->values[view.value].width * (view.layer_step ? layers : 1) *
           (view.row_step ? view.rows : 1) * (view.col_step ? view.cols : 1);
}

lam_region_shape lam_choose_region_shape(const lam_region *region, const lam_gpu *gpu);
/* Whether its matrices would be better off in several regions, each with a smaller tile. */
bool lam_is_tile_too_large(const lam_region *region, const lam_gpu *gpu);
void lam_write_region(FILE *out, const lam_region *region, const lam_region_shape *shape);

/* via_library.c. The kernel takes one matrix, and runs one segment: the first ends with the hook
 * before the region's first routine, and the second begins with the hook after it. */

/* Its grid, and its workspace, which begins with a word that must be zeroed. */
typedef struct lam_library_layout {
    int blocks, threads;
    int64_t handover_at, tile_at, bytes;
} lam_library_layout;

lam_library_layout lam_lay_out_for_library(const lam_region *region, const lam_gpu *gpu);
void lam_write_library_segments(FILE *out, const lam_region *region,
                                const lam_library_layout *layout);

/* gather.c. A gather's source depends on the size of an element; all scatters have the same. */
void lam_write_gather(FILE *out, const lam_gather *gather);
/* The job but for its pointers, and the items of each phase. The first's are the scratch memory's
 * words. */
lam_gather_job lam_shape_scatter(const lam_gather *gather, int64_t items[LAM_SCATTER_PHASES]);

/* compile.c */

/* Memory from malloc. */
typedef struct lam_bytes {
    char *data;
    size_t size;
} lam_bytes;

/* Gives the source's machine code, from the disk cache if it is there. On failure, gives NVRTC's
 * log instead, or nothing if memory ran out. */
bool lam_compile(const char *source, const lam_gpu *gpu, lam_bytes *result);

#endif
