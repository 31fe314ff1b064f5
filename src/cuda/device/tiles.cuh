/* A contraction that reads and writes any strides directly. A block computes one tile of c, in its
 * threads' registers, from panels that arrive a few steps ahead of their use.
 *
 * The generated source has defined what codegen/contract.c lists. */
#pragma once

#include "cuda/device/halves.cuh"
#include "cuda/device/mma.cuh"
#include "cuda/device/panels.cuh"

/* As tiles_arguments on the host. */
struct arguments {
    const type_a *a;
    const type_b *b;
    type_c *c;
    const type_sum *bias;
    split_product split;
    double alpha, beta;
    int64 share, layer_stride; /* each blockIdx.y has so many terms, and a c of its own */
    line_nest rows, columns;
    nest batch, terms;
    nest blocks; /* give the first row, the first column and the batch */
    axis axes[N_AXES];
};

typedef side<THREAD_ROWS, LANES_DOWN, WARPS_DOWN, A_ALONG_TERMS> row_side;
typedef side<THREAD_COLUMNS, 32 / LANES_DOWN, WARPS_ACROSS, B_ALONG_TERMS> column_side;

/* The threads locate the terms of so many steps at once. */
constexpr int WINDOW_STEPS = THREADS / DEPTH, WINDOW = WINDOW_STEPS * DEPTH;

/* The buffers come last, since a short sum is given only those that it fills. */
struct shared_memory {
    row_side rows;
    column_side columns;
    struct alignas(16) {
        offset a[WINDOW], b[WINDOW];
    } terms[2];
    struct buffer {
        row_side::panel a;
        column_side::panel b;
    } buffers[BUFFERS];
};
static_assert(sizeof(shared_memory) - BUFFERS * BUFFER_BYTES <= TABLE_BYTES &&
              sizeof(shared_memory::buffer) == BUFFER_BYTES);

struct tile {
    const arguments &args;
    shared_memory &shared;
    position batch, first_row, first_column;
    offsets origin;
    row_side::seat row;
    column_side::seat column;
    type_sum sums[THREAD_COLUMNS][THREAD_ROWS];

    DEVICE tile(const arguments &args, shared_memory &shared) : args(args), shared(shared)
    {
        const offsets corner = args.blocks.locate(args.axes, blockIdx.x);
        first_row = corner.a, first_column = corner.b, batch = corner.c;
        origin = args.batch.locate(args.axes, batch);
        shared.rows.locate(args.axes, args.rows, first_row);
        shared.columns.locate(args.axes, args.columns, first_column);

        /* Shared memory serves a vector twice as fast to lanes that want it in pairs, which are 1
         * or 2 apart. So those two bits of a lane's number go to different sides. The tensor cores
         * have an order of their own. */
        constexpr int PAIR = USES_TENSOR_CORES ? 4 : LANES_DOWN < 32 ? 2 : 1;
        const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
        row = {warp % WARPS_DOWN, lane / PAIR % LANES_DOWN};
        column = {warp / WARPS_DOWN, lane % PAIR + lane / (PAIR * LANES_DOWN) * PAIR};
    }

    /* Calls `visit` with each of this thread's sums, and its row and column in the tile. */
    template <class Visit> DEVICE void for_sums(Visit visit)
    {
#pragma unroll
        for (int j = 0; j < THREAD_COLUMNS; j++) {
#pragma unroll
            for (int i = 0; i < THREAD_ROWS; i++) visit(sums[j][i], row.line(i), column.line(j));
        }
    }

#if USES_TENSOR_CORES
    /* float64, 16 rows by 8 columns by 4 terms at a time. A lane brings one term of its own two
     * rows, and of one column of the lane whose number across is half its own number down. */
    DEVICE void add_products(const shared_memory::buffer &panels)
    {
#pragma unroll
        for (int first = 0; first < DEPTH; first += 4) {
            double x[THREAD_ROWS];
            row.read(panels.a, first + column.lane, x);
#pragma unroll
            for (int j = 0; j < THREAD_COLUMNS; j += 2) {
                const int slot = column_side::slot_of(column.warp, row.lane / 2, j) + row.lane % 2;
                const double y = panels.b.at[first + column.lane][slot];
#pragma unroll
                for (int i = 0; i < THREAD_ROWS; i += 2)
                    add_to_squares(sums[j][i], sums[j + 1][i], sums[j][i + 1], sums[j + 1][i + 1],
                                   x[i], x[i + 1], y);
            }
        }
    }
#else
    DEVICE void add_products(const shared_memory::buffer &panels)
    {
#pragma unroll
        for (int term = 0; term < DEPTH; term++) {
            type_sum x[THREAD_ROWS], y[THREAD_COLUMNS];
            row.read(panels.a, term, x);
            column.read(panels.b, term, y);
#pragma unroll
            for (int j = 0; j < THREAD_COLUMNS; j++) {
#pragma unroll
                for (int i = 0; i < THREAD_ROWS; i++) sums[j][i] = sums[j][i] + x[i] * y[j];
            }
        }
    }
#endif

