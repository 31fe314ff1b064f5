/* What the files of one variant share. kernels.h has the contracts. */
#ifndef LAM_CPU_CONTRACT_VARIANT_H
#define LAM_CPU_CONTRACT_VARIANT_H

#include "cpu/contract/kernels.h"
#include "cpu/simd.h"

/* Given a count, Clang unrolls a loop before inlining has told it the real one, and then leaves the
 * loop's arrays in memory. */
#if defined(__clang__) && defined(FORCES_UNROLLING)
#undef UNROLL
#define UNROLL _Pragma("clang loop unroll(full)")
#endif

#if defined(LAM_ELEMENT_F32)
#define ELEMENT_DTYPE LAM_FLOAT32
#elif defined(LAM_ELEMENT_F64)
#define ELEMENT_DTYPE LAM_FLOAT64
#elif defined(LAM_ELEMENT_U32)
#define ELEMENT_DTYPE LAM_UINT32
#else
#define ELEMENT_DTYPE LAM_UINT64
#endif

#if defined(LAM_ELEMENT_F32) || defined(LAM_ELEMENT_F64)
#define ELEMENT_IS_FLOAT 1
#else
#define ELEMENT_IS_FLOAT 0
#endif

/* A tile's sums fill three quarters of the registers. */
enum {
    TILE_VECTORS = VECTOR_REGISTERS / 8,
    TILE_COLUMNS = TILE_VECTORS * VECTOR_WIDTH,
    LINE_WIDTH = LAM_CACHE_LINE / ELEMENT_BYTES,
};

extern const lam_kernels VARIANT(lam_kernels);

lam_multiply VARIANT(lam_tiles);
lam_multiply VARIANT(lam_dots), VARIANT(lam_complex_dots), VARIANT(lam_partwise_dots);
lam_multiply VARIANT(lam_sweep), VARIANT(lam_complex_sweep);
void VARIANT(lam_add)(void *total, const void *term, int count);
void VARIANT(lam_pack)(const lam_packing *packing, void *buffer, const void *tensor, int lines,
                       int length);
void VARIANT(lam_unpack)(const lam_packing *packing, const void *buffer, void *tensor, int lines,
                         int length);

/* lam_pack for the kernels' own elements, if they lie close enough together; else false. Only for
 * vectors of several chunks. */
bool VARIANT(lam_pick)(const lam_packing *p, element *to, const element *from, int lines,
                       int length);

/* Convert between line[i] and tensor[start + at[i]], or tensor[start + i] if `at` is NULL. */
void VARIANT(lam_read)(element *line, const void *tensor, lam_dtype dtype, int64_t start,
                       const int64_t *at, int count);
void VARIANT(lam_write)(const element *line, void *tensor, lam_dtype dtype, int64_t start,
                        const int64_t *at, int count);

/* alpha or beta. A negative one wraps, for the unsigned elements. */
INLINE element element_of(double scalar)
{
    return ELEMENT_IS_FLOAT ? (element)scalar : (element)(int64_t)scalar;
}

/* Whether the `count` indices from `first` on are neighbours in memory. */
INLINE bool is_run(lam_offsets offsets, int first, int count)
{
    if (offsets.spacing != 1) return false;
    return first + count <= offsets.run || first % offsets.run + count <= offsets.run;
}

INLINE int64_t column_offset(const lam_packing *p, int j)
{
    return j + (unsigned)j / TILE_COLUMNS * (p->panel - TILE_COLUMNS);
}

/* The offsets of the vector at column j. Lanes past the end repeat the last column. */
INLINE void lane_offsets(int64_t lanes[VECTOR_WIDTH], const lam_packing *p, int j, int length)
{
    if (j + VECTOR_WIDTH <= length) {
        memcpy(lanes, p->inner.at + j, VECTOR_WIDTH * sizeof *lanes);
        return;
    }
    for (int lane = 0; lane < VECTOR_WIDTH; lane++)
        lanes[lane] = p->inner.at[lam_min(j + lane, length - 1)];
}

INLINE void gather(element *to, const element *from, const int64_t lanes[VECTOR_WIDTH])
{
    UNROLL
    for (int lane = 0; lane < VECTOR_WIDTH; lane++) to[lane] = from[lanes[lane]];
}

/* Reads only `count` elements, at most a vector's; the other lanes are 0. */
INLINE vector vector_load_first(const element *from, int count)
{
#if VECTOR_BYTES == 64
    return (vector)_mm512_maskz_loadu_ps((__mmask16)((1U << count * (ELEMENT_BYTES / 4)) - 1),
                                         from);
#elif VECTOR_BYTES == 32
    __m256i mask = _mm256_cmpgt_epi32(_mm256_set1_epi32(count * (ELEMENT_BYTES / 4)),
                                      _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    return (vector)_mm256_maskload_ps((const float *)from, mask);
#else
    vector v = {0};
    UNROLL
    for (int lane = 0; lane < VECTOR_WIDTH; lane++)
        if (lane < count) v[lane] = from[lane];
    return v;
#endif
}

INLINE void vector_store_first(element *to, vector v, int count)
{
#if VECTOR_BYTES == 64
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count * (ELEMENT_BYTES / 4)) - 1), (__m512)v);
#else
    UNROLL
    for (int lane = 0; lane < VECTOR_WIDTH; lane++)
        if (lane < count) to[lane] = v[lane];
#endif
}

#if ELEMENT_BYTES == 4
#define PARTS_SWAPPED(i, j) (i) + 1, (i), (i) + 3, (i) + 2
#define PARTS_OF_EACH(i, j) (i), (j) + 1, (i) + 2, (j) + 3
#else
#define PARTS_SWAPPED(i, j) (i) + 1, (i)
#define PARTS_OF_EACH(i, j) (i), (j) + 1
#endif

INLINE vector vector_swap_parts(vector v)
{
    return SHUFFLE(v, v, PARTS_SWAPPED);
}

/* The real parts of one vector with the imaginary parts of another. */
INLINE vector vector_join_parts(vector real, vector imaginary)
{
    return SHUFFLE(real, imaginary, PARTS_OF_EACH);
}

#endif
