/* The CUDA back end's tuning numbers. One that is a term of a single formula stays beside that, as
 * in contract/choice.c. This file needs no CUDA header. */
#ifndef LAM_CUDA_TUNING_H
#define LAM_CUDA_TUNING_H

#include <math.h>

#include "core/traits.h"

/* ---- Plans and memory ---- */

static const lam_traits lam_cuda_traits = {
    .compiles_regions = true,
    .potrf_by_columns = true,
    .inverts_diagonal_blocks = true,
    .has_tensor_cores = true,
    .loop_overhead = 1 << 24,
    .large_product = INFINITY,
    .largest_unbatched_map = INT64_MAX,
    .largest_row_product = 4,
    .convolution_bytes = 28 << 20, /* with cuBLAS's workspace, under 64 MB */
    .history_bytes = (int64_t)2 << 30,
};

/* Freed memory is kept for reuse, up to this part of the GPU's. */
enum { LAM_CUDA_POOL_DIVISOR = 16 };

/* For each multiprocessor. Every kernel of a chunk ends with the GPU partly idle, which at this
 * size costs up to a tenth of the time; at half of it, a quarter. */
enum { LAM_CUDA_CHUNK_BYTES = 4 << 20, LAM_CUDA_CHUNK_MATRICES = 32 };

/* ---- Regions: region.c and codegen/region_shape.c ---- */

enum {
    LAM_REGION_LARGEST_TEAM = 256,
    /* Small blocks drift apart, so that one computes while another waits for memory. */
    LAM_REGION_BLOCK_BYTES = 8 << 10,
    LAM_REGION_STATIC_SHARED_BYTES = 8 << 10, /* kept for the kernel's own tables */
};

enum {
    /* For tiles that shared memory cannot hold; unless one is larger. */
    LAM_REGION_WORKSPACE_BYTES = 1 << 30,
    LAM_REGION_WORKSPACE_BLOCKS_PER_MULTIPROCESSOR = 4,
    LAM_REGION_MOST_FINISHING_BLOCKS = 2048,
};

/* ---- Every product: contract/ ---- */

/* What it costs to launch a kernel. */
enum { LAM_LAUNCH_CYCLES = 4000 };

/* ---- Products in tiles: contract/tiling.c and tiles.c ---- */

enum {
    LAM_TILING_SECTOR_BYTES = 32,
    LAM_TILING_REQUEST_BYTES = 16, /* that could be moved in the time that a request costs */
    LAM_TILING_RESERVED_SHARED_BYTES = 1 << 10, /* that each block costs besides its own */
    LAM_TILING_MOST_LAYERS = 512,
    LAM_TILING_MOST_LAYERED_BYTES = 24 << 20,
    LAM_TILING_MOST_SUM_BYTES = 384, /* of one thread's registers */
};

/* What the second-level cache can be trusted to keep of an operand that is read again and again. */
enum { LAM_TILING_CACHED_BYTES = 8 << 20 };

/* ---- Strided products, and gathers ---- */

enum {
    LAM_STRIDED_THREADS = 256,
    LAM_STRIDED_BLOCKS_PER_MULTIPROCESSOR = 16,
    LAM_STRIDED_SHORTEST_SHARE =
        64, /* terms for each thread, before a sum is divided any further */
    LAM_STRIDED_MOST_LAYERS = 4096,
};

enum { LAM_GATHER_THREADS = 256, LAM_GATHER_BLOCKS_PER_MULTIPROCESSOR = 16 };

/* A scatter copies the slots of a small table, until there are so many slots or so many copies. */
enum { LAM_SCATTER_SPREAD_SLOTS = 1 << 16, LAM_SCATTER_MOST_COPIES = 128 };

#endif
