/* Finishes a region: the fewest batch axes, and the smallest tile. */
#include "core/arith.h"
#include "core/error.h"
#include "core/intervals.h"
#include "region/builder.h"

/* Keeps the row-major order of the batch, by which a failed matrix is named. */
static void merge_batch_axes(lam_region *region)
{
    lam_region_operand *begin = region->operands, *end = begin + region->n_operands;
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

/* The value that an instruction may overwrite with its first result, or LAM_NONE. */
static int32_t overwritable(const lam_instruction *in)
{
    int arg = lam_facts_of(in->opcode)->overwrites;
    if (arg == LAM_NONE) return LAM_NONE;
    lam_tile_view old = in->args[arg], new = in->results[0];
    for (int other = 0; other < LAM_REGION_MAX_ARGS; other++)
        if (other != arg && in->args[other].value == old.value) return LAM_NONE;
    bool coincides = old.rows == new.rows &&old.cols == new.cols &&old.row_step ==
                     new.row_step &&old.col_step == new.col_step;
    return coincides ? old.value : LAM_NONE;
}

/* The values that an instruction makes: its results, then its workspace. */
enum { MADE = LAM_REGION_MAX_RESULTS + 1 };

static int32_t value_made(const lam_instruction *in, int nth)
{
    return nth < LAM_REGION_MAX_RESULTS ? in->results[nth].value : in->work.value;
}

static void find_last_uses(const lam_region *region, int32_t *last_use)
{
    for (int32_t i = 0; i < region->n_instructions; i++) {
        const lam_instruction *in = &region->instructions[i];
        for (int nth = 0; nth < MADE; nth++)
            if (value_made(in, nth) != LAM_NONE) last_use[value_made(in, nth)] = i;
        for (int arg = 0; arg < LAM_REGION_MAX_ARGS; arg++)
            if (in->args[arg].value != LAM_NONE) last_use[in->args[arg].value] = i;
    }
}

static lam_status lay_out_tile(lam_arena *arena, lam_region *region)
{
    int32_t *last_use = lam_arena_take(arena, region->n_values, sizeof *last_use);
    int32_t *room_of = lam_arena_take(arena, region->n_values, sizeof *room_of);
    lam_interval *rooms = lam_arena_take(arena, region->n_values, sizeof *rooms);
    if (!last_use || !room_of || !rooms) return LAM_ERR_NOMEM;
    find_last_uses(region, last_use);

    const int64_t alignment = region->singly ? 64 : 1;
    int32_t n_rooms = 0;
    for (int32_t i = 0; i < region->n_instructions; i++) {
        for (int nth = 0; nth < MADE; nth++) {
            int32_t made = value_made(&region->instructions[i], nth);
            if (made == LAM_NONE) continue;
            int32_t old = nth == 0 ? overwritable(&region->instructions[i]) : LAM_NONE;
            if (old != LAM_NONE && last_use[old] == i) {
                room_of[made] = room_of[old];
            } else {
                int64_t size = (int64_t)region->values[made].rows * region->values[made].pitch;
                rooms[room_of[made] = n_rooms++] =
                    (lam_interval){.size = lam_round_up(size, alignment), .first = i};
            }
            rooms[room_of[made]].last = last_use[made];
        }
    }

    int64_t size = lam_pack_intervals(rooms, n_rooms);
    if (size >= INT32_MAX)
        return lam_fail(arena->ctx, LAM_ERR_LIMIT,
                        "the matrices of one batch entry are past the limit of 2^31 elements");
    region->tile_size = (int32_t)size;
    for (int32_t value = 0; value < region->n_values; value++)
        region->values[value].offset = (int32_t)rooms[room_of[value]].offset;
    return LAM_OK;
}

lam_status lam_region_finish(lam_arena *arena, lam_region *region)
{
    merge_batch_axes(region);
    return lay_out_tile(arena, region);
}
