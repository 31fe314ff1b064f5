/* Why work is not fused. A reason is recorded where that is decided, and `explain` prints it. */
#ifndef LAM_SCHEDULE_ANALYSIS_REASONS_H
#define LAM_SCHEDULE_ANALYSIS_REASONS_H

typedef enum lam_reason {
    LAM_FUSES, /* there is none */

    /* Between two pieces of work, each of which could be in a region. */
    LAM_SUM_IS_USED,
    LAM_READ_ACROSS_BATCH,
    LAM_BATCH_CHANGES,
    LAM_DTYPE_CHANGES,
    LAM_DEVICE_CHANGES,
    LAM_LARGE_MEETS_SMALL,
    LAM_SECOND_SCAN,
    LAM_TOO_LONG,
    LAM_WOULD_SPILL,
    LAM_FUSION_IS_OFF,

    /* An operation is a step of its own. */
    LAM_HALF_OR_COMPLEX,
    LAM_EXACT_SUM,
    LAM_EMPTY_ARRAY,
    LAM_NO_NEIGHBOUR,
    LAM_PARTIAL_SUM,
    LAM_LONG_AXES_MEET,
    LAM_LARGE_PRODUCT,
    LAM_FLAT_PRODUCT,
    LAM_LONG_ROWS,
    LAM_SCATTER,
    LAM_CONVOLUTION,
    LAM_JOINED_ALONG_BATCH,
    LAM_PIECES_INTERLEAVE,
    LAM_RESHAPE_MOVES,
    LAM_NUMBER_IN_MEMORY,
    LAM_OUTPUT_IS_COPIED,
    LAM_STEPWISE_SCAN,
    LAM_PRINTS,

    /* A scan runs step by step, for one of these or for most of the above. */
    LAM_NESTED_SCAN,
    LAM_SEGMENTS,
    LAM_ROUNDS,
    LAM_LARGE_MATRICES,
    LAM_RANK_IS_USED,
    LAM_EXTREME_OF_BATCH,
    LAM_SUM_IS_NEEDED,
    LAM_SUM_IS_STACKED,
    LAM_SUM_WOULD_DRIFT,
    LAM_SHARED_WORK,
    LAM_UNBATCHED_MAP,
} lam_reason;

typedef struct lam_advice {
    const char *cause;  /* follows "ends as", or "runs step by step as" */
    const char *remedy; /* follows "to fuse more,"; NULL if there is nothing to gain */
} lam_advice;

lam_advice lam_advice_on(lam_reason reason);

#endif
