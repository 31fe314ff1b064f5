/* From the places of values to the matrices that lowered work reads and writes. */
#include "schedule/fusion/lowering.h"

lam_reading lam_entrywise_reading(const lam_batching *batching, const lam_type *type)
{
    bool in_batch[LAM_MAX_RANK] = {false};
    for (int i = 0; i < batching->batch.rank; i++)
        if (batching->axes[i] >= 0) in_batch[batching->axes[i]] = true;
    lam_reading how = {batching, {-1, -1, -1}, {1, 1, 1}, type->dtype};
    int *core = how.core;
    for (int axis = type->rank - 1, next = LAM_COLS; axis >= 0 && next >= 0; axis--)
        if (!in_batch[axis] && type->shape[axis] != 1) core[next--] = axis;

    /* In [n, n, d], the pairs of points are the matrix, and the few coordinates its layers. */
    if (core[LAM_LAYERS] >= 0 && type->shape[core[LAM_LAYERS]] == type->shape[core[LAM_ROWS]] &&
        type->shape[core[LAM_COLS]] < type->shape[core[LAM_ROWS]])
        how = (lam_reading){
            batching, {core[LAM_COLS], core[LAM_LAYERS], core[LAM_ROWS]}, how.extents, how.dtype};
    int64_t *const extents[] = {&how.extents.layers, &how.extents.rows, &how.extents.cols};
    for (int i = 0; i < LAM_CORE_AXES; i++)
        if (core[i] >= 0) *extents[i] = type->shape[core[i]];
    return how;
}

static int64_t stride_along(const int64_t *strides, int axis)
{
    return axis < 0 ? 0 : strides[axis];
}

/* Any other is the region's. */
static lam_dtype if_exact(lam_dtype dtype)
{
    return lam_is_exact(dtype) ? dtype : LAM_NO_DTYPE;
}

lam_matrices lam_read_place(const lam_place *place, const int64_t *strides, const lam_reading *how)
{
    lam_matrices m = {.is_present = true,
                      .buffer = place->buffer,
                      .offset = place->offset,
                      .extents = how->extents,
                      .layout = {.dtype = if_exact(how->dtype),
                                 .layer_stride = stride_along(strides, how->core[LAM_LAYERS]),
                                 .row_stride = stride_along(strides, how->core[LAM_ROWS]),
                                 .col_stride = stride_along(strides, how->core[LAM_COLS]),
                                 .iteration_stride = place->iteration_stride},
                      .last_read = LAM_NONE,
                      .plane = place->plane};
    for (int i = 0; i < how->batching->batch.rank; i++)
        m.layout.batch_strides[i] = stride_along(strides, how->batching->axes[i]);
    return m;
}

/* The strides of a complex value's place count pairs of reals. */
static lam_matrices read_in_reals(const lam_fuser *f, lam_value value, const int64_t *strides,
                                  const lam_reading *how)
{
    const lam_place *place = &f->schedule->places[value];
    lam_matrices m = lam_read_place(place, strides ? strides : place->strides, how);
    if (!lam_has_planes(f->schedule->g, value)) return m;
    m.plane = LAM_REAL_PLANE;
    m.takes_any_view = true;
    m.layout.layer_stride *= 2, m.layout.row_stride *= 2, m.layout.col_stride *= 2;
    for (int i = 0; i < how->batching->batch.rank; i++) m.layout.batch_strides[i] *= 2;
    return m;
}

lam_matrices lam_read_value(const lam_fuser *f, lam_value value, const int64_t *strides,
                            const lam_reading *how)
{
    if (value == LAM_NO_VALUE) return (lam_matrices){0};
    lam_matrices m = read_in_reals(f, value, strides, how);
    m.layout.dtype = if_exact(lam_value_type(f->schedule->g, value)->dtype);
    m.is_number = !how->batching->via_library && lam_is_number(f->schedule->g, value, &m.number);
    return m;
}

lam_matrices lam_read_result(lam_fuser *f, lam_value value, const int64_t *strides,
                             const lam_reading *how)
{
    lam_place_result(f->schedule, value);
    lam_matrices m = read_in_reals(f, value, strides, how);
    if (f->open.section != LAM_IN_LOOP && f->schedule->analysis->needed[value])
        m.last_read = f->schedule->analysis->last_reads[value];
    return m;
}

lam_matrices lam_tile_only_matrices(lam_fuser *f, lam_dtype dtype, lam_extents extents)
{
    const lam_type type = {lam_is_integer(dtype) ? dtype : lam_last_region(f->schedule)->dtype,
                           LAM_CORE_AXES,
                           {extents.layers, extents.rows, extents.cols}};
    const lam_place place = lam_place_temporary(f->schedule, &type);
    const lam_reading how = {&(lam_batching){0}, {0, 1, 2}, extents, type.dtype};
    return lam_read_place(&place, place.strides, &how);
}

lam_matrices lam_read_positions(const lam_fuser *f, const lam_node *node, const int64_t *strides,
                                const lam_reading *how)
{
    lam_matrices m = lam_read_place(&(lam_place){.buffer = LAM_NONE}, strides, how);
    m.layout.role = LAM_POSITIONS;
    m.layout.first_position = f->checked_before + lam_position_of(f->schedule, node);
    if (f->open.section == LAM_IN_LOOP)
        m.layout.iteration_stride = f->schedule->analysis->positions[f->schedule->g->n_nodes];
    return m;
}
