/* Chooses which parts of a region become routines. */
#ifndef LAM_CPU_REGION_JIT_GROUPING_H
#define LAM_CPU_REGION_JIT_GROUPING_H

#include "cpu/region/jit/translate.h"

/* A quick test. `how` is a translator that has not begun. */
bool lam_may_have_routines(const lam_region *region, const lam_translator *how);

/* Makes each routine one chain of instructions that are marked `is_unrolled`, and lays the tile out
 * again, with no room for what stays within a routine. `*any` says whether there is a routine; if
 * not, the region is of no further use. */
lam_status lam_group_routines(lam_arena *arena, lam_region *region, const lam_translator *how,
                              bool *any);

#endif
