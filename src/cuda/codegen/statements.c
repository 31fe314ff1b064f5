/* Writes the statement for each instruction of a region. */
#include "cuda/codegen/statements.h"

lam_address lam_address_in_room(const lam_region_shape *shape, int32_t operand, int32_t offset)
{
    const lam_room room = shape->rooms[operand];
    return (lam_address){LAM_IN_SLOT, room.offset * shape->threads + offset, room.spacing};
}

lam_address lam_address_of(const lam_region *region, const lam_region_shape *shape,
                           lam_tile_view view)
{
    if (view.value == LAM_NONE) return (lam_address){LAM_IN_SLOT, 0, shape->slot};
    const lam_tile_value *value = &region->values[view.value];
    const lam_instruction *maker = &region->instructions[value->made_at];
    if (value->is_uniform) return (lam_address){LAM_IN_COMMON, view.at, 0};
    if (!shape->in_registers)
        return (lam_address){LAM_IN_SLOT, view.at - region->common_size, shape->slot};
    if (lam_brings_in(maker) && !lam_is_direct(shape, maker))
        return lam_address_in_room(shape, maker->operand, view.at - value->offset);
    return (lam_address){LAM_IN_REGISTERS, view.at - value->offset, 0};
}

void lam_write_constants(const lam_writer *w)
{
    const lam_region *region = w->region;
    const lam_region_shape *shape = w->shape;
    fprintf(w->out, "typedef %s lane;\n", region->dtype == LAM_FLOAT32 ? "float" : "double");
    fprintf(w->out, "#define IN_REGISTERS %d\n", shape->in_registers);
    fprintf(w->out, "constexpr int TEAM = %d, THREADS = %d, BLOCK_ROWS = %d, BLOCK_COLS = %d;\n",
            shape->team, shape->threads, shape->block.rows, shape->block.cols);
    fprintf(w->out, "constexpr int BATCH_RANK = %d, N_OPERANDS = %d, N_SCALARS = %d;\n",
            region->batch_rank, region->n_operands, region->n_scalars);
}

static bool has_complex_instruction(const lam_region *region)
{
    for (int32_t i = 0; i < region->n_instructions; i++)
        if (lam_is_complex_opcode(region->instructions[i].opcode)) return true;
    return false;
}

void lam_write_opening(FILE *out, const lam_region *region, const char *const headers[])
{
    for (; *headers; headers++) fprintf(out, "#include \"%s\"\n", *headers);
    if (has_complex_instruction(region)) fprintf(out, "#include \"cuda/device/complex.cuh\"\n");
    fprintf(out, "extern \"C\" __global__ void __launch_bounds__(THREADS)\n" LAM_KERNEL_NAME
                 "(const __grid_constant__ arguments args)\n"
                 "{\n");
}

void lam_write_address(const lam_writer *w, lam_tile_view view)
{
    const lam_address at = lam_address_of(w->region, w->shape, view);
    if (at.home == LAM_IN_COMMON)
        fprintf(w->out, "common + %d", at.offset);
    else if (at.home == LAM_IN_REGISTERS)
        fprintf(w->out, "v%d + %d", view.value, at.offset);
    else if (at.spacing == w->shape->slot)
        fprintf(w->out, "slot + %d", at.offset);
    else
        fprintf(w->out, "g.own_slot(%d) + %d", (int)at.spacing, at.offset);
}

void lam_write_steps(const lam_writer *w, lam_tile_view view, int32_t layers)
{
    fprintf(w->out, "steps<%d, %d, %d, %d, %d, %d>", layers, view.rows, view.cols, view.layer_step,
            view.row_step, view.col_step);
}

void lam_write_scalar(const lam_writer *w, int32_t index, int otherwise)
{
    fprintf(w->out, index == LAM_NONE ? "lane_of(%d)" : "args.scalars[%d].rounded()",
            index == LAM_NONE ? otherwise : index);
}

static const char *layout_of(const lam_region *region, const lam_instruction *in, int32_t index)
{
    const lam_region_operand *operand = &region->operands[index];
    const int64_t rows = lam_main_view(in)->rows, cols = lam_main_view(in)->cols;
    if (lam_is_shared(region, operand)) return "SHARED";
    const bool is_dense = (in->layers == 1 || operand->layer_stride == rows * cols) &&
                          (rows == 1 || operand->row_stride == cols) &&
                          (cols == 1 || operand->col_stride == 1);
    const bool follow_on =
        region->batch_rank == 1 &&
        (operand->batch_strides[0] == in->layers * rows * cols || region->batch_shape[0] == 1);
    return !is_dense ? "STRIDED" : follow_on ? "PACKED" : "DENSE";
}

/* Of an operand's elements. */
static const char *type_of(const lam_region_operand *operand)
{
    static const char *const names[] = {
        [LAM_NO_DTYPE] = "lane",    [LAM_BOOL] = "truth",
        [LAM_INT8] = "signed char", [LAM_UINT8] = "unsigned char",
        [LAM_INT16] = "short",      [LAM_UINT16] = "unsigned short",
        [LAM_INT32] = "int",        [LAM_UINT32] = "unsigned",
        [LAM_INT64] = "long long",  [LAM_UINT64] = "unsigned long long",
        [LAM_FLOAT32] = "float",    [LAM_FLOAT64] = "double",
    };
    return names[operand->dtype];
}

