/* Runs a sum or a batch sum over one strip. Compiled once per variant; see cpu/simd.h. */
#include "cpu/region/batch_sums.h"
#include "cpu/region/products.h"

/* After the dialect. */
#include "lanes/map.h"

INLINE void sum_tiles(lam_strip *strip, const lam_instruction *in, const unsigned multiplies)
{
    lane_call call = call_of(strip, in);
    call.options = (call.options & LAM_DO_ADD) | multiplies;
    if (in->results->rows != 1) {
        FOR_TILES (tile, call) lane_sum(call);
        return;
    }
    FOR_BLOCK (arg, LAM_REGION_MAX_ARGS) call.arg[arg] = rows_of_tiles(strip, in->args[arg]);
    call.result[0] = rows_of_tiles(strip, in->results[0]);
    call.part = LAM_PART_ALL;
    if (in->results->cols == 1) {
        FOR_BLOCK (arg, LAM_REGION_MAX_ARGS) call.arg[arg] = transposed(call.arg[arg]);
        call.result[0] = transposed(call.result[0]);
    }
    lane_sum(call);
}

void LANES_NAME(sum)(lam_strip *strip, const lam_instruction *in)
{
    if (in->options & LAM_DO_MULTIPLY)
        sum_tiles(strip, in, LAM_DO_MULTIPLY);
    else
        sum_tiles(strip, in, 0);
}

/* The lanes that are not padding. */
INLINE mask live_lanes(const lam_strip *strip, int tile)
{
    lane_parts place;
    for (int l = 0; l < LANES; l++) place.of_matrix[l] = (element)l;
    return place.whole < lane_of(strip->n_matrices - tile * LANES);
}

INLINE lane live_part(const lam_strip *strip, int tile, lane x)
{
    return lane_select(live_lanes(strip, tile), x, lane_of(0));
}

INLINE lane term_of(const lane_call *call, bool multiplies, int i, int j)
{
    return multiplies ? AT(call->arg[0], i, j) * AT(call->arg[1], i, j) : AT(call->arg[0], i, j);
}

/* Row by row, so that the additions overlap and none is long. */
INLINE void fold_tiles(const lam_strip *strip, const lam_instruction *in, const bool multiplies)
{
    lane_call call = call_of(strip, in);
    lane *batch_sum = (lane *)strip->batch_sums + in->detail;
    const lane copies = lane_of(call.part == LAM_PART_LOWER ? 2 : 1);
    const int full_tiles = strip->n_matrices / LANES;
    lane so_far = *batch_sum;
    FOR_TILES (tile, call) {
        lane sum = lane_of(0);
        for (int i = 0; i < call.arg[0].rows; i++) {
            const int last = call.part == LAM_PART_LOWER ? i : call.arg[0].cols - 1;
            lane row = lane_of(0);
            for (int j = 0; j < last; j++) row += term_of(&call, multiplies, i, j);
            sum += copies * row + term_of(&call, multiplies, i, last);
        }
        so_far += tile < full_tiles ? sum : live_part(strip, tile, sum);
    }
    *batch_sum = so_far;
}

INLINE lane_matrix batch_sums_of(const lam_strip *strip, const lam_instruction *in)
{
    const int rows = in->args->rows, cols = in->args->cols;
    lane *first = (lane *)strip->batch_sums + in->detail + (int64_t)strip->layer * rows * cols;
    return matrix_of(first, rows, cols, cols, 1);
}

INLINE void add_tiles(const lam_strip *strip, const lam_instruction *in, const bool multiplies,
                      const bool has_padding)
{
    lane_call call = call_of(strip, in);
    const lane_matrix batch_sums = batch_sums_of(strip, in);
    FOR_TILES (tile, call) {
        FOR_PART (i, j, batch_sums, call.part) {
            const lane term = term_of(&call, multiplies, i, j);
            AT(batch_sums, i, j) += has_padding ? live_part(strip, tile, term) : term;
        }
    }
}

