/* Works out once which chunks a load or a store moves, so that its loop has nothing to decide. */
#include <stdlib.h>

#include "core/arith.h"
#include "core/dtype.h"
#include "cpu/region/strip.h"

/* Only maps read it. A store on the way might overwrite its memory first. */
static bool can_stream_in(const lam_region *region, const lam_instruction *load)
{
    const int32_t value = load->results->value;
    const lam_instruction *const last = &region->instructions[region->values[value].needed_until];
    for (const lam_instruction *in = load + 1; in <= last; in++) {
        if (in->opcode == LAM_OP_STORE || in->section != load->section) return false;
        if (in->opcode == LAM_OP_MAP && in->detail != LAM_FN_TRIANGLE && !in->is_unrolled) continue;
        for (int arg = 0; arg < LAM_REGION_MAX_ARGS; arg++)
            if (in->args[arg].value == value) return false;
    }
    return true;
}

/* The chain just before makes it last, for this store alone. So each block of the chain has read
 * its entries of the operands by then, though the result may overwrite one of those. */
static bool can_stream_out(const lam_region *region, const lam_instruction *store)
{
    const lam_tile_value *value = &region->values[store->args->value];
    const lam_instruction *maker = &region->instructions[value->made_at];
    return maker == store - 1 && maker->opcode == LAM_OP_MAP && !maker->is_unrolled &&
           maker->section == store->section &&
           maker->layers * maker->results->rows * maker->results->cols == 1 &&
           &region->instructions[value->needed_until] == store;
}

static bool can_stream(const lam_region *region, const lam_instruction *move)
{
    const lam_tile_value *value = &region->values[lam_main_view(move)->value];
    if (move->layers > 1 || value->is_uniform || value->is_rewritten) return false;
    return move->opcode == LAM_OP_LOAD ? can_stream_in(region, move) : can_stream_out(region, move);
}

bool lam_is_series(const lam_region *region, const lam_region_operand *operand)
{
    const int64_t size = lam_facts(region->dtype)->size;
    const int64_t step = llabs(operand->iteration_stride) * size;
    const int64_t spacing = llabs(operand->batch_strides[region->batch_rank - 1]) * size;
    return step > 0 && step <= LAM_CACHE_LINE && spacing > 4 * (int64_t)LAM_CACHE_LINE;
}

bool lam_plan_route(lam_arena *arena, const lam_region *region, const lam_instruction *move,
                    int width, int strip_matrices, lam_route *route)
{
    const lam_region_operand *operand = &region->operands[move->operand];
    lam_tile_view view = move->opcode == LAM_OP_LOAD ? move->results[0] : move->args[0];
    int size = lam_facts(region->dtype)->size, chunk = 16 / size;
    int64_t rows = view.rows, cols = view.cols, elements = rows * cols;
    int64_t spacing = operand->batch_strides[region->batch_rank - 1];
    route->is_shared = spacing == 0;
    route->is_written_once = lam_is_shared(region, operand);
    if (width == 1 || operand->dtype) return true;
    if (lam_is_series(region, operand))
        route->prefetch_distance =
            (operand->iteration_stride > 0 ? 2 : -2) * (int64_t)LAM_CACHE_LINE;
    if (spacing == elements && (rows == 1 || operand->row_stride == cols) &&
        (cols == 1 || operand->col_stride == 1))
        route->dense_size = (int32_t)elements;
    route->is_streamed = route->dense_size == 1 && can_stream(region, move);

    lam_part part = move->part;
    if (operand->row_stride == cols && view.row_step == cols * view.col_step) {
        cols = elements;
        rows = 1;
        part = LAM_PART_ALL;
    }
    if (operand->col_stride != 1 || cols < chunk || elements == 0) return true;

    lam_hop *hops = lam_arena_take(arena, rows * lam_ceil_div(cols, chunk), sizeof *hops);
    if (!hops) return false;
    for (int64_t i = 0; i < rows; i++) {
        int64_t end = part == LAM_PART_LOWER ? i + 1 : cols;
        for (int64_t j = part == LAM_PART_UPPER ? i : 0; j < end; j += chunk) {
            /* The last chunk backs up over the one before, rather than leave the row. */
            int64_t at = lam_min(j, cols - chunk);
            hops[route->n_hops++] =
                (lam_hop){i * operand->row_stride + at, i * view.row_step + at * view.col_step};
        }
    }
    route->hops = hops;

    /* The same matrices in the next iteration, or else the next strip. */
    if (spacing >= elements && spacing <= 2 * elements) {
        route->prefetch_distance =
            (operand->iteration_stride ? operand->iteration_stride : strip_matrices * spacing) *
            size;
        route->prefetch_step = lam_ceil_div(width * spacing * size, route->n_hops);
    }
    return true;
}
