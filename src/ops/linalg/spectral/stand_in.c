/* From a term that has been read, to nodes: a function of the matrix, and then one einsum. */
#include "graph/copy.h"
#include "ops/algebra.h"
#include "ops/linalg/spectral/reader.h"
#include "ops/primitives/matrix_nodes.h"

/* How many times as large as anything that was written the function of the matrix may be. */
enum { MOST_GROWTH = 32 };

/* The entry as a view, with an axis for each of those labels. One that it lacks has extent 1. */
static lam_value view_of(const lam_reader *r, lam_entry e, const lam_term *axes)
{
    const lam_type *type = lam_value_type(r->g, e.value);
    const uint32_t labels = lam_entry_labels(r, e);
    lam_view_attrs view = {.result.rank = axes->rank};
    for (int axis = 0; axis < axes->rank; axis++) {
        const int label = axes->label[axis];
        view.result.shape[axis] = label == LAM_NO_LABEL || !(labels >> label & 1) ? 1
                                  : label == LAM_K                                ? e.end - e.first
                                                   : r->extents[label];
    }
    for (int axis = 0; axis < type->rank; axis++) {
        const lam_index at = e.at[axis];
        view.axis_of[axis] = at.label == LAM_NO_LABEL ? -1 : lam_term_find(axes, at.label);
        view.start[axis] = at.start + (at.label == LAM_K ? at.step * e.first : 0);
        view.step[axis] = at.step;
    }
    const lam_dtype dtype = lam_is_complex(type->dtype)
                                ? lam_dtype_promote(r->scalar.dtype, LAM_COMPLEX64)
                                : r->scalar.dtype;
    return lam_node_convert(r->g, lam_node_view(r->g, e.value, &view), dtype);
}

static lam_term term_of(uint32_t labels)
{
    lam_term term = {0};
    for (int label = 0; label < LAM_MOST_LABELS; label++)
        if (labels >> label & 1) term.label[term.rank++] = label;
    return term;
}

static const lam_type *type_of_values(const lam_reader *r)
{
    return lam_value_type(r->g, r->decomposition->output + LAM_VALUES);
}

/* A leaf as an operand. One that depends on k gets an entry for every value of the spectrum. */
static lam_value operand_of(const lam_reader *r, lam_entry e, const lam_term *axes)
{
    lam_graph *g = r->g;
    const lam_value x =
        e.value == LAM_NO_VALUE
            ? lam_node_fill(g, &(lam_type){r->scalar.dtype, 1, {e.end - e.first}}, 1)
            : view_of(r, e, axes);
    if (g->status != LAM_OK || (e.value != LAM_NO_VALUE && !lam_depends_on_k(r, e))) return x;
    const lam_type *values = type_of_values(r);
    const lam_index kth = r->spectrum_at[values->rank - 1];
    lam_view_attrs view = lam_whole_view(lam_value_type(g, x));
    lam_type whole = view.result;
    whole.shape[whole.rank - 1] = values->shape[values->rank - 1];
    view.start[whole.rank - 1] = kth.start + kth.step * e.first;
    view.step[whole.rank - 1] = kth.step;
    return lam_node_embed(g, x, &whole, &view);
}

/* The part of the reader's body that one weight needs, and the leaves of its inputs. */
typedef struct formula {
    lam_graph *body;
    lam_entry *leaves;
} formula;

