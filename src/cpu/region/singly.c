#include "cpu/region/singly.h"

#include "cpu/cpu.h"
#include "cpu/region/lapack.h"

/* Fewer elements than this do not repay setting up a copy or a product. */
enum { FEW_ELEMENTS = 64 };

/* With neither a kernel nor a routine, it is a lane algorithm's. */
typedef struct lam_singly_step {
    const lam_kernel *kernel;
    lam_lapack_call lapack;
} lam_singly_step;

static lam_status prepare_move(lam_runtime *runtime, lam_arena *arena, const lam_region *region,
                               const lam_instruction *in, const lam_kernel **kernel)
{
    const bool loads = in->opcode == LAM_OP_LOAD;
    const lam_region_operand *operand = &region->operands[in->operand];
    const lam_tile_view view = loads ? in->results[0] : in->args[0];
    if ((int64_t)view.rows * view.cols < FEW_ELEMENTS) return LAM_OK;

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

static lam_axes group_of(int32_t extent, int64_t a_step, int64_t b_step, int64_t c_step)
{
    return (lam_axes){extent != 1, {{extent, {a_step, b_step, c_step}}}};
}

static lam_status prepare_product(lam_runtime *runtime, lam_arena *arena, const lam_region *region,
                                  const lam_instruction *in, const lam_kernel **kernel)
{
    const lam_tile_view a = in->args[0], b = in->args[1], c = in->results[0];
    if ((double)c.rows * c.cols * a.cols < FEW_ELEMENTS) return LAM_OK;
    const lam_contraction product = {
        .m = group_of(c.rows, a.row_step, 0, c.row_step),
        .n = group_of(c.cols, 0, b.col_step, c.col_step),
        .k = group_of(a.cols, a.col_step, b.row_step, 0),
        .dtype = {region->dtype, region->dtype, region->dtype},
        .reads_c = in->options & LAM_DO_ADD,
    };
    return lam_cpu_prepare_contraction(runtime, arena, &product, kernel);
}

lam_status lam_singly_prepare(const lam_runtime *runtime, lam_arena *arena,
                              const lam_region *region, int threads, lam_singly *singly)
{
    lam_singly_step *steps = lam_arena_take(arena, region->n_instructions, sizeof *steps);
    if (!steps) return LAM_ERR_NOMEM;
    *singly = (lam_singly){*runtime->settings,
                           lam_variant_for(runtime->settings->isa, region->dtype), .steps = steps};
    singly->settings.threads = threads;
    lam_runtime own = *runtime;
    own.settings = &singly->settings;

    int64_t pivots = 0, bytes = 0;
    for (int32_t i = 0; i < region->n_instructions; i++) {
        const lam_instruction *in = &region->instructions[i];
        lam_singly_step *step = &steps[i];
        lam_status status = LAM_OK;
        if (in->opcode == LAM_OP_LOAD || in->opcode == LAM_OP_STORE)
            status = prepare_move(&own, arena, region, in, &step->kernel);
        else if (in->opcode == LAM_OP_GEMM)
            status = prepare_product(&own, arena, region, in, &step->kernel);
        else if (singly->settings.engine == LAM_ENGINE_OWN ||
                 !lam_routine_of(region, in, &step->lapack.routine) ||
                 !lam_lapack_prepare(&step->lapack))
            step->lapack = (lam_lapack_call){0};
        if (status != LAM_OK) return status;
        if (in->opcode == LAM_OP_LU) pivots = lam_max(pivots, in->args[0].rows);
        bytes = lam_max(bytes, step->kernel ? (int64_t)step->kernel->scratch_bytes
                                            : step->lapack.workspace_bytes);
    }
    singly->handover_bytes =
        lam_round_up((int64_t)(sizeof(lam_handover) + pivots * sizeof(int)), LAM_SCRATCH_ALIGNMENT);
    singly->workspace_bytes = singly->handover_bytes + bytes;
    return LAM_OK;
}

static void *data_of(const lam_strip *strip, lam_tile_view view)
{
    return (char *)strip->tiles + lam_stored_of(strip->region, view).offset;
}

/* The CPU's kernels cannot fail. */
static void run_kernel(const lam_kernel *kernel, lam_runtime *runtime, const lam_strip *strip,
                       const lam_instruction *in, void *scratch)
{
    void *operands[] = {data_of(strip, in->args[0]), data_of(strip, in->args[1]),
                        data_of(strip, in->results[0])};
    if (in->opcode != LAM_OP_GEMM)
        operands[in->opcode == LAM_OP_LOAD ? LAM_A : LAM_C] = strip->operands[in->operand].base;
    const double scalars[] = {in->alpha == LAM_NONE ? 1 : strip->scalars[in->alpha],
                              in->beta == LAM_NONE ? 0 : strip->scalars[in->beta]};
    kernel->run(kernel, runtime, &(lam_launch){operands, scalars, scratch, NULL});
}

void lam_singly_run(const lam_singly *singly, const lam_runtime *runtime, lam_strip *strip,
                    char *workspace)
{
    lam_runtime own = *runtime;
    own.settings = &singly->settings;
    const lam_stages *stages = singly->variant.stages;
    lam_handover *handover = (lam_handover *)workspace;
    workspace += singly->handover_bytes;

    for (int32_t i = 0; i < strip->region->n_instructions; i++) {
        const lam_instruction *in = &strip->region->instructions[i];
        const lam_singly_step *step = &singly->steps[i];
        const bool staged = lam_facts_of(in->opcode)->has_routine;
        *handover = (lam_handover){.declined = !step->kernel && !step->lapack.run};
        if (staged && !handover->declined) stages->before(strip, in, handover);
        if (handover->declined) {
            singly->variant.scalar->steps[in->opcode](strip, in);
            continue;
        }
        if (step->kernel)
            run_kernel(step->kernel, &own, strip, in, workspace);
        else
            step->lapack.run(&step->lapack, strip->tiles, handover, workspace);
        if (staged) stages->after(strip, in, handover);
    }
}
