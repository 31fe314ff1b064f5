/* Runs an instruction over one strip. Compiled once per variant; see cpu/simd.h. */
#include "cpu/region/steps.h"
#include "lanes/algorithms.h"

/* Defines run_NAME, for any sizes. */
#define DEFINE_STEP(name)                                                                          \
    static void run_##name(lam_strip *strip, const lam_instruction *in)                            \
    {                                                                                              \
        lane_call call = call_of(strip, in);                                                       \
        EACH_TILE(lane_##name, call);                                                              \
    }

INLINE void potrf_tiles(lam_strip *strip, const lam_instruction *in, int n)
{
    lane_call call = call_of(strip, in);
    call.result[0] = top_left(call.result[0], n, n);
    EACH_TILE(lane_potrf, call);
}

static void run_potrf(lam_strip *strip, const lam_instruction *in)
{
    int n = in->results[0].rows;
    SPECIALISE(n, potrf_tiles(strip, in, n));
}

INLINE void lu_tiles(lam_strip *strip, const lam_instruction *in, int n)
{
    lane_call call = call_of(strip, in);
    call.result[0] = top_left(call.result[0], n, n);
    EACH_TILE(lane_lu, call);
}

static void run_lu(lam_strip *strip, const lam_instruction *in)
{
    int n = in->results[0].rows;
    SPECIALISE(n, lu_tiles(strip, in, n));
}

INLINE void asymmetry_tiles(lam_strip *strip, const lam_instruction *in, int n)
{
    lane_call call = call_of(strip, in);
    call.arg[0] = top_left(call.arg[0], n, n);
    EACH_TILE(lane_asymmetry, call);
}

static void run_asymmetry(lam_strip *strip, const lam_instruction *in)
{
    int n = in->args[0].rows;
    SPECIALISE(n, asymmetry_tiles(strip, in, n));
}

/* One logarithm, of the product, whose rounding errors are no larger than the entries' own. */
INLINE lane sumlog_of_factor(lane_call call)
{
    reduced_number product = {.m = lane_of(1)};
    for (int j = 0; j < call.arg->cols; j++) {
        const reduced_number next = reduced_of_normal(product.m * ENTRY(call.arg[0], j));
        product = (reduced_number){next.m, product.exponent + next.exponent};
    }
    const lane first = ENTRY(call.arg[0], 0); /* NaN if any is */
    AT(call.result[0], 0, 0) = lane_select(is_nan(first), first, log_of_reduced(product));
    return lane_of(0);
}

static void run_sumlog(lam_strip *strip, const lam_instruction *in)
{
    lane_call call = call_of(strip, in);
    if (in->options & LAM_DO_TRUST_FACTOR) {
        EACH_TILE(sumlog_of_factor, call);
    } else {
        EACH_TILE(lane_sumlog, call);
    }
}

INLINE void reduce_tiles(lam_strip *strip, const lam_instruction *in, const unsigned options)
{
    lane_call call = call_of(strip, in);
    call.options = options;
    FOR_TILES (tile, call) lane_reduce(call);
}

static void run_reduce(lam_strip *strip, const lam_instruction *in)
{
    switch (in->options) {
    case LAM_DO_MAXIMUM: reduce_tiles(strip, in, LAM_DO_MAXIMUM); break;
    case LAM_DO_MINIMUM: reduce_tiles(strip, in, LAM_DO_MINIMUM); break;
    default: reduce_tiles(strip, in, in->options);
    }
}

static void run_eigh(lam_strip *strip, const lam_instruction *in)
{
    run_abreast(strip, in, eigh_abreast);
}

static void run_svd(lam_strip *strip, const lam_instruction *in)
{
    run_abreast(strip, in, svd_abreast);
}

/* Scalar lanes serve too few matrices to repay the code of cpu/region/blocks.h. */
#ifdef LAM_SCALAR_LANES
#define IN_BLOCKS(name) run_##name
DEFINE_STEP(gemm)
DEFINE_STEP(trmm)
DEFINE_STEP(trsm)
#else
#define IN_BLOCKS(name) LANES_NAME(name)
#endif

DEFINE_STEP(qr)
DEFINE_STEP(squares)
DEFINE_STEP(spectral)
DEFINE_STEP(permute)
DEFINE_STEP(eye)
DEFINE_STEP(pack)
DEFINE_STEP(unpack)
DEFINE_STEP(cofactor)
DEFINE_STEP(accumulate)
DEFINE_STEP(sort)

static lam_strip_step *const by_opcode[] = {
    [LAM_OP_LOAD] = LANES_NAME(load),
    [LAM_OP_CONVERT] = LANES_NAME(convert),
    [LAM_OP_GATHER] = LANES_NAME(gather),
    [LAM_OP_STORE] = LANES_NAME(store),
    [LAM_OP_BATCH_SUM] = LANES_NAME(batch_sum),
    [LAM_OP_GEMM] = IN_BLOCKS(gemm),
    [LAM_OP_TRMM] = IN_BLOCKS(trmm),
    [LAM_OP_TRSM] = IN_BLOCKS(trsm),
    [LAM_OP_POTRF] = run_potrf,
    [LAM_OP_LU] = run_lu,
    [LAM_OP_QR] = run_qr,
    [LAM_OP_EIGH] = run_eigh,
    [LAM_OP_SVD] = run_svd,
    [LAM_OP_DET] = LANES_NAME(det),
    [LAM_OP_COMPLEX_TRSM] = LANES_NAME(complex_trsm),
    [LAM_OP_COMPLEX_POTRF] = LANES_NAME(complex_potrf),
    [LAM_OP_COMPLEX_LU] = LANES_NAME(complex_lu),
    [LAM_OP_COMPLEX_QR] = LANES_NAME(complex_qr),
    [LAM_OP_COMPLEX_EIGH] = LANES_NAME(complex_eigh),
    [LAM_OP_COMPLEX_SVD] = LANES_NAME(complex_svd),
    [LAM_OP_COMPLEX_DET] = LANES_NAME(complex_det),
    [LAM_OP_COMPLEX_COFACTOR] = LANES_NAME(complex_cofactor),
    [LAM_OP_COMPLEX_ASYMMETRY] = LANES_NAME(complex_asymmetry),
    [LAM_OP_SUMLOG] = run_sumlog,
    [LAM_OP_SQUARES] = run_squares,
    [LAM_OP_ASYMMETRY] = run_asymmetry,
    [LAM_OP_SPECTRAL] = run_spectral,
    [LAM_OP_PERMUTE] = run_permute,
    [LAM_OP_EYE] = run_eye,
    [LAM_OP_PACK] = run_pack,
    [LAM_OP_UNPACK] = run_unpack,
    [LAM_OP_COFACTOR] = run_cofactor,
    [LAM_OP_REDUCE] = run_reduce,
    [LAM_OP_ACCUMULATE] = run_accumulate,
    [LAM_OP_SORT] = run_sort,
    [LAM_OP_MAP] = LANES_NAME(map),
    [LAM_OP_SUM] = LANES_NAME(sum),
    [LAM_OP_INTEGER_MAP] = LANES_NAME(integer_map),
    [LAM_OP_INTEGER_SUM] = LANES_NAME(integer_sum),
    [LAM_OP_CAST] = LANES_NAME(cast),
    [LAM_OP_PICK] = LANES_NAME(pick),
    [LAM_OP_LOOKUP] = LANES_NAME(gather),
    [LAM_OP_CHECK] = LANES_NAME(check),
};

static void report_tiles(lam_strip *strip, const lam_instruction *in, const void *codes,
                         int64_t step)
{
    for (int tile = 0; tile < strip->n_tiles; tile++)
        report(strip, in, tile, ((const lane *)codes)[tile * step]);
}

#ifdef HAS_ROUTINES
#define FUNCTIONS LANES_NAME(functions)
#else
#define FUNCTIONS NULL
#endif

const lam_lanes LANES_NAME(lanes) = {LANES,        by_opcode, LANES_NAME(clear), LANES_NAME(drain),
                                     report_tiles, FUNCTIONS};
