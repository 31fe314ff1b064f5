/* Runs the GPU's scatter on the host, one item at a time and in two orders, against plain loops. */
#include <math.h>

#include "check.h"
#include "cuda/codegen/codegen.h"

/* ---- What the device code is given ---- */

#define DEVICE static inline
typedef long long int64;
typedef unsigned long long uint64;
typedef uint32_t uint32;
typedef uint16_t uint16;
typedef uint8_t uint8;

typedef union word {
    int64 bits;
    double real;
} word;

/* NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names. */
#define __double_as_longlong(x) ((word){.real = (x)}.bits)
#define __longlong_as_double(x) ((word){.bits = (x)}.real)
/* NOLINTEND(bugprone-reserved-identifier) */
#define atomicAdd(to, x) (*(to) += (x))
#define atomicOr(to, x) (*(to) |= (x))
#define atomicMax(to, x) (*(to) = *(to) > (x) ? *(to) : (x))

static uint64 atomicMin(uint64 *to, uint64 x)
{
    const uint64 old = *to;
    *to = old < x ? old : x;
    return old;
}

#include "cuda/device/scatter.cuh"

/* ---- The cases ---- */

static uint64 random_bits(void)
{
    static uint64 state = 1;
    return lam_hash_step(0, state = state * 6364136223846793005U + 1442695040888963407U);
}

static int64 random_below(int64 end)
{
    return (int64)(random_bits() % (uint64)end);
}

static long double get(lam_dtype dtype, const void *data, int64 at)
{
    switch (dtype) {
    case LAM_FLOAT32: return ((const float *)data)[at];
    case LAM_FLOAT64: return ((const double *)data)[at];
    case LAM_INT64: return ((const int64 *)data)[at];
    case LAM_UINT64: return ((const uint64 *)data)[at];
    case LAM_INT16: return ((const int16_t *)data)[at];
    default: return ((const uint8_t *)data)[at];
    }
}

/* Reals have scales that differ from entry to entry, and some are not finite. */
static void *random_entries(const lam_gather *gather, lam_dtype dtype, int64 count)
{
    static const double specials[] = {INFINITY, -INFINITY, NAN, 0};
    const int size = lam_facts(dtype)->size, range = gather->from == LAM_FLOAT32 ? 50 : 520;
    char *data = calloc(count, size);
    for (int64 at = 0; data && at < count; at++) {
        const uint64 bits = gather->update == LAM_UPDATE_ADD ? random_bits() >> 24 : random_bits();
        const int scale = (int)((1 - at % gather->rows.width) * range + random_below(30) - 60);
        const double real = random_below(3 * gather->rows.count) < 1
                                ? specials[random_below(4)]
                                : ldexp((double)(int64)random_bits(), scale - range);
        if (dtype == LAM_FLOAT32)
            ((float *)data)[at] = (float)real;
        else
            memcpy(data + at * size, dtype == LAM_FLOAT64 ? (const void *)&real : &bits, size);
    }
    return data;
}

/* Gives the first failure. */
static uint64 run(const lam_gather *gather, const void *values, const int64 *indices, void *table,
                  bool backward)
{
    int64_t items[LAM_SCATTER_PHASES];
    int alarm = 0;
    uint64 failure[] = {~0ULL, (uintptr_t)&alarm};
    lam_gather_job job = lam_shape_scatter(gather, items);
    job.from = values, job.indices = indices, job.to = table, job.first_failure = failure;
    job.words = malloc(items[LAM_SCATTER_CLEAR] * sizeof *job.words);
    if (!job.words) return 0;
    memset(job.words, 0x5a, items[LAM_SCATTER_CLEAR] * sizeof *job.words);
    for (job.phase = 0; job.phase < LAM_SCATTER_PHASES; job.phase++)
        for (int64 i = 0; i < items[job.phase]; i++)
            scatter_item(&job, backward ? items[job.phase] - 1 - i : i);
    free(job.words);
    return alarm ? failure[0] : ~0ULL;
}

static long double updated(lam_update update, long double old, long double x)
{
    if (update == LAM_UPDATE_SET) return x;
    if (update == LAM_UPDATE_ADD) return old + x;
    return isnan(x) || (update == LAM_UPDATE_MAX ? x > old : x < old) ? x : old;
}

