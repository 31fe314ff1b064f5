/* Source for a region: a call to a lane algorithm for each instruction, with constant sizes. */
#include <inttypes.h>

#include "cuda/codegen/statements.h"

/* The whole block moves a group in and out, and the rest belongs to each team; a barrier stands
 * wherever one gives way to another. */
typedef enum phase { FRESH, LOADING, COMPUTING, STORING } phase;

typedef struct writer {
    lam_writer base;
    phase phase;
} writer;

static void enter_phase(writer *w, phase next)
{
    if (next != w->phase && w->phase != FRESH)
        fprintf(w->base.out,
                w->phase == LOADING ? "        g.finish_loads();\n" : "        __syncthreads();\n");
    w->phase = next;
}

/* Work in registers need not wait for a store, which reads only the slots. */
static void begin_computing(writer *w)
{
    if (!w->base.shape->in_registers || w->phase != STORING) enter_phase(w, COMPUTING);
}

static void declare_arrays(const lam_writer *w, const lam_instruction *in)
{
    for (int nth = 0; nth <= LAM_REGION_MAX_RESULTS; nth++) {
        const lam_tile_view view = nth < LAM_REGION_MAX_RESULTS ? in->results[nth] : in->work;
        int32_t offset;
        if (lam_home_of(w->region, w->shape, view, &offset) != LAM_IN_REGISTERS) continue;
        const lam_tile_value *value = &w->region->values[view.value];
        if (w->region->instructions + value->made_at == in && !value->in_registers)
            fprintf(w->out, "        lane v%d[%d] = {};\n", view.value,
                    (int)lam_max(lam_value_size(value), 1));
    }
}

/* A view as the whole block sees it: from the first slot, or among the common values. */
typedef struct shared_view {
    lam_tile_view view;
    lam_home home;
    int32_t offset;
} shared_view;

static shared_view as_it_lies(const lam_writer *w, lam_tile_view view)
{
    shared_view shared = {.view = view};
    shared.home = lam_home_of(w->region, w->shape, view, &shared.offset);
    return shared;
}

/* What is in registers goes to the slot, at `*free_at`. */
static shared_view share(writer *w, const lam_instruction *in, lam_tile_view view, int32_t *free_at)
{
    const lam_writer *base = &w->base;
    shared_view shared = as_it_lies(base, view);
    if (shared.home != LAM_IN_REGISTERS) return shared;

    const int32_t width = base->region->values[view.value].width,
                  line = width * (view.col_step ? view.cols : 1),
                  sheet = line * (view.row_step ? view.rows : 1);
    shared = (shared_view){{LAM_NONE, view.rows, view.cols, view.row_step ? line : 0,
                            view.col_step ? width : 0, view.layer_step ? sheet : 0, 0},
                           LAM_IN_SLOT,
                           *free_at};
    *free_at += lam_dense_size(base->region, view, in->layers);
    enter_phase(w, COMPUTING);
    for (int32_t half = 0; half < width; half++, view.at++) {
        fprintf(base->out, "        to_slot<");
        lam_write_steps(base, view, in->layers);
        fprintf(base->out, ", ");
        lam_write_steps(base, shared.view, in->layers);
        fprintf(base->out, ">(slot + %d, ", shared.offset + half);
        lam_write_address(base, view);
        fprintf(base->out, ");\n");
    }
    return shared;
}

static void write_shared_address(const lam_writer *w, shared_view shared, const char *then)
{
    fprintf(w->out, "%s + %d%s", shared.home == LAM_IN_COMMON ? "common" : "g.slots", shared.offset,
            then);
}

static void write_own_move(const lam_writer *w, const lam_instruction *in, const char *method)
{
    lam_write_move(w, in, method, *lam_main_view(in));
    lam_write_address(w, *lam_main_view(in));
    fprintf(w->out, ");\n");
}

static void write_load(writer *w, const lam_instruction *in)
{
    const lam_writer *base = &w->base;
    if (lam_is_direct(base->shape, in)) {
        write_own_move(base, in, "load_own");
        return;
    }
    enter_phase(w, LOADING);
    lam_write_move(base, in,
                   in->section == LAM_COMMON ? "load_common" : lam_facts_of(in->opcode)->name,
                   in->results[0]);
    write_shared_address(base, as_it_lies(base, in->results[0]), ");\n");
}

static void write_store(writer *w, const lam_instruction *in)
{
    if (lam_is_direct(w->base.shape, in)) {
        begin_computing(w);
        write_own_move(&w->base, in, "store_own");
        return;
    }
    int32_t free_at = w->base.shape->slot_offsets[in->operand];
    const shared_view from = share(w, in, in->args[0], &free_at);
    enter_phase(w, STORING);
    lam_write_move(&w->base, in, "store", from.view);
    write_shared_address(&w->base, from, ");\n");
}

