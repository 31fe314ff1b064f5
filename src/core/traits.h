/* How devices differ, where that matters to a plan. Code above the back ends reads these, and does
 * not ask which kind of device it has. Speed depends on them, but no result beyond its rounding. */
#ifndef LAM_CORE_TRAITS_H
#define LAM_CORE_TRAITS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct lam_traits {
    /* A region becomes source code, with its sizes as constants. Otherwise it is interpreted. */
    bool compiles_regions;
    /* A region's loop can add each iteration's outer products straight to a sum over the batch. */
    bool sums_batch_in_loops;
    /* A region gathers a long row as fast as it loads any matrix. */
    bool gathers_long_rows;
    /* The library's Cholesky factorization is much faster on a column-major matrix. */
    bool potrf_by_columns;
    /* Substitution in one large triangle is slower than multiplying by inverses of its blocks. */
    bool inverts_diagonal_blocks;
    /* Half-precision and TF32 products are so much faster on dense operands as to repay copies. */
    bool has_tensor_cores;

    /* What it costs to run a loop's body as a plan, once: in multiply-adds. */
    double loop_overhead;
    /* From this many multiply-adds on, a chain of nothing but products is faster unfused. */
    double large_product;
    /* A map of more elements, with no batch, needs its rows spread over the lanes. */
    int64_t largest_unbatched_map;
    /* An axis up to this long may be in the core, for the sake of a sum or a broadcast. */
    int64_t longest_chosen_axis;
    /* The elements of a core that is known to be one, in a long batch; if over LAM_LARGEST_CORE. */
    int64_t largest_known_core;
    /* Many rows times one matrix, with sides up to this, may be a batch of tiny products. */
    int64_t largest_row_product;
    /* The memory that a convolution may take for padding and copies. */
    int64_t convolution_bytes;
    /* The memory that loops may stack for their derivatives, before they keep only checkpoints. */
    int64_t history_bytes;
} lam_traits;

#endif