INLINE void keep_extremes(const lam_strip *strip, const lam_instruction *in, const int function)
{
    lane_call call = call_of(strip, in);
    const lane_matrix extremes = batch_sums_of(strip, in);
    const lane none = lane_of(lam_empty_batch_sum(in->options));
    FOR_TILES (tile, call) {
        const mask is_live = live_lanes(strip, tile);
        FOR_ENTRIES (i, j, extremes) {
            const lane x = lane_select(is_live, AT(call.arg[0], i, j), none);
            AT(extremes, i, j) = entry_of(function, x, AT(extremes, i, j), x);
        }
    }
}

INLINE bool is_outer(lam_tile_view column, lam_tile_view row)
{
    return column.col_step == 0 && row.row_step == 0;
}

/* A column times a row is what a shared matrix's gradient is. Their sum over the tiles is a
 * product. */
INLINE void add_outer_products(const lam_strip *strip, const lam_instruction *in)
{
    const int column = is_outer(in->args[0], in->args[1]) ? 0 : 1;
    const tiled_matrix batch_sums = {batch_sums_of(strip, in), 0};
    tile_products sum = {tiled_matrix_in(strip, in->args[column]),
                         tiled_matrix_in(strip, in->args[1 - column]),
                         batch_sums,
                         batch_sums,
                         .alpha = 1,
                         .beta = 1,
                         .adds = true,
                         .part = in->part,
                         .n_tiles = 1};
    sum.a.first.cols = strip->n_tiles;
    sum.a.first.col_step = (int)sum.a.tile_step;
    sum.b.first.row_step = (int)sum.b.tile_step;
    LANES_NAME(multiply)(&sum);
}

INLINE void drain_entry(lam_strip *strip, unsigned options, int32_t entry)
{
    lane_parts *lanes = (lane_parts *)strip->batch_sums + entry;
    double sum = lanes->of_matrix[0];
    FOR_BLOCK (l, LANES - 1) sum = lam_joined_batch_sum(options, sum, lanes->of_matrix[l + 1]);
    strip->totals[entry] = lam_joined_batch_sum(options, strip->totals[entry], sum);
    lanes->whole = lane_of(lam_empty_batch_sum(options));
}

void LANES_NAME(batch_sum)(lam_strip *strip, const lam_instruction *in)
{
    const bool multiplies = in->options & LAM_DO_MULTIPLY;
    if (in->options & LAM_DO_MAXIMUM)
        keep_extremes(strip, in, LAM_FN_MAXIMUM);
    else if (in->options & LAM_DO_MINIMUM)
        keep_extremes(strip, in, LAM_FN_MINIMUM);
    else if (lam_folds(in))
        multiplies ? fold_tiles(strip, in, true) : fold_tiles(strip, in, false);
    else if (strip->n_matrices < strip->n_tiles * LANES)
        add_tiles(strip, in, multiplies, true);
    else if (LANES > 1 && multiplies &&
             (is_outer(in->args[0], in->args[1]) || is_outer(in->args[1], in->args[0])))
        add_outer_products(strip, in);
    else
        multiplies ? add_tiles(strip, in, true, false) : add_tiles(strip, in, false, false);

    /* A loop totals a carry in each iteration so that no lane adds up the steps in float32. */
    if (in->section == LAM_IN_LOOP && !multiplies && strip->layer == in->layers - 1)
        for (int32_t e = 0; e < lam_batch_sum_entries(in); e++)
            drain_entry(strip, in->options, in->detail + e);
}

void LANES_NAME(clear)(lam_strip *strip)
{
    lane *batch_sums = strip->batch_sums;
    for (int32_t e = 0; e < strip->region->n_batch_sums; e++)
        batch_sums[e] = lane_of(lam_empty_batch_sum(strip->batch_sum_options[e]));
}

void LANES_NAME(drain)(lam_strip *strip)
{
    for (int32_t e = 0; e < strip->region->n_batch_sums; e++)
        drain_entry(strip, strip->batch_sum_options[e], e);
}
