/* Where values live. A view is a place within another value, and costs nothing. */
#include <string.h>

#include "ops/primitives.h"
#include "plan/schedule.h"

/* The stride of an axis of extent 1, or in an empty tensor, may be anything; here it is 0. */
static lam_place place_in(int32_t buffer, const lam_type *type, const int64_t *strides)
{
    lam_place place = {.buffer = buffer};
    bool empty = lam_type_elements(type) == 0;
    for (int axis = 0; axis < type->rank && !empty; axis++)
        if (type->shape[axis] > 1) place.strides[axis] = strides[axis];
    return place;
}

lam_place lam_place_of_output(const lam_schedule *s, int32_t output)
{
    const lam_output_layout *layout = &s->signature->outputs[output];
    return place_in(s->g->n_inputs + output, lam_value_type(s->g, layout->value), layout->strides);
}

/* Finds the place of a view's input that puts its result at `place`. There is one if the view
 * only reorders axes, or adds or drops those of extent 1. */
static bool invert_view(const lam_view_attrs *view, const lam_type *input, lam_place *place)
{
    lam_place inverse = {.buffer = place->buffer};
    bool taken[LAM_MAX_RANK] = {0};
    for (int axis = 0; axis < input->rank; axis++) {
        if (input->shape[axis] == 1) continue;
        if (taken[view->axis_of[axis]] ||
            view->result.shape[view->axis_of[axis]] != input->shape[axis])
            return false;
        taken[view->axis_of[axis]] = true;
        inverse.strides[axis] = place->strides[view->axis_of[axis]];
    }
    for (int axis = 0; axis < view->result.rank; axis++)
        if (!taken[axis] && view->result.shape[axis] != 1) return false;
    *place = inverse;
    return true;
}

/* Follows an output back through views to the node that computes it, and has that write there. */
static void claim_output(lam_schedule *s, int32_t output)
{
    lam_value value = s->signature->outputs[output].value;
    lam_place place = lam_place_of_output(s, output);
    while (s->places[value].buffer == LAM_NONE) {
        const lam_node *node = &s->g->nodes[s->g->values[value].node];
        if (node->op != &lam_view_primitive) {
            s->places[value] = place;
            return;
        }
        value = node->inputs[0];
        if (!invert_view(node->attrs, lam_value_type(s->g, value), &place)) return;
    }
}

void lam_place_externals(lam_schedule *s, bool in_place)
{
    const lam_graph *g = s->g;
    const lam_signature *signature = s->signature;
    for (lam_value value = 0; value < g->n_values; value++) s->places[value].buffer = LAM_NONE;
    for (lam_value input = 0; input < g->n_inputs; input++)
        s->places[input] =
            place_in(input, lam_value_type(g, input), signature->inputs[input].strides);

    for (int32_t output = 0; output < signature->n_outputs; output++) {
        const lam_output_layout *layout = &signature->outputs[output];
        bool direct = !layout->overlaps && layout->dtype == lam_value_type(g, layout->value)->dtype;
        for (lam_value input = 0; input < g->n_inputs && !in_place; input++)
            direct &= signature->inputs[input].same_as != output;
        if (direct) claim_output(s, output);
    }
}

lam_place lam_place_temporary(lam_schedule *s, const lam_type *type)
{
    int64_t *bytes =
        lam_arena_grow(&s->g->arena, s->temporary_bytes, s->n_temporaries, sizeof *bytes);
    if (!lam_graph_ok(s->g, bytes ? LAM_OK : LAM_ERR_NOMEM)) return (lam_place){.buffer = LAM_NONE};
    bytes[s->n_temporaries] = lam_type_elements(type) * lam_facts(type->dtype)->size;
    s->temporary_bytes = bytes;

    int64_t strides[LAM_MAX_RANK];
    lam_row_major_strides(type->rank, type->shape, strides);
    return place_in(s->n_external + s->n_temporaries++, type, strides);
}

const lam_place *lam_place_result(lam_schedule *s, lam_value value)
{
    lam_place *place = &s->places[value];
    if (place->buffer == LAM_NONE) *place = lam_place_temporary(s, lam_value_type(s->g, value));
    return place;
}

void lam_place_view(lam_schedule *s, const lam_node *node)
{
    const lam_view_attrs *view = node->attrs;
    const lam_type *input = lam_value_type(s->g, node->inputs[0]);
    const lam_place *from = &s->places[node->inputs[0]];
    lam_place place = {.buffer = from->buffer, .offset = from->offset};
    for (int axis = 0; axis < input->rank; axis++) {
        if (input->shape[axis] == 1) continue;
        place.offset += view->start[axis] * from->strides[axis] * lam_facts(input->dtype)->size;
        if (view->result.shape[view->axis_of[axis]] > 1)
            place.strides[view->axis_of[axis]] += from->strides[axis];
    }
    s->places[node->output] = place;
}

/* An input that is an output goes by the output's number. */
static int32_t memory_of(const lam_schedule *s, int32_t buffer)
{
    bool is_output = buffer < s->g->n_inputs && s->signature->inputs[buffer].same_as >= 0;
    return is_output ? s->g->n_inputs + s->signature->inputs[buffer].same_as : buffer;
}

bool lam_same_place(const lam_schedule *s, const lam_type *type, const lam_place *a,
                    const lam_place *b)
{
    return memory_of(s, a->buffer) == memory_of(s, b->buffer) && a->offset == b->offset &&
           memcmp(a->strides, b->strides, type->rank * sizeof *a->strides) == 0;
}
