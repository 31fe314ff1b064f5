/* A region's products, for a team. Its threads are bound by their reads of shared memory, so each
 * product has the largest blocks that share it out evenly. codegen/products.c chooses them. */
#pragma once

#include "lanes/matrix.h"

/* The team is a grid, ACROSS threads wide, and each thread holds ROWS by COLS sums. Their columns
 * interleave, and so do their rows, in runs of RUN. */
template <int ROWS, int COLS, int ACROSS, int RUN> struct team_block {
    static constexpr int DOWN = TEAM / ACROSS, HEIGHT = ROWS * DOWN, WIDTH = COLS * ACROSS;
    const int top, left;
    lane sums[ROWS][COLS] = {};

    static LANE_FN int first_row(int r)
    {
        return r / RUN * RUN * DOWN + r % RUN;
    }

    static LANE_FN int last_row(int r)
    {
        return first_row(r) + (DOWN - 1) * RUN;
    }

    LANE_FN int row(int r) const
    {
        return top + (unsigned)team_rank() / ACROSS * RUN + first_row(r);
    }

    LANE_FN int col(int c) const
    {
        return left + (unsigned)team_rank() % ACROSS + c * ACROSS;
    }

    /* Whether no thread is ever past the edge there. These two are known when compiling. */
    static LANE_FN bool is_row_inside(int r, int rows)
    {
        return (rows - 1) / HEIGHT * HEIGHT + last_row(r) < rows;
    }

    static LANE_FN bool is_col_inside(int c, int cols)
    {
        return (cols - 1) / WIDTH * WIDTH + (c + 1) * ACROSS <= cols;
    }

    /* For a block at the matrix's corner: whether any thread's sum there is in the part. */
    static LANE_FN bool is_wanted(int r, int c, int part)
    {
        return part == LAM_PART_LOWER   ? last_row(r) >= c * ACROSS
               : part == LAM_PART_UPPER ? first_row(r) < (c + 1) * ACROSS
                                        : true;
    }

    /* A line past the edge repeats the last, and is not stored. */
    LANE_FN void multiply(lane_matrix a, lane_matrix b, int part)
    {
        FOR_EACH (k, 0, a.cols) {
            lane x[ROWS], y[COLS];
            FOR_BLOCK (r, ROWS)
                x[r] = AT(a, is_row_inside(r, a.rows) ? row(r) : min(row(r), a.rows - 1), k);
            FOR_BLOCK (c, COLS)
                y[c] = AT(b, k, is_col_inside(c, b.cols) ? col(c) : min(col(c), b.cols - 1));
            FOR_BLOCK (r, ROWS) {
                FOR_BLOCK (c, COLS)
                    if (is_wanted(r, c, part)) sums[r][c] += x[r] * y[c];
            }
        }
    }

    LANE_FN void store(const lane_call &call, int part) const
    {
        const lane_matrix result = call.result[0];
        const bool mirrors = call.options & LAM_DO_SYMMETRIC;
        FOR_BLOCK (r, ROWS) {
            FOR_BLOCK (c, COLS) {
                const int i = row(r), j = col(c);
                if (!is_wanted(r, c, part) || (mirrors && j > i) ||
                    !(is_row_inside(r, result.rows) || i < result.rows) ||
                    !(is_col_inside(c, result.cols) || j < result.cols))
                    continue;
                lane sum = call.alpha * sums[r][c];
                if (call.options & LAM_DO_ADD) sum += call.beta * AT(call.arg[2], i, j);
                AT(result, i, j) = sum;
                if (mirrors) AT(result, j, i) = sum;
            }
        }
    }
};

/* As lane_gemm, for a result that is not empty. */
template <int ROWS, int COLS, int ACROSS, int RUN> LANE_FN lane team_gemm(lane_call call)
{
    typedef team_block<ROWS, COLS, ACROSS, RUN> block;
    const int m = call.result->rows, n = call.result->cols, depth = call.arg->cols;
    const int part = call.options & LAM_DO_SYMMETRIC ? LAM_PART_LOWER : call.part;
    const int within = m <= block::HEIGHT && n <= block::WIDTH ? part : LAM_PART_ALL;
    const int down = (m - 1) / block::HEIGHT + 1, across = (n - 1) / block::WIDTH + 1;
    NO_UNROLL
    for (unsigned index = 0; index < down * across; index++) {
        block own = {down > 1 ? (int)(index / across) * block::HEIGHT : 0,
                     (int)(index % across) * block::WIDTH};
        if ((part == LAM_PART_LOWER && own.left >= own.top + block::HEIGHT) ||
            (part == LAM_PART_UPPER && own.top >= own.left + block::WIDTH))
            continue;
        own.multiply(top_left(call.arg[0], m, depth), top_left(call.arg[1], depth, n), within);
        own.store(call, within);
    }
    team_sync();
    return 0;
}
