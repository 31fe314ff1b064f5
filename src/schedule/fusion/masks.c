/* Constant masks, as tril and eye give, become tests of an entry's position. They then need no
 * room, and tell which part of a matrix is not read. */
#include "schedule/fusion/lowering.h"

/* Whether it is a square, real constant that is 1 where column - row is from `least` to `most`,
 * else 0.
 */
static bool is_band(const lam_fuser *f, const lam_matrices *mask, int64_t least, int64_t most)
{
    const lam_temporary *own =
        mask->buffer < f->schedule->n_external
            ? NULL
            : &f->schedule->temporaries[mask->buffer - f->schedule->n_external];
    const lam_region *region = lam_last_region(f->schedule);
    const int64_t n = mask->extents.rows;
    bool holds = mask->is_present && !mask->is_number && !mask->layout.dtype && own &&
                 own->constant && n > 1 && mask->extents.cols == n && !mask->layout.layer_stride &&
                 !mask->layout.iteration_stride;
    for (int axis = 0; axis < region->batch_rank; axis++)
        holds &= mask->layout.batch_strides[axis] == 0;
    for (int64_t e = 0; e < n * n && holds; e++) {
        const void *first = (const char *)own->constant + mask->offset;
        const int64_t i = e / n, j = e % n,
                      at = i * mask->layout.row_stride + j * mask->layout.col_stride;
        const double entry =
            region->dtype == LAM_FLOAT32 ? ((const float *)first)[at] : ((const double *)first)[at];
        holds = entry == (j - i >= least && j - i <= most) && !signbit(entry);
    }
    return holds;
}

/* A strict triangle is what the opposite one leaves. */
static void replace_condition(const lam_fuser *f, lam_lane_work *work)
{
    static const struct {
        int64_t least, most;
        unsigned options;
        bool swaps;
    } bands[] = {{INT64_MIN, 0, 0, false},
                 {0, INT64_MAX, LAM_DO_UPPER, false},
                 {1, INT64_MAX, 0, true},
                 {INT64_MIN, -1, LAM_DO_UPPER, true},
                 {0, 0, LAM_DO_DIAGONAL, false}};
    for (size_t i = 0; i < LAM_COUNT(bands) && work->detail == LAM_FN_WHERE; i++) {
        if (!is_band(f, work->args, bands[i].least, bands[i].most)) continue;
        work->detail = LAM_FN_TRIANGLE;
        work->options = bands[i].options;
        work->args[0] = work->args[1 + bands[i].swaps];
        work->args[1] = work->args[2 - bands[i].swaps];
        work->args[2] = (lam_matrices){0};
    }
}

static void replace_identity(lam_fuser *f, lam_matrices *arg)
{
    const int64_t n = arg->extents.rows;
    const lam_matrices made = lam_tile_only_matrices(f, LAM_NO_DTYPE, (lam_extents){1, n, n});
    lam_lane_work work = lam_map_work(LAM_FN_TRIANGLE, &made);
    work.options = LAM_DO_DIAGONAL;
    work.args[0] = lam_number_matrices(1, made.extents);
    work.args[1] = lam_number_matrices(0, made.extents);
    lam_add_work(f, &work);
    const lam_extents extents = arg->extents;
    *arg = made;
    arg->extents = extents;
}

void lam_replace_masks(lam_fuser *f, lam_lane_work *map)
{
    replace_condition(f, map);
    for (lam_matrices *arg = map->args; arg < map->args + LAM_REGION_MAX_ARGS; arg++)
        if (is_band(f, arg, 0, 0)) replace_identity(f, arg);
}
