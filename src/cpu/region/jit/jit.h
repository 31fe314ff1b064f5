/* Machine code for the parts of a region whose matrices are small. Each such part is a routine: its
 * instructions unrolled to single entries, with known zeros and ones folded, in a loop. A trip of
 * that loop is one of a strip's tiles, or else one iteration for a strip's only tile. The
 * interpreter runs the rest, and calls the routines. */
#ifndef LAM_CPU_REGION_JIT_JIT_H
#define LAM_CPU_REGION_JIT_JIT_H

#include "cpu/region/strip.h"

/* Where a routine is in memory, and how many bytes on the next trip is. */
typedef struct lam_cursor {
    char *at;
    int64_t step;
} lam_cursor;

/* The other cursors are by operand. */
enum { LAM_CURSOR_OF_CODES = LAM_REGION_MAX_OPERANDS, LAM_CURSORS };

typedef struct lam_frame {
    const double *scalars;
    int64_t tile_step; /* in bytes */
    lam_cursor cursors[LAM_CURSORS];
} lam_frame;

/* There is at least one trip. */
typedef void lam_routine_code(void *tiles, int64_t n_trips, lam_frame *frame, const void *constants,
                              void *spills);

typedef struct lam_routine {
    lam_routine_code *run; /* NULL, with no instructions, where no routine begins */
    int32_t n_instructions;
    int32_t n_codes; /* lanes, in each trip */
    /* Its instructions that reach memory or give codes, counted from its first. */
    const int32_t *outward;
    int32_t n_outward;
} lam_routine;

typedef struct lam_routines {
    /* By the instruction that begins each. In a regular strip, a routine also does the loads and
     * the stores on either side of it. An even strip is regular. The first is NULL if every strip
     * is. */
    const lam_routine *in_any_strip, *in_regular_strips;
    const void *constants;
    int32_t spill_lanes, most_codes;
    /* Any strip of full tiles is regular too, and the routines move only the operands that are
     * evenly spaced over the whole batch. The caller sets this beforehand. */
    bool spans_rows;
} lam_routines;

/* Rearranges the region, which must own its arrays, and gives it routines that live as long as
 * `arena`. Leaves it as it is if it has nothing to gain, if there is no assembler for these lanes,
 * or if the system refuses executable memory. */
lam_status lam_compile_routines(lam_arena *arena, const lam_lanes *lanes, lam_region *region,
                                lam_routines *routines);

/* ---- run.c ---- */

/* A thread's means of running routines. */
typedef struct lam_routine_runner {
    const lam_routines *routines;
    const lam_lanes *lanes;
    char *spills, *codes; /* with room for the most codes in each trip */
    lam_frame frame;
} lam_routine_runner;

/* By instruction; or NULL, if the region has none. */
static inline const lam_routine *lam_routines_for(const lam_routines *routines,
                                                  const lam_strip *strip)
{
    const bool is_regular = strip->is_even || (routines->spans_rows && strip->is_full);
    return is_regular ? routines->in_regular_strips : routines->in_any_strip;
}

/* Runs the routine that begins there, over the strip's tiles. */
void lam_run_routine(lam_routine_runner *runner, lam_strip *strip, int32_t instruction);

/* For a strip of one tile, and a routine that is the whole of the loop: runs so many iterations,
 * from the strip's own on. */
void lam_iterate_routine(lam_routine_runner *runner, lam_strip *strip, int32_t instruction,
                         int64_t iterations);

#endif
