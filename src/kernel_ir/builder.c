/* Adds values, operands and instructions to a region. */
#include "kernel_ir/builder.h"

#include <inttypes.h>
#include <string.h>

#include "core/axes.h"
#include "core/error.h"

enum { MOST_ELEMENTS = 1 << 30 };

lam_tile_view lam_view_transposed(lam_tile_view view)
{
    return (lam_tile_view){view.value,    view.cols,       view.rows, view.col_step,
                           view.row_step, view.layer_step, view.at};
}

bool lam_same_view(lam_tile_view a, lam_tile_view b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}

void lam_transpose_product(lam_instruction *gemm)
{
    const lam_tile_view a = gemm->args[0];
    gemm->args[0] = lam_view_transposed(gemm->args[1]);
    gemm->args[1] = lam_view_transposed(a);
    gemm->args[2] = lam_view_transposed(gemm->args[2]);
    gemm->results[0] = lam_view_transposed(gemm->results[0]);
}

static int64_t pitch_for(const lam_region *region, int64_t length)
{
    /* An odd pitch spreads a column over the CPU's cache sets and the GPU's memory banks. A
     * library wants its lines aligned, so there it is an odd multiple. */
    int64_t unit = !region->via_library ? 1 : length < 512 ? 16 : 32;
    return length < LAM_PADDED_FROM ? length : (lam_ceil_div(length, unit) | 1) * unit;
}

/* Only small matrices come in layers. */
lam_status lam_region_add_value(lam_arena *arena, lam_region *region, lam_tile_type type,
                                lam_extents extents, lam_tile_order order, lam_tile_view *view)
{
    const int32_t width = type == LAM_INTEGERS && region->dtype == LAM_FLOAT32 ? 2 : 1;
    const bool flips = order == LAM_COLUMN_MAJOR;
    int64_t lines = flips ? extents.cols : extents.rows,
            length = flips ? extents.rows : extents.cols;
    int64_t pitch = lines > 1 && order != LAM_END_TO_END ? pitch_for(region, length) : length;
    if (length > MOST_ELEMENTS / lam_max(lines, 1) || lines > MOST_ELEMENTS ||
        lines * pitch * width > INT32_MAX)
        return lam_fail(arena->ctx, LAM_ERR_LIMIT,
                        "a %" PRId64 " by %" PRId64 " matrix is past the limit of 2^30 elements",
                        extents.rows, extents.cols);

    lam_tile_value *values =
        lam_arena_grow(arena, region->values, region->n_values, sizeof *values);
    if (!values) return LAM_ERR_NOMEM;
    region->values = values;
    lam_tile_value *value = &values[region->n_values];
    *value = (lam_tile_value){.width = width,
                              .layers = (int32_t)extents.layers,
                              .rows = (int32_t)lines,
                              .cols = (int32_t)length * width,
                              .pitch = (int32_t)pitch * width};
    *view = (lam_tile_view){region->n_values++,
                            value->rows,
                            (int32_t)length,
                            value->pitch,
                            width,
                            extents.layers > 1 ? value->rows * value->pitch : 0,
                            0};
    if (flips) *view = lam_view_transposed(*view);
    return LAM_OK;
}

