/* What a gather and a scatter share. It is also C, as scatter.cuh is. */
#pragma once

#include "cuda/device/failure.cuh"
#include "kernel_ir/gather.h"
#include "kernel_ir/opcodes.h"

/* The table's row for a row of the values. If its index is out of range, that is noted as a
 * failure, and it gives -1. */
DEVICE int64 table_row(const lam_gather_job *job, int64 value_row)
{
    const lam_rows *rows = &job->rows;
    const int64 each = rows->count * rows->abreast;
    const int64 outer = value_row / each, within = value_row - outer * each;
    const int64 position = (rows->matched > 1 ? outer % rows->matched * each : 0) + within;
    const int64 index = lam_index_at(rows, job->indices, position);
    if (index >= 0)
        return (outer * rows->extent + index) * rows->abreast +
               (rows->abreast > 1 ? within % rows->abreast : 0);
    lower_first_failure(job->first_failure,
                        (uint64)(job->checked_before + position) * LAM_FAILURE_CAUSES);
    return -1;
}
