/* Runs a region's instructions on symbols, which turns them into scalar code. What it learns about
 * constant entries lasts from one routine to the next. */
#ifndef LAM_KERNEL_IR_UNROLLED_UNROLL_H
#define LAM_KERNEL_IR_UNROLLED_UNROLL_H

#include "kernel_ir/unrolled/scalars.h"

enum { LAM_LARGEST_UNROLLED_BLOCK = 16 };

typedef struct lam_unroller {
    lam_scalar_code code;
    const lam_region *region;
    bool knows_only_units; /* any number but 0, 1 and -1 is left for the run to give */
    int block_size; /* the entries of a product that are summed side by side; 0 counts as 1 */
    struct lam_known_entry **entries; /* by value; NULL while nothing is known of it */
} lam_unroller;

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its indices. */
#define LAM_FOR_PART(i, j, view, part)                                                             \
    for (int i = 0; i < (view).rows; i++)                                                          \
        for (int j = (part) == LAM_PART_UPPER ? i : 0;                                             \
             j < (view).cols && ((part) != LAM_PART_LOWER || j <= i); j++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* False when out of memory. Later, `code.failed` says so. */
bool lam_begin_unrolling(lam_unroller *u, lam_arena *arena, const lam_region *region);

/* Whether it computes, and can be unrolled. */
bool lam_has_scalar_form(const lam_instruction *in);

/* About how many operations the instruction would become; infinite if it has no scalar form. */
double lam_unrolled_size(lam_unroller *u, const lam_instruction *in);

void lam_unroll_instruction(lam_unroller *u, const lam_instruction *in);

/* For a back end's own forms: an entry of a view, in the layer of that index. */
lam_ref lam_unrolled_entry(lam_unroller *u, lam_tile_view view, int32_t index, int i, int j);
void lam_set_unrolled_entry(lam_unroller *u, lam_tile_view view, int32_t index, int i, int j,
                            lam_ref node);

/* For an instruction that is not unrolled: forgets what it writes. */
void lam_pass_over(lam_unroller *u, const lam_instruction *in);

/* After passing over a load: learns which of its entries are always 0, 1 or -1. */
void lam_learn_loaded_units(lam_unroller *u, const lam_instruction *in);

/* Call it at the start of each section. It forgets what the loop changes. */
void lam_enter_section(lam_unroller *u, lam_section section);

/* From here on, whatever is not constant is read from the tile again. */
void lam_begin_routine(lam_unroller *u);

/* What the routine at hand has written that is needed from instruction `end` on. */
lam_scalar_output *lam_outputs_of_routine(lam_unroller *u, int32_t end, int32_t *count);

#endif
