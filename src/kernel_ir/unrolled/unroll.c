/* The scalar form of each instruction that has one. Each follows its algorithm in lanes/. */
#include "kernel_ir/unrolled/unroll.h"

#include <string.h>

#include "core/arith.h"
#include "kernel_ir/known.h"

typedef struct lam_known_entry {
    lam_ref node;
    lam_ref written_in; /* the routine that begins with this node */
} known_entry;

/* One layer of an instruction. */
typedef struct layer {
    lam_unroller *u;
    lam_scalar_code *code;
    const lam_instruction *in;
    int32_t index;
} layer;

bool lam_begin_unrolling(lam_unroller *u, lam_arena *arena, const lam_region *region)
{
    u->region = region;
    u->entries = lam_arena_take(arena, region->n_values, sizeof(known_entry *));
    return u->entries && lam_s_begin(&u->code, arena, region->dtype);
}

/* ---- Entries ---- */

static int32_t lane_of(layer l, lam_tile_view view, int i, int j)
{
    return view.at + l.index * view.layer_step + i * view.row_step + j * view.col_step;
}

static lam_ref get(layer l, lam_tile_view view, int i, int j)
{
    const lam_tile_value *value = &l.u->region->values[view.value];
    const known_entry *entries = l.u->entries[view.value];
    const int32_t lane = lane_of(l, view, i, j);
    const lam_ref node = entries ? entries[lane - value->offset].node : 0;
    if (node >= l.code->first || lam_s_is_constant(l.code, node)) return node;
    if (l.code->nodes[node].op == LAM_S_ARGUMENT) return lam_s_node(l.code, l.code->nodes[node]);
    if (value->in_registers) return lam_s_constant(l.code, NAN); /* outside the part that is read */
    return lam_s_node(l.code, (lam_scalar_node){LAM_S_INPUT, lane, .value = view.value});
}

static void set(layer l, lam_tile_view view, int i, int j, lam_ref node)
{
    const lam_tile_value *value = &l.u->region->values[view.value];
    known_entry **entries = &l.u->entries[view.value];
    if (!*entries && !l.code->failed)
        *entries = lam_arena_take(l.code->arena, lam_value_size(value), sizeof **entries);
    if (*entries)
        (*entries)[lane_of(l, view, i, j) - value->offset] = (known_entry){node, l.code->first};
    else
        l.code->failed = true;
}

lam_ref lam_unrolled_entry(lam_unroller *u, lam_tile_view view, int32_t index, int i, int j)
{
    return get((layer){u, &u->code, NULL, index}, view, i, j);
}

void lam_set_unrolled_entry(lam_unroller *u, lam_tile_view view, int32_t index, int i, int j,
                            lam_ref node)
{
    set((layer){u, &u->code, NULL, index}, view, i, j, node);
}

static bool is_built_in(const lam_unroller *u, double number)
{
    return !u->knows_only_units || number == 0 || fabs(number) == 1;
}

static lam_ref scalar(layer l, int32_t index, double otherwise)
{
    const double number = index == LAM_NONE ? otherwise : l.u->region->known->scalars[index];
    if (!isnan(number) && is_built_in(l.u, number)) return lam_s_constant(l.code, number);
    return lam_s_node(l.code, (lam_scalar_node){LAM_S_ARGUMENT, .detail = index});
}

/* ---- Loads of constants ---- */

static const char *entry_in_memory(layer l, int i, int j)
{
    const lam_region *region = l.u->region;
    const lam_region_operand *operand = &region->operands[l.in->operand];
    const int64_t at =
        l.index * operand->layer_stride + i * operand->row_stride + j * operand->col_stride;
    return (const char *)region->known->operands[l.in->operand] +
           at * lam_facts(region->dtype)->size;
}

