/* An assembler for the few instructions of AVX2 and AVX-512 that routines use. */
#ifndef LAM_CPU_REGION_JIT_X86_H
#define LAM_CPU_REGION_JIT_X86_H

#include "cpu/region/jit/translate.h"

typedef struct lam_assembler {
    lam_arena *arena;
    int lane_bytes; /* 32 or 64; or one number's, for scalar lanes */
    bool is_double;
    uint8_t *bytes;
    int32_t size, room;
    int32_t cursor_at_hand; /* whose address is in a register; or LAM_NONE */
    bool failed;            /* for want of memory */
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

/* The spare one is the assembler's own: for a mask, or a part of a chunk. */
enum { LAM_MOST_REGISTERS = 32, LAM_SPARE_REGISTER = 15 };

static inline int lam_x86_registers(const lam_assembler *as)
{
    return as->lane_bytes == 64 ? LAM_MOST_REGISTERS : 16;
}

static inline bool lam_x86_is_scalar(const lam_assembler *as)
{
    return as->lane_bytes < 32;
}

/* Begins a lam_routine_code. Gives where its loop starts, for lam_x86_end. */
int32_t lam_x86_begin(lam_assembler *as);
void lam_x86_advance(lam_assembler *as, int32_t cursor);
void lam_x86_end(lam_assembler *as, int32_t loop);

/* `to` and the other plain numbers are registers. */
void lam_x86_load(lam_assembler *as, int to, lam_location from);
void lam_x86_store(lam_assembler *as, lam_location to, int from);
void lam_x86_load_scalar(lam_assembler *as, int to, int32_t index);
void lam_x86_load_operand(lam_assembler *as, int to, const lam_access *from);
void lam_x86_store_operand(lam_assembler *as, const lam_access *to, int from);
/* From LAM_S_ADD to LAM_S_FNMA, a shuffle or an estimate. A root ignores a, and a fused operation
 * adds to `to`.
 */
void lam_x86_operate(lam_assembler *as, lam_scalar_op op, int to, int a, lam_location b);
/* Sets the mask, by which a blend then chooses. */
void lam_x86_compare(lam_assembler *as, lam_comparison relation, int a, lam_location b);
void lam_x86_blend(lam_assembler *as, int to, lam_location if_set, int otherwise);
/* Gives the next call the address of that lane of the spills. */
void lam_x86_pass_spill(lam_assembler *as, int32_t lane);
/* Takes registers 0 and 1, gives register 0, and spoils all the others. */
void lam_x86_call(lam_assembler *as, void (*function)(void));

#endif
