/* Finishes a region: the fewest batch axes, and the smallest tile. */
#include "core/arith.h"
#include "core/dtype.h"
#include "core/error.h"
#include "core/intervals.h"
#include "kernel_ir/builder.h"

/* Keeps the row-major order of the batch, by which a failed matrix is named. */
static void merge_batch_axes(lam_region *region)
{
    lam_region_operand *begin = region->operands, *end = LAM_END(begin, region->n_operands);
    int kept = 0;
    for (int axis = 0; axis < region->batch_rank; axis++) {
        int64_t extent = region->batch_shape[axis];
        if (extent == 1) continue;
        bool joins = kept > 0;
        for (const lam_region_operand *operand = begin; joins && operand < end; operand++)
            joins = operand->batch_strides[kept - 1] == operand->batch_strides[axis] * extent;
        if (joins) extent *= region->batch_shape[--kept];
        for (lam_region_operand *operand = begin; operand < end; operand++)
            operand->batch_strides[kept] = operand->batch_strides[axis];
        region->batch_shape[kept++] = extent;
    }
    if (kept == 0) {
        for (lam_region_operand *operand = begin; operand < end; operand++)
            operand->batch_strides[0] = 0;
        region->batch_shape[kept++] = 1;
    }
    region->batch_rank = kept;
}

/* The values that an instruction makes: its results, then its workspace. */
enum { MADE = LAM_REGION_MAX_RESULTS + 1 };

static int32_t value_made(const lam_instruction *in, int nth)
{
    return nth < LAM_REGION_MAX_RESULTS ? in->results[nth].value : in->work.value;
}

/* Time counts instructions, but stands still during a chain. */
typedef struct lifetime {
    const lam_instruction *maker, *last_user;
    lam_interval *room;
} lifetime;

static const lam_instruction *chain_head(const lam_instruction *in)
{
    while (in->continues_chain) in--;
    return in;
}

static int32_t time_of(const lam_region *region, const lam_instruction *in)
{
    return (int32_t)(chain_head(in) - region->instructions);
}

/* What the loop takes over from before it is needed again in the next iteration. */
static bool outlasts_iteration(const lifetime *life)
{
    return life->maker->section < LAM_IN_LOOP && life->last_user->section == LAM_IN_LOOP;
}

/* Loads that follow one another are in flight together on a GPU, and arrive in any order. So even
 * a gather that is kept only for its check holds its room until the last of them. */
static const lam_instruction *arrival_of(const lam_region *region, const lam_instruction *in)
{
    const lam_instruction *const end = LAM_END(region->instructions, region->n_instructions);
    while (lam_brings_in(in) && in + 1 < end && lam_brings_in(in + 1) &&
           in[1].section == in->section)
        in++;
    return in;
}

static void trace_lives(const lam_region *region, lifetime *lives)
{
    for (int32_t i = 0; i < region->n_instructions; i++) {
        const lam_instruction *in = &region->instructions[i];
        for (int nth = 0; nth < MADE; nth++) {
            if (value_made(in, nth) == LAM_NONE) continue;
            lifetime *made = &lives[value_made(in, nth)];
            *made = (lifetime){made->maker ? made->maker : in, arrival_of(region, in), NULL};
        }
        for (int arg = 0; arg < LAM_REGION_MAX_ARGS; arg++)
            if (in->args[arg].value != LAM_NONE) lives[in->args[arg].value].last_user = in;
    }
}

static bool coincide(lam_tile_view a, lam_tile_view b)
{
    return a.at == b.at && a.rows == b.rows && a.cols == b.cols && a.row_step == b.row_step &&
           a.col_step == b.col_step && a.layer_step == b.layer_step;
}

/* Whether the first result may take the room of this argument. */
static bool may_overwrite(const lam_region *region, const lifetime *lives,
                          const lam_instruction *in, int arg)
{
    const int32_t old = in->args[arg].value;
    if (old == LAM_NONE || !lives[old].room || lives[old].last_user != in ||
        outlasts_iteration(&lives[old]) ||
        (in->opcode != LAM_OP_MAP && arg != lam_facts_of(in->opcode)->overwrites) ||
        lam_value_size(&region->values[old]) != lam_value_size(&region->values[in->results->value]))
        return false;
    for (const lam_instruction *reader = chain_head(in); reader <= in; reader++)
        for (int i = 0; i < LAM_REGION_MAX_ARGS; i++)
            if (reader->args[i].value == old && (!coincide(reader->args[i], in->results[0]) ||
                                                 (!lam_goes_by_entries(in) && i != arg)))
                return false;
    return true;
}

static void find_room(lam_region *region, lifetime *lives, const lam_instruction *in, int nth,
                      lam_interval **next_room)
{
    lam_tile_value *value = &region->values[value_made(in, nth)];
    lifetime *life = &lives[value_made(in, nth)];
    if (life->maker != in) return;
    value->made_at = (int32_t)(in - region->instructions);
    value->needed_until = outlasts_iteration(life)
                              ? region->section_starts[LAM_AFTER_LOOP] - 1
                              : (int32_t)(life->last_user - region->instructions);
    if (value->in_registers) return;
    if (value->is_uniform) {
        value->offset = region->common_size;
        region->common_size += lam_value_size(value);
        return;
    }
    for (int arg = 0; arg < LAM_REGION_MAX_ARGS && nth == 0 && !life->room; arg++)
        if (may_overwrite(region, lives, in, arg)) life->room = lives[in->args[arg].value].room;
    if (!life->room) {
        life->room = (*next_room)++;
        life->room->size = lam_round_up(lam_value_size(value), region->via_library ? 64 : 1);
        life->room->first = time_of(region, in);
    }
    life->room->last = time_of(region, &region->instructions[value->needed_until]);
}

