/* Reads a table in memory by indices that are in the tile. Each team reads for itself. */
#pragma once

#include "cuda/device/slots.cuh"
#include "lanes/pick.h"

/* As lane_pick, but its only argument is the indices. The table's elements are of type T. */
template <class T> LANE_FN lane lane_lookup(const group &g, int operand, int layer, lane_call call)
{
    const auto &table = g.args.operands[operand];
    const lane_matrix indices = call.arg[0];
    const T *first = (const T *)table.data + g.args.offset_of(operand, g.own_matrix(), g.iteration);
    lane code = NO_FAILED_ENTRY;
    FOR_ENTRIES (i, j, call.result[0]) {
        const integer position = position_of(integer_at(&AT(indices, i, j), 0), table.picks);
        const T found = first[max(position, 0LL) * table.pick_stride + table.within(layer, i, j)];
        lane *entry = &AT(call.result[0], i, j);
        to_tile(entry, position < 0 ? T() : found);
        if (call.detail == LAM_REALS) *entry = position < 0 ? missing_entry(LAM_REALS) : *entry;
        code = fail_at(position < 0, code, indices, i, j);
    }
    return first_failed_entry(code);
}
