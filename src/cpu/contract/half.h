/* float16 and bfloat16, as their bits. Narrowing rounds to nearest, ties to even. */
#ifndef LAM_CPU_CONTRACT_HALF_H
#define LAM_CPU_CONTRACT_HALF_H

#include <math.h>

#include "cpu/simd.h"

typedef union float_bits {
    float value;
    uint32_t bits;
} float_bits;

INLINE float float_of_bits(uint32_t bits)
{
    return (float_bits){.bits = bits}.value;
}

INLINE uint32_t bits_of_float(float value)
{
    return (float_bits){.value = value}.bits;
}

INLINE float float_of_bfloat16(uint16_t half)
{
    return float_of_bits((uint32_t)half << 16);
}

INLINE uint16_t bfloat16_of_float(float value)
{
    uint32_t bits = bits_of_float(value);
    uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1), quiet = bits | 0x400000;
    return (uint16_t)(((bits & 0x7fffffff) > 0x7f800000 ? quiet : rounded) >> 16);
}

INLINE float float_of_float16(uint16_t half)
{
#if defined(__F16C__)
    return _cvtsh_ss(half);
#elif defined(__aarch64__)
    __fp16 value;
    memcpy(&value, &half, sizeof value);
    return value;
#else
    enum { REBIAS = (127 - 15) << 23 };
    uint32_t magnitude = half & 0x7fffU;
    uint32_t bits = (magnitude << 13) + (magnitude >= 0x7c00 ? 2 * REBIAS : REBIAS);
    if (magnitude < 0x400) bits = bits_of_float((float)magnitude * 0x1p-24F);
    return float_of_bits(bits | (half & 0x8000U) << 16);
#endif
}

INLINE uint16_t float16_of_float(float value)
{
#if defined(__F16C__)
    return (uint16_t)_mm_extract_epi16(_mm_cvtps_ph(_mm_set_ss(value), 0), 0);
#elif defined(__aarch64__)
    __fp16 rounded = (__fp16)value;
    uint16_t half;
    memcpy(&half, &rounded, sizeof half);
    return half;
#else
    enum { REBIAS = (127 - 15) << 23 };
    float magnitude = fabsf(value);
    uint32_t bits = bits_of_float(magnitude), half;
    if (!(magnitude < 0x1p16F))
        half = isnan(value) ? 0x7e00 : 0x7c00;
    else if (magnitude < 0x1p-14F) /* the last place of 0.5 is that of a subnormal float16 */
        half = bits_of_float(magnitude + 0.5F) - bits_of_float(0.5F);
    else
        half = (bits - REBIAS + 0xfff + (bits >> 13 & 1)) >> 13;
    return (uint16_t)(half | (bits_of_float(value) >> 16 & 0x8000));
#endif
}

/* An inexact result gets an odd last bit, so that rounding it again is as good as rounding once. */
INLINE float float_rounded_to_odd(double value)
{
    float nearest = (float)value;
    if (nearest == value || isnan(value)) return nearest;
    return float_of_bits((bits_of_float(nearest) - (fabsf(nearest) > fabs(value))) | 1);
}

#endif