/* Whether an entry is `first` all along the batch's axes from this one on. */
static bool repeats(layer l, const char *first, const char *entry, int axis)
{
    const lam_region *region = l.u->region;
    const int64_t size = lam_facts(region->dtype)->size;
    if (axis == region->batch_rank) return memcmp(first, entry, size) == 0;
    const int64_t step = region->operands[l.in->operand].batch_strides[axis] * size;
    for (int64_t i = 0; i < (step ? region->batch_shape[axis] : 1); i++)
        if (!repeats(l, first, entry + i * step, axis + 1)) return false;
    return true;
}

/* Whether it loads known reals, which are the same in every iteration. */
static bool loads_known(const lam_region *region, const lam_instruction *in)
{
    if (in->opcode != LAM_OP_LOAD || in->results->value == LAM_NONE) return false;
    const lam_region_operand *operand = &region->operands[in->operand];
    return region->known->operands[in->operand] && !operand->dtype && !operand->iteration_stride;
}

/* Whether they are one matrix for the whole batch, too. */
static bool loads_constant(lam_unroller *u, const lam_instruction *in)
{
    if (!loads_known(u->region, in)) return false;
    for (layer l = {u, &u->code, in, 0}; l.index < in->layers; l.index++)
        LAM_FOR_PART (i, j, in->results[0], in->part)
            if (!repeats(l, entry_in_memory(l, i, j), entry_in_memory(l, i, j), 0)) return false;
    return true;
}

static void unroll_load(layer l)
{
    LAM_FOR_PART (i, j, l.in->results[0], l.in->part) {
        const void *entry = entry_in_memory(l, i, j);
        const bool is_double = l.code->dtype == LAM_FLOAT64;
        const double number = is_double ? *(const double *)entry : *(const float *)entry;
        if (is_built_in(l.u, number) && repeats(l, entry, entry, 0))
            set(l, l.in->results[0], i, j, lam_s_constant(l.code, number));
    }
}

void lam_learn_loaded_units(lam_unroller *u, const lam_instruction *in)
{
    if (loads_known(u->region, in)) lam_unroll_instruction(u, in);
}

/* ---- Instructions ---- */

static bool is_in_triangle(unsigned options, int i, int j)
{
    return options & LAM_DO_DIAGONAL ? j == i : options & LAM_DO_UPPER ? j >= i : j <= i;
}

static lam_ref mapped(layer l, int i, int j)
{
    const lam_instruction *in = l.in;
    if (in->detail == LAM_FN_NUMBER) return scalar(l, in->alpha, 1);
    if (in->detail == LAM_FN_COLUMN) return lam_s_constant(l.code, j);
    if (in->detail == LAM_FN_TRIANGLE)
        return get(l, in->args[!is_in_triangle(in->options, i, j)], i, j);
    lam_ref args[LAM_REGION_MAX_ARGS] = {0};
    for (int arg = 0; arg < lam_functions[in->detail].arity; arg++)
        args[arg] = get(l, in->args[arg], i, j);
    return lam_s_apply(l.code, in->detail, args[0], args[1], args[2]);
}

static void unroll_map(layer l)
{
    LAM_FOR_PART (i, j, l.in->results[0], l.in->part)
        set(l, l.in->results[0], i, j, mapped(l, i, j));
}

static bool is_skipped(layer l, lam_ref a, lam_ref b)
{
    return lam_s_is(l.code, a, 0) || lam_s_is(l.code, b, 0);
}

/* A term of a matrix product is left out if a factor is known to be 0. */
static lam_ref with_term(layer l, lam_scalar_op op, lam_ref sum, lam_ref a, lam_ref b)
{
    return is_skipped(l, a, b) ? sum : lam_s_fused(l.code, op, a, b, sum);
}

/* alpha sum + beta c */
static lam_ref scaled_and_added(layer l, lam_ref sum, int i, int j)
{
    sum = lam_s_multiply(l.code, sum, scalar(l, l.in->alpha, 1));
    if (!(l.in->options & LAM_DO_ADD)) return sum;
    const lam_ref beta = scalar(l, l.in->beta, 0);
    return lam_s_fused(l.code, LAM_S_FMA, beta, get(l, l.in->args[2], i, j), sum);
}

