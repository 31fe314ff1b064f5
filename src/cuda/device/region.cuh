/* All that a region's kernel may call. */
#pragma once

#include "cuda/device/batch_sums.cuh"

/* After the dialect. */
#include "cuda/device/lookup.cuh"
#include "cuda/device/refill.cuh"
#include "cuda/device/team_gemm.cuh"
#include "cuda/device/tensor_cores.cuh"
#include "cuda/device/warp_lu.cuh"
#include "cuda/device/warp_potrf.cuh"
#include "cuda/device/warp_qr.cuh"
