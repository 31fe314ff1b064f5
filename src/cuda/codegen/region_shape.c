/* How many threads share each matrix of a region, and where its tile lives. The constants come
 * from timing every shape on an H100 and an H200. */
#include "cuda/codegen/codegen.h"

enum {
    WARP = 32,
    LARGEST_TEAM = 256,
    /* Small blocks drift apart, so that one computes while another waits for memory. */
    BLOCK_BYTES = 8 << 10,
    STATIC_SHARED_BYTES = 8 << 10, /* kept for the kernel's own tables */
};

typedef struct appetite {
    /* Past these, a tile in registers leaves too few warps, or takes NVRTC seconds to unroll. */
    int register_bytes, register_work;
    /* A thread's share of the tile. With more, shared memory holds too few warps to hide its
     * latency; with less, too many threads repeat, or wait for, the serial part of the work. */
    int bytes_per_thread;
    bool takes_columns; /* each thread works on whole columns */
} appetite;

static appetite appetite_of(lam_opcode opcode)
{
    switch (opcode) {
    case LAM_OP_POTRF: return (appetite){512, 1500, 540, false};
    case LAM_OP_TRSM: return (appetite){512, 1500, 320, true};
    case LAM_OP_LU: return (appetite){900, 4000, 320, true};
    case LAM_OP_QR: return (appetite){900, 4000, 500, true};
    case LAM_OP_EIGH:
    case LAM_OP_SVD: return (appetite){900, 4000, 700, true};
    default: return (appetite){512, 1500, 320, false};
    }
}

static void choose_team(const lam_region *region, int64_t tile_bytes, lam_region_shape *shape)
{
    appetite most = {0};
    int64_t columns = 0, longest = 0;
    for (int32_t i = 0; i < region->n_instructions; i++) {
        const lam_instruction *in = &region->instructions[i];
        const appetite own = appetite_of(in->opcode);
        most.register_bytes = (int)lam_max(most.register_bytes, own.register_bytes);
        most.register_work = (int)lam_max(most.register_work, own.register_work);
        most.bytes_per_thread = (int)lam_max(most.bytes_per_thread, own.bytes_per_thread);
        if (in->opcode == LAM_OP_POTRF) shape->block_rows = 2;
        if (!own.takes_columns) continue;
        columns = lam_max(columns, in->results[0].cols);
        longest = lam_max(lam_max(longest, in->results[0].rows), columns);
    }
    shape->in_registers =
        tile_bytes <= most.register_bytes && lam_region_work(region) <= most.register_work;
    if (shape->in_registers) {
        shape->block_rows = 4;
        return;
    }

    const int64_t useful = columns ? lam_min(lam_max(longest, WARP), LARGEST_TEAM) : LARGEST_TEAM;
    while (shape->team < useful && tile_bytes > (int64_t)shape->team * most.bytes_per_thread)
        shape->team *= 2;
    if (columns) shape->block_cols = (int)lam_min(lam_ceil_div(columns, shape->team), 4);
}

lam_region_shape lam_choose_region_shape(const lam_region *region, const lam_gpu *gpu)
{
    int element_size = lam_facts(region->dtype)->size;
    int64_t tile_bytes = (int64_t)region->tile_size * element_size;
    lam_region_shape shape = {.team = 1, .threads = 128, .block_rows = 4, .block_cols = 4};
    choose_team(region, tile_bytes, &shape);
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
