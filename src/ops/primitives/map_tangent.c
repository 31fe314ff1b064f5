/* The tangents of elementwise functions. They mirror the gradients in map_gradient.c: 0 times Inf
 * is NaN, unless the zero is a factor that is not differentiated, or a tangent outside its support
 * (ops/gradients/motion.h). */
#include "graph/equality.h"
#include "ops/gradients/motion.h"
#include "ops/gradients/tangents.h"
#include "ops/primitives/slopes.h"

/* Whether it may meet an entry that stays at a point where its slope is not finite. */
static bool has_pole(lam_function function)
{
    switch (function) {
    case LAM_FN_LOG:
    case LAM_FN_LOG2:
    case LAM_FN_LOG10:
    case LAM_FN_LOG1P:
    case LAM_FN_DIVIDE: return true;
    default: return lam_has_trait(function, LAM_FN_IS_SINGULAR);
    }
}

/* Where x stays only to first order the product is 0, but the next derivative still has the slope.
 */
static lam_value through_root(lam_forward *f, lam_value x, lam_value slope)
{
    lam_graph *g = f->g;
    const lam_value tangent = lam_tangent_of(f, x), term = times(g, tangent, slope);
    const lam_support moving = lam_motion_of(f, x, LAM_TO_FIRST_ORDER);
    if (!lam_is_partial(moving) ||
        lam_are_equal(g, moving.mask, lam_motion_of(f, x, LAM_TO_ANY_ORDER).mask))
        return term;
    return lam_node_with_gradient_of(g, lam_confined(g, moving, term), term);
}

static lam_value term_by_slope(lam_forward *f, size_t i)
{
    lam_graph *g = f->g;
    const lam_node *node = f->node;
    const lam_function function = lam_function_of(node);
    const lam_value x = node->inputs[i], other = node->inputs[node->n_inputs - 1 - i];
    const lam_value tangent = lam_tangent(f, i), slope = lam_slope_of(g, node, i);
    if (slope == LAM_NO_VALUE) return slope;
    g->origin.is_jump = function == LAM_FN_HYPOT;
    double factor;
    const bool is_number = lam_is_number(g, slope, &factor);
    if (is_number && !isfinite(factor)) return lam_where_moving(f, x, times(g, tangent, slope));
    if (slope == other && !lam_is_active(&f->activity, other)) return mul_no_nan(g, tangent, slope);
    if (is_number || !has_pole(function)) return times(g, tangent, slope);
    /* What follows an abs is not known here, so it may be flat at 0. */
    if (function == LAM_FN_ABS)
        return lam_where_moving(f, x, lam_node_kink(g, times(g, tangent, slope), LAM_NO_VALUE, x));
    return lam_where_moving(
        f, x, lam_has_root(node) ? through_root(f, x, slope) : times(g, tangent, slope));
}

static lam_value tangent_of_map(lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_node *node = f->node;
    const lam_function function = lam_function_of(node);
    switch (function) {
    case LAM_FN_NEGATIVE: return negated(g, lam_tangent(f, 0));
    case LAM_FN_ADD: return plus(g, lam_tangent(f, 0), lam_tangent(f, 1));
    case LAM_FN_SUBTRACT: return minus(g, lam_tangent(f, 0), lam_tangent(f, 1));
    case LAM_FN_WHERE: {
        const lam_value chosen = lam_dense_tangent(f, 1);
        return where(g, node->inputs[0], chosen, lam_dense_tangent(f, 2));
    }
    default: break;
    }
    const bool is_extreme = function == LAM_FN_MAXIMUM || function == LAM_FN_MINIMUM;
    lam_value sum = LAM_NO_VALUE;
    for (size_t i = 0; i < node->n_inputs; i++) {
        if (lam_tangent(f, i) == LAM_NO_VALUE) continue;
        sum = plus(g, sum,
                   is_extreme ? mul_no_nan(g, lam_tangent(f, i), lam_share_of(g, node, i))
                              : term_by_slope(f, i));
    }
    return sum;
}

void lam_map_tangent(lam_forward *f)
{
    lam_add_tangent(f, 0, tangent_of_map(f));
}

void lam_map_needs(lam_graph *g, const lam_node *node, const bool *results, bool *inputs)
{
    (void)g, (void)results;
    if (lam_function_of(node) == LAM_FN_WHERE) inputs[0] = false;
}

lam_value lam_where_map_passes(const lam_forward *f, const lam_node *node, size_t i,
                               bool to_first_order)
{
    lam_graph *g = f->g;
    const lam_function function = lam_function_of(node);
    const lam_value *x = node->inputs, other = x[node->n_inputs - 1 - i];
    if (function == LAM_FN_WHERE)
        return i == 1 ? x[0] : lam_node_map(g, LAM_FN_NOT, lam_value_type(g, x[0]), x);
    if (function == LAM_FN_MAXIMUM || function == LAM_FN_MINIMUM) return lam_share_of(g, node, i);
    if (!lam_precedes_root(&f->activity, node)) return LAM_NO_VALUE;
    if (function == LAM_FN_SUBTRACT) return lam_off_own_diagonal(g, node);
    if (!lam_has_reliable_zeros(&f->activity, node, i)) return LAM_NO_VALUE;
    if (to_first_order) return lam_slope_of(g, node, i);
    const bool is_factor =
        function == LAM_FN_MULTIPLY || function == LAM_FN_MUL_NO_NAN || function == LAM_FN_DIVIDE;
    return is_factor && !g->values[other].varies ? other : LAM_NO_VALUE;
}
