/* What an unrolled program needs on a CPU. A lane has one entry of each of WIDTH problems.
 * compiled.py defines that, real and its BYTES, and the PREFIX of glibc's vector functions. */
#include <immintrin.h>

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define INLINE static inline __attribute__((always_inline))
#define FOR(i, end) _Pragma("GCC unroll 64") for (int i = 0, count = (end); i < count; i++)

#if BYTES == 4
typedef int index;
#define FROM_GLIBC(name) JOIN(PREFIX, name##f)
#define OF_REALS(name) name##_ps
#else
typedef long index;
#define FROM_GLIBC(name) JOIN(PREFIX, name)
#define OF_REALS(name) name##_pd
#endif

enum { CHUNK = 16 / BYTES };
typedef real lane __attribute__((vector_size(WIDTH * BYTES)));
typedef index indices __attribute__((vector_size(WIDTH * BYTES)));

#define real(x) ((real)(x) - (lane){0})
#define sin FROM_GLIBC(sin)
#define cos FROM_GLIBC(cos)
#define exp FROM_GLIBC(exp)
#define log FROM_GLIBC(log)
__attribute__((const)) lane sin(lane), cos(lane), exp(lane), log(lane);

/* Chunk c of the lane is the 16 bytes at memory + c * step. */
#define CHUNK_AT(c) _mm_loadu_ps((const float *)(memory + (c)*step))
#define PUT_CHUNK(c, x) _mm_storeu_ps((float *)(memory + (c)*step), x)
#if WIDTH * BYTES == 64
#define sqrt OF_REALS(_mm512_sqrt)
INLINE lane load_chunks(const real *memory, int step)
{
    const __m512 half = _mm512_insertf32x4(_mm512_castps128_ps512(CHUNK_AT(0)), CHUNK_AT(1), 1);
    return (lane)_mm512_insertf32x4(_mm512_insertf32x4(half, CHUNK_AT(2), 2), CHUNK_AT(3), 3);
}

INLINE void store_chunks(real *memory, int step, lane x)
{
    PUT_CHUNK(0, _mm512_castps512_ps128((__m512)x));
    PUT_CHUNK(1, _mm512_extractf32x4_ps((__m512)x, 1));
    PUT_CHUNK(2, _mm512_extractf32x4_ps((__m512)x, 2));
    PUT_CHUNK(3, _mm512_extractf32x4_ps((__m512)x, 3));
}
#else
#define sqrt OF_REALS(_mm256_sqrt)
INLINE lane load_chunks(const real *memory, int step)
{
    return (lane)_mm256_set_m128(CHUNK_AT(1), CHUNK_AT(0));
}

INLINE void store_chunks(real *memory, int step, lane x)
{
    PUT_CHUNK(0, _mm256_castps256_ps128((__m256)x));
    PUT_CHUNK(1, _mm256_extractf128_ps((__m256)x, 1));
}
#endif

/* Interleaves the lower or the upper halves of each chunk. */
INLINE lane zip(lane a, lane b, int upper)
{
    indices from;
    FOR(l, WIDTH) from[l] = l / CHUNK * CHUNK + (l % CHUNK + upper * CHUNK) / 2 + l % 2 * WIDTH;
    return __builtin_shuffle(a, b, from);
}

INLINE void transpose_chunks(lane *v)
{
    FOR(round, CHUNK / 2)
    {
        lane zipped[CHUNK];
        FOR(i, CHUNK) zipped[i] = zip(v[i / 2], v[i / 2 + CHUNK / 2], i % 2);
        FOR(i, CHUNK) v[i] = zipped[i];
    }
}

/* The last chunk of a problem backs up over the one before. */
INLINE int start_of(int chunk, int size)
{
    return (chunk + 1) * CHUNK <= size ? chunk * CHUNK : size - CHUNK;
}

INLINE void load(lane *entries, const real *memory, int size)
{
    FOR(e, size < CHUNK ? size : 0)
    FOR(l, WIDTH) entries[e][l] = memory[l * size + e];
    FOR(chunk, size < CHUNK ? 0 : (size + CHUNK - 1) / CHUNK)
    {
        const int at = start_of(chunk, size);
        FOR(i, CHUNK) entries[at + i] = load_chunks(memory + i * size + at, CHUNK * size);
        transpose_chunks(entries + at);
    }
}

INLINE void store(const lane *entries, real *memory, int size)
{
    FOR(l, size < CHUNK ? WIDTH : 0)
    FOR(e, size) memory[l * size + e] = entries[e][l];
    FOR(chunk, size < CHUNK ? 0 : (size + CHUNK - 1) / CHUNK)
    {
        const int at = start_of(chunk, size);
        lane v[CHUNK];
        FOR(i, CHUNK) v[i] = entries[at + i];
        transpose_chunks(v);
        FOR(i, CHUNK) store_chunks(memory + i * size + at, CHUNK * size, v[i]);
    }
}
