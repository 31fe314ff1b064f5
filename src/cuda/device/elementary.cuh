/* The elementary functions of the GPU's dialect are CUDA's own, which take either dtype. */
#pragma once

#define lane_floor floor
#define lane_rint rint
#define lane_fmod fmod
#define lane_cbrt cbrt
#define lane_pow pow
#define lane_exp exp
#define lane_exp2 exp2
#define lane_expm1 expm1
#define lane_log log
#define lane_log2 log2
#define lane_log10 log10
#define lane_log1p log1p
#define lane_sin sin
#define lane_cos cos
#define lane_tan tan
#define lane_asin asin
#define lane_acos acos
#define lane_atan atan
#define lane_atan2 atan2
#define lane_sinh sinh
#define lane_cosh cosh
#define lane_tanh tanh
#define lane_asinh asinh
#define lane_acosh acosh
#define lane_atanh atanh
#define lane_erf erf
#define lane_erfc erfc
#define lane_lgamma lgamma

/* CUDA's error alone can make the largest number overflow. */
__device__ inline lane lane_hypot(lane a, lane b)
{
    const lane length = hypot(a, b), bound = fabs(a) + fabs(b);
    return length > bound ? bound : length;
}
