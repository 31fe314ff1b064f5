/* The row of `while_loop`. It expands to loops that also carry whether they are still going, and
 * whose steps change nothing once they are not. */
#include "ops/control/while.h"

#include <string.h>

#include "graph/relation.h"
#include "ops/algebra.h"
#include "ops/control/branch.h"
#include "ops/control/scan_types.h"
#include "ops/guards.h"
#include "ops/replay.h"
#include "ops/weak.h"

static void require_steady(lam_graph *g, int32_t carry, const lam_type *before,
                           const lam_type *after, bool may_change_dtype)
{
    lam_type shape = *before;
    shape.dtype = LAM_NO_DTYPE;
    const bool keeps_shape = lam_types_agree(&shape, after);
    if (!keeps_shape || (!may_change_dtype && !lam_types_agree(before, after)))
        lam_graph_fail(g, keeps_shape ? LAM_ERR_DTYPE : LAM_ERR_SHAPE,
                       "a step turns carry %d from %s into %s; start it with the %s that it is to "
                       "keep",
                       carry, lam_type_phrase(before).text, lam_type_phrase(after).text,
                       keeps_shape ? "dtype" : "shape");
}

/* The recorded step, once its weak carries have their dtypes. NULL if the graph has failed, or too
 * little is known. */
static const lam_graph *settled_step(lam_graph *g, const lam_node *node)
{
    const lam_graph *first = lam_body_of(node, 0);
    for (int32_t i = 0; i < node->n_results; i++)
        require_steady(g, i, lam_input_of(first, i)->type, lam_result_of(first, i)->type, true);
    const lam_scan_types by_step = lam_find_scan_types(g, node);
    for (int32_t t = 1; t < by_step.count; t++) {
        for (int32_t i = 0; i < node->n_results; i++) {
            const lam_value_info *before = lam_input_of(by_step.bodies[t - 1], i);
            require_steady(g, i, before->type, lam_input_of(by_step.bodies[t], i)->type,
                           before->is_weak);
        }
    }
    return by_step.count && g->status == LAM_OK ? by_step.bodies[by_step.count - 1] : NULL;
}

static void relate_while(lam_relation *r)
{
    const int32_t n_carried = r->node->n_results;
    lam_require_condition(r->g, &r->in[n_carried]);
    const lam_graph *step = settled_step(r->g, r->node);
    if (!step) return;
    lam_require_condition(r->g, lam_result_of(step, n_carried)->type);
    for (int32_t i = 0; i < n_carried; i++) {
        const lam_dtype dtype = lam_input_of(step, i)->type->dtype;
        if (dtype != LAM_NO_DTYPE) r->out[i].dtype = dtype;
        lam_relate_shapes(r, &r->in[i], &r->out[i]);
    }
}

/* A while loop that is being expanded. Its loops all have the same operands: whether it is going,
 * and then the node's inputs. */
typedef struct expansion {
    const lam_node *node;
    const lam_graph *step; /* differentiable, and not yet guarded */
    int32_t n_operands, n_carried;
    bool carries_vary;
} expansion;

/* A body with an input for each operand, and no nodes yet; or NULL. */
static lam_graph *begin_body(lam_graph *g, const expansion *e, const lam_value *operands)
{
    lam_graph *body = lam_graph_nested(g, g->level);
    for (int32_t i = 0; i < e->n_operands && g->status == LAM_OK; i++) {
        lam_graph_add_input(body, lam_value_type(g, operands[i]));
        if (!lam_graph_ok(g, body->status)) break;
        body->values[i].varies = i < e->n_carried ? e->carries_vary : g->values[operands[i]].varies;
    }
    if (g->status != LAM_OK) return NULL;
    body->origin = e->node->origin;
    return body;
}

/* Replaces the carries among the operands by what the loop leaves. */
static void end_loop(lam_graph *g, const expansion *e, lam_graph *body, lam_loop_kind kind,
                     int64_t length, lam_value *operands)
{
    const lam_scan_attrs attrs = {.n_carried = e->n_carried, .length = length, .kind = kind};
    const lam_value *results = lam_node_loop(g, body, attrs, operands);
    if (results) memcpy(operands, results, e->n_carried * sizeof *operands);
}

