/* A block takes a group of matrices at a time, and gives each a slot. All its threads move the
 * group between memory and the slots together, so that accesses coalesce.
 *
 * The generated source has defined COMMON, SLOT, N_BATCH_SUMS and SLOTS_ARE_SHARED; if they are
 * not, they are in the workspace, after each block's batch sums. */
#pragma once

#include "cuda/device/arguments.cuh"
#include "cuda/device/fetch.cuh"
#include "cuda/device/periods.cuh"

constexpr int GROUP = THREADS / TEAM;

/* Of each matrix in the operand at hand. Dividing by the batch's extents is too slow to repeat for
 * each element. */
__shared__ int64 offsets[BATCH_RANK > 1 ? GROUP : 1];

/* A bool in memory, where any byte but 0 is true. */
struct truth {
    unsigned char byte;

    LANE_FN explicit operator lane() const
    {
        return byte != 0;
    }
};

/* Between an element in memory and its entry of a tile: for integers, reals and truths. */
template <class T> LANE_FN void to_tile(lane *entry, T x)
{
    set_integer(entry, 0, (integer)x);
}

LANE_FN void to_tile(lane *entry, lane x)
{
    *entry = x;
}

LANE_FN void to_tile(lane *entry, truth x)
{
    *entry = (lane)x;
}

template <class T> LANE_FN void to_memory(T *memory, const lane *entry)
{
    *memory = (T)integer_at(entry, 0);
}

LANE_FN void to_memory(lane *memory, const lane *entry)
{
    *memory = *entry;
}

LANE_FN void to_memory(truth *memory, const lane *entry)
{
    memory->byte = *entry != 0;
}

template <class T> LANE_FN void start_copy(lane *slot, const T *memory)
{
    to_tile(slot, *memory);
}

LANE_FN void start_copy(lane *slot, const lane *memory)
{
    if constexpr (SLOTS_ARE_SHARED)
        start_fetch(slot, memory, true);
    else
        *slot = *memory;
}

/* The most that a thread can move at once. */
struct alignas(16) chunk {
    lane entries[16 / sizeof(lane)];
};

template <bool LOADS, class T> LANE_FN void move_one(T *memory, T *slot)
{
    if constexpr (LOADS)
        start_fetch(slot, memory, true);
    else
        *memory = *slot;
}

/* Whether a group's matrices lie among the slots just as they do in memory. */
template <class S, layout LAYOUT, class T, int SPACING> constexpr bool is_flat = false;
template <class S, int SPACING>
constexpr bool is_flat<S, PACKED, lane, SPACING> =
    IN_REGISTERS &&SLOTS_ARE_SHARED &&SPACING == S::SIZE &&S::IS_DENSE;

/* A thread's own matrix, on its way from memory. */
template <class S, layout, class T> struct fetched {
    T elements[S::SIZE + 1];

    LANE_FN void move_to(lane *to) const
    {
        UNROLL
        for (int e = 0; e < S::SIZE; e++) to_tile(to + S::offset(e), elements[e]);
    }
};

struct group {
    const arguments &args;
    lane *slots;
    int64 first; /* matrix */
    int64 iteration = 0;
    int count;

    LANE_FN group(const arguments &args, lane *shared)
        : args(args),
          slots(SLOTS_ARE_SHARED
                    ? shared + COMMON
                    : (lane *)((double *)args.workspace + (int64)gridDim.x * N_BATCH_SUMS) +
                          (int64)blockIdx.x * GROUP * SLOT),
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

    LANE_FN bool is_live() const
    {
        return threadIdx.x / TEAM < count;
    }

    /* A team past the end of the batch works on whatever its slot holds, and is never stored. */
    LANE_FN lane *own_slot(int64 spacing = SLOT) const
    {
        return slots + threadIdx.x / TEAM * spacing;
    }

    /* Past the end of the batch, the last one. */
    LANE_FN int64 own_matrix() const
    {
        return first + min((int)threadIdx.x / TEAM, count - 1);
    }

