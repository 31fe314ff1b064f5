/* Divides a region into stretches of scalar code, and the instructions between them. */
#include "kernel_ir/unrolled/stretches.h"

#include "core/float_mode.h"
#include "kernel_ir/unrolled/unroll.h"

enum { MOST_WORK = 1 << 16 };

static int32_t end_of_chain(const lam_region *region, int32_t i)
{
    for (i++; i < region->n_instructions && region->instructions[i].continues_chain;) i++;
    return i;
}

/* The end of the stretch that would begin at `first`. A chain is taken whole, or left whole. */
static int32_t end_of_stretch(const lam_region *region, int32_t first, int32_t last)
{
    int32_t i = first;
    while (i < last && lam_has_scalar_form(&region->instructions[i])) i++;
    while (i > first && i < last && region->instructions[i].continues_chain) i--;
    return i;
}

static lam_stretch unroll_stretch(lam_unroller *u, int32_t first, int32_t end)
{
    lam_begin_routine(u);
    for (int32_t i = first; i < end; i++) lam_unroll_instruction(u, &u->region->instructions[i]);
    lam_stretch stretch = {end - first, u->code.first, .end = u->code.n_nodes};
    stretch.outputs = lam_outputs_of_routine(u, end, &stretch.n_outputs);
    return stretch;
}

/* The common section is unrolled only to learn its constants. */
static void unroll_section(lam_unroller *u, lam_section section, lam_stretch *stretches)
{
    const lam_region *region = u->region;
    const int32_t last = region->section_starts[section + 1];
    lam_enter_section(u, section);
    for (int32_t i = region->section_starts[section], end; i < last; i = end) {
        end = end_of_stretch(region, i, last);
        if (end > i) {
            const lam_stretch stretch = unroll_stretch(u, i, end);
            if (section != LAM_COMMON) stretches[i] = stretch;
            continue;
        }
        for (end = end_of_chain(region, i); i < end; i++) {
            lam_pass_over(u, &region->instructions[i]);
            lam_learn_loaded_units(u, &region->instructions[i]);
        }
    }
}

static void mark_live(const lam_scalar_node *nodes, const lam_stretch *stretch, bool *is_live)
{
    for (int32_t i = 0; i < stretch->n_outputs; i++) is_live[stretch->outputs[i].node] = true;
    for (lam_ref x = stretch->end - 1; x >= stretch->first && stretch->n_outputs; x--)
        for (int arg = 0; arg < LAM_SCALAR_ARGS; arg++) is_live[nodes[x].args[arg]] |= is_live[x];
}

bool lam_unroll_region(lam_arena *arena, const lam_region *region, lam_unrolled *unrolled)
{
    *unrolled = (lam_unrolled){0};
    if (region->via_library || lam_region_work(region, 1) > MOST_WORK) return true;
    lam_unroller u = {.knows_only_units = true};
    lam_stretch *stretches = lam_arena_take(arena, region->n_instructions, sizeof *stretches);
    if (!stretches || !lam_begin_unrolling(&u, arena, region)) return false;

    const lam_float_mode mode = lam_enter_float_mode(false); /* for folding constants */
    for (lam_section section = 0; section < LAM_SECTIONS; section++)
        unroll_section(&u, section, stretches);
    lam_restore_float_mode(mode);

    bool *is_live = u.code.failed ? NULL : lam_arena_take(arena, u.code.n_nodes, sizeof *is_live);
    if (!is_live) return false;
    for (int32_t i = 0; i < region->n_instructions; i++)
        mark_live(u.code.nodes, &stretches[i], is_live);
    *unrolled = (lam_unrolled){u.code.nodes, is_live, stretches};
    return true;
}
