/* The tensor cores' float64 products, of four terms each, which a whole warp makes together.
 *
 * For a square of 8 by 8 sums, thread t brings term t % 4 of row t / 4 as x, and of column t / 4 as
 * y. It holds two neighbouring sums of row t / 4, from column 2 (t % 4) on. */
#pragma once

__device__ __forceinline__ void add_to_square(double &left, double &right, double x, double y)
{
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(left), "+d"(right)
                 : "d"(x), "d"(y));
}

/* Two squares with the same columns, in one instruction. */
__device__ __forceinline__ void add_to_squares(double &upper_left, double &upper_right,
                                               double &lower_left, double &lower_right,
                                               double upper_x, double lower_x, double y)
{
    asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 "
                 "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+d"(upper_left), "+d"(upper_right), "+d"(lower_left), "+d"(lower_right)
                 : "d"(upper_x), "d"(lower_x), "d"(y));
}
