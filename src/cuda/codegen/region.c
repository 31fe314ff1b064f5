/* Source for a region: a call to a lane algorithm for each instruction, with constant sizes. */
#include <inttypes.h>

#include "cuda/codegen/statements.h"

/* The whole block moves a group in and out, and the rest belongs to each team; a barrier stands
 * wherever one gives way to another. Threads that refill are APART throughout. */
typedef enum phase { FRESH, LOADING, COMPUTING, STAGING, STORING, APART } phase;

typedef struct writer {
    lam_writer base;
    phase phase;
} writer;

static void enter_phase(writer *w, phase next)
{
    if (w->phase == APART) return;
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
        if (lam_address_of(w->region, w->shape, view).home != LAM_IN_REGISTERS) continue;
        const lam_tile_value *value = &w->region->values[view.value];
        if (w->region->instructions + value->made_at == in && !value->in_registers)
            fprintf(w->out, "        lane v%d[%d] = {};\n", view.value,
                    (int)lam_max(lam_value_size(value), 1));
    }
}

/* A view as the whole block sees it. */
typedef struct shared_view {
    lam_tile_view view;
    lam_address at;
} shared_view;

/* What is in registers goes to the instruction's room, past the `*used` part of that. */
static shared_view share(writer *w, const lam_instruction *in, lam_tile_view view, int32_t *used)
{
    const lam_writer *base = &w->base;
    shared_view shared = {view, lam_address_of(base->region, base->shape, view)};
    if (shared.at.home != LAM_IN_REGISTERS) return shared;

    const int32_t width = base->region->values[view.value].width,
                  line = width * (view.col_step ? view.cols : 1),
                  sheet = line * (view.row_step ? view.rows : 1);
    shared = (shared_view){{LAM_NONE, view.rows, view.cols, view.row_step ? line : 0,
                            view.col_step ? width : 0, view.layer_step ? sheet : 0, 0},
                           lam_address_in_room(base->shape, in->operand, *used)};
    *used += lam_dense_size(base->region, view, in->layers);
    enter_phase(w, STAGING);
    for (int32_t half = 0; half < width; half++, view.at++) {
        fprintf(base->out, "        to_slot<");
        lam_write_steps(base, view, in->layers);
        fprintf(base->out, ", ");
        lam_write_steps(base, shared.view, in->layers);
        fprintf(base->out, ">(g.own_slot(%d) + %d, ", (int)shared.at.spacing,
                shared.at.offset + half);
        lam_write_address(base, view);
        fprintf(base->out, ");\n");
    }
    return shared;
}

static void write_shared_address(const lam_writer *w, lam_address at, const char *then)
{
    fprintf(w->out, "%s + %d%s", at.home == LAM_IN_COMMON ? "common" : "g.slots", at.offset, then);
}

static void write_own_move(const lam_writer *w, const lam_instruction *in, const char *method)
{
    lam_write_move(w, in, method, *lam_main_view(in), LAM_NONE);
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
        lam_write_move(w, in, "fetch_own", in->results[0], LAM_NONE);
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
    if (w->phase == APART || lam_is_direct(base->shape, in)) {
        write_own_move(base, in, "load_own");
        return;
    }
    enter_phase(w, LOADING);
    const lam_address to = lam_address_of(base->region, base->shape, in->results[0]);
    lam_write_move(base, in,
                   in->section == LAM_COMMON ? "load_common" : lam_facts_of(in->opcode)->name,
                   in->results[0], to.spacing);
    write_shared_address(base, to, ");\n");
}

static void write_store(writer *w, const lam_instruction *in)
{
    if (w->phase == APART || lam_is_direct(w->base.shape, in)) {
        begin_computing(w);
        write_own_move(&w->base, in, "store_own");
        return;
    }
    int32_t used = 0;
    const shared_view from = share(w, in, in->args[0], &used);
    enter_phase(w, STORING);
    lam_write_move(&w->base, in, "store", from.view, from.at.spacing);
    write_shared_address(&w->base, from.at, ");\n");
}

