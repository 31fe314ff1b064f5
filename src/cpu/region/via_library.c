/* Runs a region one matrix at a time, with LAPACK and BLAS for its large instructions. */
#include "cpu/region/via_library.h"

#include "cpu/cpu.h"
#include "cpu/region/lapack.h"
#include "cpu/stack.h"
#include "cpu/team.h"
#include "cpu/tuning.h"

/* With neither a kernel nor a routine, it is a lane algorithm's. */
typedef struct lam_library_step {
    const lam_kernel *kernel;
    lam_lapack_call lapack;
} lam_library_step;

static lam_status prepare_move(lam_runtime *runtime, lam_arena *arena, const lam_region *region,
                               const lam_instruction *in, const lam_kernel **kernel)
{
    const bool loads = in->opcode == LAM_OP_LOAD;
    const lam_region_operand *operand = &region->operands[in->operand];
    const lam_tile_view view = loads ? in->results[0] : in->args[0];
    if ((int64_t)view.rows * view.cols < LAM_LIBRARY_FEW_ELEMENTS) return LAM_OK;

    const int memory = loads ? LAM_A : LAM_C, tile = loads ? LAM_C : LAM_A;
    lam_copy copy = {
        region->dtype, region->dtype, {2, {{.extent = view.rows}, {.extent = view.cols}}}};
    lam_axis *down = &copy.axes.axis[0], *across = &copy.axes.axis[1];
    down->stride[memory] = operand->row_stride;
    across->stride[memory] = operand->col_stride;
    down->stride[tile] = view.row_step;
    across->stride[tile] = view.col_step;
    lam_axes_sort(&copy.axes, LAM_C);
    lam_axes_merge(&copy.axes);
    return lam_cpu_prepare_copy(runtime, arena, &copy, kernel);
}

/* The eye's order is sure to be intact only if no instruction comes between. */
static void find_inversion(const lam_region *region, const lam_instruction *in,
                           lam_lapack_call *call)
{
    if (in->opcode != LAM_OP_TRSM || in->options & LAM_DO_UPPER || in->alpha != LAM_NONE) return;
    const lam_instruction *eye = in - 1;
    const lam_stored *x = call->routine.results;
    call->inverts = eye->opcode == LAM_OP_EYE && eye->results->value == in->args[1].value &&
                    eye->results->at == in->results->at && x->transposed &&
                    call->routine.args[1].transposed && in->results->cols == eye->results->cols;
    if (call->inverts && eye->options & LAM_DO_REORDER)
        call->order = lam_stored_of(region, eye->args[0]);
}

/* Sets the step's routine, whoever runs it. */
static lam_status prepare_step(lam_runtime *runtime, lam_arena *arena, const lam_region *region,
                               const lam_instruction *in, lam_library_step *step)
{
    enum {
        SYRK_FROM = 128
    }; /* below this, the engine's whole product is faster than half of one */
    const lam_routine *r = &step->lapack.routine;
    const bool fits = lam_routine_of(region, in, &step->lapack.routine),
               is_product = in->opcode == LAM_OP_GEMM;
    step->lapack.threads = runtime->settings->threads;
    if (in->opcode == LAM_OP_LOAD || in->opcode == LAM_OP_STORE)
        return prepare_move(runtime, arena, region, in, &step->kernel);
    if (fits) find_inversion(region, in, &step->lapack);
    if (fits && runtime->settings->engine != LAM_ENGINE_OWN &&
        (!is_product || (lam_is_syrk(in) && r->n >= SYRK_FROM)) &&
        lam_lapack_prepare(&step->lapack))
        return LAM_OK;

    step->lapack.run = NULL;
    if (!is_product || (double)r->m * r->n * r->k < LAM_LIBRARY_FEW_ELEMENTS) return LAM_OK;
    const lam_contraction product = lam_contraction_of(region, in);
    return lam_cpu_prepare_contraction(runtime, arena, &product, &step->kernel);
}

