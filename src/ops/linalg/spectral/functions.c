/* What the nodes for functions of a matrix share: their inputs, and the derivatives by parameters.
 */
#include "ops/linalg/spectral/functions.h"

#include "ops/algebra.h"
#include "ops/primitives/matrix_nodes.h"
#include "ops/replay.h"

enum { VALUE, VALUES, MATRIX, DOUBT, LEFT, RIGHT, OTHERS, OPERANDS = OTHERS + 2 };

static int32_t count_operands(lam_weighting f)
{
    return f.body ? f.body->n_inputs - 1 : 0;
}

lam_weighting lam_elementary_weighting(lam_graph *g, lam_function function, lam_dtype dtype)
{
    lam_graph *body = lam_graph_nested(g, LAM_PRIMITIVES);
    if (!body) return (lam_weighting){0};
    const lam_type scalar = {.dtype = dtype};
    const lam_value x = lam_graph_add_input(body, &scalar);
    lam_graph_add_output(body, lam_node_map(body, function, &scalar, &x));
    return (lam_weighting){.body = lam_graph_ok(g, body->status) ? body : NULL};
}

lam_weighting lam_fixed_weighting(lam_graph *g, lam_value weights)
{
    lam_graph *body = lam_graph_nested(g, LAM_PRIMITIVES);
    lam_value *operand = lam_graph_take_values(g, 1);
    if (!body || !operand) return (lam_weighting){0};
    const lam_type scalar = {.dtype = lam_value_type(g, weights)->dtype};
    lam_graph_add_input(body, &scalar);
    lam_graph_add_output(body, lam_graph_add_input(body, &scalar));
    *operand = weights;
    return (lam_weighting){lam_graph_ok(g, body->status) ? body : NULL, .operands = operand};
}

/* A node's operands are among its inputs. */
static const lam_field fields[] = {
    {LAM_FIELD("body", lam_weighting, body)},
    {LAM_FIELD("is_exchangeable", lam_weighting, is_exchangeable)},
    {LAM_IMPLIED(lam_weighting, operands)},
};
const lam_schema lam_weighting_schema = {sizeof(lam_weighting), fields, LAM_COUNT(fields)};

lam_value lam_node_of_spectrum(lam_graph *g, const lam_rules *op, const lam_spectral_inputs *in)
{
    const lam_spectrum s = in->spectrum;
    const lam_value fixed[OPERANDS] = {in->value, s.values, s.matrix,      s.doubt,
                                       s.left,    s.right,  in->others[0], in->others[1]};
    const int32_t count = OPERANDS + count_operands(in->f);
    lam_value *inputs = lam_graph_take_values(g, count);
    if (!inputs || in->value == LAM_NO_VALUE) return LAM_NO_VALUE;
    for (int32_t i = 0; i < count; i++)
        inputs[i] = i < OPERANDS ? fixed[i] : in->f.operands[i - OPERANDS];
    return lam_node_of(g, op, inputs, count, &in->f);
}

lam_spectral_inputs lam_spectral_inputs_of(const lam_node *node)
{
    const lam_value *x = node->inputs;
    lam_weighting f = *(const lam_weighting *)node->attrs;
    f.operands = x + OPERANDS;
    return (lam_spectral_inputs){x[VALUE],
                                 {x[VALUES], x[MATRIX], x[DOUBT], x[LEFT], x[RIGHT]},
                                 {x[OTHERS], x[OTHERS + 1]},
                                 f};
}

void lam_spectral_needs(lam_graph *g, const lam_node *node, const bool *results, bool *inputs)
{
    (void)g, (void)node, (void)results;
    for (int i = 0; i < OPERANDS; i++) inputs[i] = i == MATRIX || i >= OTHERS;
}

void lam_give_operands(lam_backward *b, const lam_spectral_inputs *in, lam_weighing *of,
                       lam_value cotangent)
{
    lam_graph *g = b->g;
    const int32_t count = count_operands(in->f);
    lam_value *operands = lam_graph_take_values(g, count), *xs = lam_graph_take_values(g, count);
    lam_value *gradients = lam_graph_take_values(g, count);
    lam_support *reached = lam_graph_take(g, count, sizeof *reached);
    if (g->status != LAM_OK) return;

    lam_pullback p = {.n_ys = 1, .cotangents = &cotangent, .xs = xs, .reached = reached};
    for (int32_t i = 0; i < count; i++) {
        operands[i] = in->f.operands[i];
        if (lam_wants_value(b, operands[i]))
            operands[i] = xs[p.n_xs++] = lam_node_variable(g, operands[i]);
    }
    if (p.n_xs == 0) return;
    const lam_support used = lam_used_matrices(b, cotangent);
    lam_weighting f = in->f;
    f.operands = operands;
    lam_value y = of(g, f, in->spectrum.values);
    if (y == LAM_NO_VALUE) return;
    y = lam_node_broadcast(g, y, lam_value_type(g, cotangent));
    cotangent = lam_confined(g, used, cotangent);
    p.ys = &y, p.supports = &used;
    lam_pull_back(g, &p, gradients);
    for (int32_t i = 0, x = 0; i < count && g->status == LAM_OK; i++) {
        if (operands[i] == in->f.operands[i]) continue;
        lam_give_to(b, in->f.operands[i], gradients[x], reached[x]);
        g->values[operands[i]].is_watched = false;
        x++;
    }
}

