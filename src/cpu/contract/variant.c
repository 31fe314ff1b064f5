/* The table of one variant. */
#include "cpu/contract/variant.h"

const lam_kernels VARIANT(lam_kernels) = {
    .dtype = ELEMENT_DTYPE,
    .element_bytes = ELEMENT_BYTES,
    .width = VECTOR_WIDTH,
    .tile_columns = TILE_COLUMNS,
    .pack = VARIANT(lam_pack),
    .unpack = VARIANT(lam_unpack),
    .add = VARIANT(lam_add),
    .tiles = VARIANT(lam_tiles),
    .dots = VARIANT(lam_dots),
    .sweep = VARIANT(lam_sweep),
#if ELEMENT_IS_FLOAT
    .complex_dots = VARIANT(lam_complex_dots),
    .partwise_dots = VARIANT(lam_partwise_dots),
    .complex_sweep = VARIANT(lam_complex_sweep),
#endif
};
