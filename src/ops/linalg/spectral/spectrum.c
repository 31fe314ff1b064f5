/* The textbook derivatives of eigenvectors and singular vectors, with an estimate of their error.
 */
#include "ops/linalg/spectral/spectrum.h"

#include "ops/linalg/batched.h"

/* The share of a gradient that its error may be. */
static const double tolerance = 1.0 / 128;

/* A gradient's error is a few times the angle by which its vectors are off. */
static const double widest_angle = tolerance / 4;

static const char values_too_close[] =
    "has values too close for a gradient through its vectors; write the function of the matrix "
    "with funm or polar";

const lam_node *lam_decomposition_of(const lam_graph *g, lam_value x)
{
    static const lam_rules *const rows[] = {&lam_eigh_node, &lam_svd_node, &lam_known_eigh,
                                            &lam_known_svd};
    const lam_node *node = NULL;
    for (size_t i = 0; i < LAM_COUNT(rows) && !node; i++) node = lam_made_by(g, x, rows[i]);
    return node;
}

lam_spectrum lam_spectrum_of(lam_graph *g, const lam_node *decomposition)
{
    const lam_value first = decomposition->output, left = first + LAM_LEFT_COLUMNS;
    lam_spectrum s = {first + LAM_VALUES, first + LAM_MATRIX_ITSELF, first + LAM_DOUBT, left, left};
    if (decomposition->op->about.n_outputs <= LAM_RIGHT_ROWS) return s;
    const lam_core a = lam_core_of(g, s.matrix);
    const int64_t count = lam_min(a.rows, a.cols);
    s.left = lam_node_slice(g, left, -1, 0, count);
    s.right = lam_node_slice(g, adjoint(g, first + LAM_RIGHT_ROWS), -1, 0, count);
    return s;
}

lam_spectrum lam_transposed_spectrum(lam_graph *g, lam_spectrum s)
{
    return (lam_spectrum){s.values, adjoint(g, s.matrix), s.doubt, s.right, s.left};
}

lam_value lam_into_basis(lam_graph *g, lam_value v, lam_value x)
{
    return lam_out_of_basis(g, adjoint(g, v), x);
}

lam_value lam_out_of_basis(lam_graph *g, lam_value v, lam_value x)
{
    return product(g, product(g, v, x), adjoint(g, v));
}

lam_value lam_total_of(lam_graph *g, lam_value errors)
{
    return errors == LAM_NO_VALUE ? errors : reduced(g, &lam_op_sum, errors, 2);
}

lam_value lam_size_of(lam_graph *g, lam_value x)
{
    const lam_core core = lam_core_of(g, x);
    return scaled(g, 1 / sqrt((double)core.rows * (double)core.cols),
                  reduced(g, &lam_op_sum, magnitude(g, x), 2));
}

static lam_value larger_of_pair(lam_graph *g, lam_value w)
{
    w = magnitude(g, w);
    return combine(g, LAM_FN_MAXIMUM, as_column(g, w), as_row(g, w));
}

/* For each pair of values, the least divisor that the computed decomposition resolves: under it,
 * its own errors may turn the pair's vectors too far. It comes from the part of each
 * vector's residual that lies along the other. So small values beside a large one are distinct
 * whenever they were computed that well. */
static lam_value resolution_of(lam_graph *g, lam_spectrum s)
{
    const lam_value a = s.left == s.right ? mirrored(g, s.matrix) : s.matrix;
    const lam_value residual =
        minus(g, product(g, a, s.right), times(g, s.left, as_row(g, s.values)));
    lam_value along = product(g, transposed(g, magnitude(g, s.left)), magnitude(g, residual));
    along = combine(g, LAM_FN_MINIMUM, along, transposed(g, along));
    const lam_value rounding = scaled(g, epsilon_of(g, a), larger_of_pair(g, s.values));
    return scaled(g, 1 / widest_angle, plus(g, along, rounding));
}

static lam_value only_if(lam_graph *g, lam_value condition, lam_value x)
{
    return where(g, condition, x, number(g, x, 0));
}

static lam_value is_under(lam_graph *g, lam_value divisor, lam_value least)
{
    return combine(g, LAM_FN_LESS_EQUAL, magnitude(g, divisor), least);
}

