/* Forms regions from consecutive lane work on one batch. Each piece of work arrives as if it went
 * from memory to memory; what the region already has in its tile is then not loaded again, and what
 * nothing else reads is not stored. */
#include <string.h>

#include "plan/schedule.h"
#include "region/builder.h"

/* Matrices that the open region has loaded or computed. */
typedef struct lam_resident {
    lam_matrices matrices;
    lam_tile_view view;
} lam_resident;

/* The tile step for a stride through a resident's memory, or 0 if there is none. */
static int32_t step_for(const lam_resident *resident, int64_t extent, int64_t stride)
{
    const lam_matrices *m = &resident->matrices;
    if (extent == m->rows && stride == m->row_stride) return resident->view.row_step;
    if (extent == m->cols && stride == m->col_stride) return resident->view.col_step;
    if (extent == m->rows && extent == m->cols && stride == m->row_stride + m->col_stride)
        return resident->view.row_step + resident->view.col_step;
    return extent == 1;
}

/* A view of the wanted matrices within the tile, or lam_no_view. */
static lam_tile_view find_resident(const lam_schedule *s, const lam_matrices *wanted,
                                   int batch_rank)
{
    for (int32_t i = s->n_residents - 1; i >= 0; i--) {
        const lam_resident *resident = &s->residents[i];
        if (resident->matrices.buffer != wanted->buffer ||
            resident->matrices.offset != wanted->offset ||
            memcmp(resident->matrices.batch_strides, wanted->batch_strides,
                   batch_rank * sizeof(int64_t)) != 0)
            continue;
        if (wanted->rows * wanted->cols == 0 && resident->view.rows * resident->view.cols == 0)
            return (lam_tile_view){resident->view.value, (int32_t)wanted->rows,
                                   (int32_t)wanted->cols, 1, 1};
        int32_t down = step_for(resident, wanted->rows, wanted->row_stride);
        int32_t across = step_for(resident, wanted->cols, wanted->col_stride);
        /* With two real axes, one must run down the resident and the other across it. */
        bool is_line = wanted->rows == 1 || wanted->cols == 1;
        if (down && across &&
            (is_line || down + across == resident->view.row_step + resident->view.col_step))
            return (lam_tile_view){resident->view.value, (int32_t)wanted->rows,
                                   (int32_t)wanted->cols, down, across};
    }
    return lam_no_view;
}

static bool writes_buffer(const lam_task *task, int32_t buffer)
{
    for (int32_t i = 0; i < task->n_operands; i++)
        if (task->buffers[i] == buffer && lam_task_writes(task, i)) return true;
    return false;
}

static bool can_join(const lam_schedule *s, const lam_task *task, const lam_lane_work *work)
{
    enum {
        MOST_NEW_OPERANDS = LAM_REGION_MAX_ARGS + LAM_REGION_MAX_RESULTS + 1,
        MOST_NEW_SCALARS = LAM_REGION_MAX_ARGS
    };
    if (task->kind != LAM_TASK_REGION || task->device != s->runtime->device.kind) return false;
    const lam_region *region = task->region;
    if (region->dtype != work->dtype || (work->singly && !region->singly) ||
        (work->opcode == LAM_OP_MAP && region->singly) || region->batch_rank != work->batch_rank ||
        memcmp(region->batch_shape, work->batch_shape, work->batch_rank * sizeof(int64_t)) != 0 ||
        task->n_operands + MOST_NEW_OPERANDS > LAM_REGION_MAX_OPERANDS ||
        task->n_scalars + MOST_NEW_SCALARS > LAM_REGION_MAX_SCALARS)
        return false;
    /* What the region writes is not in memory until it has finished. */
    for (const lam_matrices *arg = work->args; arg < work->args + LAM_REGION_MAX_ARGS; arg++)
        if (arg->buffer != LAM_NONE && writes_buffer(task, arg->buffer) &&
            find_resident(s, arg, work->batch_rank).value == LAM_NONE)
            return false;
    return true;
}

static lam_task *task_for(lam_schedule *s, const lam_lane_work *work)
{
    if (s->n_tasks && can_join(s, &s->tasks[s->n_tasks - 1], work)) {
        lam_note_origin(s);
        return &s->tasks[s->n_tasks - 1];
    }
    lam_task *task = lam_schedule_add(s, LAM_TASK_REGION, LAM_REGION_MAX_OPERANDS);
    if (!task) return NULL;
    *task->region =
        (lam_region){.dtype = work->dtype, .singly = work->singly, .batch_rank = work->batch_rank};
    memcpy(task->region->batch_shape, work->batch_shape, sizeof work->batch_shape);
    s->residents = NULL;
    s->n_residents = 0;
    return task;
}

