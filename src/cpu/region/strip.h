/* A strip: a few tiles that stay in the caches together. Each instruction runs over a
 * whole strip, so that decoding it costs little even where the matrices are tiny. */
#ifndef LAM_CPU_REGION_STRIP_H
#define LAM_CPU_REGION_STRIP_H

#include "cpu/region/links.h"
#include "kernel_ir/backend.h"

/* Where a strip's matrices are in one operand: matrix i is start + offsets[i] elements into it. */
typedef struct lam_strip_operand {
    void *data;
    int64_t start;
    int64_t *offsets; /* a padding lane repeats the last live one */
} lam_strip_operand;

enum {
    LAM_CACHE_LINE = 64,
    LAM_FEWEST_VECTOR_LANES = 3, /* a shorter batch is faster in scalar lanes */
};

/* Sixteen bytes of a matrix, by where they start. Both count elements. */
typedef struct lam_hop {
    int64_t in_memory, in_tile;
} lam_hop;

/* How an operand whose rows are contiguous is loaded or stored. Any other has no hops. */
typedef struct lam_route {
    const lam_hop *hops;
    int32_t n_hops;
    int32_t dense_size;   /* if the matrices lie end to end, the elements of each */
    bool is_shared;       /* by the matrices of an even strip */
    bool is_written_once; /* since the whole batch shares it */
    bool is_streamed;     /* by the strips that stream; see links.h */
    int64_t prefetch_distance, prefetch_step; /* bytes ahead; and for each hop, or 0 for a series */
} lam_route;

/* Whether each matrix's iterations follow one another in memory, far from any other matrix's. */
bool lam_is_series(const lam_region *region, const lam_region_operand *operand);

/* With `width` matrices to a tile. False when out of memory. */
bool lam_plan_route(lam_arena *arena, const lam_region *region, const lam_instruction *move,
                    int width, int strip_matrices, lam_route *route);

typedef struct lam_strip {
    const lam_region *region;
    const lam_route *routes; /* by operand */
    const lam_chain *chains; /* by instruction */
    const double *scalars;
    void *tiles;                       /* the common values, and then the rest of each tile */
    int64_t tile_step;                 /* lanes, from one tile to the next */
    void *batch_sums;                  /* a lane for each of the region's */
    const unsigned *batch_sum_options; /* of the instruction that each belongs to */
    double *totals;                    /* which those are drained into */
    int n_tiles, n_matrices;
    bool is_first;     /* of the batch */
    bool is_full;      /* its tiles were when it began, with consecutive matrices */
    bool is_even;      /* its tiles are full, and it lies along the last batch axis */
    bool streams;      /* it is even, and so long that no block of a chain reaches past it */
    int32_t layer;     /* of the instruction at hand */
    int64_t iteration; /* of the loop */
    int64_t chunk;     /* as in lam_launch */
    uint64_t failure;  /* the first so far; see kernel_ir/opcodes.h */
    char *bases[1 + LAM_REGION_MAX_OPERANDS]; /* of lam_spots */
    lam_strip_operand operands[LAM_REGION_MAX_OPERANDS];
} lam_strip;

/* Whether the batch's axes could be merged, if it were the only operand. */
static inline bool lam_is_evenly_spaced(const lam_region *region, const lam_region_operand *operand)
{
    const int64_t *strides = operand->batch_strides;
    for (int axis = 1; axis < region->batch_rank; axis++)
        if (strides[axis - 1] != strides[axis] * region->batch_shape[axis]) return false;
    return true;
}

/* Where the strip begins in an operand, in this layer and this iteration. */
static inline int64_t lam_strip_start(const lam_strip *strip, int32_t operand)
{
    const lam_region_operand *layout = &strip->region->operands[operand];
    return strip->operands[operand].start + strip->layer * layout->layer_stride +
           strip->iteration * layout->iteration_stride;
}

typedef void lam_strip_step(lam_strip *strip, const lam_instruction *in);
/* Adds the lanes of each of the region's batch sums to its total, in a fixed order, and clears
 * them. */
typedef void lam_strip_drain(lam_strip *strip);
/* Only clears them. */
typedef void lam_strip_clear(lam_strip *strip);

/* Writes an instruction's codes if they are wanted, and notes a failure. There is a lane of them
 * for each tile, `step` lanes apart. */
typedef void lam_strip_report(lam_strip *strip, const lam_instruction *in, const void *codes,
                              int64_t step);

/* What routines call besides the functions of entries; see functions.c. */
enum { LAM_SINE_WITH_COSINE = LAM_FUNCTIONS, LAM_COSINE_WITH_SINE, LAM_LOG_OF_TWO_ROOTS };

/* The lane algorithms, compiled for one instruction set, dtype and kind of lane. */
typedef struct lam_lanes {
    int width;
    lam_strip_step *const *steps; /* by opcode */
    lam_strip_clear *clear;
    lam_strip_drain *drain;
    lam_strip_report *report;
    /* By lam_function; each takes two lanes and gives one. NULL where routines have no assembler.
     */
    void (*const *functions)(void);
} lam_lanes;

/* The hooks of lanes/library.h, for a strip of one matrix. */
typedef struct lam_library_hooks {
    void (*before)(lam_strip *strip, const lam_instruction *in, lam_handover *handover);
    void (*after)(lam_strip *strip, const lam_instruction *in, const lam_handover *handover);
} lam_library_hooks;

typedef struct lam_variant {
    const lam_lanes *scalar, *vector;
    const lam_library_hooks *hooks, *complex_hooks;
} lam_variant;

/* variants.c */
lam_variant lam_variant_for(lam_isa isa, lam_dtype dtype);

#endif
