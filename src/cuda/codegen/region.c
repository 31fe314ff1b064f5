/* Source for a region: a call to a lane algorithm for each instruction, with constant sizes. */
#include <inttypes.h>

#include "cuda/codegen/statements.h"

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

static void write_copy_value(const writer *w, lam_tile_view view, const char *to_and_from)
{
    if (w->shape->in_registers && view.rows > 0 && view.cols > 0)
        fprintf(w->out, "        copy_value<%d, %d, %d, %d>(%s, %d);\n", view.rows, view.cols,
                view.row_step, view.col_step, to_and_from, w->region->values[view.value].offset);
}

/* `at` is the instruction that begins the next phase. */
static void enter_phase(writer *w, phase next, int32_t at)
{
    if (next == w->phase) return;
    if (w->phase == LOADING) {
        fprintf(w->out, "        g.finish_loads();\n");
        for (int32_t i = w->first_load; i < at; i++)
            write_copy_value(w, w->region->instructions[i].results[0], "tile, slot");
    } else if (w->phase != FRESH) {
        fprintf(w->out, "        __syncthreads();\n");
    }
    w->phase = next;
    w->first_load = at;
}

static void write_instruction(writer *w, int32_t at)
{
    const lam_instruction *in = &w->region->instructions[at];
    if (in->opcode == LAM_OP_LOAD) {
        enter_phase(w, LOADING, at);
        lam_write_move(w->out, w->region, in);
        return;
    }
    if (in->opcode != LAM_OP_STORE) {
        enter_phase(w, COMPUTING, at);
        lam_write_call(w->out, w->region, in, LAM_WHOLE_ALGORITHM);
        return;
    }
    if (w->phase == STORING) {
        lam_write_move(w->out, w->region, in);
        return;
    }
    enter_phase(w, COMPUTING, at);
    const lam_instruction *end = w->region->instructions + w->region->n_instructions;
    for (const lam_instruction *store = in; store < end && store->opcode == LAM_OP_STORE; store++)
        write_copy_value(w, store->args[0], "slot, tile");
    enter_phase(w, STORING, at);
    lam_write_move(w->out, w->region, in);
}

void lam_write_region(FILE *out, const lam_region *region, const lam_region_shape *shape)
{
    lam_write_constants(out, region, shape);
    fprintf(out, "#define SLOTS_ARE_SHARED %d\nconstexpr int SLOT = %" PRId64 ";\n",
            shape->slots_are_shared, shape->slot);
    lam_write_opening(out, "staging.cuh", "algorithms.h");
    fprintf(out, "    extern __shared__ lane shared[];\n"
                 "    for (group g(args, shared); g.start(); g.advance()) {\n");
    fprintf(out, "        lane *slot = g.own_slot(), %s;\n",
            shape->in_registers ? "tile[SLOT]" : "*tile = slot");

    writer w = {.out = out, .region = region, .shape = shape};
    for (int32_t i = 0; i < region->n_instructions; i++) write_instruction(&w, i);
    enter_phase(&w, FRESH, region->n_instructions);
    fprintf(out, "    }\n}\n");
}
