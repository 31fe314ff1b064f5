/* Finds the axis along which each kind of task can be cut, and makes the task for one part. */
#include "schedule/cuts.h"

#include <string.h>

enum { GROUPS = 4 };

static void *copy_of(lam_graph *g, const void *items, size_t count, size_t size)
{
    void *copy = lam_graph_take(g, count, size);
    return copy && count ? memcpy(copy, items, count * size) : copy;
}

static lam_span span_at(int64_t offset, int64_t bytes, int64_t stride)
{
    return (lam_span){offset, offset + bytes, stride};
}

static lam_span span_in_region(const lam_task *task, const lam_instruction *in, int32_t index)
{
    const lam_region *region = task->region;
    const lam_region_operand *operand = &region->operands[index];
    const int64_t size = lam_facts(lam_dtype_in_memory(region, operand))->size;
    lam_span span = span_at(task->offsets[index], size, operand->batch_strides[0] * size);
    for (int axis = 1; axis < region->batch_rank; axis++)
        lam_stretch_span(&span, region->batch_shape[axis], operand->batch_strides[axis] * size);
    lam_stretch_span(&span, lam_max(region->iterations, 1), operand->iteration_stride * size);
    lam_stretch_span(&span, lam_max(operand->picks, 1), operand->pick_stride * size);
    lam_stretch_span(&span, in->layers, operand->layer_stride * size);
    lam_stretch_span(&span, lam_main_view(in)->rows, operand->row_stride * size);
    lam_stretch_span(&span, lam_main_view(in)->cols, operand->col_stride * size);
    return span;
}

static bool cut_region(const lam_task *task, lam_cut *cut)
{
    const lam_region *region = task->region;
    for (const lam_instruction *in = region->instructions;
         in < region->instructions + region->n_instructions; in++) {
        if (in->operand != LAM_NONE)
            cut->spans[in->operand] = span_in_region(task, in, in->operand);
        if (in->indices != LAM_NONE)
            cut->spans[in->indices] = span_in_region(task, in, in->indices);
    }
    cut->extent = region->batch_shape[0];
    return true;
}

/* A sum in float32 is rounded only once. */
static bool cut_gather(const lam_task *task, lam_cut *cut)
{
    const lam_gather *gather = task->gather;
    const lam_rows *rows = &gather->rows;
    const int64_t row[] = {[LAM_A] = rows->width * lam_facts(gather->from)->size,
                           [LAM_B] = rows->index_size,
                           [LAM_C] = rows->width * lam_facts(gather->to)->size};
    const int table = gather->scatters ? LAM_C : LAM_A;
    for (int side = 0; side < LAM_SIDES; side++)
        cut->spans[side] = side == table ? span_at(task->offsets[side], rows->extent * row[side], 0)
                                         : span_at(task->offsets[side], row[side], row[side]);
    cut->extent = rows->count;
    return rows->outer == 1 && rows->abreast == 1 && !lam_sums_rows_in_float32(gather);
}

/* Of a copy, which has only the first, or of a contraction. */
static lam_axes *group_of(const lam_task *task, int group)
{
    if (task->kind == LAM_TASK_COPY) return group == 0 ? &task->copy->axes : NULL;
    lam_contraction *c = task->contraction;
    return (lam_axes *[GROUPS]){&c->batch, &c->m, &c->n, &c->k}[group];
}

static bool cut_loops(const lam_task *task, const lam_dtype dtypes[LAM_SIDES], int leader,
                      lam_cut *cut)
{
    const lam_axis *along = NULL;
    for (int group = 0; group < GROUPS; group++) {
        const lam_axes *axes = group_of(task, group);
        for (int i = 0; axes && i < axes->count; i++) {
            if (axes->axis[i].extent == 0) return false;
            if (along && lam_abs(along->stride[leader]) >= lam_abs(axes->axis[i].stride[leader]))
                continue;
            along = &axes->axis[i];
            *cut = (lam_cut){along->extent, group, i, cut->spans};
        }
    }
    for (int side = 0; along && side < LAM_SIDES; side++) {
        const int64_t size = lam_facts(dtypes[side])->size;
        cut->spans[side] = span_at(task->offsets[side], size, along->stride[side] * size);
        for (int group = 0; group < GROUPS; group++) {
            const lam_axes *axes = group_of(task, group);
            for (int i = 0; axes && i < axes->count; i++)
                if (&axes->axis[i] != along)
                    lam_stretch_span(&cut->spans[side], axes->axis[i].extent,
                                     axes->axis[i].stride[side] * size);
        }
    }
    /* A sum in half precision is rounded only once. */
    return along && (along->stride[LAM_C] != 0 || lam_is_lane_dtype(dtypes[LAM_C]));
}

static bool find_cut(const lam_task *task, int32_t leader, lam_cut *cut)
{
    switch (task->kind) {
    case LAM_TASK_REGION: return cut_region(task, cut);
    case LAM_TASK_GATHER: return cut_gather(task, cut);
    case LAM_TASK_COPY:
        return cut_loops(task, (lam_dtype[]){task->copy->from, LAM_NO_DTYPE, task->copy->to},
                         leader, cut);
    case LAM_TASK_CONTRACTION:
        return !task->contraction->has_bias &&
               cut_loops(task, task->contraction->dtype, leader, cut);
    default: return false;
    }
}

lam_cut lam_cut_task(lam_graph *g, const lam_task *task, int32_t leader)
{
    lam_cut cut = {.spans = lam_graph_take(g, task->n_operands, sizeof *cut.spans)};
    return cut.spans && find_cut(task, leader, &cut) ? cut : (lam_cut){0};
}

static void narrow_region(lam_graph *g, lam_region *region, int64_t first, int64_t count)
{
    region->batch_shape[0] = count;
    region->keeps_sums = first > 0;
    region->operands = copy_of(g, region->operands, region->n_operands, sizeof *region->operands);
    for (int32_t i = 0; i < region->n_operands && g->status == LAM_OK; i++)
        if (region->operands[i].role == LAM_POSITIONS)
            region->operands[i].first_position += first * region->operands[i].batch_strides[0];
}

static void narrow_loops(lam_task *task, const lam_cut *cut, int64_t first, int64_t count)
{
    lam_axes *axes = group_of(task, cut->group);
    if (first > 0 && axes->axis[cut->axis].stride[LAM_C] == 0) {
        task->contraction->reads_c = task->contraction->continues_sum = true;
        task->scalars[1] = (lam_scalar){.value = 1};
    }
    axes->axis[cut->axis].extent = count;
    lam_axes_merge(axes);
}

lam_task lam_part_of_task(lam_graph *g, const lam_task *whole, const lam_cut *cut, int64_t first,
                          int64_t count)
{
    lam_task part = *whole;
    part.description = copy_of(g, whole->description, 1, lam_description_size(whole->kind));
    part.offsets = copy_of(g, whole->offsets, whole->n_operands, sizeof *part.offsets);
    part.scalars = copy_of(g, whole->scalars, whole->n_scalars, sizeof *part.scalars);
    if (g->status != LAM_OK) return part;
    if (part.kind == LAM_TASK_REGION) {
        narrow_region(g, part.region, first, count);
    } else if (part.kind == LAM_TASK_GATHER) {
        part.gather->rows.count = count;
        part.gather->keeps_table |= first > 0;
        part.checked_before += first;
    } else {
        narrow_loops(&part, cut, first, count);
    }
    return part;
}
