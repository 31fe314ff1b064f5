#include "cuda/codegen/statements.h"

void lam_write_constants(FILE *out, const lam_region *region, const lam_region_shape *shape)
{
    fprintf(out, "typedef %s lane;\n", region->dtype == LAM_FLOAT32 ? "float" : "double");
    fprintf(out, "#define IN_REGISTERS %d\n", shape->in_registers);
    fprintf(out, "constexpr int TEAM = %d, THREADS = %d, BLOCK_ROWS = %d, BLOCK_COLS = %d;\n",
            shape->team, shape->threads, shape->block_rows, shape->block_cols);
    fprintf(out, "constexpr int BATCH_RANK = %d, N_OPERANDS = %d, N_SCALARS = %d;\n",
            region->batch_rank, region->n_operands, region->n_scalars + 1);
}

void lam_write_opening(FILE *out, const char *device_header, const char *lanes_header)
{
    fprintf(out,
            "#include \"cuda/device/%s\"\n"
            "#include \"lanes/%s\"\n"
            "extern \"C\" __global__ void __launch_bounds__(THREADS)\n" LAM_KERNEL_NAME
            "(const __grid_constant__ arguments args)\n"
            "{\n",
            device_header, lanes_header);
}

static bool is_packed(const lam_region *region, const lam_region_operand *operand)
{
    int64_t size = (int64_t)operand->rows * operand->cols;
    return region->batch_rank == 1 &&
           (operand->batch_strides[0] == size || region->batch_shape[0] == 1) &&
           (operand->rows == 1 || operand->row_stride == operand->cols) &&
           (operand->cols == 1 || operand->col_stride == 1);
}

void lam_write_move(FILE *out, const lam_region *region, const lam_instruction *in)
{
    static const char *const parts[] = {"ALL", "LOWER", "UPPER"};
    lam_tile_view view = in->opcode == LAM_OP_LOAD ? in->results[0] : in->args[0];
    if (view.rows == 0 || view.cols == 0) return;
    fprintf(out, "        g.%s<%d, %d, %d, %d, %s, %d>(%d, %d);\n", lam_facts_of(in->opcode)->name,
            view.rows, view.cols, view.row_step, view.col_step, parts[in->part],
            is_packed(region, &region->operands[in->operand]), in->operand,
            region->values[view.value].offset);
}

static void write_views(FILE *out, const lam_region *region, const lam_tile_view *views, int count)
{
    for (const lam_tile_view *view = views; view < views + count; view++)
        fprintf(out, "{tile + %d, %d, %d, %d, %d}, ",
                view->value == LAM_NONE ? 0 : region->values[view->value].offset, view->rows,
                view->cols, view->row_step, view->col_step);
}

static void write_scalar(FILE *out, int32_t index, int otherwise)
{
    fprintf(out, index == LAM_NONE ? "%d, " : "lane_of(args.scalars[%d]), ",
            index == LAM_NONE ? otherwise : index);
}

void lam_write_call(FILE *out, const lam_region *region, const lam_instruction *in, lam_stage stage)
{
    static const char *const suffixes[] = {"", "_before", "_after"};
    const bool whole = stage == LAM_WHOLE_ALGORITHM, reports = stage != LAM_STAGE_BEFORE;
    fprintf(out, "        ");
    if (reports) fprintf(out, "g.report(%d, %d, ", in->operand, in->check);
    fprintf(out, "%s%s%s({{", whole ? "lane_" : "", lam_facts_of(in->opcode)->name,
            suffixes[stage]);
    write_views(out, region, in->args, LAM_REGION_MAX_ARGS);
    fprintf(out, "}, {");
    write_views(out, region, in->results, LAM_REGION_MAX_RESULTS);
    fprintf(out, "}, ");
    write_views(out, region, &in->work, 1);
    write_scalar(out, in->alpha, 1);
    write_scalar(out, in->beta, 0);
    fprintf(out, "%u, %d}%s)%s;\n", in->options, in->detail, whole ? "" : ", g.handover",
            reports ? ")" : "");
}
