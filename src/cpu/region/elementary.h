/* The elementary functions of the CPU's dialect, which includes this. */
#ifndef LAM_CPU_REGION_ELEMENTARY_H
#define LAM_CPU_REGION_ELEMENTARY_H

/* NATIVE(min) is _mm256_min_ps, say. It is for what compilers do not find by themselves. */
#if ELEMENT_BYTES == 4
#define OF_LIBC(name) name##f
#define OF_X86(prefix, name) prefix##_##name##_ps
#else
#define OF_LIBC(name) name
#define OF_X86(prefix, name) prefix##_##name##_pd
#endif

#if defined(LAM_SCALAR_LANES) || !defined(__x86_64__)
#elif VECTOR_BYTES == 64
#define NATIVE(name) OF_X86(_mm512, name)
#define LANES_ARE_AVX512
#elif VECTOR_BYTES == 32
#define NATIVE(name) OF_X86(_mm256, name)
#else
#define NATIVE(name) OF_X86(_mm, name)
#endif

LANE_FN lane lane_max(lane a, lane b)
{
#ifdef NATIVE
    return NATIVE(max)(a, b);
#else
    return lane_select(a > b, a, b);
#endif
}

LANE_FN lane lane_min(lane a, lane b)
{
#ifdef NATIVE
    return NATIVE(min)(a, b);
#else
    return lane_select(a < b, a, b);
#endif
}

LANE_FN lane lane_sqrt(lane x)
{
#if defined(NATIVE)
    return NATIVE(sqrt)(x);
#elif defined(__aarch64__) && !defined(LAM_SCALAR_LANES)
    return ELEMENT_BYTES == 4 ? (lane)vsqrtq_f32((float32x4_t)x) : (lane)vsqrtq_f64((float64x2_t)x);
#else
    lane_parts parts = {x};
    for (int l = 0; l < LANES; l++) parts.of_matrix[l] = OF_LIBC(sqrt)(parts.of_matrix[l]);
    return parts.whole;
#endif
}

LANE_FN lane lane_rsqrt(lane x)
{
#ifdef LANES_ARE_AVX512
    /* An estimate y of 14 bits, times the series of (1 - e)^(-1/2), where e = 1 - x y^2. That takes
     * half as long as a root and a division. */
    const lane y = NATIVE(rsqrt14)(x), e = lane_of(1) - x * y * y;
    const lane start = lane_of(1.0 / 2) + lane_of(3.0 / 8) * e;
    if (ELEMENT_BYTES == 4) return y + y * e * start;
    const lane rest = lane_of(5.0 / 16) + lane_of(35.0 / 128) * e;
    return y + y * e * (start + e * e * rest);
#else
    return lane_of(1) / lane_sqrt(x);
#endif
}

/* Adding this to a small whole number leaves that in the low bits of the sum. */
#define WHOLE_IN_BITS (1.5 * (double)((element_bits)1 << FRACTION_BITS))

/* x 2^k, for a whole k of which half is the exponent of a normal number. */
LANE_FN lane lane_ldexp(lane x, lane k)
{
#ifdef LANES_ARE_AVX512
    return NATIVE(scalef)(x, k);
#else
    const unsigned_bits both =
        (unsigned_bits)bits_of(k + lane_of(WHOLE_IN_BITS + 2 * EXPONENT_BIAS));
    const unsigned_bits half = both >> 1;
    return x * lane_from_bits((lane_bits)(half << FRACTION_BITS)) *
           lane_from_bits((lane_bits)((both - half) << FRACTION_BITS));
#endif
}

/* A number as m 2^exponent, with m within a factor of sqrt(2) of 1. */
typedef struct reduced_number {
    lane m;
    lane_bits exponent;
} reduced_number;

/* Of a positive, normal x. */
LANE_FN reduced_number reduced_of(lane x)
{
    const unsigned_bits bits = (unsigned_bits)bits_of(x);
    const unsigned_bits above = bits - (unsigned_bits)bits_of(lane_of(M_SQRT1_2));
    const lane_bits exponent = (lane_bits)above >> FRACTION_BITS;
    const unsigned_bits m = bits - ((unsigned_bits)exponent << FRACTION_BITS);
    return (reduced_number){lane_from_bits((lane_bits)m), exponent};
}

/* log(m 2^e) = e log 2 + 2 atanh((m - 1) / (m + 1)) */
LANE_FN lane log_of_reduced(reduced_number x)
{
    enum { TERMS = ELEMENT_BYTES == 4 ? 5 : 11 };
    const lane whole = lane_of(WHOLE_IN_BITS);
    const lane e = lane_from_bits(bits_of(whole) + x.exponent) - whole;
    lane s = (x.m - lane_of(1)) / (x.m + lane_of(1)), series = lane_of(2.0 / (2 * TERMS - 1));
    UNROLL
    for (int term = TERMS - 2; term > 0; term--)
        series = series * (s * s) + lane_of(2.0 / (2 * term + 1));
    return e * lane_of(M_LN2) + (s * (s * s) * series + (s + s));
}

LANE_FN lane lane_log(lane x)
{
    const mask subnormal = x < lane_of(ELEMENT_BYTES == 4 ? FLT_MIN : DBL_MIN);
    const lane unit = lane_of((double)((element_bits)1 << FRACTION_BITS));
    reduced_number reduced = reduced_of(lane_select(subnormal, x * unit, x));
    reduced.exponent -= (subnormal & 1) * FRACTION_BITS;

    /* Zero gives -Inf, a negative number NaN, and NaN and Inf themselves. */
    const lane special = lane_select(x == lane_of(0), lane_of(-INFINITY),
                                     lane_select(x < lane_of(0), lane_of(NAN), x));
    return lane_select((x > lane_of(0)) & (x < lane_of(INFINITY)), log_of_reduced(reduced),
                       special);
}

/* These three are the C library's, a matrix at a time. */
LANE_LARGE_FN lane lane_sin(lane x)
{
    lane_parts parts = {x};
    for (int l = 0; l < LANES; l++) parts.of_matrix[l] = OF_LIBC(sin)(parts.of_matrix[l]);
    return parts.whole;
}

LANE_LARGE_FN lane lane_cos(lane x)
{
    lane_parts parts = {x};
    for (int l = 0; l < LANES; l++) parts.of_matrix[l] = OF_LIBC(cos)(parts.of_matrix[l]);
    return parts.whole;
}

LANE_LARGE_FN lane lane_pow(lane x, lane y)
{
    lane_parts parts = {x};
    for (int l = 0; l < LANES; l++)
        parts.of_matrix[l] = OF_LIBC(pow)(parts.of_matrix[l], (lane_parts){y}.of_matrix[l]);
    return parts.whole;
}

#endif
