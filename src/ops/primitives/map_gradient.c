/* The gradients of elementwise functions.
 *
 * Within a cotangent's support (ops/gradients/support.h), 0 times Inf is NaN. The exception is a
 * slope of 0 that the first derivative can rely on, whatever follows: a factor that stays 0, or an
 * even function at its centre. There any derivative that exists is 0. */
#include <math.h>

#include "graph/equality.h"
#include "ops/algebra.h"
#include "ops/gradients/cotangents.h"
#include "ops/primitives/slopes.h"
#include "ops/replay.h"

static bool has_reliable_zeros(const lam_backward *b, lam_function function, size_t i)
{
    const lam_value *x = b->node->inputs;
    double exponent;
    switch (function) {
    case LAM_FN_ABS:
    case LAM_FN_COS:
    case LAM_FN_COSH:
    case LAM_FN_HYPOT: return true;
    case LAM_FN_MULTIPLY:
    case LAM_FN_MUL_NO_NAN: return !lam_wants(b, 1 - i) || lam_are_equal(b->g, x[0], x[1]);
    case LAM_FN_DIVIDE: return i == 1 && !lam_wants(b, 0);
    case LAM_FN_POWER:
        if (i == 1) return !lam_wants(b, 0);
        return lam_is_number(b->g, x[1], &exponent) && fmod(exponent, 2) == 0;
    default: return false;
    }
}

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

static const lam_rules kink = {
    .about = {.name = "kink", .n_outputs = 1},
    .batch = lam_batch_broadcasting,
    LAM_MARKER(kink_gradient),
};

lam_value lam_kink_as_maps(lam_graph *g, lam_value x)
{
    const lam_node *node = lam_made_by(g, x, &kink);
    if (!node) return LAM_NO_VALUE;
    const lam_value *in = node->inputs, slope = slope_of_jump(g, node);
    return where(g, slope, plus(g, in[0], mul_no_nan(g, slope, in[2])), in[0]);
}

/* For x[:, None] - x or the like, a mask that is 0 where both sides read the same element.
 * LAM_NO_VALUE for any other difference. */
static lam_value off_own_diagonal(lam_graph *g, const lam_node *node)
{
    const lam_view_attrs *views[2];
    lam_value sources[2];
    for (int i = 0; i < 2; i++) {
        const lam_node *view = lam_made_by(g, node->inputs[i], &lam_view_primitive);
        if (!view) return LAM_NO_VALUE;
        views[i] = view->attrs, sources[i] = view->inputs[0];
    }
    if (!lam_are_equal(g, sources[0], sources[1])) return LAM_NO_VALUE;

    const lam_type *type = &views[0]->result;
    lam_value differs = LAM_NO_VALUE;
    for (int axis = 0; axis < lam_value_type(g, sources[0])->rank; axis++) {
        if (views[0]->start[axis] != views[1]->start[axis] ||
            views[0]->step[axis] != views[1]->step[axis])
            return LAM_NO_VALUE;
        if (views[0]->axis_of[axis] == views[1]->axis_of[axis]) continue;
        lam_value at[2];
        for (int i = 0; i < 2; i++) {
            const int along = views[i]->axis_of[axis];
            if (type->dtype == LAM_FLOAT32 && type->shape[along] > 1 << FLT_MANT_DIG)
                return LAM_NO_VALUE;
            at[i] = lam_node_positions(g, type->shape[along], type->dtype);
            for (int later = along + 1; later < type->rank; later++) at[i] = as_column(g, at[i]);
        }
        differs = plus(g, differs, combine(g, LAM_FN_NOT_EQUAL, at[0], at[1]));
    }
    return differs;
}

/* Clears the gradient where the result stays 0 however the variables move, since a square root that
 * follows has an infinite slope there. An entry that is cleared here is left out of every later
 * derivative too. */
static lam_value without_fixed_zeros(const lam_backward *b, lam_function function, lam_value x)
{
    lam_graph *g = b->g;
    const lam_value first = b->node->inputs[0];
    lam_value moves = LAM_NO_VALUE;
    if (!lam_precedes_root(b)) return x;
    if (function == LAM_FN_SUBTRACT) moves = off_own_diagonal(g, b->node);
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

/* A tie is shared equally. */
static void give_extreme(lam_backward *b, size_t i)
{
    lam_graph *g = b->g;
    const lam_value *x = b->node->inputs, y = b->node->output;
    const lam_type *type = lam_value_type(g, y);
    const lam_value wins = lam_node_map(g, LAM_FN_EQUAL, type, (lam_value[]){x[i], y});
    const lam_value loses = lam_node_map(g, LAM_FN_EQUAL, type, (lam_value[]){x[1 - i], y});
    const lam_value share = over(g, wins, plus(g, wins, loses));
    lam_give_within(b, i, mul_no_nan(g, b->cotangents[0], share),
                    lam_narrowed(g, b->supports[0], share, false));
}

static void give_by_slope(lam_backward *b, lam_function function, size_t i)
{
    lam_graph *g = b->g;
    const lam_value x = b->node->inputs[i], other = b->node->inputs[b->node->n_inputs - 1 - i];
    const lam_value cotangent = b->cotangents[0];
    const lam_value slope = lam_slope(g, function, i == 0, x, other, b->node->output);
    if (slope == LAM_NO_VALUE) return;
    lam_value gradient = has_reliable_zeros(b, function, i) ? mul_no_nan(g, cotangent, slope)
                                                            : times(g, cotangent, slope);
    if (function == LAM_FN_ABS)
        gradient = lam_node_of(g, &kink, (lam_value[]){gradient, cotangent, x}, 3, NULL);

    lam_support support = b->supports[0];
    double number;
    if (!lam_is_number(g, slope, &number) || !isfinite(number))
        gradient = lam_confined(g, support, gradient);
    if (slope == other && !g->values[other].varies && lam_follows_root(b, i))
        support = lam_narrowed(g, support, other, false);
    lam_give_within(b, i, without_fixed_zeros(b, function, gradient), support);
}

void lam_map_gradient(lam_backward *b)
{
    const lam_function function = ((const lam_map_attrs *)b->node->attrs)->function;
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
