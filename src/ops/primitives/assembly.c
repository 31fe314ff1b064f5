/* The primitives that may have to move elements: reshaping, and putting pieces together. */
#include "ops/gradients/cotangents.h"
#include "ops/gradients/tangents.h"
#include "ops/primitives.h"

/* The mask keeps its extents along the leading axes that the two shapes share. */
static lam_support reshaped_support(lam_graph *g, lam_support support, lam_type from, lam_type to)
{
    if (!lam_is_partial(support)) return support;
    const lam_type *mask = lam_value_type(g, support.mask);
    for (int axis = 0; axis < from.rank && axis < to.rank && from.shape[axis] == to.shape[axis];
         axis++)
        from.shape[axis] = to.shape[axis] = mask->shape[axis];
    const lam_value spread = lam_node_broadcast(g, support.mask, &from);
    return lam_with_mask(g, support, lam_node_reshape(g, spread, &to));
}

static void reshape_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_type *input = lam_value_type(g, b->node->inputs[0]);
    lam_give_within(
        b, 0, lam_node_reshape(g, b->cotangents[0], input),
        reshaped_support(g, b->supports[0], *lam_value_type(g, b->node->output), *input));
}

const lam_rules lam_reshape_primitive = {
    .about = {.name = "reshape_primitive", .n_outputs = 1},
    .batch = lam_batch_stated,
    .infer = lam_infer_stated,
    .gradient = reshape_gradient,
    .tangent = lam_linear_tangent,
    .schema = &lam_type_schema,
    .moves_entries = true,
};

/* Finds the view that does it, if only axes of extent 1 come and go. */
static bool reshapes_by_view(const lam_type *from, lam_view_attrs *view)
{
    const lam_type *to = &view->result;
    for (int axis = 0, along = 0; axis < from->rank; axis++) {
        if (from->shape[axis] == 1) continue;
        while (along < to->rank && to->shape[along] == 1) along++;
        if (along == to->rank || to->shape[along] != from->shape[axis]) return false;
        view->axis_of[axis] = along++;
    }
    return true;
}

lam_value lam_node_reshape(lam_graph *g, lam_value x, const lam_type *like)
{
    const lam_node *source = lam_made_by(g, x, &lam_reshape_primitive);
    if (source) x = source->inputs[0];
    const lam_type *type = lam_value_type(g, x);
    lam_view_attrs view = lam_whole_view(type);
    view.result = lam_tidy_type(like, type->dtype);
    double number;
    if (lam_is_number(g, x, &number)) return lam_node_fill(g, &view.result, number);
    if (reshapes_by_view(type, &view)) return lam_node_view(g, x, &view);
    return lam_node_of(g, &lam_reshape_primitive, &x, 1, &view.result);
}

/* Only a number is ever overwritten, so each other piece has all of its view to itself. */
static void assemble_gradient(lam_backward *b)
{
    const lam_assemble_attrs *attrs = b->node->attrs;
    lam_graph *g = b->g;
    lam_support whole = b->supports[0];
    whole.is_inhabited = false;
    if (lam_is_partial(whole)) whole.mask = lam_node_broadcast(g, whole.mask, &attrs->result);
    for (size_t i = 0; i < b->node->n_inputs; i++) {
        if (!lam_wants(b, i)) continue;
        const lam_view_attrs *view = &attrs->views[i];
        lam_support own = whole;
        if (lam_is_partial(whole)) {
            const lam_value mask = lam_node_sparse_view(g, whole.mask, view);
            if (mask == LAM_NO_VALUE) continue;
            own = lam_with_mask(g, whole, mask);
        }
        lam_give_within(b, i, lam_node_sparse_view(g, b->cotangents[0], view), own);
    }
}

static const lam_field assemble_fields[] = {
    {LAM_FIELD("result", lam_assemble_attrs, result)},
    {LAM_FIELD("views", lam_assemble_attrs, views)},
};

const lam_rules lam_assemble_primitive = {
    .about = {.name = "assemble", .n_outputs = 1},
    .batch = lam_batch_assemble,
    .infer = lam_infer_stated,
    .gradient = assemble_gradient,
    .tangent = lam_linear_tangent,
    .print = lam_print_assemble,
    LAM_SCHEMA(lam_assemble_attrs, assemble_fields),
    .moves_entries = true,
};

lam_value lam_node_assemble(lam_graph *g, const lam_type *result, size_t count,
                            const lam_value *pieces, const lam_view_attrs *views)
{
    const lam_assemble_attrs attrs = {lam_tidy_type(result, result->dtype), views};
    return lam_node_of(g, &lam_assemble_primitive, pieces, count, &attrs);
}

static bool misses(const lam_view_attrs *view, const lam_view_attrs *place, int rank)
{
    return lam_type_elements(&place->result) == 0 || lam_views_lie_apart(view, place, rank);
}

/* If all that `view` reads of a whole is in the piece that is at `place`, makes it a view of that
 * piece. Only a place that is a plain block is tried. */
static bool narrow_to_piece(lam_view_attrs *view, const lam_view_attrs *place, int rank)
{
    lam_view_attrs within = {.result = view->result};
    uint64_t taken = 0;
    for (int axis = 0; axis < rank; axis++) {
        int64_t wanted[2], held[2];
        lam_find_reach(view, axis, wanted);
        lam_find_reach(place, axis, held);
        if (wanted[0] < held[0] || wanted[1] > held[1]) return false;
        if (held[0] == held[1]) continue;
        const int own = place->axis_of[axis];
        if (place->step[axis] != 1 || taken >> own & 1) return false;
        taken |= (uint64_t)1 << own;
        within.axis_of[own] = view->axis_of[axis];
        within.start[own] = view->start[axis] - held[0];
        within.step[own] = view->step[axis];
    }
    *view = within;
    return true;
}

lam_value lam_node_sparse_view(lam_graph *g, lam_value x, const lam_view_attrs *view)
{
    lam_view_attrs read = *view;
    for (const lam_node *node; (node = lam_made_by(g, x, &lam_assemble_primitive));) {
        const lam_assemble_attrs *attrs = node->attrs;
        size_t top = node->n_inputs - 1;
        while (top && misses(&read, &attrs->views[top], attrs->result.rank)) top--;
        if (lam_value_type(g, node->inputs[top])->dtype != attrs->result.dtype ||
            !narrow_to_piece(&read, &attrs->views[top], attrs->result.rank))
            break;
        x = node->inputs[top];
    }
    double number;
    return lam_is_number(g, x, &number) && number == 0 ? LAM_NO_VALUE : lam_node_view(g, x, &read);
}

lam_value lam_node_embed(lam_graph *g, lam_value x, const lam_type *result,
                         const lam_view_attrs *view)
{
    const lam_type type = lam_tidy_type(result, lam_value_type(g, x)->dtype);
    if (lam_view_permutes(view, &type)) {
        lam_term from = lam_plain_term(view->result.rank), to = {type.rank, {0}};
        for (int axis = 0; axis < type.rank; axis++)
            to.label[axis] = type.shape[axis] == 1 ? -1 : view->axis_of[axis];
        return lam_node_relabel(g, x, &from, &to, &type);
    }
    lam_view_attrs *views = lam_graph_take(g, 2, sizeof *views);
    if (!views) return LAM_NO_VALUE;
    views[0] = lam_whole_view(&type);
    views[1] = *view;
    return lam_node_assemble(g, &type, 2, (lam_value[]){lam_node_fill(g, &type, 0), x}, views);
}
