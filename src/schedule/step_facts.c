#include "schedule/step_facts.h"

#include "kernel_ir/functions.h"

bool lam_widens(lam_dtype from, lam_dtype to)
{
    return to == LAM_FLOAT64 && from != to && lam_facts(from)->kind == LAM_KIND_FLOAT;
}

static const char *contraction_name(const lam_contraction *c)
{
    const int64_t m = lam_axes_size(&c->m), n = lam_axes_size(&c->n), k = lam_axes_size(&c->k);
    if (c->b_is_one) return "sum";
    if (k == 1) return m == 1 || n == 1 ? "scale" : "ger";
    return m == 1 && n == 1 ? "dot" : m == 1 || n == 1 ? "gemv" : "gemm";
}

const char *lam_task_kind_name(const lam_task *task)
{
    switch (task->kind) {
    case LAM_TASK_COPY:
        if (task->copy->from == task->copy->to) return "copy";
        return lam_widens(task->copy->from, task->copy->to) ? "widen" : "convert";
    case LAM_TASK_CONTRACTION: return contraction_name(task->contraction);
    case LAM_TASK_REGION: return "region";
    case LAM_TASK_GATHER: return task->gather->scatters ? "scatter" : "gather";
    case LAM_TASK_TRANSFER: return "transfer";
    case LAM_TASK_PRINT: return "print";
    case LAM_TASK_LOOP: break;
    }
    return "loop";
}

const char *lam_instruction_name(const lam_region *region, const lam_instruction *in)
{
    if (in->opcode == LAM_OP_LOAD || in->opcode == LAM_OP_STORE) return NULL;
    if (in->opcode == LAM_OP_CONVERT) {
        const lam_dtype from = region->operands[in->operand].dtype;
        return from == LAM_BOOL ? NULL : lam_widens(from, region->dtype) ? "widen" : "convert";
    }
    if (in->opcode == LAM_OP_GEMM && in->options & LAM_DO_SYMMETRIC) return "syrk";
    if (in->opcode == LAM_OP_BATCH_SUM && in->options & LAM_DO_EXTREME)
        return in->options & LAM_DO_MAXIMUM ? "batch-max" : "batch-min";
    if (in->opcode == LAM_OP_REDUCE && in->options & LAM_DO_POSITION)
        return in->options & LAM_DO_MAXIMUM ? "argmax" : "argmin";
    if (in->opcode == LAM_OP_REDUCE) return in->options & LAM_DO_MAXIMUM ? "max" : "min";
    if (in->opcode == LAM_OP_BATCH_SUM && in->part != LAM_PART_ALL) return "half-total";
    if (in->opcode == LAM_OP_INTEGER_SUM) return lam_facts_of(LAM_OP_SUM)->name;
    if (in->opcode == LAM_OP_CAST) return lam_facts_of(LAM_OP_CONVERT)->name;
    if (!lam_maps(in)) return lam_facts_of(in->opcode)->name;
    if (in->detail == LAM_FN_NUMBER || in->detail == LAM_FN_COPY) return NULL;
    return lam_functions[in->detail].name;
}

/* Whether all it does is put a number in memory for the next step. */
static bool is_just_a_number(const lam_region *region)
{
    return region->n_instructions == 2 && lam_maps(region->instructions) &&
           region->instructions->detail == LAM_FN_NUMBER;
}

lam_reason lam_task_reason(const lam_task *task)
{
    if (task->kind == LAM_TASK_LOOP) return task->loop->reason;
    return task->ending && !is_just_a_number(task->region) ? task->ending : LAM_FUSES;
}

lam_memory_use lam_memory_use_of(const lam_schedule *s, const lam_scratch_plan *scratch,
                                 lam_device_kind device)
{
    int64_t constants = 0;
    for (const lam_temporary *own = s->temporaries; own < LAM_END(s->temporaries, s->n_temporaries);
         own++)
        if (own->constant && own->is_used && own->device == device) constants += own->bytes;
    return (lam_memory_use){(int64_t)scratch->kernel_offset,
                            (int64_t)(scratch->bytes - scratch->kernel_offset), constants};
}
