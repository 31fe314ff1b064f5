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
typedef uint32_t unsigned_element_bits;
#define ELEMENT_ABS fabsf
enum { FRACTION_BITS = FLT_MANT_DIG - 1, EXPONENT_BIAS = FLT_MAX_EXP - 1 };
#else
typedef int64_t element_bits;
typedef uint64_t unsigned_element_bits;
#define ELEMENT_ABS fabs
enum { FRACTION_BITS = DBL_MANT_DIG - 1, EXPONENT_BIAS = DBL_MAX_EXP - 1 };
#endif

#define LANE_FN INLINE
#define LANE_LARGE_FN static __attribute__((noinline, unused))
#define LANE_MAP_FN static inline
#define LANE_NAN NAN
#define LANE_INFINITY INFINITY
#define UNROLL_SIZES
#define UNROLL_SUM
#define NO_UNROLL
#define ROUTINES_ARE_LAPACK 1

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
#ifdef LANE_COMPLEX
enum { BLOCK_ROWS = 2, BLOCK_COLS = VECTOR_REGISTERS == 16 ? 2 : 4 };
#else
enum { BLOCK_ROWS = VECTOR_REGISTERS == 16 ? 3 : 4, BLOCK_COLS = 4 };
#endif

#ifdef LAM_SCALAR_LANES

enum { LANES = 1 };
typedef element lane;
typedef element_bits mask;
typedef unsigned_element_bits unsigned_bits;
#define OF_MATRIX(x, l) (*((void)(l), &(x)))

LANE_FN lane lane_select(mask which, lane a, lane b)
{
    return which ? a : b;
}

LANE_FN bool any(mask which)
{
    return which;
}

#else

enum { LANES = VECTOR_WIDTH };
typedef element lane __attribute__((vector_size(VECTOR_BYTES)));
typedef element_bits mask __attribute__((vector_size(VECTOR_BYTES)));
typedef unsigned_element_bits unsigned_bits __attribute__((vector_size(VECTOR_BYTES)));
#define OF_MATRIX(x, l) ((x)[l])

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

#endif

typedef mask lane_bits;

/* A lane taken apart. */
typedef union lane_parts {
    lane whole;
    lane_bits bits;
    element of_matrix[LANES];
    element_bits bits_of_matrix[LANES];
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

/* A tile's integers lie side by side, in one lane or two. */
typedef long long integer;
typedef integer integer_in_tile __attribute__((may_alias, aligned(ELEMENT_BYTES)));

LANE_FN integer integer_at(const lane *entry, int l)
{
    return ((const integer_in_tile *)entry)[l];
}

LANE_FN void set_integer(lane *entry, int l, integer x)
{
    ((integer_in_tile *)entry)[l] = x;
}

/* The compiler makes vectors of it, if it has not first unrolled it. */
#ifdef __clang__
#define VECTORIZE _Pragma("clang loop unroll(disable)")
#else
#define VECTORIZE _Pragma("GCC ivdep") _Pragma("GCC unroll 1")
#endif
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its index. */
#define FOR_LANES(l)                                                                               \
    VECTORIZE                                                                                      \
    for (int l = 0; l < LANES; l++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The next link of a chain is chosen at run time, so there is nothing to fuse with. */
LANE_FN lane lane_rounded_product(lane x, lane y)
{
    return x * y;
}

LANE_FN lane lane_divide(lane a, lane b)
{
    return a / b;
}

LANE_FN lane lane_abs(lane x)
{
#ifdef LAM_SCALAR_LANES
    return ELEMENT_ABS(x);
#else
    return lane_from_bits(bits_of(x) & ~bits_of(lane_of(-0.0)));
#endif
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

#include "cpu/region/native.h"

/* After those. */
#include "cpu/region/elementary.h"

#endif