lam_value lam_tangent_by_operands(const lam_forward *f, const lam_spectral_inputs *in,
                                  lam_weighing *of)
{
    lam_graph *g = f->g;
    const int32_t count = count_operands(in->f);
    lam_value *operands = lam_graph_take_values(g, count), *xs = lam_graph_take_values(g, count);
    lam_value *tangents = lam_graph_take_values(g, count), tangent = LAM_NO_VALUE;
    if (g->status != LAM_OK) return tangent;

    lam_pushforward p = {.xs = xs, .tangents = tangents, .n_ys = 1};
    for (int32_t i = 0; i < count; i++) {
        operands[i] = in->f.operands[i];
        if ((tangents[p.n_xs] = lam_tangent_of(f, operands[i])) != LAM_NO_VALUE)
            operands[i] = xs[p.n_xs++] = lam_node_variable(g, operands[i]);
    }
    if (p.n_xs == 0) return tangent;
    lam_weighting moving = in->f;
    moving.operands = operands;
    const lam_value y = of(g, moving, in->spectrum.values);
    p.ys = &y;
    lam_push_forward(g, &p, &tangent);
    for (size_t i = 0; i < p.n_xs && g->status == LAM_OK; i++) g->values[xs[i]].is_watched = false;
    return tangent;
}

lam_value lam_reweighted(const lam_forward *f, const lam_spectral_inputs *in, lam_value left,
                         lam_value right)
{
    lam_graph *g = f->g;
    const lam_value df = lam_tangent_by_operands(f, in, lam_weights_at);
    const lam_value row = lam_value_type(g, df)->rank ? as_row(g, df) : df;
    return product(g, times(g, left, row), adjoint(g, right));
}

static bool has_parameters(const lam_graph *g, lam_weighting f)
{
    for (int32_t i = 0; i < count_operands(f); i++)
        if (g->values[f.operands[i]].varies) return true;
    return false;
}

bool lam_weighs_by_value(const lam_graph *g, lam_weighting f)
{
    const lam_graph *body = f.body;
    bool moves = body->outputs[0] == body->inputs[0];
    for (const lam_node *node = body->nodes; node < LAM_END(body->nodes, body->n_nodes); node++)
        for (size_t i = 0; i < node->n_inputs; i++) moves |= node->inputs[i] == body->inputs[0];
    return moves || has_parameters(g, f);
}

/* Two pieces that are flat and level are as good as one, like the two signs of a value that a
 * threshold has cleared. But a parameter might move them apart. */
static lam_value steps_among(lam_graph *g, lam_weighting f, lam_differences slopes)
{
    if (has_parameters(g, f)) return slopes.jumps;
    const lam_value own = magnitude(g, lam_node_diagonal(g, slopes.value, 0));
    return combine(g, LAM_FN_AND, slopes.jumps,
                   combine(g, LAM_FN_OR, slopes.value, sums_between(g, own)));
}

void lam_doubt_jumps(lam_backward *b, const lam_spectral_inputs *in, lam_differences slopes,
                     lam_value core)
{
    lam_graph *g = b->g;
    const lam_spectrum s = in->spectrum;
    if (slopes.jumps == LAM_NO_VALUE) return;
    const lam_value weights = lam_weights_at(g, in->f, s.values), size = lam_size_of(g, core);
    const lam_value noise = scaled(g, epsilon_of(g, s.values), size);
    const lam_value typical = scaled(g, 1 / (double)lam_core_of(g, core).rows, size);
    const lam_quotients across = {steps_among(g, in->f, slopes),
                                  times(g, noise, sums_between(g, magnitude(g, weights))),
                                  times(g, typical, magnitude(g, gaps_between(g, weights))),
                                  gaps_between(g, s.values), lam_weighs_by_value(g, in->f)};
    lam_give_doubt(b, s, lam_error_of(g, s, across, 1));
}

lam_value lam_lost_jumps(lam_graph *g, const lam_spectral_inputs *in, lam_differences slopes)
{
    const lam_spectrum s = in->spectrum;
    if (slopes.jumps == LAM_NO_VALUE) return LAM_NO_VALUE;
    return lam_unless_apart(g, s, steps_among(g, in->f, slopes), gaps_between(g, s.values),
                            lam_weighs_by_value(g, in->f));
}