static void unroll_sum(layer l)
{
    const lam_instruction *in = l.in;
    const lam_ref one = lam_s_constant(l.code, 1);
    LAM_FOR_PART (i, j, in->results[0], in->part) {
        lam_ref sum = 0;
        for (layer term = l; term.index < in->layers; term.index++) {
            const lam_ref a = get(term, in->args[0], i, j);
            const lam_ref b = in->options & LAM_DO_MULTIPLY ? get(term, in->args[1], i, j) : one;
            sum = sum ? lam_s_fused(l.code, LAM_S_FMA, a, b, sum) : lam_s_multiply(l.code, a, b);
        }
        set(l, in->results[0], i, j, scaled_and_added(l, sum, i, j));
    }
}

static lam_part part_of_product(const lam_instruction *in)
{
    return in->options & LAM_DO_SYMMETRIC ? LAM_PART_LOWER : in->part;
}

static bool is_in_part(lam_part part, int i, int j)
{
    return part == LAM_PART_ALL || (part == LAM_PART_LOWER ? j <= i : j >= i);
}

/* The sums of a block of the result advance together, so that they overlap and share factors. */
static void unroll_block(layer l, int top, int left, int rows, int cols)
{
    const lam_tile_view a = l.in->args[0], b = l.in->args[1];
    lam_ref sums[LAM_LARGEST_UNROLLED_BLOCK];
    for (int e = 0; e < rows * cols; e++) sums[e] = lam_s_constant(l.code, 0);
    for (int k = 0; k <= a.cols; k++) {
        for (int e = 0; e < rows * cols; e++) {
            const int i = top + e % rows, j = left + e / rows;
            if (!is_in_part(part_of_product(l.in), i, j)) continue;
            if (k == a.cols) {
                set(l, l.in->results[0], i, j, scaled_and_added(l, sums[e], i, j));
                continue;
            }
            const lam_ref factor = get(l, a, i, k);
            sums[e] = with_term(l, LAM_S_FMA, sums[e], factor, get(l, b, k, j));
        }
    }
}

/* Of the next of some pieces that are nearly equal, and none longer than `most`. */
static int next_length(int left, int most)
{
    return (int)lam_ceil_div(left, lam_ceil_div(left, most));
}

static void unroll_gemm(layer l)
{
    const lam_tile_view result = l.in->results[0];
    const int size = (int)lam_max(l.u->block_size, 1);
    const int most_cols =
        (int)lam_max(lam_min(result.cols, (int)ceil(sqrt(size))), size / result.rows);
    for (int top = 0, rows; top < result.rows; top += rows) {
        rows = next_length(result.rows - top, size / most_cols);
        for (int left = 0, cols; left < result.cols; left += cols) {
            cols = next_length(result.cols - left, most_cols);
            unroll_block(l, top, left, rows, cols);
        }
    }
    if (l.in->options & LAM_DO_SYMMETRIC)
        LAM_FOR_PART (i, j, result, LAM_PART_LOWER) set(l, result, j, i, get(l, result, i, j));
}

/* The row that a triangular algorithm takes at this step. */
static int row_at(layer l, int step)
{
    return l.in->options & LAM_DO_UPPER ? l.in->results->rows - 1 - step : step;
}

static void unroll_trmm(layer l)
{
    const lam_tile_view t = l.in->args[0], b = l.in->args[1], x = l.in->results[0];
    LAM_FOR_PART (i, j, x, l.in->part) {
        lam_ref sum = lam_s_constant(l.code, 0);
        for (int step = 0; step <= row_at(l, i); step++) {
            const lam_ref left = get(l, t, i, row_at(l, step));
            sum = with_term(l, LAM_S_FMA, sum, left, get(l, b, row_at(l, step), j));
        }
        set(l, x, i, j, lam_s_multiply(l.code, sum, scalar(l, l.in->alpha, 1)));
    }
}

