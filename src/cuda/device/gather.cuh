/* A gather. The generated source has defined `item`, as anything of an element's size. */
#pragma once

#include "cuda/device/table_rows.cuh"

/* Picks one entry of the values. */
DEVICE void gather_item(const lam_gather_job *job, int64 entry)
{
    const int64 width = job->rows.width, value_row = entry / width;
    const int64 row = table_row(job, value_row);
    item *to = (item *)job->to + entry;
    if (row >= 0)
        *to = ((const item *)job->from)[entry + (row - value_row) * width];
    else
        memset(to, job->filler, sizeof(item));
}
