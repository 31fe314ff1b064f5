/* A region's instructions for one large matrix at a time: copies and products go to the contraction
 * engine, factorizations to LAPACK, and the rest to scalar lanes. */
#ifndef LAM_CPU_REGION_SINGLY_H
#define LAM_CPU_REGION_SINGLY_H

#include "cpu/region/strip.h"

typedef struct lam_singly {
    lam_settings settings; /* with the threads that one matrix may use */
    lam_variant variant;
    const struct lam_singly_step *steps; /* by instruction */
    int64_t handover_bytes, workspace_bytes;
} lam_singly;

lam_status lam_singly_prepare(const lam_runtime *runtime, lam_arena *arena,
                              const lam_region *region, int threads, lam_singly *singly);

/* Runs a strip of one matrix. `workspace` is aligned as
 * a kernel's scratch is. */
void lam_singly_run(const lam_singly *singly, const lam_runtime *runtime, lam_strip *strip,
                    char *workspace);

#endif
