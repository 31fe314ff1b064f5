/* The shape of a region's kernel: its blocks, its slots, and how it moves its operands and loops.
 */
#include "core/intervals.h"
#include "cuda/codegen/statements.h"
#include "cuda/tuning.h"

/* What an instruction puts in the slot of a tile that is in registers. */
static int64_t size_in_slot(const lam_region *region, const lam_region_shape *shape,
                            const lam_instruction *in)
{
    if (!(lam_brings_in(in) || lam_sends_out(in)) || lam_is_direct(shape, in) ||
        in->section == LAM_COMMON)
        return 0;
    if (lam_brings_in(in)) return lam_value_size(&region->values[in->results->value]);
    int32_t size = 0;
    for (int i = 0; i < 2; i++)
        if (lam_address_of(region, shape, in->args[i]).home == LAM_IN_REGISTERS)
            size += lam_dense_size(region, in->args[i], in->layers);
    return size;
}

/* Gives the size of the slot. The rooms' offsets are for one thread. */
static int64_t lay_out_slot(const lam_region *region, lam_region_shape *shape)
{
    lam_interval rooms[LAM_REGION_MAX_OPERANDS];
    int32_t operands[LAM_REGION_MAX_OPERANDS], count = 0;
    for (int32_t i = 0; i < region->n_instructions; i++) {
        const lam_instruction *in = &region->instructions[i];
        const int64_t size = size_in_slot(region, shape, in);
        if (size == 0) continue;
        operands[count] = in->operand;
        rooms[count++] = (lam_interval){
            .size = size | 1,
            .first = i,
            .last = lam_brings_in(in) ? region->values[in->results->value].needed_until : i};
    }
    const int64_t size = lam_pack_intervals(rooms, count);
    for (int32_t i = 0; i < count; i++)
        shape->rooms[operands[i]] = (lam_room){(int32_t)rooms[i].offset, (int32_t)rooms[i].size};
    return size;
}

/* Whether it has a batch sum that is more than one number for each thread. */
static bool sums_in_slots(const lam_region *region)
{
    for (int32_t i = 0; i < region->n_instructions; i++)
        if (region->instructions[i].opcode == LAM_OP_BATCH_SUM &&
            !lam_folds(&region->instructions[i]))
            return true;
    return false;
}

/* Whether each block has more to do before its first matrix than to set down some numbers. */
static bool has_much_in_common(const lam_region *region)
{
    for (int32_t i = 0; i < region->section_starts[LAM_BEFORE_LOOP]; i++) {
        const lam_instruction *in = &region->instructions[i];
        if (in->opcode != LAM_OP_EYE && (in->opcode != LAM_OP_MAP || in->detail != LAM_FN_NUMBER))
            return region->common_size > 1;
    }
    return false;
}

/* A short batch has no other warps to hide a load's latency. Fetching ahead does, for a register an
 * entry. */
static bool repays_fetching_ahead(const lam_region *region, const lam_region_shape *shape)
{
    enum { MOST_BYTES = 192 };
    int64_t entries = 0;
    for (int32_t i = region->section_starts[LAM_IN_LOOP];
         i < region->section_starts[LAM_AFTER_LOOP]; i++) {
        const lam_instruction *in = &region->instructions[i];
        if (in->opcode == LAM_OP_LOAD && lam_is_direct(shape, in))
            entries += lam_dense_size(region, in->results[0], in->layers);
    }
    return entries * lam_facts(region->dtype)->size <= MOST_BYTES;
}

enum { LARGEST_WINDOW = 9 };

/* Whether it loads small parts of larger matrices. Such loads would not coalesce in any case, and
 * those that overlap meet in the first-level cache. */
static bool loads_windows(const lam_region *region)
{
    for (int32_t i = region->section_starts[LAM_BEFORE_LOOP]; i < region->n_instructions; i++) {
        const lam_instruction *in = &region->instructions[i];
        const lam_tile_view to = in->results[0];
        if (in->opcode == LAM_OP_LOAD && to.rows > 1 && to.rows * to.cols <= LARGEST_WINDOW &&
            region->operands[in->operand].row_stride > to.cols)
            return true;
    }
    return false;
}

static bool loops_alone(const lam_region *region, const lam_region_shape *shape)
{
    for (int32_t i = region->section_starts[LAM_IN_LOOP];
         i < region->section_starts[LAM_AFTER_LOOP]; i++) {
        const lam_instruction *in = &region->instructions[i];
        if ((lam_brings_in(in) || lam_sends_out(in)) && !lam_is_direct(shape, in)) return false;
    }
    return shape->in_registers;
}

/* About how many matrices the GPU holds at once, with a thread for each. */
static int64_t resident_matrices(const lam_region *region, const lam_gpu *gpu)
{
    enum { REGISTERS = 1 << 16, FEWEST = 64, MOST = 256 };
    const int64_t words = lam_peak_registers(region) * lam_facts(region->dtype)->size / 4;
    return gpu->multiprocessors * (REGISTERS / lam_min(lam_max(words, FEWEST), MOST));
}

/* A refill runs all that is outside the loop, with moves that do not coalesce, and waits for them.
 */