static formula formula_of(lam_reader *r, lam_value weight)
{
    const lam_graph *all = &r->body;
    bool *is_read = lam_graph_take(&r->body, all->n_values, sizeof *is_read);
    bool *is_needed = lam_graph_take(&r->body, all->n_nodes, sizeof *is_needed);
    const formula f = {lam_graph_nested(r->g, LAM_PRIMITIVES),
                       lam_graph_take(&r->body, all->n_inputs, sizeof *f.leaves)};
    if (!f.body || !lam_graph_ok(r->g, all->status)) return (formula){0};

    is_read[all->inputs[0]] = is_read[weight] = true;
    for (int32_t n = all->n_nodes - 1; n >= 0; n--) {
        is_needed[n] = is_read[all->nodes[n].output];
        for (size_t i = 0; i < all->nodes[n].n_inputs && is_needed[n]; i++)
            is_read[all->nodes[n].inputs[i]] = true;
    }
    lam_copier c = lam_begin_copy(f.body, all, is_needed);
    for (int32_t i = 0; i < all->n_inputs && f.body->status == LAM_OK; i++) {
        if (!is_read[all->inputs[i]]) continue;
        if (i) f.leaves[f.body->n_inputs - 1] = r->leaves[i - 1];
        c.map[all->inputs[i]] = lam_graph_add_input(f.body, &r->scalar);
    }
    /* The reader's memory is freed first, so each node is built again, and shares nothing. */
    for (lam_node node; lam_next_node(&c, &node);)
        lam_graph_add(f.body, &node, c.map + node.output);
    if (f.body->status == LAM_OK) lam_graph_add_output(f.body, c.map[weight]);
    return lam_graph_ok(r->g, f.body->status) ? f : (formula){0};
}

/* The labels that only the weights have, then those of the batch, and then k. */
static lam_term axes_of(const lam_reader *r, formula f)
{
    const int rank = type_of_values(r)->rank;
    uint32_t labels = 0;
    for (int32_t i = 0; i < f.body->n_inputs - 1; i++) labels |= lam_entry_labels(r, f.leaves[i]);
    for (int axis = 0; axis < rank; axis++)
        if (r->spectrum_at[axis].label != LAM_NO_LABEL)
            labels &= ~(1U << r->spectrum_at[axis].label);
    lam_term axes = term_of(labels);
    if (axes.rank + rank > LAM_MOST_LABELS) return (lam_term){0};
    for (int axis = 0; axis < rank; axis++) axes.label[axes.rank++] = r->spectrum_at[axis].label;
    return axes;
}

/* Weights that never move are one operand. Two values then lie on one piece if their weights are
 * equal, whatever those were made from. */
static lam_weighting simplified(lam_graph *g, lam_weighting f, lam_value w)
{
    if (f.body->n_nodes == 0 || lam_weighs_by_value(g, f)) return f;
    return lam_fixed_weighting(g, lam_weights_at(g, f, w));
}

static bool is_exchangeable(lam_reader *r, formula f)
{
    lam_value *pieces = lam_graph_take_values(&r->body, f.body->n_inputs);
    int32_t count = 0;
    for (const lam_entry *e = f.leaves; pieces && e < f.leaves + f.body->n_inputs - 1; e++)
        if (e->value != LAM_NO_VALUE && r->g->values[e->value].varies &&
            e->end - e->first < r->extents[LAM_K])
            pieces[count++] = e->value;
    return lam_are_exchangeable(r->g, r->decomposition->output + LAM_VALUES, pieces, count);
}

/* Sets `axes` to the labels of the weights' axes. Its body is NULL on giving up. */
static lam_weighting weighting_of(lam_reader *r, lam_value weight, lam_term *axes)
{
    const lam_type *values = type_of_values(r);
    if (weight == LAM_NO_VALUE) weight = lam_weight_number(r, 1);
    if (r->extents[LAM_K] < values->shape[values->rank - 1]) {
        const lam_value is_taken = lam_weight_in_range(r, (lam_entry){.end = r->extents[LAM_K]});
        weight = lam_weight_map(r, LAM_FN_WHERE,
                                (lam_value[]){is_taken, weight, lam_weight_number(r, 0)});
    }
    const formula f = weight == LAM_NO_VALUE ? (formula){0} : formula_of(r, weight);
    lam_value *operands = f.body ? lam_graph_take_values(r->g, f.body->n_inputs - 1) : NULL;
    if (!operands || (*axes = axes_of(r, f)).rank == 0) return (lam_weighting){0};
    for (int32_t i = 0; i < f.body->n_inputs - 1; i++)
        operands[i] = operand_of(r, f.leaves[i], axes);
    if (r->g->status != LAM_OK) return (lam_weighting){0};
    return simplified(r->g, (lam_weighting){f.body, operands, is_exchangeable(r, f)},
                      r->decomposition->output + LAM_VALUES);
}

