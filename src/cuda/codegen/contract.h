/* What identifies each kernel that copies or contracts. Extents and strides are arguments, so few
 * of them are ever compiled. */
#ifndef LAM_CUDA_CODEGEN_CONTRACT_H
#define LAM_CUDA_CODEGEN_CONTRACT_H

#include "cuda/codegen/codegen.h"

/* What they all have. */
typedef struct lam_walk_form {
    lam_dtype dtype[LAM_SIDES];
    bool is_huge; /* positions or offsets need 64 bits */
    int n_axes;   /* that its arguments have room for */
} lam_walk_form;

/* A thread that has a long float32 sum takes it in runs, and adds those up in float64. */
enum { LAM_RUN_TERMS = 512 };

static inline bool lam_sums_in_runs(lam_dtype c, int64_t terms_of_a_thread)
{
    return lam_sums_in_float32(c) && terms_of_a_thread > LAM_MOST_FLOAT32_TERMS;
}

/* device/strided.cuh */
typedef struct lam_strided_form {
    lam_walk_form walk;
    bool copies;                /* from a to c; else it contracts */
    int kept_rank, summed_rank; /* at least 1 */
    int team;                   /* threads for each output, up to 32 */
    bool conjugate_a, b_is_one, reads_c, in_runs;
} lam_strided_form;

/* device/permute.cuh has a lam_walk_form alone. */
enum { LAM_PERMUTE_THREADS = 256 };

static inline int lam_permute_side(lam_dtype to)
{
    return lam_facts(to)->size <= 4 ? 64 : 32;
}

enum { LAM_ROWS, LAM_COLUMNS }; /* of a tile */

/* How a block's threads share a tile. Each pair is for its rows, then its columns. */
typedef struct lam_tile_shape {
    int each[2];  /* of a thread */
    int lanes[2]; /* 32 in all */
    int warps[2];
    int depth, buffers; /* the terms of one step, and the steps that shared memory holds */
} lam_tile_shape;

/* device/tiles.cuh */
typedef struct lam_tiles_form {
    lam_walk_form walk;
    lam_tile_shape shape;
    bool along_terms[2], has_bias[2];
    bool reads_c, finishes_split, in_runs;
    bool uses_tensor_cores; /* for float64, on 8 x 4 lanes */
} lam_tiles_form;

static inline int lam_tile_lines(const lam_tile_shape *shape, int side)
{
    return shape->each[side] * shape->lanes[side] * shape->warps[side];
}

static inline int lam_tile_threads(const lam_tile_shape *shape)
{
    return LAM_WARP * shape->warps[LAM_ROWS] * shape->warps[LAM_COLUMNS];
}

/* The shared memory of a block that fills so many buffers. */
int lam_tile_bytes(const lam_tiles_form *form, int buffers);
/* How many blocks a multiprocessor's registers are to hold. */
int lam_tile_residents(const lam_tiles_form *form);

/* device/split.cuh */
enum { LAM_SPLIT_THREADS = 1024, LAM_SPLIT_LINES = 32, LAM_SCALE_BYTES = 8 };

typedef struct lam_split_form {
    lam_walk_form walk;
    int terms_rank;
    bool along_terms;
} lam_split_form;

/* Each takes its form. */
void lam_write_strided(FILE *out, const void *strided_form);
void lam_write_permute(FILE *out, const void *walk_form);
void lam_write_tiles(FILE *out, const void *tiles_form);
void lam_write_split(FILE *out, const void *split_form);

#endif