static lam_value unless_over(lam_graph *g, lam_value is_needed, lam_value divisor, lam_value least)
{
    const lam_value is_lost = combine(g, LAM_FN_AND, is_needed, is_under(g, divisor, least));
    return only_if(g, is_lost, number(g, divisor, INFINITY));
}

lam_value lam_unless_sums_resolved(lam_graph *g, lam_spectrum s, lam_value is_needed)
{
    return off_diagonal(g,
                        unless_over(g, is_needed, sums_between(g, s.values), resolution_of(g, s)));
}

static lam_value resolution_of_values(lam_graph *g, lam_spectrum s)
{
    return as_row(g, lam_node_diagonal(g, resolution_of(g, s), 0));
}

lam_value lam_unless_values_resolved(lam_graph *g, lam_spectrum s, lam_value is_needed)
{
    return unless_over(g, is_needed, as_row(g, s.values), resolution_of_values(g, s));
}

static lam_value largest_of(lam_graph *g, lam_value w)
{
    const int64_t count = lam_value_type(g, w)->shape[lam_value_type(g, w)->rank - 1];
    return as_matrix(g, combine(g, LAM_FN_MAXIMUM, magnitude(g, lam_node_select(g, w, -1, 0)),
                                magnitude(g, lam_node_select(g, w, -1, count - 1))));
}

/* Weights vary on a scale of their own. That is the largest value's; but at least 1, as for exp. */
static lam_value scale_of_gaps(lam_graph *g, lam_value w, bool is_weighted)
{
    if (!is_weighted) return larger_of_pair(g, w);
    return combine(g, LAM_FN_MAXIMUM, largest_of(g, w), number(g, w, 1));
}

/* The terms of a tangent are rounded before they cancel. What that leaves must be small beside a
 * term that has the scale in place of the gap. */
static lam_value least_for_tangent(lam_graph *g, lam_value scale)
{
    return scaled(g, 4 * epsilon_of(g, scale) / widest_angle, scale);
}

lam_value lam_unless_apart(lam_graph *g, lam_spectrum s, lam_value is_needed, lam_value divisor,
                           bool is_weighted)
{
    const lam_value least = least_for_tangent(g, scale_of_gaps(g, s.values, is_weighted));
    return unless_over(g, is_needed, divisor,
                       combine(g, LAM_FN_MAXIMUM, resolution_of(g, s), least));
}

/* The terms of a second derivative may cancel between decompositions, where no rule sees their sum.
 * So its error, which is the first one's over the gap again, must also be small beside a term that
 * has no small gap in it. */
static lam_value least_divisor(lam_graph *g, lam_spectrum s, lam_value scale, int order)
{
    const lam_value resolution = resolution_of(g, s);
    if (order == 1) return resolution;
    const double share = sqrt(4 * epsilon_of(g, scale) / widest_angle);
    return combine(g, LAM_FN_MAXIMUM, resolution, scaled(g, share, scale));
}

lam_value lam_error_of(lam_graph *g, lam_spectrum s, lam_quotients q, int order)
{
    const lam_value scale = scale_of_gaps(g, s.values, q.is_weighted);
    const lam_value wide = scaled(g, order == 1 ? 1.0 / 256 : 1.0 / 16, scale);
    const lam_value is_narrow = combine(g, LAM_FN_AND, q.is_needed, is_under(g, q.divisor, wide));
    const lam_value per_gap = reciprocal(g, magnitude(g, q.divisor));
    const lam_value angle = scaled(g, widest_angle, times(g, resolution_of(g, s), per_gap));
    const lam_value error = times(g, per_gap, plus(g, q.noise, times(g, q.swing, angle)));
    const lam_value lost =
        unless_over(g, q.is_needed, q.divisor, least_divisor(g, s, scale, order));
    return where(g, lost, lost, only_if(g, is_narrow, error));
}

void lam_give_doubt(lam_backward *b, lam_spectrum s, lam_value errors)
{
    lam_give_matrices_to(b, s.doubt, lam_total_of(b->g, errors));
}

static lam_value unless_too_close(lam_graph *g, lam_value is_lost, lam_value derivative)
{
    const lam_origin origin = g->origin;
    lam_check_derivative(g, values_too_close);
    derivative = lam_node_unless(g, is_lost, derivative);
    g->origin = origin;
    return derivative;
}

