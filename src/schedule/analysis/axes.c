/* Tells batch axes from core axes. Axes that operations line up with one another form a class, so
 * what a factorization or a product shows about one of them spreads through the graph. */
#include <string.h>

#include "ops/control/scan.h"
#include "ops/primitives/lines.h"
#include "ops/primitives/matrix_nodes.h"
#include "schedule/analysis/analysis.h"
#include "schedule/analysis/axis_classes.h"

static void unite(const classes *c, lam_value x, int x_axis, lam_value y, int y_axis)
{
    axis_class *a = class_of(c, x, x_axis), *b = class_of(c, y, y_axis);
    if (a == b || extent_of(c, x, x_axis) == 1 || extent_of(c, y, y_axis) == 1) return;
    a->marks |= b->marks;
    b->parent = a;
}

static void unite_leading(const classes *c, lam_value x, lam_value y, int count)
{
    for (int axis = 0; axis < count; axis++) unite(c, x, axis, y, axis);
}

static void link_view(const classes *c, lam_value whole, lam_value part, const lam_view_attrs *view)
{
    for (int axis = 0; axis < lam_value_type(c->g, whole)->rank; axis++) {
        const int along = view->axis_of[axis];
        if (along >= 0 && view->result.shape[along] == extent_of(c, whole, axis))
            unite(c, whole, axis, part, along);
        else
            class_of(c, whole, axis)->marks |= CUT | SLICED;
    }
}

/* An axis survives if as many elements come before it. */
static void link_reshape(const classes *c, lam_value x, lam_value y)
{
    const lam_type *from = lam_value_type(c->g, x), *to = lam_value_type(c->g, y);
    int64_t before_x = 1, before_y = 1;
    for (int i = 0, j = 0; i < from->rank && j < to->rank;) {
        if (before_x == before_y && from->shape[i] == to->shape[j]) unite(c, x, i, y, j);
        if (before_x * from->shape[i] <= before_y * to->shape[j])
            before_x *= from->shape[i++];
        else
            before_y *= to->shape[j++];
    }
}

static void link_contraction(const classes *c, const lam_node *node)
{
    enum { KEPT = 1, IN_ALL = 7 }; /* bits for the result, a and b */
    const lam_contract_attrs *attrs = node->attrs;
    const lam_value values[] = {node->output, node->inputs[0], node->inputs[1]};
    const lam_term *terms[] = {&attrs->out, &attrs->a, &attrs->b};
    struct {
        lam_value value;
        int axis, sides;
    } seen[LAM_CONTRACT_LABELS] = {0};
    bool has_long[2] = {false}; /* by whether it is kept */
    for (int side = 0; side < 3; side++) {
        for (int axis = 0; values[side] != LAM_NO_VALUE && axis < terms[side]->rank; axis++) {
            const int label = terms[side]->label[axis];
            const int64_t extent = extent_of(c, values[side], axis);
            if (extent == 1) continue;
            if (!seen[label].sides) seen[label].value = values[side], seen[label].axis = axis;
            seen[label].sides |= 1 << side;
            unite(c, seen[label].value, seen[label].axis, values[side], axis);
            has_long[seen[label].sides & KEPT] |= extent > LAM_LONGEST_CORE_AXIS;
        }
    }
    bool has_lines = false;
    for (int label = 0; label < LAM_CONTRACT_LABELS; label++)
        has_lines |= seen[label].sides & KEPT && seen[label].sides != IN_ALL;

    /* Inner products speak only for their first axis: the others may count a matrix's rows. */
    bool may_stack = !has_long[false];
    for (int label = 0; label < LAM_CONTRACT_LABELS; label++) {
        if (!seen[label].sides) continue;
        const bool stacks = may_stack && seen[label].sides == IN_ALL;
        class_of(c, seen[label].value, seen[label].axis)->marks |=
            (stacks ? STACKS : 0) | (has_long[~seen[label].sides & KEPT] ? CUT : 0);
        may_stack &= has_lines || !stacks;
    }
    if (node->inputs[2] != LAM_NO_VALUE)
        unite_leading(c, node->output, node->inputs[2], attrs->result.rank);
}

