/* What a gather and a scatter share: finding the table's rows, a run of them at a time. */
#ifndef LAM_CPU_TABLE_ROWS_H
#define LAM_CPU_TABLE_ROWS_H

#include "cpu/cpu.h"
#include "cpu/team.h"

typedef struct lam_rows_job {
    lam_job base;
    _Atomic uint64_t first_stray; /* the least position of an index out of range, or INT64_MAX */
} lam_rows_job;

/* The indices from a position on, each counted from the start and added to `base`; or -1. Returns
 * whether all are in range. */
static inline __attribute__((always_inline)) bool lam_read_indices(lam_rows rows,
                                                                   const void *indices,
                                                                   int64_t position, int64_t count,
                                                                   int64_t base, int64_t *found)
{
    bool are_in_range = true;
    for (int64_t i = 0; i < count; i++) {
        const int64_t index = lam_index_at(&rows, indices, position + i);
        found[i] = base + index;
        if (__builtin_expect(index < 0, 0)) found[i] = -1, are_in_range = false;
    }
    return are_in_range;
}

/* Gives the table's row for each of `count` rows of the values, or -1 if its index is out of range.
 */
static inline void lam_find_rows(lam_rows_job *job, lam_rows rows, int64_t first, int count,
                                 int64_t *found)
{
    const void *indices = job->base.launch->operands[LAM_B];
    const int64_t each = rows.count * rows.abreast, n_indices = lam_index_count(&rows);
    int64_t base = first / each * rows.extent, left = each - first % each;
    for (int64_t done = 0, position = first % n_indices; done < count; base += rows.extent) {
        const int64_t run = lam_min(left, count - done);
        const bool are_in_range =
            lam_read_indices(rows, indices, position, run, base, found + done);
        for (int64_t i = 0; i < run && !are_in_range; i++)
            if (found[done + i] < 0) lam_lower(&job->first_stray, position + i);
        done += run;
        position = position + run < n_indices ? position + run : 0;
        left = each;
    }
    for (int64_t i = 0, beside = first % rows.abreast; i < count && rows.abreast > 1; i++) {
        if (found[i] >= 0) found[i] = found[i] * rows.abreast + beside;
        if (++beside == rows.abreast) beside = 0;
    }
}

/* Once every thread has finished. */
static inline void lam_note_stray(const lam_rows_job *job, const lam_gather *gather)
{
    const lam_launch *launch = job->base.launch;
    if (job->first_stray != INT64_MAX && gather->checks)
        lam_note_failure(launch, (launch->chunk * gather->rows.count + job->first_stray) *
                                     LAM_FAILURE_CAUSES);
}

/* As many as the values' size is worth. */
static inline int lam_threads_for_rows(const lam_runtime *runtime, const lam_gather *gather)
{
    const int64_t bytes =
        lam_value_rows(&gather->rows) * gather->rows.width * lam_facts(gather->from)->size;
    return (int)lam_min(1 + bytes / LAM_GATHER_BYTES_PER_THREAD, runtime->settings->threads);
}

#endif
