/* Works out once which chunks a load or a store moves, so that its loop has nothing to decide. */
#include "core/arith.h"
#include "core/dtype.h"
#include "cpu/region/strip.h"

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
    if (spacing == elements && (rows == 1 || operand->row_stride == cols) &&
        (cols == 1 || operand->col_stride == 1))
        route->dense_size = (int32_t)elements;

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
