/* Conversions between a line of elements and a tensor of any real dtype. */
#include "cpu/contract/half.h"
#include "cpu/contract/variant.h"

/* Towards zero. What no integer holds, C leaves undefined; here it gives the least, as x86 does. */
INLINE element from_real(double x)
{
    if (ELEMENT_IS_FLOAT || (x >= 0 && x < 0x1p64 && ELEMENT_BYTES == 8)) return (element)x;
    return (element)(x > -0x1p63 && x < 0x1p63 ? (int64_t)x : INT64_MIN);
}

INLINE element read_one(const void *tensor, lam_dtype dtype, int64_t i)
{
    switch (dtype) {
    case LAM_BOOL: return (element)(((const uint8_t *)tensor)[i] != 0);
    case LAM_INT8: return (element)((const int8_t *)tensor)[i];
    case LAM_INT16: return (element)((const int16_t *)tensor)[i];
    case LAM_INT32: return (element)((const int32_t *)tensor)[i];
    case LAM_INT64: return (element)((const int64_t *)tensor)[i];
    case LAM_UINT8: return (element)((const uint8_t *)tensor)[i];
    case LAM_UINT16: return (element)((const uint16_t *)tensor)[i];
    case LAM_UINT32: return (element)((const uint32_t *)tensor)[i];
    case LAM_UINT64: return (element)((const uint64_t *)tensor)[i];
    case LAM_FLOAT16: return from_real(float_of_float16(((const uint16_t *)tensor)[i]));
    case LAM_BFLOAT16: return from_real(float_of_bfloat16(((const uint16_t *)tensor)[i]));
    case LAM_FLOAT32: return from_real(((const float *)tensor)[i]);
    default: return from_real(((const double *)tensor)[i]);
    }
}

INLINE void write_one(void *tensor, lam_dtype dtype, int64_t i, element x)
{
    float single = ELEMENT_BYTES == 4 ? (float)x : float_rounded_to_odd((double)x);
    switch (dtype) {
    case LAM_BOOL: ((uint8_t *)tensor)[i] = x != 0; break;
    case LAM_UINT8: ((uint8_t *)tensor)[i] = (uint8_t)x; break;
    case LAM_UINT16: ((uint16_t *)tensor)[i] = (uint16_t)x; break;
    case LAM_FLOAT16: ((uint16_t *)tensor)[i] = float16_of_float(single); break;
    case LAM_BFLOAT16: ((uint16_t *)tensor)[i] = bfloat16_of_float(single); break;
    default: ((element *)tensor)[i] = x; break;
    }
}

INLINE void read_as(lam_dtype dtype, element *restrict line, const void *restrict tensor,
                    int64_t start, const int64_t *at, int count)
{
    int i = 0;
    if (at) {
        for (; i < count; i++) line[i] = read_one(tensor, dtype, start + at[i]);
        return;
    }
#if defined(__F16C__) && defined(LAM_ELEMENT_F32)
    for (; dtype == LAM_FLOAT16 && i + 8 <= count; i += 8) {
        const void *halves = (const uint16_t *)tensor + start + i;
        _mm256_storeu_ps(line + i, _mm256_cvtph_ps(_mm_loadu_si128(halves)));
    }
#endif
    for (; i < count; i++) line[i] = read_one(tensor, dtype, start + i);
}

INLINE void write_as(lam_dtype dtype, const element *restrict line, void *restrict tensor,
                     int64_t start, const int64_t *at, int count)
{
    int i = 0;
    if (at) {
        for (; i < count; i++) write_one(tensor, dtype, start + at[i], line[i]);
        return;
    }
#if defined(__F16C__) && defined(LAM_ELEMENT_F32)
    for (; dtype == LAM_FLOAT16 && i + 8 <= count; i += 8) {
        void *halves = (uint16_t *)tensor + start + i;
        _mm_storeu_si128(halves, _mm256_cvtps_ph(_mm256_loadu_ps(line + i), 0));
    }
#endif
    for (; i < count; i++) write_one(tensor, dtype, start + i, line[i]);
}

void VARIANT(lam_read)(element *line, const void *tensor, lam_dtype dtype, int64_t start,
                       const int64_t *at, int count)
{
    switch (dtype) {
    case LAM_BOOL: read_as(LAM_BOOL, line, tensor, start, at, count); break;
    case LAM_INT8: read_as(LAM_INT8, line, tensor, start, at, count); break;
    case LAM_INT16: read_as(LAM_INT16, line, tensor, start, at, count); break;
    case LAM_INT32: read_as(LAM_INT32, line, tensor, start, at, count); break;
    case LAM_INT64: read_as(LAM_INT64, line, tensor, start, at, count); break;
    case LAM_UINT8: read_as(LAM_UINT8, line, tensor, start, at, count); break;
    case LAM_UINT16: read_as(LAM_UINT16, line, tensor, start, at, count); break;
    case LAM_UINT32: read_as(LAM_UINT32, line, tensor, start, at, count); break;
    case LAM_UINT64: read_as(LAM_UINT64, line, tensor, start, at, count); break;
    case LAM_FLOAT16: read_as(LAM_FLOAT16, line, tensor, start, at, count); break;
    case LAM_BFLOAT16: read_as(LAM_BFLOAT16, line, tensor, start, at, count); break;
    case LAM_FLOAT32: read_as(LAM_FLOAT32, line, tensor, start, at, count); break;
    case LAM_FLOAT64: read_as(LAM_FLOAT64, line, tensor, start, at, count); break;
    default: break;
    }
}

/* The dtype is of the element's kind and no wider. */
void VARIANT(lam_write)(const element *line, void *tensor, lam_dtype dtype, int64_t start,
                        const int64_t *at, int count)
{
    switch (dtype) {
#if ELEMENT_IS_FLOAT
    case LAM_FLOAT16: write_as(LAM_FLOAT16, line, tensor, start, at, count); break;
    case LAM_BFLOAT16: write_as(LAM_BFLOAT16, line, tensor, start, at, count); break;
#else
    case LAM_BOOL: write_as(LAM_BOOL, line, tensor, start, at, count); break;
    case LAM_INT8:
    case LAM_UINT8: write_as(LAM_UINT8, line, tensor, start, at, count); break;
    case LAM_INT16:
    case LAM_UINT16: write_as(LAM_UINT16, line, tensor, start, at, count); break;
#endif
    default: write_as(ELEMENT_DTYPE, line, tensor, start, at, count); break;
    }
}