lam_value lam_unless_lost(lam_graph *g, lam_value errors, lam_value tangent)
{
    if (errors == LAM_NO_VALUE || tangent == LAM_NO_VALUE) return tangent;
    return unless_too_close(g, apply(g, LAM_FN_ISINF, lam_total_of(g, errors)), tangent);
}

static lam_value column_sums(lam_graph *g, lam_value x)
{
    if (x == LAM_NO_VALUE) return x;
    return transposed(g, reduced(g, &lam_op_sum, transposed(g, magnitude(g, x)), 1));
}

/* As a row, the vectors of that result which lie in its cotangent's support. */
static lam_value used_vectors(lam_backward *b, int result)
{
    lam_graph *g = b->g;
    const lam_value values = b->node->output + LAM_VALUES;
    if (result >= (int)b->node->op->about.n_outputs || b->cotangents[result] == LAM_NO_VALUE)
        return LAM_NO_VALUE;
    const lam_type *type = lam_value_type(g, values);
    const int64_t count = type->shape[type->rank - 1];
    lam_value used = b->supports[result].mask;
    if (used == LAM_NO_VALUE) return lam_node_fill(g, &(lam_type){type->dtype, 2, {1, count}}, 1);
    used = column_sums(g, lam_node_transpose(g, used, result == LAM_RIGHT_ROWS));
    lam_view_attrs first = lam_whole_view(lam_value_type(g, used));
    first.result.shape[first.result.rank - 1] = count;
    return lam_node_view(g, used, &first);
}

/* Weights may also come from the values of another decomposition. */
static bool has_other_values(const lam_activity *a, const lam_node *own)
{
    for (lam_value x = a->first; x < a->end; x++) {
        const lam_node *node = lam_decomposition_of(a->g, x);
        if (node && node->output != own->output && lam_is_active(a, x)) return true;
    }
    return false;
}

lam_turning lam_begin_turning(lam_backward *b, lam_value of_left, lam_value of_right)
{
    lam_graph *g = b->g;
    const lam_value sums = plus(g, column_sums(g, of_left), column_sums(g, of_right));
    return (lam_turning){
        lam_spectrum_of(g, b->node),
        {used_vectors(b, LAM_LEFT_COLUMNS), used_vectors(b, LAM_RIGHT_ROWS)},
        sums,
        b->cotangents[LAM_DOUBT],
        b->cotangents[LAM_VALUES] != LAM_NO_VALUE || has_other_values(&b->activity, b->node),
        LAM_NO_VALUE,
    };
}

static bool needs_vectors(const lam_forward *f, int result)
{
    return result < (int)f->node->op->about.n_outputs && lam_needs(f, result);
}

/* As a row, the vectors of that result whose tangents are read. */
static lam_value needed_vectors(const lam_forward *f, int result, int64_t count)
{
    if (!needs_vectors(f, result)) return LAM_NO_VALUE;
    const lam_value all = lam_needed_vectors(f, result, result == LAM_RIGHT_ROWS ? -2 : -1);
    return as_row(f->g, lam_node_slice(f->g, all, 0, 0, count));
}

/* Whether anything is computed from the tangent of x, which is not merely handed out. */
static bool is_computed_with(const lam_forward *f, lam_value x)
{
    for (const lam_node *reader = NULL; (reader = lam_next_reader(f, x, reader));)
        if (reader->op != &lam_view_primitive || is_computed_with(f, reader->output)) return true;
    return false;
}

lam_turning lam_begin_turning_forward(const lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_spectrum s = lam_spectrum_of(g, f->node);
    const lam_value w = s.values;
    const int64_t count = lam_core_of(g, s.left).cols;
    lam_turning t = {
        s,
        {needed_vectors(f, LAM_LEFT_COLUMNS, count), needed_vectors(f, LAM_RIGHT_ROWS, count)},
        lam_node_fill(g, &(lam_type){lam_value_type(g, w)->dtype, 2, {1, count}}, 0),
        .doubt = LAM_NO_VALUE,
        .least = LAM_NO_VALUE,
    };
    bool may_cancel = false;
    for (int result = LAM_LEFT_COLUMNS; result <= LAM_RIGHT_ROWS; result++)
        may_cancel |= needs_vectors(f, result) && is_computed_with(f, f->node->output + result);
    if (!may_cancel) return t;
    t.is_weighted = lam_needs(f, LAM_VALUES) || has_other_values(&f->activity, f->node);
    t.least = least_for_tangent(g, t.is_weighted ? scale_of_gaps(g, w, true) : largest_of(g, w));
    return t;
}