/* Whether each entry is what its values make of it, to a rounding or two of a sum's terms. */
static bool is_right(const lam_gather *gather, const void *values, const int64 *indices,
                     const void *before, const void *after)
{
    const lam_rows *r = &gather->rows;
    const bool rounds = gather->update == LAM_UPDATE_ADD && !lam_is_exact(gather->from);
    const double epsilon = !rounds ? 0 : gather->from == LAM_FLOAT32 ? 1e-7 : 1e-15;
    for (int64 entry = 0; entry < lam_table_rows(r) * r->width; entry++) {
        const int64 i = entry % r->width, beside = entry / r->width % r->abreast;
        const int64 line = entry / r->width / r->abreast, outer = line / r->extent;
        long double want = gather->keeps_table ? get(gather->to, before, entry) : 0;
        long double size = fabsl(want);
        for (int64 k = 0; k < r->count; k++) {
            const int64 index = indices[(outer % r->matched * r->count + k) * r->abreast + beside];
            if (index != line % r->extent && index != line % r->extent - r->extent) continue;
            const long double x =
                get(gather->from, values,
                    ((outer * r->count + k) * r->abreast + beside) * r->width + i);
            want = updated(gather->update, want, x);
            size += fabsl(x);
        }
        const long double got = get(gather->to, after, entry);
        const bool is_close =
            isfinite(want) && fabsl(got - want) <= epsilon * size + ldexpl(epsilon, -1022);
        if (!(got == want || is_close || (isnan(got) && isnan(want)))) return false;
    }
    return true;
}

static void test_scatter(const lam_gather *gather)
{
    const lam_rows *rows = &gather->rows;
    const int64 entries = lam_table_rows(rows) * rows->width, n_indices = lam_index_count(rows);
    const size_t bytes = entries * lam_facts(gather->to)->size;
    void *values = random_entries(gather, gather->from, lam_value_rows(rows) * rows->width);
    void *before = random_entries(gather, gather->to, entries);
    void *tables[] = {malloc(bytes), malloc(bytes)};
    int64 *indices = calloc(n_indices, sizeof *indices);
    if (values && before && tables[0] && tables[1] && indices) {
        for (int64 i = 0; i < n_indices; i++)
            indices[i] = random_below(2 * rows->extent) - rows->extent;
        const int64 stray = random_below(n_indices);
        indices[stray] = stray % 2 ? rows->extent : -rows->extent - 1;
        for (int order = 0; order < 2; order++)
            CHECK(run(gather, values, indices, memcpy(tables[order], before, bytes), order) ==
                  (uint64)stray * LAM_FAILURE_CAUSES);
        CHECK(memcmp(tables[0], tables[1], bytes) == 0);
        CHECK(is_right(gather, values, indices, before, tables[0]));
    }
    free(values), free(before), free(tables[0]), free(tables[1]), free(indices);
}

int main(void)
{
    /* Tables that are tiny, about as long as the values, and far longer. */
    static const lam_rows shapes[] = {
        {1, 1, 3000, 1, 1, 1, 8}, {1, 7, 5000, 1, 3, 1, 8}, {4, 5, 90, 2, 2, 2, 8},
        {2, 60, 60, 1, 3, 1, 8},  {3, 50, 40, 3, 1, 3, 8},  {1, 900, 30, 1, 2, 1, 8},
        {1, 3, 40, 1, 7, 1, 8},   {2, 9, 5, 1, 21, 1, 8},
    };
    static const lam_dtype dtypes[] = {LAM_FLOAT32, LAM_FLOAT64, LAM_INT64, LAM_UINT64};
    for (const lam_rows *rows = shapes; rows < shapes + LAM_COUNT(shapes); rows++) {
        for (const lam_dtype *dtype = dtypes; dtype < dtypes + LAM_COUNT(dtypes); dtype++) {
            for (lam_update update = LAM_UPDATE_SET; update <= LAM_UPDATE_MAX; update++)
                test_scatter(&(lam_gather){*rows, *dtype, *dtype, update, .keeps_table = true});
            test_scatter(&(lam_gather){*rows, *dtype, *dtype, .update = LAM_UPDATE_ADD});
        }
        test_scatter(&(lam_gather){*rows, LAM_FLOAT32, LAM_FLOAT64, .update = LAM_UPDATE_ADD});
        test_scatter(&(lam_gather){*rows, LAM_INT16, LAM_INT16, .keeps_table = true});
        test_scatter(&(lam_gather){*rows, LAM_UINT8, LAM_UINT8, .keeps_table = true});
    }
    return finish_checks();
}
