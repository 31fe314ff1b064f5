/* Frameworks fold a batch into one axis to multiply it, as in x.reshape(-1, k) @ w, and unfold the
 * result. That changes the batch twice, and ends two regions. So a product of small matrices takes
 * its factors unfolded, and its result is folded instead; the next reshape then cancels that.
 * PyTorch's `stack` is likewise a join along the batch, which is then unfolded. */
#include "ops/primitives.h"
#include "passes/passes.h"

enum { SHORTEST_FOLD = 256, LONGEST_SIDE = 48 };

/* An axis, and the extents that a reshape has merged into it. */
typedef struct fold {
    int axis, count;
    int64_t extents[LAM_MAX_RANK];
} fold;

/* The one axis that is long, if all the others are short; or -1. */
static int long_axis_of(const lam_type *type)
{
    int found = -1;
    for (int axis = 0; axis < type->rank; axis++) {
        if (type->shape[axis] <= LONGEST_SIDE) continue;
        if (found >= 0 || type->shape[axis] < SHORTEST_FOLD) return -1;
        found = axis;
    }
    return found;
}

/* The input's axis that alone runs, whole and in order, along that one of the view; or -1. */
static int source_axis(const lam_view_attrs *view, const lam_type *input, int along)
{
    int found = -1;
    for (int axis = 0; axis < input->rank; axis++) {
        if (view->axis_of[axis] != along) continue;
        if (found >= 0 || view->step[axis] != 1 || input->shape[axis] != view->result.shape[along])
            return -1;
        found = axis;
    }
    return found;
}

static bool find_merged_extents(const lam_type *from, const lam_type *to, int merged, fold *f)
{
    int64_t before = 1, passed = 1;
    for (int axis = 0; axis < merged; axis++) before *= to->shape[axis];
    int axis = 0;
    while (axis < from->rank && passed < before) passed *= from->shape[axis++];
    if (passed != before) return false;
    for (f->count = 0, passed = 1; axis < from->rank && passed < to->shape[merged]; axis++)
        if (from->shape[axis] != 1) passed *= f->extents[f->count++] = from->shape[axis];
    return passed == to->shape[merged] && f->count > 1;
}

/* Whether x is a reshape, or a view of one, whose long axis is several of what it reshapes. */
static bool find_fold(const lam_graph *g, lam_value x, fold *f)
{
    if (x == LAM_NO_VALUE || lam_type_elements(lam_value_type(g, x)) == 0) return false;
    int merged = f->axis = long_axis_of(lam_value_type(g, x));
    const lam_node *view = lam_made_by(g, x, &lam_view_primitive);
    if (view && merged >= 0) {
        x = view->inputs[0];
        merged = source_axis(view->attrs, lam_value_type(g, x), merged);
    }
    const lam_node *reshape = lam_made_by(g, x, &lam_reshape_primitive);
    return reshape && merged >= 0 &&
           find_merged_extents(lam_value_type(g, reshape->inputs[0]), reshape->attrs, merged, f);
}

static bool has_room(int rank, const fold *f)
{
    return rank + f->count - 1 <= LAM_MAX_RANK;
}

/* Where an axis goes when another, before or after it, is unfolded. */
static int shifted(int axis, int unfolded_axis, const fold *f)
{
    return axis > unfolded_axis ? axis + f->count - 1 : axis;
}

static lam_type unfolded_type(const lam_type *type, int at, const fold *f)
{
    lam_type result = {.dtype = type->dtype, .rank = type->rank + f->count - 1};
    for (int axis = 0; axis < type->rank; axis++)
        result.shape[shifted(axis, at, f)] = type->shape[axis];
    for (int i = 0; i < f->count; i++) result.shape[at + i] = f->extents[i];
    return result;
}

/* x, with the fold's extents in place of that axis. The reshape goes inside a view, to meet the one
 * that it undoes. */
static lam_value unfolded(lam_graph *g, lam_value x, int at, const fold *f)
{
    const lam_type type = unfolded_type(lam_value_type(g, x), at, f);
    double number;
    if (lam_is_number(g, x, &number)) return lam_node_fill(g, &type, number);
    const lam_node *node = lam_made_by(g, x, &lam_view_primitive);
    if (!node) return lam_node_reshape(g, x, &type);

    const lam_view_attrs *was = node->attrs;
    lam_value input = node->inputs[0];
    const lam_type *from = lam_value_type(g, input);
    const int source = source_axis(was, from, at);
    if (source < 0 ? lam_view_runs_along(was, from, at) : !has_room(from->rank, f))
        return lam_node_reshape(g, x, &type);
    lam_view_attrs view = {.result = type};
    for (int axis = 0; axis < from->rank; axis++) {
        const int to = source < 0 ? axis : shifted(axis, source, f);
        for (int i = 0; i < (axis == source ? f->count : 1); i++) {
            view.axis_of[to + i] = shifted(was->axis_of[axis], at, f) + i;
            view.start[to + i] = was->start[axis];
            view.step[to + i] = was->step[axis];
        }
    }
    if (source >= 0) {
        const lam_type whole = unfolded_type(from, source, f);
        input = lam_node_reshape(g, input, &whole);
    }
    return lam_node_view(g, input, &view);
}

