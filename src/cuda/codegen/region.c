/* Source for a region: a call to a lane algorithm for each instruction, with constant sizes. */
#include <inttypes.h>

#include "cuda/codegen/codegen.h"

/* Loads and stores are shared by the block, and the rest belongs to each team; a barrier stands
 * wherever one gives way to another. */
typedef enum phase { FRESH, LOADING, COMPUTING, STORING } phase;

typedef struct writer {
    FILE *out;
    const lam_region *region;
    const lam_region_shape *shape;
    phase phase;
    int32_t first_load; /* the instruction with which the present run of loads began */
} writer;

static int32_t offset_of(const writer *w, lam_tile_view view)
{
    return w->region->values[view.value].offset;
}

static bool is_empty(lam_tile_view view)
{
    return view.rows == 0 || view.cols == 0;
}

static void write_copy_value(const writer *w, lam_tile_view view, const char *to_and_from)
{
    if (w->shape->in_registers && !is_empty(view))
        fprintf(w->out, "        copy_value<%d, %d, %d, %d>(%s, %d);\n", view.rows, view.cols,
                view.row_step, view.col_step, to_and_from, offset_of(w, view));
}

/* `at` is the instruction that begins the next phase. */
static void enter_phase(writer *w, phase next, int32_t at)
{
    if (next == w->phase) return;
    if (w->phase == LOADING) {
        fprintf(w->out, "        g.finish_loads();\n");
        for (int32_t i = w->first_load; i < at; i++)
            write_copy_value(w, w->region->instructions[i].result, "tile, slot");
    } else if (w->phase != FRESH) {
        fprintf(w->out, "        __syncthreads();\n");
    }
    w->phase = next;
    w->first_load = at;
}

static bool is_packed(const lam_region *region, const lam_region_operand *operand)
{
    int64_t size = (int64_t)operand->rows * operand->cols;
    return region->batch_rank == 1 &&
           (operand->batch_strides[0] == size || region->batch_shape[0] == 1) &&
           (operand->rows == 1 || operand->row_stride == operand->cols) &&
           (operand->cols == 1 || operand->col_stride == 1);
}

static void write_move(const writer *w, const char *verb, const lam_instruction *in,
                       lam_tile_view view)
{
    static const char *const parts[] = {"ALL", "LOWER", "UPPER"};
    if (is_empty(view)) return;
    fprintf(w->out, "        g.%s<%d, %d, %d, %d, %s, %d>(%d, %d);\n", verb, view.rows, view.cols,
            view.row_step, view.col_step, parts[in->part],
            is_packed(w->region, &w->region->operands[in->operand]), in->operand,
            offset_of(w, view));
}

typedef struct expression {
    char text[64];
} expression;

static expression matrix(const writer *w, lam_tile_view view)
{
    expression e;
    snprintf(e.text, sizeof e.text, "matrix_of(tile + %d, %d, %d)", offset_of(w, view),
             view.row_step, view.col_step);
    return e;
}

static void write_algorithm(const writer *w, const lam_instruction *in)
{
    int rows = in->result.rows, cols = in->result.cols;
    expression first = matrix(w, in->args[0]), result = matrix(w, in->result);
    fprintf(w->out, in->can_fail ? "        g.report(%d, " : "        ", in->operand);
    if (in->opcode == LAM_OP_GEMM) {
        bool adds = in->args[2].value != LAM_NONE;
        fprintf(w->out,
                "lane_gemm(%d, %d, %d, args.scalars[%d], %s, %s, %d, args.scalars[%d], %s, %s)",
                rows, cols, in->args[0].cols, in->alpha, first.text, matrix(w, in->args[1]).text,
                adds, in->beta, matrix(w, adds ? in->args[2] : in->result).text, result.text);
    } else if (in->opcode == LAM_OP_POTRF) {
        fprintf(w->out, "lane_potrf(%d, %s, %s)", rows, first.text, result.text);
    } else if (in->opcode == LAM_OP_TRSM) {
        fprintf(w->out, "lane_trsm(%d, %d, args.scalars[%d], %s, %d, %d, %d, %s, %s)", rows, cols,
                in->alpha, first.text, in->part == LAM_PART_UPPER, in->unit_diagonal, in->can_fail,
                matrix(w, in->args[1]).text, result.text);
    } else {
        fprintf(w->out, "lane_sumlog(%d, %s, %s)", in->args[0].cols, first.text, result.text);
    }
    fprintf(w->out, in->can_fail ? ");\n" : ";\n");
}

static void write_instruction(writer *w, int32_t at)
{
    const lam_instruction *in = &w->region->instructions[at];
    if (in->opcode == LAM_OP_LOAD) {
        enter_phase(w, LOADING, at);
        write_move(w, "load", in, in->result);
        return;
    }
    enter_phase(w, COMPUTING, at);
    if (in->opcode != LAM_OP_STORE) {
        write_algorithm(w, in);
        return;
    }
    write_copy_value(w, in->args[0], "slot, tile");
    enter_phase(w, STORING, at);
    write_move(w, "store", in, in->args[0]);
}

void lam_write_region(FILE *out, const lam_region *region, const lam_region_shape *shape)
{
    fprintf(out, "typedef %s lane;\n", region->dtype == LAM_FLOAT32 ? "float" : "double");
    fprintf(out, "#define IN_REGISTERS %d\n#define SLOTS_ARE_SHARED %d\n", shape->in_registers,
            shape->slots_are_shared);
    fprintf(out, "constexpr int TEAM = %d, THREADS = %d, BLOCK_ROWS = %d, BLOCK_COLS = %d;\n",
            shape->team, shape->threads, shape->block_rows, shape->block_cols);
    fprintf(out,
            "constexpr int SLOT = %" PRId64 ", BATCH_RANK = %d, N_OPERANDS = %d, N_SCALARS = %d;\n",
            shape->slot, region->batch_rank, region->n_operands, region->n_scalars + 1);
    fprintf(out, "#include \"cuda/device/staging.cuh\"\n"
                 "#include \"lanes/gemm.h\"\n"
                 "#include \"lanes/potrf.h\"\n"
                 "#include \"lanes/sumlog.h\"\n"
                 "#include \"lanes/trsm.h\"\n"
                 "extern \"C\" __global__ void __launch_bounds__(THREADS)\n" LAM_KERNEL_NAME
                 "(const __grid_constant__ arguments args)\n"
                 "{\n"
                 "    extern __shared__ lane shared[];\n"
                 "    for (group g(args, shared); g.start(); g.advance()) {\n");
    fprintf(out, "        lane *slot = g.own_slot(), %s;\n",
            shape->in_registers ? "tile[SLOT]" : "*tile = slot");

    writer w = {.out = out, .region = region, .shape = shape};
    for (int32_t i = 0; i < region->n_instructions; i++) write_instruction(&w, i);
    enter_phase(&w, FRESH, region->n_instructions);
    fprintf(out, "    }\n}\n");
}
