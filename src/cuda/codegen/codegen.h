/* From a step to machine code: CUDA source, NVRTC and the disk cache. None of it needs a GPU.
 *
 * Every generated source defines one kernel, "lamina", which takes one struct. The source is
 * made of numbers and of names from this folder: no text of a user's reaches it. */
#ifndef LAM_CUDA_CODEGEN_CODEGEN_H
#define LAM_CUDA_CODEGEN_CODEGEN_H

#include <stdio.h>

#include "contract/contraction.h"
#include "core/backend.h"
#include "region/region.h"

#define LAM_KERNEL_NAME "lamina"

typedef struct lam_gpu {
    char name[128];
    int architecture; /* 90 for compute capability 9.0 */
    int multiprocessors;
    int shared_bytes; /* the most that one block may have */
    size_t memory_bytes;
} lam_gpu;

/* region_shape.c and region.c */

/* How a region is spread over threads. */
typedef struct lam_region_shape {
    int team, threads; /* for each matrix, and in each block */
    int block_rows, block_cols;
    bool in_registers; /* one thread has the whole tile in its registers */
    bool slots_are_shared;
    int64_t slot; /* elements from one matrix's tile to the next */
} lam_region_shape;

lam_region_shape lam_choose_region_shape(const lam_region *region, const lam_gpu *gpu);
void lam_write_region(FILE *out, const lam_region *region, const lam_region_shape *shape);

/* singly.c. The kernel takes one matrix, and runs one segment: the first ends with the stage before
 * the region's first routine, and the second begins with the stage after it. */

/* Its grid, and its workspace, which begins with a word that must be zeroed. */
typedef struct lam_singly_layout {
    int blocks, threads;
    int64_t handover_at, tile_at, bytes;
} lam_singly_layout;

lam_singly_layout lam_lay_out_singly(const lam_region *region, const lam_gpu *gpu);
void lam_write_singly(FILE *out, const lam_region *region, const lam_singly_layout *layout);

/* strided.c */

/* What identifies a strided kernel. Extents and strides are its arguments. */
typedef struct lam_strided_form {
    bool copies; /* from a to c; else it contracts */
    lam_dtype dtype[LAM_SIDES];
    int kept_rank, summed_rank; /* at least 1 */
    int team;                   /* threads for each output, up to 32 */
    bool is_huge;               /* positions need 64 bits */
    bool conjugate_a, b_is_one, reads_c;
} lam_strided_form;

void lam_write_strided(FILE *out, const lam_strided_form *form);

/* gather.c. Only the dtype and the direction are part of the source. */
void lam_write_gather(FILE *out, const lam_gather *gather);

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