static void link_matrices(const classes *c, const lam_node *node, lam_value value)
{
    const lam_type *batch = &((const lam_matrix_attrs *)node->attrs)->batch;
    const int batch_rank = batch->rank;
    const bool is_roomy = lam_type_elements(batch) > LAM_LONGEST_CORE_AXIS;
    const int64_t room = is_roomy ? largest_known_core(c) : LAM_LARGEST_CORE;
    const lam_type *type = lam_value_type(c->g, value);
    int64_t core = 1;
    for (int axis = batch_rank; axis < type->rank; axis++) core *= type->shape[axis];
    unite_leading(c, node->output, value, batch_rank);
    const unsigned in_core = OF_MATRIX | (core > LAM_LARGEST_CORE ? IS_ROOMY : 0);
    for (int axis = 0; axis < type->rank; axis++) {
        const bool fits = core <= room && type->shape[axis] <= LAM_LONGEST_SIDE;
        class_of(c, value, axis)->marks |= axis < batch_rank ? STACKS : fits ? in_core : OF_LARGE;
    }
}

static void link_gather(const classes *c, const lam_node *node)
{
    const lam_gather_axes axes = lam_axes_of_gather(c->g, node);
    const lam_gather_attrs *attrs = node->attrs;
    class_of(c, node->inputs[0], (int)attrs->at.axis)->marks |= CUT;
    for (int axis = 0; axis < lam_value_type(c->g, node->output)->rank; axis++) {
        if (axes.of_table[axis] >= 0)
            unite(c, node->output, axis, node->inputs[0], axes.of_table[axis]);
        if (axes.of_indices[axis] >= 0)
            unite(c, node->output, axis, node->inputs[1], axes.of_indices[axis]);
    }
}

static void link_lines(const classes *c, const lam_node *node)
{
    const lam_line_attrs *attrs = node->attrs;
    unite_leading(c, node->output, node->output + node->n_results - 1, attrs->result.rank);
    for (const lam_value *x = node->inputs; x < node->inputs + node->n_inputs; x++) {
        for (int axis = 0; *x != LAM_NO_VALUE && axis < attrs->result.rank; axis++) {
            unite(c, node->output, axis, *x, axis);
            if (attrs->axes & lam_axis_bit(axis)) class_of(c, *x, axis)->marks |= CUT;
        }
    }
}

/* What the body takes for a batch is one outside it too. */
static void link_loop(const classes *c, const lam_node *node)
{
    const lam_scan_attrs *attrs = node->attrs;
    lam_graph body = *attrs->body;
    bool *all = lam_graph_take(c->g, body.n_values, sizeof *all);
    const lam_axis_kind *const *kinds =
        all ? lam_classify_axes(c->traits, &body, memset(all, true, body.n_values),
                                attrs->n_carried)
            : NULL;
    for (int32_t i = 0; lam_graph_ok(c->g, body.status) && kinds && i < attrs->n_carried; i++) {
        unite_leading(c, node->output + i, node->inputs[i], lam_value_type(&body, i)->rank);
        for (int axis = 0; axis < lam_value_type(&body, i)->rank; axis++)
            class_of(c, node->output + i, axis)->marks |=
                kinds[i][axis] == LAM_BATCH_AXIS ? STACKS : 0;
    }
}

