/* One matrix of a region that goes via a library, with the whole GPU as its team. The workspace
 * holds the team's meeting, the handover and the tile.
 *
 * The generated source has defined HANDOVER_AT and TILE_AT. */
#pragma once

#include "cuda/device/arguments.cuh"

/* After the dialect. */
#include "lanes/map.h"

static_assert(sizeof(meeting) <= HANDOVER_AT, "the host has left room for the meeting");

/* A lam_function, of arguments with the result's extents. Their steps may be 0, and
 * any may be the result. */
template <int function> LANE_FN lane lane_map(lane_call call)
{
    const int arity = arity_of(function);
    FOR_PART (i, j, call.result[0], call.part) {
        lane entry = function == LAM_FN_NUMBER ? call.alpha : lane_of(j);
        if (function == LAM_FN_TRIANGLE) {
            entry =
                is_in_triangle(call.options, i, j) ? AT(call.arg[0], i, j) : AT(call.arg[1], i, j);
        } else if (arity > 0) {
            const lane a = AT(call.arg[0], i, j);
            entry = entry_of<function>(a, arity > 1 ? AT(call.arg[1], i, j) : a,
                                       arity > 2 ? AT(call.arg[2], i, j) : a);
        }
        AT(call.result[0], i, j) = entry;
    }
    team_sync();
    return lane_of(0);
}

/* A copy goes through squares of shared memory, so that it can read and write along memory both. */
constexpr int SQUARE = 64;
__shared__ lane square[SQUARE][SQUARE + 1];

struct strided {
    lane *data;
    int64 row_stride, col_stride;
};

/* Calls move(memory, shared) for each entry of the square at (top, left), in the order of memory.
 */
template <int ROWS, int COLS, class Move>
LANE_FN void for_square(strided m, int top, int left, Move move)
{
    const bool down = llabs(m.row_stride) < llabs(m.col_stride);
    UNROLL
    for (int pass = 0; pass < SQUARE * SQUARE / THREADS; pass++) {
        const int along = threadIdx.x % SQUARE, line = (pass * THREADS + threadIdx.x) / SQUARE;
        const int i = down ? along : line, j = down ? line : along;
        if (top + i < ROWS && left + j < COLS)
            move(m.data[(top + i) * m.row_stride + (left + j) * m.col_stride], square[i][j]);
    }
    __syncthreads();
}

template <int ROWS, int COLS, int PART> LANE_FN void copy_strided(strided from, strided to)
{
    if constexpr (ROWS < WARP / 2 || COLS < WARP / 2) {
        for (int e = team_rank(); e < ROWS * COLS; e += TEAM) {
            const int i = ROWS > COLS ? e % ROWS : e / COLS, j = ROWS > COLS ? e / ROWS : e % COLS;
            to.data[i * to.row_stride + j * to.col_stride] =
                from.data[i * from.row_stride + j * from.col_stride];
        }
    } else {
        constexpr int DOWN = (ROWS + SQUARE - 1) / SQUARE, ACROSS = (COLS + SQUARE - 1) / SQUARE;
        for (int index = blockIdx.x; index < DOWN * ACROSS; index += TEAM_BLOCKS) {
            const int top = index / ACROSS * SQUARE, left = index % ACROSS * SQUARE;
            if ((PART == LAM_PART_LOWER && left > top) || (PART == LAM_PART_UPPER && left < top))
                continue;
            for_square<ROWS, COLS>(from, top, left,
                                   [](lane &memory, lane &shared) { shared = memory; });
            for_square<ROWS, COLS>(to, top, left,
                                   [](lane &memory, lane &shared) { memory = shared; });
        }
    }
}

/* Offers generated code what a group of device/slots.cuh does. */
struct lone_matrix {
    const arguments &args;
    lane *tile;
    lam_handover *handover;

    LANE_FN lone_matrix(const arguments &args)
        : args(args), tile((lane *)(args.workspace + TILE_AT)),
          handover((lam_handover *)(args.workspace + HANDOVER_AT))
    {
        if (threadIdx.x == 0) team_meeting = (meeting *)args.workspace;
        __syncthreads();
    }

    LANE_FN strided in_memory(int operand) const
    {
        const auto &given = args.operands[operand];
        return {(lane *)given.data + args.offset_of(operand, args.matrix, 0), given.row_stride,
                given.col_stride};
    }

    template <class STEPS, int PART, layout> LANE_FN void load(int operand, lane *to) const
    {
        copy_strided<STEPS::ROWS, STEPS::COLS, PART>(in_memory(operand),
                                                     {to, STEPS::ROW_STEP, STEPS::COL_STEP});
    }

    template <class STEPS, int PART, layout> LANE_FN void store(int operand, lane *from) const
    {
        copy_strided<STEPS::ROWS, STEPS::COLS, PART>({from, STEPS::ROW_STEP, STEPS::COL_STEP},
                                                     in_memory(operand));
    }

    LANE_FN void report(int operand, int check, int layer, lane code) const
    {
        args.report(args.matrix, 0, layer, operand, check, (int)code);
    }
};