static void write_batch_sum(writer *w, const lam_instruction *in)
{
    const lam_writer *base = &w->base;
    const int n_factors = in->options & LAM_DO_MULTIPLY ? 2 : 1;
    int32_t free_at = base->shape->slot_offsets[in->operand];
    shared_view factors[2];
    for (int i = 0; i < n_factors; i++) factors[i] = share(w, in, in->args[i], &free_at);
    enter_phase(w, STORING);
    for (int i = 0; i < n_factors; i++) {
        fprintf(base->out, i ? ", " : "        batch_sum%d.add<", in->detail);
        lam_write_steps(base, factors[i].view, in->layers);
        fprintf(base->out, factors[i].home == LAM_IN_COMMON ? ", 0" : ", SLOT");
    }
    fprintf(base->out, ">(g, ");
    for (int i = 0; i < n_factors; i++)
        write_shared_address(base, factors[i], i + 1 < n_factors ? ", " : ");\n");
}

static void write_section(writer *w, lam_section section)
{
    const lam_region *region = w->base.region;
    const lam_instruction *in = region->instructions + region->section_starts[section];
    const lam_instruction *const end = region->instructions + region->section_starts[section + 1];
    for (const lam_instruction *next; in < end; in = next) {
        for (next = in; next < end && (next == in || next->continues_chain); next++)
            declare_arrays(&w->base, next);
        if (lam_brings_in(in)) {
            write_load(w, in);
        } else if (lam_sends_out(in) && !lam_folds(in)) {
            (in->opcode == LAM_OP_STORE ? write_store : write_batch_sum)(w, in);
        } else {
            begin_computing(w);
            if (lam_goes_by_entries(in) || lam_folds(in))
                lam_write_chain(&w->base, in, next);
            else
                lam_write_call(&w->base, in, LAM_WHOLE_ALGORITHM);
        }
    }
    enter_phase(w, FRESH);
}

typedef enum moment { FINISHING, STARTING, ENDING } moment;

/* What the batch sums need outside the loop over the groups. */
static void write_batch_sums(const lam_writer *w, moment when)
{
    const lam_tile_view one_entry = {.rows = 1, .cols = 1};
    const lam_instruction *in = w->region->instructions, *end = in + w->region->n_instructions;
    for (; in < end; in++) {
        if (in->opcode != LAM_OP_BATCH_SUM) continue;
        const unsigned kind = in->options & LAM_DO_EXTREME;
        if (when == FINISHING) {
            fprintf(w->out, "        finish_batch_sum<");
            lam_write_steps(w, lam_folds(in) ? one_entry : in->args[0],
                            lam_folds(in) ? 1 : in->layers);
            fprintf(w->out, ", %u>(args, %d, %d, ", kind, in->operand, in->detail);
            fprintf(w->out, in->alpha == LAM_NONE ? "1);\n" : "args.scalars[%d]);\n", in->alpha);
        } else if (when == STARTING) {
            fprintf(w->out, "    share<%d, %u> batch_sum%d;\n", lam_batch_sum_entries(in), kind,
                    in->detail);
        } else {
            fprintf(w->out, "    batch_sum%d.leave(args, %d);\n", in->detail, in->detail);
        }
    }
}

/* The section before ended with a barrier, so each thread sees its team's truths. All the threads
 * of the block get one answer, and so leave together. */
static void write_stop(const lam_writer *w)
{
    const lam_tile_view going = lam_view_of_value(w->region, w->region->going);
    fprintf(w->out, "        if (!g.is_any_going<");
    lam_write_steps(w, going, w->region->values[going.value].layers);
    fprintf(w->out, ">(");
    lam_write_address(w, going);
    fprintf(w->out, ")) break;\n");
}

void lam_write_region(FILE *out, const lam_region *region, const lam_region_shape *shape)
{
    writer w = {{out, region, shape}, FRESH};
    lam_write_constants(&w.base);
    fprintf(out,
            "#define SLOTS_ARE_SHARED %d\n"
            "constexpr int COMMON = %d, SLOT = %" PRId64 ", N_BATCH_SUMS = %d;\n",
            shape->slots_are_shared, shape->common, shape->slot, region->n_batch_sums);
    lam_write_opening(out, (const char *[]){"cuda/device/batch_sums.cuh", "lanes/algorithms.h",
                                            "cuda/device/lookup.cuh",
                                            "cuda/device/tensor_cores.cuh", NULL});
    if (region->n_batch_sums) {
        fprintf(out, "    if (args.segment != LAM_MAKE_SHARES) {\n");
        write_batch_sums(&w.base, FINISHING);
        fprintf(out, "        return;\n    }\n");
    }
    fprintf(out, "    extern __shared__ lane shared[];\n"
                 "    group g(args, shared);\n"
                 "    lane *const common = shared, *const slot = g.own_slot();\n"
                 "    constexpr int l = 0;\n");
    write_batch_sums(&w.base, STARTING);
    write_section(&w, LAM_COMMON);
    fprintf(out, "    for (; g.start(); g.advance()) {\n");
    write_section(&w, LAM_BEFORE_LOOP);
    if (region->iterations) {
        fprintf(out, "        NO_UNROLL for (; g.iteration < args.iterations; g.iteration++) {\n");
        if (region->stops) write_stop(&w.base);
        write_section(&w, LAM_IN_LOOP);
        fprintf(out, "        }\n        g.iteration = 0;\n");
    }
    write_section(&w, LAM_AFTER_LOOP);
    fprintf(out, "    }\n");
    write_batch_sums(&w.base, ENDING);
    fprintf(out, "}\n");
}
