#include "region/builder.h"

#include <inttypes.h>

#include "core/arith.h"
#include "core/error.h"

/* Below this many columns, a value is kept dense. */
enum { PADDED_FROM = 8, MOST_ELEMENTS = 1 << 30 };

lam_tile_view lam_view_transposed(lam_tile_view view)
{
    return (lam_tile_view){view.value, view.cols, view.rows, view.col_step, view.row_step};
}

static int64_t pitch_for(const lam_region *region, int64_t length)
{
    /* An odd pitch spreads a column over the CPU's cache sets and the GPU's memory banks. A
     * library wants its lines aligned, so there it is an odd multiple. */
    int64_t unit = !region->singly ? 1 : length < 512 ? 16 : 32;
    return length < PADDED_FROM ? length : (lam_ceil_div(length, unit) | 1) * unit;
}

lam_status lam_region_add_value(lam_arena *arena, lam_region *region, int64_t rows, int64_t cols,
                                bool column_major, lam_tile_view *view)
{
    int64_t lines = column_major ? cols : rows, length = column_major ? rows : cols;
    int64_t pitch = lines > 1 ? pitch_for(region, length) : length;
    if (length > MOST_ELEMENTS / lam_max(lines, 1) || lines > MOST_ELEMENTS ||
        lines * pitch > INT32_MAX)
        return lam_fail(arena->ctx, LAM_ERR_LIMIT,
                        "a %" PRId64 " by %" PRId64 " matrix is past the limit of 2^30 elements",
                        rows, cols);

    lam_tile_value *values =
        lam_arena_grow(arena, region->values, region->n_values, sizeof *values);
    if (!values) return LAM_ERR_NOMEM;
    region->values = values;
    lam_tile_value *value = &values[region->n_values];
    *value = (lam_tile_value){(int32_t)lines, (int32_t)length, (int32_t)pitch, 0};
    *view = (lam_tile_view){region->n_values++, value->rows, value->cols, value->pitch, 1};
    if (column_major) *view = lam_view_transposed(*view);
    return LAM_OK;
}

lam_status lam_region_add_operand(lam_arena *arena, lam_region *region,
                                  const lam_region_operand *operand, int32_t *index)
{
    lam_region_operand *operands =
        lam_arena_grow(arena, region->operands, region->n_operands, sizeof *operands);
    if (!operands) return LAM_ERR_NOMEM;
    region->operands = operands;
    operands[ *index = region->n_operands++] = *operand;
    return LAM_OK;
}

lam_status lam_region_add(lam_arena *arena, lam_region *region, const lam_instruction *instruction)
{
    lam_instruction *instructions =
        lam_arena_grow(arena, region->instructions, region->n_instructions, sizeof *instructions);
    if (!instructions) return LAM_ERR_NOMEM;
    region->instructions = instructions;
    instructions[region->n_instructions++] = *instruction;
    return LAM_OK;
}

/* Transposes an operand if its columns, not its rows, lie along memory. Returns whether it did. */
static bool orient(lam_region_operand *operand)
{
    if (operand->rows <= 1 ||
        (operand->cols > 1 && lam_abs(operand->col_stride) <= lam_abs(operand->row_stride)))
        return false;
    lam_region_operand was = *operand;
    operand->rows = was.cols;
    operand->cols = was.rows;
    operand->row_stride = was.col_stride;
    operand->col_stride = was.row_stride;
    return true;
}

lam_instruction lam_instruction_for(lam_opcode opcode)
{
    return (lam_instruction){
        .opcode = opcode,
        .args = {lam_no_view, lam_no_view, lam_no_view},
        .results = {lam_no_view, lam_no_view, lam_no_view},
        .work = lam_no_view,
        .operand = LAM_NONE,
        .alpha = LAM_NONE,
        .beta = LAM_NONE,
        .check = LAM_NONE,
    };
}

lam_status lam_region_load(lam_arena *arena, lam_region *region, const lam_region_operand *from,
                           lam_part part, bool column_major, lam_tile_view *view)
{
    lam_region_operand operand = *from;
    bool transposed = orient(&operand);
    lam_instruction load = lam_instruction_for(LAM_OP_LOAD);
    load.part = part;
    if (transposed && part != LAM_PART_ALL)
        load.part = part == LAM_PART_LOWER ? LAM_PART_UPPER : LAM_PART_LOWER;

    lam_status status = lam_region_add_value(arena, region, operand.rows, operand.cols,
                                             column_major && !transposed, load.results);
    if (status == LAM_OK) status = lam_region_add_operand(arena, region, &operand, &load.operand);
    *view = transposed ? lam_view_transposed(load.results[0]) : load.results[0];
    return status == LAM_OK ? lam_region_add(arena, region, &load) : status;
}

lam_status lam_region_store(lam_arena *arena, lam_region *region, lam_tile_view view,
                            const lam_region_operand *to)
{
    lam_region_operand operand = *to;
    operand.is_written = true;
    lam_instruction store = lam_instruction_for(LAM_OP_STORE);
    store.args[0] = orient(&operand) ? lam_view_transposed(view) : view;
    lam_status status = lam_region_add_operand(arena, region, &operand, &store.operand);
    return status == LAM_OK ? lam_region_add(arena, region, &store) : status;
}

void lam_region_load_wholly(lam_region *region, int32_t value)
{
    for (int32_t i = 0; i < region->n_instructions; i++) {
        lam_instruction *in = &region->instructions[i];
        if (in->opcode == LAM_OP_LOAD && in->results[0].value == value) in->part = LAM_PART_ALL;
    }
}

void lam_region_keep_operands(lam_region *region, const bool *wanted)
{
    int32_t moved_to[LAM_REGION_MAX_OPERANDS], kept = 0;
    for (int32_t i = 0; i < region->n_operands; i++) {
        moved_to[i] = wanted[i] ? kept : LAM_NONE;
        if (wanted[i]) region->operands[kept++] = region->operands[i];
    }
    region->n_operands = kept;

    kept = 0;
    for (int32_t i = 0; i < region->n_instructions; i++) {
        lam_instruction in = region->instructions[i];
        if (in.operand != LAM_NONE) in.operand = moved_to[in.operand];
        if (in.opcode != LAM_OP_STORE || in.operand != LAM_NONE) region->instructions[kept++] = in;
    }
    region->n_instructions = kept;
}