const lam_region *lam_open_region(const lam_schedule *s)
{
    const lam_task *last = s->n_tasks ? &s->tasks[s->n_tasks - 1] : NULL;
    return last && last->kind == LAM_TASK_REGION ? last->region : NULL;
}

/* Notes the buffer of the operand that the region is about to get. A matrix too large for these
 * casts is refused when its value is made. */
static lam_region_operand bind(lam_task *task, const lam_matrices *matrices)
{
    task->offsets[task->n_operands] = matrices->offset;
    task->buffers[task->n_operands++] = matrices->buffer;
    lam_region_operand operand = {
        .rows = (int32_t)lam_min(matrices->rows, INT32_MAX),
        .cols = (int32_t)lam_min(matrices->cols, INT32_MAX),
        .row_stride = matrices->row_stride,
        .col_stride = matrices->col_stride,
    };
    memcpy(operand.batch_strides, matrices->batch_strides, sizeof operand.batch_strides);
    return operand;
}

static int32_t bind_scalar(lam_task *task, lam_scalar scalar)
{
    task->scalars[task->n_scalars] = scalar;
    task->region->n_scalars++;
    return task->n_scalars++;
}

static lam_status remember(lam_schedule *s, const lam_matrices *matrices, lam_tile_view view)
{
    lam_resident *residents =
        lam_arena_grow(s->g->arena, s->residents, s->n_residents, sizeof *residents);
    if (!residents) return LAM_ERR_NOMEM;
    s->residents = residents;
    residents[s->n_residents++] = (lam_resident){*matrices, view};
    return LAM_OK;
}

static lam_status make_number(lam_schedule *s, lam_task *task, double number, lam_tile_view *view)
{
    lam_instruction in = lam_instruction_for(LAM_OP_MAP);
    in.detail = LAM_FN_NUMBER;
    in.alpha = bind_scalar(task, (lam_scalar){.value = number});
    lam_status status = lam_region_add_value(s->g->arena, task->region, 1, 1, false, in.results);
    *view = in.results[0];
    return status == LAM_OK ? lam_region_add(s->g->arena, task->region, &in) : status;
}

static lam_status fetch(lam_schedule *s, lam_task *task, const lam_matrices *matrices,
                        lam_part part, bool column_major, lam_tile_view *view)
{
    *view = lam_no_view;
    if (matrices->is_number) return make_number(s, task, matrices->number, view);
    if (matrices->buffer == LAM_NONE) return LAM_OK;
    *view = find_resident(s, matrices, task->region->batch_rank);
    if (view->value != LAM_NONE) {
        lam_region_load_wholly(task->region, view->value);
        return LAM_OK;
    }
    lam_region_operand operand = bind(task, matrices);
    lam_status status =
        lam_region_load(s->g->arena, task->region, &operand, part, column_major, view);
    return status == LAM_OK ? remember(s, matrices, *view) : status;
}

/* What the work reads of its first argument. */
static lam_part part_read(const lam_lane_work *work)
{
    switch (work->opcode) {
    case LAM_OP_TRMM:
    case LAM_OP_TRSM: return work->options & LAM_DO_UPPER ? LAM_PART_UPPER : LAM_PART_LOWER;
    case LAM_OP_POTRF:
    case LAM_OP_EIGH: return work->options & LAM_DO_SYMMETRIC ? LAM_PART_ALL : LAM_PART_LOWER;
    default: return LAM_PART_ALL;
    }
}

/* cuSOLVER's Cholesky takes either layout, but is much slower on the other. */
static bool goes_by_columns(const lam_schedule *s, const lam_region *region, lam_opcode opcode)
{
    return region->singly && (lam_facts_of(opcode)->by_columns ||
                              (opcode == LAM_OP_POTRF && s->runtime->device.kind == LAM_CUDA));
}

/* The first result lies as the argument that it may overwrite does; any other, as its operand. */
static lam_status add_results(lam_schedule *s, lam_region *region, const lam_lane_work *work,
                              lam_instruction *in)
{
    const lam_opcode_facts *facts = lam_facts_of(work->opcode);
    lam_status status = LAM_OK;
    for (int i = 0; i < LAM_REGION_MAX_RESULTS && status == LAM_OK; i++) {
        const lam_matrices *result = &work->results[i];
        if (result->buffer == LAM_NONE) continue;
        bool column_major = lam_abs(result->row_stride) < lam_abs(result->col_stride);
        if (i == 0 && facts->overwrites != LAM_NONE &&
            in->args[facts->overwrites].value != LAM_NONE)
            column_major = in->args[facts->overwrites].col_step != 1;
        if (result->rows == 1 || result->cols == 1) column_major = result->rows != 1;
        status = lam_region_add_value(s->g->arena, region, result->rows, result->cols,
                                      column_major || goes_by_columns(s, region, work->opcode),
                                      &in->results[i]);
    }
    if (status != LAM_OK || facts->work_rows == 0) return status;
    return lam_region_add_value(s->g->arena, region, facts->work_rows, in->args[0].cols, false,
                                &in->work);
}

