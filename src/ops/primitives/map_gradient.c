/* The gradients of elementwise functions.
 *
 * Within a cotangent's support (ops/gradients/support.h), 0 times Inf is NaN. The exception is a
 * slope of 0 that the first derivative can rely on, whatever follows: a factor that stays 0, or an
 * even function at its centre. There any derivative that exists is 0.
 *
 * The even function needs what follows to be continuous, and a derivative may not be: that of
 * sqrt(u^2) jumps at 0, which hides the curvature of u = t^2. So such a derivative is marked. */
#include <math.h>

#include "ops/algebra.h"
#include "ops/gradients/cotangents.h"
#include "ops/gradients/motion.h"
#include "ops/gradients/tangents.h"
#include "ops/primitives/slopes.h"
#include "ops/replay.h"

/* The gradient of abs, from itself, its cotangent and x. The sign that is in it jumps at 0. If the
 * cotangent is 0 there, the function may be smooth, as cos |x| is, and the jump is its curvature.
 */
static lam_value slope_of_jump(lam_graph *g, const lam_node *kink)
{
    const lam_value *in = kink->inputs, zero = number(g, in[2], 0);
    return where(g, combine(g, LAM_FN_OR, in[1], in[2]), zero, number(g, zero, NAN));
}

static void kink_gradient(lam_backward *b)
{
    lam_pass_gradient(b);
    lam_give_within(b, 2, lam_confined(b->g, b->supports[0], slope_of_jump(b->g, b->node)),
                    b->supports[0]);
}

static void kink_tangent(lam_forward *f)
{
    const lam_value jump = mul_no_nan(f->g, lam_tangent(f, 2), slope_of_jump(f->g, f->node));
    lam_pass_tangents(f);
    lam_add_tangent(f, 0, lam_where_moving(f, f->node->inputs[2], jump));
}

static const lam_rules kink = {
    .about = {.name = "kink", .n_outputs = 1},
    .batch = lam_batch_broadcasting,
    LAM_MARKER(kink_gradient, kink_tangent),
    .needs = lam_needs_all_but_second,
};

lam_value lam_node_kink(lam_graph *g, lam_value derivative, lam_value cotangent, lam_value x)
{
    if (cotangent == LAM_NO_VALUE) cotangent = lam_node_fill(g, lam_value_type(g, x), 0);
    return lam_node_of(g, &kink, (lam_value[]){derivative, cotangent, x}, 3, NULL);
}

lam_value lam_kink_as_maps(lam_graph *g, lam_value x)
{
    const lam_node *node = lam_made_by(g, x, &kink);
    if (!node) return LAM_NO_VALUE;
    const lam_value *in = node->inputs, slope = slope_of_jump(g, node);
    return where(g, slope, plus(g, in[0], mul_no_nan(g, slope, in[2])), in[0]);
}

/* Clears the gradient where the result stays 0 however the variables move, since a square root that
 * follows has an infinite slope there. An entry that is cleared here is left out of every later
 * derivative too. */
static lam_value without_fixed_zeros(const lam_backward *b, lam_function function, lam_value x)
{
    lam_graph *g = b->g;
    const lam_value first = b->node->inputs[0];
    lam_value moves = LAM_NO_VALUE;
    if (!lam_precedes_root(&b->activity, b->node)) return x;
    if (function == LAM_FN_SUBTRACT) moves = lam_off_own_diagonal(g, b->node);
    if (function == LAM_FN_DIVIDE && !g->values[first].varies) moves = first;
    return moves == LAM_NO_VALUE ? x : where(g, moves, x, number(g, x, 0));
}

static void give_selected(lam_backward *b, size_t i)
{
    lam_graph *g = b->g;
    const lam_value condition = b->node->inputs[0], cotangent = b->cotangents[0];
    const lam_value zero = number(g, cotangent, 0);
    lam_value is_chosen = condition;
    if (i == 2) is_chosen = lam_with_mask(g, (lam_support){0}, condition).mask;
    if (is_chosen == LAM_NO_VALUE) return;
    if (i == 2) is_chosen = lam_node_map(g, LAM_FN_NOT, lam_value_type(g, is_chosen), &is_chosen);
    lam_give_within(b, i, where(g, condition, i == 1 ? cotangent : zero, i == 1 ? zero : cotangent),
                    lam_narrowed(g, b->supports[0], is_chosen, true));
}

static void give_extreme(lam_backward *b, size_t i)
{
    lam_graph *g = b->g;
    const lam_value share = lam_share_of(g, b->node, i);
    lam_give_within(b, i, mul_no_nan(g, b->cotangents[0], share),
                    lam_narrowed(g, b->supports[0], share, false));
}

static void give_by_slope(lam_backward *b, lam_function function, size_t i)
{
    lam_graph *g = b->g;
    const lam_value x = b->node->inputs[i], other = b->node->inputs[b->node->n_inputs - 1 - i];
    const lam_value cotangent = b->cotangents[0];
    const lam_value slope = lam_slope_of(g, b->node, i);
    if (slope == LAM_NO_VALUE) return;
    g->origin.is_jump = function == LAM_FN_HYPOT ||
                        (lam_is_even(g, b->node, i) && lam_precedes_root(&b->activity, b->node));
    lam_value gradient = lam_has_reliable_zeros(&b->activity, b->node, i)
                             ? mul_no_nan(g, cotangent, slope)
                             : times(g, cotangent, slope);
    if (function == LAM_FN_ABS) gradient = lam_node_kink(g, gradient, cotangent, x);

    lam_support support = b->supports[0];
    double number;
    if (!lam_is_number(g, slope, &number) || !isfinite(number))
        gradient = lam_confined(g, support, gradient);
    if (slope == other && !g->values[other].varies && lam_follows_root(&b->activity, x))
        support = lam_narrowed(g, support, other, false);
    lam_give_within(b, i, without_fixed_zeros(b, function, gradient), support);
}

void lam_map_gradient(lam_backward *b)
{
    const lam_function function = lam_function_of(b->node);
    if (lam_has_trait(function, LAM_FN_IS_FLAT)) return;
    for (size_t i = function == LAM_FN_WHERE; i < b->node->n_inputs; i++) {
        if (!lam_wants(b, i)) continue;
        if (function == LAM_FN_WHERE) {
            give_selected(b, i);
        } else if (function == LAM_FN_MAXIMUM || function == LAM_FN_MINIMUM) {
            give_extreme(b, i);
        } else if (function == LAM_FN_ADD || function == LAM_FN_SUBTRACT ||
                   function == LAM_FN_NEGATIVE) {
            const lam_value x = without_fixed_zeros(b, function, b->cotangents[0]);
            const bool negates = function == LAM_FN_NEGATIVE || (function == LAM_FN_SUBTRACT && i);
            lam_give_within(b, i, negates ? negated(b->g, x) : x, b->supports[0]);
        } else {
            give_by_slope(b, function, i);
        }
    }
}
