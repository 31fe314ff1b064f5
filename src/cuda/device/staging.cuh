/* A block takes a group of matrices at a time, and gives each a slot that holds its tile. All its
 * threads move the group between memory and the slots together, so that accesses coalesce.
 *
 * The generated source has defined SLOT and SLOTS_ARE_SHARED; if they are not, they are in the
 * workspace. */
#pragma once

#include "cuda/device/arguments.cuh"

constexpr int GROUP = THREADS / TEAM;

struct group {
    const arguments &args;
    lane *slots;
    int64 first; /* matrix */
    int count;

    LANE_FN group(const arguments &args, lane *shared)
        : args(args),
          slots(SLOTS_ARE_SHARED ? shared
                                 : (lane *)args.workspace + (int64)blockIdx.x * GROUP * SLOT),
          first((int64)blockIdx.x * GROUP)
    {
    }

    LANE_FN bool start()
    {
        count = (int)min((int64)GROUP, args.batch - first);
        return first < args.batch;
    }

    LANE_FN void advance()
    {
        first += (int64)gridDim.x * GROUP;
    }

    /* A team past the end of the batch works on whatever its slot holds, and is never stored. */
    LANE_FN lane *own_slot() const
    {
        return slots + threadIdx.x / TEAM * SLOT;
    }

    /* Calls move(memory, slot) for each element. PACKED: the whole batch is one dense array. */
    template <int ROWS, int COLS, int ROW_STEP, int COL_STEP, part PART, bool PACKED, class Move>
    LANE_FN void for_elements(int operand, int offset, Move move) const
    {
        constexpr unsigned SIZE = ROWS * COLS;
        /* Dividing by the batch's extents is too slow to repeat for each element. */
        __shared__ int64 offsets[BATCH_RANK > 1 ? GROUP : 1];
        if constexpr (BATCH_RANK > 1) {
            __syncthreads();
            if (threadIdx.x < count)
                offsets[threadIdx.x] = args.offset_of(operand, first + threadIdx.x);
            __syncthreads();
        }
        const auto &from = args.operands[operand];
        lane *data = (lane *)from.data + (PACKED ? first * SIZE : 0);
        /* Constant bounds let the compiler divide in 16 bits. */
        __builtin_assume(threadIdx.x < THREADS);
        constexpr unsigned TURNS = (GROUP * SIZE + THREADS - 1) / THREADS;
#pragma unroll 8
        for (unsigned turn = 0; turn < TURNS; turn++) {
            unsigned e = turn * THREADS + threadIdx.x, line = e / COLS, matrix = e / SIZE;
            int i = line - matrix * ROWS, j = e - line * COLS;
            if (e >= count * SIZE || (PART == LOWER && j > i) || (PART == UPPER && j < i)) continue;
            int64 at = PACKED ? e
                              : (BATCH_RANK > 1 ? offsets[matrix]
                                                : args.offset_of(operand, first + matrix)) +
                                    i * from.row_stride + j * from.col_stride;
            /* matrix * SLOT + i * ROW_STEP + j * COL_STEP, in a form whose terms often vanish. */
            unsigned in_slots = e * COL_STEP + line * (ROW_STEP - 1U * COLS * COL_STEP) +
                                matrix * (SLOT - 1U * ROWS * ROW_STEP);
            move(data + at, slots + offset + in_slots);
        }
    }

    /* The elements have arrived only after finish_loads. */
    template <int ROWS, int COLS, int ROW_STEP, int COL_STEP, part PART, bool PACKED>
    LANE_FN void load(int operand, int offset) const
    {
        for_elements<ROWS, COLS, ROW_STEP, COL_STEP, PART, PACKED>(
            operand, offset, [](const lane *memory, lane *slot) {
#if __CUDA_ARCH__ >= 800 && SLOTS_ARE_SHARED
                /* It needs no register, so the whole group can be in flight at once. */
                asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(
                                 (unsigned)__cvta_generic_to_shared(slot)),
                             "l"(memory), "n"(sizeof(lane)));
#else
                *slot = *memory;
#endif
            });
    }

    LANE_FN void finish_loads() const
    {
#if __CUDA_ARCH__ >= 800 && SLOTS_ARE_SHARED
        asm volatile("cp.async.wait_all;" ::: "memory");
#endif
        __syncthreads();
    }

    template <int ROWS, int COLS, int ROW_STEP, int COL_STEP, part PART, bool PACKED>
    LANE_FN void store(int operand, int offset) const
    {
        for_elements<ROWS, COLS, ROW_STEP, COL_STEP, PART, PACKED>(
            operand, offset, [](lane *memory, const lane *slot) { *memory = *slot; });
    }

    LANE_FN void report(int operand, int check, lane code) const
    {
        int matrix = threadIdx.x / TEAM;
        if (matrix < count) args.report(first + matrix, operand, check, (int)code);
    }
};

/* Moves a value between a slot and the registers of the one thread that works on it. */
template <int ROWS, int COLS, int ROW_STEP, int COL_STEP>
LANE_FN void copy_value(lane *to, const lane *from, int offset)
{
    UNROLL
    for (int i = 0; i < ROWS; i++) {
        UNROLL
        for (int j = 0; j < COLS; j++)
            to[offset + i * ROW_STEP + j * COL_STEP] = from[offset + i * ROW_STEP + j * COL_STEP];
    }
}
