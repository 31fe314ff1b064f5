/* How many threads share each matrix of a region, and where its tile lives. The constants come
 * from timing every shape on an H100 and an H200. */
#include "core/intervals.h"
#include "cuda/codegen/statements.h"
#include "cuda/tuning.h"

typedef struct demand {
    /* Past these, a tile in registers leaves too few warps, or takes NVRTC seconds to unroll. */
    int register_bytes, register_work;
    /* A thread's share of the tile. With more, shared memory holds too few warps to hide its
     * latency; with less, too many threads repeat, or wait for, the serial part of the work. */
    int bytes_per_thread;
    bool takes_columns; /* each thread works on whole columns */
} demand;

static demand demand_of(lam_opcode opcode)
{
    switch (opcode) {
    case LAM_OP_POTRF: return (demand){512, 1500, 540, false};
    case LAM_OP_TRSM: return (demand){512, 1500, 320, true};
    case LAM_OP_LU: return (demand){900, 4000, 320, true};
    case LAM_OP_QR: return (demand){900, 4000, 500, true};
    case LAM_OP_EIGH:
    case LAM_OP_SVD: return (demand){900, 4000, 700, true};
    default: return (demand){512, 1500, 320, false};
    }
}

/* The most entries that its values hold at once, if those that are loaded stay in the slot. */
static int64_t peak_registers(const lam_region *region)
{
    int64_t peak = 0;
    for (int32_t i = 0; i < region->n_instructions; i++) {
        int64_t live = 0;
        for (int32_t maker = 0; maker <= i; maker++) {
            const lam_instruction *in = &region->instructions[maker];
            for (const lam_tile_view *made = in->results;
                 made < in->results + LAM_REGION_MAX_RESULTS && !lam_brings_in(in); made++) {
                const lam_tile_value *value =
                    made->value == LAM_NONE ? NULL : &region->values[made->value];
                if (value && value->made_at == maker && value->needed_until > i &&
                    !value->in_registers && !value->is_uniform)
                    live += (int64_t)value->layers * value->rows * value->cols;
            }
        }
        peak = lam_max(peak, live);
    }
    return peak;
}

static bool iterates_or_pivots(lam_opcode opcode)
{
    return opcode != LAM_OP_TRSM && demand_of(opcode).takes_columns;
}

static int32_t count_computing(const lam_region *region)
{
    int32_t count = 0;
    for (int32_t i = region->section_starts[LAM_BEFORE_LOOP]; i < region->n_instructions; i++)
        count +=
            !lam_brings_in(&region->instructions[i]) && !lam_sends_out(&region->instructions[i]);
    return count;
}

/* Past a few instructions, the arithmetic outweighs the loads and stores. */
static bool is_long(const lam_region *region)
{
    enum { LONG_REGION = 6 };
    return count_computing(region) >= LONG_REGION;
}

/* A long region repays the registers that it fills, even if some spill; unless what it loads takes
 * so much shared memory that few warps remain. A team would mostly wait in the serial sweeps of a
 * tiny eigh or svd, and in a program of many small instructions. There, even several times as many
 * registers are the better way. */
static bool repays_registers(const lam_region *region)
{
    enum {
        REGISTER_BYTES = 1300,
        LOADED_BYTES = 800,
        MOST_WORK = 10000,
        MOST_BRANCHING_WORK = 1000,
        SMALL_INSTRUCTION = 80, /* its work */
    };
    const int64_t size = lam_facts(region->dtype)->size;
    const double work = lam_region_work(region, 1);
    const int64_t slack = work <= SMALL_INSTRUCTION * count_computing(region) ? 3 : 1;
    int64_t loaded = 0, room = slack * REGISTER_BYTES;
    for (int32_t i = region->section_starts[LAM_BEFORE_LOOP]; i < region->n_instructions; i++) {
        const lam_instruction *in = &region->instructions[i];
        if (lam_brings_in(in)) loaded += lam_value_size(&region->values[in->results->value]) * size;
        if (iterates_or_pivots(in->opcode) && lam_instruction_work(in) > MOST_BRANCHING_WORK)
            return false;
        if (in->opcode == LAM_OP_EIGH || in->opcode == LAM_OP_SVD)
            room = lam_max(room, 2L * REGISTER_BYTES);
    }
    return (slack > 1 || lam_region_batch(region) > 1) && loaded <= LOADED_BYTES &&
           work <= (double)slack * MOST_WORK && peak_registers(region) * size <= room;
}

