/* How cuBLAS is to see a contraction. The axes of a group may come in either tensor's order, and
 * the outer ones of m or n may join the batch. A tensor that strides then do not describe, or that
 * needs another dtype, is packed: it goes through a dense copy. */
#include "cuda/contract/contract.h"

/* A tensor's batch, rows and columns. */
typedef struct groups {
    const lam_axes *of[3];
} groups;

static groups groups_of(const lam_contraction *c, int side)
{
    return (groups){{&c->batch, side == LAM_B ? &c->k : &c->m, side == LAM_A ? &c->k : &c->n}};
}

/* Whether one tensor walks a group as a single axis, and that axis. */
static bool as_one_axis(const lam_axes *group, int side, lam_axis *axis)
{
    lam_axes own = lam_axes_recast(group, side, side, side);
    lam_axes_merge(&own);
    *axis = lam_axes_inner(&own);
    return own.count <= 1;
}

static bool is_shared(const lam_contraction *c, int side)
{
    return lam_fastest_axis(&c->batch, side) < 0;
}

bool lam_packing_axes(const lam_contraction *c, int side, bool row_major, lam_axes *axes)
{
    const groups g = groups_of(c, side);
    const lam_axes *inner_first[] = {g.of[row_major ? 2 : 1], g.of[row_major ? 1 : 2], g.of[0]};
    int64_t size = 1;
    axes->count = 0;
    for (int group = 0; group < (is_shared(c, side) ? 2 : 3); group++) {
        for (int i = inner_first[group]->count - 1; i >= 0; i--) {
            const lam_axis *axis = &inner_first[group]->axis[i];
            if (axes->count == LAM_MAX_RANK || axis->extent > (INT64_C(1) << 56) / size)
                return false;
            axes->axis[axes->count++] = (lam_axis){axis->extent, {axis->stride[side], 0, size}};
            size *= axis->extent;
        }
    }
    lam_axes_sort(axes, LAM_C);
    return true;
}

static lam_gemm_operand describe(const lam_contraction *c, int side, bool must_pack)
{
    const groups g = groups_of(c, side);
    lam_axis axes[3];
    bool fits = !must_pack;
    for (int i = 0; i < 3; i++) fits &= as_one_axis(g.of[i], side, &axes[i]);
    const lam_gemm_operand in_place = {lam_blas_matrix_of(axes[1], axes[2], side),
                                       axes[0].stride[side], false};
    if (fits && in_place.matrix.fits && in_place.batch_stride >= 0) return in_place;

    /* The copy keeps the narrowest stride innermost, so that it reads as it writes if it can. */
    const bool row_major = lam_least_stride(g.of[2], side) <= lam_least_stride(g.of[1], side);
    lam_axes packed;
    const bool is_possible = lam_packing_axes(c, side, row_major, &packed);
    const int64_t size = lam_axes_size(&packed) / lam_axes_size(&c->batch);
    return (lam_gemm_operand){{is_possible, row_major, lam_axes_size(g.of[row_major ? 2 : 1])},
                              is_shared(c, side) ? 0 : size,
                              true};
}

/* The multiply-adds that a multiprocessor does in a cycle, in a large gemm. */
static double products_per_cycle(lam_dtype dtype, lam_precision precision)
{
    const double real = lam_is_half(dtype)                     ? 1300
                        : lam_real_dtype(dtype) == LAM_FLOAT64 ? 105
                        : precision == LAM_PRECISION_TF32      ? 600
                                                               : 94;
    return lam_is_complex(dtype) ? real / 4 : real;
}

static double in_whole_tiles(const lam_axes *lines)
{
    const int64_t count = lam_axes_size(lines);
    return (double)lam_round_up(count, count <= 32 ? 32 : 64);
}

