/* Between two equal eigenvalues, the gradient of v diag(f(w)) v^T has a term in f'(w) that no rule
 * for v alone can supply. So the whole expression is recognised, however its factors are grouped.
 */
#include "ops/spectral_gradient.h"

#include <math.h>

#include "ops/algebra.h"
#include "ops/gauge.h"
#include "ops/replay.h"

lam_value lam_into_basis(lam_graph *g, lam_value v, lam_value x)
{
    return lam_out_of_basis(g, flipped(g, v), x);
}

lam_value lam_out_of_basis(lam_graph *g, lam_value v, lam_value x)
{
    return symmetric_part(g, product(g, product(g, v, x), flipped(g, v)));
}

enum { DEEPEST = 6, MOST_WEIGHTS = 2 * DEEPEST };

/* The values that scale the columns. Each is used through a stand-in of its own, so that the
 * gradient can be taken with respect to that one use. */
typedef struct weights {
    int count;
    lam_value sources[MOST_WEIGHTS], stand_ins[MOST_WEIGHTS];
    lam_value d; /* their product, shaped like the eigenvalues; or LAM_NO_VALUE for ones */
} weights;

/* A value that is v with its columns scaled, and its axes in any order. */
typedef struct basis {
    const lam_node *eigh;
    int rank;                  /* of v: the rows are its last axis but one */
    int axis_of[LAM_MAX_RANK]; /* where each axis of v is in the value; -1 if its extent is 1 */
} basis;

/* Which axis of the eigenvalues goes with the value's axis: -1 for the rows, or for none. */
static int eigenvalue_axis(const basis *found, int axis)
{
    for (int own = 0; own < found->rank && axis >= 0; own++)
        if (found->axis_of[own] == axis && own != found->rank - 2)
            return (int)lam_min(own, found->rank - 2);
    return -1;
}

/* Multiplies or divides d by a view of x, which lacks only the result's type. */
static void weigh(lam_graph *g, weights *all, const basis *found, lam_value x, lam_view_attrs view,
                  lam_function how)
{
    const lam_node *source = lam_made_by(g, x, &lam_view_primitive);
    all->sources[all->count] = source ? source->inputs[0] : x;
    x = all->stand_ins[all->count] =
        lam_node_of(g, &lam_op_identity, &all->sources[all->count], 1, NULL);
    all->count++;
    if (source) x = lam_node_view(g, x, source->attrs);
    view.result = *lam_value_type(g, found->eigh->output);
    x = lam_node_view(g, x, &view);
    if (all->d == LAM_NO_VALUE && how == LAM_FN_MULTIPLY)
        all->d = x;
    else
        all->d = combine(g, how, all->d == LAM_NO_VALUE ? number(g, x, 1) : all->d, x);
}

static bool is_diagonal_constant(const lam_constant_attrs *attrs, int64_t n)
{
    const lam_dtype dtype = attrs->result.dtype;
    for (int64_t e = 0; e < lam_type_elements(&attrs->result) && lam_is_lane_dtype(dtype); e++) {
        const double entry = dtype == LAM_FLOAT32 ? ((const float *)attrs->data)[e]
                                                  : ((const double *)attrs->data)[e];
        if (entry != 0 && e / n % n != e % n) return false;
    }
    return lam_is_lane_dtype(dtype);
}

