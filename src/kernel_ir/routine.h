/* An instruction as a column-major BLAS or LAPACK sees it. */
#ifndef LAM_KERNEL_IR_ROUTINE_H
#define LAM_KERNEL_IR_ROUTINE_H

#include "kernel_ir/contraction.h"
#include "kernel_ir/region.h"

typedef struct lam_stored {
    bool fits;       /* false if the view is empty, or no leading dimension describes it */
    bool transposed; /* the view is the transpose of the column-major matrix in the tile */
    int leading;
    int64_t offset; /* in bytes, from the start of the tile */
} lam_stored;

/* The steps of a complex matrix's view count reals, and its leading dimension counts pairs. */
static inline lam_stored lam_stored_as(const lam_region *region, lam_tile_view view,
                                       bool is_complex)
{
    if (is_complex) view.row_step /= 2, view.col_step /= 2;
    if (view.value == LAM_NONE) return (lam_stored){.leading = 1};
    int size = region->dtype == LAM_FLOAT32 ? 4 : 8;
    lam_stored stored = {.offset = (int64_t)view.at * size};
    stored.transposed = view.rows > 1 && view.row_step != 1;
    int length = stored.transposed ? view.cols : view.rows;
    int lines = stored.transposed ? view.rows : view.cols;
    stored.leading = lines <= 1 ? length : stored.transposed ? view.row_step : view.col_step;
    stored.fits = length > 0 && lines > 0 && stored.leading >= length &&
                  (!stored.transposed || length == 1 || view.col_step == 1);
    return stored;
}

static inline lam_stored lam_stored_of(const lam_region *region, lam_tile_view view)
{
    return lam_stored_as(region, view, false);
}

/* All that a routine needs but the tile's address. */
typedef struct lam_routine {
    lam_opcode opcode; /* for reals */
    bool is_double, is_complex;
    unsigned options;
    int32_t alpha, beta;
    int m, n, k; /* the first argument is m by k; the first result has n columns */
    lam_stored args[2], results[LAM_REGION_MAX_RESULTS];
} lam_routine;

static inline int64_t lam_entry_bytes(const lam_routine *r)
{
    return (r->is_double ? 8 : 4) * (int64_t)(r->is_complex ? 2 : 1);
}

/* False if no routine can run the instruction. */
static inline bool lam_routine_of(const lam_region *region, const lam_instruction *in,
                                  lam_routine *routine)
{
    const lam_opcode_facts *facts = lam_facts_of(in->opcode);
    *routine = (lam_routine){
        .opcode = lam_real_opcode(in->opcode),
        .is_complex = lam_is_complex_opcode(in->opcode),
        .is_double = region->dtype == LAM_FLOAT64,
        .options = in->options,
        .alpha = in->alpha,
        .beta = in->beta,
        .m = in->args[0].rows,
        .n = in->results[0].cols,
        .k = in->args[0].cols,
    };
    for (int i = 0; i < 2; i++)
        routine->args[i] = lam_stored_as(region, in->args[i], routine->is_complex);
    for (int i = 0; i < LAM_REGION_MAX_RESULTS; i++)
        routine->results[i] = lam_stored_as(region, in->results[i], routine->is_complex);
    return facts->has_routine && routine->args[0].fits && routine->results[0].fits &&
           (in->opcode != LAM_OP_GEMM || routine->args[1].fits);
}

static inline lam_axes lam_one_axis(int32_t extent, int64_t a_step, int64_t b_step, int64_t c_step)
{
    return (lam_axes){extent != 1, {{extent, {a_step, b_step, c_step}}}};
}

/* A product within the tile, as a back end's contractions take it. Its c is the result. */
static inline lam_contraction lam_contraction_of(const lam_region *region,
                                                 const lam_instruction *in)
{
    const lam_tile_view a = in->args[0], b = in->args[1], c = in->results[0];
    return (lam_contraction){
        .m = lam_one_axis(c.rows, a.row_step, 0, c.row_step),
        .n = lam_one_axis(c.cols, 0, b.col_step, c.col_step),
        .k = lam_one_axis(a.cols, a.col_step, b.row_step, 0),
        .dtype = {region->dtype, region->dtype, region->dtype},
        .reads_c = in->options & LAM_DO_ADD,
    };
}

/* Whether a product is a a^T, for which there is a routine that does half the work. */
static inline bool lam_is_syrk(const lam_instruction *in)
{
    lam_tile_view a = in->args[0], b = in->args[1];
    return in->options == LAM_DO_SYMMETRIC && a.at == b.at && a.row_step == b.col_step &&
           a.col_step == b.row_step;
}

/* The alpha and the beta for a product's routine; see gemm_after. */
static inline void lam_routine_scalars(const lam_routine *r, const double *given, double scalars[2])
{
    scalars[0] = r->alpha == LAM_NONE || r->options & LAM_DO_SYMMETRIC ? 1 : given[r->alpha];
    scalars[1] = r->beta == LAM_NONE ? 0 : given[r->beta];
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
