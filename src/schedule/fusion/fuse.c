/* Adds work to the open region, and takes it back out if the region refuses. */
#include "schedule/fusion/lowering.h"

#include <string.h>

/* More would take NVRTC too long, and gain nothing. But a loop that stops gains much, since step by
 * step all its items would wait for the last. */
enum { MOST_COMPUTING_INSTRUCTIONS = 512, MOST_WITH_A_LOOP_THAT_STOPS = 2048 };

static lam_task *last_task(const lam_fuser *f)
{
    return &f->schedule->tasks[f->schedule->n_tasks - 1];
}

static bool is_sound(const lam_fuser *f)
{
    return f->schedule->g->status == LAM_OK && !f->open.refusal;
}

void lam_refuse(lam_fuser *f, lam_reason reason)
{
    if (!f->open.refusal) f->open.refusal = reason;
}

/* Notes the buffer of the operand that the region is about to get. */
static bool bind(lam_fuser *f, const lam_matrices *matrices)
{
    lam_task *task = last_task(f);
    const int32_t count = task->n_operands;
    int32_t *buffers = lam_graph_grow(f->schedule->g, task->buffers, count, sizeof *buffers);
    int64_t *offsets = lam_graph_grow(f->schedule->g, task->offsets, count, sizeof *offsets);
    int32_t *last_reads =
        lam_graph_grow(f->schedule->g, f->open.last_reads, count, sizeof *last_reads);
    if (f->schedule->g->status != LAM_OK) return false;
    (task->buffers = buffers)[count] = matrices->buffer;
    (task->offsets = offsets)[count] = matrices->offset;
    (f->open.last_reads = last_reads)[count] = matrices->last_read;
    task->n_operands++;
    return true;
}

/* Equal scalars are one argument. */
static int32_t bind_scalar(lam_fuser *f, lam_scalar scalar)
{
    lam_task *task = last_task(f);
    for (int32_t i = 0; i < task->n_scalars; i++) {
        const lam_scalar bound = task->scalars[i];
        if (bound.argument == scalar.argument && bound.value == scalar.value &&
            !signbit(bound.value) == !signbit(scalar.value))
            return i;
    }
    lam_scalar *scalars =
        lam_graph_grow(f->schedule->g, task->scalars, task->n_scalars, sizeof *scalars);
    if (!scalars) return LAM_NONE;
    (task->scalars = scalars)[task->n_scalars] = scalar;
    task->region->n_scalars++;
    return task->n_scalars++;
}

/* What the region writes is not in memory until it has ended. */
static lam_reason obstacle_to_reading(const lam_fuser *f, int32_t buffer)
{
    const lam_task *task = last_task(f);
    if (buffer >= f->schedule->n_external &&
        f->schedule->temporaries[buffer - f->schedule->n_external].is_only_in_tile)
        return LAM_READ_ACROSS_BATCH;
    for (int32_t i = 0; i < task->n_operands; i++) {
        if (task->buffers[i] != buffer || !lam_task_writes(task, i)) continue;
        return task->region->operands[i].role == LAM_BATCH_SUMMED ? LAM_SUM_IS_USED
                                                                  : LAM_READ_ACROSS_BATCH;
    }
    return LAM_FUSES;
}

bool lam_is_in_memory(const lam_fuser *f, const lam_matrices *matrices)
{
    return !obstacle_to_reading(f, matrices->buffer);
}

static bool may_read(lam_fuser *f, int32_t buffer)
{
    lam_refuse(f, obstacle_to_reading(f, buffer));
    return is_sound(f);
}

static int32_t add_operand(lam_fuser *f, const lam_matrices *matrices)
{
    int32_t index = LAM_NONE;
    if (matrices->is_present &&
        (lam_is_written(&matrices->layout) || may_read(f, matrices->buffer)) && bind(f, matrices))
        lam_graph_ok(f->schedule->g,
                     lam_region_add_operand(f->schedule->g->arena, lam_last_region(f->schedule),
                                            &matrices->layout, &index));
    return index;
}

static lam_tile_view add_value(lam_fuser *f, lam_dtype dtype, lam_extents extents,
                               lam_tile_order order)
{
    lam_tile_view view = lam_no_view;
    lam_graph_ok(f->schedule->g,
                 lam_region_add_value(f->schedule->g->arena, lam_last_region(f->schedule),
                                      lam_tile_type_of(dtype), extents, order, &view));
    return view;
}