static void link_node(const classes *c, const lam_node *node)
{
    if (node->op == &lam_view_primitive) {
        link_view(c, node->inputs[0], node->output, node->attrs);
    } else if (node->op == &lam_reshape_primitive) {
        link_reshape(c, node->inputs[0], node->output);
    } else if (node->op == &lam_contract_primitive) {
        link_contraction(c, node);
    } else if (node->op == &lam_gather_primitive) {
        link_gather(c, node);
    } else if (lam_works_on_lines(node)) {
        link_lines(c, node);
    } else if (node->op == &lam_loop_primitive) {
        link_loop(c, node);
    } else if (node->op == &lam_matrix_primitive) {
        for (int32_t i = 0; i < node->n_results; i++) link_matrices(c, node, node->output + i);
        for (size_t i = 0; i < node->n_inputs; i++) link_matrices(c, node, node->inputs[i]);
    } else if (node->op == &lam_assemble_primitive) {
        const lam_assemble_attrs *attrs = node->attrs;
        for (size_t i = 0; i < node->n_inputs; i++)
            link_view(c, node->output, node->inputs[i], &attrs->views[i]);
    } else if (lam_works_on_entries(node) || lam_takes_plane(node)) {
        for (size_t i = 0; i < node->n_inputs; i++)
            unite_leading(c, node->output, node->inputs[i],
                          lam_value_type(c->g, node->output)->rank);
    }
}

lam_axis_kind lam_kind_of_axis(const classes *c, lam_value value, int axis)
{
    const unsigned marks = class_of(c, value, axis)->marks;
    if ((marks & (OF_MATRIX | OF_LARGE)) == OF_MATRIX || extent_of(c, value, axis) == 1)
        return LAM_CORE_AXIS;
    if (marks & (PROMOTED | COUNTS_ITEMS)) return LAM_BATCH_AXIS;
    if (extent_of(c, value, axis) > LAM_LONGEST_CORE_AXIS)
        return !(marks & OF_ITEM) ? LAM_BATCH_AXIS
               : marks & STACKS   ? LAM_LAYER_AXIS
                                  : LAM_CORE_AXIS;
    return !(marks & STACKS) ? LAM_CORE_AXIS : marks & CUT ? LAM_LAYER_AXIS : LAM_BATCH_AXIS;
}

/* Leading axes join the batch until the core is small. They do so everywhere, so that neighbours
 * still agree on the batch. */
static void shrink_core(const classes *c, lam_value value)
{
    int64_t elements = 1, room = LAM_LARGEST_CORE;
    for (int axis = lam_value_type(c->g, value)->rank - 1, count = 0; axis >= 0; axis--) {
        if (extent_of(c, value, axis) == 1 || lam_kind_of_axis(c, value, axis) == LAM_BATCH_AXIS)
            continue;
        elements *= extent_of(c, value, axis);
        if (class_of(c, value, axis)->marks & IS_ROOMY) room = largest_known_core(c);
        if (++count > LAM_CORE_AXES || elements > room) class_of(c, value, axis)->marks |= PROMOTED;
    }
}

const lam_axis_kind *const *lam_classify_axes(const lam_traits *traits, lam_graph *g,
                                              const bool *needed, int32_t n_carried)
{
    const classes c = {g, lam_graph_take(g, g->n_values, sizeof(axis_class *)), traits};
    lam_axis_kind **kinds = lam_graph_take(g, g->n_values, sizeof *kinds);
    for (lam_value value = 0; value < g->n_values && g->status == LAM_OK; value++) {
        c.of[value] = lam_graph_take(g, lam_value_type(g, value)->rank, sizeof **c.of);
        kinds[value] = lam_graph_take(g, lam_value_type(g, value)->rank, sizeof **kinds);
    }
    if (g->status != LAM_OK) return NULL;

    for (const lam_node *node = g->nodes; node < LAM_END(g->nodes, g->n_nodes); node++)
        if (lam_is_needed(needed, node)) link_node(&c, node);
    for (lam_value carry = 0; carry < n_carried; carry++)
        unite_leading(&c, carry, g->outputs[carry], lam_value_type(g, carry)->rank);
    lam_mark_mapped_axes(&c, needed, n_carried > 0);
    lam_mark_long_axes(&c, needed);
    for (lam_value value = 0; value < g->n_values; value++)
        if (needed[value]) shrink_core(&c, value);
    for (lam_value value = 0; value < g->n_values; value++)
        for (int axis = 0; axis < lam_value_type(g, value)->rank; axis++)
            kinds[value][axis] = lam_kind_of_axis(&c, value, axis);
    return (const lam_axis_kind *const *)kinds;
}
