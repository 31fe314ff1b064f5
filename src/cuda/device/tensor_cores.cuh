/* A region's float64 products, on the tensor cores. Threads that multiply by themselves are bound
 * by their reads of shared memory, and these need an eighth as many. */
#pragma once

#include "cuda/device/mma.cuh"
#include "lanes/gemm.h"

/* DOWN by ACROSS squares of a product, which a warp holds. Four threads share a line of each. */
template <int DOWN, int ACROSS> struct squares {
    static constexpr int SIDE = 8, ROWS = DOWN * SIDE, COLS = ACROSS * SIDE;
    const int top, left;
    const int line = threadIdx.x % WARP / 4, quarter = threadIdx.x % 4;
    double sums[DOWN][ACROSS][2] = {};

    /* One term from each quarter of the warp. */
    LANE_FN void add_products(const double (&x)[DOWN], const double (&y)[ACROSS])
    {
        FOR_BLOCK (j, ACROSS) {
            FOR_BLOCK (pair, DOWN / 2) {
                double *upper = sums[2 * pair][j], *lower = sums[2 * pair + 1][j];
                add_to_squares(upper[0], upper[1], lower[0], lower[1], x[2 * pair], x[2 * pair + 1],
                               y[j]);
            }
            if constexpr (DOWN % 2)
                add_to_square(sums[DOWN - 1][j][0], sums[DOWN - 1][j][1], x[DOWN - 1], y[j]);
        }
    }

    /* Up to 16 terms. Each quarter takes a run of them, so that with an odd pitch the threads read
     * different banks. A line past the edge repeats the last, and is not stored. */
    LANE_FN void add_terms(lane_matrix a, lane_matrix b, int first, int count)
    {
        const int run = (count + 3) / 4;
        FOR_BLOCK (step, run) {
            const int term = quarter * run + step, k = first + term;
            double x[DOWN], y[ACROSS];
            FOR_BLOCK (i, DOWN)
                x[i] = term < count ? AT(a, min(top + i * SIDE + line, a.rows - 1), k) : 0;
            FOR_BLOCK (j, ACROSS)
                y[j] = term < count ? AT(b, k, min(left + j * SIDE + line, b.cols - 1)) : 0;
            add_products(x, y);
        }
    }

    LANE_FN void store(const lane_call &call) const
    {
        FOR_BLOCK (i, DOWN) {
            FOR_BLOCK (e, 2 * ACROSS) {
                const int row = top + i * SIDE + line;
                const int col = left + e / 2 * SIDE + 2 * quarter + e % 2;
                if (row >= call.result->rows || col >= call.result->cols) continue;
                double sum = call.alpha * sums[i][e / 2][e % 2];
                if (call.options & LAM_DO_ADD) sum += call.beta * AT(call.arg[2], row, col);
                AT(call.result[0], row, col) = sum;
            }
        }
    }
};

/* As lane_gemm, for a team of whole warps. */
template <int DOWN, int ACROSS> LANE_FN lane tensor_gemm(lane_call call)
{
    typedef squares<DOWN, ACROSS> block;
    constexpr int TERMS = 16;
    const int m = call.result->rows, n = call.result->cols, depth = call.arg->cols;
    const lane_matrix a = top_left(call.arg[0], m, depth), b = top_left(call.arg[1], depth, n);
    const int part = call.options & LAM_DO_SYMMETRIC ? LAM_PART_LOWER : call.part;
    const int down = (m - 1) / block::ROWS + 1, across = (n - 1) / block::COLS + 1;
    NO_UNROLL
    for (int index = team_rank() / WARP; index < down * across; index += TEAM / WARP) {
        block own = {index / across * block::ROWS, index % across * block::COLS};
        if ((part == LAM_PART_LOWER && own.left >= own.top + block::ROWS) ||
            (part == LAM_PART_UPPER && own.top >= own.left + block::COLS))
            continue;
        NO_UNROLL
        for (int first = 0; first + TERMS <= depth; first += TERMS)
            own.add_terms(a, b, first, TERMS);
        own.add_terms(a, b, depth - depth % TERMS, depth % TERMS);
        own.store(call);
    }
    team_sync();
    if (call.options & LAM_DO_SYMMETRIC) mirror_lower(call.result[0], lane_of(1));
    return lane_of(0);
}