static lam_value function_of(lam_reader *r, const lam_monomial *term, lam_weighting f,
                             lam_value weights)
{
    lam_graph *g = r->g;
    lam_spectrum s = lam_spectrum_of(g, r->decomposition);
    const bool is_symmetric = s.left == s.right;
    const bool is_even = term->vectors[0].is_right == term->vectors[1].is_right;
    if (!is_symmetric && !term->vectors[1].is_right) s = lam_transposed_spectrum(g, s);
    const lam_value first = is_even ? s.right : s.left, second = adjoint(g, s.right);

    const lam_type *values = type_of_values(r);
    if (!is_even && term->weight == LAM_NO_VALUE &&
        r->extents[LAM_K] == values->shape[values->rank - 1])
        return lam_node_polar_factor(g, product(g, first, second), s);
    const lam_value value = product(g, times(g, first, as_row(g, weights)), second);
    return is_symmetric ? lam_node_funm(g, value, s, f)
                        : lam_node_singular_funm(g, value, s, f, is_even);
}

static bool has_complex_vectors(const lam_reader *r, const lam_monomial *term)
{
    return term->n_vectors && lam_has_planes(r->g, r->decomposition->output + LAM_LEFT_COLUMNS);
}

/* The factor that k leaves behind: the function of the matrix, or else the sum of the weights. */
static lam_entry summed_over_k(lam_reader *r, const lam_monomial *term)
{
    lam_graph *g = r->g;
    lam_term axes;
    const lam_weighting f = weighting_of(r, term->weight, &axes);
    lam_index *at = f.body ? lam_graph_take(&r->body, axes.rank + 1, sizeof *at) : NULL;
    if (!at) return (lam_entry){.value = LAM_NO_VALUE};
    const lam_value w = r->decomposition->output + LAM_VALUES;
    lam_type type = {.rank = axes.rank};
    for (int axis = 0; axis < axes.rank; axis++) {
        const int label = axes.label[axis];
        type.shape[axis] = label == LAM_NO_LABEL ? 1 : r->extents[label];
        at[axis] = (lam_index){label, 0, label != LAM_NO_LABEL};
    }
    type.shape[axes.rank - 1] = type_of_values(r)->shape[type_of_values(r)->rank - 1];
    const lam_value weights = lam_node_broadcast(g, lam_weights_at(g, f, w), &type);

    const bool swaps = has_complex_vectors(r, term) && term->vectors[0].is_conjugate;
    at[axes.rank - 1] =
        term->n_vectors ? term->vectors[swaps].row : (lam_index){LAM_NO_LABEL, 0, 0};
    at[axes.rank] = term->vectors[!swaps].row;
    return (lam_entry){term->n_vectors ? function_of(r, term, f, weights)
                                       : reduced(g, &lam_op_sum, weights, 1),
                       .at = at};
}

static bool is_affordable(const lam_reader *r, const lam_monomial *term, lam_value function,
                          const lam_type *result)
{
    const lam_graph *g = r->g;
    const lam_type *type = lam_value_type(g, function);
    const lam_core core = lam_core_of(g, function);
    int64_t largest = lam_max(lam_type_elements(result),
                              lam_type_elements(lam_value_type(g, r->decomposition->inputs[0])));
    largest = lam_max(largest, lam_type_elements(type) / lam_max(core.rows, core.cols));
    for (int i = 0; i < term->n_factors; i++)
        largest = lam_max(largest, lam_type_elements(lam_value_type(g, term->factors[i].value)));
    return lam_type_elements(type) / MOST_GROWTH <= largest;
}

/* A value, and the labels of its axes, in ascending order. */
typedef struct labelled {
    lam_value value;
    uint32_t labels;
} labelled;

