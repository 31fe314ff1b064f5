/* Chooses between the true and the symmetric gradient, where only one triangle is read.
 *
 * The true gradient is always a right derivative. The symmetric one is a convention, which a matrix
 * keeps only if all of these hold:
 *
 *   1. Some variable may be a symmetric matrix. Otherwise nobody can be relying on it.
 *   2. The matrix's data are symmetric.
 *   3. Its triangles depend on the variables alike. I + tril(p) passes 2 at p = 0, but not this.
 *
 * If the matrix is symmetric by construction, the two agree and the symmetric one is faster.
 */
#include "ops/linalg/one_triangle.h"

#include "ops/linalg/batched.h"
#include "ops/linalg/symmetry.h"
#include "ops/replay.h"

/* The most nodes whose dependence on the variables is followed. That bounds the recursion. */
enum { MOST_VISITS = 512 };

static bool has_equal_axes(const lam_type *type)
{
    for (int i = 0; i < type->rank; i++)
        for (int j = 0; j < i; j++)
            if (type->shape[i] > 1 && type->shape[i] == type->shape[j]) return true;
    return false;
}

static bool is_variable(const lam_activity *a, lam_value x)
{
    const lam_node *identity = lam_made_by(a->g, x, &lam_op_identity);
    return identity && !lam_is_active(a, identity->inputs[0]);
}

/* 2 in the triangle that is read, 1 on the diagonal, and 0 in the other. */
static lam_value true_weights(lam_graph *g, lam_value a, bool upper)
{
    const lam_value at =
        lam_node_positions(g, lam_core_of(g, a).rows, lam_real_dtype(lam_value_type(g, a)->dtype));
    const lam_value side = apply(g, LAM_FN_SIGN, gaps_between(g, at)), one = number(g, at, 1);
    return upper ? plus(g, one, side) : minus(g, one, side);
}

/* A matrix may also be reshaped from a vector of parameters. */
static bool has_square_variable(const lam_activity *a, lam_value last)
{
    const lam_graph *g = a->g;
    for (lam_value x = a->first; x <= last; x++) {
        const bool is_source = g->values[x].node < 0 || lam_made_by(g, x, &lam_op_identity) ||
                               lam_made_by(g, x, &lam_reshape_primitive);
        if (is_source && lam_is_active(a, x) && has_equal_axes(lam_value_type(g, x))) return true;
    }
    return false;
}

/* A value's dependence has its type, and counts the ways in which each entry depends on the
 * variables. It is followed back through whatever moves or masks entries. Anything else is taken to
 * depend on them evenly, which is the number 1. */
typedef struct walk {
    const lam_activity *activity;
    int visits;
} walk;

static lam_value dependence_of(walk *w, lam_value x);

static bool is_even(const lam_graph *g, lam_value dependence)
{
    double count;
    return lam_is_number(g, dependence, &count);
}

/* Whether a constant factor may have zeros in one triangle alone. */
static bool is_mask(const lam_activity *a, lam_value factor)
{
    return !lam_is_active(a, factor) && !lam_is_symmetric(a->g, factor);
}

static lam_value dependence_of_map(walk *w, const lam_node *node)
{
    lam_graph *g = w->activity->g;
    const lam_function function = ((const lam_map_attrs *)node->attrs)->function;
    const lam_value *x = node->inputs, zero = number(g, node->output, 0);
    if (function == LAM_FN_WHERE) {
        const lam_value chosen = dependence_of(w, x[1]);
        return where(g, x[0], chosen, dependence_of(w, x[2]));
    }
    for (int i = 0; i < 2 && (function == LAM_FN_MULTIPLY || function == LAM_FN_MUL_NO_NAN); i++)
        if (is_mask(w->activity, x[i])) return where(g, x[i], dependence_of(w, x[1 - i]), zero);

    lam_value sum = LAM_NO_VALUE;
    for (size_t i = 0; i < node->n_inputs; i++) {
        const lam_value term = dependence_of(w, x[i]);
        if (!is_even(g, term)) sum = plus(g, sum, term);
    }
    return sum;
}

/* The same node, on the dependence of its inputs. */
static lam_value dependence_of_move(walk *w, const lam_node *node)
{
    lam_graph *g = w->activity->g;
    lam_value *moved = lam_graph_take_values(g, node->n_inputs);
    bool is_all_even = node->op != &lam_op_maketrian;
    for (size_t i = 0; moved && i < node->n_inputs; i++) {
        moved[i] = dependence_of(w, node->inputs[i]);
        is_all_even &= is_even(g, moved[i]) && lam_is_active(w->activity, node->inputs[i]);
    }
    return is_all_even ? LAM_NO_VALUE
                       : lam_node_of(g, node->op, moved, node->n_inputs, node->attrs);
}

/* The two parts of a complex entry are counted together, in its real plane. */
static lam_value dependence_of_planes(walk *w, const lam_node *node)
{
    lam_graph *g = w->activity->g;
    lam_value sum = LAM_NO_VALUE;
    for (size_t i = 0; i < node->n_inputs; i++) {
        const lam_value term = dependence_of(w, node->inputs[i]);
        if (!is_even(g, term)) sum = plus(g, sum, lam_node_real(g, term));
    }
    return sum == LAM_NO_VALUE ? sum : lam_node_fit(g, sum, node->attrs);
}

