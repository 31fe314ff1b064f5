/* Finds the lane algorithms that were compiled for an instruction set and a dtype. */
#include "cpu/region/strip.h"

#define RETURN_VARIANT(name)                                                                       \
    do {                                                                                           \
        extern const lam_lanes lam_scalar_lanes_##name, lam_vector_lanes_##name;                   \
        extern const lam_library_hooks lam_library_hooks_##name, lam_complex_hooks_##name;         \
        return (lam_variant){&lam_scalar_lanes_##name, &lam_vector_lanes_##name,                   \
                             &lam_library_hooks_##name, &lam_complex_hooks_##name};                \
    } while (0)

lam_variant lam_variant_for(lam_isa isa, lam_dtype dtype)
{
    (void)isa;
    bool single = dtype == LAM_FLOAT32;
#if defined(__x86_64__)
    if (isa == LAM_ISA_AVX512 && single) RETURN_VARIANT(avx512_f32);
    if (isa == LAM_ISA_AVX512) RETURN_VARIANT(avx512_f64);
    if (isa == LAM_ISA_AVX2 && single) RETURN_VARIANT(avx2_f32);
    if (isa == LAM_ISA_AVX2) RETURN_VARIANT(avx2_f64);
#endif
#if defined(__aarch64__)
    if (single) RETURN_VARIANT(neon_f32);
    RETURN_VARIANT(neon_f64);
#else
    if (single) RETURN_VARIANT(portable_f32);
    RETURN_VARIANT(portable_f64);
#endif
}
