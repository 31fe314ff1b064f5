/* Where in the batch each strip is. A row is a run of the last batch axis; see lam_region_kernel.
 */
#ifndef LAM_CPU_REGION_STRIP_PLACES_H
#define LAM_CPU_REGION_STRIP_PLACES_H

#include "core/arith.h"
#include "cpu/region/walk.h"

/* A strip's matrices are consecutive among those in some columns of the batch's rows. */
typedef struct lam_strip_place {
    int64_t row, column; /* of the first */
    int64_t first_column, end_column;
    int64_t top; /* the first row of its band */
    int n_matrices;
} lam_strip_place;

static inline int64_t lam_row_length(const lam_region_kernel *kernel)
{
    return kernel->region.batch_shape[kernel->region.batch_rank - 1];
}

static inline int64_t lam_tiled_length(const lam_region_kernel *kernel)
{
    return lam_row_length(kernel) & -(int64_t)kernel->lanes->width;
}

/* In the band that begins at `top`. The row after its last stands for what they all leave over. */
static inline lam_strip_place lam_place_in_band(const lam_region_kernel *kernel, int64_t top,
                                                int64_t row, int64_t column)
{
    const int64_t length = lam_row_length(kernel), tiled = lam_tiled_length(kernel);
    const int64_t rows = lam_min(kernel->band_rows, kernel->n_rows - top);
    if (row == top + rows)
        return (lam_strip_place){top, tiled, tiled, length, top, (int)(rows * (length - tiled))};
    return (lam_strip_place){row,    column, 0,
                             length, top,    (int)lam_min(kernel->strip_matrices, tiled - column)};
}

static inline lam_strip_place lam_locate_strip(const lam_region_kernel *kernel, int64_t index)
{
    const int64_t length = lam_row_length(kernel), most = kernel->strip_matrices;
    if (!kernel->row_strips) {
        const int64_t first = index * most, row = first < length ? 0 : first / length;
        return (lam_strip_place){
            row, first - row * length, 0, length, 0, (int)lam_min(most, kernel->batch - first)};
    }
    const int64_t band_strips =
        kernel->band_rows * kernel->row_strips + (lam_tiled_length(kernel) < length);
    const int64_t top = index / band_strips * kernel->band_rows, nth = index % band_strips;
    return lam_place_in_band(kernel, top, top + nth / kernel->row_strips,
                             nth % kernel->row_strips * most);
}

/* The same, from the strip before. A short row's work would not repay dividing. */
static inline lam_strip_place lam_follow_strip(const lam_region_kernel *kernel, int64_t index,
                                               const lam_strip_place *before)
{
    if (!kernel->row_strips || before->first_column) return lam_locate_strip(kernel, index);
    const int64_t column = before->column + before->n_matrices, row = before->row + 1;
    if (column < lam_tiled_length(kernel))
        return lam_place_in_band(kernel, before->top, before->row, column);
    return lam_place_in_band(kernel, column < lam_row_length(kernel) ? before->top : row, row, 0);
}

#endif