static int refill_cost(const lam_region *region, const lam_region_shape *shape, const lam_gpu *gpu)
{
    enum { WAIT = 600, MOVE = 8 }; /* as work */
    if (!region->stops || !shape->loops_alone || sums_in_slots(region) ||
        lam_region_batch(region) <= 2 * resident_matrices(region, gpu))
        return 0;
    double step = 1, rest = WAIT;
    for (int32_t i = region->section_starts[LAM_BEFORE_LOOP]; i < region->n_instructions; i++) {
        const lam_instruction *in = &region->instructions[i];
        if (lam_brings_in(in) && in->opcode != LAM_OP_LOAD) return 0;
        const bool moves = in->opcode == LAM_OP_LOAD || in->opcode == LAM_OP_STORE;
        *(in->section == LAM_IN_LOOP ? &step : &rest) +=
            lam_instruction_work(in) * (moves ? MOVE : 1);
    }
    return (int)ceil(LAM_WARP * rest / step);
}

lam_region_shape lam_choose_region_shape(const lam_region *region, const lam_gpu *gpu)
{
    const int element_size = lam_facts(region->dtype)->size;
    int64_t slot = region->tile_size - region->common_size;
    lam_region_shape shape = {.team = 1,
                              .threads = 128,
                              .block = {4, 4},
                              .has_tensor_cores = lam_uses_tensor_cores(gpu, region->dtype),
                              .common =
                                  (int32_t)lam_round_up(region->common_size, 16 / element_size)};
    lam_choose_team(region, &shape);
    /* Where memory is the bound, threads that each take more than 16 bytes reach only 60% of it. */
    shape.direct_stores = lam_is_long(region) || region->iterations ? 4 : 16 / element_size;
    shape.direct_loads = loads_windows(region) ? LARGEST_WINDOW : shape.direct_stores;
    shape.loops_alone = loops_alone(region, &shape);
    shape.refill_cost = refill_cost(region, &shape, gpu);
    shape.persists = shape.refill_cost || region->n_batch_sums || has_much_in_common(region);
    shape.divides_quickly = lam_is_long(region) || region->iterations;
    shape.fetches_ahead = !shape.refill_cost && repays_fetching_ahead(region, &shape);
    if (shape.in_registers) slot = lay_out_slot(region, &shape);
    const int64_t block_bytes = lam_max(LAM_REGION_BLOCK_BYTES, 4L * shape.common * element_size);
    while (shape.threads > LAM_WARP &&
           (sums_in_slots(region) || region->iterations ||
            shape.threads * slot * element_size > shape.team * block_bytes))
        shape.threads /= 2;
    if (shape.team > LAM_WARP) shape.threads = shape.team;

    /* With an odd pitch, a team's rows fall in `team` banks; an odd multiple of that between slots
     * sends the other teams of its warp to the other banks. */
    int64_t banks = lam_min(shape.team, LAM_WARP);
    shape.slot = (lam_ceil_div(slot, banks) | 1) * banks;
    shape.slots_are_shared =
        (shape.common + shape.slot * (shape.threads / shape.team)) * element_size <=
        gpu->shared_bytes - LAM_REGION_STATIC_SHARED_BYTES;
    return shape;
}

/* The part of the tile that an instruction uses. A result may lie where an argument does. */
static int64_t footprint(const lam_region *region, const lam_instruction *in)
{
    enum { VIEWS = LAM_REGION_MAX_ARGS + LAM_REGION_MAX_RESULTS + 1 };
    const lam_tile_value *used[VIEWS];
    int64_t size = 0;
    for (int i = 0, count = 0; i < VIEWS; i++) {
        const lam_tile_view view = i < LAM_REGION_MAX_ARGS ? in->args[i]
                                   : i < VIEWS - 1         ? in->results[i - LAM_REGION_MAX_ARGS]
                                                           : in->work;
        if (view.value == LAM_NONE) continue;
        const lam_tile_value *value = &region->values[view.value];
        bool is_new = !value->in_registers && !value->is_uniform;
        for (int earlier = 0; earlier < count; earlier++)
            is_new &= used[earlier]->offset != value->offset;
        if (is_new) size += lam_value_size(used[count++] = value);
    }
    return size;
}

/* A multiprocessor hides latency only if it holds several tiles, which a short batch would not give
 * it anyway. No part is smaller than the largest instruction, so a tile near that size stays whole,
 * unless it then leaves shared memory. */
bool lam_is_tile_too_large(const lam_region *region, const lam_gpu *gpu)
{
    enum { LONG_BATCH = 256, RESIDENT_TILES = 4 };
    if (region->via_library) return false;
    const int64_t size = lam_facts(region->dtype)->size;
    const int64_t tile = region->tile_size - region->common_size;
    const int64_t room =
        (gpu->shared_bytes - LAM_REGION_STATIC_SHARED_BYTES) / size - region->common_size;
    int64_t largest = 0;
    for (int32_t i = 0; i < region->n_instructions; i++)
        largest = lam_max(largest, footprint(region, &region->instructions[i]));
    if (tile > room && largest <= room) return true;
    return lam_region_batch(region) >= LONG_BATCH && tile > room / RESIDENT_TILES &&
           5 * tile > 8 * largest;
}