static void write_batch_sum(writer *w, const lam_instruction *in)
{
    const lam_writer *base = &w->base;
    const int n_factors = in->options & LAM_DO_MULTIPLY ? 2 : 1;
    int32_t used = 0;
    shared_view factors[2];
    for (int i = 0; i < n_factors; i++) factors[i] = share(w, in, in->args[i], &used);
    enter_phase(w, STORING);
    for (int i = 0; i < n_factors; i++) {
        fprintf(base->out, i ? ", " : "        batch_sum%d.add<", in->detail);
        lam_write_steps(base, factors[i].view, in->layers);
        fprintf(base->out, ", %" PRId64, factors[i].at.spacing);
    }
    fprintf(base->out, ">(g, ");
    for (int i = 0; i < n_factors; i++)
        write_shared_address(base, factors[i].at, i + 1 < n_factors ? ", " : ");\n");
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
            if (w->phase != APART || section != LAM_BEFORE_LOOP) declare_arrays(&w->base, next);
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

/* A call of one of g's tests of the loop's truths. */
static void write_going(const lam_writer *w, const char *before, const char *method,
                        const char *after)
{
    const lam_tile_view going = lam_view_of_value(w->region, w->region->going);
    fprintf(w->out, "        %sg.%s<", before, method);
    lam_write_steps(w, going, w->region->values[going.value].layers);
    fprintf(w->out, ">(");
    lam_write_address(w, going);
    fprintf(w->out, ")%s\n", after);
}

/* A thread that loops alone leaves once it is done, and so the compiler drops the guards of its
 * step. Any others leave together. They see their team's truths, since its section ends with a
 * barrier. */
static void write_loop(writer *w)
{
    FILE *out = w->base.out;
    write_first_fetches(&w->base);
    fprintf(out, "        NO_UNROLL for (; g.iteration < args.iterations; g.iteration++) {\n");
    if (w->base.region->stops)
        write_going(&w->base, "if (!", w->base.shape->loops_alone ? "is_going" : "is_any_going",
                    ") break;");
    write_section(w, LAM_IN_LOOP);
    if (!w->base.shape->loops_alone) enter_phase(w, FRESH);
    fprintf(out, "        }\n        g.iteration = 0;\n");
    enter_phase(w, FRESH);
}

static void write_groups(writer *w)
{
    fprintf(w->base.out, "    for (; g.start(); g.advance()) {\n");
    write_section(w, LAM_BEFORE_LOOP);
    enter_phase(w, FRESH);
    if (w->base.region->iterations) write_loop(w);
    write_section(w, LAM_AFTER_LOOP);
    enter_phase(w, FRESH);
    fprintf(w->base.out, "    }\n");
}

/* The same sections, in the order of device/refill.cuh. */
static void write_refills(writer *w)
{
    const lam_writer *base = &w->base;
    const int32_t *starts = base->region->section_starts;
    w->phase = APART;
    for (int32_t i = starts[LAM_BEFORE_LOOP]; i < starts[LAM_IN_LOOP]; i++)
        declare_arrays(base, &base->region->instructions[i]);
    fprintf(base->out, "    for (refills<%d> r(g);;) {\n", base->shape->refill_cost);
    write_going(base, "const bool is_going = g.iteration < args.iterations && ", "is_going", ";");
    fprintf(base->out, "        if (!r.is_due(g, is_going)) {\n        if (!is_going) continue;\n");
    write_section(w, LAM_IN_LOOP);
    fprintf(base->out, "        g.iteration++;\n        continue;\n        }\n"
                       "        if (!is_going && g.is_live()) {\n        g.iteration = 0;\n");
    write_section(w, LAM_AFTER_LOOP);
    fprintf(base->out, "        }\n        if (!r.refill(g, is_going)) break;\n"
                       "        if (is_going || !g.is_live()) continue;\n");
    write_section(w, LAM_BEFORE_LOOP);
    fprintf(base->out, "    }\n");
}

void lam_write_region(FILE *out, const lam_region *region, const lam_region_shape *shape)
{
    writer w = {{out, region, shape}, FRESH};
    lam_write_constants(&w.base);
    fprintf(out,
            "#define SLOTS_ARE_SHARED %d\n"
            "constexpr int COMMON = %d, SLOT = %" PRId64 ", N_BATCH_SUMS = %d;\n",
            shape->slots_are_shared, shape->common, shape->slot, region->n_batch_sums);
    lam_write_opening(out, region, (const char *[]){"cuda/device/region.cuh", NULL});
    if (region->n_batch_sums) {
        fprintf(out, "    if (args.segment != LAM_MAKE_SHARES) {\n");
        write_batch_sums(&w.base, FINISHING);
        fprintf(out, "        return;\n    }\n");
    }
    fprintf(out, "    extern __shared__ __align__(16) lane shared[];\n"
                 "    group g(args, shared);\n"
                 "    lane *const common = shared, *const slot = g.own_slot();\n"
                 "    constexpr int l = 0;\n");
    write_batch_sums(&w.base, STARTING);
    write_section(&w, LAM_COMMON);
    enter_phase(&w, FRESH);
    (shape->refill_cost ? write_refills : write_groups)(&w);
    write_batch_sums(&w.base, ENDING);
    fprintf(out, "}\n");
}
