/* Runs a region's instructions over one strip. Compiled once per variant; see cpu/simd.h. */
#include "cpu/region/transfer.h"

#include "lanes/gemm.h"
#include "lanes/potrf.h"
#include "lanes/sumlog.h"
#include "lanes/trsm.h"

/* Makes `call` with the variable `size` as a constant if it is small, where loops and edges
 * would cost more than the arithmetic. Scalar lanes serve too few matrices to repay the code. */
#ifdef LAM_SCALAR_LANES
#define SPECIALISE(size, call) (call)
#else
#define SPECIALISE(size, call)                                                                     \
    switch (size) {                                                                                \
    case 1: (size) = 1, (call); break;                                                             \
    case 2: (size) = 2, (call); break;                                                             \
    case 3: (size) = 3, (call); break;                                                             \
    case 4: (size) = 4, (call); break;                                                             \
    default: (call);                                                                               \
    }
#endif

/* Each instruction has the registers to itself. */
#define NOINLINE __attribute__((noinline))

/* A view in the first tile. */
INLINE lane_matrix matrix_in(const lam_strip *strip, lam_tile_view view)
{
    lane *data = (lane *)strip->tiles + strip->region->values[view.value].offset;
    return matrix_of(data, view.row_step, view.col_step);
}

INLINE lane_matrix shifted(lane_matrix m, int64_t by)
{
    return matrix_of(m.data + by, m.row_step, m.col_step);
}

/* Writes a tile's info codes if they are wanted, and lowers *first_failed. */
INLINE void report(const lam_strip *strip, const lam_instruction *in, int tile, lane codes,
                   int *first_failed)
{
    if (in->operand == LAM_NONE && !any(codes != lane_of(0))) return;
    lane_parts parts = {codes};
    for (int l = 0, matrix = tile * LANES; l < LANES && matrix < strip->n_matrices; l++, matrix++) {
        if (parts.of_matrix[l] != 0 && matrix < *first_failed) *first_failed = matrix;
        if (in->operand == LAM_NONE) continue;
        const lam_strip_operand *info = &strip->operands[in->operand];
        ((int32_t *)info->base)[info->offsets[matrix]] = (int32_t)parts.of_matrix[l];
    }
}

static NOINLINE void run_load(const lam_strip *strip, const lam_instruction *in)
{
    move_strip(true, strip, in);
}

static NOINLINE void run_store(const lam_strip *strip, const lam_instruction *in)
{
    move_strip(false, strip, in);
}

INLINE void gemm_tiles(const lam_strip *strip, const lam_instruction *in, int m, int n)
{
    const bool adds = in->args[2].value != LAM_NONE;
    const lane_matrix a = matrix_in(strip, in->args[0]), b = matrix_in(strip, in->args[1]);
    const lane_matrix result = matrix_in(strip, in->result);
    const lane_matrix c = adds ? matrix_in(strip, in->args[2]) : result;
    const lane alpha = lane_of(strip->scalars[in->alpha]);
    const lane beta = lane_of(adds ? strip->scalars[in->beta] : 0);
    const int k = in->args[0].cols;
    const int64_t size = strip->region->tile_size, end = strip->n_tiles * size;
    for (int64_t at = 0; at < end; at += size)
        lane_gemm(m, n, k, alpha, shifted(a, at), shifted(b, at), adds, beta, shifted(c, at),
                  shifted(result, at));
}

INLINE void gemm_with_rows(const lam_strip *strip, const lam_instruction *in, int m)
{
    int n = in->result.cols;
    SPECIALISE(n, gemm_tiles(strip, in, m, n));
}

static NOINLINE void run_gemm(const lam_strip *strip, const lam_instruction *in)
{
    int m = in->result.rows;
    SPECIALISE(m, gemm_with_rows(strip, in, m));
}

INLINE void potrf_tiles(const lam_strip *strip, const lam_instruction *in, int n, int *first_failed)
{
    const lane_matrix a = matrix_in(strip, in->args[0]), l = matrix_in(strip, in->result);
    const int64_t size = strip->region->tile_size;
    for (int t = 0, n_tiles = strip->n_tiles; t < n_tiles; t++)
        report(strip, in, t, lane_potrf(n, shifted(a, t * size), shifted(l, t * size)),
               first_failed);
}

static NOINLINE void run_potrf(const lam_strip *strip, const lam_instruction *in, int *first_failed)
{
    int n = in->result.rows;
    SPECIALISE(n, potrf_tiles(strip, in, n, first_failed));
}

INLINE void trsm_tiles(const lam_strip *strip, const lam_instruction *in, int n, int cols,
                       int *first_failed)
{
    const lane_matrix triangle = matrix_in(strip, in->args[0]), b = matrix_in(strip, in->args[1]);
    const lane_matrix x = matrix_in(strip, in->result);
    const lane alpha = lane_of(strip->scalars[in->alpha]);
    const bool upper = in->part == LAM_PART_UPPER, unit = in->unit_diagonal, checks = in->can_fail;
    const int64_t size = strip->region->tile_size;
    for (int t = 0, n_tiles = strip->n_tiles; t < n_tiles; t++) {
        lane codes = lane_trsm(n, cols, alpha, shifted(triangle, t * size), upper, unit, checks,
                               shifted(b, t * size), shifted(x, t * size));
        report(strip, in, t, codes, first_failed);
    }
}

INLINE void trsm_with_rows(const lam_strip *strip, const lam_instruction *in, int n,
                           int *first_failed)
{
    int cols = in->result.cols;
    SPECIALISE(cols, trsm_tiles(strip, in, n, cols, first_failed));
}

static NOINLINE void run_trsm(const lam_strip *strip, const lam_instruction *in, int *first_failed)
{
    int n = in->result.rows;
    SPECIALISE(n, trsm_with_rows(strip, in, n, first_failed));
}

static NOINLINE void run_sumlog(const lam_strip *strip, const lam_instruction *in)
{
    const lane_matrix x = matrix_in(strip, in->args[0]), sum = matrix_in(strip, in->result);
    const int64_t size = strip->region->tile_size;
    for (int t = 0; t < strip->n_tiles; t++)
        lane_sumlog(in->args[0].cols, shifted(x, t * size), shifted(sum, t * size));
}

static int run_strip(const lam_strip *strip)
{
    int first_failed = strip->n_matrices;
    for (int32_t i = 0; i < strip->region->n_instructions; i++) {
        const lam_instruction *in = &strip->region->instructions[i];
        switch (in->opcode) {
        case LAM_OP_LOAD: run_load(strip, in); break;
        case LAM_OP_STORE: run_store(strip, in); break;
        case LAM_OP_GEMM: run_gemm(strip, in); break;
        case LAM_OP_POTRF: run_potrf(strip, in, &first_failed); break;
        case LAM_OP_TRSM: run_trsm(strip, in, &first_failed); break;
        case LAM_OP_SUMLOG: run_sumlog(strip, in); break;
        }
    }
    return first_failed;
}

#ifdef LAM_SCALAR_LANES
const lam_lanes VARIANT(lam_scalar_lanes) = {LANES, run_strip};
#else
const lam_lanes VARIANT(lam_vector_lanes) = {LANES, run_strip};
#endif
