/* Writes a region's sums over the batch to their operands. */
#include "cpu/region/batch_sums.h"

static void write_batch_sum(const lam_region *region, const lam_instruction *in, const double *sums,
                            const lam_launch *launch)
{
    const lam_region_operand *to = &region->operands[in->operand];
    const double alpha = in->alpha == LAM_NONE ? 1 : launch->scalars[in->alpha];
    void *data = launch->operands[in->operand];
    const int32_t rows = in->args->rows, cols = in->args->cols;
    for (int32_t e = 0; e < lam_batch_sum_entries(in); e++) {
        const int32_t i = e / cols % rows, j = e % cols;
        const int64_t at =
            e / cols / rows * to->layer_stride + i * to->row_stride + j * to->col_stride;
        const double sum = sums[in->part == LAM_PART_LOWER && j > i ? e + (j - i) * (cols - 1) : e];
        const bool is_single = region->dtype == LAM_FLOAT32;
        double total = alpha * sum;
        if (region->keeps_sums)
            total = lam_joined_batch_sum(
                in->options, is_single ? ((float *)data)[at] : ((double *)data)[at], total);
        if (is_single)
            ((float *)data)[at] = (float)total;
        else
            ((double *)data)[at] = total;
    }
}

const unsigned *lam_list_batch_sums(lam_arena *arena, const lam_region *region)
{
    unsigned *options = lam_arena_take(arena, region->n_batch_sums, sizeof *options);
    for (int32_t i = 0; options && i < region->n_instructions; i++) {
        const lam_instruction *in = &region->instructions[i];
        if (in->opcode != LAM_OP_BATCH_SUM) continue;
        for (int32_t e = 0; e < lam_batch_sum_entries(in); e++)
            options[in->detail + e] = in->options;
    }
    return options;
}

void lam_clear_batch_sums(const lam_region *region, const unsigned *options, double *sums)
{
    for (int32_t e = 0; e < region->n_batch_sums; e++) sums[e] = lam_empty_batch_sum(options[e]);
}

void lam_write_batch_sums(const lam_region *region, const unsigned *options, double *shares,
                          int64_t n_shares, const lam_launch *launch)
{
    for (int64_t share = 1; share < n_shares; share++) {
        const double *own = shares + share * region->n_batch_sums;
        for (int32_t e = 0; e < region->n_batch_sums; e++)
            shares[e] = lam_joined_batch_sum(options[e], shares[e], own[e]);
    }
    for (const lam_instruction *in = region->instructions;
         in < region->instructions + region->n_instructions; in++)
        if (in->opcode == LAM_OP_BATCH_SUM)
            write_batch_sum(region, in, shares + in->detail, launch);
}