static labelled labelled_entry(const lam_reader *r, lam_entry e)
{
    const lam_term axes = term_of(lam_entry_labels(r, e));
    return (labelled){view_of(r, e, &axes), lam_entry_labels(r, e)};
}

/* x, with an axis for each of those labels. */
static labelled spread_over(const lam_reader *r, labelled x, uint32_t labels)
{
    const lam_term from = term_of(x.labels), to = term_of(labels);
    lam_type type = {.rank = to.rank};
    for (int axis = 0; axis < to.rank; axis++) type.shape[axis] = r->extents[to.label[axis]];
    return (labelled){lam_node_relabel(r->g, x.value, &from, &to, &type), labels};
}

/* alpha times the product, summed over those labels. One that no operand has only counts terms. */
static labelled einsum(const lam_reader *r, double alpha, const labelled *operands, int count,
                       uint32_t summed)
{
    lam_value values[LAM_MOST_FACTORS + 1];
    int64_t inner[(LAM_MOST_FACTORS + 1) * LAM_MOST_LABELS], outer[LAM_MOST_LABELS];
    size_t n_inner = 0, n_outer = 0;
    uint32_t all = 0;
    for (int i = 0; i < count; i++) {
        values[i] = operands[i].value, all |= operands[i].labels;
        for (int label = 0; label < r->n_labels; label++)
            if (operands[i].labels >> label & 1) inner[n_inner++] = label;
    }
    for (int label = 0; label < r->n_labels; label++) {
        if ((all & ~summed) >> label & 1) outer[n_outer++] = label;
        if ((summed & ~all) >> label & 1) alpha *= (double)r->extents[label];
    }
    const lam_attr attrs[] = {
        {.scalar = {alpha, 0}}, {.list = {inner, n_inner}}, {.list = {outer, n_outer}}};
    return (labelled){lam_node_of(r->g, &lam_op_einsum_labels, values, count, attrs),
                      all & ~summed};
}

/* The labels of the guards are summed last, once those have had their say. */
lam_value lam_node_term(lam_reader *r, const lam_monomial *term, const lam_type *type,
                        const lam_term *labels)
{
    lam_graph *g = r->g;
    if (term->n_vectors == 1) return LAM_NO_VALUE;
    /* Such a product depends on the vectors' phases. */
    if (has_complex_vectors(r, term) &&
        term->vectors[0].is_conjugate == term->vectors[1].is_conjugate)
        return LAM_NO_VALUE;
    const lam_entry function = summed_over_k(r, term);
    if (function.value == LAM_NO_VALUE ||
        (term->n_vectors && !is_affordable(r, term, function.value, type)))
        return LAM_NO_VALUE;

    labelled factors[LAM_MOST_FACTORS + 1] = {labelled_entry(r, function)},
                                        guards[LAM_MOST_FACTORS];
    int n_factors = 1, n_guards = 0;
    uint32_t guarded = 0;
    for (int i = 0; i < term->n_factors; i++) {
        const bool is_guard = term->guards >> i & 1;
        labelled *x = is_guard ? &guards[n_guards++] : &factors[n_factors++];
        *x = labelled_entry(r, term->factors[i]);
        if (is_guard) guarded |= x->labels;
    }
    labelled sum = einsum(r, term->alpha, factors, n_factors, term->summed & ~guarded);
    sum = spread_over(r, sum, sum.labels | guarded);
    for (int i = 0; i < n_guards; i++)
        sum.value = where(g, spread_over(r, guards[i], sum.labels).value, sum.value,
                          number(g, sum.value, 0));
    sum = einsum(r, 1, &sum, 1, term->summed & guarded);
    if (term->is_imaginary) {
        const lam_planes z = lam_planes_of(g, sum.value);
        sum.value = lam_node_complex(g, lam_opposite(g, z.im), z.re);
    }
    const lam_term kept = term_of(sum.labels);
    return lam_node_convert(g, lam_node_relabel(g, sum.value, &kept, labels, type), type->dtype);
}
