/* Updates rows of a table by index. Each thread owns some of the table's rows, and reads all the
 * indices that may name them. So a row takes its values in order, however many threads there are.
 *
 * A float32 sum of many terms would drift. So the rows are cut into groups, each with a tally of
 * its terms. A group that has had its fill of float32 additions gets a block of float64 sums for
 * the rest. A group is as large as holds a few terms on average: then the tallies stay in the
 * cache, and the blocks take far less room than the table. */
#include <string.h>

#include "cpu/table_rows.h"

typedef struct scatter_kernel {
    lam_kernel base;
    lam_gather gather;
    int threads;
    int shift;         /* a group has 2^shift rows */
    int64_t n_tallies; /* 0 if no sum can drift; the blocks follow them in scratch memory */
} scatter_kernel;

typedef struct scatter_job {
    lam_rows_job rows;
    _Atomic int64_t n_blocks;
} scatter_job;

/* Some rows of the values, each with its row of the table. */
typedef struct moves {
    int count;
    int64_t from[LAM_GATHER_RUN], to[LAM_GATHER_RUN];
} moves;

/* NOLINTBEGIN(bugprone-macro-parentheses): its first arguments are types. */
/* For each move and each entry of its row, replaces the table's `old` given the value `x`. */
#define UPDATE_ROWS(To, From, updated)                                                             \
    for (int k = 0; k < m->count; k++) {                                                           \
        To *restrict to = (To *)table + m->to[k] * width;                                          \
        const From *restrict from = (const From *)values + m->from[k] * width;                     \
        for (int64_t i = 0; i < width; i++) {                                                      \
            const To old = to[i], x = from[i];                                                     \
            to[i] = (updated);                                                                     \
        }                                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

static void add_rows(lam_dtype into, lam_dtype dtype, void *table, const void *values,
                     int64_t width, const moves *m)
{
    if (into == LAM_FLOAT32)
        UPDATE_ROWS(float, float, old + x)
    else if (dtype == LAM_FLOAT32)
        UPDATE_ROWS(double, float, old + x)
    else if (dtype == LAM_FLOAT64)
        UPDATE_ROWS(double, double, old + x)
    else
        UPDATE_ROWS(uint64_t, uint64_t, old + x)
}

static void keep_extremes(bool greatest, lam_dtype dtype, void *table, const void *values,
                          int64_t width, const moves *m)
{
    if (dtype == LAM_FLOAT32)
        UPDATE_ROWS(float, float, (greatest ? x > old : x < old) || x != x ? x : old)
    else if (dtype == LAM_FLOAT64)
        UPDATE_ROWS(double, double, (greatest ? x > old : x < old) || x != x ? x : old)
    else if (dtype == LAM_INT64)
        UPDATE_ROWS(int64_t, int64_t, (x > old) == greatest ? x : old)
    else
        UPDATE_ROWS(uint64_t, uint64_t, (x > old) == greatest ? x : old)
}

static void update_rows(const lam_gather *gather, const lam_launch *launch, const moves *m)
{
    char *table = launch->operands[LAM_C];
    const char *values = launch->operands[LAM_A];
    const int64_t width = gather->rows.width, bytes = width * lam_facts(gather->to)->size;
    for (int k = 0; k < m->count; k++) __builtin_prefetch(table + m->to[k] * bytes, 1, 2);
    if (gather->update == LAM_UPDATE_ADD)
        add_rows(gather->to, gather->from, table, values, width, m);
    else if (gather->update != LAM_UPDATE_SET)
        keep_extremes(gather->update == LAM_UPDATE_MAX, gather->to, table, values, width, m);
    else
        for (int k = 0; k < m->count; k++)
            memcpy(table + m->to[k] * bytes, values + m->from[k] * bytes, bytes);
}

/* ---- Long sums in float32 ---- */

/* A tally from this on says that the group has a block, and which. */
enum { FIRST_BLOCK = LAM_MOST_FLOAT32_TERMS + 1 };

/* Adds the terms that their groups have no room for to the blocks, and leaves the others in `m`. */
static void divert_terms(scatter_job *job, moves *m)
{
    const scatter_kernel *kernel = (const scatter_kernel *)job->rows.base.kernel;
    const lam_launch *launch = job->rows.base.launch;
    const int64_t width = kernel->gather.rows.width, group = (int64_t)1 << kernel->shift;
    int64_t *tallies = launch->scratch;
    double *blocks = (double *)(tallies + kernel->n_tallies);
    moves diverted;
    int n_kept = diverted.count = 0;
    for (int k = 0; k < m->count; k++) {
        int64_t *tally = &tallies[m->to[k] >> kernel->shift];
        if (*tally < LAM_MOST_FLOAT32_TERMS) {
            ++*tally;
            m->from[n_kept] = m->from[k];
            m->to[n_kept++] = m->to[k];
            continue;
        }
        if (*tally < FIRST_BLOCK) {
            const int64_t block = job->n_blocks++;
            memset(blocks + block * group * width, 0, group * width * sizeof *blocks);
            *tally = FIRST_BLOCK + block;
        }
        diverted.from[diverted.count] = m->from[k];
        diverted.to[diverted.count++] = (*tally - FIRST_BLOCK) * group + (m->to[k] & (group - 1));
    }
    m->count = n_kept;
    add_rows(LAM_FLOAT64, LAM_FLOAT32, blocks, launch->operands[LAM_A], width, &diverted);
}

/* Adds the blocks of the table's rows from `begin` to `end` to those rows. */
static void add_blocks(const scatter_kernel *kernel, const lam_launch *launch, int64_t begin,
                       int64_t end)
{
    const int64_t width = kernel->gather.rows.width, group = (int64_t)1 << kernel->shift;
    const int64_t *tallies = launch->scratch;
    const double *blocks = (const double *)(tallies + kernel->n_tallies);
    for (int64_t row = begin; row < end; row += group) {
        const int64_t block = tallies[row >> kernel->shift] - FIRST_BLOCK;
        if (block < 0) continue;
        float *to = (float *)launch->operands[LAM_C] + row * width;
        const double *sums = blocks + block * group * width;
        for (int64_t i = 0; i < lam_min(group, end - row) * width; i++)
            if (sums[i] != 0) to[i] = (float)(to[i] + sums[i]);
    }
}

/* ---- The step ---- */

/* Of the rows of the values from `first` on, those that go to the table's from `begin` to `end`.
 * Which those are cannot be predicted, so it does not branch on that. */
static void find_moves(scatter_job *job, const lam_rows *rows, int64_t first, int count,
                       int64_t begin, int64_t end, moves *m)
{
    lam_find_rows(&job->rows, *rows, first, count, m->to);
    int n_own = 0;
    for (int i = 0; i < count; i++) {
        const int64_t row = m->to[i];
        m->from[n_own] = first + i;
        m->to[n_own] = row;
        n_own += (uint64_t)(row - begin) < (uint64_t)(end - begin);
    }
    m->count = n_own;
}

static void scatter_share(void *argument, int thread, int team)
{
    scatter_job *job = argument;
    const scatter_kernel *kernel = (const scatter_kernel *)job->rows.base.kernel;
    const lam_launch *launch = job->rows.base.launch;
    const lam_gather *gather = &kernel->gather;
    const lam_rows *rows = &gather->rows;
    const int64_t total = lam_table_rows(rows), group = (int64_t)1 << kernel->shift;
    const int64_t share = lam_round_up(lam_ceil_div(total, team), group);
    const int64_t begin = thread * share, end = lam_min(begin + share, total);
    if (begin >= end) return;

    const int64_t bytes = rows->width * lam_facts(gather->to)->size;
    if (!gather->keeps_table)
        memset((char *)launch->operands[LAM_C] + begin * bytes, 0, (end - begin) * bytes);
    if (kernel->n_tallies)
        memset((int64_t *)launch->scratch + begin / group, 0,
               lam_ceil_div(end - begin, group) * sizeof(int64_t));

    const int64_t in_table = rows->extent * rows->abreast, in_values = rows->count * rows->abreast;
    const int64_t last = lam_ceil_div(end, in_table) * in_values;
    for (int64_t first = begin / in_table * in_values; first < last; first += LAM_GATHER_RUN) {
        const int count = (int)lam_min(LAM_GATHER_RUN, last - first);
        if (lam_should_stop(job->rows.base.watch, count * rows->width)) return;
        moves m;
        find_moves(job, rows, first, count, begin, end, &m);
        if (kernel->n_tallies) divert_terms(job, &m);
        update_rows(gather, launch, &m);
    }
    if (kernel->n_tallies) add_blocks(kernel, launch, begin, end);
}

static lam_status run_scatter(const lam_kernel *base, lam_runtime *runtime,
                              const lam_launch *launch)
{
    const scatter_kernel *kernel = (const scatter_kernel *)base;
    scatter_job job = {{{base, launch, lam_watch_of(runtime)}, INT64_MAX}, 0};
    lam_run_team(job.rows.base.watch, kernel->threads, scatter_share, &job);
    lam_note_stray(&job.rows, &kernel->gather);
    return LAM_OK;
}

static void plan_tallies(scatter_kernel *kernel)
{
    const lam_rows *rows = &kernel->gather.rows;
    while (rows->count << (kernel->shift + 1) <= LAM_SCATTER_TERMS_PER_GROUP * rows->extent)
        kernel->shift++;
    const int64_t group = (int64_t)1 << kernel->shift;
    kernel->n_tallies = lam_ceil_div(lam_table_rows(rows), group);
    const int64_t most_blocks =
        lam_min(kernel->n_tallies, lam_value_rows(rows) / LAM_MOST_FLOAT32_TERMS);
    kernel->base.scratch_bytes =
        kernel->n_tallies * sizeof(int64_t) + most_blocks * group * rows->width * sizeof(double);
}

lam_status lam_cpu_prepare_scatter(lam_runtime *runtime, lam_arena *arena, const lam_gather *gather,
                                   const lam_kernel **prepared)
{
    /* A large table is worth threads just to clear it, and a small one would be fought over. */
    const lam_rows *rows = &gather->rows;
    const int64_t bytes = lam_table_rows(rows) * rows->width * lam_facts(gather->to)->size;
    const int64_t wanted = lam_max(lam_threads_for_rows(runtime, gather),
                                   gather->keeps_table ? 1 : bytes / LAM_GATHER_BYTES_PER_THREAD);
    const int64_t most = lam_min(1 + bytes / LAM_SCATTER_LEAST_SHARE, runtime->settings->threads);
    scatter_kernel kernel = {
        {"rows", 0, run_scatter, NULL}, *gather, .threads = (int)lam_min(wanted, most)};
    if (lam_sums_rows_in_float32(gather) && rows->count > LAM_MOST_FLOAT32_TERMS)
        plan_tallies(&kernel);
    *prepared = lam_arena_copy(arena, &kernel, 1, sizeof kernel);
    return *prepared ? LAM_OK : LAM_ERR_NOMEM;
}
