/* An assembler for the few instructions of AVX2 and AVX-512 that routines use. */
#ifndef LAM_CPU_REGION_JIT_X86_H
#define LAM_CPU_REGION_JIT_X86_H

#include "kernel_ir/unrolled/scalars.h"

typedef struct lam_assembler {
    lam_arena *arena;
    int lane_bytes; /* 32 or 64 */
    bool is_double;
    uint8_t *bytes;
    int32_t size;
    bool failed; /* for want of memory */
} lam_assembler;

/* Where a routine has a lane. */
typedef enum lam_space {
    LAM_NOWHERE,
    LAM_IN_REGISTER,
    LAM_IN_TILE,
    LAM_IN_COMMON,
    LAM_IN_SPILLS,
    LAM_IN_CONSTANTS,
} lam_space;

typedef struct lam_location {
    lam_space space;
    int32_t index;
} lam_location;

enum { LAM_MOST_REGISTERS = 32 };

/* How many a routine may use. AVX2 needs one more for a mask. */
static inline int lam_x86_registers(const lam_assembler *as)
{
    return as->lane_bytes == 64 ? LAM_MOST_REGISTERS : 15;
}

/* Begins a lam_routine_code. Gives where its loop over the tiles starts, for lam_x86_end. */
int32_t lam_x86_begin(lam_assembler *as);
void lam_x86_end(lam_assembler *as, int32_t loop, int32_t tile_step);

/* `to` and the other plain numbers are registers. */
void lam_x86_load(lam_assembler *as, int to, lam_location from);
void lam_x86_store(lam_assembler *as, lam_location to, int from);
void lam_x86_load_scalar(lam_assembler *as, int to, int32_t index);
/* From LAM_S_ADD to LAM_S_FNMA. A root ignores a, and a fused operation adds to `to`. */
void lam_x86_operate(lam_assembler *as, lam_scalar_op op, int to, int a, lam_location b);
/* Sets the mask, by which a blend then chooses. */
void lam_x86_compare(lam_assembler *as, lam_comparison relation, int a, lam_location b);
void lam_x86_blend(lam_assembler *as, int to, lam_location if_set, int otherwise);
/* Takes registers 0 and 1, gives register 0, and spoils all the others. */
void lam_x86_call(lam_assembler *as, void (*function)(void));

#endif