/* Whether x is plainly zero off the diagonal of two of its axes, which have one extent. */
static bool is_diagonal(const lam_graph *g, lam_value x, int rows, int cols, int depth)
{
    const lam_type *type = lam_value_type(g, x);
    if (depth > DEEPEST || g->values[x].node < 0) return false;
    const lam_node *node = &g->nodes[g->values[x].node];
    const bool are_last = rows + cols == 2 * type->rank - 3;
    if (node->op == &lam_op_makediag) return are_last && lam_attr_at(node, 0)->integer == 0;
    if (node->op == &lam_op_eye) return lam_attr_at(node, 2)->integer == 0;
    if (node->op == &lam_constant_primitive)
        return are_last && is_diagonal_constant(node->attrs, type->shape[rows]);
    if (node->op == &lam_convert_primitive || lam_mapped_by(g, x, LAM_FN_DIVIDE) ||
        lam_mapped_by(g, x, LAM_FN_NEGATIVE) || lam_mapped_by(g, x, LAM_FN_SQRT) ||
        (node->op == &lam_op_inv && are_last))
        return is_diagonal(g, node->inputs[0], rows, cols, depth + 1);
    if (lam_mapped_by(g, x, LAM_FN_ADD) || lam_mapped_by(g, x, LAM_FN_SUBTRACT))
        return is_diagonal(g, node->inputs[0], rows, cols, depth + 1) &&
               is_diagonal(g, node->inputs[1], rows, cols, depth + 1);
    if (lam_mapped_by(g, x, LAM_FN_MULTIPLY))
        return is_diagonal(g, node->inputs[0], rows, cols, depth + 1) ||
               is_diagonal(g, node->inputs[1], rows, cols, depth + 1);
    if (node->op != &lam_view_primitive) return false;

    const lam_view_attrs *view = node->attrs;
    const lam_type *input = lam_value_type(g, node->inputs[0]);
    int own_rows = -1, own_cols = -1;
    for (int axis = 0; axis < input->rank; axis++) {
        if (view->step[axis] != 1 || input->shape[axis] != type->shape[rows]) continue;
        if (view->axis_of[axis] == rows) own_rows = axis;
        if (view->axis_of[axis] == cols) own_cols = axis;
    }
    return own_rows >= 0 && own_cols >= 0 &&
           is_diagonal(g, node->inputs[0], own_rows, own_cols, depth + 1);
}

static bool find_basis(lam_graph *g, lam_value x, int depth, basis *found, weights *all);

static bool through_map(lam_graph *g, const lam_node *node, int depth, basis *found, weights *all)
{
    const lam_function function = ((const lam_map_attrs *)node->attrs)->function;
    const int n_sides = function == LAM_FN_MULTIPLY ? 2 : function == LAM_FN_DIVIDE;
    for (int side = 0; side < n_sides; side++) {
        const lam_value other = node->inputs[1 - side];
        weights tried = *all;
        if (!find_basis(g, node->inputs[side], depth, found, &tried) ||
            !lam_repeats_along(g, other, found->axis_of[found->rank - 2]))
            continue;
        lam_view_attrs view = lam_whole_view(lam_value_type(g, other));
        for (int axis = 0; axis < view.result.rank; axis++)
            view.axis_of[axis] = eigenvalue_axis(found, axis);
        *all = tried;
        weigh(g, all, found, other, view, function);
        return true;
    }
    return false;
}

/* `found` is one factor. The other must scale its columns: as a vector, or as a diagonal matrix
 * whose second label then takes over from the columns'. */
static bool absorb_factor(lam_graph *g, const lam_node *node, int side, basis *found, weights *all)
{
    const lam_contract_attrs *attrs = node->attrs;
    const lam_term *own = side ? &attrs->b : &attrs->a, *others = side ? &attrs->a : &attrs->b;
    const lam_value other = node->inputs[1 - side];
    const lam_type *type = lam_value_type(g, other);
    const int last = found->rank - 1;
    const int32_t column_label = own->label[found->axis_of[last]];
    int32_t kept_label = column_label;

    lam_view_attrs view = lam_whole_view(type);
    for (int axis = 0; axis < type->rank; axis++) {
        const int shared = lam_term_find(own, others->label[axis]);
        view.axis_of[axis] = shared < 0 ? last - 1 : eigenvalue_axis(found, shared);
        if (type->shape[axis] == 1) continue;
        if (view.axis_of[axis] < 0) return false;
        if (shared >= 0) continue;
        const int summed = lam_term_find(others, column_label);
        if (kept_label != column_label || summed < 0 || type->shape[summed] != type->shape[axis] ||
            lam_term_find(&attrs->out, column_label) >= 0 ||
            !is_diagonal(g, other, summed, axis, 0))
            return false;
        kept_label = others->label[axis];
    }
    for (int axis = 0; axis <= last; axis++) {
        if (found->axis_of[axis] < 0) continue;
        const int32_t label = axis == last ? kept_label : own->label[found->axis_of[axis]];
        found->axis_of[axis] = lam_term_find(&attrs->out, label);
        if (found->axis_of[axis] < 0) return false;
    }
    weigh(g, all, found, other, view, LAM_FN_MULTIPLY);
    all->d = scaled(g, attrs->alpha.value, all->d);
    return true;
}