static void add_steps(lam_graph *g, const expansion *e, int64_t count, lam_value *operands)
{
    lam_value *inputs = lam_graph_take_values(g, e->step->n_inputs);
    lam_graph *body = begin_body(g, e, operands);
    if (!body) return;
    const lam_value going = body->inputs[0], *old = body->inputs + 1;
    const int32_t n_carried = e->node->n_results;
    for (int32_t i = 0; i < e->step->n_inputs; i++) inputs[i] = lam_node_gate(body, old[i], going);
    const lam_value *next = lam_add_guarded(body, e->step, inputs, going);
    if (next) lam_graph_add_output(body, combine(body, LAM_FN_AND, going, next[n_carried]));
    for (int32_t i = 0; next && i < n_carried; i++) {
        const lam_value fitted = lam_node_narrow(body, next[i], e->node->types[i].dtype);
        lam_graph_add_output(body,
                             next[i] == inputs[i] ? old[i] : where(body, going, fitted, old[i]));
    }
    end_loop(g, e, body, LAM_BOUNDED, count, operands);
}

static void add_rounds(lam_graph *g, const expansion *e, lam_loop_kind kind, int64_t count,
                       lam_value *operands)
{
    lam_value *inner = lam_graph_take_values(g, e->n_operands);
    lam_graph *body = begin_body(g, e, operands);
    if (!body) return;
    memcpy(inner, body->inputs, e->n_operands * sizeof *inner);
    add_steps(body, e, LAM_STEPS_PER_ROUND, inner);
    for (int32_t i = 0; i < e->n_carried; i++) lam_graph_add_output(body, inner[i]);
    end_loop(g, e, body, kind, count, operands);
}

/* A factor of NaN, unlike a choice of it, spoils the derivatives too. */
static lam_value spoiled_if(lam_graph *g, lam_value fails, lam_value x)
{
    const lam_dtype dtype = lam_value_type(g, x)->dtype;
    if (lam_is_exact(dtype)) return x;
    const lam_value factor = where(g, fails, number(g, x, NAN), number(g, x, 1));
    return lam_node_convert(g, times(g, x, factor), dtype);
}

static void add_bounded(lam_graph *g, const expansion *e, int64_t max_steps, lam_value *operands)
{
    const int64_t rounds = max_steps > LAM_STEPS_PER_ROUND ? max_steps / LAM_STEPS_PER_ROUND : 0;
    const int64_t rest = max_steps - rounds * LAM_STEPS_PER_ROUND;
    if (rounds) add_rounds(g, e, LAM_BOUNDED, rounds, operands);
    if (rest) add_steps(g, e, rest, operands);
    lam_node_check(g, operands[0], LAM_UNFINISHED_LOOP);
    for (int32_t i = 1; i < e->n_carried; i++)
        operands[i] = spoiled_if(g, operands[0], operands[i]);
}

static void expand_while(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_scan_attrs *attrs = node->attrs;
    const lam_graph *recorded = settled_step(g, node);
    expansion e = {
        node, recorded ? lam_replay_anew(g, g->level, recorded, NULL, lam_checking_of(node)) : NULL,
        1 + (int32_t)node->n_inputs, 1 + node->n_results, false};
    lam_value *operands = lam_graph_take_values(g, e.n_operands);
    if (!e.step || !operands) return;

    operands[0] = node->inputs[node->n_results];
    for (int32_t i = 0; i < e.step->n_inputs; i++) {
        const lam_value x = node->inputs[i];
        e.carries_vary |= g->values[x].varies;
        operands[1 + i] = i < node->n_results ? lam_node_narrow(g, x, node->types[i].dtype) : x;
    }
    if (attrs->kind == LAM_BOUNDED)
        add_bounded(g, &e, attrs->length, operands);
    else
        add_rounds(g, &e, LAM_UNBOUNDED, 1, operands);
    memcpy(results, operands + 1, node->n_results * sizeof *results);
}

const lam_rules lam_op_while = {
    .about = {.name = "while_loop"},
    .relate = relate_while,
    .record = lam_record_loop,
    .expand = expand_while,
    .schema = &lam_scan_schema,
    .inputs_apart = true,
};