void lam_write_move(const lam_writer *w, const lam_instruction *in, const char *method,
                    lam_tile_view view, int64_t spacing)
{
    const bool gathers = in->opcode == LAM_OP_GATHER;
    fprintf(w->out, "        g.%s<", method);
    lam_write_steps(w, view, in->layers);
    const int32_t walked = gathers ? in->indices : in->operand;
    fprintf(w->out, ", %d, %s", in->part, layout_of(w->region, in, walked));
    if (!w->region->via_library) fprintf(w->out, ", %s", type_of(&w->region->operands[walked]));
    if (spacing != LAM_NONE) fprintf(w->out, ", %lld", (long long)spacing);
    fprintf(w->out, ">(");
    if (gathers)
        fprintf(w->out, "%d, %d, %d, ", in->indices, in->operand, in->check);
    else
        fprintf(w->out, "%d, ", in->operand);
}

static void write_views(const lam_writer *w, const lam_instruction *in, const lam_tile_view *views,
                        int count)
{
    for (const lam_tile_view *view = views; view < views + count; view++) {
        fprintf(w->out, "{");
        lam_write_address(w, *view);
        if (in->layers > 1) fprintf(w->out, " + l * %d", view->layer_step);
        fprintf(w->out, ", %d, %d, %d, %d}, ", view->rows, view->cols, view->row_step,
                view->col_step);
    }
}

/* Opens the call that takes an algorithm's code. */
static void begin_report(const lam_writer *w, const lam_instruction *in, const char *layer)
{
    if (in->opcode == LAM_OP_PICK || in->opcode == LAM_OP_LOOKUP || in->opcode == LAM_OP_CHECK)
        fprintf(w->out, "g.report_entry(%d, %s, %d, ", in->check, layer, in->args->cols);
    else
        fprintf(w->out, "g.report(%d, %d, %s, ", in->operand, in->check, layer);
}

/* The last fields of a lane_call, where its algorithm reads them. */
static void end_call(const lam_writer *w, const lam_instruction *in)
{
    if (in->opcode == LAM_OP_INTEGER_SUM)
        fprintf(w->out, ", 1, {%d, %d}", in->args[0].layer_step, in->args[1].layer_step);
    if (in->opcode == LAM_OP_INTEGER_MAP && in->alpha != LAM_NONE)
        fprintf(w->out, ", 1, {}, args.scalars[%d].exact", in->alpha);
    fprintf(w->out, "}");
}

void lam_write_call(const lam_writer *w, const lam_instruction *in, lam_call_part part)
{
    static const char *const suffixes[] = {"", "_before", "_after"};
    FILE *out = w->out;
    const bool whole = part == LAM_WHOLE_ALGORITHM, reports = part != LAM_HOOK_BEFORE;
    fprintf(out, "        ");
    if (in->layers > 1) fprintf(out, "UNROLL_SIZES for (int l = 0; l < %d; l++) ", in->layers);
    const char *layer = in->layers > 1 ? "l" : "0";
    if (reports) begin_report(w, in, layer);
    const lam_register_block squares = lam_tensor_block(w->shape, in);
    const lam_team_block block = lam_choose_team_block(w->region, w->shape, in);
    if (squares.rows)
        fprintf(out, "tensor_gemm<%d, %d>({{", squares.rows, squares.cols);
    else if (block.rows)
        fprintf(out, "team_gemm<%d, %d, %d, %d>({{", block.rows, block.cols, block.across,
                block.run);
    else if (lam_fits_warp(w->region, w->shape->team, in))
        fprintf(out, "warp_%s<%d, %d, %d>({{", lam_facts_of(in->opcode)->name, in->results->rows,
                in->args->cols, in->results->cols);
    else if (in->opcode == LAM_OP_LOOKUP)
        fprintf(out, "lane_lookup<%s>(g, %d, %s, {{", type_of(&w->region->operands[in->operand]),
                in->operand, layer);
    else if (in->opcode == LAM_OP_MAP)
        fprintf(out, "lane_map<%d>({{", in->detail);
    else
        fprintf(out, "%s%s%s%s({{", lam_is_complex_opcode(in->opcode) ? "complex_lanes::" : "",
                whole ? "lane_" : "", lam_facts_of(lam_real_opcode(in->opcode))->name,
                suffixes[part]);
    write_views(w, in, in->args, LAM_REGION_MAX_ARGS);
    fprintf(out, "}, {");
    write_views(w, in, in->results, LAM_REGION_MAX_RESULTS);
    fprintf(out, "}, ");
    write_views(w, in, &in->work, 1);
    lam_write_scalar(w, in->alpha, 1);
    fprintf(out, ", ");
    lam_write_scalar(w, in->beta, 0);
    fprintf(out, ", %u, %d, %d", in->options, in->detail, in->part);
    end_call(w, in);
    fprintf(out, "%s)%s;\n", whole ? "" : ", g.handover", reports ? ")" : "");
}
