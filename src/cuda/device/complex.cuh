/* The factorizations once more, for complex matrices: see lanes/scalar.h. The namespace has types
 * of its own too, so that no call within it can find a real function. */
#ifndef LAM_CUDA_DEVICE_COMPLEX_CUH
#define LAM_CUDA_DEVICE_COMPLEX_CUH

#undef LAM_LANES_ASYMMETRY_H
#undef LAM_LANES_BLOCK_H
#undef LAM_LANES_CONVENTIONS_H
#undef LAM_LANES_EIGH_H
#undef LAM_LANES_FACTORIZATIONS_H
#undef LAM_LANES_HOUSEHOLDER_H
#undef LAM_LANES_ITERATION_H
#undef LAM_LANES_LU_H
#undef LAM_LANES_MATRIX_H
#undef LAM_LANES_PIVOT_H
#undef LAM_LANES_POTRF_H
#undef LAM_LANES_QR_H
#undef LAM_LANES_SCALAR_H
#undef LAM_LANES_SVD_H
#undef LAM_LANES_TRSM_H
#define LANE_COMPLEX

namespace complex_lanes
{

/* An entry takes two registers. */
constexpr int BLOCK_ROWS = ::BLOCK_ROWS < 2 ? ::BLOCK_ROWS : 2;

#include "lanes/factorizations.h"

#ifdef LAM_LANES_LIBRARY_H
#undef LAM_LANES_LIBRARY_H
#include "lanes/library.h"
#endif

} // namespace complex_lanes

#undef LANE_COMPLEX

#endif
