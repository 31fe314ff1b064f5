/* Cholesky factorization, left-looking, a panel of BLOCK_COLS columns at a time. */
#ifndef LAM_LANES_POTRF_H
#define LAM_LANES_POTRF_H

#include "lanes/block.h"

/* The triangle at the top of a panel. Every thread of a team computes it, which costs less than
 * waiting for one to, and tells them all whether the matrix has failed. */
typedef struct potrf_head {
    int index[BLOCK_COLS];
    scalar at[BLOCK_COLS][BLOCK_COLS];
    lane reciprocal[BLOCK_COLS]; /* of the diagonal */
} potrf_head;

LANE_FN void potrf_gather_head(potrf_head *head, lane_matrix a, lane_matrix l, int first)
{
    FOR_BLOCK (r, BLOCK_COLS) {
        UNROLL
        for (int c = 0; c <= r; c++)
            head->at[r][c] =
                SCALAR(a, head->index[r], head->index[block_repeats(head->index, r) ? 0 : c]);
    }
    FOR_EACH (k, 0, first) {
        scalar column[BLOCK_COLS];
        FOR_BLOCK (r, BLOCK_COLS) {
            column[r] = SCALAR(l, head->index[r], k);
            UNROLL
            for (int c = 0; c <= r; c++)
                head->at[r][c] = subtract_product(head->at[r][c], column[r], conj_of(column[c]));
        }
    }
}

/* Any NaN or infinity in the triangle reaches a pivot, so the pivots are all that needs checking.
 */
LANE_FN void potrf_factor_head(potrf_head *head, lane *code)
{
    FOR_BLOCK (c, BLOCK_COLS) {
        head->reciprocal[c] = lane_of(0);
        if (block_repeats(head->index, c)) continue;
        const lane pivot = real_part(head->at[c][c]);
        mask sound = (pivot > lane_of(0)) & (pivot < lane_of(LANE_INFINITY));
        *code = lane_select(sound | (*code != lane_of(0)), *code, lane_of(head->index[c] + 1));
        head->at[c][c] = as_scalar(lane_sqrt(pivot));
        /* The next pivot waits for this, and a vector's root and division are slow. */
        head->reciprocal[c] =
            LANES > 1 ? lane_rsqrt(pivot) : lane_divide(lane_of(1), real_part(head->at[c][c]));
        UNROLL
        for (int r = c + 1; r < BLOCK_COLS; r++) {
            head->at[r][c] = times_real(head->at[r][c], head->reciprocal[c]);
            UNROLL
            for (int j = c + 1; j <= r; j++)
                head->at[r][j] =
                    subtract_product(head->at[r][j], head->at[r][c], conj_of(head->at[j][c]));
        }
    }
}

/* The rows below the head. Only a full panel has any. */
LANE_FN void potrf_below_head(const potrf_head *head, int n, lane_matrix a, lane_matrix l,
                              int first)
{
    UNROLL_SIZES
    for (int i = first + BLOCK_COLS + team_rank(); i < n; i += BLOCK_ROWS * TEAM) {
        lane_block x;
        block_indices(x.row, BLOCK_ROWS, i, TEAM, n);
        block_indices(x.col, BLOCK_COLS, first, 1, first + BLOCK_COLS);
        block_load(&x, a, lane_of(1));
        block_update_with(&x, true, l, transposed(l), A_TIMES_CONJUGATE, first);
        FOR_BLOCK (c, BLOCK_COLS) {
            FOR_BLOCK (r, BLOCK_ROWS) {
                FOR_BLOCK (j, c)
                    x.at[r][c] = subtract_product(x.at[r][c], x.at[r][j], conj_of(head->at[c][j]));
                x.at[r][c] = times_real(x.at[r][c], head->reciprocal[c]);
            }
        }
        block_store(&x, l);
    }
}

/* The head, with the zeros beside it, and those above it if they are read. */
LANE_FN void potrf_store_head(const potrf_head *head, lane_matrix l, int first, int part)
{
    FOR_BLOCK (c, BLOCK_COLS) {
        if (block_repeats(head->index, c)) continue;
        FOR_TEAM (i, 0, part == LAM_PART_LOWER ? 0 : first)
            SCALAR(l, i, first + c) = as_scalar(lane_of(0));
        FOR_BLOCK (r, BLOCK_COLS)
            if (team_rank() == 0 && !block_repeats(head->index, r))
                SCALAR(l, first + r, first + c) = r < c ? as_scalar(lane_of(0)) : head->at[r][c];
    }
}

/* l l^H = a, from the lower triangle of a, which l may be. Returns 0, or k if pivot k (from 1) is
 * the first that is not positive and finite; l is then all NaN. */
LANE_FN lane lane_potrf(lane_call call)
{
    const lane_matrix a = call.arg[0], l = call.result[0];
    const int n = l.rows;
    lane code = lane_of(0);
    UNROLL_SIZES
    for (int first = 0; first < n; first += BLOCK_COLS) {
        potrf_head head;
        solid_indices(head.index, BLOCK_COLS, first, n);
        potrf_gather_head(&head, a, l, first);
        potrf_factor_head(&head, &code);
        potrf_below_head(&head, n, a, l, first);
        /* The next panel reads none of this head, so one barrier serves both. */
        team_sync();
        potrf_store_head(&head, l, first, call.part);
    }
    team_sync();
    spoil_scalars(l, code);
    return code;
}

#endif
