/* Algorithms that take each row of a matrix by itself: reducing, accumulating and sorting it. No
 * row is empty. */
#ifndef LAM_LANES_LINES_H
#define LAM_LANES_LINES_H

#include "lanes/numbers.h"

/* A column with each row's largest entry under LAM_DO_MAXIMUM, and else its smallest. NaN beats
 * every number, and the first of equal entries wins. Under LAM_DO_POSITION, a second column says
 * where the winner is. */
LANE_FN lane lane_reduce(lane_call call)
{
    const lane_matrix a = call.arg[0];
    FOR_TEAM (i, 0, a.rows) {
        lane best = AT(a, i, 0), position = lane_of(0);
        FOR_EACH (j, 1, a.cols) {
            const lane x = AT(a, i, j);
            const mask stays =
                (call.options & LAM_DO_MAXIMUM ? best >= x : best <= x) | is_nan(best);
            best = lane_select(stays, best, x);
            position = lane_select(stays, position, lane_of(j));
        }
        AT(call.result[0], i, 0) = best;
        if (call.options & LAM_DO_POSITION) AT(call.result[1], i, 0) = position;
    }
    team_sync();
    return lane_of(0);
}

/* y[j] = a[j] y[j - 1] + b[j] along each row. a is read only under LAM_DO_MULTIPLY; b only under
 * LAM_DO_ADD, and may be the result. y[0] is b[0], or without b, a[0]. */
LANE_FN lane lane_accumulate(lane_call call)
{
    const lane_matrix a = call.arg[0], b = call.arg[1], y = call.result[0];
    FOR_TEAM (i, 0, y.rows) {
        lane so_far = call.options & LAM_DO_ADD ? AT(b, i, 0) : AT(a, i, 0);
        AT(y, i, 0) = so_far;
        FOR_EACH (j, 1, y.cols) {
            if (call.options & LAM_DO_MULTIPLY) so_far *= AT(a, i, j);
            if (call.options & LAM_DO_ADD) so_far += AT(b, i, j);
            AT(y, i, j) = so_far;
        }
    }
    team_sync();
    return lane_of(0);
}

/* Puts entries j and k of row i in order, where j < k. */
LANE_FN void order_pair(lane_matrix keys, lane_matrix tags, int i, int j, int k, mask descends)
{
    const lane a = AT(keys, i, j), b = AT(keys, i, k), s = AT(tags, i, j), t = AT(tags, i, k);
    const mask is_above = (a > b) | (is_nan(a) & (b <= lane_of(LANE_INFINITY)));
    const mask is_level = (a == b) | (is_nan(a) & is_nan(b));
    const mask swaps = (is_above | (is_level & (s > t))) ^ descends;
    AT(keys, i, j) = lane_select(swaps, b, a), AT(keys, i, k) = lane_select(swaps, a, b);
    AT(tags, i, j) = lane_select(swaps, t, s), AT(tags, i, k) = lane_select(swaps, s, t);
}

/* Sorts each row of the keys, which may be the first result, and moves the tags with them. NaN is
 * above every number, and equal keys go by their tags. A row descends where the third argument is
 * not 0. 2^detail is the least power of two that a row fits in.
 *
 * This is Batcher's bitonic network, which no data can steer. Each merge begins by pairing one run
 * with the mirror image of the next, so every pair is ordered the same way, and those that reach
 * past the row's end can be left out. Under LAM_DO_MERGE, each row is bitonic already and has a
 * power of two of entries, so one merge is enough. */
LANE_FN lane lane_sort(lane_call call)
{
    const lane_matrix keys = call.result[0], tags = call.result[1];
    const lane_matrix pairs = top_left(keys, keys.rows, (1 << call.detail) / 2);
    const bool only_merges = call.options & LAM_DO_MERGE;
    copy_matrix(call.arg[0], keys);
    copy_matrix(call.arg[1], tags);
    UNROLL_SIZES
    for (int level = only_merges ? call.detail : 1; level <= call.detail; level++) {
        UNROLL_SIZES
        for (int bit = level - 1; bit >= 0; bit--) {
            const int flipped = bit == level - 1 && !only_merges ? (2 << bit) - 1 : 1 << bit;
            FOR_ENTRIES (i, pair, pairs) {
                const int first = pair + (pair >> bit << bit), second = first ^ flipped;
                if (second < keys.cols)
                    order_pair(keys, tags, i, first, second, AT(call.arg[2], i, 0) != lane_of(0));
            }
            team_sync();
        }
    }
    return lane_of(0);
}

#endif
