/* A matrix product in each of some tiles. */
#ifndef LAM_CPU_REGION_PRODUCTS_H
#define LAM_CPU_REGION_PRODUCTS_H

#include "cpu/region/call.h"

/* A matrix in the first tile, and the lanes from there to the same in the next. */
typedef struct tiled_matrix {
    lane_matrix first;
    int64_t tile_step;
} tiled_matrix;

INLINE tiled_matrix tiled_matrix_in(const lam_strip *strip, lam_tile_view view)
{
    return (tiled_matrix){matrix_in(strip, view), tile_step_of(strip, view)};
}

/* That part of result = alpha a b + beta c. c is read only if it `adds`, and may be the result. */
typedef struct tile_products {
    tiled_matrix a, b, c, result;
    element alpha, beta;
    bool adds;
    lam_part part;
    int n_tiles;
} tile_products;

void LANES_NAME(multiply)(const tile_products *products);

#endif