    /* Calls move(matrix, e, at, in_slots) for each entry e of each matrix: `at` is its offset in
     * the operand, and `in_slots` that from the first matrix's, with SPACING between the matrices.
     */
    template <class S, int PART, layout LAYOUT, int SPACING, class Move>
    LANE_FN void for_elements(int operand, Move move) const
    {
        static_assert(S::SIZE > 0, "an empty operand is never moved");
        if constexpr (BATCH_RANK > 1) {
            __syncthreads();
            if (threadIdx.x < count)
                offsets[threadIdx.x] = args.offset_of(operand, first + threadIdx.x, iteration);
            __syncthreads();
        }
        constexpr int MATRICES = LAYOUT == SHARED ? 1 : GROUP;
        constexpr int PERIOD = best_period<S>(MATRICES), REPEATS = MATRICES * S::SIZE / PERIOD;
        const int end = LAYOUT == SHARED ? first == 0 : count;
        const auto &given = args.operands[operand];
        const int64 start = LAYOUT == PACKED ? first * S::SIZE + iteration * given.iteration_stride
                            : BATCH_RANK > 1 ? 0
                                             : args.offset_of(operand, first, iteration);
        const auto in_memory = [&](element_of_group<S> e) -> int64 {
            const int64 within = LAYOUT == PACKED || LAYOUT == DENSE
                                     ? e.entry
                                     : given.within(S::layer(e.entry), e.row(), e.col());
            return within + (LAYOUT == PACKED ? e.matrix * S::SIZE
                             : BATCH_RANK > 1 ? 0
                                              : e.matrix * given.batch_strides[0]);
        };
        constexpr int PASSES = (PERIOD - 1) / THREADS + 1,
                      AT_ONCE = REPEATS < 32 ? 32 / REPEATS : 1;
#pragma unroll AT_ONCE
        for (int pass = 0; pass < PASSES; pass++) {
            const unsigned position = pass * THREADS + threadIdx.x % THREADS;
            if (PERIOD % THREADS && position >= PERIOD) break;
            const element_of_group<S> own(position, PERIOD);
            const int64 own_at = start + in_memory(own);
            const int own_in_slots = own.in_slots(SPACING);
#pragma unroll MOST_REPEATS
            for (int repeat = 0; repeat < REPEATS; repeat++) {
                const element_of_group<S> shift(repeat * PERIOD, MATRICES * S::SIZE);
                const int matrix = own.matrix + shift.matrix, i = own.row() + shift.row();
                if (matrix >= end || (PART == LAM_PART_LOWER && own.col() > i) ||
                    (PART == LAM_PART_UPPER && own.col() < i))
                    continue;
                const int64 further = in_memory(shift) + (BATCH_RANK > 1 ? offsets[matrix] : 0);
                move(matrix, own.entry + shift.entry, offset{own_at, further},
                     offset{own_in_slots, shift.in_slots(SPACING)});
            }
        }
    }

    /* For a group that lies in the slots as it does in memory. It goes in chunks, if it can. */
    template <int SIZE, bool LOADS> LANE_FN void move_flat(int operand, lane *slots) const
    {
        constexpr int CHUNKS = GROUP * SIZE * sizeof(lane) / sizeof(chunk);
        const auto &given = args.operands[operand];
        lane *const memory = (lane *)given.data + first * SIZE + iteration * given.iteration_stride;
        if (count == GROUP && (unsigned long long)memory % sizeof(chunk) == 0) {
            chunk *const own_memory = (chunk *)memory + threadIdx.x, *const own = (chunk *)slots +
                                                                                  threadIdx.x;
            UNROLL
            for (int at = 0; at < CHUNKS; at += THREADS)
                if (at + THREADS <= CHUNKS || at + threadIdx.x < CHUNKS)
                    move_one<LOADS>(own_memory + at, own + at);
        } else {
#pragma unroll 4
            for (int e = threadIdx.x; e < count * SIZE; e += THREADS)
                move_one<LOADS>(memory + e, slots + e);
        }
    }

    /* `to` is the first matrix's place. The elements, of type T, have arrived only after
     * finish_loads. */
    template <class S, int PART, layout LAYOUT, class T, int SPACING>
    LANE_FN void load(int operand, lane *to) const
    {
        const T *data = (const T *)args.operands[operand].data;
        if constexpr (is_flat<S, LAYOUT, T, SPACING>)
            move_flat<S::SIZE, true>(operand, to);
        else
            for_elements<S, PART, LAYOUT == SHARED ? STRIDED : LAYOUT, SPACING>(
                operand, [=](int, int, offset at, offset in_slots) {
                    start_copy(to + in_slots, data + at);
                });
    }

    /* As load, but to reals. */
    template <class S, int PART, layout LAYOUT, class T, int SPACING>
    LANE_FN void convert(int operand, lane *to) const
    {
        const T *data = (const T *)args.operands[operand].data;
        for_elements<S, PART, LAYOUT == SHARED ? STRIDED : LAYOUT, SPACING>(
            operand,
            [=](int, int, offset at, offset in_slots) { *(to + in_slots) = (lane) * (data + at); });
    }

    /* As load, by way of the indices. One out of range gives NaN. */
    template <class S, int PART, layout LAYOUT, class Index, int SPACING>
    LANE_FN void gather(int indices, int table, int check, lane *to) const
    {
        const auto &rows = args.operands[table];
        for_elements<S, PART, STRIDED, SPACING>(indices, [&](int matrix, int e, offset at,
                                                             offset in_slots) {
            int64 pick = __ldg((const Index *)args.operands[indices].data + at);
            pick += pick < 0 ? rows.picks : 0;
            if (pick >= 0 && pick < rows.picks) {
                start_copy(to + in_slots, (const lane *)rows.data + pick * rows.pick_stride +
                                              args.offset_of(table, first + matrix, iteration) +
                                              rows.within(S::layer(e), S::row(e), S::col(e)));
                return;
            }
            *(to + in_slots) = LANE_NAN;
            if (check >= 0)
                args.note_failure(check, first + matrix, iteration,
                                  args.operands[check].within(S::layer(e), S::row(e), S::col(e)),
                                  0);
        });
    }