static bool through_contraction(lam_graph *g, const lam_node *node, int depth, basis *found,
                                weights *all)
{
    if (node->inputs[1] == LAM_NO_VALUE || node->inputs[2] != LAM_NO_VALUE) return false;
    for (int side = 0; side < 2; side++) {
        weights tried = *all;
        if (!find_basis(g, node->inputs[side], depth, found, &tried) ||
            !absorb_factor(g, node, side, found, &tried))
            continue;
        *all = tried;
        return true;
    }
    return false;
}

static bool find_basis(lam_graph *g, lam_value x, int depth, basis *found, weights *all)
{
    if (depth++ == DEEPEST || g->values[x].node < 0) return false;
    const lam_node *node = &g->nodes[g->values[x].node];
    const lam_type *type = lam_value_type(g, x);
    if (lam_gives_eigenvectors(node->op) && x == node->output + 1) {
        *found = (basis){node, type->rank, {0}};
        for (int axis = 0; axis < type->rank; axis++)
            found->axis_of[axis] = type->shape[axis] == 1 ? -1 : axis;
        return type->shape[type->rank - 1] > 1;
    }
    if (node->op == &lam_map_primitive) return through_map(g, node, depth, found, all);
    if (node->op == &lam_contract_primitive) return through_contraction(g, node, depth, found, all);
    if (node->op == &lam_convert_primitive)
        return lam_is_lane_dtype(type->dtype) && find_basis(g, node->inputs[0], depth, found, all);

    const lam_view_attrs *view = node->attrs;
    if (node->op != &lam_view_primitive ||
        !lam_view_permutes(view, lam_value_type(g, node->inputs[0])) ||
        !find_basis(g, node->inputs[0], depth, found, all))
        return false;
    for (int axis = 0; axis < found->rank; axis++)
        if (found->axis_of[axis] >= 0) found->axis_of[axis] = view->axis_of[found->axis_of[axis]];
    return true;
}

/* The labels that the product's result has along the axes of v, if the two factors meet as v and
 * v^T do. */
static bool find_layout(const lam_contract_attrs *attrs, const basis *left, const basis *right,
                        lam_term *layout)
{
    const int rows = left->rank - 2;
    if (left->eigh->output != right->eigh->output) return false;
    layout->rank = left->rank;
    for (int axis = 0; axis < left->rank; axis++) {
        layout->label[axis] = -1;
        if (left->axis_of[axis] < 0) continue;
        const int32_t label = layout->label[axis] = attrs->a.label[left->axis_of[axis]];
        if ((label == attrs->b.label[right->axis_of[axis]]) == (axis == rows) ||
            (lam_term_find(&attrs->out, label) < 0) != (axis > rows))
            return false;
    }
    layout->label[rows + 1] = attrs->b.label[right->axis_of[rows]];
    return lam_term_find(&attrs->out, layout->label[rows + 1]) >= 0 &&
           lam_term_find(layout, layout->label[rows + 1]) == rows + 1;
}

static lam_value pulled_to(lam_graph *g, lam_value w, lam_value d, lam_value cotangent)
{
    lam_value gradient = LAM_NO_VALUE;
    lam_pull_back(g, &(lam_pullback){1, 1, &d, &cotangent, .xs = &w}, &gradient);
    return gradient;
}

/* The mean of f's slopes at w_i and w_j, given the column sums of d's Jacobian J. Where d couples
 * the values, as w / sum(w) does, the slope that counts in a cluster is J_ii - J_ij. A second
 * pullback, of distinct numbers c, isolates both: off the diagonal, each is
 * ((J^T c)_i - (J^T c)_j - (c_i + c_j) (sums_i - sums_j) / 2) / (c_i - c_j). */
static lam_value mean_slopes(lam_graph *g, lam_value w, lam_value d, lam_value sums)
{
    const lam_type *type = lam_value_type(g, d);
    const lam_value c = lam_node_positions(g, type->shape[type->rank - 1], type->dtype);
    const lam_value weighted = pulled_to(g, w, d, lam_node_broadcast(g, c, type));
    const lam_value middle = scaled(g, 0.5, plus(g, as_column(g, c), as_row(g, c)));
    return over(g, minus(g, gaps_between(g, weighted), times(g, middle, gaps_between(g, sums))),
                gaps_between(g, c));
}

static lam_value is_within(lam_graph *g, lam_value x, double share, lam_value size)
{
    return combine(g, LAM_FN_LESS_EQUAL, apply(g, LAM_FN_ABS, x), scaled(g, share, size));
}

