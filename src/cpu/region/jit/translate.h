/* Turns instructions into scalar code, with the forms that only the CPU has: small factorizations,
 * and moves between memory and lanes. */
#ifndef LAM_CPU_REGION_JIT_TRANSLATE_H
#define LAM_CPU_REGION_JIT_TRANSLATE_H

#include "cpu/tuning.h"
#include "kernel_ir/unrolled/unroll.h"

typedef enum lam_access_kind {
    LAM_WHOLE_LANE,
    LAM_ONE_FOR_ALL, /* a number, which every matrix has */
    LAM_CHUNKS,      /* of 16 bytes, each from a place of its own */
} lam_access_kind;

/* Some cache lines for later trips to use. `first` and `step` count bytes. */
typedef struct lam_prefetches {
    int32_t first, step, count;
} lam_prefetches;

/* What a LAM_S_LOAD or a LAM_S_STORE reaches. All count bytes. */
typedef struct lam_access {
    lam_access_kind kind;
    int32_t cursor; /* of the routine's frame */
    int32_t offset;
    int32_t chunk_step, chunk_bytes; /* that matter, at the start of each chunk */
    int32_t readable_until;          /* so a chunk that ends by then may be loaded whole */
    lam_prefetches prefetches;
} lam_access;

typedef struct lam_translator {
    lam_unroller unroller;
    int width;
    lam_unrolling_limits limits;
    bool spans_rows;      /* as in lam_routines */
    lam_access *accesses; /* by a node's detail */
    int32_t n_accesses;
    int32_t n_codes; /* the lanes of codes that the routine at hand gives, in each trip */
} lam_translator;

/* One layer of an instruction. */
typedef struct lam_layer {
    lam_translator *t;
    lam_scalar_code *code;
    const lam_instruction *in;
    int32_t index;
} lam_layer;

static inline lam_ref lam_get(lam_layer l, lam_tile_view view, int i, int j)
{
    return lam_unrolled_entry(&l.t->unroller, view, l.index, i, j);
}

static inline void lam_set(lam_layer l, lam_tile_view view, int i, int j, lam_ref node)
{
    lam_set_unrolled_entry(&l.t->unroller, view, l.index, i, j, node);
}

/* ---- factors.c ---- */

/* As lam_unrolled_size and lam_unroll_instruction. */
double lam_translated_size(lam_translator *t, const lam_instruction *in);
void lam_translate(lam_translator *t, const lam_instruction *in);
/* Whether a routine that has the instruction gives its codes, a lane for each layer. */
bool lam_gives_codes(const lam_instruction *in);

/* ---- moves.c ---- */

/* Whether it is a load, a store or a batch sum that a routine can do itself, in a regular strip. */
bool lam_can_translate_move(const lam_translator *t, const lam_instruction *in);
void lam_translate_move(lam_translator *t, const lam_instruction *in);
void lam_give_codes(lam_translator *t, lam_ref codes);

#endif