static void anchor_views(const lam_region *region, lam_tile_view *views, int count)
{
    for (lam_tile_view *view = views; view < views + count; view++)
        if (view->value != LAM_NONE) view->at += region->values[view->value].offset;
}

static lam_status lay_out_tile(lam_arena *arena, lam_region *region)
{
    lifetime *lives = lam_arena_take(arena, region->n_values, sizeof *lives);
    lam_interval *rooms = lam_arena_take(arena, region->n_values, sizeof *rooms), *next = rooms;
    if (!lives || !rooms) return LAM_ERR_NOMEM;
    trace_lives(region, lives);
    lam_instruction *const begin = region->instructions, *const end =
                                                             begin + region->n_instructions;
    for (const lam_instruction *in = begin; in < end; in++)
        for (int nth = 0; nth < MADE; nth++)
            if (value_made(in, nth) != LAM_NONE) find_room(region, lives, in, nth, &next);

    const int64_t size = lam_pack_intervals(rooms, next - rooms);
    if (size >= INT32_MAX - region->common_size)
        return lam_fail(arena->ctx, LAM_ERR_LIMIT,
                        "the matrices of one batch entry are past the limit of 2^31 elements");
    region->tile_size = region->common_size + (int32_t)size;
    for (int32_t i = 0; i < region->n_values; i++)
        if (lives[i].room)
            region->values[i].offset = region->common_size + (int32_t)lives[i].room->offset;
    for (lam_instruction *in = begin; in < end; in++) {
        anchor_views(region, in->args, LAM_REGION_MAX_ARGS);
        anchor_views(region, in->results, LAM_REGION_MAX_RESULTS);
        anchor_views(region, &in->work, 1);
        if (in->opcode != LAM_OP_BATCH_SUM) continue;
        in->detail = region->n_batch_sums;
        region->n_batch_sums += lam_batch_sum_entries(in);
    }
    return LAM_OK;
}

static void release_views(const lam_region *region, lam_tile_view *views, int count)
{
    for (lam_tile_view *view = views; view < views + count; view++)
        if (view->value != LAM_NONE) view->at -= region->values[view->value].offset;
}

lam_status lam_region_lay_out_again(lam_arena *arena, lam_region *region)
{
    for (int32_t i = 0; i < region->n_instructions; i++) {
        lam_instruction *in = &region->instructions[i];
        release_views(region, in->args, LAM_REGION_MAX_ARGS);
        release_views(region, in->results, LAM_REGION_MAX_RESULTS);
        release_views(region, &in->work, 1);
    }
    for (int32_t i = 0; i < region->n_values; i++) region->values[i].offset = 0;
    region->common_size = region->n_batch_sums = 0;
    return lay_out_tile(arena, region);
}

static lam_status arrange(lam_arena *arena, lam_region *region, bool compiled, bool loads_lead)
{
    lam_status status = lam_sort_into_sections(arena, region, compiled, loads_lead);
    if (status == LAM_OK && !compiled) lam_update_carries_in_place(region);
    if (status == LAM_OK) status = lam_form_chains(arena, region, compiled);
    return status == LAM_OK ? lay_out_tile(arena, region) : status;
}

/* Compiled code starts all of a section's loads at once, so that it waits for memory only once;
 * unless they then take so much room that fewer matrices are in flight. */
static lam_status arrange_compiled(lam_arena *arena, lam_region *region)
{
    enum { SPARE_BYTES = 1 << 10, SPARE_PART = 8 };
    lam_region lean = *region;
    lam_status status = lam_region_detach(arena, &lean);
    if (status == LAM_OK) status = arrange(arena, region, true, true);
    const int64_t spare =
        lam_max(SPARE_BYTES / lam_facts(region->dtype)->size, region->tile_size / SPARE_PART);
    if (status != LAM_OK || region->tile_size <= spare) return status;
    status = arrange(arena, &lean, true, false);
    if (status == LAM_OK && region->tile_size - lean.tile_size > spare) *region = lean;
    return status;
}

lam_status lam_region_finish(lam_arena *arena, lam_region *region, bool compiled)
{
    const bool is_interpreted = !compiled && !region->via_library;
    merge_batch_axes(region);
    lam_status status = compiled ? lam_recompute_matrices(arena, region) : LAM_OK;
    if (status == LAM_OK && is_interpreted) status = lam_use_symmetry(arena, region);
    if (status == LAM_OK && is_interpreted) status = lam_spare_factors(arena, region);
    if (status == LAM_OK) status = lam_use_structure(arena, region);
    if (status != LAM_OK) return status;
    return compiled && !region->via_library ? arrange_compiled(arena, region)
                                            : arrange(arena, region, compiled, false);
}
