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

static bool is_fetched_ahead(const lam_writer *w, const lam_instruction *in)
{
    return w->shape->fetches_ahead && in->section == LAM_IN_LOOP && in->opcode == LAM_OP_LOAD &&
           lam_is_direct(w->shape, in);
}

static void write_first_fetches(const lam_writer *w)
{
    for (int32_t i = 0; i < w->region->n_instructions; i++) {
        const lam_instruction *in = &w->region->instructions[i];
        if (!is_fetched_ahead(w, in)) continue;
        fprintf(w->out, "        auto ahead%d =", i);
        lam_write_move(w, in, "fetch_own", in->results[0]);
        fprintf(w->out, "0);\n");
    }
}

static void write_load(writer *w, const lam_instruction *in)
{
    const lam_writer *base = &w->base;
    if (is_fetched_ahead(base, in)) {
        fprintf(base->out, "        g.load_fetched(ahead%d, %d, ",
                (int)(in - base->region->instructions), in->operand);
        lam_write_address(base, in->results[0]);
        fprintf(base->out, ");\n");
        return;
    }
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

/* The stretch of scalar code that begins there, if the thread is to run one. */
static const lam_stretch *stretch_at(const lam_writer *w, const lam_instruction *in)
{
    const lam_stretch *all = w->shape->in_registers ? w->region->known->unrolled.stretches : NULL;
    const lam_stretch *stretch = all ? &all[in - w->region->instructions] : NULL;
    return stretch && stretch->n_instructions ? stretch : NULL;
}

static void write_section(writer *w, lam_section section)
{
    const lam_region *region = w->base.region;
    const lam_instruction *in = region->instructions + region->section_starts[section];
    const lam_instruction *const end = region->instructions + region->section_starts[section + 1];
    for (const lam_instruction *next; in < end; in = next) {
        const lam_stretch *stretch = stretch_at(&w->base, in);
        const lam_instruction *least = in + (stretch ? stretch->n_instructions : 1);
        for (next = in; next < end && (next < least || next->continues_chain); next++)
            declare_arrays(&w->base, next);
        if (stretch) {
            begin_computing(w);
            lam_write_stretch(&w->base, stretch);
        } else if (lam_brings_in(in)) {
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
            fprintf(w->out, in->alpha == LAM_NONE ? "1);\n" : "args.scalars[%d].exact);\n",
                    in->alpha);
        } else if (when == STARTING) {
            fprintf(w->out, "    share<%d, %u> batch_sum%d;\n", lam_batch_sum_entries(in), kind,
                    in->detail);
        } else {
            fprintf(w->out, "    batch_sum%d.leave(args, %d);\n", in->detail, in->detail);
        }
    }
}

/* Whether no thread needs another within the loop. */
static bool loops_alone(const lam_writer *w)
{
    const int32_t *starts = w->region->section_starts;
    for (int32_t i = starts[LAM_IN_LOOP]; i < starts[LAM_AFTER_LOOP]; i++) {
        const lam_instruction *in = &w->region->instructions[i];
        if ((lam_brings_in(in) || lam_sends_out(in)) && !lam_is_direct(w->shape, in)) return false;
    }
    return w->shape->in_registers;
}

/* Such a thread leaves once it is done, and so the compiler drops the guards of its step. Any
 * others leave together. They see their team's truths, since a team's section ends with a barrier.
 */
static void write_stop(const lam_writer *w)
{
    const lam_tile_view going = lam_view_of_value(w->region, w->region->going);
    fprintf(w->out, "        if (!g.%s<", loops_alone(w) ? "is_going" : "is_any_going");
    lam_write_steps(w, going, w->region->values[going.value].layers);
    fprintf(w->out, ">(");
    lam_write_address(w, going);
    fprintf(w->out, ")) break;\n");
}

static void write_loop(writer *w)
{
    FILE *out = w->base.out;
    write_first_fetches(&w->base);
    fprintf(out, "        NO_UNROLL for (; g.iteration < args.iterations; g.iteration++) {\n");
    if (w->base.region->stops) write_stop(&w->base);
    write_section(w, LAM_IN_LOOP);
    if (!loops_alone(&w->base)) enter_phase(w, FRESH);
    fprintf(out, "        }\n        g.iteration = 0;\n");
    enter_phase(w, FRESH);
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
                                            "cuda/device/lookup.cuh", "cuda/device/team_gemm.cuh",
                                            "cuda/device/warp_lu.cuh", "cuda/device/warp_qr.cuh",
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
    enter_phase(&w, FRESH);
    fprintf(out, "    for (; g.start(); g.advance()) {\n");
    write_section(&w, LAM_BEFORE_LOOP);
    enter_phase(&w, FRESH);
    if (region->iterations) write_loop(&w);
    write_section(&w, LAM_AFTER_LOOP);
    enter_phase(&w, FRESH);
    fprintf(out, "    }\n");
    write_batch_sums(&w.base, ENDING);
    fprintf(out, "}\n");
}
