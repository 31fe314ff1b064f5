/* How a team shares out the products of a region. */
#include "cuda/codegen/statements.h"

/* The side of a tensor core's square, and what a read of shared memory costs in multiply-adds. */
enum { SQUARE = 8, READ_COST = 4 };

/* For each term, if `workers` share out blocks of that size. */
static int64_t cost_of(int64_t rows, int64_t cols, lam_register_block block, int workers)
{
    const int64_t down = lam_min(block.rows, rows), across = lam_min(block.cols, cols);
    const int64_t blocks = lam_ceil_div(rows, block.rows) * lam_ceil_div(cols, block.cols);
    return lam_ceil_div(blocks, workers) * (down * across + down + across);
}

lam_register_block lam_tensor_block(const lam_region_shape *shape, const lam_instruction *in)
{
    enum { WIDEST = 4, NARROWEST_SIDE = 5, FEWEST_TERMS = 3 };
    const int64_t rows = in->results->rows, cols = in->results->cols;
    lam_register_block best = {0};
    if (in->opcode != LAM_OP_GEMM || !shape->has_tensor_cores || shape->team < LAM_WARP ||
        lam_min(rows, cols) < NARROWEST_SIDE || in->args->cols < FEWEST_TERMS)
        return best;
    int64_t least = INT64_MAX;
    for (lam_register_block block = {1, 1}; block.rows <= WIDEST; block.rows++) {
        for (block.cols = 1; block.cols <= WIDEST; block.cols++) {
            const int64_t cost = cost_of(lam_ceil_div(rows, SQUARE), lam_ceil_div(cols, SQUARE),
                                         block, shape->team / LAM_WARP);
            if (cost < least) least = cost, best = block;
        }
    }
    return best;
}

/* In multiply-adds, for each thread. A run of rows keeps the threads that store to separate banks,
 * but without one a triangle's blocks are half empty. */
static int64_t cost_of_team_block(const lam_instruction *in, int team, lam_team_block block)
{
    enum { COST_OF_A_BLOCK = 30 };
    const int64_t rows = in->results->rows, cols = in->results->cols, down = team / block.across;
    const int64_t count = lam_ceil_div(rows, block.rows * down) *
                          lam_ceil_div(cols, (int64_t)block.cols * block.across);
    int64_t sums = (int64_t)block.rows * block.cols;
    if (count == 1 && block.run == 1 &&
        (in->part != LAM_PART_ALL || in->options & LAM_DO_SYMMETRIC))
        sums = (sums + lam_max(block.rows, block.cols)) / 2;
    const int conflicts = block.run == block.across || down == 1 ? 1 : 2;
    const int64_t moves = sums * conflicts * (in->options & LAM_DO_ADD ? 2 : 1);
    return count * (in->args->cols * (sums + (int64_t)READ_COST * (block.rows + block.cols)) +
                    READ_COST * moves + COST_OF_A_BLOCK);
}

lam_team_block lam_choose_team_block(const lam_region *region, const lam_region_shape *shape,
                                     const lam_instruction *in)
{
    enum { LONGEST_SIDE = 12, MOST_BYTES = 256 };
    lam_team_block best = {0};
    if (in->opcode != LAM_OP_GEMM || shape->team == 1 || region->via_library ||
        in->results->rows == 0 || in->results->cols == 0)
        return best;
    const int most = MOST_BYTES / lam_facts(region->dtype)->size;
    int64_t least = INT64_MAX;
    for (int across = 1; across <= shape->team; across *= 2) {
        for (int i = 0; i < LONGEST_SIDE * LONGEST_SIDE * 2; i++) {
            const lam_team_block block = {1 + i / 2 / LONGEST_SIDE, 1 + i / 2 % LONGEST_SIDE,
                                          across, i % 2 ? across : 1};
            if (block.rows * block.cols > most || block.rows % block.run) continue;
            const int64_t cost = cost_of_team_block(in, shape->team, block);
            if (cost < least) least = cost, best = block;
        }
    }
    return best;
}
