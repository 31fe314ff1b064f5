/* Finds the runs of small instructions, and moves loads and stores out from between them. */
#include "cpu/region/jit/grouping.h"

#include <string.h>

#include "kernel_ir/builder.h"

/* A chain is taken whole, or left whole. */
static lam_instruction *end_of_chain(const lam_region *region, lam_instruction *in)
{
    const lam_instruction *end = region->instructions + region->n_instructions;
    for (in++; in < end && in->continues_chain;) in++;
    return in;
}

static double entries_of(const lam_instruction *in)
{
    return (double)in->layers * in->results->rows * in->results->cols;
}

/* Of elementary functions. The interpreter takes several entries through those at once. */
static double calls_in(const lam_instruction *first, const lam_instruction *end)
{
    double calls = 0;
    for (const lam_instruction *in = first; in < end && in->opcode == LAM_OP_MAP; in++)
        if (lam_functions[in->detail].cost > lam_functions[LAM_FN_DIVIDE].cost)
            calls += entries_of(in);
    return calls;
}

static bool is_small(lam_translator *t, const lam_instruction *in)
{
    const lam_unroller *u = &t->unroller;
    const int most = in->opcode == LAM_OP_MAP ? t->limits.entries : t->limits.terms;
    return lam_translated_size(t, in) <= most && u->code.n_nodes < LAM_MOST_UNROLLED_NODES &&
           u->region->values[in->results->value].is_uniform == (in->section == LAM_COMMON);
}

/* A product's size depends on its known zeros, so this unrolls as it goes. */
static bool mark_small_instructions(lam_arena *arena, lam_region *region, lam_translator *t)
{
    if (!lam_begin_unrolling(&t->unroller, arena, region)) return false;
    for (lam_section section = 0; section < LAM_SECTIONS; section++) {
        lam_enter_section(&t->unroller, section);
        lam_instruction *in = region->instructions + region->section_starts[section];
        while (in < region->instructions + region->section_starts[section + 1]) {
            const lam_instruction *end = end_of_chain(region, in);
            bool unrolls = t->width == 1 || calls_in(in, end) <= LAM_MOST_UNROLLED_CALLS;
            for (const lam_instruction *link = in; link < end; link++) unrolls &= is_small(t, link);
            for (; in < end; in++) {
                in->is_unrolled = unrolls;
                if (unrolls)
                    lam_translate(t, in);
                else
                    lam_pass_over(&t->unroller, in);
            }
        }
    }
    return !t->unroller.code.failed;
}

static bool has_value(const lam_tile_view *views, int count, int32_t value)
{
    for (int i = 0; i < count && value != LAM_NONE; i++)
        if (views[i].value == value) return true;
    return false;
}

static bool touches(const lam_instruction *in, int32_t value)
{
    return has_value(in->args, LAM_REGION_MAX_ARGS, value) ||
           has_value(in->results, LAM_REGION_MAX_RESULTS, value);
}

static bool touches_results(const lam_instruction *in, const lam_instruction *maker)
{
    for (int i = 0; i < LAM_REGION_MAX_RESULTS; i++)
        if (touches(in, maker->results[i].value)) return true;
    return false;
}

/* A store may overwrite what an earlier load reads, but
 * no load reads what an earlier store writes. */
static bool may_overtake(const lam_instruction *in, const lam_instruction *first,
                         const lam_instruction *end)
{
    for (; first < end; first++)
        if (touches_results(in, first) || touches_results(first, in) ||
            (lam_sends_out(in) && !first->is_unrolled))
            return false;
    return true;
}

static void move_back(lam_instruction *from, lam_instruction *to)
{
    const lam_instruction moved = *from;
    memmove(to + 1, to, (from - to) * sizeof *to);
    *to = moved;
}

/* The routine is [first, end), and the stores that it has overtaken are [end, next). */
typedef struct routine {
    lam_instruction *first, *end, *next;
    int n_chains;
} routine;

static bool take_chain(const lam_region *region, routine *r)
{
    const lam_instruction *end = end_of_chain(region, r->next);
    for (const lam_instruction *in = r->next; in < end; in++)
        if (!may_overtake(in, r->end, r->next)) return false;
    while (r->next < end) move_back(r->next++, r->end++);
    r->n_chains++;
    return true;
}

/* A load moves only for the sake of what may follow it into the routine. */
static bool take_move(routine *r, const lam_instruction *last)
{
    const lam_instruction *user = r->next;
    while (user < last && lam_brings_in(user)) user++;
    if (lam_brings_in(r->next) && (user == last || !(user->is_unrolled || lam_sends_out(user))))
        return false;
    if (may_overtake(r->next, r->first, r->next)) {
        move_back(r->next++, r->first++);
        r->end++;
        return true;
    }
    if (!lam_sends_out(r->next)) return false;
    r->next++;
    return true;
}