static lam_ref over_diagonal(layer l, lam_ref rest, int i)
{
    if (l.in->options & LAM_DO_UNIT_DIAGONAL) return rest;
    const lam_ref diagonal = get(l, l.in->args[0], i, i);
    if (!(l.in->options & LAM_DO_TRUST_FACTOR) || l.in->results->cols == 1)
        return lam_s_apply(l.code, LAM_FN_DIVIDE, rest, diagonal, 0);
    const lam_ref one = lam_s_constant(l.code, 1);
    return lam_s_multiply(l.code, rest, lam_s_apply(l.code, LAM_FN_DIVIDE, one, diagonal, 0));
}

static void unroll_trsm(layer l)
{
    const lam_tile_view t = l.in->args[0], b = l.in->args[1], x = l.in->results[0];
    LAM_FOR_PART (step, j, x, LAM_PART_ALL) {
        const int i = row_at(l, step);
        const lam_ref alpha = scalar(l, l.in->alpha, 1);
        lam_ref rest = lam_s_multiply(l.code, alpha, get(l, b, i, j));
        for (int before = 0; before < step; before++) {
            const lam_ref left = get(l, t, i, row_at(l, before));
            rest = lam_s_fused(l.code, LAM_S_FNMA, left, get(l, x, row_at(l, before), j), rest);
        }
        set(l, x, i, j, over_diagonal(l, rest, i));
    }
}

static void unroll_squares(layer l)
{
    const lam_tile_view a = l.in->args[0];
    for (int j = 0; j < a.cols; j++) {
        lam_ref sum = lam_s_constant(l.code, 0);
        for (int i = 0; i < a.rows; i++) {
            const lam_ref x = get(l, a, i, j);
            sum = with_term(l, LAM_S_FMA, sum, x, x);
        }
        set(l, l.in->results[0], 0, j, sum);
    }
}

/* With the best so far as the second argument, it wins a tie. */
static void unroll_reduce(layer l)
{
    const lam_tile_view a = l.in->args[0];
    const lam_function extreme = l.in->options & LAM_DO_MAXIMUM ? LAM_FN_MAXIMUM : LAM_FN_MINIMUM;
    for (int i = 0; i < a.rows; i++) {
        lam_ref best = get(l, a, i, 0);
        for (int j = 1; j < a.cols; j++)
            best = lam_s_apply(l.code, extreme, get(l, a, i, j), best, 0);
        set(l, l.in->results[0], i, 0, best);
    }
}

static void unroll_eye(layer l)
{
    LAM_FOR_PART (i, j, l.in->results[0], LAM_PART_ALL)
        set(l, l.in->results[0], i, j, lam_s_constant(l.code, i == j));
}

typedef void scalar_form(layer l);

/* None is for an instruction that reports failures, or has an empty argument. */
static scalar_form *form_of(const lam_instruction *in)
{
    if (in->options & LAM_DO_CHECK || in->results->value == LAM_NONE) return NULL;
    if (in->operand != LAM_NONE) return in->opcode == LAM_OP_LOAD ? unroll_load : NULL;
    if (in->opcode == LAM_OP_MAP) return unroll_map;
    if (in->opcode == LAM_OP_EYE) return in->options & LAM_DO_REORDER ? NULL : unroll_eye;
    if (in->args->value == LAM_NONE || in->layers == 0) return NULL;
    switch (in->opcode) {
    case LAM_OP_SUM: return unroll_sum;
    case LAM_OP_GEMM: return unroll_gemm;
    case LAM_OP_TRMM: return unroll_trmm;
    case LAM_OP_TRSM: return in->part == LAM_PART_ALL ? unroll_trsm : NULL;
    case LAM_OP_SQUARES: return unroll_squares;
    case LAM_OP_REDUCE: return in->options & LAM_DO_POSITION ? NULL : unroll_reduce;
    default: return NULL;
    }
}

