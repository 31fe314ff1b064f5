/* Following an entry's indices through views, products and assemblies. */
#include <string.h>

#include "graph/equality.h"
#include "ops/linalg/spectral/reader.h"
#include "ops/primitives/matrix_nodes.h"
#include "ops/replay.h"
#include "ops/table.h"

static const lam_index only_index = {LAM_NO_LABEL, 0, 0};

int lam_new_label(lam_reader *r, int64_t extent)
{
    if (r->n_labels == LAM_MOST_LABELS) return LAM_NO_LABEL;
    r->extents[r->n_labels] = extent;
    return r->n_labels++;
}

static int rank_of(const lam_reader *r, lam_value x)
{
    return lam_value_type(r->g, x)->rank;
}

/* An entry of x, whose indices are yet to be set. On failure its value is LAM_NO_VALUE. */
static lam_index *move_to(lam_reader *r, lam_entry *e, lam_value x)
{
    lam_index *at = lam_graph_take(&r->body, rank_of(r, x), sizeof *at);
    e->value = at ? x : LAM_NO_VALUE;
    e->at = at;
    return at;
}

static lam_entry through_view(lam_reader *r, lam_entry e, const lam_node *node)
{
    const lam_view_attrs *view = node->attrs;
    const lam_index *outer = e.at;
    lam_index *at = move_to(r, &e, node->inputs[0]);
    for (int axis = 0; at && axis < rank_of(r, e.value); axis++) {
        const lam_index along = view->axis_of[axis] < 0 ? only_index : outer[view->axis_of[axis]];
        at[axis] = (lam_index){along.label, view->start[axis] + view->step[axis] * along.start,
                               view->step[axis] * along.step};
    }
    return e;
}

/* A variable counts its own uses, so the reader may not go behind one. */
lam_entry lam_resolve_entry(lam_reader *r, lam_entry e)
{
    const lam_graph *g = r->g;
    if (r->steps_left-- <= 0 || r->body.status != LAM_OK) e.value = LAM_NO_VALUE;
    while (e.value != LAM_NO_VALUE && g->values[e.value].node >= 0 &&
           !g->values[e.value].is_watched) {
        const lam_node *node = &g->nodes[g->values[e.value].node];
        if (node->op == &lam_view_primitive)
            e = through_view(r, e, node);
        else if ((node->op == &lam_op_identity || node->op == &lam_convert_primitive) &&
                 lam_is_lane_dtype(lam_value_type(g, e.value)->dtype) &&
                 lam_is_lane_dtype(lam_value_type(g, node->inputs[0])->dtype))
            e.value = node->inputs[0];
        else
            break;
    }
    return e;
}

uint32_t lam_entry_labels(const lam_reader *r, lam_entry e)
{
    double number;
    uint32_t labels = 0;
    if (e.value == LAM_NO_VALUE || lam_is_number(r->g, e.value, &number)) return 0;
    for (int axis = 0; axis < rank_of(r, e.value); axis++)
        if (e.at[axis].label != LAM_NO_LABEL) labels |= 1U << e.at[axis].label;
    return labels;
}

bool lam_same_index(lam_index a, lam_index b)
{
    return a.label == b.label && a.start == b.start && a.step == b.step;
}

bool lam_same_entry(const lam_reader *r, lam_entry a, lam_entry b)
{
    bool same = a.value == b.value && a.first == b.first && a.end == b.end;
    for (int axis = 0; same && axis < rank_of(r, a.value); axis++)
        same = lam_same_index(a.at[axis], b.at[axis]);
    return same;
}

/* Each matrix of the batch must have labels of its own. */
static bool counts_matrices(const lam_reader *r, const lam_type *values, const lam_index *at)
{
    uint32_t taken = 1 << LAM_K;
    for (int axis = 0; axis < values->rank - 1; axis++) {
        if (values->shape[axis] == 1) continue;
        const int label = at[axis].label;
        if (!lam_same_index(at[axis], (lam_index){label, 0, 1}) || taken >> label & 1 ||
            r->extents[label] != values->shape[axis])
            return false;
        taken |= 1U << label;
    }
    return true;
}