static routine grow_routine(const lam_region *region, lam_instruction *first,
                            const lam_instruction *last)
{
    routine r = {first, first, first, 0};
    while (r.next < last) {
        const bool is_move = lam_brings_in(r.next) || lam_sends_out(r.next);
        if (!(r.next->is_unrolled ? take_chain(region, &r) : is_move && take_move(&r, last))) break;
    }
    return r;
}

/* Of the loads before it, those that the routine could do itself go last; of the batch sums after
 * it, those that it could not. */
static void draw_moves_close(const lam_translator *t, routine r, const lam_instruction *section)
{
    lam_instruction *first = r.first;
    while (first > section && lam_brings_in(first - 1) && !first[-1].is_unrolled) first--;
    for (lam_instruction *in = first; in < r.first; in++)
        if (!lam_can_translate_move(t, in)) move_back(in, first++);
    for (lam_instruction *in = r.end, *to = r.end; in < r.next; in++) {
        if (lam_can_translate_move(t, in))
            move_back(in, to++);
        else if (in->opcode != LAM_OP_BATCH_SUM)
            break;
    }
}

/* One chain alone gains only in its moves, and in decoding. The interpreter streams plain numbers
 * through a chain of maps, so it takes a long job of another kind to repay the code. */
static bool repays_code(const lam_translator *t, const lam_region *region, int n_chains,
                        lam_instruction *first)
{
    enum { SHORT_CHAIN = 2 };
    if (n_chains > 1 || t->width == 1) return true;
    if (first->opcode != LAM_OP_MAP) return t->limits.is_long;
    const lam_instruction *end = end_of_chain(region, first);
    const double entries = entries_of(first);
    return entries * (double)lam_region_batch(region) >= LAM_LONG_UNROLLED_MAP &&
           (entries > 1 || region->batch_rank > 1 || end - first > SHORT_CHAIN) &&
           calls_in(first, end) == 0;
}

static bool form_routines(lam_region *region, lam_section section, const lam_translator *t)
{
    lam_instruction *in = region->instructions + region->section_starts[section];
    const lam_instruction *last = region->instructions + region->section_starts[section + 1];
    bool any = false;
    while (in < last) {
        if (!in->is_unrolled) {
            in++;
            continue;
        }
        const routine r = grow_routine(region, in, last);
        const bool pays = repays_code(t, region, r.n_chains, r.first);
        if (pays) draw_moves_close(t, r, region->instructions + region->section_starts[section]);
        for (in = r.first; in < r.end; in++) {
            in->is_unrolled = pays;
            if (pays) in->continues_chain = in > r.first;
        }
        any |= pays;
    }
    return any;
}

static void note_user(const lam_instruction **owners, const lam_tile_view *views, int count,
                      const lam_instruction *head, lam_region *region)
{
    for (const lam_tile_view *view = views; view < views + count; view++) {
        if (view->value == LAM_NONE) continue;
        lam_tile_value *value = &region->values[view->value];
        if (!owners[view->value]) {
            owners[view->value] = head;
            value->in_registers |= head->is_unrolled && head->section != LAM_COMMON;
        }
        if (owners[view->value] != head) value->in_registers = false;
    }
}

static bool find_register_values(lam_arena *arena, lam_region *region)
{
    const lam_instruction **owners =
        lam_arena_take(arena, region->n_values, sizeof(lam_instruction *));
    if (!owners) return false;
    const lam_instruction *head = region->instructions, *end = head + region->n_instructions;
    for (const lam_instruction *in = head; in < end; in++) {
        if (!in->continues_chain) head = in;
        note_user(owners, in->args, LAM_REGION_MAX_ARGS, head, region);
        note_user(owners, in->results, LAM_REGION_MAX_RESULTS, head, region);
    }
    if (region->stops) region->values[region->going].in_registers = false;
    return true;
}

bool lam_may_have_routines(const lam_region *region, const lam_translator *how)
{
    if (region->via_library) return false;
    if (how->width == 1) return region->iterations >= LAM_FEWEST_COMPILED_ITERATIONS;
    int chains = 0;
    for (int32_t i = region->section_starts[LAM_BEFORE_LOOP]; i < region->n_instructions; i++) {
        lam_instruction *in = &region->instructions[i];
        if (in->continues_chain || lam_brings_in(in) || lam_sends_out(in)) continue;
        if (repays_code(how, region, ++chains, in)) return true;
    }
    return false;
}

lam_status lam_group_routines(lam_arena *arena, lam_region *region, const lam_translator *how,
                              bool *any)
{
    lam_translator t = *how;
    *any = false;
    if (!mark_small_instructions(arena, region, &t)) return LAM_ERR_NOMEM;
    for (lam_section section = LAM_BEFORE_LOOP; section < LAM_SECTIONS; section++)
        *any |= form_routines(region, section, &t);
    if (!*any) return LAM_OK;
    if (!find_register_values(arena, region)) return LAM_ERR_NOMEM;
    return lam_region_lay_out_again(arena, region);
}
