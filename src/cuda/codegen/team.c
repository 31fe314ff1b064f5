/* How many threads share each matrix of a region, and whether its tile is in registers. The
 * constants come from timing every shape on an H100 and an H200. */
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
    switch (lam_real_opcode(opcode)) {
    case LAM_OP_POTRF: return (demand){512, 1500, 540, false};
    case LAM_OP_TRSM: return (demand){512, 1500, 320, true};
    case LAM_OP_LU: return (demand){900, 4000, 320, true};
    case LAM_OP_QR: return (demand){900, 4000, 500, true};
    case LAM_OP_EIGH:
    case LAM_OP_SVD: return (demand){900, 4000, 700, true};
    default: return (demand){512, 1500, 320, false};
    }
}

int64_t lam_peak_registers(const lam_region *region)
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
    return lam_real_opcode(opcode) != LAM_OP_TRSM && demand_of(opcode).takes_columns;
}

static int32_t count_computing(const lam_region *region)
{
    int32_t count = 0;
    for (int32_t i = region->section_starts[LAM_BEFORE_LOOP]; i < region->n_instructions; i++)
        count +=
            !lam_brings_in(&region->instructions[i]) && !lam_sends_out(&region->instructions[i]);
    return count;
}

bool lam_is_long(const lam_region *region)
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
        const lam_opcode opcode = lam_real_opcode(in->opcode);
        if (opcode == LAM_OP_EIGH || opcode == LAM_OP_SVD)
            room = lam_max(room, 2L * REGISTER_BYTES);
    }
    return (lam_region_batch(region) > 1 || (slack > 1 && region->iterations)) &&
           loaded <= LOADED_BYTES && work <= (double)slack * MOST_WORK &&
           lam_peak_registers(region) * size <= room;
}

void lam_choose_team(const lam_region *region, lam_region_shape *shape)
{
    const int64_t tile_bytes = lam_own_tile_bytes(region);
    enum { BYTES_PER_THREAD_IF_LONG = 700 };
    demand most = {.bytes_per_thread = lam_is_long(region) ? BYTES_PER_THREAD_IF_LONG : 0};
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
        has_potrf |= lam_real_opcode(in->opcode) == LAM_OP_POTRF;
        solves_many |= in->opcode == LAM_OP_TRSM && in->results->cols >= LAM_WARP;
        if (lam_instruction_work(in) > lam_instruction_work(costliest)) costliest = in;
        if (!own.takes_columns) continue;
        columns = lam_max(columns, in->results[0].cols);
        longest = lam_max(lam_max(longest, in->results[0].rows), columns);
    }
    shape->in_registers =
        (tile_bytes <= most.register_bytes && lam_region_work(region, 1) <= most.register_work) ||
        (lam_is_long(region) && repays_registers(region));
    if (shape->in_registers) return;

    const int64_t useful = columns && !lam_is_long(region)
                               ? lam_min(lam_max(longest, LAM_WARP), LAM_REGION_LARGEST_TEAM)
                               : LAM_REGION_LARGEST_TEAM;
    while (shape->team < useful && tile_bytes > (int64_t)shape->team * most.bytes_per_thread)
        shape->team *= 2;
    /* A team of two warps pays for real barriers, and must need them badly. */
    if ((lam_is_long(region) || n_products > 1) && shape->team == 2 * LAM_WARP &&
        2 * tile_bytes <= 3L * LAM_WARP * most.bytes_per_thread)
        shape->team = LAM_WARP;
    const int for_lines = lam_is_long(region) ? 0 : lam_team_for_lines(region, costliest);
    if (for_lines) shape->team = for_lines;
    if (lam_region_batch(region) == 1) shape->team = (int)lam_max(shape->team, LAM_WARP);
    if (has_potrf && n_products == 0) shape->block.rows = 2;
    /* A large solve's thread has few columns to share what it reads, but it can have more rows. */
    if (costliest->opcode == LAM_OP_LU && costliest->results->rows >= LAM_WARP && solves_many)
        shape->block.rows = 8;
    if (narrows)
        shape->block.cols = (int)lam_min(lam_ceil_div(lam_max(columns, 1), shape->team), 4);
}