/* The first entry that is met decides which values k counts. */
static bool bind(lam_reader *r, const lam_node *decomposition, lam_entry e, lam_index position)
{
    const lam_value values = decomposition->output + LAM_VALUES;
    const lam_type *type = lam_value_type(r->g, values);
    const lam_index *batch = e.at;
    const int64_t last = position.start + position.step * (r->extents[LAM_K] - 1);
    if (position.label != LAM_K || lam_min(position.start, last) < 0 ||
        lam_max(position.start, last) >= type->shape[type->rank - 1] ||
        !counts_matrices(r, type, batch))
        return false;
    lam_index *at = move_to(r, &e, values);
    if (!at) return false;
    memcpy(at, batch, (type->rank - 1) * sizeof *at);
    at[type->rank - 1] = position;
    r->decomposition = decomposition, r->spectrum_at = at;
    return true;
}

bool lam_is_kth(lam_reader *r, const lam_node *decomposition, lam_entry e, lam_index position)
{
    const lam_node *known = r->decomposition;
    const int last = rank_of(r, decomposition->output + LAM_VALUES) - 1;
    if (known && (known->op != decomposition->op ||
                  !lam_are_equal(r->g, known->inputs[0], decomposition->inputs[0])))
        return false;

    /* Where k has only one value, a constant may be the same position. */
    const lam_index kth = known ? r->spectrum_at[last] : (lam_index){LAM_K, 0, 1};
    if (e.end - e.first == 1 && position.label == LAM_NO_LABEL &&
        position.start == kth.start + kth.step * e.first)
        position = kth;
    if (!known) return bind(r, decomposition, e, position);
    for (int axis = 0; axis < last; axis++)
        if (!lam_same_index(e.at[axis], r->spectrum_at[axis])) return false;
    return lam_same_index(position, kth);
}

static lam_contract_attrs syrk_as_contraction(const lam_graph *g, const lam_node *node)
{
    const lam_type *type = lam_value_type(g, node->output);
    const int rank = type->rank, summed = rank - 1 - lam_flag(node, 1);
    lam_contract_attrs attrs = {*type, .alpha = lam_attr_at(node, 0)->scalar};
    attrs.a = attrs.b = attrs.out = lam_plain_term(rank);
    attrs.a.label[rank - 1] = rank - 2;
    attrs.b.label[rank - 2] = rank - 1;
    attrs.a.label[summed] = attrs.b.label[summed] = rank;
    return attrs;
}

static const lam_term *term_of(const lam_sum_entry *sum, int side)
{
    return side ? &sum->attrs.b : &sum->attrs.a;
}

/* The index of k, if a factor is diagonal in that and the summed label; else NULL. */
static const lam_index *tied_index(const lam_reader *r, const lam_sum_entry *sum, int32_t label)
{
    for (int side = 0; side < 2 && sum->inputs[side] != LAM_NO_VALUE; side++) {
        const lam_term *term = term_of(sum, side);
        const int summed = lam_term_find(term, label);
        for (int axis = 0; axis < term->rank && summed >= 0; axis++)
            if (lam_term_find(&sum->attrs.out, term->label[axis]) >= 0 &&
                sum->indices[term->label[axis]].label == LAM_K &&
                lam_is_diagonal(r->g, sum->inputs[side], summed, axis))
                return &sum->indices[term->label[axis]];
    }
    return NULL;
}

