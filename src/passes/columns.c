/* One small triangle and very many right-hand sides are a batch of small solves, which then fuses
 * with the work on each of them. JAX's vmap puts a batch among the right-hand sides in this way. */
#include "ops/algebra.h"
#include "passes/passes.h"
#include "schedule/analysis/analysis.h"

enum { LARGEST_TRIANGLE = 16, RIGHTSIDE = 2 /* among trsm's parameters */ };

/* The right-hand sides before a reshape made one axis of them, if one did. */
static lam_value unmerged(const lam_graph *g, lam_value b, bool is_right)
{
    const lam_node *reshape = lam_made_by(g, b, &lam_reshape_primitive);
    if (!reshape) return b;
    const lam_type *from = lam_value_type(g, reshape->inputs[0]), *to = lam_value_type(g, b);
    const int side = to->rank - 1 - is_right;
    return lam_count_merged(from, to, side) && from->rank < LAM_MAX_RANK ? reshape->inputs[0] : b;
}

static bool solve_each(const lam_copier *r, const lam_node *node, lam_value *results)
{
    lam_graph *g = r->g;
    if (node->op != &lam_op_trsm || lam_node_checks(node) || r->old->values[node->output + 1].uses)
        return false;
    const bool is_right = lam_flag(node, RIGHTSIDE);
    lam_value a = node->inputs[0];
    const lam_type *triangles = lam_value_type(g, a), *whole = lam_value_type(g, node->inputs[1]);
    const int64_t order = triangles->shape[triangles->rank - 1];
    const int n_batch = whole->rank - 2;
    if (order > LARGEST_TRIANGLE || whole->rank == LAM_MAX_RANK ||
        lam_type_elements(triangles) > LAM_LONGEST_CORE_AXIS * order * order ||
        whole->shape[n_batch + !is_right] <= LAM_LONGEST_CORE_AXIS ||
        !lam_same_shape(whole, lam_value_type(r->old, node->output)))
        return false;

    /* From [batch, rows, first, others] to [batch, others, rows, first], on the left. A first axis
     * that is long is one of the others. */
    lam_value b = unmerged(g, node->inputs[1], is_right);
    const int first = n_batch + !is_right;
    if (lam_value_type(g, b)->shape[first] > LAM_LONGEST_CORE_AXIS)
        b = lam_node_new_axis(g, b, first);
    const int last = lam_value_type(g, b)->rank - 1, to = last - is_right;
    b = lam_node_move_axis(g, b, first, to);
    if (!is_right) b = lam_node_move_axis(g, b, n_batch, last - 1);
    for (int axis = whole->rank; axis <= last; axis++) a = lam_node_new_axis(g, a, -3);

    lam_value x = lam_node_of(g, node->op, (lam_value[]){a, b}, 2, node->attrs);
    if (!is_right) x = lam_node_move_axis(g, x, last - 1, n_batch);
    results[0] = lam_node_reshape(g, lam_node_move_axis(g, x, to, first), whole);
    return true;
}

void lam_batch_right_hand_sides(lam_graph *g)
{
    lam_rewrite(g, solve_each, NULL);
}