static double estimate(const lam_cuda *cuda, const lam_gemm_layout *layout)
{
    enum { RAMP_TERMS = 32, MOST_TERMS = 1 << 21 /* that cuBLAS adds well enough in float32 */ };
    const lam_contraction *c = &layout->regrouped;
    if (lam_sums_in_float32(layout->dtype) && lam_axes_size(&c->k) > MOST_TERMS) return INFINITY;
    const double copy_passes = 2.2; /* a read and a write, a little short of memory speed */
    double cycles = LAM_LAUNCH_CYCLES * (double)lam_gemm_calls(layout), bytes = 0, packed = 0;
    for (int side = 0; side < LAM_SIDES; side++) {
        const groups g = groups_of(c, side);
        double own = lam_facts(layout->dtype)->size;
        for (int i = is_shared(c, side); i < 3; i++) own *= (double)lam_axes_size(g.of[i]);
        bytes += own;
        if (!layout->operands[side].matrix.fits) return INFINITY;
        if (!layout->operands[side].is_packed) continue;
        packed += own;
        if (c->forbids_copies || !(lam_can_spare(&cuda->gpu, packed) ||
                                   cuda->base.settings->strategy != LAM_STRATEGY_AUTO))
            return INFINITY;
        cycles += (LAM_LAUNCH_CYCLES + copy_passes * lam_memory_cycles(&cuda->gpu, own)) *
                  (side == LAM_C && c->reads_c ? 2 : 1);
    }
    const double results =
        (double)lam_axes_size(&c->batch) * in_whole_tiles(&c->m) * in_whole_tiles(&c->n);
    const double products = results * (double)(lam_axes_size(&c->k) + RAMP_TERMS);
    const double rate = products_per_cycle(layout->dtype, cuda->base.settings->precision);
    /* cuBLAS shares out a long sum only if there is no batch. */
    const double busy =
        fmin(cuda->gpu.multiprocessors, c->batch.count ? results / (32 * 32) : INFINITY);
    return cycles + hypot(products / rate / busy, lam_memory_cycles(&cuda->gpu, bytes));
}

/* A variant is a set of these, with at most one of the last two. */
enum {
    M_AS_IN_A = 1, /* else in c's order */
    N_AS_IN_B = 2,
    K_AS_IN_B = 4, /* else in a's */
    BATCHES_M = 8, /* its outer axes */
    BATCHES_N = 16,
    VARIANTS = BATCHES_M + BATCHES_N,
};

static void regroup(lam_contraction *c, int variant)
{
    if (variant & M_AS_IN_A) lam_axes_sort(&c->m, LAM_A);
    if (variant & N_AS_IN_B) lam_axes_sort(&c->n, LAM_B);
    lam_axes_sort(&c->k, variant & K_AS_IN_B ? LAM_B : LAM_A);
    lam_axes *all[] = {&c->m, &c->n, &c->k};
    for (int g = 0; g < 3; g++) lam_axes_merge(all[g]);

    lam_axes *batched = variant & BATCHES_M ? &c->m : &c->n;
    if (variant < BATCHES_M || batched->count < 2) return;
    for (int i = 0; i < batched->count - 1; i++) c->batch.axis[c->batch.count++] = batched->axis[i];
    *batched = (lam_axes){1, {lam_axes_inner(batched)}};
    lam_axes_sort(&c->batch, LAM_C);
}

void lam_choose_gemm_layout(const lam_cuda *cuda, const lam_contraction *c, lam_gemm_layout *best)
{
    /* An operand is never rounded: a float32 intermediate may meet a half-precision result. */
    lam_gemm_layout layout = {.dtype = c->dtype[LAM_C]};
    if (c->dtype[LAM_A] != layout.dtype || c->dtype[LAM_B] != layout.dtype)
        layout.dtype = lam_facts(layout.dtype)->accumulator;
    const lam_strategy forced = cuda->base.settings->strategy;

    best->cycles = INFINITY;
    for (int variant = 0; variant < VARIANTS; variant++) {
        layout.regrouped = *c;
        regroup(&layout.regrouped, variant);
        layout.copies = false;
        for (int side = 0; side < LAM_SIDES; side++) {
            layout.operands[side] =
                describe(&layout.regrouped, side,
                         c->dtype[side] != layout.dtype || forced == LAM_STRATEGY_PERMUTE);
            layout.copies |= layout.operands[side].is_packed;
        }
        layout.is_plain = !layout.copies && variant < BATCHES_M;
        layout.cycles = estimate(cuda, &layout);
        const bool is_wanted = layout.is_plain || (forced == LAM_STRATEGY_GEMM && !layout.copies);
        if (layout.cycles < best->cycles || is_wanted) *best = layout;
        if (is_wanted) return;
    }
}