static void find_summed(const lam_reader *r, lam_sum_entry *sum)
{
    bool is_known[LAM_CONTRACT_LABELS] = {false};
    for (int axis = 0; axis < sum->attrs.out.rank; axis++)
        is_known[sum->attrs.out.label[axis]] = true;
    for (int side = 0; side < 2 && sum->inputs[side] != LAM_NO_VALUE; side++) {
        const lam_type *type = lam_value_type(r->g, sum->inputs[side]);
        for (int axis = 0; axis < type->rank; axis++) {
            const int32_t label = term_of(sum, side)->label[axis];
            if (is_known[label] || type->shape[axis] == 1) continue;
            is_known[label] = true;
            const lam_index *tied = tied_index(r, sum, label);
            sum->indices[label] = tied ? *tied : only_index;
            sum->summed[sum->n_summed] = label, sum->extents[sum->n_summed] = type->shape[axis];
            sum->n_summed += !tied;
        }
    }
}

lam_sum_entry *lam_sum_entry_of(lam_reader *r, lam_entry e)
{
    const lam_node *syrk = lam_made_by(r->g, e.value, &lam_op_syrk);
    const lam_node *node = syrk ? syrk : lam_made_by(r->g, e.value, &lam_contract_primitive);
    if (!node || !lam_is_lane_dtype(lam_real_dtype(lam_value_type(r->g, e.value)->dtype)))
        return NULL;
    lam_sum_entry *sum = lam_graph_take(&r->body, 1, sizeof *sum);
    if (!sum) return NULL;
    sum->attrs = syrk ? syrk_as_contraction(r->g, node) : *(const lam_contract_attrs *)node->attrs;
    for (int i = 0; i < 3; i++)
        sum->inputs[i] = !syrk ? node->inputs[i] : i < 2 ? node->inputs[0] : LAM_NO_VALUE;
    sum->whole = e;
    for (int axis = 0; axis < sum->attrs.out.rank; axis++)
        sum->indices[sum->attrs.out.label[axis]] = e.at[axis];
    find_summed(r, sum);
    return sum;
}

lam_entry lam_factor_of(lam_reader *r, const lam_sum_entry *sum, int side)
{
    lam_entry e = sum->whole;
    const lam_type *type = lam_value_type(r->g, sum->inputs[side]);
    lam_index *at = move_to(r, &e, sum->inputs[side]);
    for (int axis = 0; at && axis < type->rank; axis++)
        at[axis] =
            type->shape[axis] == 1 ? only_index : sum->indices[term_of(sum, side)->label[axis]];
    return e;
}

lam_entry lam_piece_of(lam_reader *r, lam_entry e, const lam_node *assembly, size_t piece)
{
    const lam_assemble_attrs *attrs = assembly->attrs;
    const lam_view_attrs *view = &attrs->views[piece];
    const lam_index *outer = e.at;
    lam_index *at = move_to(r, &e, assembly->inputs[piece]);
    for (int axis = 0; at && axis < view->result.rank; axis++) at[axis] = only_index;
    uint32_t taken = 0;
    for (int axis = 0; at && axis < attrs->result.rank; axis++) {
        const int along = view->axis_of[axis];
        const int64_t extent = along < 0 ? 1 : view->result.shape[along];
        lam_index index = outer[axis];
        index.start -= view->start[axis];
        if (extent > 1 && view->step[axis] == -1) index.start *= -1, index.step *= -1;
        if (extent > 1 && (lam_abs(view->step[axis]) != 1 || taken >> along & 1))
            e.value = LAM_NO_VALUE;
        if (extent > 1) at[along] = index, taken |= 1U << along;
        if (extent == attrs->result.shape[axis]) continue;

        if (index.label == LAM_NO_LABEL) {
            if (index.start < 0 || index.start >= extent) e.end = e.first;
        } else if (index.label == LAM_K && lam_abs(index.step) == 1) {
            const int64_t first = index.step > 0 ? -index.start : index.start - extent + 1;
            e.first = lam_max(e.first, first);
            e.end = lam_min(e.end, first + extent);
        } else {
            e.value = LAM_NO_VALUE;
        }
    }
    return e;
}