/* A quotient by the gaps, from itself, its error once more over the gaps, and the doubt. Its
 * derivative divides again, and the terms then cancel before any later rule could see their size.
 */
static void quotient_gradient(lam_backward *b)
{
    lam_pass_gradient(b);
    lam_give_matrices(b, 2,
                      mul_no_nan(b->g, b->node->inputs[1], lam_size_of(b->g, b->cotangents[0])));
}

static void quotient_tangent(lam_forward *f)
{
    lam_add_tangent(f, 0, lam_unless_lost(f->g, f->node->inputs[1], lam_tangent(f, 0)));
}

static const lam_rules doubtful_quotient = {
    .about = {.name = "doubtful_quotient", .n_outputs = 1},
    .batch = lam_batch_broadcasting,
    LAM_MARKER(quotient_gradient, quotient_tangent),
    .needs = lam_needs_first,
};

static lam_value of_either(lam_graph *g, lam_value row)
{
    return plus(g, row, transposed(g, row));
}

lam_value lam_over_pairs(lam_graph *g, lam_turning *t, lam_value top, lam_value divisor)
{
    const lam_spectrum s = t->spectrum;
    const lam_value is_used = plus(g, t->is_used[0], t->is_used[1]);
    const lam_value is_needed = off_diagonal(g, of_either(g, is_used));
    /* Where the weights are nearly equal, the numerator hardly feels a turn. */
    const lam_value sums = of_either(g, t->sums);
    const lam_value typical = scaled(g, 1 / (double)lam_core_of(g, top).rows, sums);
    const lam_quotients q = {is_needed, scaled(g, epsilon_of(g, top), sums),
                             t->is_weighted ? LAM_NO_VALUE : typical, divisor, t->is_weighted};
    lam_value next = lam_error_of(g, s, q, 2);
    next = only_if(g, next, over(g, plus(g, next, t->doubt), magnitude(g, divisor)));
    t->doubt = plus(g, t->doubt, lam_total_of(g, lam_error_of(g, s, q, 1)));
    if (t->least != LAM_NO_VALUE)
        t->doubt = plus(g, t->doubt, lam_total_of(g, unless_over(g, is_needed, divisor, t->least)));
    const lam_value inputs[] = {only_if(g, is_needed, over(g, top, divisor)), lam_total_of(g, next),
                                s.doubt};
    return lam_node_of(g, &doubtful_quotient, inputs, LAM_COUNT(inputs), NULL);
}

void lam_use_both_sides(lam_graph *g, lam_turning *t)
{
    t->is_used[0] = plus(g, t->is_used[0], t->is_used[1]);
}

lam_value lam_over_values(lam_graph *g, lam_turning *t, int result, lam_value top)
{
    const lam_spectrum s = t->spectrum;
    const lam_value is_used = t->is_used[result - LAM_LEFT_COLUMNS];
    if (top == LAM_NO_VALUE || is_used == LAM_NO_VALUE) return LAM_NO_VALUE;
    t->doubt = plus(g, t->doubt, lam_total_of(g, lam_unless_values_resolved(g, s, is_used)));
    return only_if(g, is_used, over(g, top, as_row(g, s.values)));
}

lam_value lam_end_turning(lam_backward *b, const lam_turning *t, lam_value gradient)
{
    lam_graph *g = b->g;
    gradient = plus(g, gradient, b->cotangents[LAM_MATRIX_ITSELF]);
    if (t->doubt == LAM_NO_VALUE || gradient == LAM_NO_VALUE) return gradient;
    const bool is_symmetric = t->spectrum.left == t->spectrum.right;
    const lam_value allowed =
        scaled(g, tolerance, lam_size_of(g, is_symmetric ? symmetric_part(g, gradient) : gradient));
    const lam_value is_lost =
        combine(g, LAM_FN_OR, combine(g, LAM_FN_GREATER, t->doubt, allowed),
                combine(g, LAM_FN_EQUAL, t->doubt, number(g, t->doubt, INFINITY)));
    return unless_too_close(g, is_lost, gradient);
}