static lam_value dependence_of(walk *w, lam_value x)
{
    lam_graph *g = w->activity->g;
    if (!lam_is_active(w->activity, x)) return lam_node_fill(g, lam_value_type(g, x), 0);
    if (g->values[x].is_lopsided)
        return lam_node_fit(g, true_weights(g, x, false), lam_value_type(g, x));
    lam_value found = LAM_NO_VALUE;
    if (g->status == LAM_OK && g->values[x].node >= 0 && w->visits++ < MOST_VISITS) {
        const lam_node node = g->nodes[g->values[x].node];
        if (node.op == &lam_map_primitive)
            found = dependence_of_map(w, &node);
        else if (node.op == &lam_complex_primitive || node.op == &lam_real_primitive ||
                 node.op == &lam_imag_primitive)
            found = dependence_of_planes(w, &node);
        else if (node.op->moves_entries && !is_variable(w->activity, x))
            found = dependence_of_move(w, &node);
    }
    return found == LAM_NO_VALUE ? lam_node_fill(g, lam_value_type(g, x), 1) : found;
}

/* For each matrix, 1 if its triangles differ, and else 0. */
static lam_value is_asymmetric(lam_graph *g, lam_value a, bool upper)
{
    const lam_matrix_step step = {LAM_OP_ASYMMETRY, .results = {LAM_MATRIX(1, 1)}};
    return lam_node_entrywise(g, lam_node_transpose(g, stop_gradient(g, a), upper), 2, step);
}

/* What each entry's half of a pair's derivative is multiplied by; or LAM_NO_VALUE for 1. */
static lam_value weights_of(const lam_activity *activity, lam_value a, bool upper)
{
    lam_graph *g = activity->g;
    if (lam_core_of(g, a).rows < 2 || lam_is_symmetric(g, a)) return LAM_NO_VALUE;
    const lam_value weights = true_weights(g, a, upper);
    if (!has_square_variable(activity, a)) return weights;
    const lam_value dependence = lam_node_real(g, dependence_of(&(walk){.activity = activity}, a));
    lam_value is_lopsided = is_asymmetric(g, a, upper);
    if (!lam_is_symmetric(g, dependence))
        is_lopsided = plus(g, is_lopsided, is_asymmetric(g, dependence, upper));
    return where(g, is_lopsided, weights, number(g, weights, 1));
}

void lam_give_triangle(lam_backward *b, lam_value a, bool upper, lam_value symmetric_gradient)
{
    if (b->g->status != LAM_OK || !lam_wants_value(b, a)) return;
    const lam_value weights = weights_of(&b->activity, a, upper);
    lam_give_matrices_to(b, a,
                         weights == LAM_NO_VALUE ? symmetric_gradient
                                                 : times(b->g, weights, symmetric_gradient));
}

lam_value lam_tangent_of_triangle(const lam_forward *f, bool upper)
{
    lam_graph *g = f->g;
    const lam_value weights = weights_of(&f->activity, f->node->inputs[0], upper);
    const lam_value tangent = lam_real_tangent(f, 0);
    return symmetric_part(g, weights == LAM_NO_VALUE ? tangent : mul_no_nan(g, tangent, weights));
}

bool lam_may_be_lopsided(const lam_activity *a, lam_value x)
{
    const lam_core core = lam_core_of(a->g, x);
    if (core.rows < 2 || core.rows != core.cols || !lam_is_active(a, x)) return false;
    const lam_value dependence = lam_node_real(a->g, dependence_of(&(walk){.activity = a}, x));
    return !is_even(a->g, dependence) && !lam_is_symmetric(a->g, dependence);
}

/* Whether a view keeps the last two axes as they are. */
static bool keeps_matrices(const lam_graph *g, const lam_node *node)
{
    const lam_view_attrs *view = node->attrs;
    const int rank = lam_value_type(g, node->inputs[0])->rank;
    return rank >= 2 && view->axis_of[rank - 2] == view->result.rank - 2 &&
           view->axis_of[rank - 1] == view->result.rank - 1 &&
           view->start[rank - 2] == view->start[rank - 1] &&
           view->step[rank - 2] == view->step[rank - 1];
}

/* Whether x moves symmetrically whenever the square variables do. */
static bool moves_symmetrically(walk *w, lam_value x)
{
    const lam_graph *g = w->activity->g;
    if (is_variable(w->activity, x) || lam_is_symmetric(g, x)) return true;
    if (g->values[x].node < 0 || w->visits++ >= MOST_VISITS) return false;
    const lam_node *node = &g->nodes[g->values[x].node];
    if (node->op == &lam_view_primitive && !keeps_matrices(g, node)) return false;
    if (node->op == &lam_reshape_primitive || node->op == &lam_assemble_primitive ||
        node->op == &lam_op_maketrian ||
        !(node->op->moves_entries || node->op == &lam_map_primitive))
        return false;
    const bool adds = lam_mapped_by(g, x, LAM_FN_ADD) || lam_mapped_by(g, x, LAM_FN_SUBTRACT);
    for (size_t i = 0; i < node->n_inputs; i++)
        if ((!adds || lam_is_active(w->activity, node->inputs[i])) &&
            !moves_symmetrically(w, node->inputs[i]))
            return false;
    return true;
}

void lam_give_both_triangles(lam_backward *b, lam_value a, lam_value gradient)
{
    const bool is_symmetric =
        b->g->status == LAM_OK && moves_symmetrically(&(walk){.activity = &b->activity}, a);
    lam_give_matrices_to(b, a, is_symmetric ? symmetric_part(b->g, gradient) : gradient);
}

lam_value lam_tangent_of_both_triangles(const lam_forward *f)
{
    const bool is_symmetric =
        moves_symmetrically(&(walk){.activity = &f->activity}, f->node->inputs[0]);
    return is_symmetric ? symmetric_part(f->g, lam_tangent(f, 0)) : lam_tangent(f, 0);
}
