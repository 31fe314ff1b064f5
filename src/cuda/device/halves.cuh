/* float32 as two float16 halves, for the tensor cores. A line, which is a row of a or a column of
 * b, is scaled by a power of two until its largest entry is just under 2^15. Then
 *
 *     x = high + low / 2^11
 *
 * to within 2^-22 |x|; or, where |x| is under 2^-14, to within 2^-36. */
#pragma once

#include "cuda/device/axes.cuh"

struct alignas(8) line_scale {
    int exponent; /* the line was divided by this power of two */
    int is_wide;  /* an entry that is not zero fell under 2^-14 */

    /* From the bits of the largest magnitude, and of the smallest that is not zero. */
    static DEVICE line_scale of(unsigned largest, unsigned smallest)
    {
        const int top = largest >> 23, bottom = smallest >> 23;
        return {top - 127 - 14, bottom == 0 || top - bottom > 28};
    }

    DEVICE void halve(float x, float16 &high, float16 &low) const
    {
        x = ldexpf(x, -exponent);
        pack(high, x);
        pack(low, (x - unpack(high)) * 0x1p11f);
    }
};

/* What the tensor cores leave: for each of a batch, the column-major product of scaled lines. */
struct split_product {
    const float *sums;
    int64 leading, batch_stride;
    const line_scale *row_scales, *column_scales;

    struct entry {
        position batch, row, column, n_rows, n_columns;
    };

    DEVICE float scaled_sum(const entry &at) const
    {
        return sums[at.batch * batch_stride + at.column * leading + at.row];
    }

    /* False if the sum cannot be trusted. An infinity's low half is NaN. In a wide line, each term
     * may be off by 2^-20, which only a large sum can ignore. */
    DEVICE bool unscale(const entry &at, float n_terms, float &sum) const
    {
        const line_scale row = row_scales[at.batch * at.n_rows + at.row];
        const line_scale column = column_scales[at.batch * at.n_columns + at.column];
        const float size = fabsf(sum), least = row.is_wide | column.is_wide ? 8 * n_terms : 0;
        sum = ldexpf(sum, row.exponent + column.exponent);
        return size >= least && size < 0x1p127f;
    }
};
