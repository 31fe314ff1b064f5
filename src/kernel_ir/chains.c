/* A chain is a run of instructions that is taken a few entries at a time, so that what one hands to
 * the next stays in a register. */
#include <string.h>

#include "kernel_ir/builder.h"

enum { LOOK_AHEAD = 32 };

/* Where a value is made, as seen from the chain that is being formed. */
typedef enum source { AHEAD, IN_CHAIN, BEHIND } source;

typedef struct former {
    lam_region *region;
    bool compiled;
    source *sources;     /* by value */
    lam_tile_view *made; /* by value in the chain: as its instruction writes it */
} former;

static bool writes_anew(const lam_region *region, const lam_instruction *in)
{
    return in->results->value == LAM_NONE || !region->values[in->results->value].is_rewritten;
}

static bool can_chain(const former *f, const lam_instruction *in)
{
    const bool suits = f->compiled ? (lam_goes_by_entries(in) || lam_folds(in)) &&
                                         in->layers <= LAM_MOST_CHAINED_LAYERS
                                   : in->opcode == LAM_OP_MAP;
    return suits && writes_anew(f->region, in);
}

static bool reads(const former *f, const lam_instruction *in, source from)
{
    for (const lam_tile_view *arg = in->args; arg < in->args + LAM_REGION_MAX_ARGS; arg++)
        if (arg->value != LAM_NONE && f->sources[arg->value] == from) return true;
    return false;
}

/* Whether it has the chain's extents, and reads the chain's values only at its own entry. An
 * interpreted chain also has one number of layers, and one part. */
static bool is_aligned(const former *f, const lam_instruction *in, const lam_instruction *head)
{
    const lam_tile_view *own = lam_main_view(in), *first = lam_main_view(head);
    if (own->rows != first->rows || own->cols != first->cols) return false;
    if (!f->compiled && (in->layers != head->layers || in->part != head->part)) return false;
    for (const lam_tile_view *arg = in->args; arg < in->args + LAM_REGION_MAX_ARGS; arg++) {
        if (arg->value == LAM_NONE || f->sources[arg->value] != IN_CHAIN) continue;
        const lam_tile_view *made = &f->made[arg->value];
        if (arg->at != 0 || (arg->rows > 1 && arg->row_step != made->row_step) ||
            (arg->cols > 1 && arg->col_step != made->col_step) ||
            ((arg->layer_step != 0 || !f->compiled) && arg->layer_step != made->layer_step))
            return false;
    }
    return true;
}

static void mark(const former *f, const lam_instruction *in, source from)
{
    for (const lam_tile_view *made = in->results; made < in->results + LAM_REGION_MAX_RESULTS;
         made++)
        if (made->value != LAM_NONE) f->sources[made->value] = from, f->made[made->value] = *made;
}

static void move_back(lam_instruction *from, lam_instruction *to)
{
    const lam_instruction moved = *from;
    memmove(to + 1, to, (from - to) * sizeof *to);
    *to = moved;
}

static void form_chains(const former *f, lam_instruction *in, lam_instruction *end);

/* Draws later instructions into the chain that begins at `head`. Small ones that stand between go
 * ahead of it, and form chains of their own; to move anything else early could make the tile
 * larger. Gives the chain's end. */
static lam_instruction *grow_chain(const former *f, lam_instruction *head, lam_instruction *end)
{
    lam_instruction *const start = head, *tail = head + 1, *next = tail;
    const int32_t entries = lam_main_view(head)->rows * lam_main_view(head)->cols;
    mark(f, head, IN_CHAIN);
    for (; next < end && next - tail < LOOK_AHEAD && writes_anew(f->region, next); next++) {
        const bool is_free = !reads(f, next, BEHIND), follows = reads(f, next, IN_CHAIN);
        if (is_free && can_chain(f, next) && is_aligned(f, next, head) &&
            (follows || next == tail)) {
            mark(f, next, IN_CHAIN);
            next->continues_chain = true;
            move_back(next, tail++);
        } else if (is_free && !follows && lam_goes_by_entries(next) &&
                   next->results->rows * next->results->cols < entries) {
            move_back(next, head++);
            tail++;
        } else {
            mark(f, next, BEHIND);
        }
    }
    for (const lam_instruction *in = head; in < next; in++) mark(f, in, AHEAD);
    form_chains(f, start, head);
    return tail;
}

static void form_chains(const former *f, lam_instruction *in, lam_instruction *end)
{
    while (in < end) in = can_chain(f, in) ? grow_chain(f, in, end) : in + 1;
}

/* A value is fleeting until something outside its chain reads it. */
static void find_register_values(const former *f)
{
    const lam_instruction *head = f->region->instructions, *end = head + f->region->n_instructions;
    for (const lam_instruction *in = head; in < end; in++) {
        for (; !in->continues_chain && head < in; head++) mark(f, head, AHEAD);
        for (const lam_tile_view *arg = in->args; arg < in->args + LAM_REGION_MAX_ARGS; arg++)
            if (arg->value != LAM_NONE && f->sources[arg->value] != IN_CHAIN)
                f->region->values[arg->value].in_registers = false;
        if (!can_chain(f, in) || lam_folds(in)) continue;
        mark(f, in, IN_CHAIN);
        f->region->values[in->results->value].in_registers = true;
    }
}

lam_status lam_form_chains(lam_arena *arena, lam_region *region, bool compiled)
{
    const former f = {region, compiled, lam_arena_take(arena, region->n_values, sizeof *f.sources),
                      lam_arena_take(arena, region->n_values, sizeof *f.made)};
    if (!f.sources || !f.made) return LAM_ERR_NOMEM;
    for (lam_section section = 0; section < LAM_SECTIONS; section++)
        form_chains(&f, region->instructions + region->section_starts[section],
                    region->instructions + region->section_starts[section + 1]);
    find_register_values(&f);
    return LAM_OK;
}
