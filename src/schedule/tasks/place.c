/* Where values live. A view is a place within another value, and costs nothing. */
#include <string.h>

#include "schedule/tasks/tasks.h"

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
 * only permutes. */
static bool invert_view(const lam_view_attrs *view, const lam_type *input, lam_place *place)
{
    if (!lam_view_permutes(view, input)) return false;
    lam_place inverse = {.buffer = place->buffer};
    for (int axis = 0; axis < input->rank; axis++)
        if (input->shape[axis] != 1) inverse.strides[axis] = place->strides[view->axis_of[axis]];
    *place = inverse;
    return true;
}

bool lam_place_reshaped(lam_place *place, const lam_type *from, const lam_type *to)
{
    lam_place reshaped = {.buffer = place->buffer,
                          .offset = place->offset,
                          .iteration_stride = place->iteration_stride,
                          .plane = place->plane};
    lam_axes runs = {.count = from->rank};
    for (int axis = 0; axis < from->rank; axis++)
        runs.axis[axis] = (lam_axis){from->shape[axis], {place->strides[axis]}};
    lam_axes_merge(&runs);

    /* Each new axis, from the innermost, takes a factor of the innermost evenly spaced run. */
    for (int axis = to->rank - 1; axis >= 0 && lam_type_elements(to) > 0; axis--) {
        if (to->shape[axis] == 1) continue;
        lam_axis *run = &runs.axis[runs.count - 1];
        if (run->extent % to->shape[axis]) return false;
        reshaped.strides[axis] = run->stride[0];
        run->stride[0] *= to->shape[axis];
        run->extent /= to->shape[axis];
        runs.count -= run->extent == 1;
    }
    *place = reshaped;
    return true;
}

/* Follows an output back through views to the node that computes it, and has that write there. */
static void claim_output(lam_schedule *s, int32_t output)
{
    lam_value value = s->signature->outputs[output].value;
    lam_place place = lam_place_of_output(s, output);
    while (s->places[value].buffer == LAM_NONE) {
        const lam_node *node = &s->g->nodes[s->g->values[value].node];
        const lam_type *type = lam_value_type(s->g, value);
        if (lam_takes_plane(node)) return;
        if (node->op == &lam_view_primitive) {
            if (!invert_view(node->attrs, lam_value_type(s->g, node->inputs[0]), &place)) return;
        } else if (node->op != &lam_reshape_primitive) {
            s->places[value] = place;
            return;
        } else if (!lam_place_reshaped(&place, type, lam_value_type(s->g, node->inputs[0]))) {
            return;
        }
        value = node->inputs[0];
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

    bool *is_an_input = lam_graph_take(s->g, signature->n_outputs, sizeof *is_an_input);
    if (!is_an_input) return;
    for (lam_value input = 0; input < g->n_inputs; input++)
        if (signature->inputs[input].same_as >= 0)
            is_an_input[signature->inputs[input].same_as] = true;
    for (int32_t output = 0; output < signature->n_outputs; output++) {
        const lam_output_layout *layout = &signature->outputs[output];
        if (!layout->overlaps && layout->dtype == lam_value_type(g, layout->value)->dtype &&
            (in_place || !is_an_input[output]))
            claim_output(s, output);
    }
}

lam_place lam_place_temporary(lam_schedule *s, const lam_type *type)
{
    lam_temporary *all = lam_graph_grow(s->g, s->temporaries, s->n_temporaries, sizeof *all);
    if (!all) return (lam_place){.buffer = LAM_NONE};
    s->temporaries = all;
    all[s->n_temporaries] = (lam_temporary){lam_type_elements(type) * lam_facts(type->dtype)->size,
                                            s->runtime->device.kind, NULL, false, false};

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

lam_place lam_place_within(const lam_place *from, const lam_type *type, const lam_view_attrs *view)
{
    lam_place place = {.buffer = from->buffer,
                       .offset = from->offset,
                       .iteration_stride = from->iteration_stride,
                       .plane = from->plane};
    for (int axis = 0; axis < type->rank && lam_type_elements(&view->result) > 0; axis++) {
        const int along = view->axis_of[axis];
        if (type->shape[axis] == 1) continue;
        place.offset += view->start[axis] * from->strides[axis] * lam_facts(type->dtype)->size;
        if (along >= 0 && view->result.shape[along] > 1)
            place.strides[along] += view->step[axis] * from->strides[axis];
    }
    return place;
}

static lam_place place_of_plane(lam_place place, const lam_node *node)
{
    const lam_type *type = node->attrs;
    place.plane = node->op == &lam_real_primitive ? LAM_REAL_PLANE : LAM_IMAGINARY_PLANE;
    if (place.plane == LAM_IMAGINARY_PLANE) place.offset += lam_facts(type->dtype)->size;
    for (int axis = 0; axis < type->rank; axis++) place.strides[axis] *= 2;
    return place;
}

void lam_place_view(lam_schedule *s, const lam_node *node)
{
    const lam_value input = node->inputs[0];
    s->places[node->output] =
        lam_takes_plane(node)
            ? place_of_plane(s->places[input], node)
            : lam_place_within(&s->places[input], lam_value_type(s->g, input), node->attrs);
}

int32_t lam_memory_of(const lam_schedule *s, int32_t buffer)
{
    bool is_output = buffer < s->g->n_inputs && s->signature->inputs[buffer].same_as >= 0;
    return is_output ? s->g->n_inputs + s->signature->inputs[buffer].same_as : buffer;
}

bool lam_same_place(const lam_schedule *s, const lam_type *type, const lam_place *a,
                    const lam_place *b)
{
    return lam_memory_of(s, a->buffer) == lam_memory_of(s, b->buffer) && a->offset == b->offset &&
           memcmp(a->strides, b->strides, type->rank * sizeof *a->strides) == 0;
}
