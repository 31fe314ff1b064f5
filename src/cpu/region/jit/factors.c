/* The scalar forms of small factorizations, and of the work on their factors. Each follows its
 * algorithm in lanes/, and gives its codes. */
#include "cpu/region/jit/translate.h"

#include <float.h>

#include "cpu/region/strip.h"
#include "kernel_ir/builder.h"

typedef lam_ref scalar_form(lam_layer l);

static lam_ref number(lam_layer l, double x)
{
    return lam_s_constant(l.code, x);
}

static lam_ref apply(lam_layer l, lam_function function, lam_ref a, lam_ref b)
{
    return lam_s_apply(l.code, function, a, b, 0);
}

static lam_ref magnitude(lam_layer l, lam_ref x)
{
    return apply(l, LAM_FN_ABS, x, 0);
}

static lam_ref if_equal(lam_layer l, lam_ref x, double to, lam_ref then, lam_ref otherwise)
{
    return lam_s_select(l.code, LAM_IS_EQUAL, x, number(l, to), then, otherwise);
}

static lam_ref larger(lam_layer l, lam_ref a, lam_ref b)
{
    return lam_s_node(l.code, (lam_scalar_node){LAM_S_LARGER, .args = {a, b}});
}

/* Subtracting 0 changes no number, not even -0. */
static void spoil(lam_layer l, lam_tile_view view, lam_ref nan_or_zero)
{
    for (int i = 0; i < view.rows; i++)
        for (int j = 0; j < view.cols; j++)
            lam_set(l, view, i, j, apply(l, LAM_FN_SUBTRACT, lam_get(l, view, i, j), nan_or_zero));
}

static lam_ref if_sound(lam_layer l, lam_ref pivot, lam_ref then, double otherwise)
{
    const lam_ref other = number(l, otherwise);
    then = lam_s_select(l.code, LAM_IS_LESS, pivot, number(l, INFINITY), then, other);
    return lam_s_select(l.code, LAM_IS_LESS, number(l, 0), pivot, then, other);
}

static lam_ref multiply_add(lam_layer l, lam_ref a, lam_ref b, lam_ref c)
{
    return lam_s_fused(l.code, LAM_S_FMA, a, b, c);
}

/* As lane_rsqrt, in native.h. */
static lam_ref reciprocal_root(lam_layer l, lam_ref x, lam_ref root)
{
    lam_scalar_code *code = l.code;
    if (l.t->width * lam_facts(code->dtype)->size < 64)
        return apply(l, LAM_FN_DIVIDE, number(l, 1), root);
    const lam_ref y = lam_s_node(code, (lam_scalar_node){LAM_S_ESTIMATE, .args = {x}});
    const lam_ref e = lam_s_fused(code, LAM_S_FNMA, lam_s_multiply(code, x, y), y, number(l, 1));
    lam_ref series = multiply_add(l, number(l, 3.0 / 8), e, number(l, 1.0 / 2));
    if (code->dtype == LAM_FLOAT64) {
        const lam_ref rest = multiply_add(l, number(l, 35.0 / 128), e, number(l, 5.0 / 16));
        series = multiply_add(l, lam_s_multiply(code, e, e), rest, series);
    }
    return multiply_add(l, lam_s_multiply(code, y, e), series, y);
}

/* What spoils the factor is ready before the last root is, so nothing waits for the code. */
static lam_ref translate_potrf(lam_layer l)
{
    const lam_tile_view a = l.in->args[0], low = l.in->results[0];
    lam_ref pivots[LAM_LARGEST_UNROLLED_FACTOR] = {0}, code = number(l, 0), nan_or_zero = code;
    for (int j = 0; j < low.cols; j++) {
        lam_ref reciprocal = 0;
        for (int i = 0; i < j; i++) lam_set(l, low, i, j, number(l, 0));
        for (int i = j; i < low.rows; i++) {
            lam_ref rest = lam_get(l, a, i, j);
            for (int k = 0; k < j; k++) {
                const lam_ref left = lam_get(l, low, i, k);
                rest = lam_s_fused(l.code, LAM_S_FNMA, left, lam_get(l, low, j, k), rest);
            }
            if (i == j) {
                const lam_ref root = apply(l, LAM_FN_SQRT, pivots[j] = rest, 0);
                reciprocal = reciprocal_root(l, rest, root);
                lam_set(l, low, j, j, root);
                nan_or_zero = if_sound(l, rest, nan_or_zero, NAN);
            } else {
                lam_set(l, low, i, j, lam_s_multiply(l.code, rest, reciprocal));
            }
        }
    }
    spoil(l, low, nan_or_zero);
    for (int j = low.cols - 1; j >= 0; j--) code = if_sound(l, pivots[j], code, j + 1);
    return code;
}

