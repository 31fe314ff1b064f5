/* The pieces of source that every kind of region kernel is made of. They refer to `args`; to the
 * `tile`, or to the `slot` and an array for each value in registers; to the `common` values; and to
 * `g`, which loads, stores and reports. */
#ifndef LAM_CUDA_CODEGEN_STATEMENTS_H
#define LAM_CUDA_CODEGEN_STATEMENTS_H

#include "cuda/codegen/codegen.h"
#include "kernel_ir/known.h"

typedef struct lam_writer {
    FILE *out;
    const lam_region *region;
    const lam_region_shape *shape;
} lam_writer;

typedef enum lam_home { LAM_IN_COMMON, LAM_IN_SLOT, LAM_IN_REGISTERS } lam_home;

/* Where a view's first entry is: among the common values, among the slots, or in its value's array.
 */
typedef struct lam_address {
    lam_home home;
    int32_t offset;  /* for a group's first matrix */
    int64_t spacing; /* from one matrix to the next */
} lam_address;

lam_address lam_address_of(const lam_region *region, const lam_region_shape *shape,
                           lam_tile_view view);
/* Of an entry in an operand's room. */
lam_address lam_address_in_room(const lam_region_shape *shape, int32_t operand, int32_t offset);

/* The constants that the dialect and the arguments need. */
void lam_write_constants(const lam_writer *w);
/* The includes, whose list ends with NULL, and all up to the kernel's opening brace. */
void lam_write_opening(FILE *out, const lam_region *region, const char *const headers[]);

/* Expressions: a pointer to the view's first entry; its `steps` type; a scalar, or `otherwise`. */
void lam_write_address(const lam_writer *w, lam_tile_view view);
void lam_write_steps(const lam_writer *w, lam_tile_view view, int32_t layers);
void lam_write_scalar(const lam_writer *w, int32_t index, int otherwise);

/* A call of one of g's moves, up to its last argument: the address of `view`. Only a move by the
 * whole block has a `spacing`; for any other it is LAM_NONE. */
void lam_write_move(const lam_writer *w, const lam_instruction *in, const char *method,
                    lam_tile_view view, int64_t spacing);

typedef enum lam_call_part { LAM_WHOLE_ALGORITHM, LAM_HOOK_BEFORE, LAM_HOOK_AFTER } lam_call_part;
void lam_write_call(const lam_writer *w, const lam_instruction *in, lam_call_part part);

/* products.c */
/* How many of a tensor core's squares each warp takes at once; none, if the threads do the work. */
lam_register_block lam_tensor_block(const lam_region_shape *shape, const lam_instruction *in);

/* As in device/team_gemm.cuh. */
typedef struct lam_team_block {
    int rows, cols, across, run;
} lam_team_block;

/* It has no rows, unless a team shares that instruction, and it is a product. */
lam_team_block lam_choose_team_block(const lam_region *region, const lam_region_shape *shape,
                                     const lam_instruction *in);

/* team.c */
/* Sets the team, the register block, and whether the tile is in registers. */
void lam_choose_team(const lam_region *region, lam_region_shape *shape);
/* Past a few instructions, the arithmetic outweighs the loads and stores. */
bool lam_is_long(const lam_region *region);
/* The most entries that its values hold at once, if those that are loaded stay in the slot. */
int64_t lam_peak_registers(const lam_region *region);

/* Leaving out the common values. */
static inline int64_t lam_own_tile_bytes(const lam_region *region)
{
    return (int64_t)(region->tile_size - region->common_size) * lam_facts(region->dtype)->size;
}

/* warp.c */
bool lam_fits_warp(const lam_region *region, int team, const lam_instruction *in);
/* The best team for a region in which that is the costliest instruction; 0 if it fits none. */
int lam_team_for_lines(const lam_region *region, const lam_instruction *in);

/* chain.c. One loop over the entries, for the instructions from `head` up to `end`. */
void lam_write_chain(const lam_writer *w, const lam_instruction *head, const lam_instruction *end);

/* stretch.c. For a tile that is in registers. */
void lam_write_stretch(const lam_writer *w, const lam_stretch *stretch);

#endif
