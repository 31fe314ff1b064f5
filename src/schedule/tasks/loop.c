/* The task for a loop that no region can hold: its operands, and the layouts that its body sees. */
#include <string.h>

#include "ops/control/scan.h"
#include "schedule/tasks/tasks.h"

static void bind(lam_task *task, const lam_place *place, int64_t step_bytes)
{
    task->loop->step_bytes[task->n_operands] = step_bytes;
    task->offsets[task->n_operands] = place->offset;
    task->buffers[task->n_operands++] = place->buffer;
}

/* The body is scheduled after the schedule has ended, when a value's place may have moved. */
static const int64_t *kept_strides(lam_schedule *s, const lam_place *place)
{
    int64_t *strides = lam_graph_take(s->g, LAM_MAX_RANK, sizeof *strides);
    return strides ? memcpy(strides, place->strides, sizeof place->strides) : place->strides;
}

/* Gives the strides of one step's slice. */
static const int64_t *bind_sliced(lam_schedule *s, lam_task *task, lam_value value)
{
    const lam_place *place = &s->places[value];
    bind(task, place, place->strides[0] * lam_facts(lam_value_type(s->g, value)->dtype)->size);
    return kept_strides(s, place) + 1;
}

/* `carries` has both sets. */
static void bind_operands(lam_schedule *s, const lam_node *node, lam_task *task,
                          const lam_place *carries, lam_input_layout *inputs,
                          lam_output_layout *outputs)
{
    const lam_scan_attrs *attrs = node->attrs;
    const lam_graph *body = task->loop->body;
    for (int32_t i = 0; i < 2 * attrs->n_carried; i++) bind(task, &carries[i], 0);
    for (int32_t i = 0; i < body->n_inputs; i++) {
        const lam_place *place = i < attrs->n_carried ? &carries[i] : &s->places[node->inputs[i]];
        inputs[i] = (lam_input_layout){kept_strides(s, place), -1};
        if (i >= attrs->n_carried + attrs->n_sliced)
            bind(task, place, 0);
        else if (i >= attrs->n_carried)
            inputs[i].strides = bind_sliced(s, task, node->inputs[i]);
    }

    int32_t n_outputs = 0;
    for (int32_t i = 0; i < body->n_outputs; i++) {
        if (i >= attrs->n_carried && !s->analysis->needed[node->output + i]) continue;
        if (i >= attrs->n_carried) lam_place_result(s, node->output + i);
        outputs[n_outputs++] = (lam_output_layout){
            body->outputs[i], lam_value_type(body, body->outputs[i])->dtype,
            i < attrs->n_carried ? carries[i].strides : bind_sliced(s, task, node->output + i),
            false};
    }
    task->loop->signature = (lam_signature){inputs, outputs, n_outputs};
}

void lam_schedule_loop(lam_schedule *s, const lam_node *node, lam_reason reason)
{
    lam_graph *g = s->g;
    const lam_scan_attrs *attrs = node->attrs;
    const int32_t n_carried = attrs->n_carried, most = (int32_t)node->n_inputs + node->n_results;
    if (attrs->length == 0) {
        for (int32_t i = 0; i < node->n_results; i++)
            lam_deliver(s, node->output + i,
                        i < n_carried ? &s->places[node->inputs[i]]
                                      : lam_place_result(s, node->output + i));
        return;
    }

    lam_graph *body = lam_graph_take(g, 1, sizeof *body);
    lam_place *carries = lam_graph_take(g, 2 * (size_t)n_carried, sizeof *carries);
    lam_input_layout *inputs = lam_graph_take(g, node->n_inputs, sizeof *inputs);
    lam_output_layout *outputs = lam_graph_take(g, node->n_results, sizeof *outputs);
    int64_t *step_bytes = lam_graph_take(g, most, sizeof *step_bytes);
    if (g->status != LAM_OK) return;
    *body = *attrs->body;

    for (int32_t i = 0; i < n_carried; i++) {
        const lam_type *type = lam_value_type(g, node->inputs[i]);
        carries[i] = lam_place_temporary(s, type);
        carries[n_carried + i] = lam_place_temporary(s, type);
        lam_schedule_copy(s, type, &s->places[node->inputs[i]], &carries[i], type->dtype);
    }
    lam_task *task = lam_schedule_add(s, LAM_TASK_LOOP, most);
    if (!task) return;
    *task->loop = (lam_loop){.body = body,
                             .n_carried = n_carried,
                             .length = attrs->length,
                             .reverse = attrs->reverse,
                             .kind = lam_kind_as_used(s->analysis, node),
                             .step_bytes = step_bytes,
                             .reason = reason,
                             .culprit = s->analysis->batchings[node - g->nodes].culprit};
    task->checked_before = lam_position_of(s, node);
    bind_operands(s, node, task, carries, inputs, outputs);
    for (int32_t i = 0; i < n_carried; i++)
        lam_deliver(s, node->output + i, &carries[attrs->length % 2 * n_carried + i]);
}