/* Of the first of the largest entries in column k, from the diagonal down. */
static lam_ref row_of_pivot(lam_layer l, lam_tile_view lu, int k)
{
    lam_ref best = number(l, -INFINITY), row = number(l, k);
    for (int i = k; i < lu.rows; i++) {
        const lam_ref key = magnitude(l, lam_get(l, lu, i, k));
        row = lam_s_select(l.code, LAM_IS_LESS, best, key, number(l, i), row);
        best = larger(l, key, best);
    }
    return row;
}

/* Exchanges rows k and i, where `row` is i. */
static void exchange_rows(lam_layer l, lam_tile_view m, int k, int i, lam_ref row)
{
    for (int j = 0; j < m.cols; j++) {
        const lam_ref upper = lam_get(l, m, k, j), lower = lam_get(l, m, i, j);
        lam_set(l, m, k, j, if_equal(l, row, i, lower, upper));
        lam_set(l, m, i, j, if_equal(l, row, i, upper, lower));
    }
}

static void eliminate(lam_layer l, lam_tile_view lu, int k)
{
    const lam_ref diagonal = lam_get(l, lu, k, k);
    const lam_ref pivot = if_equal(l, diagonal, 0, number(l, 1), diagonal);
    for (int i = k + 1; i < lu.rows; i++) {
        const lam_ref multiplier = apply(l, LAM_FN_DIVIDE, lam_get(l, lu, i, k), pivot);
        lam_set(l, lu, i, k, multiplier);
        for (int j = k + 1; j < lu.cols; j++) {
            const lam_ref above = lam_get(l, lu, k, j), own = lam_get(l, lu, i, j);
            lam_set(l, lu, i, j, lam_s_fused(l.code, LAM_S_FNMA, multiplier, above, own));
        }
    }
}

static lam_ref translate_lu(lam_layer l)
{
    const lam_tile_view lu = l.in->results[0], order = lam_view_transposed(l.in->results[1]);
    LAM_FOR_PART (i, j, lu, LAM_PART_ALL) lam_set(l, lu, i, j, lam_get(l, l.in->args[0], i, j));
    for (int i = 0; i < lu.rows; i++) lam_set(l, order, i, 0, number(l, i));
    lam_ref sign = number(l, 1);
    for (int k = 0; k < lu.rows - 1; k++) {
        const lam_ref row = row_of_pivot(l, lu, k);
        sign = if_equal(l, row, k, sign, apply(l, LAM_FN_NEGATIVE, sign, 0));
        for (int i = k + 1; i < lu.rows; i++) {
            exchange_rows(l, lu, k, i, row);
            exchange_rows(l, order, k, i, row);
        }
        eliminate(l, lu, k);
    }
    lam_set(l, l.in->results[2], 0, 0, sign);
    return number(l, 0);
}

/* Row i of x is row order[i] of b; or under LAM_DO_UNDO, row i of b goes to row order[i]. */
static lam_ref translate_permute(lam_layer l)
{
    const lam_tile_view order = l.in->args[0], b = l.in->args[1], x = l.in->results[0];
    const bool undoes = l.in->options & LAM_DO_UNDO;
    LAM_FOR_PART (i, j, x, LAM_PART_ALL) lam_set(l, x, i, j, lam_get(l, b, 0, j));
    for (int i = 0; i < x.rows; i++) {
        for (int from = 1; from < x.rows; from++) {
            const lam_ref row = lam_get(l, order, 0, undoes ? from : i);
            for (int j = 0; j < x.cols; j++) {
                const lam_ref entry = lam_get(l, b, from, j), other = lam_get(l, x, i, j);
                lam_set(l, x, i, j, if_equal(l, row, undoes ? i : from, entry, other));
            }
        }
    }
    return number(l, 0);
}

static lam_ref code_of_triangle(lam_layer l)
{
    const bool is_unit = l.in->options & LAM_DO_UNIT_DIAGONAL;
    const lam_tile_view t =
        l.in->options & LAM_DO_UPPER ? lam_view_transposed(l.in->args[0]) : l.in->args[0];
    const lam_ref zero = number(l, 0);
    lam_ref code = zero, nan_or_zero = zero;
    for (int i = t.rows - 1; i >= 0; i--) {
        if (!is_unit) code = if_equal(l, lam_get(l, t, i, i), 0, number(l, i + 1), code);
        for (int j = 0; j < i + !is_unit; j++)
            nan_or_zero = multiply_add(l, lam_get(l, t, i, j), zero, nan_or_zero);
    }
    return if_equal(l, nan_or_zero, 0, code, number(l, LAM_CODE_NOT_FINITE));
}

