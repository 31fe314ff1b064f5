/* Batching a loop: each step is batched, and the steps stay on the leading axis. */
#include "graph/bodies.h"
#include "ops/batching/batches.h"
#include "ops/loop.h"

/* A body for the whole batch. It has yet to be given its outputs. */
typedef struct step {
    lam_graph *body;
    const lam_mapped *outputs; /* NULL on failure */
} step;

/* `inputs` says which are batched, and gets their values. */
static step batch_step(const lam_batcher *b, lam_mapped *inputs)
{
    const lam_graph *item = lam_body_of(b->node, 0);
    lam_graph *body = lam_graph_nested(b->g, item->level);
    if (!body) return (step){0};
    for (int32_t i = 0; i < item->n_inputs; i++) {
        const lam_value_info *was = lam_input_of(item, i);
        const lam_type type =
            inputs[i].is_batched ? lam_batched_type(body, was->type, b->size) : *was->type;
        if ((inputs[i].value = lam_graph_add_input(body, &type)) == LAM_NO_VALUE) break;
        body->values[i].varies = was->varies;
        body->values[i].is_lopsided = was->is_lopsided;
    }
    const lam_fragment nodes = lam_fragment_of(item);
    const lam_mapped *outputs =
        lam_batch_fragment(body, &nodes, b->size, inputs, item->n_outputs, item->outputs);
    lam_graph_ok(b->g, body->status);
    return (step){body, outputs};
}

/* A carry is batched if it starts so, or if some step makes it. */
static step settle_carries(const lam_batcher *b, lam_mapped *inputs)
{
    const lam_scan_attrs *attrs = b->node->attrs;
    for (size_t i = 0; i < b->node->n_inputs; i++) inputs[i].is_batched = b->is_batched[i];
    for (;;) {
        const step s = batch_step(b, inputs);
        bool grew = false;
        for (int32_t i = 0; s.outputs && i < attrs->n_carried; i++) {
            grew |= s.outputs[i].is_batched && !inputs[i].is_batched;
            inputs[i].is_batched |= s.outputs[i].is_batched;
        }
        if (!grew) return s;
    }
}

void lam_batch_loop(lam_batcher *b)
{
    lam_graph *g = b->g;
    const lam_node *node = b->node;
    lam_scan_attrs attrs = *(const lam_scan_attrs *)node->attrs;
    lam_mapped *inputs = lam_graph_take(g, node->n_inputs, sizeof *inputs);
    lam_value *operands = lam_graph_take_values(g, node->n_inputs);
    const step s = inputs && operands ? settle_carries(b, inputs) : (step){0};
    if (!s.outputs) return;

    for (int32_t i = 0; i < s.body->n_inputs; i++) {
        operands[i] = inputs[i].is_batched ? lam_batched_input(b, i) : node->inputs[i];
        if (b->is_batched[i] && i >= attrs.n_carried && i < attrs.n_carried + attrs.n_sliced)
            operands[i] = lam_node_move_axis(g, operands[i], 0, 1);
    }
    s.body->origin = node->origin;
    for (int32_t i = 0; i < node->n_results; i++) {
        b->is_shared[i] = !(i < attrs.n_carried ? inputs : s.outputs)[i].is_batched;
        lam_graph_add_output(s.body, b->is_shared[i] ? s.outputs[i].value
                                                     : lam_as_batch(s.body, s.outputs[i], b->size));
    }
    attrs.body = s.body;
    if (lam_graph_ok(g, s.body->status)) lam_add_again(b, operands, &attrs);
    for (int32_t i = attrs.n_carried; i < node->n_results; i++)
        if (!b->is_shared[i]) b->results[i] = lam_node_move_axis(g, b->results[i], 1, 0);
}