static lam_term unfolded_term(const lam_term *term, int at, const fold *f)
{
    lam_term result = {.rank = term->rank + f->count - 1};
    for (int axis = 0; axis < term->rank; axis++)
        result.label[shifted(axis, at, f)] = term->label[axis];
    for (int i = 0; i < f->count; i++) result.label[at + i] = LAM_CONTRACT_LABELS + i;
    return result;
}

/* Whether all of a tensor's axes are short, but for at most one, which has that label. */
static bool can_unfold(const lam_type *type, const lam_term *term, int32_t label, const fold *f)
{
    for (int axis = 0; axis < type->rank; axis++)
        if ((type->shape[axis] > LONGEST_SIDE) != (term->label[axis] == label)) return false;
    return !lam_repeats_a_label(term) && has_room(type->rank, f);
}

static bool unfold_product(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_contract_attrs *was = node->attrs;
    lam_contract_attrs attrs = *was;
    lam_value inputs[] = {node->inputs[0], node->inputs[1], node->inputs[2]};
    lam_term *terms[] = {&attrs.a, &attrs.b, &attrs.out};
    fold f;
    const int side = find_fold(g, inputs[0], &f) ? 0 : 1;
    if (inputs[1] == LAM_NO_VALUE || !find_fold(g, inputs[side], &f)) return false;
    const int32_t label = terms[side]->label[f.axis];
    for (int i = 0; i < 3; i++)
        if (!can_unfold(i < 2 ? lam_value_type(g, inputs[i]) : &was->result, terms[i], label, &f))
            return false;

    for (int i = 0; i < 3; i++) {
        const int at = lam_term_find(terms[i], label);
        if (at < 0) continue;
        if (inputs[i] != LAM_NO_VALUE) inputs[i] = unfolded(g, inputs[i], at, &f);
        if (terms[i] == &attrs.out) attrs.result = unfolded_type(&was->result, at, &f);
        *terms[i] = unfolded_term(terms[i], at, &f);
    }
    const lam_value product = lam_node_contract(g, inputs[0], inputs[1], inputs[2], &attrs);
    results[0] = lam_node_reshape(g, product, &was->result);
    return true;
}

/* Whether a contraction computes what x reshapes, or a map does. */
static bool is_of_work(const lam_graph *g, lam_value x)
{
    for (const lam_node *node; (node = lam_made_by(g, x, &lam_view_primitive)) ||
                               (node = lam_made_by(g, x, &lam_reshape_primitive));)
        x = node->inputs[0];
    return lam_made_by(g, x, &lam_contract_primitive) || lam_made_by(g, x, &lam_map_primitive);
}

/* A map, such as the adding of a bias, stays in the region that computes its argument. */
static bool unfold_map(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_map_attrs *attrs = node->attrs;
    for (size_t i = 0; i < node->n_inputs; i++) {
        fold f;
        if (!find_fold(g, node->inputs[i], &f) || !is_of_work(g, node->inputs[i]) ||
            !has_room(attrs->result.rank, &f))
            continue;
        lam_value args[LAM_REGION_MAX_ARGS];
        for (size_t k = 0; k < node->n_inputs; k++)
            args[k] = unfolded(g, node->inputs[k], f.axis, &f);
        const lam_type type = unfolded_type(&attrs->result, f.axis, &f);
        results[0] =
            lam_node_reshape(g, lam_node_map(g, attrs->function, &type, args), &attrs->result);
        return true;
    }
    return false;
}

/* A reshape that unfolds a view goes inside it too. */
static bool unfold_view(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_value x = node->inputs[0];
    fold f;
    if (!lam_made_by(g, x, &lam_view_primitive) || !find_fold(g, x, &f) ||
        !has_room(lam_value_type(g, x)->rank, &f))
        return false;
    results[0] = lam_node_reshape(g, unfolded(g, x, f.axis, &f), node->attrs);
    return true;
}

