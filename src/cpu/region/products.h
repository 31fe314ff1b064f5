/* A matrix product in each of some tiles. */
#ifndef LAM_CPU_REGION_PRODUCTS_H
#define LAM_CPU_REGION_PRODUCTS_H

#include "cpu/region/blocks.h"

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
