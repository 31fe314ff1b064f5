/* Finds a variant by instruction set and element type. */
#include "cpu/contract/kernels.h"

extern const lam_kernels lam_kernels_portable_f32, lam_kernels_portable_f64,
    lam_kernels_portable_u32, lam_kernels_portable_u64;
extern const lam_kernels lam_kernels_neon_f32, lam_kernels_neon_f64, lam_kernels_neon_u32,
    lam_kernels_neon_u64;
extern const lam_kernels lam_kernels_avx2_f32, lam_kernels_avx2_f64, lam_kernels_avx2_u32,
    lam_kernels_avx2_u64;
extern const lam_kernels lam_kernels_avx512_f32, lam_kernels_avx512_f64, lam_kernels_avx512_u32,
    lam_kernels_avx512_u64;

const lam_kernels *lam_kernels_for(lam_isa isa, lam_dtype type)
{
    static const lam_kernels *const variants[LAM_ISA_AVX512 + 1][4] = {
#if defined(__aarch64__)
        [LAM_ISA_NEON] = {&lam_kernels_neon_f32, &lam_kernels_neon_f64, &lam_kernels_neon_u32,
                          &lam_kernels_neon_u64},
#else
        [LAM_ISA_PORTABLE] = {&lam_kernels_portable_f32, &lam_kernels_portable_f64,
                              &lam_kernels_portable_u32, &lam_kernels_portable_u64},
#endif
#if defined(__x86_64__)
        [LAM_ISA_AVX2] = {&lam_kernels_avx2_f32, &lam_kernels_avx2_f64, &lam_kernels_avx2_u32,
                          &lam_kernels_avx2_u64},
        [LAM_ISA_AVX512] = {&lam_kernels_avx512_f32, &lam_kernels_avx512_f64,
                            &lam_kernels_avx512_u32, &lam_kernels_avx512_u64},
#endif
    };
    /* On aarch64, NEON is the portable variant. */
    const lam_kernels *const *variant = variants[variants[isa][0] ? isa : LAM_ISA_NEON];
    while ((*variant)->dtype != type) variant++;
    return *variant;
}
