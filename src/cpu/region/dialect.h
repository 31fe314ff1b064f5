/* The CPU's dialect for the lane algorithms (see lanes/matrix.h): a vector with one matrix in each
 * lane, or under LAM_SCALAR_LANES a plain number. A team is one thread. */
#ifndef LAM_CPU_REGION_DIALECT_H
#define LAM_CPU_REGION_DIALECT_H

#include <float.h>
#include <math.h>
#include <stdbool.h>

#include "cpu/simd.h"

#if ELEMENT_BYTES == 4
typedef int32_t element_bits;
#define ELEMENT_SQRT sqrtf
#define ELEMENT_ABS fabsf
#define ELEMENT_SIN sinf
#define ELEMENT_COS cosf
#define ELEMENT_POW powf
enum { FRACTION_BITS = FLT_MANT_DIG - 1, EXPONENT_BIAS = FLT_MAX_EXP - 1, LOG_TERMS = 5 };
#else
typedef int64_t element_bits;
#define ELEMENT_SQRT sqrt
#define ELEMENT_ABS fabs
#define ELEMENT_SIN sin
#define ELEMENT_COS cos
#define ELEMENT_POW pow
enum { FRACTION_BITS = DBL_MANT_DIG - 1, EXPONENT_BIAS = DBL_MAX_EXP - 1, LOG_TERMS = 11 };
#endif

#define LANE_FN INLINE
#define LANE_LARGE_FN static __attribute__((noinline, unused))
#define LANE_NAN NAN
#define LANE_INFINITY INFINITY
#define UNROLL_SIZES
#define UNROLL_SUM
#define NO_UNROLL
#define ROUTINES_ARE_LAPACK 1
#define DIALECT_HAS_EXP 0

/* In bytes and in 64 bits, an entry's address is a row's plus a column's, which costs nothing. In
 * lanes, it would be widened and scaled anew for each entry of a block. */
#define LANE_BYTES ((int64_t)sizeof(lane))
#define AT(matrix, i, j)                                                                           \
    (*(lane *)((char *)(matrix).data + (i) * ((matrix).row_step * LANE_BYTES) +                    \
               (j) * ((matrix).col_step * LANE_BYTES)))

enum { TEAM = 1, TEAM_SUM_COST = 0, IN_REGISTERS = 0 };
/* NOLINTBEGIN(bugprone-macro-parentheses): they declare their indices. */
#ifdef LAM_SCALAR_LANES
/* One matrix may be far larger than the caches, so these walk it in the order of memory. */
#define FOR_LINES(i, j, m, lower)                                                                  \
    for (int down = (m).row_step < (m).col_step, line = 0; line < (down ? (m).cols : (m).rows);    \
         line++)                                                                                   \
        for (int i = down && !(lower) ? 0 : line, j = down ? line : 0;                             \
             down ? i < (m).rows : j < ((lower) ? line + 1 : (m).cols); i += down, j += !down)
#define FOR_ENTRIES(i, j, m) FOR_LINES (i, j, m, false)
#define FOR_LOWER(i, j, m) FOR_LINES (i, j, m, true)
#else
#define FOR_ENTRIES(i, j, m)                                                                       \
    for (int i = 0; i < (m).rows; i++)                                                             \
        for (int j = 0; j < (m).cols; j++)
#define FOR_LOWER(i, j, m)                                                                         \
    for (int i = 0; i < (m).rows; i++)                                                             \
        for (int j = 0; j <= i; j++)
