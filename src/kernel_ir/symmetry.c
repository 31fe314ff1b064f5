/* A batch sum of symmetric matrices reads their lower triangles alone, so nothing need compute the
 * rest. That halves the elementwise work in the gradient of a kernel matrix.
 *
 * A symmetry here is exact: entries (i, j) and (j, i) come from the same arithmetic. */
#include "core/arith.h"
#include "kernel_ir/builder.h"

/* The sign that transposing gives, off the diagonal. So they multiply. */
typedef enum symmetry { SKEW = -1, NEITHER = 0, SYMMETRIC = 1 } symmetry;

typedef struct finder {
    const lam_region *region;
    symmetry *of_value;
    /* Both zeros of a skew matrix may be +0, so what is made from one may have +0 here and -0
     * there. Only a division and a few functions can tell. */
    bool *has_stray_zeros;
} finder;

/* An absent argument is like a number. */
static symmetry of_view(const finder *f, lam_tile_view view)
{
    if (view.value == LAM_NONE || view.row_step == view.col_step) return SYMMETRIC;
    return lam_part_of_value(f->region, view, LAM_PART_LOWER) == LAM_PART_ALL
               ? NEITHER
               : f->of_value[view.value];
}

static bool are_transposes(const lam_tile_view *args)
{
    return lam_same_view(args[0], lam_view_transposed(args[1]));
}

static bool has_stray_zeros(const finder *f, lam_tile_view view)
{
    return view.value != LAM_NONE && f->has_stray_zeros[view.value];
}

static bool makes_stray_zeros(const finder *f, const lam_instruction *in)
{
    const lam_tile_view *args = in->args;
    if (in->opcode == LAM_OP_GEMM) return false;
    if (in->detail == LAM_FN_ABS || in->detail == LAM_FN_EXP) return false;
    const bool squares = lam_same_view(args[0], args[1]) &&
                         (in->opcode == LAM_OP_SUM || in->detail == LAM_FN_MULTIPLY);
    return f->of_value[in->results->value] == SKEW || has_stray_zeros(f, args[2]) ||
           (!squares && (has_stray_zeros(f, args[0]) || has_stray_zeros(f, args[1])));
}

static symmetry of_product(const finder *f, const lam_tile_view *args)
{
    return are_transposes(args) ? SYMMETRIC : of_view(f, args[0]) * of_view(f, args[1]);
}

static symmetry of_map(const finder *f, const lam_instruction *in)
{
    const symmetry a = of_view(f, in->args[0]), b = of_view(f, in->args[1]),
                   c = of_view(f, in->args[2]);
    const bool are_mirrors = are_transposes(in->args);
    if (lam_functions[in->detail].traits & LAM_FN_TELLS_ZEROS &&
        (has_stray_zeros(f, in->args[0]) || has_stray_zeros(f, in->args[1])))
        return NEITHER;
    switch (in->detail) {
    case LAM_FN_COLUMN: return NEITHER;
    case LAM_FN_COPY:
    case LAM_FN_NEGATIVE: return a;
    case LAM_FN_ABS: return a * a;
    case LAM_FN_ADD: return are_mirrors ? SYMMETRIC : a == b ? a : NEITHER;
    case LAM_FN_SUBTRACT: return a == b && a != NEITHER ? a : are_mirrors ? SKEW : NEITHER;
    case LAM_FN_MULTIPLY: return of_product(f, in->args);
    case LAM_FN_DIVIDE: return b == SYMMETRIC && !has_stray_zeros(f, in->args[1]) ? a : NEITHER;
    case LAM_FN_MUL_NO_NAN: return a * b;
    case LAM_FN_TRIANGLE:
        return in->options & LAM_DO_DIAGONAL ? b : are_mirrors ? SYMMETRIC : NEITHER;
    default: return a == SYMMETRIC && b == SYMMETRIC && c == SYMMETRIC ? SYMMETRIC : NEITHER;
    }
}

static symmetry of_result(const finder *f, const lam_instruction *in)
{
    switch (in->opcode) {
    case LAM_OP_MAP: return of_map(f, in);
    case LAM_OP_GEMM: return in->options & LAM_DO_SYMMETRIC ? SYMMETRIC : NEITHER;
    case LAM_OP_SUM:
        return of_view(f, in->args[2]) == SYMMETRIC && of_product(f, in->args) == SYMMETRIC
                   ? SYMMETRIC
                   : NEITHER;
    default: return NEITHER;
    }
}

lam_status lam_use_symmetry(lam_arena *arena, lam_region *region)
{
    const finder f = {region, lam_arena_take(arena, region->n_values, sizeof *f.of_value),
                      lam_arena_take(arena, region->n_values, sizeof *f.has_stray_zeros)};
    if (!f.of_value || !f.has_stray_zeros) return LAM_ERR_NOMEM;
    for (lam_instruction *in = region->instructions;
         in < LAM_END(region->instructions, region->n_instructions); in++) {
        const lam_tile_view own = *lam_main_view(in);
        if (own.value == LAM_NONE || own.rows != own.cols || own.rows < 2) continue;
        if (in->opcode == LAM_OP_BATCH_SUM && !(in->options & LAM_DO_EXTREME) &&
            of_product(&f, in->args) == SYMMETRIC)
            in->part = LAM_PART_LOWER;
        if (lam_sends_out(in) || region->values[own.value].is_rewritten) continue;
        f.of_value[own.value] = of_result(&f, in);
        f.has_stray_zeros[own.value] =
            f.of_value[own.value] != NEITHER && makes_stray_zeros(&f, in);
    }
    return LAM_OK;
}
