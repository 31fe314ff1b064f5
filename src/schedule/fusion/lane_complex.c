/* Complex values in a region. Their parts lie side by side, in the tile as in memory, so they move
 * as real matrices with rows twice as long. A plane is a view of such a matrix. An instruction on
 * complex matrices is given the views of their real planes. */
#include "schedule/fusion/lowering.h"

static int64_t part_bytes(const lam_fuser *f)
{
    return lam_facts(lam_last_region(f->schedule)->dtype)->size;
}

/* The other plane, of matrices that are a real one. */
static lam_matrices imaginary_plane(const lam_fuser *f, lam_matrices re)
{
    re.offset += part_bytes(f);
    re.number = 0;
    re.plane = LAM_IMAGINARY_PLANE;
    return re;
}

bool lam_widen_plane(const lam_fuser *f, const lam_matrices *plane, lam_matrices *both)
{
    *both = *plane;
    both->plane = LAM_NO_PLANE;
    if (plane->plane == LAM_IMAGINARY_PLANE) both->offset -= part_bytes(f);
    int64_t *const extents[] = {&both->extents.layers, &both->extents.rows, &both->extents.cols};
    int64_t *const strides[] = {&both->layout.layer_stride, &both->layout.row_stride,
                                &both->layout.col_stride};

    int along = -1;
    bool is_single = true;
    for (int axis = 0; axis < LAM_CORE_AXES; axis++) {
        if (*strides[axis] == 0) *extents[axis] = 1;
        if (*extents[axis] > 1 && *strides[axis] == 2) along = axis;
        is_single &= *extents[axis] == 1;
    }
    if (is_single) along = LAM_COLS;
    if (along < 0) return false;

    /* That axis becomes the columns, which are the innermost in the tile. */
    const int64_t length = 2 * *extents[along];
    for (int axis = along; axis < LAM_COLS; axis++)
        *extents[axis] = *extents[axis + 1], *strides[axis] = *strides[axis + 1];
    both->extents.cols = length;
    both->layout.col_stride = 1;
    return true;
}

/* Complex matrices that never leave the tile. */
static lam_matrices tile_only_like(lam_fuser *f, const lam_matrices *like, bool by_columns)
{
    const lam_extents extents = like->extents;
    const int64_t lines = by_columns ? extents.cols : extents.rows,
                  length = by_columns ? extents.rows : extents.cols;
    lam_matrices m =
        lam_tile_only_matrices(f, LAM_NO_DTYPE, (lam_extents){extents.layers, lines, 2 * length});
    const int64_t across = m.layout.row_stride, along = length > 1 ? 2 : 0;
    m.extents = extents;
    m.layout.row_stride = by_columns ? along : across;
    m.layout.col_stride = by_columns ? across : along;
    m.plane = LAM_REAL_PLANE;
    m.takes_any_view = true;
    return m;
}

static bool is_empty(const lam_matrices *m)
{
    return m->extents.rows == 0 || m->extents.cols == 0;
}

/* Makes room in the tile for a result. Gives the matrices that are to be written there. */
static lam_matrices reserve(lam_fuser *f, const lam_matrices *result, bool by_columns)
{
    lam_matrices own = *result, both = *result;
    if (is_empty(result)) return own;
    const bool lies_wrong =
        by_columns && result->extents.rows > 1 && result->layout.row_stride != 2;
    if (result->plane && (lies_wrong || !lam_widen_plane(f, result, &both))) {
        own = tile_only_like(f, result, by_columns);
        lam_widen_plane(f, &own, &both);
    }
    lam_reserve(f, &both);
    return own;
}

/* Stores a result, given what `reserve` gave for it. */
static void deliver(lam_fuser *f, const lam_matrices *own, const lam_matrices *result)
{
    lam_matrices both = *result;
    if (is_empty(result)) return;
    if (own->buffer == result->buffer) {
        if (result->plane) lam_widen_plane(f, result, &both);
        lam_put(f, &both, &both, false);
        return;
    }
    const lam_matrices from = imaginary_plane(f, *own), to = imaginary_plane(f, *result);
    lam_put(f, own, result, true);
    lam_put(f, &from, &to, true);
}

static void copy_planes(lam_fuser *f, const lam_matrices planes[2], const lam_matrices *to)
{
    for (int i = 0; i < 2; i++) {
        const lam_matrices plane = i ? imaginary_plane(f, *to) : *to;
        lam_lane_work copy = lam_map_work(LAM_FN_COPY, &plane);
        copy.args[0] = planes[i];
        copy.rewrites = true;
        lam_add_work(f, &copy);
    }
}

void lam_lower_interleaving(lam_fuser *f, const lam_batching *batching, const lam_node *node)
{
    const lam_reading how = lam_entrywise_reading(batching, node->attrs);
    const lam_matrices result = lam_read_result(f, node->output, NULL, &how);
    const lam_matrices planes[] = {lam_read_value(f, node->inputs[0], NULL, &how),
                                   lam_read_value(f, node->inputs[1], NULL, &how)};
    const lam_matrices own = reserve(f, &result, false);
    copy_planes(f, planes, &own);
    deliver(f, &own, &result);
}

static bool is_interleaved_in_tile(const lam_fuser *f, const lam_matrices planes[2])
{
    lam_tile_view re = lam_find_resident(f, &planes[0]);
    re.at++;
    return re.value != LAM_NONE && lam_same_view(re, lam_find_resident(f, &planes[1]));
}

/* Gives matrices with the same entries, whose parts lie side by side in the tile. */
static lam_matrices bring_in(lam_fuser *f, const lam_matrices *arg)
{
    const lam_matrices planes[] = {*arg, imaginary_plane(f, *arg)};
    lam_matrices both;
    if (is_empty(arg)) return *arg;
    if (!arg->is_number) {
        if (lam_find_resident(f, arg).value == LAM_NONE && lam_widen_plane(f, arg, &both))
            lam_load(f, &both);
        if (is_interleaved_in_tile(f, planes)) return *arg;
    }
    const lam_matrices like = tile_only_like(f, arg, false), own = reserve(f, &like, false);
    copy_planes(f, planes, &own);
    return own;
}

void lam_add_complex_work(lam_fuser *f, const lam_lane_work *work, const bool *is_complex)
{
    lam_lane_work own = *work;
    own.rewrites = true;
    for (int i = 0; i < LAM_REGION_MAX_ARGS; i++)
        if (is_complex[i]) own.args[i] = bring_in(f, &work->args[i]);
    for (int i = 0; i < LAM_REGION_MAX_RESULTS && work->results[i].is_present; i++)
        own.results[i] = reserve(f, &work->results[i], lam_goes_by_columns(f, work->opcode));
    lam_add_work(f, &own);
    for (int i = 0; i < LAM_REGION_MAX_RESULTS && work->results[i].is_present; i++)
        deliver(f, &own.results[i], &work->results[i]);
}