static void add_instruction(lam_fuser *f, const lam_instruction *in)
{
    if (is_sound(f))
        lam_graph_ok(f->schedule->g,
                     lam_region_add(f->schedule->g->arena, lam_last_region(f->schedule), in));
    f->open.n_computing++;
}

static lam_tile_view make_number(lam_fuser *f, lam_dtype dtype, double number)
{
    lam_instruction in = lam_instruction_for(LAM_OP_MAP, f->open.section);
    in.detail = LAM_FN_NUMBER;
    in.alpha = bind_scalar(f, (lam_scalar){.value = number});
    in.results[0] = add_value(f, dtype, (lam_extents){1, 1, 1}, LAM_ROW_MAJOR);
    lam_use_integers(&in, dtype);
    add_instruction(f, &in);
    return in.results[0];
}

static bool is_empty(const lam_matrices *m)
{
    return m->extents.rows == 0 || m->extents.cols == 0;
}

/* What repeats along the core is loaded once, unless a library is to read it. */
static lam_tile_view load(lam_fuser *f, const lam_matrices *matrices, bool column_major)
{
    lam_region *region = lam_last_region(f->schedule);
    lam_matrices distinct = *matrices;
    if (!region->via_library && distinct.layout.layer_stride == 0) distinct.extents.layers = 1;
    if (!region->via_library && distinct.layout.row_stride == 0) distinct.extents.rows = 1;
    if (!region->via_library && distinct.layout.col_stride == 0) distinct.extents.cols = 1;
    lam_tile_view view = lam_no_view;
    if (!may_read(f, distinct.buffer) || !bind(f, &distinct) ||
        !lam_graph_ok(f->schedule->g,
                      lam_region_load(f->schedule->g->arena, region, f->open.section,
                                      &distinct.layout, distinct.extents, column_major, &view)))
        return lam_no_view;
    lam_add_resident(f, &distinct, view);
    return view;
}

/* Both planes of complex numbers come in together, which is far faster than taking every other
 * real. */
static lam_tile_view load_with_fellow(lam_fuser *f, const lam_matrices *plane)
{
    lam_matrices both;
    if (!plane->plane || lam_last_region(f->schedule)->via_library ||
        !lam_widen_plane(f, plane, &both))
        return lam_no_view;
    load(f, &both, false);
    return lam_find_resident(f, plane);
}

/* An axis of extent 1 has a step of 0, so that equal views compare equal. */
static lam_tile_view stretched(lam_tile_view view, lam_extents to)
{
    if (view.rows == 1) view.row_step = 0;
    if (view.cols == 1) view.col_step = 0;
    view.rows = (int32_t)lam_min(to.rows, INT32_MAX);
    view.cols = (int32_t)lam_min(to.cols, INT32_MAX);
    return view;
}

static lam_tile_view fetch(lam_fuser *f, const lam_matrices *matrices, bool column_major)
{
    if (!matrices->is_present || !is_sound(f)) return lam_no_view;
    lam_tile_view view = is_empty(matrices) ? lam_no_view
                         : matrices->is_number
                             ? make_number(f, matrices->layout.dtype, matrices->number)
                             : lam_find_resident(f, matrices);
    if (view.value == LAM_NONE && !is_empty(matrices)) view = load_with_fellow(f, matrices);
    if (view.value == LAM_NONE && !is_empty(matrices)) view = load(f, matrices, column_major);
    return stretched(view, matrices->extents);
}

static void store(lam_fuser *f, lam_tile_view view, const lam_matrices *to)
{
    if (!is_sound(f) || is_empty(to)) return;
    if (to->last_read == LAM_NONE)
        f->schedule->temporaries[to->buffer - f->schedule->n_external].is_only_in_tile = true;
    else if (bind(f, to))
        lam_graph_ok(f->schedule->g,
                     lam_region_store(f->schedule->g->arena, lam_last_region(f->schedule),
                                      f->open.section, view, to->extents.layers, &to->layout));
}

