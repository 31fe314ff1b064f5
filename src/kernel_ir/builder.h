/* Building a region. It starts zeroed, with its dtype, batch shape and via_library set; its arrays
 * grow in the arena that is passed to each call. */
#ifndef LAM_KERNEL_IR_BUILDER_H
#define LAM_KERNEL_IR_BUILDER_H

#include "core/arena.h"
#include "kernel_ir/region.h"

static const lam_tile_view lam_no_view = {.value = LAM_NONE};

/* Below this many columns, a value is kept dense. */
enum { LAM_PADDED_FROM = 8 };

typedef struct lam_extents {
    int64_t layers, rows, cols;
} lam_extents;

typedef enum lam_tile_order {
    LAM_ROW_MAJOR,
    LAM_COLUMN_MAJOR,
    LAM_END_TO_END, /* row-major with no padding, so that it can be reshaped */
} lam_tile_order;

/* ---- builder.c ---- */

lam_tile_view lam_view_transposed(lam_tile_view view);

bool lam_same_view(lam_tile_view a, lam_tile_view b);
/* The part of a value that is this part of a view of it. All, unless the view is a whole square. */
lam_part lam_part_of_value(const lam_region *region, lam_tile_view view, lam_part part);

/* The same product, as (b^T a^T)^T. All of its result must be wanted. */
void lam_transpose_product(lam_instruction *gemm);

lam_status lam_region_add_value(lam_arena *arena, lam_region *region, lam_tile_type type,
                                lam_extents extents, lam_tile_order order, lam_tile_view *view);

/* Gives the new operand's index. */
lam_status lam_region_add_operand(lam_arena *arena, lam_region *region,
                                  const lam_region_operand *operand, int32_t *index);

lam_status lam_region_add(lam_arena *arena, lam_region *region, const lam_instruction *instruction);

/* Gives `region` arrays of its own, in that arena. */
lam_status lam_region_detach(lam_arena *arena, lam_region *region);

/* With one layer, and no views, operands or scalars. */
lam_instruction lam_instruction_for(lam_opcode opcode, lam_section section);

/* Each adds one operand. A loaded value lies as its operand does, unless it must be column-major.
 */
lam_status lam_region_load(lam_arena *arena, lam_region *region, lam_section section,
                           const lam_region_operand *from, lam_extents extents, bool column_major,
                           lam_tile_view *view);
lam_status lam_region_store(lam_arena *arena, lam_region *region, lam_section section,
                            lam_tile_view view, int64_t layers, const lam_region_operand *to);

/* ---- prune.c ---- */

/* Drops the writes to operands that are not `wanted`, and then all that is dead. Leaves in `wanted`
 * which operands remain; those move down. */
lam_status lam_region_prune(lam_arena *arena, lam_region *region, bool *wanted);

/* Likewise, but leaves the operands as they are. `wanted` may be NULL, for all. */
lam_status lam_drop_dead_instructions(lam_arena *arena, lam_region *region, const bool *wanted);

/* ---- layout.c ---- */

/* Runs the passes below, merges the batch axes, and lays the values out in the tile. A region that
 * is `compiled` becomes source code; any other is interpreted. */
lam_status lam_region_finish(lam_arena *arena, lam_region *region, bool compiled);

/* For a finished region whose instructions have since been reordered, or chained differently. */
lam_status lam_region_lay_out_again(lam_arena *arena, lam_region *region);

/* recompute.c. Computes cheap matrices again, rather than keep them for long. */
lam_status lam_recompute_matrices(lam_arena *arena, lam_region *region);
/* symmetry.c. Has an interpreted batch sum read half of a symmetric matrix. */
lam_status lam_use_symmetry(lam_arena *arena, lam_region *region);
/* determinants.c. Has an interpreted determinant factor a tiny matrix in registers. */
lam_status lam_spare_factors(lam_arena *arena, lam_region *region);
/* structure.c. Spares the zeros of triangular factors, and sets the part of each instruction. */
lam_status lam_use_structure(lam_arena *arena, lam_region *region);
/* sections.c. Moves each instruction to where it runs least often, and sorts them. */
lam_status lam_sort_into_sections(lam_arena *arena, lam_region *region, bool compiled,
                                  bool loads_lead);
/* carries.c. Spares an interpreted loop some copies. */
void lam_update_carries_in_place(lam_region *region);
/* chains.c. Brings together the instructions that can take one entry at a time. */
lam_status lam_form_chains(lam_arena *arena, lam_region *region, bool compiled);

#endif
