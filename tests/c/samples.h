/* Seeded tensors of any dtype and layout, each against pages that fault. */
#ifndef LAMINA_TESTS_SAMPLES_H
#define LAMINA_TESTS_SAMPLES_H

#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define ONE_OF(array) (array)[below(COUNT(array))]

static uint64_t random_state;

/* From 0 to n - 1, by SplitMix64. */
static inline int below(int n)
{
    uint64_t z = random_state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return (int)((z ^ z >> 31) % (uint64_t)n);
}

/* From -1 to 1, and exact in float32. */
static inline double uniform(void)
{
    return (below(1 << 16) + 0.5) / (1 << 15) - 1;
}

typedef struct sample {
    lam_tensor tensor;
    char *mapping;
    size_t mapped;
} sample;

/* Shuffles the axes, and reverses or spreads some. Gives the elements that the tensor spans. */
static inline int64_t scramble(lam_tensor *t, int64_t *first)
{
    int order[LAM_MAX_RANK] = {0};
    const bool is_plain = below(3) == 0;
    for (int i = 0; i < t->rank; i++) {
        const int j = is_plain || below(2) ? i : below(i + 1);
        order[i] = order[j];
        order[j] = i;
    }
    int64_t span = 1;
    *first = 0;
    for (int i = t->rank - 1; i >= 0; i--) {
        const int axis = order[i], kind = is_plain ? 0 : below(8);
        const int64_t step = kind == 1 ? 2 * span : kind == 2 ? span + 1 : span;
        t->strides[axis] = kind == 3 ? -step : step;
        if (kind == 3) *first += (t->shape[axis] - 1) * step;
        span += (t->shape[axis] - 1) * step;
    }
    return span;
}

