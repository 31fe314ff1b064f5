/* The lifetimes of buffers: which may share memory, and which must not. */
#include <string.h>

#include "core/intervals.h"
#include "schedule/schedule.h"

/* A region loads each matrix before it stores it, so it may work in place if both operands walk
 * the batch alike, and give each matrix its own. Its operands are in the order of the program. */
static bool may_overwrite(const lam_task *task, int32_t read, int32_t written)
{
    if (task->kind != LAM_TASK_REGION || read > written) return false;
    const lam_region *region = task->region;
    const lam_region_operand *from = &region->operands[read], *to = &region->operands[written];
    if (to->role == LAM_BATCH_SUMMED) return true;
    return from->role == LAM_LOADED && !lam_is_shared(region, from) && !from->iteration_stride &&
           !to->iteration_stride &&
           memcmp(from->batch_strides, to->batch_strides, region->batch_rank * sizeof(int64_t)) ==
               0;
}

static int32_t operand_writing(const lam_task *task, int32_t buffer)
{
    for (int32_t i = 0; i < task->n_operands; i++)
        if (task->buffers[i] == buffer && lam_task_writes(task, i)) return i;
    return LAM_NONE;
}

static bool output_is_safe(const lam_schedule *s, int32_t output)
{
    bool overwritten = false;
    for (int32_t t = 0; t < s->n_tasks; t++) {
        const lam_task *task = &s->tasks[t];
        int32_t written = operand_writing(task, s->g->n_inputs + output);
        for (int32_t i = 0; i < task->n_operands; i++) {
            int32_t buffer = task->buffers[i];
            if (buffer == LAM_NONE || buffer >= s->g->n_inputs ||
                s->signature->inputs[buffer].same_as != output)
                continue;
            if (overwritten || (written != LAM_NONE && !may_overwrite(task, i, written)))
                return false;
        }
        overwritten |= written != LAM_NONE;
    }
    return true;
}

bool lam_in_place_is_safe(const lam_schedule *s)
{
    for (int32_t input = 0; input < s->g->n_inputs; input++) {
        const int32_t output = s->signature->inputs[input].same_as;
        if (output >= 0 && !output_is_safe(s, output)) return false;
    }
    return true;
}

int64_t lam_place_temporaries(lam_schedule *s, lam_device_kind device, lam_buffer *buffers)
{
    lam_interval *lives = lam_graph_take(s->g, s->n_temporaries, sizeof *lives);
    lam_interval **life_of = lam_graph_take(s->g, s->n_temporaries, sizeof(lam_interval *));
    if (!lives || !life_of) return 0;

    size_t n_lives = 0;
    for (int32_t t = 0; t < s->n_tasks; t++) {
        for (int32_t i = 0; i < s->tasks[t].n_operands; i++) {
            int32_t temporary = s->tasks[t].buffers[i] - s->n_external;
            const lam_temporary *own = temporary < 0 ? NULL : &s->temporaries[temporary];
            if (!own || own->constant || own->device != device) continue;
            if (!life_of[temporary]) {
                int64_t bytes = lam_round_up(own->bytes, LAM_SCRATCH_ALIGNMENT);
                life_of[temporary] = &lives[n_lives++];
                *life_of[temporary] = (lam_interval){.size = bytes, .first = t};
            }
            life_of[temporary]->last = t;
        }
    }
    int64_t total = lam_pack_intervals(lives, n_lives);
    if (total == INT64_MAX)
        lam_graph_ok(s->g, lam_fail(s->g->arena->ctx, LAM_ERR_LIMIT,
                                    "the size of the intermediates overflows"));
    for (int32_t temporary = 0; temporary < s->n_temporaries; temporary++)
        if (life_of[temporary])
            buffers[temporary] =
                (lam_buffer){.device = device, .offset = life_of[temporary]->offset};
    return total;
}

int64_t lam_peak_bytes(lam_schedule *s)
{
    lam_buffer *buffers = lam_graph_take(s->g, s->n_temporaries, sizeof *buffers);
    int64_t bytes = 0;
    for (int32_t t = 0; t < s->n_tasks; t++)
        if (s->tasks[t].kind == LAM_TASK_LOOP)
            bytes = lam_max(bytes, lam_peak_bytes(s->tasks[t].loop->schedule));
    for (lam_device_kind device = 0; buffers && device < LAM_DEVICE_KINDS; device++)
        if (__builtin_add_overflow(bytes, lam_place_temporaries(s, device, buffers), &bytes))
            return INT64_MAX;
    return bytes;
}
