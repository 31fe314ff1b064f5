/* Algorithms that can fail at any entry: picking by index, and checks.
 *
 * Their code is 0, or 1 + the row-major position of the first entry that failed. */
#ifndef LAM_LANES_PICK_H
#define LAM_LANES_PICK_H

#include "lanes/numbers.h"

/* While an algorithm runs, the code of a matrix that has not failed. */
#define NO_FAILED_ENTRY lane_of(LANE_INFINITY)

LANE_FN lane fail_at(mask fails, lane code, lane_matrix m, int i, int j)
{
    return lane_select(fails, lane_min(code, lane_of(1 + i * m.cols + j)), code);
}

/* Ends an algorithm, and gives the code on which its team agrees. */
LANE_FN lane first_failed_entry(lane code)
{
    code = team_min(code);
    team_sync();
    return lane_select(is_finite(code), code, lane_of(0));
}

/* A negative index counts from the end. One that is out of range gives -1. */
LANE_FN integer position_of(integer index, integer extent)
{
    return index < -extent || index >= extent ? -1 : index < 0 ? index + extent : index;
}

/* What an index that is out of range picks, unless that is an integer: then it is 0. */
LANE_FN lane missing_entry(int type)
{
    return type == LAM_REALS ? lane_of(LANE_NAN) : lane_of(0);
}

/* Sets matrix l's entry to that of a vector at a position, or at -1 to the missing entry. Registers
 * can be indexed only by constants, so there every entry is a candidate. */
LANE_FN void pick_entry(lane *entry, int l, lane_matrix from, int position, int type)
{
    const lane missing = missing_entry(type);
    element real = OF_MATRIX(missing, l);
    integer whole = 0;
    const int first = IN_REGISTERS || position < 0 ? 0 : position;
    FOR_EACH (k, first, IN_REGISTERS ? from.cols : first + 1) {
        const integer its_whole = type == LAM_INTEGERS ? integer_at(&ENTRY(from, k), l) : 0;
        const element its_real = OF_MATRIX(ENTRY(from, k), l);
        whole = k == position ? its_whole : whole;
        real = k == position ? its_real : real;
    }
    if (type == LAM_INTEGERS)
        set_integer(entry, l, whole);
    else
        OF_MATRIX(*entry, l) = real;
}

/* The arguments are the indices; what each entry would be if its index were 0; and a vector that
 * runs along the indexed axis. `detail` is the result's lam_tile_type. */
LANE_FN lane lane_pick(lane_call call)
{
    const lane_matrix indices = call.arg[0];
    lane_matrix choices = call.arg[2];
    lane code = NO_FAILED_ENTRY;
    FOR_ENTRIES (i, j, call.result[0]) {
        lane positions = lane_of(0);
        choices.data = &AT(call.arg[1], i, j);
        FOR_LANES (l) {
            const int position = (int)position_of(integer_at(&AT(indices, i, j), l), choices.cols);
            pick_entry(&AT(call.result[0], i, j), l, choices, position, call.detail);
            OF_MATRIX(positions, l) = (element)position;
        }
        code = fail_at(positions < lane_of(0), code, indices, i, j);
    }
    return first_failed_entry(code);
}

/* An entry fails if it is not 0. */
LANE_FN lane lane_check(lane_call call)
{
    const lane_matrix fails = call.arg[0];
    lane code = NO_FAILED_ENTRY;
    FOR_ENTRIES (i, j, fails) code = fail_at(AT(fails, i, j) != lane_of(0), code, fails, i, j);
    return first_failed_entry(code);
}

#endif