/* Its last byte, or else its first, is next to a page that faults. No extent may be 0. */
static inline sample sample_of(lam_dtype dtype, int rank, const int64_t *shape)
{
    sample s = {.tensor = lam_tensor_of(NULL, dtype, rank, shape)};
    int64_t first;
    const size_t size = lam_dtype_size(dtype), bytes = scramble(&s.tensor, &first) * size;
    const size_t page = sysconf(_SC_PAGESIZE), usable = (bytes + page - 1) / page * page;
    s.mapped = usable + 2 * page;
    s.mapping = mmap(NULL, s.mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (s.mapping == MAP_FAILED || mprotect(s.mapping + page, usable, PROT_READ | PROT_WRITE))
        abort();
    s.tensor.data = s.mapping + page + (below(4) ? usable - bytes : 0) + first * size;
    return s;
}

#define SAMPLE(dtype, ...)                                                                         \
    sample_of(dtype, COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

static inline void free_samples(int count, const sample *samples)
{
    for (int i = 0; i < count; i++) munmap(samples[i].mapping, samples[i].mapped);
}

static inline int64_t elements_of(const lam_tensor *t)
{
    int64_t count = 1;
    for (int axis = 0; axis < t->rank; axis++) count *= t->shape[axis];
    return count;
}

/* Of the nth element in row-major order. */
static inline int64_t offset_of(const lam_tensor *t, int64_t nth)
{
    int64_t offset = 0;
    for (int axis = t->rank - 1; axis >= 0; nth /= t->shape[axis--])
        offset += nth % t->shape[axis] * t->strides[axis];
    return offset;
}

/* The two halves differ only in their bits of fraction. These take zeros and normal numbers. */
static inline double widen_half(uint16_t bits, int fraction_bits)
{
    const int bias = (1 << (14 - fraction_bits)) - 1, exponent = (bits & 0x7fff) >> fraction_bits;
    const int significand = bits % (1 << fraction_bits) + (exponent ? 1 << fraction_bits : 0);
    return ldexp(bits >> 15 ? -significand : significand, exponent - bias - fraction_bits);
}

static inline uint16_t narrow_to_half(double value, int fraction_bits)
{
    if (value == 0) return 0;
    const int bias = (1 << (14 - fraction_bits)) - 1, exponent = ilogb(value);
    const long significand = lrint(ldexp(fabs(value), fraction_bits - exponent));
    return (uint16_t)((value < 0 ? 0x8000 : 0) + ((exponent + bias - 1) << fraction_bits) +
                      significand);
}

static inline double complex read_at(const lam_tensor *t, int64_t offset)
{
    switch (t->dtype) {
    case LAM_INT8: return ((int8_t *)t->data)[offset];
    case LAM_INT16: return ((int16_t *)t->data)[offset];
    case LAM_INT32: return ((int32_t *)t->data)[offset];
    case LAM_INT64: return (double)((int64_t *)t->data)[offset];
    case LAM_FLOAT16: return widen_half(((uint16_t *)t->data)[offset], 10);
    case LAM_BFLOAT16: return widen_half(((uint16_t *)t->data)[offset], 7);
    case LAM_FLOAT32: return ((float *)t->data)[offset];
    case LAM_FLOAT64: return ((double *)t->data)[offset];
    case LAM_COMPLEX64: return ((float complex *)t->data)[offset];
    case LAM_COMPLEX128: return ((double complex *)t->data)[offset];
    default: abort();
    }
}

/* Wraps or rounds the value as the dtype does. */
static inline void write_at(const lam_tensor *t, int64_t offset, double complex value)
{
    const double real = creal(value);
    switch (t->dtype) {
    case LAM_INT8: ((int8_t *)t->data)[offset] = (int8_t)(int64_t)real; break;
    case LAM_INT16: ((int16_t *)t->data)[offset] = (int16_t)(int64_t)real; break;
    case LAM_INT32: ((int32_t *)t->data)[offset] = (int32_t)real; break;
    case LAM_INT64: ((int64_t *)t->data)[offset] = (int64_t)real; break;
    case LAM_FLOAT16: ((uint16_t *)t->data)[offset] = narrow_to_half(real, 10); break;
    case LAM_BFLOAT16: ((uint16_t *)t->data)[offset] = narrow_to_half(real, 7); break;
    case LAM_FLOAT32: ((float *)t->data)[offset] = (float)real; break;
    case LAM_FLOAT64: ((double *)t->data)[offset] = real; break;
    case LAM_COMPLEX64: ((float complex *)t->data)[offset] = (float complex)value; break;
    case LAM_COMPLEX128: ((double complex *)t->data)[offset] = value; break;
    default: abort();
    }
}

static inline double nth_of(const sample *s, int64_t nth)
{
    return creal(read_at(&s->tensor, offset_of(&s->tensor, nth)));
}

static inline void set_nth(const sample *s, int64_t nth, double complex value)
{
    write_at(&s->tensor, offset_of(&s->tensor, nth), value);
}

/* Runs `count` seeded cases on each instruction set that the processor has, and on the BLAS if
 * there is one. */
static inline int run_cases(int count, bool (*holds)(lam_context *ctx))
{
    static const char *const choices[][2] = {{"isa", "portable"},
                                             {"isa", "neon"},
                                             {"isa", "avx2"},
                                             {"isa", "avx512"},
                                             {"engine", "blas"}};
    count = count * percent_of_cases() / 100;
    for (int c = 0; c < COUNT(choices); c++) {
        lam_context *ctx;
        if (!CHECK(lam_context_create(NULL, &ctx) == LAM_OK)) break;
        lam_set_option(ctx, "engine", "own");
        if (lam_set_option(ctx, choices[c][0], choices[c][1]) == LAM_OK) {
            printf("%s %s\n", choices[c][0], choices[c][1]);
            for (int seed = 0; seed < count; seed++) {
                random_state = (uint64_t)seed << 32 | c;
                lam_set_threads(ctx, seed % 2 ? 3 : 1);
                if (!CHECK(holds(ctx))) fprintf(stderr, "seed %d: %s\n", seed, lam_last_error(ctx));
            }
        }
        lam_context_destroy(ctx);
    }
    return finish_checks();
}

#endif