    /* Adds each sum to its total. It then starts again from zero or, at the end, is that total. */
    DEVICE void drain(type_total *totals, bool ends)
    {
        for_sums([&](type_sum &sum, int, int) {
            const type_total total = *totals + convert<type_total>(sum);
            *totals++ = total;
            sum = ends ? convert<type_sum>(total) : type_sum{};
        });
    }

    /* One barrier a step does for all: the panels of BUFFERS - 1 steps ago have arrived, those
     * before them have been used, and the terms have been located. */
    DEVICE void multiply()
    {
        const position begin = blockIdx.y * args.share;
        const position n_terms = min(args.share, args.terms.size - (int64)begin);
        const position steps = (n_terms + DEPTH - 1) / DEPTH;
        for_sums([](type_sum &sum, int, int) { sum = {}; });
        /* Hiding their address keeps the totals in local memory, and out of the registers. */
        type_total room[IN_RUNS ? THREAD_ROWS * THREAD_COLUMNS : 1] = {}, *totals = room;
        if constexpr (IN_RUNS) asm volatile("" : "+l"(totals) : : "memory");
#pragma unroll 1
        for (position step = 0; step < steps + BUFFERS - 1; step++) {
            const position done = step * DEPTH;
            auto &terms = shared.terms[step / WINDOW_STEPS % 2];
            if (step % WINDOW_STEPS == 0 && threadIdx.x < WINDOW) {
                const offsets at =
                    args.terms.locate(args.axes, begin + min(done + threadIdx.x, n_terms - 1));
                terms.a[threadIdx.x] = at.a;
                terms.b[threadIdx.x] = at.b;
            }
            await_fetches<BUFFERS - 2>();
            __syncthreads();
            if (step < steps) {
                const int first = step % WINDOW_STEPS * DEPTH;
                const int left = min(n_terms - done, (position)DEPTH);
                shared_memory::buffer &next = shared.buffers[step % BUFFERS];
                shared.rows.fetch(args.a + origin.a, terms.a + first, left, next.a);
                shared.columns.fetch(args.b + origin.b, terms.b + first, left, next.b);
            }
            if (step >= BUFFERS - 1) add_products(shared.buffers[(step + 1) % BUFFERS]);
            if (IN_RUNS && (step + 1) % (RUN_TERMS / DEPTH) == 0) drain(totals, false);
        }
        if constexpr (IN_RUNS) drain(totals, true);
    }

    /* Takes the sums that the tensor cores made. False if any of the tile's is in doubt. */
    DEVICE bool accept_split()
    {
        bool doubts = false;
#if FINISHES_SPLIT
        const position n_rows = args.rows.size, n_columns = args.columns.size;
        const auto clamped = [&](int i, int j) {
            return split_product::entry{batch, min(first_row + i, n_rows - 1),
                                        min(first_column + j, n_columns - 1), n_rows, n_columns};
        };
        for_sums([&](float &sum, int i, int j) { sum = args.split.scaled_sum(clamped(i, j)); });
        for_sums([&](float &sum, int i, int j) {
            doubts |= !args.split.unscale(clamped(i, j), args.terms.size, sum);
        });
#endif
        return !__syncthreads_or(doubts);
    }

    DEVICE type_sum bias_of(int i, int j) const
    {
        if (blockIdx.y > 0) return {};
        return BIASED_ROWS ? args.bias[batch * args.rows.size + first_row + i]
                           : args.bias[batch * args.columns.size + first_column + j];
    }

    DEVICE void store()
    {
        if (args.alpha != 1)
            for_sums([&](type_sum &sum, int, int) { sum = scaled(sum, args.alpha); });
        type_c *const corner = args.c + blockIdx.y * args.layer_stride + origin.c;
        offset down[THREAD_ROWS];
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; i++) down[i] = shared.rows.result[row.line(i)];
#pragma unroll
        for (int j = 0; j < THREAD_COLUMNS; j++) {
            const offset across = shared.columns.result[column.line(j)];
            if (across == NOWHERE) continue;
            type_c *const top = settled(corner + across);
#pragma unroll
            for (int i = 0; i < THREAD_ROWS; i++) {
                type_c &c = top[down[i]];
                type_sum sum = sums[j][i];
                if (down[i] == NOWHERE) continue;
                if constexpr (BIASED_ROWS || BIASED_COLUMNS)
                    sum = sum + bias_of(row.line(i), column.line(j));
                if constexpr (READS_C) sum = sum + scaled(convert<type_sum>(c), args.beta);
                c = convert<type_c>(sum);
            }
        }
    }
};

DEVICE void contract_tile(const arguments &args)
{
    extern __shared__ __align__(16) char memory[];
    tile own(args, *(shared_memory *)memory);
    if (!FINISHES_SPLIT || !own.accept_split()) own.multiply();
    own.store();
}