/* A view that takes whole rows of a fold of two axes, as a view of those; or false. */
static bool unfold_place(lam_view_attrs *view, int rank, const fold *f)
{
    const lam_view_attrs was = *view;
    const int along = was.axis_of[f->axis];
    const int64_t row = f->extents[1];
    if (along < 0 || was.step[f->axis] != 1 || was.start[f->axis] % row ||
        was.result.shape[along] % row || !has_room(was.result.rank, f))
        return false;
    const fold own = {along, 2, {was.result.shape[along] / row, row}};
    view->result = unfolded_type(&was.result, along, &own);
    for (int axis = 0; axis < rank; axis++) {
        const int to = shifted(axis, f->axis, f);
        if (axis != f->axis && was.axis_of[axis] == along) return false;
        view->axis_of[to] = shifted(was.axis_of[axis], along, f);
        view->start[to] = axis == f->axis ? was.start[axis] / row : was.start[axis];
        view->step[to] = was.step[axis];
    }
    view->axis_of[f->axis + 1] = along + 1;
    view->start[f->axis + 1] = 0;
    view->step[f->axis + 1] = 1;
    return true;
}

/* Batches that are joined end to end, and then unfolded, are stacked. */
static bool unfold_join(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_node *found = lam_only_for(g, node->inputs[0], &lam_assemble_primitive);
    if (!found) return false;
    const lam_node join = *found;
    const lam_assemble_attrs *attrs = join.attrs;
    fold f = {.axis = long_axis_of(&attrs->result)};
    if (f.axis < 0 || lam_type_elements(&attrs->result) == 0 ||
        !find_merged_extents(node->attrs, &attrs->result, f.axis, &f) || f.count != 2 ||
        f.extents[0] > LONGEST_SIDE || !has_room(attrs->result.rank, &f))
        return false;
    lam_view_attrs *views = lam_graph_take(g, join.n_inputs, sizeof *views);
    lam_value *pieces = lam_graph_take_values(g, join.n_inputs);
    if (!views || !pieces) return false;
    for (size_t i = 0; i < join.n_inputs; i++) {
        views[i] = attrs->views[i];
        if (!unfold_place(&views[i], attrs->result.rank, &f)) return false;
    }
    for (size_t i = 0; i < join.n_inputs; i++)
        pieces[i] = lam_node_reshape(g, join.inputs[i], &views[i].result);
    const lam_type type = unfolded_type(&attrs->result, f.axis, &f);
    const lam_value stack = lam_node_assemble(g, &type, join.n_inputs, pieces, views);
    results[0] = lam_node_reshape(g, stack, node->attrs);
    return true;
}

static bool unfold(const lam_copier *r, const lam_node *node, lam_value *results)
{
    const bool *stays_folded = r->state;
    lam_graph *g = r->g;
    if (node->op == &lam_reshape_primitive) {
        if (!unfold_view(g, node, results) && !unfold_join(g, node, results))
            results[0] = lam_node_reshape(g, node->inputs[0], node->attrs);
        return true;
    }
    if (stays_folded[r->original->output]) return false;
    if (lam_is_plain_contraction(g, node)) return unfold_product(g, node, results);
    return node->op == &lam_map_primitive && unfold_map(g, node, results);
}

/* By value: whether its long axis reaches work that cannot be unfolded, such as a factorization.
 * What leads there had better be on that work's batch. */
static void find_lasting_folds(const lam_graph *g, bool *stays_folded)
{
    for (int32_t n = g->n_nodes - 1; n >= 0; n--) {
        const lam_node *node = &g->nodes[n];
        const bool follows = node->op == &lam_view_primitive || node->op == &lam_map_primitive ||
                             lam_is_plain_contraction(g, node);
        const bool stays =
            follows ? stays_folded[node->output] : node->op != &lam_reshape_primitive;
        for (size_t i = 0; i < node->n_inputs && stays; i++)
            if (node->inputs[i] != LAM_NO_VALUE)
                stays_folded[node->inputs[i]] |=
                    long_axis_of(lam_value_type(g, node->inputs[i])) >= 0;
    }
}

void lam_unfold_batches(lam_graph *g)
{
    bool has_fold = false;
    for (int32_t n = 0; n < g->n_nodes && !has_fold; n++)
        has_fold = g->nodes[n].op == &lam_reshape_primitive &&
                   (long_axis_of(g->nodes[n].attrs) >= 0 ||
                    long_axis_of(lam_value_type(g, g->nodes[n].inputs[0])) >= 0);
    bool *stays_folded = has_fold ? lam_graph_take(g, g->n_values, sizeof *stays_folded) : NULL;
    if (!stays_folded) return;
    find_lasting_folds(g, stays_folded);
    lam_rewrite(g, unfold, stays_folded);
}
