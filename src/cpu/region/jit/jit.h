/* Machine code for the parts of a region whose matrices are small. Each such part is a routine: its
 * instructions unrolled to single entries, with known zeros and ones folded, in a loop over a
 * strip's tiles. The interpreter runs the rest, and calls the routines. */
#ifndef LAM_CPU_REGION_JIT_JIT_H
#define LAM_CPU_REGION_JIT_JIT_H

#include "cpu/region/strip.h"

/* There is at least one tile. */
typedef void lam_routine_code(void *tiles, int64_t n_tiles, const double *scalars,
                              const void *constants, void *spills);

typedef struct lam_routine {
    lam_routine_code *run;
    int32_t n_instructions;
} lam_routine;

typedef struct lam_routines {
    const lam_routine *by_instruction; /* that begins each */
    const void *constants;
    int32_t spill_lanes;
} lam_routines;

/* Rearranges the region, which must own its arrays, and gives it routines that live as long as
 * `arena`. Leaves it as it is if it has nothing to gain, if there is no assembler for these lanes,
 * or if the system refuses executable memory. */
lam_status lam_compile_routines(lam_arena *arena, const lam_lanes *lanes, lam_region *region,
                                lam_routines *routines);

#endif
