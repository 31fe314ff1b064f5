/* Finds a view of memory among what the open region holds in its tile. */
#include <string.h>

#include "schedule/fusion/lowering.h"

enum { IN_MEMORY, IN_TILE };

void lam_add_resident(lam_fuser *f, const lam_matrices *matrices, lam_tile_view view)
{
    lam_resident *residents =
        lam_graph_grow(f->schedule->g, f->open.residents, f->open.n_residents, sizeof *residents);
    if (!residents) return;
    f->open.residents = residents;
    residents[f->open.n_residents++] = (lam_resident){*matrices, view};
}

static lam_axes core_of(const lam_matrices *m, lam_tile_view view)
{
    return (lam_axes){LAM_CORE_AXES,
                      {{m->extents.layers, {m->layout.layer_stride, view.layer_step}},
                       {m->extents.rows, {m->layout.row_stride, view.row_step}},
                       {m->extents.cols, {m->layout.col_stride, view.col_step}}}};
}

/* A resident's axes, all rising through memory, widest first, and the entry that they start from.
 */
typedef struct grid {
    lam_axes axes;
    int64_t start[2];
} grid;

static grid grid_of(const lam_resident *resident)
{
    grid g = {core_of(&resident->matrices, resident->view), {0, resident->view.at}};
    for (lam_axis *axis = g.axes.axis; axis < g.axes.axis + LAM_CORE_AXES; axis++) {
        if (axis->stride[IN_MEMORY] == 0) axis->extent = 1;
        for (int side = IN_TILE; side >= IN_MEMORY && axis->stride[IN_MEMORY] < 0; side--) {
            g.start[side] += (axis->extent - 1) * axis->stride[side];
            axis->stride[side] = -axis->stride[side];
        }
    }
    lam_axes_sort(&g.axes, IN_MEMORY);
    lam_axes_merge(&g.axes);
    return g;
}

/* The index of the element at that offset, if the grid has it. */
static bool locate(const grid *g, int64_t offset, int64_t index[LAM_CORE_AXES])
{
    offset -= g->start[IN_MEMORY];
    for (int i = 0; i < g->axes.count && offset >= 0; i++) {
        const lam_axis *axis = &g->axes.axis[i];
        index[i] = lam_min(offset / axis->stride[IN_MEMORY], axis->extent - 1);
        offset -= index[i] * axis->stride[IN_MEMORY];
    }
    return offset == 0;
}

/* Each wanted axis moves the index by a fixed amount. If the corners stay inside, all does. */
static lam_tile_view view_within(const lam_resident *resident, const lam_matrices *wanted,
                                 int64_t offset)
{
    const grid g = grid_of(resident);
    lam_axes axes = core_of(wanted, lam_no_view);
    int64_t first[LAM_CORE_AXES], lowest[LAM_CORE_AXES] = {0}, highest[LAM_CORE_AXES] = {0};
    if (!locate(&g, offset, first)) return lam_no_view;
    for (lam_axis *axis = axes.axis; axis < axes.axis + LAM_CORE_AXES; axis++) {
        int64_t second[LAM_CORE_AXES];
        if (axis->extent == 1) continue;
        if (!locate(&g, offset + axis->stride[IN_MEMORY], second)) return lam_no_view;
        for (int i = 0; i < g.axes.count; i++) {
            const int64_t move = second[i] - first[i];
            (move < 0 ? lowest : highest)[i] += move * (axis->extent - 1);
            axis->stride[IN_TILE] += move * g.axes.axis[i].stride[IN_TILE];
        }
    }
    int64_t at = g.start[IN_TILE];
    for (int i = 0; i < g.axes.count; i++) {
        if (first[i] + lowest[i] < 0 || first[i] + highest[i] >= g.axes.axis[i].extent)
            return lam_no_view;
        at += first[i] * g.axes.axis[i].stride[IN_TILE];
    }
    const lam_axis *core = axes.axis;
    return (lam_tile_view){.value = resident->view.value,
                           .rows = (int32_t)core[LAM_ROWS].extent,
                           .cols = (int32_t)core[LAM_COLS].extent,
                           .row_step = (int32_t)core[LAM_ROWS].stride[IN_TILE],
                           .col_step = (int32_t)core[LAM_COLS].stride[IN_TILE],
                           .layer_step = (int32_t)core[LAM_LAYERS].stride[IN_TILE],
                           .at = (int32_t)at};
}

/* A library takes a whole matrix, or a line of one. */
static bool suits_library(const lam_region *region, lam_tile_view view)
{
    const lam_tile_value *value = &region->values[view.value];
    const bool is_line = view.rows == 1 || view.cols == 1;
    return view.at == 0 && (view.rows == 1 || view.row_step > 0) &&
           (view.cols == 1 || view.col_step > 0) &&
           (is_line || (view.rows * view.cols == value->rows * value->cols &&
                        view.row_step + view.col_step == value->pitch + 1));
}

lam_tile_view lam_find_resident(const lam_fuser *f, const lam_matrices *wanted)
{
    const lam_region *region = lam_last_region(f->schedule);
    const int size = lam_facts(lam_dtype_in_memory(region, &wanted->layout))->size;
    for (int32_t i = f->open.n_residents - 1; i >= 0; i--) {
        const lam_matrices *held = &f->open.residents[i].matrices;
        if (held->buffer != wanted->buffer ||
            held->layout.iteration_stride != wanted->layout.iteration_stride ||
            memcmp(held->layout.batch_strides, wanted->layout.batch_strides,
                   region->batch_rank * sizeof(int64_t)) != 0)
            continue;
        const lam_tile_view view =
            view_within(&f->open.residents[i], wanted, (wanted->offset - held->offset) / size);
        if (view.value != LAM_NONE &&
            (!region->via_library || wanted->takes_any_view || suits_library(region, view)))
            return view;
    }
    return lam_no_view;
}
