/* The part of the CPU's dialect that is one instruction, on a processor that has it. */
#ifndef LAM_CPU_REGION_NATIVE_H
#define LAM_CPU_REGION_NATIVE_H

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
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
enum { HAS_FMA = 1 };
#else
enum { HAS_FMA = 0 };
#endif

/* a b + c. It is rounded once, if HAS_FMA. */
LANE_FN lane lane_fma(lane a, lane b, lane c)
{
#if defined(LAM_SCALAR_LANES)
    return HAS_FMA ? OF_LIBC(fma)(a, b, c) : a * b + c;
#elif defined(__FMA__)
    return NATIVE(fmadd)(a, b, c);
#elif defined(__aarch64__) && ELEMENT_BYTES == 4
    return vfmaq_f32(c, a, b);
#elif defined(__aarch64__)
    return vfmaq_f64(c, a, b);
#else
    return a * b + c;
#endif
}

/* The nearest whole number; of two, the even one. */
LANE_FN lane lane_rint(lane x)
{
#if defined(LANES_ARE_AVX512)
    return NATIVE(roundscale)(x, _MM_FROUND_TO_NEAREST_INT);
#elif defined(NATIVE) && VECTOR_BYTES == 32
    return NATIVE(round)(x, _MM_FROUND_TO_NEAREST_INT);
#else
    /* From this size on, every number is whole. */
    const lane whole = lane_of((double)((element_bits)1 << FRACTION_BITS)), size = lane_abs(x);
    const lane_bits sign = bits_of(x) ^ bits_of(size);
    return lane_select(size < whole, lane_from_bits(bits_of(size + whole - whole) | sign), x);
#endif
}

LANE_FN lane lane_floor(lane x)
{
#if defined(NATIVE) && VECTOR_BYTES > 16
    return NATIVE(floor)(x);
#else
    const lane nearest = lane_rint(x);
    return lane_select(nearest > x, nearest - lane_of(1), nearest);
#endif
}

#endif