bool lam_goes_by_columns(const lam_fuser *f, lam_opcode opcode)
{
    return lam_last_region(f->schedule)->via_library &&
           (lam_facts_of(opcode)->by_columns || (lam_real_opcode(opcode) == LAM_OP_POTRF &&
                                                 f->schedule->runtime->traits->potrf_by_columns));
}

/* The first result lies as the argument that it may overwrite does; any other, as its operand. */
static lam_tile_view add_result(lam_fuser *f, const lam_lane_work *work, int nth,
                                const lam_instruction *in)
{
    const lam_matrices *result = &work->results[nth];
    if (work->rewrites) return fetch(f, result, false);
    const int overwritten = nth == 0 ? lam_facts_of(work->opcode)->overwrites : LAM_NONE;
    bool column_major = lam_abs(result->layout.row_stride) < lam_abs(result->layout.col_stride);
    if (overwritten != LAM_NONE && in->args[overwritten].value != LAM_NONE)
        column_major = in->args[overwritten].row_step == 1;
    if (result->extents.rows == 1 || result->extents.cols == 1)
        column_major = result->extents.rows != 1;
    const lam_tile_order order = work->is_reshaped ? LAM_END_TO_END
                                 : column_major || lam_goes_by_columns(f, work->opcode)
                                     ? LAM_COLUMN_MAJOR
                                     : LAM_ROW_MAJOR;
    return stretched(add_value(f, result->layout.dtype, result->extents, order), result->extents);
}

void lam_add_work(lam_fuser *f, const lam_lane_work *work)
{
    if (!is_sound(f)) return;
    lam_instruction in = lam_instruction_for(work->opcode, f->open.section);
    in.layers = (int32_t)work->layers;
    const lam_extents out = work->operand.extents;
    const bool folds = work->opcode == LAM_OP_BATCH_SUM && !(work->options & LAM_DO_EXTREME) &&
                       out.layers * out.rows * out.cols == 1;
    in.options = work->options | (folds ? LAM_DO_FOLD : 0);
    in.detail = work->detail;
    if (!lam_scalar_is(work->alpha, 1)) in.alpha = bind_scalar(f, work->alpha);
    if (!lam_scalar_is(work->beta, 0)) in.beta = bind_scalar(f, work->beta);
    for (int i = 0; i < LAM_REGION_MAX_ARGS; i++)
        in.args[i] = fetch(f, &work->args[i], lam_goes_by_columns(f, work->opcode));
    for (int i = 0; i < LAM_REGION_MAX_RESULTS && is_sound(f); i++)
        if (work->results[i].is_present) in.results[i] = add_result(f, work, i, &in);
    const int work_rows = lam_facts_of(work->opcode)->work_rows;
    if (work_rows)
        in.work =
            add_value(f, LAM_NO_DTYPE, (lam_extents){1, work_rows, in.args->cols}, LAM_ROW_MAJOR);
    in.operand = add_operand(f, &work->operand);
    in.indices = add_operand(f, &work->indices);
    in.check = add_operand(f, &work->check);
    lam_use_integers(&in, work->results->layout.dtype);
    add_instruction(f, &in);

    for (int i = 0; i < LAM_REGION_MAX_RESULTS && !work->rewrites; i++) {
        const lam_matrices *result = &work->results[i];
        if (!result->is_present) continue;
        store(f, in.results[i], result);
        lam_add_resident(f, result, in.results[i]);
    }
}

void lam_load(lam_fuser *f, const lam_matrices *matrices)
{
    fetch(f, matrices, false);
}

void lam_reserve(lam_fuser *f, const lam_matrices *matrices)
{
    const lam_tile_view view =
        add_value(f, matrices->layout.dtype, matrices->extents, LAM_ROW_MAJOR);
    if (!is_sound(f)) return;
    lam_last_region(f->schedule)->values[view.value].is_rewritten = true;
    if (matrices->last_read == LAM_NONE) store(f, view, matrices);
    lam_add_resident(f, matrices, view);
}

void lam_put(lam_fuser *f, const lam_matrices *from, const lam_matrices *to, bool stays)
{
    const lam_tile_view view = fetch(f, from, false);
    store(f, view, to);
    if (stays) lam_add_resident(f, to, view);
}

bool lam_will_be_kept(const lam_fuser *f, int32_t operand)
{
    return lam_last_region(f->schedule)->operands[operand].role != LAM_STORED ||
           f->open.last_reads[operand] > f->now;
}

