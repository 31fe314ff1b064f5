/* Picks rows of a table by index. The threads share out the rows of the result. */
#include <string.h>

#include "cpu/table_rows.h"

typedef struct gather_kernel {
    lam_kernel base;
    lam_gather gather;
    int threads;
} gather_kernel;

static inline __attribute__((always_inline)) void
pick(char *to, const char *table, const int64_t *rows, int count, size_t bytes, int filler)
{
    for (int i = 0; i < count; i++, to += bytes) {
        if (rows[i] >= 0)
            memcpy(to, table + rows[i] * bytes, bytes);
        else
            memset(to, filler, bytes);
    }
}

static void gather_share(void *argument, int thread, int team)
{
    lam_rows_job *job = argument;
    const lam_gather *gather = &((const gather_kernel *)job->base.kernel)->gather;
    const int64_t total = lam_value_rows(&gather->rows), share = lam_ceil_div(total, team);
    const int64_t end = lam_min((thread + 1) * share, total);
    const size_t bytes = gather->rows.width * lam_facts(gather->from)->size;
    const int filler = lam_gather_filler(gather->from);
    const char *table = job->base.launch->operands[LAM_A];

    for (int64_t first = thread * share; first < end; first += LAM_GATHER_RUN) {
        const int count = (int)lam_min(LAM_GATHER_RUN, end - first);
        if (lam_should_stop(job->base.watch, count * gather->rows.width)) return;
        int64_t rows[LAM_GATHER_RUN];
        lam_find_rows(job, gather->rows, first, count, rows);
        char *to = (char *)job->base.launch->operands[LAM_C] + first * bytes;
        switch (bytes) { /* a row of a few numbers is not worth a call */
        case 4: pick(to, table, rows, count, 4, filler); break;
        case 8: pick(to, table, rows, count, 8, filler); break;
        case 12: pick(to, table, rows, count, 12, filler); break;
        case 16: pick(to, table, rows, count, 16, filler); break;
        case 24: pick(to, table, rows, count, 24, filler); break;
        default: pick(to, table, rows, count, bytes, filler);
        }
    }
}

static lam_status run_gather(const lam_kernel *base, lam_runtime *runtime, const lam_launch *launch)
{
    const gather_kernel *kernel = (const gather_kernel *)base;
    lam_rows_job job = {{base, launch, lam_watch_of(runtime)}, INT64_MAX};
    lam_run_team(job.base.watch, kernel->threads, gather_share, &job);
    lam_note_stray(&job, &kernel->gather);
    return LAM_OK;
}

lam_status lam_cpu_prepare_gather(lam_runtime *runtime, lam_arena *arena, const lam_gather *gather,
                                  const lam_kernel **prepared)
{
    if (gather->scatters) return lam_cpu_prepare_scatter(runtime, arena, gather, prepared);
    const gather_kernel kernel = {
        {"rows", 0, run_gather, NULL}, *gather, lam_threads_for_rows(runtime, gather)};
    *prepared = lam_arena_copy(arena, &kernel, 1, sizeof kernel);
    return *prepared ? LAM_OK : LAM_ERR_NOMEM;
}