bool lam_has_scalar_form(const lam_instruction *in)
{
    return in->opcode != LAM_OP_LOAD && form_of(in);
}

void lam_unroll_instruction(lam_unroller *u, const lam_instruction *in)
{
    const int32_t layers = in->opcode == LAM_OP_SUM ? 1 : in->layers;
    for (layer l = {u, &u->code, in, 0}; l.index < layers; l.index++) form_of(in)(l);
}

static double terms_of_product(lam_unroller *u, const lam_instruction *in)
{
    int terms = 0;
    for (layer l = {u, &u->code, in, 0}; l.index < in->layers; l.index++)
        LAM_FOR_PART (i, j, in->results[0], part_of_product(in))
            for (int k = 0; k < in->args->cols; k++)
                terms += !is_skipped(l, get(l, in->args[0], i, k), get(l, in->args[1], k, j));
    return terms;
}

double lam_unrolled_size(lam_unroller *u, const lam_instruction *in)
{
    enum { MOST_TERMS_COUNTED = 4096 };
    if (!form_of(in) || (in->opcode == LAM_OP_LOAD && !loads_constant(u, in))) return INFINITY;
    const lam_sizes sizes = lam_sizes_of(in->opcode, in->args->rows, in->args->cols,
                                         in->results->rows, in->results->cols);
    const double entries = (double)in->layers * (double)sizes.rows * (double)sizes.cols;
    const double terms = entries * lam_facts_of(in->opcode)->terms * (double)sizes.depth;
    const bool counts = in->opcode == LAM_OP_GEMM && terms <= MOST_TERMS_COUNTED;
    return fmax(entries, counts ? terms_of_product(u, in) : terms);
}

/* ---- Routines ---- */

void lam_pass_over(lam_unroller *u, const lam_instruction *in)
{
    for (int i = 0; i < LAM_REGION_MAX_RESULTS; i++)
        if (in->results[i].value != LAM_NONE) u->entries[in->results[i].value] = NULL;
}

void lam_enter_section(lam_unroller *u, lam_section section)
{
    const int32_t *starts = u->region->section_starts;
    if (section < LAM_IN_LOOP) return;
    for (int32_t i = starts[LAM_IN_LOOP]; i < starts[LAM_AFTER_LOOP]; i++)
        lam_pass_over(u, &u->region->instructions[i]);
}

/* The node that it makes gives even an empty routine a `first` of its own. */
void lam_begin_routine(lam_unroller *u)
{
    u->code.first = u->code.n_nodes;
    lam_s_node(&u->code, (lam_scalar_node){LAM_S_INPUT, .detail = LAM_NONE});
}

static bool is_needed_from(const lam_region *region, int32_t index, int32_t end)
{
    const lam_tile_value *value = &region->values[index];
    const bool is_carried = region->instructions[end - 1].section == LAM_IN_LOOP &&
                            value->made_at < region->section_starts[LAM_IN_LOOP];
    return value->needed_until >= end || is_carried || (region->stops && index == region->going);
}

lam_scalar_output *lam_outputs_of_routine(lam_unroller *u, int32_t end, int32_t *count)
{
    lam_scalar_output *outputs = NULL;
    *count = 0;
    for (int32_t index = 0; index < u->region->n_values && !u->code.failed; index++) {
        const lam_tile_value *value = &u->region->values[index];
        const known_entry *entries = u->entries[index];
        if (!entries || value->in_registers || !is_needed_from(u->region, index, end)) continue;
        for (int32_t e = 0; e < lam_value_size(value); e++) {
            if (entries[e].written_in != u->code.first) continue;
            outputs = lam_arena_grow(u->code.arena, outputs, *count, sizeof *outputs);
            u->code.failed = !outputs;
            if (!outputs) return NULL;
            outputs[(*count)++] = (lam_scalar_output){entries[e].node, value->offset + e, index};
        }
    }
    return outputs;
}