lam_status lam_region_add_operand(lam_arena *arena, lam_region *region,
                                  const lam_region_operand *operand, int32_t *index)
{
    lam_region_operand *operands =
        lam_arena_grow(arena, region->operands, region->n_operands, sizeof *operands);
    if (!operands) return LAM_ERR_NOMEM;
    region->operands = operands;
    *index = region->n_operands++;
    operands[*index] = *operand;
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

static void *growable_copy(lam_arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = lam_arena_take(arena, 2 * count, size);
    return copy && count ? memcpy(copy, items, count * size) : copy;
}

lam_status lam_region_detach(lam_arena *arena, lam_region *region)
{
    region->operands =
        growable_copy(arena, region->operands, region->n_operands, sizeof *region->operands);
    region->values = growable_copy(arena, region->values, region->n_values, sizeof *region->values);
    region->instructions = growable_copy(arena, region->instructions, region->n_instructions,
                                         sizeof *region->instructions);
    return region->operands && region->values && region->instructions ? LAM_OK : LAM_ERR_NOMEM;
}

lam_instruction lam_instruction_for(lam_opcode opcode, lam_section section)
{
    return (lam_instruction){
        .opcode = opcode,
        .section = section,
        .layers = 1,
        .args = {lam_no_view, lam_no_view, lam_no_view},
        .results = {lam_no_view, lam_no_view, lam_no_view},
        .work = lam_no_view,
        .operand = LAM_NONE,
        .indices = LAM_NONE,
        .check = LAM_NONE,
        .alpha = LAM_NONE,
        .beta = LAM_NONE,
        .part = LAM_PART_ALL,
    };
}

enum { LAYERS, ROWS, COLS, AXES };

/* A move runs along memory: its axis i is the given axis order[i]. Those of extent 1 come first. */
static lam_extents orient(lam_region_operand *operand, lam_extents extents, int order[AXES])
{
    lam_axes axes = {AXES,
                     {{extents.layers, {operand->layer_stride, 0, LAYERS}},
                      {extents.rows, {operand->row_stride, 0, ROWS}},
                      {extents.cols, {operand->col_stride, 0, COLS}}}};
    for (lam_axis *axis = axes.axis; axis < axes.axis + AXES; axis++)
        axis->stride[LAM_B] = axis->extent == 1 ? INT64_MAX : axis->stride[LAM_A];
    lam_axes_sort(&axes, LAM_B);
    for (int i = 0; i < AXES; i++) order[i] = (int)axes.axis[i].stride[LAM_C];
    operand->layer_stride = axes.axis[LAYERS].stride[LAM_A];
    operand->row_stride = axes.axis[ROWS].stride[LAM_A];
    operand->col_stride = axes.axis[COLS].stride[LAM_A];
    return (lam_extents){axes.axis[LAYERS].extent, axes.axis[ROWS].extent, axes.axis[COLS].extent};
}

lam_status lam_region_load(lam_arena *arena, lam_region *region, lam_section section,
                           const lam_region_operand *from, lam_extents extents, bool column_major,
                           lam_tile_view *view)
{
    lam_region_operand operand = *from;
    int order[AXES];
    const lam_extents moved = orient(&operand, extents, order);
    lam_instruction load = lam_instruction_for(LAM_OP_LOAD, section);
    load.layers = (int32_t)moved.layers;
    lam_status status = lam_region_add_value(
        arena, region, lam_tile_type_of(operand.dtype), moved,
        column_major && order[COLS] == COLS ? LAM_COLUMN_MAJOR : LAM_ROW_MAJOR, load.results);
    if (status == LAM_OK) status = lam_region_add_operand(arena, region, &operand, &load.operand);

    int32_t steps[AXES] = {0};
    steps[order[LAYERS]] = load.results->layer_step;
    steps[order[ROWS]] = load.results->row_step;
    steps[order[COLS]] = load.results->col_step;
    *view = (lam_tile_view){load.results->value,
                            (int32_t)extents.rows,
                            (int32_t)extents.cols,
                            steps[ROWS],
                            steps[COLS],
                            steps[LAYERS],
                            0};
    return status == LAM_OK ? lam_region_add(arena, region, &load) : status;
}

lam_status lam_region_store(lam_arena *arena, lam_region *region, lam_section section,
                            lam_tile_view view, int64_t layers, const lam_region_operand *to)
{
    lam_region_operand operand = *to;
    int order[AXES];
    const lam_extents moved = orient(&operand, (lam_extents){layers, view.rows, view.cols}, order);
    const int32_t steps[AXES] = {view.layer_step, view.row_step, view.col_step};
    lam_instruction store = lam_instruction_for(LAM_OP_STORE, section);
    store.layers = (int32_t)moved.layers;
    store.args[0] = (lam_tile_view){view.value,
                                    (int32_t)moved.rows,
                                    (int32_t)moved.cols,
                                    steps[order[ROWS]],
                                    steps[order[COLS]],
                                    steps[order[LAYERS]],
                                    view.at};
    operand.role = LAM_STORED;
    lam_status status = lam_region_add_operand(arena, region, &operand, &store.operand);
    return status == LAM_OK ? lam_region_add(arena, region, &store) : status;
}
