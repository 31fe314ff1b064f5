/* Runs the instructions on integers over one strip. Compiled once per variant; see cpu/simd.h. */
#include "cpu/region/call.h"

/* After the dialect. */
#include "lanes/integers.h"
#include "lanes/pick.h"

/* For work by entries, on one number in each tile: the whole strip as one column. */
INLINE lane_call down_the_tiles(const lam_strip *strip, const lam_instruction *in, lane_call call)
{
    FOR_BLOCK (arg, LAM_REGION_MAX_ARGS) call.arg[arg] = rows_of_tiles(strip, in->args[arg]);
    call.result[0] = top_left(rows_of_tiles(strip, in->results[0]), strip->n_tiles, 1);
    return call;
}

INLINE bool has_one_entry(const lam_instruction *in)
{
    return in->results->rows == 1 && in->results->cols == 1;
}

/* Each of the steps below makes constants of what would keep a loop over the lanes from being one
 * of vectors. */

INLINE void map_tiles(const lam_strip *strip, const lam_instruction *in, const int function)
{
    lane_call call = call_of(strip, in);
    call.detail = function;
    if (function == LAM_FN_NUMBER) call.number = strip->scalars[in->alpha];
    if (has_one_entry(in)) {
        lane_integer_map(down_the_tiles(strip, in, call));
        return;
    }
    FOR_TILES (tile, call) lane_integer_map(call);
}

void LANES_NAME(integer_map)(lam_strip *strip, const lam_instruction *in)
{
#define ROW(id, name, arity, cost, traits, ...)                                                    \
    if (LAM_FN_TAKES_INTEGERS & (traits) && in->detail == (id)) map_tiles(strip, in, id);
    LAM_FUNCTION_TABLE(ROW)
#undef ROW
}

INLINE void sum_tiles(const lam_strip *strip, const lam_instruction *in, const unsigned multiplies)
{
    lane_call call = call_of(strip, in);
    call.options = (call.options & ~LAM_DO_MULTIPLY) | multiplies;
    FOR_TILES (tile, call) lane_integer_sum(call);
}

void LANES_NAME(integer_sum)(lam_strip *strip, const lam_instruction *in)
{
    if (in->options & LAM_DO_MULTIPLY)
        sum_tiles(strip, in, LAM_DO_MULTIPLY);
    else
        sum_tiles(strip, in, 0);
}

INLINE void cast_tiles(const lam_strip *strip, const lam_instruction *in, const lam_tile_type to,
                       const unsigned options)
{
    lane_call call = call_of(strip, in);
    call.detail = to;
    call.options = options;
    if (has_one_entry(in)) {
        lane_cast(down_the_tiles(strip, in, call));
        return;
    }
    FOR_TILES (tile, call) lane_cast(call);
}

void LANES_NAME(cast)(lam_strip *strip, const lam_instruction *in)
{
    if (in->detail == LAM_INTEGERS)
        cast_tiles(strip, in, LAM_INTEGERS, in->options);
    else if (in->detail == LAM_TRUTHS)
        cast_tiles(strip, in, LAM_TRUTHS, 0);
    else if (in->options & LAM_DO_UNSIGNED)
        cast_tiles(strip, in, LAM_REALS, LAM_DO_UNSIGNED);
    else
        cast_tiles(strip, in, LAM_REALS, 0);
}

/* Notes a tile's failures, given the codes of an algorithm of lanes/pick.h. */
static void report_entries(lam_strip *strip, const lam_instruction *in, int tile, lane codes)
{
    if (in->check == LAM_NONE || !any(codes != lane_of(0))) return;
    for (int l = 0; l < LANES; l++) {
        const int entry = lane_index(codes, l) - 1, cols = in->args->cols;
        if (entry >= 0) note_failed_entry(strip, in, tile * LANES + l, entry / cols, entry % cols);
    }
}

/* Whether each index is the same for all the tile's matrices, as a constant is, and is in range. */
INLINE bool picks_alike(lane_matrix indices, int extent)
{
    if (indices.row_step == 0) indices.rows = 1;
    if (indices.col_step == 0) indices.cols = 1;
    FOR_ENTRIES (i, j, indices) {
        const integer first = integer_at(&AT(indices, i, j), 0);
        integer differences = 0;
        for (int l = 0; l < LANES; l++) differences |= integer_at(&AT(indices, i, j), l) ^ first;
        if (differences || position_of(first, extent) < 0) return false;
    }
    return true;
}

/* lane_pick, for such indices: it moves whole vectors. */
INLINE void pick_vectors(lane_call call)
{
    lane_matrix choices = call.arg[2];
    FOR_ENTRIES (i, j, call.result[0]) {
        const integer index = integer_at(&AT(call.arg[0], i, j), 0);
        choices.data = &AT(call.arg[1], i, j);
        AT(call.result[0], i, j) = ENTRY(choices, index < 0 ? index + choices.cols : index);
    }
}

INLINE void pick_tiles(lam_strip *strip, const lam_instruction *in, const lam_tile_type type)
{
    lane_call call = call_of(strip, in);
    call.detail = type;
    FOR_TILES (tile, call) {
        if (type != LAM_INTEGERS && picks_alike(call.arg[0], call.arg[2].cols))
            pick_vectors(call);
        else
            report_entries(strip, in, tile, lane_pick(call));
    }
}

void LANES_NAME(pick)(lam_strip *strip, const lam_instruction *in)
{
    switch (in->detail) {
    case LAM_INTEGERS: pick_tiles(strip, in, LAM_INTEGERS); break;
    case LAM_TRUTHS: pick_tiles(strip, in, LAM_TRUTHS); break;
    default: pick_tiles(strip, in, LAM_REALS);
    }
}

void LANES_NAME(check)(lam_strip *strip, const lam_instruction *in)
{
    lane_call call = call_of(strip, in);
    FOR_TILES (tile, call) report_entries(strip, in, tile, lane_check(call));
}
