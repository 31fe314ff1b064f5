/* Building a region. It starts zeroed, with its dtype, batch shape and pace set; its arrays grow in
 * the arena that is passed to each call. */
#ifndef LAM_REGION_BUILDER_H
#define LAM_REGION_BUILDER_H

#include "core/arena.h"
#include "region/region.h"

static const lam_tile_view lam_no_view = {.value = LAM_NONE};

lam_tile_view lam_view_transposed(lam_tile_view view);

/* Makes a value that is seen as [rows, cols], and kept row-major or column-major. */
lam_status lam_region_add_value(lam_arena *arena, lam_region *region, int64_t rows, int64_t cols,
                                bool column_major, lam_tile_view *view);

/* Gives the new operand's index. */
lam_status lam_region_add_operand(lam_arena *arena, lam_region *region,
                                  const lam_region_operand *operand, int32_t *index);

lam_status lam_region_add(lam_arena *arena, lam_region *region, const lam_instruction *instruction);

/* With no views, operand or scalars. */
lam_instruction lam_instruction_for(lam_opcode opcode);

/* Each adds one operand. A loaded value lies as its operand does, unless it must be column-major.
 */
lam_status lam_region_load(lam_arena *arena, lam_region *region, const lam_region_operand *from,
                           lam_part part, bool column_major, lam_tile_view *view);
lam_status lam_region_store(lam_arena *arena, lam_region *region, lam_tile_view view,
                            const lam_region_operand *to);

/* Has the load of a value, if it has one, bring in the whole of it. */
void lam_region_load_wholly(lam_region *region, int32_t value);

/* Drops what writes to the operands that are not `wanted`, and moves the others down. */
void lam_region_keep_operands(lam_region *region, const bool *wanted);

/* Merges the batch axes, and lays the values out in the tile. */
lam_status lam_region_finish(lam_arena *arena, lam_region *region);

#endif
