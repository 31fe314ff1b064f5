/* Cutting a call into pieces along the first axis of its batch.
 *
 * Pieces bound the scratch memory and the GPU memory that a call needs, and measure its progress.
 * They must not change its results. So a call stays whole unless each index of that axis is known
 * to be computed by itself, and by the same algorithm in a piece as in the whole. */
#ifndef CLI_PIECES_H
#define CLI_PIECES_H

#include "report.h"

typedef struct cut {
    int64_t count; /* of pieces; 1 for a call that stays whole */
    int64_t step;  /* how much of the axis a piece takes; the last also takes what is left */
} cut;

/* For a call on host tensors that lam_call_infer has accepted, and the results that it gave. */
cut choose_cut(const lam_context *ctx, const lam_call *call, const lam_tensor results[],
               lam_device device);

/* What the index-th piece sees of an input or of a result. */
lam_tensor piece_of(const lam_tensor *tensor, cut pieces, int64_t index);

#endif
