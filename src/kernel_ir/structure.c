/* Triangles. Those known to be zero are not multiplied, and those that nothing reads are neither
 * computed nor loaded. */
#include "kernel_ir/builder.h"

static lam_part flipped(lam_part part)
{
    return part == LAM_PART_ALL ? part : LAM_PART_ALL - part;
}

lam_part lam_part_of_value(const lam_region *region, lam_tile_view view, lam_part part)
{
    const lam_tile_value *value = &region->values[view.value];
    const int32_t n = value->rows;
    if (view.rows != n || view.cols != n || value->cols != n || n < 2 || view.at != 0 ||
        (view.layer_step != 0 && view.layer_step != n * value->pitch))
        return LAM_PART_ALL;
    if (view.row_step == value->pitch && view.col_step == 1) return part;
    return view.row_step == 1 && view.col_step == value->pitch ? flipped(part) : LAM_PART_ALL;
}

static bool is_on_diagonal(const lam_region *region, lam_tile_view view)
{
    const int32_t step = region->values[view.value].pitch + 1;
    return region->values[view.value].layers == 1 && view.layer_step == 0 && view.at % step == 0 &&
           (view.rows == 1 || view.row_step % step == 0) &&
           (view.cols == 1 || view.col_step % step == 0) &&
           region->values[view.value].rows == region->values[view.value].cols;
}

/* The part outside which a view is zero. `factorizations` has, by value, the Cholesky factorization
 * that makes it. */
static lam_part filled_part(const lam_region *region, const lam_instruction *const *factorizations,
                            lam_tile_view view)
{
    const lam_instruction *potrf = view.value == LAM_NONE ? NULL : factorizations[view.value];
    if (!potrf) return LAM_PART_ALL;
    return lam_part_of_value(region, view,
                             lam_part_of_value(region, potrf->results[0], LAM_PART_LOWER));
}

static void spare_zeros(const lam_region *region, const lam_instruction *const *factorizations,
                        lam_instruction *in)
{
    if (in->opcode != LAM_OP_GEMM || in->options) return;
    if (filled_part(region, factorizations, in->args[1]) != LAM_PART_ALL) lam_transpose_product(in);
    const lam_part part = filled_part(region, factorizations, in->args[0]);
    if (part == LAM_PART_ALL) return;
    in->opcode = LAM_OP_TRMM;
    in->options = part == LAM_PART_UPPER ? LAM_DO_UPPER : 0;
}

/* The diagonal of a Cholesky factor is square roots, whose reciprocals and products in pairs are
 * safe. It is all NaN or all finite, so a solve finds no failure that the factorization has not. */
static void trust_factor(const lam_region *region, const lam_instruction *const *factorizations,
                         lam_instruction *in)
{
    if (in->opcode == LAM_OP_SUMLOG && in->args->value != LAM_NONE &&
        factorizations[in->args->value] && is_on_diagonal(region, in->args[0]))
        in->options |= LAM_DO_TRUST_FACTOR;
    if (in->opcode != LAM_OP_TRSM || in->options & LAM_DO_UNIT_DIAGONAL) return;
    const lam_part used = in->options & LAM_DO_UPPER ? LAM_PART_UPPER : LAM_PART_LOWER;
    if (filled_part(region, factorizations, in->args[0]) != used) return;
    in->options |= LAM_DO_TRUST_FACTOR;
    if (in->operand == LAM_NONE &&
        (in->check == LAM_NONE || factorizations[in->args->value]->check != LAM_NONE))
        in->options &= ~LAM_DO_CHECK;
}

/* What an instruction reads of an argument. */
static lam_part part_read(const lam_instruction *in, int arg)
{
    const lam_part triangle = in->options & LAM_DO_UPPER ? LAM_PART_UPPER : LAM_PART_LOWER;
    switch (in->opcode) {
    case LAM_OP_TRMM:
        return arg == 0 ? triangle : in->part == flipped(triangle) ? in->part : LAM_PART_ALL;
    case LAM_OP_TRSM: return arg == 0 ? triangle : LAM_PART_ALL;
    case LAM_OP_POTRF:
    case LAM_OP_EIGH: return in->options & LAM_DO_SYMMETRIC ? LAM_PART_ALL : LAM_PART_LOWER;
    case LAM_OP_GEMM: return arg == 2 ? in->part : LAM_PART_ALL;
    case LAM_OP_BATCH_SUM:
    case LAM_OP_SUM: return in->part;
    case LAM_OP_MAP:
        return in->detail != LAM_FN_TRIANGLE || in->options & LAM_DO_DIAGONAL ? in->part
               : arg                                                          ? flipped(triangle)
                                                                              : triangle;
    default: return LAM_PART_ALL;
    }
}

static bool can_leave_out(const lam_region *region, const lam_instruction *in)
{
    if (in->opcode == LAM_OP_LOAD) return true;
    return !region->via_library &&
           (lam_goes_by_entries(in) || in->opcode == LAM_OP_TRMM || in->opcode == LAM_OP_POTRF ||
            (in->opcode == LAM_OP_GEMM && !(in->options & LAM_DO_SYMMETRIC)));
}

lam_status lam_use_structure(lam_arena *arena, lam_region *region)
{
    const lam_instruction **factorizations =
        lam_arena_take(arena, region->n_values, sizeof(lam_instruction *));
    lam_part *read = lam_arena_take(arena, region->n_values, sizeof *read);
    if (!factorizations || !read) return LAM_ERR_NOMEM;
    for (int32_t i = 0; i < region->n_instructions && !region->via_library; i++) {
        lam_instruction *in = &region->instructions[i];
        spare_zeros(region, factorizations, in);
        trust_factor(region, factorizations, in);
        if (in->opcode == LAM_OP_POTRF) factorizations[in->results->value] = in;
    }

    for (int32_t i = region->n_instructions - 1; i >= 0; i--) {
        lam_instruction *in = &region->instructions[i];
        const int32_t made = in->results->value;
        if (made != LAM_NONE && can_leave_out(region, in) && !region->values[made].is_rewritten)
            in->part =
                lam_part_of_value(region, in->results[0], read[made] ? read[made] : LAM_PART_LOWER);
        for (int arg = 0; arg < LAM_REGION_MAX_ARGS; arg++) {
            const lam_tile_view view = in->args[arg];
            if (view.value != LAM_NONE && lam_is_complex_opcode(in->opcode))
                read[view.value] = LAM_PART_ALL;
            else if (view.value != LAM_NONE && !is_on_diagonal(region, view))
                read[view.value] |= lam_part_of_value(region, view, part_read(in, arg));
        }
    }
    return LAM_OK;
}
