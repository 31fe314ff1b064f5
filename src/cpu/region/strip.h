/* A strip: as many tiles as stay in the first-level cache together. Each instruction runs over a
 * whole strip, so that decoding it costs little even where the matrices are tiny. */
#ifndef LAM_CPU_REGION_STRIP_H
#define LAM_CPU_REGION_STRIP_H

#include "region/region.h"

/* Where a strip's matrices are in one operand: matrix i is offsets[i] elements past `base`. */
typedef struct lam_strip_operand {
    char *base;
    int64_t *offsets; /* a padding lane repeats the last live one */
    int64_t ahead;    /* elements from here to the next strip, as a guess for prefetching */
} lam_strip_operand;

typedef struct lam_strip {
    const lam_region *region;
    const double *scalars;
    void *tiles; /* n_tiles of region->tile_size lanes */
    int n_tiles, n_matrices;
    lam_strip_operand operands[LAM_REGION_MAX_OPERANDS];
} lam_strip;

/* The lane algorithms, compiled for one instruction set, dtype and kind of lane. */
typedef struct lam_lanes {
    int width;
    /* Runs every instruction. Returns the first matrix that failed, or n_matrices. */
    int (*run)(const lam_strip *strip);
} lam_lanes;

#endif