#endif
#define FOR_PART(i, j, m, part)                                                                    \
    for (int i = 0; i < (m).rows; i++)                                                             \
        for (int j = (part) == LAM_PART_UPPER ? i : 0;                                             \
             j < ((part) == LAM_PART_LOWER ? i + 1 : (m).cols); j++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* A block, one column of its left factor and one entry of its right fill the registers. */
#ifdef LAM_COLUMN_BLOCKS
enum { BLOCK_ROWS = 8, BLOCK_COLS = 1 };
#else
enum { BLOCK_ROWS = VECTOR_REGISTERS == 16 ? 3 : 4, BLOCK_COLS = 4 };
#endif

#ifdef LAM_SCALAR_LANES

enum { LANES = 1 };
typedef element lane;
typedef element_bits mask;

LANE_FN lane lane_select(mask which, lane a, lane b)
{
    return which ? a : b;
}

LANE_FN bool any(mask which)
{
    return which;
}

LANE_FN lane lane_sqrt(lane x)
{
    return ELEMENT_SQRT(x);
}

#else

enum { LANES = VECTOR_WIDTH };
typedef element lane __attribute__((vector_size(VECTOR_BYTES)));
typedef element_bits mask __attribute__((vector_size(VECTOR_BYTES)));

LANE_FN lane lane_select(mask which, lane a, lane b)
{
    return (lane)((which & (mask)a) | (~which & (mask)b));
}

LANE_FN bool any(mask which)
{
#if VECTOR_BYTES == 64
    return _mm512_test_epi32_mask((__m512i)which, (__m512i)which) != 0;
#elif VECTOR_BYTES == 32
    return _mm256_movemask_ps((__m256)which) != 0;
#else
    typedef uint64_t halves __attribute__((vector_size(16)));
    return (((halves)which)[0] | ((halves)which)[1]) != 0;
#endif
}

/* Compilers do not reliably vectorise the loop. */
LANE_FN lane lane_sqrt(lane x)
{
#if VECTOR_BYTES == 64
    return ELEMENT_BYTES == 4 ? (lane)_mm512_sqrt_ps((__m512)x) : (lane)_mm512_sqrt_pd((__m512d)x);
#elif VECTOR_BYTES == 32
    return ELEMENT_BYTES == 4 ? (lane)_mm256_sqrt_ps((__m256)x) : (lane)_mm256_sqrt_pd((__m256d)x);
#elif defined(__x86_64__)
    return ELEMENT_BYTES == 4 ? (lane)_mm_sqrt_ps((__m128)x) : (lane)_mm_sqrt_pd((__m128d)x);
#elif defined(__aarch64__)
    return ELEMENT_BYTES == 4 ? (lane)vsqrtq_f32((float32x4_t)x) : (lane)vsqrtq_f64((float64x2_t)x);
#else
    for (int l = 0; l < LANES; l++) x[l] = ELEMENT_SQRT(x[l]);
    return x;
#endif
}

#endif

typedef mask lane_bits;

/* A lane taken apart. */
typedef union lane_parts {
    lane whole;
    lane_bits bits;
    element of_matrix[LANES];
} lane_parts;

LANE_FN __attribute__((const)) lane lane_of(double x)
{
    return (element)x - (lane){0};
}

LANE_FN lane_bits bits_of(lane x)
{
    return (lane_parts){x}.bits;
}

LANE_FN lane lane_from_bits(lane_bits bits)
{
    return (lane_parts){.bits = bits}.whole;
}

LANE_FN int lane_index(lane x, int l)
{
    return (int)(lane_parts){x}.of_matrix[l];
}

/* The next link of a chain is chosen at run time, so there is nothing to fuse with. */
LANE_FN lane lane_rounded_product(lane x, lane y)
{
    return x * y;
}

LANE_FN lane lane_abs(lane x)
{
#ifdef LAM_SCALAR_LANES
    return ELEMENT_ABS(x);
#else
    return lane_from_bits(bits_of(x) & ~bits_of(lane_of(-0.0)));
#endif
}

LANE_FN lane lane_rsqrt(lane x)
{
    return lane_of(1) / lane_sqrt(x);
}

/* With x = m 2^e and m within a factor of sqrt(2) of 1, log x = e log 2 + 2 atanh((m-1)/(m+1)). */
LANE_FN lane lane_log(lane x)
{
    const element_bits unit = (element_bits)1 << FRACTION_BITS;
    const lane_parts low = {lane_of(M_SQRT1_2)}, whole_numbers = {lane_of(1.5 * (double)unit)};

    mask subnormal = x < lane_of(ELEMENT_BYTES == 4 ? FLT_MIN : DBL_MIN);
    lane_parts m = {lane_select(subnormal, x * lane_of((double)unit), x)};
    m.whole = lane_select(x > lane_of(0), m.whole, lane_of(1));
    mask exponent = (m.bits - low.bits) >> FRACTION_BITS;
    m.bits -= exponent * unit;
    lane e = (lane_parts){.bits = whole_numbers.bits + exponent}.whole - whole_numbers.whole;
    e -= lane_select(subnormal, lane_of(FRACTION_BITS), lane_of(0));

    lane s = (m.whole - lane_of(1)) / (m.whole + lane_of(1)), series = lane_of(0);
    UNROLL
    for (int term = LOG_TERMS - 1; term > 0; term--)
        series = (series + lane_of(2.0 / (2 * term + 1))) * (s * s);
    lane result = e * lane_of(M_LN2) + (s * series + (s + s));

    /* Zero gives -Inf, a negative number NaN, and NaN and Inf themselves. */
    lane special = lane_select(x == lane_of(0), lane_of(-INFINITY),
                               lane_select(x < lane_of(0), lane_of(NAN), x));
    return lane_select((x > lane_of(0)) & (x < lane_of(INFINITY)), result, special);
}

/* These three are the C library's, a matrix at a time. */
LANE_LARGE_FN lane lane_sin(lane x)
{
    lane_parts parts = {x};
    for (int l = 0; l < LANES; l++) parts.of_matrix[l] = ELEMENT_SIN(parts.of_matrix[l]);
    return parts.whole;
}

LANE_LARGE_FN lane lane_cos(lane x)
{
    lane_parts parts = {x};
    for (int l = 0; l < LANES; l++) parts.of_matrix[l] = ELEMENT_COS(parts.of_matrix[l]);
    return parts.whole;
}

LANE_LARGE_FN lane lane_pow(lane x, lane y)
{
    lane_parts parts = {x};
    for (int l = 0; l < LANES; l++)
        parts.of_matrix[l] = ELEMENT_POW(parts.of_matrix[l], (lane_parts){y}.of_matrix[l]);
    return parts.whole;
}

LANE_FN int team_rank(void)
{
    return 0;
}

LANE_FN void team_sync(void)
{
}

LANE_FN lane team_sum(lane x)
{
    return x;
}

LANE_FN lane team_min(lane x)
{
    return x;
}

LANE_FN lane team_largest_magnitude(lane x)
{
    return x;
}

LANE_FN void team_argmax(lane *key, lane *index)
{
    (void)key, (void)index;
}

#endif