static lam_ref translate_checked_trsm(lam_layer l)
{
    const lam_ref code = code_of_triangle(l);
    lam_instruction unchecked = *l.in;
    unchecked.options &= ~LAM_DO_CHECK;
    unchecked.operand = LAM_NONE;
    unchecked.layers = 1;
    for (int arg = 0; arg < 2; arg++)
        unchecked.args[arg].at += l.index * l.in->args[arg].layer_step;
    unchecked.results->at += l.index * l.in->results->layer_step;
    lam_unroll_instruction(&l.t->unroller, &unchecked);
    spoil(l, l.in->results[0], if_equal(l, code, 0, number(l, 0), number(l, NAN)));
    return code;
}

static lam_ref translate_sumlog(lam_layer l)
{
    const lam_tile_view x = l.in->args[0];
    lam_ref sum = number(l, -0.0);
    for (int j = 0; j < x.cols; j++) {
        lam_scalar_node call = {LAM_S_CALL, LAM_FN_LOG, .args = {lam_get(l, x, 0, j)}};
        if (l.in->options & LAM_DO_TRUST_FACTOR && j + 1 < x.cols) {
            call.detail = LAM_LOG_OF_TWO_ROOTS;
            call.args[1] = lam_get(l, x, 0, ++j);
        }
        sum = lam_s_add(l.code, sum, lam_s_node(l.code, call));
    }
    lam_set(l, l.in->results[0], 0, 0, sum);
    return number(l, 0);
}

static lam_ref translate_asymmetry(lam_layer l)
{
    const int fraction_bits = (l.code->dtype == LAM_FLOAT32 ? FLT_MANT_DIG : DBL_MANT_DIG) - 1;
    const lam_ref tolerance = number(l, ldexp(1, -(fraction_bits / 3)));
    const lam_ref rounding = number(l, ldexp(16, -fraction_bits));
    const lam_ref yes = number(l, 1), no = number(l, 0);
    const lam_tile_view a = l.in->args[0];
    lam_ref roots[LAM_LARGEST_UNROLLED_FACTOR], differs = no, has_lower = no, has_upper = no;
    for (int i = 0; i < a.rows; i++) {
        roots[i] = apply(l, LAM_FN_SQRT, magnitude(l, lam_get(l, a, i, i)), 0);
        for (int j = 0; j < i; j++) {
            const lam_ref lower = lam_get(l, a, i, j), upper = lam_get(l, a, j, i);
            const lam_ref size = magnitude(l, lower);
            const lam_ref gap = magnitude(l, apply(l, LAM_FN_SUBTRACT, lower, upper));
            const lam_ref scale = multiply_add(l, roots[i], roots[j], size);
            const lam_ref most = lam_s_multiply(l.code, tolerance, scale);
            const lam_ref least = lam_s_multiply(l.code, rounding, scale);
            differs = lam_s_select(l.code, LAM_IS_AT_MOST, gap, most, differs, yes);
            has_lower = lam_s_select(l.code, LAM_IS_LESS, least, size, yes, has_lower);
            has_upper = if_equal(l, upper, 0, has_upper, yes);
        }
    }
    const lam_ref is_unfilled = apply(l, LAM_FN_SUBTRACT, has_lower, has_upper);
    lam_set(l, l.in->results[0], 0, 0, larger(l, differs, is_unfilled));
    return no;
}

/* NULL for an instruction that has no form here. */
static scalar_form *form_of(const lam_instruction *in)
{
    if (in->args->value == LAM_NONE || in->results->value == LAM_NONE || in->layers == 0)
        return NULL;
    switch (in->opcode) {
    case LAM_OP_POTRF: return translate_potrf;
    case LAM_OP_LU: return translate_lu;
    case LAM_OP_PERMUTE: return translate_permute;
    case LAM_OP_TRSM:
        return in->options & LAM_DO_CHECK && in->part == LAM_PART_ALL ? translate_checked_trsm
                                                                      : NULL;
    case LAM_OP_ASYMMETRY: return translate_asymmetry;
    case LAM_OP_SUMLOG: return translate_sumlog;
    default: return NULL;
    }
}

double lam_translated_size(lam_translator *t, const lam_instruction *in)
{
    if (!form_of(in)) return lam_unrolled_size(&t->unroller, in);
    return in->args->cols <= t->limits.side ? lam_instruction_work(in) : INFINITY;
}

bool lam_gives_codes(const lam_instruction *in)
{
    return form_of(in) && (in->check != LAM_NONE || in->operand != LAM_NONE);
}

void lam_translate(lam_translator *t, const lam_instruction *in)
{
    if (!form_of(in)) {
        lam_unroll_instruction(&t->unroller, in);
        return;
    }
    for (lam_layer l = {t, &t->unroller.code, in, 0}; l.index < in->layers; l.index++) {
        const lam_ref codes = form_of(in)(l);
        if (lam_gives_codes(in)) lam_give_codes(t, codes);
    }
}
