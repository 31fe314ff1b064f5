/* Turns scalar code into machine code, in which each number is a lane. */
#ifndef LAM_CPU_REGION_JIT_EMIT_H
#define LAM_CPU_REGION_JIT_EMIT_H

#include "cpu/region/jit/x86.h"

/* The routines of one region. */
typedef struct lam_emitter {
    lam_assembler as;
    const lam_region *region;
    void (*const *functions)(void); /* as in lam_lanes */
    lam_ref *constants;             /* the node in each lane of the pool */
    int32_t n_constants;
    int32_t n_spills; /* the most lanes that a routine needs */
} lam_emitter;

/* Appends the routine at hand of the translator. When out of memory, it sets `as.failed`. */
void lam_emit_routine(lam_emitter *emitter, const lam_translator *translator,
                      const lam_scalar_output *outputs, int32_t n_outputs);

#endif
