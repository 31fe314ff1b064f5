/* An instruction as a column-major BLAS or LAPACK sees it. */
#ifndef LAM_REGION_ROUTINE_H
#define LAM_REGION_ROUTINE_H

#include "region/region.h"

typedef struct lam_stored {
    bool fits;       /* false if the view is empty, or no leading dimension describes it */
    bool transposed; /* the view is the transpose of the column-major matrix in the tile */
    int leading;
    int64_t offset; /* in bytes, from the start of the tile */
} lam_stored;

static inline lam_stored lam_stored_of(const lam_region *region, lam_tile_view view)
{
    if (view.value == LAM_NONE) return (lam_stored){.leading = 1};
    int size = region->dtype == LAM_FLOAT32 ? 4 : 8;
    lam_stored stored = {.offset = (int64_t)region->values[view.value].offset * size};
    stored.transposed = view.rows > 1 && view.row_step != 1;
    int length = stored.transposed ? view.cols : view.rows;
    int lines = stored.transposed ? view.rows : view.cols;
    stored.leading = lines <= 1 ? length : stored.transposed ? view.row_step : view.col_step;
    stored.fits = length > 0 && lines > 0 && stored.leading >= length &&
                  (!stored.transposed || length == 1 || view.col_step == 1);
    return stored;
}

/* All that a routine needs but the tile's address. */
typedef struct lam_routine {
    lam_opcode opcode;
    bool is_double;
    unsigned options;
    int m, n, k; /* the first argument is m by k; the first result has n columns */
    lam_stored args[2], results[LAM_REGION_MAX_RESULTS];
} lam_routine;

/* False if no routine can run the instruction. */
static inline bool lam_routine_of(const lam_region *region, const lam_instruction *in,
                                  lam_routine *routine)
{
    const lam_opcode_facts *facts = lam_facts_of(in->opcode);
    *routine = (lam_routine){
        .opcode = in->opcode,
        .is_double = region->dtype == LAM_FLOAT64,
        .options = in->options,
        .m = in->args[0].rows,
        .n = in->results[0].cols,
        .k = in->args[0].cols,
    };
    for (int i = 0; i < 2; i++) routine->args[i] = lam_stored_of(region, in->args[i]);
    for (int i = 0; i < LAM_REGION_MAX_RESULTS; i++)
        routine->results[i] = lam_stored_of(region, in->results[i]);
    return facts->has_routine && routine->args[0].fits && routine->results[0].fits &&
           (in->opcode != LAM_OP_GEMM || routine->args[1].fits);
}

/* The arguments of trsm and trmm. A transposed result puts the triangle on the right. */
typedef struct lam_triangle_call {
    bool right, upper, transpose, unit_diagonal;
    int m, n;
} lam_triangle_call;

static inline lam_triangle_call lam_triangle_call_of(const lam_routine *r)
{
    bool right = r->results[0].transposed, flipped = r->args[0].transposed;
    return (lam_triangle_call){
        .right = right,
        .upper = ((r->options & LAM_DO_UPPER) != 0) != flipped,
        .transpose = flipped != right,
        .unit_diagonal = r->options & LAM_DO_UNIT_DIAGONAL,
        .m = right ? r->n : r->m,
        .n = right ? r->m : r->n,
    };
}

#endif
