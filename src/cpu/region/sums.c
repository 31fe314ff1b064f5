/* Runs a sum or a total over one strip. Compiled once per variant; see cpu/simd.h. */
#include "cpu/region/call.h"

/* After the dialect. */
#include "lanes/map.h"

INLINE void sum_tiles(lam_strip *strip, const lam_instruction *in, const unsigned multiplies)
{
    lane_call call = call_of(strip, in);
    call.options = (call.options & LAM_DO_ADD) | multiplies;
    FOR_TILES (tile, call) lane_sum(call);
}

void LANES_NAME(sum)(lam_strip *strip, const lam_instruction *in)
{
    if (in->options & LAM_DO_MULTIPLY)
        sum_tiles(strip, in, LAM_DO_MULTIPLY);
    else
        sum_tiles(strip, in, 0);
}

/* A padding lane adds nothing. */
INLINE lane live_part(const lam_strip *strip, int tile, lane x)
{
    lane_parts place;
    for (int l = 0; l < LANES; l++) place.of_matrix[l] = (element)l;
    return lane_select(place.whole < lane_of(strip->n_matrices - tile * LANES), x, lane_of(0));
}

INLINE lane term_of(const lane_call *call, bool multiplies, int i, int j)
{
    return multiplies ? AT(call->arg[0], i, j) * AT(call->arg[1], i, j) : AT(call->arg[0], i, j);
}

/* Row by row, so that the additions overlap and none is long. */
INLINE void fold_tiles(const lam_strip *strip, const lam_instruction *in, const bool multiplies)
{
    lane_call call = call_of(strip, in);
    lane *total = (lane *)strip->totals + in->detail;
    FOR_TILES (tile, call) {
        lane sum = lane_of(0);
        for (int i = 0; i < call.arg[0].rows; i++) {
            lane row = term_of(&call, multiplies, i, 0);
            for (int j = 1; j < call.arg[0].cols; j++) row += term_of(&call, multiplies, i, j);
            sum += row;
        }
        *total += live_part(strip, tile, sum);
    }
}

INLINE void total_tiles(const lam_strip *strip, const lam_instruction *in, const bool multiplies,
                        const bool has_padding)
{
    lane_call call = call_of(strip, in);
    const int rows = call.arg[0].rows, cols = call.arg[0].cols;
    lane *first = (lane *)strip->totals + in->detail + (int64_t)strip->layer * rows * cols;
    const lane_matrix totals = matrix_of(first, rows, cols, cols, 1);
    FOR_TILES (tile, call) {
        FOR_PART (i, j, totals, LAM_PART_ALL) {
            const lane term = term_of(&call, multiplies, i, j);
            AT(totals, i, j) += has_padding ? live_part(strip, tile, term) : term;
        }
    }
}

/* Adds a few entries of one row over all the strip's tiles, in registers. */
INLINE void total_in_registers(const lam_strip *strip, const lam_instruction *in, lane_call call,
                               lane *totals)
{
    lane sums[BLOCK_COLS];
    FOR_BLOCK (j, BLOCK_COLS) sums[j] = totals[j];
    FOR_TILES (tile, call) {
        FOR_BLOCK (j, BLOCK_COLS) sums[j] += term_of(&call, true, 0, j);
    }
    FOR_BLOCK (j, BLOCK_COLS) totals[j] = sums[j];
}

/* For a column times a row, which is what a shared matrix's gradient is. */
INLINE void total_outer_products(const lam_strip *strip, const lam_instruction *in)
{
    const lane_call call = call_of(strip, in);
    const int rows = call.arg[0].rows, cols = call.arg[0].cols;
    lane *totals = (lane *)strip->totals + in->detail + (int64_t)strip->layer * rows * cols;
    for (int i = 0; i < rows; i++) {
        for (int j = 0; j < cols; j += BLOCK_COLS, totals += BLOCK_COLS) {
            lane_call block = call;
            block.arg[0] = matrix_of(&AT(call.arg[0], i, 0), 1, BLOCK_COLS, 0, 0);
            block.arg[1] = corner(call.arg[1], i, j);
            total_in_registers(strip, in, block, totals);
        }
    }
}

void LANES_NAME(total)(lam_strip *strip, const lam_instruction *in)
{
    const bool multiplies = in->options & LAM_DO_MULTIPLY;
    if (lam_folds(in))
        multiplies ? fold_tiles(strip, in, true) : fold_tiles(strip, in, false);
    else if (strip->n_matrices < strip->n_tiles * LANES)
        total_tiles(strip, in, multiplies, true);
    else if (multiplies && in->args->col_step == 0 && in->args->cols % BLOCK_COLS == 0)
        total_outer_products(strip, in);
    else
        multiplies ? total_tiles(strip, in, true, false) : total_tiles(strip, in, false, false);
}