/* Whether a quotient by their gap keeps enough digits to be differentiated. Below 1, the scale on
 * which f changes is taken to be 1, as it is for exp. */
static lam_value are_apart(lam_graph *g, lam_value w, lam_value gap)
{
    lam_value size = combine(g, LAM_FN_MAXIMUM, apply(g, LAM_FN_ABS, w), number(g, w, 1));
    size = combine(g, LAM_FN_MAXIMUM, as_column(g, size), as_row(g, size));
    return apply(g, LAM_FN_NOT, is_within(g, gap, sqrt(sqrt(epsilon_of(g, w))), size));
}

/* (d_i - d_j) / (w_i - w_j), off the diagonal. Where the mean of the two slopes agrees with that
 * within its rounding error, the mean is the better, and at equal values it is all there is. Far
 * apart they agree only by chance, as for w^p at p = 2 or for equal weights, and their own
 * derivatives differ; so there the derivative is always the quotient's. */
static lam_value divided_differences(lam_graph *g, lam_value w, lam_value d)
{
    const lam_value slope = pulled_to(g, w, d, lam_node_fill(g, lam_value_type(g, d), 1));
    lam_value size = apply(g, LAM_FN_ABS, d);
    size = plus(g, size, apply(g, LAM_FN_ABS, chained(g, w, slope)));
    size = combine(g, LAM_FN_MAXIMUM, as_column(g, size), as_row(g, size));

    const double epsilon = epsilon_of(g, w);
    const lam_value rise = gaps_between(g, d), gap = gaps_between(g, w);
    const lam_value mean = mean_slopes(g, w, d, slope);
    lam_value by_mean =
        combine(g, LAM_FN_AND, is_within(g, minus(g, rise, times(g, mean, gap)), 4 * epsilon, size),
                is_within(g, rise, sqrt(sqrt(epsilon)), size));
    by_mean = combine(g, LAM_FN_OR, by_mean, apply(g, LAM_FN_NOT, gap));
    const lam_value quotient = over(g, rise, gap);
    const lam_value by_chance = plus(g, held(g, mean), minus(g, quotient, held(g, quotient)));
    const lam_value chosen =
        where(g, by_mean, where(g, are_apart(g, w, gap), by_chance, mean), quotient);
    return where(g, lam_node_mask(g, chosen, LAM_FN_EQUAL, 0), number(g, chosen, 0), chosen);
}

bool lam_give_as_matrix_function(lam_backward *b, const lam_value factors[2],
                                 const lam_contract_attrs *attrs)
{
    lam_graph *g = b->g;
    basis left, right;
    weights all = {.d = LAM_NO_VALUE};
    lam_term layout;
    if (!b->has_eigenvectors || factors[1] == LAM_NO_VALUE ||
        !find_basis(g, factors[0], 0, &left, &all) || !find_basis(g, factors[1], 0, &right, &all) ||
        all.d == LAM_NO_VALUE || !find_layout(attrs, &left, &right, &layout))
        return false;
    const lam_value a = left.eigh->inputs[0], w = left.eigh->output;
    if (!lam_wants_value(b, a)) return false;

    const lam_value v = lam_node_settled(g, w + 1);
    const lam_value cotangent =
        lam_node_relabel(g, b->cotangents[0], &attrs->out, &layout, lam_value_type(g, v));
    lam_value core = lam_into_basis(g, v, scaled(g, attrs->alpha.value, cotangent));
    core = lam_spare_matrices(b, &cotangent, 1, left.rank - 2, core);
    const lam_value of_a =
        lam_out_of_basis(g, v, chained(g, core, divided_differences(g, w, all.d)));
    lam_give_to(b, a, lam_spare_matrices(b, &cotangent, 1, left.rank - 2, of_a));

    /* The diagonal reaches a, and any parameters of f, the ordinary way. */
    const lam_value of_d = lam_node_diagonal(g, core, 0);
    lam_value gradients[MOST_WEIGHTS];
    lam_pull_back(g, &(lam_pullback){1, all.count, &all.d, &of_d, .xs = all.stand_ins}, gradients);
    for (int i = 0; i < all.count && g->status == LAM_OK; i++)
        lam_give_to(b, all.sources[i], gradients[i]);
    return true;
}