static void choose_team(const lam_region *region, int64_t tile_bytes, lam_region_shape *shape)
{
    enum { BYTES_PER_THREAD_IF_LONG = 700 };
    demand most = {.bytes_per_thread = is_long(region) ? BYTES_PER_THREAD_IF_LONG : 0};
    int64_t columns = 0, longest = 0, n_products = 0;
    bool narrows = false, has_potrf = false, solves_many = false;
    const lam_instruction *costliest = region->instructions;
    for (int32_t i = 0; i < region->n_instructions; i++) {
        const lam_instruction *in = &region->instructions[i];
        const demand own = demand_of(in->opcode);
        most.register_bytes = (int)lam_max(most.register_bytes, own.register_bytes);
        most.register_work = (int)lam_max(most.register_work, own.register_work);
        most.bytes_per_thread = (int)lam_max(most.bytes_per_thread, own.bytes_per_thread);
        narrows |= iterates_or_pivots(in->opcode);
        n_products += in->opcode == LAM_OP_GEMM || in->opcode == LAM_OP_TRMM;
        has_potrf |= in->opcode == LAM_OP_POTRF;
        solves_many |= in->opcode == LAM_OP_TRSM && in->results->cols >= LAM_WARP;
        if (lam_instruction_work(in) > lam_instruction_work(costliest)) costliest = in;
        if (!own.takes_columns) continue;
        columns = lam_max(columns, in->results[0].cols);
        longest = lam_max(lam_max(longest, in->results[0].rows), columns);
    }
    shape->in_registers =
        (tile_bytes <= most.register_bytes && lam_region_work(region, 1) <= most.register_work) ||
        (is_long(region) && repays_registers(region));
    if (shape->in_registers) return;

    const int64_t useful = columns && !is_long(region)
                               ? lam_min(lam_max(longest, LAM_WARP), LAM_REGION_LARGEST_TEAM)
                               : LAM_REGION_LARGEST_TEAM;
    while (shape->team < useful && tile_bytes > (int64_t)shape->team * most.bytes_per_thread)
        shape->team *= 2;
    /* A team of two warps pays for real barriers, and must need them badly. */
    if ((is_long(region) || n_products > 1) && shape->team == 2 * LAM_WARP &&
        2 * tile_bytes <= 3L * LAM_WARP * most.bytes_per_thread)
        shape->team = LAM_WARP;
    const int for_lines = is_long(region) ? 0 : lam_team_for_lines(region, costliest);
    if (for_lines) shape->team = for_lines;
    if (lam_region_batch(region) == 1) shape->team = (int)lam_max(shape->team, LAM_WARP);
    if (has_potrf && n_products == 0) shape->block.rows = 2;
    /* A solve's thread has few columns to share each entry of the triangle, but it can have rows.
     */
    if (costliest->opcode == LAM_OP_LU && costliest->results->rows >= LAM_WARP && solves_many)
        shape->block.rows = 8;
    if (narrows)
        shape->block.cols = (int)lam_min(lam_ceil_div(lam_max(columns, 1), shape->team), 4);
}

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

static bool loops_alone(const lam_region *region, const lam_region_shape *shape)
{
    for (int32_t i = region->section_starts[LAM_IN_LOOP];
         i < region->section_starts[LAM_AFTER_LOOP]; i++) {
        const lam_instruction *in = &region->instructions[i];
        if ((lam_brings_in(in) || lam_sends_out(in)) && !lam_is_direct(shape, in)) return false;
    }
    return shape->in_registers;
}

/* A refill runs all that is outside the loop, with moves that do not coalesce, and waits for them.
 */
static int refill_cost(const lam_region *region, const lam_region_shape *shape)
{
    enum { WAIT = 600, MOVE = 8 }; /* as work */
    if (!region->stops || !shape->loops_alone || sums_in_slots(region)) return 0;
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
    choose_team(region, slot * element_size, &shape);
    /* Where memory is the bound, threads that each take more than 16 bytes reach only 60% of it. */
    shape.direct_stores = is_long(region) || region->iterations ? 4 : 16 / element_size;
    shape.direct_loads = shape.direct_stores;
    shape.loops_alone = loops_alone(region, &shape);
    shape.refill_cost = refill_cost(region, &shape);
    shape.persists = shape.refill_cost || region->n_batch_sums || has_much_in_common(region);
    shape.divides_quickly = is_long(region) || region->iterations;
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