static bool is_within_limits(const lam_fuser *f)
{
    const lam_task *task = last_task(f);
    const int64_t most = lam_min(LAM_REGION_MAX_OPERANDS,
                                 LAM_REGION_MAX_STRIDES / lam_max(task->region->batch_rank, 1));
    int32_t lasting = task->n_operands;
    for (int32_t i = 0; i < task->n_operands && lasting > most; i++)
        lasting -= !lam_will_be_kept(f, i);
    return lasting <= most && task->n_scalars <= LAM_REGION_MAX_SCALARS &&
           f->open.n_computing <=
               (task->region->stops ? MOST_WITH_A_LOOP_THAT_STOPS : MOST_COMPUTING_INSTRUCTIONS);
}

/* Why the last task cannot even try. */
static lam_reason objection(const lam_fuser *f, const lam_batching *batching)
{
    const lam_region *region = lam_last_region(f->schedule);
    if (last_task(f)->device != f->schedule->runtime->device.kind) return LAM_DEVICE_CHANGES;
    if (region->via_library != batching->via_library) return LAM_LARGE_MEETS_SMALL;
    if (region->batch_rank != batching->batch.rank ||
        memcmp(region->batch_shape, batching->batch.shape, region->batch_rank * sizeof(int64_t)) !=
            0)
        return LAM_BATCH_CHANGES;
    if (region->dtype != batching->batch.dtype) return LAM_DTYPE_CHANGES;
    if (!f->schedule->runtime->settings->fusion && f->open.origin.op != f->schedule->origin.op)
        return LAM_FUSION_IS_OFF;
    return LAM_FUSES;
}

/* Everything that a region has only grows, so its old counts undo the work. Gives the refusal. */
static lam_reason attempt(lam_fuser *f, const lam_batching *batching, lam_lowering *lower_work,
                          const void *what)
{
    lam_task *task = last_task(f);
    const lam_task task_before = *task;
    const lam_region region_before = *task->region;
    const lam_open_region before = f->open;
    lower_work(f, batching, what);
    if (!is_within_limits(f)) lam_refuse(f, LAM_TOO_LONG);
    /* A loop can run step by step, but any other node must go somewhere. */
    const bool has_choice = region_before.n_instructions > 0 || task->region->iterations > 0;
    if (f->avoids_spills && has_choice && is_sound(f) && lam_would_spill(f))
        lam_refuse(f, LAM_WOULD_SPILL);
    const lam_reason refusal = f->open.refusal;
    if (!refusal) {
        f->open.origin = f->schedule->origin;
        lam_note_origin(f->schedule);
        return LAM_FUSES;
    }
    *task = task_before;
    *task->region = region_before;
    f->open = before;
    return refusal;
}

bool lam_join(lam_fuser *f, const lam_batching *batching, lam_lowering *lower_work,
              const void *what)
{
    return lam_last_region(f->schedule) && !objection(f, batching) &&
           !attempt(f, batching, lower_work, what);
}

lam_reason lam_fuse(lam_fuser *f, const lam_batching *batching, lam_lowering *lower_work,
                    const void *what)
{
    if (f->schedule->g->status != LAM_OK) return LAM_FUSES;
    lam_reason refusal = LAM_FUSES;
    if (lam_last_region(f->schedule) && !(refusal = objection(f, batching)) &&
        !(refusal = attempt(f, batching, lower_work, what)))
        return LAM_FUSES;

    const lam_open_region before = f->open;
    lam_task *task = lam_schedule_add(f->schedule, LAM_TASK_REGION, 0);
    if (!task) return LAM_FUSES;
    *task->region = (lam_region){.dtype = batching->batch.dtype,
                                 .via_library = batching->via_library,
                                 .batch_rank = batching->batch.rank};
    memcpy(task->region->batch_shape, batching->batch.shape, sizeof batching->batch.shape);
    f->open = (lam_open_region){.section = LAM_BEFORE_LOOP};
    const lam_reason last_refusal = attempt(f, batching, lower_work, what);
    if (!last_refusal) {
        if (refusal) task[-1].ending = refusal;
        return LAM_FUSES;
    }
    f->schedule->n_tasks--;
    f->open = before;
    return last_refusal;
}