/* A map's argument with one row, or one column, serves for all the result's. */
static void stretch_args(lam_instruction *in)
{
    for (lam_tile_view *arg = in->args; arg < in->args + LAM_REGION_MAX_ARGS; arg++) {
        if (arg->value == LAM_NONE) continue;
        *arg =
            (lam_tile_view){arg->value, in->results[0].rows, in->results[0].cols,
                            arg->rows == 1 ? 0 : arg->row_step, arg->cols == 1 ? 0 : arg->col_step};
    }
}

static lam_status add_work(lam_schedule *s, lam_task *task, const lam_lane_work *work)
{
    lam_arena *arena = s->g->arena;
    lam_region *region = task->region;
    lam_instruction in = lam_instruction_for(work->opcode);
    in.options = work->options;
    in.detail = work->detail;
    if (!lam_scalar_is(work->alpha, 1)) in.alpha = bind_scalar(task, work->alpha);
    if (!lam_scalar_is(work->beta, 0)) in.beta = bind_scalar(task, work->beta);

    lam_status status = LAM_OK;
    for (int i = 0; i < LAM_REGION_MAX_ARGS && status == LAM_OK; i++)
        status = fetch(s, task, &work->args[i], i ? LAM_PART_ALL : part_read(work),
                       goes_by_columns(s, region, work->opcode), &in.args[i]);
    if (status == LAM_OK) status = add_results(s, region, work, &in);
    if (work->opcode == LAM_OP_MAP) stretch_args(&in);
    if (work->checks) {
        in.check = task->n_checks;
        lam_note_check(s, work->batch_rank, work->batch_shape, false);
    }
    if (status == LAM_OK && work->codes.buffer != LAM_NONE) {
        lam_region_operand codes = bind(task, &work->codes);
        codes.is_written = true;
        status = lam_region_add_operand(arena, region, &codes, &in.operand);
    }
    if (status == LAM_OK) status = lam_region_add(arena, region, &in);

    for (int i = 0; i < LAM_REGION_MAX_RESULTS && status == LAM_OK; i++) {
        if (work->results[i].buffer == LAM_NONE) continue;
        lam_region_operand result = bind(task, &work->results[i]);
        status = lam_region_store(arena, region, in.results[i], &result);
        if (status == LAM_OK) status = remember(s, &work->results[i], in.results[i]);
    }
    return status;
}

void lam_fuse(lam_schedule *s, const lam_lane_work *work)
{
    for (int axis = 0; axis < work->batch_rank; axis++)
        if (work->batch_shape[axis] == 0) return;
    lam_task *task = s->g->status == LAM_OK ? task_for(s, work) : NULL;
    if (task) lam_graph_ok(s->g, add_work(s, task, work));
}

void lam_finish_regions(lam_schedule *s)
{
    lam_arena *arena = s->g->arena;
    bool *read_later = lam_graph_take(s->g, s->n_external + s->n_temporaries, sizeof *read_later);
    if (!read_later) return;
    memset(read_later, true, s->n_external);

    for (int32_t t = s->n_tasks - 1; t >= 0; t--) {
        lam_task *task = &s->tasks[t];
        if (task->kind == LAM_TASK_REGION) {
            bool wanted[LAM_REGION_MAX_OPERANDS];
            int32_t kept = 0;
            for (int32_t i = 0; i < task->n_operands; i++) {
                /* A region that only checks keeps one operand, since a kernel must have one. */
                wanted[i] = !lam_task_writes(task, i) || read_later[task->buffers[i]] ||
                            (kept == 0 && i == task->n_operands - 1);
                if (!wanted[i]) continue;
                task->offsets[kept] = task->offsets[i];
                task->buffers[kept++] = task->buffers[i];
            }
            task->n_operands = kept;
            lam_region_keep_operands(task->region, wanted);
            if (!lam_graph_ok(s->g, lam_region_finish(arena, task->region))) return;
        }
        for (int32_t i = 0; i < task->n_operands; i++)
            if (task->buffers[i] != LAM_NONE) read_later[task->buffers[i]] = true;
    }
}
