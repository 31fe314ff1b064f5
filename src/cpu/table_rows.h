/* What a gather and a scatter share: finding the table's rows, a run of them at a time. */
#ifndef LAM_CPU_TABLE_ROWS_H
#define LAM_CPU_TABLE_ROWS_H

#include "cpu/cpu.h"
#include "cpu/team.h"

typedef struct lam_rows_job {
    lam_job base;
    _Atomic uint64_t first_stray; /* the least position of an index out of range, or INT64_MAX */
} lam_rows_job;

/* Gives the table's row for each of `count` rows of the values, or -1 if its index is out of range.
 */
static inline void lam_find_rows(lam_rows_job *job, const lam_rows *rows, int64_t first, int count,
                                 int64_t *restrict found)
{
    const void *indices = job->base.launch->operands[LAM_B];
    const int64_t each = rows->count * rows->abreast, n_indices = lam_index_count(rows);
    int64_t outer = first / each, left = each - first % each;
    int64_t position = first % n_indices, beside = first % rows->abreast;
    for (int i = 0; i < count; i++) {
        const int64_t index = lam_index_at(rows, indices, position);
        found[i] = index < 0 ? -1 : (outer * rows->extent + index) * rows->abreast + beside;
        if (index < 0) lam_lower(&job->first_stray, position);
        if (++beside == rows->abreast) beside = 0;
        if (--left > 0) {
            position++;
            continue;
        }
        position = position + 1 < n_indices ? position + 1 : 0;
        left = each;
        outer++;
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
