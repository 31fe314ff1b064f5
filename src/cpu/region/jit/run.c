/* Calls a routine: tells it where its operands are, and then reports its codes. */
#include "cpu/region/jit/jit.h"

typedef struct call {
    lam_routine_runner *runner;
    lam_strip *strip;
    const lam_routine *routine;
    const lam_instruction *first;
    int64_t size, lane_bytes;
} call;

static inline call call_of(lam_routine_runner *runner, lam_strip *strip, int32_t instruction)
{
    const int64_t size = strip->region->dtype == LAM_FLOAT32 ? sizeof(float) : sizeof(double);
    return (call){runner,
                  strip,
                  lam_routines_for(runner->routines, strip) + instruction,
                  &strip->region->instructions[instruction],
                  size,
                  size * runner->lanes->width};
}

static inline lam_cursor cursor_for(const call *c, const lam_instruction *move, bool iterates)
{
    const lam_strip *strip = c->strip;
    if (move->opcode == LAM_OP_BATCH_SUM)
        return (lam_cursor){(char *)strip->batch_sums + move->detail * c->lane_bytes, 0};
    const lam_region_operand *operand = &strip->region->operands[move->operand];
    const int64_t spacing = operand->batch_strides[strip->region->batch_rank - 1];
    return (lam_cursor){(char *)strip->operands[move->operand].data +
                            lam_strip_start(strip, move->operand) * c->size,
                        iterates ? operand->iteration_stride * c->size : spacing * c->lane_bytes};
}

static inline void run_trips(const call *c, int64_t n_trips, bool iterates)
{
    lam_routine_runner *runner = c->runner;
    lam_frame *frame = &runner->frame;
    c->strip->layer = 0;
    for (int32_t i = 0; i < c->routine->n_outward; i++) {
        const lam_instruction *in = c->first + c->routine->outward[i];
        if (!in->is_unrolled) frame->cursors[in->operand] = cursor_for(c, in, iterates);
    }
    frame->cursors[LAM_CURSOR_OF_CODES] =
        (lam_cursor){runner->codes, c->routine->n_codes * c->lane_bytes};
    frame->scalars = c->strip->scalars;
    frame->tile_step = iterates ? 0 : c->strip->tile_step * c->lane_bytes;
    c->routine->run(c->strip->tiles, n_trips, frame, runner->routines->constants, runner->spills);
}

/* Those of the strip's tiles, which begin with this trip's. */
static void report_codes(const call *c, int64_t trip)
{
    const char *codes = c->runner->codes + trip * c->routine->n_codes * c->lane_bytes;
    for (int32_t i = 0; i < c->routine->n_outward; i++) {
        const lam_instruction *in = c->first + c->routine->outward[i];
        if (!in->is_unrolled) continue;
        for (c->strip->layer = 0; c->strip->layer < in->layers; c->strip->layer++) {
            c->runner->lanes->report(c->strip, in, codes, c->routine->n_codes);
            codes += c->lane_bytes;
        }
    }
}

void lam_run_routine(lam_routine_runner *runner, lam_strip *strip, int32_t instruction)
{
    const call c = call_of(runner, strip, instruction);
    run_trips(&c, strip->n_tiles, false);
    if (c.routine->n_codes) report_codes(&c, 0);
}

void lam_iterate_routine(lam_routine_runner *runner, lam_strip *strip, int32_t instruction,
                         int64_t iterations)
{
    const call c = call_of(runner, strip, instruction);
    run_trips(&c, iterations, true);
    const int64_t first = strip->iteration;
    for (int64_t trip = 0; trip < iterations && c.routine->n_codes; trip++) {
        strip->iteration = first + trip;
        report_codes(&c, trip);
    }
    strip->iteration = first;
}
