/* How many threads share each matrix of a region, and where its tile lives. The constants come
 * from timing every shape on an H100. */
#include "cuda/codegen/codegen.h"
#include <stdlib.h> // TEMPORARY

enum {
    WARP = 32,
    LARGEST_TEAM = 256,
    /* Past these, a tile in registers leaves too few warps, or takes NVRTC seconds to unroll. */
    REGISTER_TILE_BYTES = 512,
    REGISTER_WORK = 1500,
    /* A thread's share of the tile. With more, shared memory holds too few warps to hide its
     * latency. A factorization takes more, since its threads repeat part of the work. */
    BYTES_PER_THREAD = 320,
    FACTORING_BYTES_PER_THREAD = 540,
    /* Small blocks drift apart, so that one computes while another waits for memory. */
    BLOCK_BYTES = 8 << 10,
    STATIC_SHARED_BYTES = 8 << 10, /* kept for the kernel's own tables */
};

static void choose_team(const lam_region *region, int64_t tile_bytes, lam_region_shape *shape)
{
    int64_t share = BYTES_PER_THREAD, columns = 0;
    for (int32_t i = 0; i < region->n_instructions; i++) {
        const lam_instruction *in = &region->instructions[i];
        if (in->opcode > LAM_OP_GEMM && in->opcode <= LAM_OP_SVD && in->opcode != LAM_OP_POTRF)
            columns = lam_max(columns, in->results[0].cols);
        if (in->opcode != LAM_OP_POTRF) continue;
        share = FACTORING_BYTES_PER_THREAD;
        shape->block_rows = 2;
    }
    while (shape->team < LARGEST_TEAM && tile_bytes > shape->team * share) shape->team *= 2;
    /* Solves and reflections give each thread whole columns. */
    while (columns && shape->block_cols > 1 &&
           (int64_t)shape->team * (shape->block_cols / 2) >= columns)
        shape->block_cols /= 2;
}

lam_region_shape lam_choose_region_shape(const lam_region *region, const lam_gpu *gpu)
{
    int element_size = lam_facts(region->dtype)->size;
    int64_t tile_bytes = (int64_t)region->tile_size * element_size;
    lam_region_shape shape = {.team = 1, .threads = 128, .block_rows = 4, .block_cols = 4};
    shape.in_registers =
        tile_bytes <= REGISTER_TILE_BYTES && lam_region_work(region) <= REGISTER_WORK;
    if (!shape.in_registers) choose_team(region, tile_bytes, &shape);
    const char *forced = getenv("LAM_SHAPE"); // TEMPORARY
    int regs;                                 // TEMPORARY
    if (forced && sscanf(forced, "%d,%d,%d,%d", &shape.team, &shape.block_rows, &shape.block_cols,
                         &regs) == 4)
        shape.in_registers = regs; // TEMPORARY
    while (shape.threads > WARP && shape.threads * tile_bytes > (int64_t)shape.team * BLOCK_BYTES)
        shape.threads /= 2;
    if (shape.team > WARP) shape.threads = shape.team;

    /* With an odd pitch, a team's rows fall in `team` banks; an odd multiple of that between slots
     * sends the other teams of its warp to the other banks. */
    int64_t banks = lam_min(shape.team, WARP);
    shape.slot = (lam_ceil_div(region->tile_size, banks) | 1) * banks;
    shape.slots_are_shared = shape.slot * element_size * (shape.threads / shape.team) <=
                             gpu->shared_bytes - STATIC_SHARED_BYTES;
    return shape;
}
