/* The CPU back end's tuning numbers. One that is a term of a single formula stays beside that, as
 * in region/crossover.c; so does one that follows from the width of a vector. */
#ifndef LAM_CPU_TUNING_H
#define LAM_CPU_TUNING_H

#include "core/traits.h"

/* ---- Plans ---- */

static const lam_traits lam_cpu_traits = {
    .sums_batch_in_loops = true,
    .gathers_long_rows = true,
    .loop_overhead = 1 << 16,
    .large_product = 26 * 26 * 26,
    .largest_unbatched_map = 600,
    .longest_chosen_axis = 1024,
    .largest_known_core = 128 * 128,
    .convolution_bytes = 4 << 20,
    .history_bytes = (int64_t)512 << 20,
};

/* A chunk's size does not depend on the threads, since a sum's bits must not. */
enum { LAM_CPU_CHUNK_BYTES = 8 << 20, LAM_CPU_CHUNK_MATRICES = 1024 };

/* ---- Threads ---- */

/* How long a thread polls before it sleeps. That bridges a plan's steps, and calls in a loop, but
 * takes little from another library's threads. */
enum { LAM_SPIN_NANOSECONDS = 100 * 1000 };

/* ---- Regions: region/ ---- */

enum {
    LAM_REGION_STRIP_BYTES = 12 << 10,
    LAM_REGION_LARGEST_VECTOR_TILE = 32 << 20, /* bytes; past it, one matrix at a time */
    LAM_REGION_WORK_PER_THREAD = 1 << 16,      /* less than this does not repay waking a thread */
    LAM_REGION_LIBRARY_WORK_PER_THREAD = 1 << 23, /* nor this, within a library's routine */
    LAM_REGION_SHARES_PER_THREAD = 16,
    LAM_REGION_TILES_IN_A_LONG_ROW = 3,
};

/* What a region unrolls to machine code. Past these, loops and register blocks are as fast. */
typedef struct lam_unrolling_limits {
    int entries, terms; /* of a map; and of any other instruction */
    int side;           /* of a factorization */
    int moved;          /* the entries of a load or a store that the code does itself */
    bool is_long;       /* so that even one instruction repays the code, by its moves */
} lam_unrolling_limits;

enum {
    LAM_LARGEST_UNROLLED_FACTOR = 12,
    LAM_MOST_MOVED_ENTRIES = 1024,
    LAM_MOST_SUMMED_ENTRIES = 8,   /* of a sum over the batch that the code adds to itself */
    LAM_MOST_UNROLLED_CALLS = 128, /* of elementary functions, in a chain */
    LAM_MOST_UNROLLED_NODES = 1 << 15,
    LAM_UNROLLED_BLOCK = 9, /* entries of a product; with their factors, they fill 16 registers */
    LAM_PREFETCHED_BYTES = 2 << 10,
    /* With fewer matrices times iterations, much code would take longer to make than LAPACK takes
     * for the work, which a caller with ever new shapes would pay each time. */
    LAM_LONG_UNROLLED_BATCH = 256,
    LAM_LONG_UNROLLED_MAP = 1 << 16,    /* entries in all, of a chain that is alone */
    LAM_FEWEST_COMPILED_ITERATIONS = 8, /* in scalar lanes */
};

static const lam_unrolling_limits lam_limits_of_short_batches = {100, 256, 0, 128, false};
static const lam_unrolling_limits lam_limits_of_long_batches = {
    1024, 2048, LAM_LARGEST_UNROLLED_FACTOR, LAM_MOST_MOVED_ENTRIES, true};

/* Fewer elements than this do not repay setting up a copy or a product. */
enum { LAM_LIBRARY_FEW_ELEMENTS = 64 };

/* ---- Every product: contract/planner.c and pack.c ---- */

enum {
    LAM_PRODUCT_MOST_SUMS_BYTES = 4 << 20,   /* buffered by one task */
    LAM_PRODUCT_MOST_SLICED_BYTES = 1 << 20, /* of a c whose depth is cut among threads */
    LAM_PRODUCT_BATCH_BLOCK = 256,
};

enum {
    LAM_PACK_BAND = 8,         /* lines that are read side by side */
    LAM_PACK_SHORTEST_RUN = 8, /* that repays a call to a converter */
};

/* ---- Products in register tiles: contract/plan_tiles.c ---- */

enum {
    LAM_TILES_NEAR_BYTES = 24 << 10,    /* stay in the first-level cache */
    LAM_TILES_FAR_BYTES = 4 << 20,      /* of a tensor that is unlikely to be in any cache */
    LAM_TILES_STRIP_BYTES = 2 << 10,    /* of one row of a block of a */
    LAM_TILES_PANELS_BYTES = 256 << 10, /* of a block of b, which stays in the second-level cache */
    LAM_TILES_STREAMED_BYTES =
        128 << 10, /* of a block that is fetched while the one before is multiplied */
    LAM_TILES_MOST_INDICES = 2048, /* in a block of any group */
    LAM_TILES_RANGE = 1024,        /* columns that repay packing a again, for a task of its own */

    LAM_TILES_THIN = 96, /* a group this short leaves memory, not arithmetic, as the limit */
    LAM_TILES_STREAMED_DEPTH = 128, /* of a block of b whose rows are long */
    LAM_TILES_STREAMED_ROWS = 144,  /* of a block of c, if the depth is thin */
    LAM_TILES_FEW_PASSES = 4,       /* over a block of a, which do not repay packing it */

    LAM_TILES_WELL_USED =
        256, /* products an element, past which its fetching takes no time to speak of */
    LAM_TILES_PREVIEW_LINES = 6144, /* the most in a preview */
    LAM_TILES_LEAST_SHARE = 6,      /* of a preview's lines, for one tile */
    LAM_TILES_LEAD_LINES = 16,      /* how far ahead small matrices are fetched */
};

/* ---- Products along lines: contract/plan_lines.c ---- */

enum {
    LAM_LINES_BLOCK_BYTES =
        16 << 10, /* of an operand, to stay in the first-level cache if packed */
    LAM_LINES_LINE_BYTES = 8 << 10,
    LAM_LINES_RANGE_BYTES = 64 << 10, /* of c, while the depth is walked */
    LAM_LINES_SHORTEST_DOT = 16,
    LAM_LINES_LONG_AXIS = 48, /* worth packing on its own */
    LAM_LINES_FEW_TERMS =
        8, /* from here on, packing each costs more than vectors that are mostly empty */
    LAM_LINES_STREAMS = 8, /* that the hardware's prefetcher follows at once */
};

/* ---- Copies and gathers ---- */

enum {
    LAM_COPY_BLOCK_BYTES = 16 << 10,
    LAM_COPY_TRANSPOSED_BYTES = 256, /* along each side of a block that is transposed */
    LAM_COPY_LONG_LINE = 64,         /* in bytes: shorter lines are joined to their neighbours */
};

enum {
    LAM_GATHER_BYTES_PER_THREAD = 1 << 17,
    LAM_GATHER_RUN = 256,              /* indices that are read before any of their rows is */
    LAM_SCATTER_LEAST_SHARE = 1 << 14, /* bytes of the table, for each further thread */
    LAM_SCATTER_TERMS_PER_GROUP = 32,  /* of the rows that share a tally, on average */
};

#endif
