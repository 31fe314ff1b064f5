/* The GPU's dialect for the lane algorithms (see lanes/matrix.h): a lane is a plain number, and
 * TEAM threads share a matrix.
 *
 * The generated source has defined lane, TEAM, THREADS, BLOCK_ROWS, BLOCK_COLS and IN_REGISTERS. */
#pragma once

#include "cuda/device/elementary.cuh"
#include "kernel_ir/opcodes.h"

typedef bool mask;

#define LANE_FN __device__ __forceinline__
#define LANE_LARGE_FN LANE_FN
#define LANE_MAP_FN LANE_FN
#define ROUTINES_ARE_LAPACK 0
#define LANE_NAN __int_as_float(0x7fc00000)
#define LANE_INFINITY __int_as_float(0x7f800000)
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

/* Registers can be indexed only by constants. Otherwise, unrolling would cost compile time alone.
 */
#if IN_REGISTERS
#define UNROLL_SIZES _Pragma("unroll")
#define UNROLL_SUM _Pragma("unroll")
#else
#define UNROLL_SIZES _Pragma("unroll 1")
#define UNROLL_SUM _Pragma("unroll 4")
#endif

/* Even a loop of one iteration would hide the sizes until too late to unroll, and so put a tile of
 * registers in local memory. */
#define FOR_ABREAST(t, count) if (constexpr int t = 0; true)

/* Neighbouring threads take entries that are neighbours in memory. */
#define FOR_ENTRIES_WHERE(i, j, m, condition)                                                      \
    UNROLL_SUM                                                                                     \
    for (unsigned e = team_rank(); e < (unsigned)((m).rows * (m).cols); e += TEAM)                 \
        if (const int down = (m).row_step < (m).col_step,                                          \
            length = max(down ? (m).rows : (m).cols, 1), i = down ? e % length : e / length,       \
            j = down ? e / length : e % length;                                                    \
            condition)
#define FOR_ENTRIES(i, j, m) FOR_ENTRIES_WHERE(i, j, m, true)
#define FOR_LOWER(i, j, m) FOR_ENTRIES_WHERE(i, j, m, j <= i)

/* A triangle is walked as a rectangle: each short row goes on into a long one. */
#if IN_REGISTERS
#define FOR_PART(i, j, m, part)                                                                    \
    UNROLL                                                                                         \
    for (int i = 0; i < (m).rows; i++) UNROLL                                                      \
    for (int j = 0; j < (m).cols; j++)                                                             \
        if ((part) == LAM_PART_ALL || ((part) == LAM_PART_LOWER ? j <= i : j >= i))
#else
#define FOR_PART(i, j, m, part) FOR_PART_BY (team_rank(), TEAM, i, j, m, part)
#endif
#define FOR_PART_BY(rank, threads, i, j, m, part)                                                  \
    _Pragma("unroll 2") for (unsigned e = rank; e < entries_in((m).rows, (m).cols, part);          \
                             e += threads) if (const auto [i, j] =                                 \
                                                   entry_at(e, (m).rows, (m).cols,                 \
                                                            (m).row_step < (m).col_step, part);    \
                                               true)

struct entry {
    int i, j;
};

LANE_FN unsigned entries_in(int rows, int cols, int part)
{
    return part == LAM_PART_ALL ? rows * cols : rows * (rows + 1) / 2;
}

LANE_FN entry entry_at(unsigned e, int rows, int cols, bool down, int part)
{
    const unsigned length = part != LAM_PART_ALL ? rows + 1 : max(down ? rows : cols, 1);
    int line = e / length, along = e % length;
    if (part != LAM_PART_ALL && along > line) along -= line + 1, line = rows - 1 - line;
    const bool flips = part == LAM_PART_ALL ? down : part == LAM_PART_UPPER;
    return flips ? entry{along, line} : entry{line, along};
}

constexpr bool SINGLE = sizeof(lane) == 4;
constexpr int LANES = 1, FRACTION_BITS = SINGLE ? 23 : 52, EXPONENT_BIAS = SINGLE ? 127 : 1023;

LANE_FN int bits_of(float x)
{
    return __float_as_int(x);
}

LANE_FN long long bits_of(double x)
{
    return __double_as_longlong(x);
}

typedef decltype(bits_of(lane())) lane_bits;

LANE_FN lane lane_from_bits(lane_bits bits)
{
    return SINGLE ? __int_as_float(bits) : (lane)__longlong_as_double(bits);
}

template <class T> LANE_FN lane lane_of(T x)
{
    return (lane)x;
}

LANE_FN lane lane_select(mask which, lane a, lane b)
{
    return which ? a : b;
}

LANE_FN lane lane_max(lane a, lane b)
{
    return lane_select(a > b, a, b);
}

LANE_FN lane lane_min(lane a, lane b)
{
    return lane_select(a < b, a, b);
}

LANE_FN int lane_index(lane x, int)
{
    return (int)x;
}

typedef lane element;
typedef long long integer;
#define OF_MATRIX(x, l) (x)
#define FOR_LANES(l) if (constexpr int l = 0; true)

/* In float32, the low half comes first. The two need not be aligned as a pair. */
LANE_FN integer integer_at(const lane *entry, int)
{
    if constexpr (SINGLE)
        return (integer)((unsigned long long)bits_of(entry[1]) << 32 | (unsigned)bits_of(entry[0]));
    else
        return bits_of(entry[0]);
}

LANE_FN void set_integer(lane *entry, int, integer x)
{
    entry[0] = lane_from_bits((lane_bits)x);
    if constexpr (SINGLE) entry[1] = lane_from_bits((lane_bits)(x >> 32));
}

/* In float64, the GPU's own instruction leaves a NaN its sign. */
LANE_FN lane lane_abs(lane x)
{
    return SINGLE ? fabs(x)
                  : (lane)__hiloint2double(__double2hiint(x) & 0x7fffffff, __double2loint(x));
}

LANE_FN lane lane_rounded_product(lane x, lane y)
{
    return SINGLE ? __fmul_rn(x, y) : (lane)__dmul_rn(x, y);
}

/* The float32 instruction is off by up to two bits, which rotations would add up. */
LANE_FN lane lane_rsqrt(lane x)
{
    const lane y = rsqrt(x);
    return SINGLE ? fma(lane(0.5) * y, fma(-x * y, y, lane(1)), y) : y;
}

#include "cuda/device/division.cuh"
#include "cuda/device/team.cuh"