lam_status lam_prepare_via_library(const lam_runtime *runtime, lam_arena *arena,
                                   const lam_region *region, int threads,
                                   lam_library_plan *via_library)
{
    lam_library_step *steps = lam_arena_take(arena, region->n_instructions, sizeof *steps);
    if (!steps) return LAM_ERR_NOMEM;
    *via_library = (lam_library_plan){
        *runtime->settings, lam_variant_for(runtime->settings->isa, region->dtype), .steps = steps};
    via_library->settings.threads = threads;
    lam_runtime own = *runtime;
    own.settings = &via_library->settings;

    int64_t pivots = 0, bytes = 0;
    for (int32_t i = 0; i < region->n_instructions; i++) {
        const lam_instruction *in = &region->instructions[i];
        lam_library_step *step = &steps[i];
        lam_status status = prepare_step(&own, arena, region, in, step);
        if (status != LAM_OK) return status;
        if (lam_real_opcode(in->opcode) == LAM_OP_LU) pivots = lam_max(pivots, in->args[0].rows);
        bytes = lam_max(bytes, step->kernel ? (int64_t)step->kernel->scratch_bytes
                                            : step->lapack.workspace_bytes);
    }
    via_library->handover_bytes =
        lam_round_up((int64_t)(sizeof(lam_handover) + pivots * sizeof(int)), LAM_SCRATCH_ALIGNMENT);
    via_library->workspace_bytes = via_library->handover_bytes + bytes;
    return LAM_OK;
}

/* The CPU's kernels cannot fail. */
static void run_kernel(const lam_library_step *step, lam_runtime *runtime, const lam_strip *strip,
                       const lam_instruction *in, void *scratch)
{
    const lam_routine *r = &step->lapack.routine;
    char *tile = strip->tiles;
    void *operands[] = {tile + r->args[0].offset, tile + r->args[1].offset,
                        tile + r->results[0].offset};
    if (in->opcode != LAM_OP_GEMM)
        operands[in->opcode == LAM_OP_LOAD ? LAM_A : LAM_C] =
            (char *)strip->operands[in->operand].data +
            lam_strip_start(strip, in->operand) * lam_facts(strip->region->dtype)->size;
    double scalars[2];
    lam_routine_scalars(r, strip->scalars, scalars);
    step->kernel->run(step->kernel, runtime,
                      &(lam_launch){.operands = operands, .scalars = scalars, .scratch = scratch});
}

typedef struct routine_job {
    lam_lapack_call call;
    char *tile, *workspace;
    lam_handover *handover;
    int threads; /* the library's own */
} routine_job;

static void *call_routine(void *argument)
{
    const routine_job *job = argument;
    const int entered = lam_blas_enter(job->threads);
    job->call.run(&job->call, job->tile, job->handover, job->workspace);
    lam_blas_leave(entered);
    return NULL;
}

static void run_routine(const lam_lapack_call *call, lam_watch *watch, char *tile,
                        lam_handover *handover, char *workspace)
{
    routine_job job = {*call, tile, workspace, handover, call->spreads_itself ? 1 : call->threads};
    job.call.watch = watch;
    if (job.threads > 1) {
        if (lam_call_with_room(call_routine, &job)) return;
        job.threads = 1;
    }
    call_routine(&job);
}

void lam_run_via_library(const lam_library_plan *via_library, const lam_runtime *runtime,
                         lam_strip *strip, char *workspace)
{
    lam_runtime own = *runtime;
    own.settings = &via_library->settings;

    lam_handover *handover = (lam_handover *)workspace;
    workspace += via_library->handover_bytes;

    for (int32_t i = 0; i < strip->region->n_instructions; i++) {
        const lam_instruction *in = &strip->region->instructions[i];
        const lam_library_step *step = &via_library->steps[i];
        if (lam_should_stop(lam_watch_of(runtime), (int64_t)lam_instruction_work(in))) return;
        const lam_library_hooks *hooks = lam_is_complex_opcode(in->opcode)
                                             ? via_library->variant.complex_hooks
                                             : via_library->variant.hooks;
        const bool has_hooks = lam_facts_of(in->opcode)->has_routine;
        *handover = (lam_handover){.declined = !step->kernel && !step->lapack.run};
        if (has_hooks && !handover->declined) hooks->before(strip, in, handover);
        if (handover->declined) {
            via_library->variant.scalar->steps[in->opcode](strip, in);
            continue;
        }
        if (step->kernel)
            run_kernel(step, &own, strip, in, workspace);
        else
            run_routine(&step->lapack, lam_watch_of(runtime), strip->tiles, handover, workspace);
        if (has_hooks && !lam_should_stop(lam_watch_of(runtime), 0))
            hooks->after(strip, in, handover);
    }
}