    LANE_FN void finish_loads() const
    {
        if constexpr (SLOTS_ARE_SHARED) await_fetches<0>();
        __syncthreads();
    }

    /* `from` is the first matrix's place, or with no SPACING among the common values. */
    template <class S, int PART, layout LAYOUT, class T, int SPACING>
    LANE_FN void store(int operand, lane *from) const
    {
        T *data = (T *)args.operands[operand].data;
        if constexpr (is_flat<S, LAYOUT, T, SPACING> && PART == LAM_PART_ALL)
            move_flat<S::SIZE, false>(operand, from);
        else
            for_elements<S, PART, LAYOUT, SPACING>(operand,
                                                   [=](int, int, offset at, offset in_slots) {
                                                       to_memory(data + at, from + in_slots);
                                                   });
    }

    /* Once for the block, of an operand that the batch shares. */
    template <class S, int, layout, class T, int>
    LANE_FN void load_common(int operand, lane *to) const
    {
        const auto &from = args.operands[operand];
        for (unsigned e = threadIdx.x; e < S::SIZE; e += THREADS)
            to_tile(to + S::offset(e),
                    ((const T *)from.data)[from.within(S::layer(e), S::row(e), S::col(e))]);
    }

    /* A thread's own matrix, between memory and its registers. */
    template <class S, layout LAYOUT, class T>
    LANE_FN T *own_entry(int operand, int64 iteration, int e) const
    {
        const auto &given = args.operands[operand];
        T *const start =
            (T *)given.data + (LAYOUT == PACKED
                                   ? own_matrix() * S::SIZE + iteration * given.iteration_stride
                                   : args.offset_of(operand, own_matrix(), iteration));
        return start + (LAYOUT == PACKED || LAYOUT == DENSE
                            ? e
                            : given.within(S::layer(e), S::row(e), S::col(e)));
    }

    template <class S, int, layout LAYOUT, class T>
    LANE_FN fetched<S, LAYOUT, T> fetch_own(int operand, int64 iteration) const
    {
        fetched<S, LAYOUT, T> own;
        UNROLL
        for (int e = 0; e < S::SIZE; e++)
            own.elements[e] = *own_entry<S, LAYOUT, T>(operand, iteration, e);
        return own;
    }

    template <class S, int PART, layout LAYOUT, class T = lane>
    LANE_FN void load_own(int operand, lane *to) const
    {
        fetch_own<S, PART, LAYOUT, T>(operand, iteration).move_to(to);
    }

    /* Takes what was fetched for this iteration, and fetches the next one's. */
    template <class S, layout LAYOUT, class T>
    LANE_FN void load_fetched(fetched<S, LAYOUT, T> &ahead, int operand, lane *to) const
    {
        ahead.move_to(to);
        const int64 next = min(iteration + 1, args.iterations - 1);
        ahead = fetch_own<S, LAM_PART_ALL, LAYOUT, T>(operand, next);
    }

    template <class S, int, layout LAYOUT, class T = lane>
    LANE_FN void store_own(int operand, const lane *from) const
    {
        if (LAYOUT == SHARED ? first + threadIdx.x > 0 : !is_live()) return;
        UNROLL
        for (int e = 0; e < S::SIZE; e++)
            to_memory(own_entry<S, LAYOUT, T>(operand, iteration, e), from + S::offset(e));
    }

    /* Whether any of its matrix's truths holds. */
    template <class S> LANE_FN bool is_going(const lane *truths) const
    {
        bool holds = false;
        UNROLL
        for (int e = 0; e < S::SIZE; e++) holds |= truths[S::offset(e)] != 0;
        return holds && is_live();
    }

    /* The same for the whole group. Every thread of the block must ask. */
    template <class S> LANE_FN bool is_any_going(const lane *truths) const
    {
        const bool holds = is_going<S>(truths);
        return THREADS == WARP ? __any_sync(WHOLE_WARP, holds) : __syncthreads_or(holds);
    }

    LANE_FN void report(int operand, int check, int layer, lane code) const
    {
        if (is_live())
            args.report(first + threadIdx.x / TEAM, iteration, layer, operand, check, (int)code);
    }

    /* For the code of an algorithm of lanes/pick.h, on matrices with so many columns. */
    LANE_FN void report_entry(int check, int layer, int cols, lane code) const
    {
        const int entry = (int)code - 1;
        if (check >= 0 && entry >= 0 && is_live() && team_rank() == 0)
            args.note_failure(check, own_matrix(), iteration,
                              args.operands[check].within(layer, entry / cols, entry % cols), 0);
    }
};

/* From a thread's registers to its slot, where the entries lie as TO says. */
template <class FROM, class TO> LANE_FN void to_slot(lane *to, const lane *from)
{
    UNROLL
    for (int e = 0; e < FROM::SIZE; e++)
        if ((TO::LAYER_STEP || !TO::layer(e)) && (TO::ROW_STEP || !TO::row(e)) &&
            (TO::COL_STEP || !TO::col(e)))
            to[TO::offset(e)] = from[FROM::offset(e)];
}
