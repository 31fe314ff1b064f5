/* Reading an entry as a polynomial in the entries of the k-th vectors. */
#include "ops/algebra.h"
#include "ops/linalg/spectral/reader.h"
#include "ops/primitives/matrix_nodes.h"

enum { MOST_TERMS = 8 };

static const lam_polynomial given_up = {NULL, 0};
static const lam_monomial one = {.alpha = 1, .weight = LAM_NO_VALUE};

static lam_polynomial terms_of(lam_reader *r, lam_entry e);

static lam_polynomial no_terms(lam_reader *r, int room)
{
    return (lam_polynomial){lam_graph_take(&r->body, room, sizeof(lam_monomial)), 0};
}

static lam_polynomial only(lam_reader *r, const lam_monomial *term)
{
    lam_polynomial p = no_terms(r, 1);
    if (p.terms) p.terms[p.count++] = *term;
    return p;
}

static lam_polynomial of_weight(lam_reader *r, lam_value weight)
{
    return weight == LAM_NO_VALUE ? given_up : only(r, &(lam_monomial){1, .weight = weight});
}

static lam_polynomial of_factor(lam_reader *r, lam_entry e)
{
    double number;
    if (!lam_is_number(r->g, e.value, &number))
        return only(r, &(lam_monomial){1, LAM_NO_VALUE, .n_factors = 1, .factors = {e}});
    return number == 0 ? no_terms(r, 0) : only(r, &(lam_monomial){number, .weight = LAM_NO_VALUE});
}

static lam_polynomial scale(lam_polynomial p, double factor)
{
    for (int i = 0; p.terms && i < p.count; i++) p.terms[i].alpha *= factor;
    return p;
}

static lam_value weight_product(lam_reader *r, lam_value a, lam_value b)
{
    if (a == LAM_NO_VALUE || b == LAM_NO_VALUE) return a == LAM_NO_VALUE ? b : a;
    return lam_weight_map(r, LAM_FN_MULTIPLY, (lam_value[]){a, b});
}

/* Two sums are not multiplied out: (x - y)^2 would lose the digits that x and y share. */
static lam_polynomial multiply(lam_reader *r, lam_polynomial a, lam_polynomial b)
{
    if (!a.terms || !b.terms || (a.count > 1 && b.count > 1)) return given_up;
    lam_polynomial p = no_terms(r, a.count * b.count);
    for (; p.terms && p.count < a.count * b.count; p.count++) {
        lam_monomial *term = &p.terms[p.count];
        const lam_monomial *other = &b.terms[p.count % b.count];
        *term = a.terms[p.count % a.count];
        if (term->n_vectors + other->n_vectors > 2 ||
            term->n_factors + other->n_factors > LAM_MOST_FACTORS)
            return given_up;
        term->alpha *= term->is_imaginary && other->is_imaginary ? -other->alpha : other->alpha;
        term->is_imaginary ^= other->is_imaginary;
        term->weight = weight_product(r, term->weight, other->weight);
        term->summed |= other->summed;
        term->guards |= other->guards << term->n_factors;
        for (int i = 0; i < other->n_vectors; i++)
            term->vectors[term->n_vectors++] = other->vectors[i];
        for (int i = 0; i < other->n_factors; i++)
            term->factors[term->n_factors++] = other->factors[i];
    }
    return p;
}

/* Whether the term only scales its vectors: each factor is the same all along them. */
static bool only_scales(const lam_reader *r, const lam_monomial *term)
{
    uint32_t along = 0;
    for (int i = 0; i < term->n_vectors; i++)
        if (term->vectors[i].row.label != LAM_NO_LABEL) along |= 1U << term->vectors[i].row.label;
    for (int i = 0; i < term->n_factors; i++)
        if (lam_entry_labels(r, term->factors[i]) & along) return false;
    return term->n_vectors && !term->summed && !term->guards;
}

static bool are_alike(const lam_reader *r, const lam_monomial *a, const lam_monomial *b)
{
    bool alike = a->n_vectors == b->n_vectors && a->is_imaginary == b->is_imaginary &&
                 only_scales(r, a) && only_scales(r, b);
    for (int i = 0; alike && i < a->n_vectors; i++)
        alike = a->vectors[i].is_right == b->vectors[i].is_right &&
                a->vectors[i].is_conjugate == b->vectors[i].is_conjugate &&
                lam_same_index(a->vectors[i].row, b->vectors[i].row);
    return alike;
}

/* All of the term but its vectors. */
static lam_value whole_weight(lam_reader *r, const lam_monomial *term)
{
    lam_value weight = weight_product(r, term->weight, lam_weight_number(r, term->alpha));
    for (int i = 0; i < term->n_factors; i++) {
        const lam_value factor = lam_weight_of(r, term->factors[i]);
        if (factor == LAM_NO_VALUE) return factor;
        weight = weight_product(r, weight, factor);
    }
    return weight;
}

/* Terms that are alike become one, so that a jump which they cancel is none. */
static lam_polynomial add(lam_reader *r, lam_polynomial a, lam_polynomial b)
{
    if (!a.terms || !b.terms || a.count + b.count > MOST_TERMS) return given_up;
    lam_polynomial p = no_terms(r, a.count + b.count);
    for (int i = 0; p.terms && i < a.count + b.count; i++) {
        const lam_monomial *term = i < a.count ? &a.terms[i] : &b.terms[i - a.count];
        lam_monomial *like = p.terms;
        while (like < p.terms + p.count && !are_alike(r, like, term)) like++;
        if (like == p.terms + p.count) {
            p.terms[p.count++] = *term;
            continue;
        }
        const lam_value weights[] = {whole_weight(r, like), whole_weight(r, term)};
        like->weight = lam_weight_map(r, LAM_FN_ADD, weights);
        like->alpha = 1, like->n_factors = 0;
        if (like->weight == LAM_NO_VALUE) return given_up;
    }
    return p;
}

/* p where the condition is as `wanted`, and 0 elsewhere. */
static lam_polynomial only_where(lam_reader *r, lam_value condition, bool wanted, lam_polynomial p)
{
    for (lam_monomial *term = p.terms; term && term < p.terms + p.count; term++) {
        lam_value args[] = {condition, lam_weight_number(r, 0), lam_weight_number(r, 0)};
        args[wanted ? 1 : 2] =
            term->weight == LAM_NO_VALUE ? lam_weight_number(r, 1) : term->weight;
        if ((term->weight = lam_weight_map(r, LAM_FN_WHERE, args)) == LAM_NO_VALUE) return given_up;
    }
    return p;
}

static lam_polynomial guarded(lam_reader *r, lam_entry condition, lam_polynomial p)
{
    const lam_monomial guard = {1, LAM_NO_VALUE, .n_factors = 1, .factors = {condition},
                                .guards = 1};
    return p.count ? multiply(r, only(r, &guard), p) : p;
}

/* A condition becomes part of the weights if it can. One that chooses whole terms may be hiding a
 * NaN, and so must stay a `where`. */
static lam_polynomial of_where(lam_reader *r, lam_entry e, const lam_value *x)
{
    const lam_entry test = lam_resolve_entry(r, lam_entry_of(e, x[0]));
    const lam_polynomial a = terms_of(r, lam_entry_of(e, x[1])),
                         b = terms_of(r, lam_entry_of(e, x[2]));
    if (test.value == LAM_NO_VALUE) return given_up;
    if (lam_depends_on_k(r, test) ||
        (a.count == 1 && b.count == 1 && are_alike(r, a.terms, b.terms))) {
        const lam_value condition = lam_weight_of(r, test);
        return add(r, only_where(r, condition, true, a), only_where(r, condition, false, b));
    }
    const lam_entry opposite = lam_entry_of(test, apply(r->g, LAM_FN_NOT, test.value));
    return add(r, guarded(r, test, a), guarded(r, opposite, b));
}

static lam_polynomial of_reciprocal(lam_reader *r, lam_entry e)
{
    e = lam_resolve_entry(r, e);
    if (e.value == LAM_NO_VALUE) return given_up;
    double number;
    if (lam_is_number(r->g, e.value, &number))
        return only(r, &(lam_monomial){1 / number, .weight = LAM_NO_VALUE});
    if (!lam_depends_on_k(r, e)) return of_factor(r, lam_entry_of(e, reciprocal(r->g, e.value)));
    const lam_value args[] = {lam_weight_number(r, 1), lam_weight_of(r, e)};
    return of_weight(r, lam_weight_map(r, LAM_FN_DIVIDE, args));
}

static lam_polynomial of_map(lam_reader *r, lam_entry e, const lam_node *node)
{
    const lam_function function = ((const lam_map_attrs *)node->attrs)->function;
    if (function == LAM_FN_WHERE) return of_where(r, e, node->inputs);
    if (!lam_has_trait(function, LAM_FN_IS_RING) && function != LAM_FN_DIVIDE &&
        function != LAM_FN_MUL_NO_NAN)
        return given_up;

    const lam_polynomial a = terms_of(r, lam_entry_of(e, node->inputs[0]));
    if (!a.terms || function == LAM_FN_NEGATIVE) return scale(a, -1);
    const lam_entry other = lam_entry_of(e, node->inputs[1]);
    switch (function) {
    case LAM_FN_ADD: return add(r, a, terms_of(r, other));
    case LAM_FN_SUBTRACT: return add(r, a, scale(terms_of(r, other), -1));
    case LAM_FN_DIVIDE: return multiply(r, a, of_reciprocal(r, other));
    default: return multiply(r, a, terms_of(r, other));
    }
}

/* Only zeros are ever covered by a later piece. */
static lam_polynomial of_assembly(lam_reader *r, lam_entry e, const lam_node *node)
{
    lam_polynomial whole = no_terms(r, 0);
    for (size_t i = 0; i < node->n_inputs && whole.terms; i++) {
        const lam_entry piece = lam_piece_of(r, e, node, i);
        if (piece.value != LAM_NO_VALUE && piece.first >= piece.end) continue;
        lam_polynomial p = terms_of(r, piece);
        if (piece.end - piece.first < e.end - e.first)
            p = only_where(r, lam_weight_in_range(r, piece), true, p);
        whole = add(r, whole, p);
    }
    return whole;
}

lam_polynomial lam_terms_of_product(lam_reader *r, lam_sum_entry *sum)
{
    lam_monomial summing = one;
    summing.alpha = sum->attrs.alpha.value;
    for (int i = 0; i < sum->n_summed; i++) {
        lam_index *index = &sum->indices[sum->summed[i]];
        if (index->label == LAM_K) continue;
        *index = (lam_index){lam_new_label(r, sum->extents[i]), 0, 1};
        if (index->label == LAM_NO_LABEL) return given_up;
        summing.summed |= 1U << index->label;
    }
    lam_polynomial p = only(r, &summing);
    for (int side = 0; side < 2 && p.terms && sum->inputs[side] != LAM_NO_VALUE; side++)
        p = multiply(r, p, terms_of(r, lam_factor_of(r, sum, side)));
    return p;
}

static lam_polynomial of_sum(lam_reader *r, lam_sum_entry *sum)
{
    for (int i = 0; i < sum->n_summed; i++) sum->indices[sum->summed[i]].start = 0;
    const lam_polynomial p = lam_terms_of_product(r, sum);
    if (!p.terms || sum->inputs[2] == LAM_NO_VALUE) return p;
    const lam_polynomial addend = terms_of(r, lam_entry_of(sum->whole, sum->inputs[2]));
    return add(r, p, scale(addend, sum->attrs.beta.value));
}

static lam_polynomial conjugate(lam_reader *r, lam_polynomial p)
{
    for (lam_monomial *term = p.terms; term && term < p.terms + p.count; term++) {
        if (term->is_imaginary) term->alpha = -term->alpha;
        for (int i = 0; i < term->n_vectors; i++) term->vectors[i].is_conjugate ^= true;
        for (int i = 0; i < term->n_factors; i++)
            term->factors[i].value = lam_node_conj(r->g, term->factors[i].value);
    }
    return p;
}

static lam_polynomial of_formula(lam_reader *r, lam_entry e, const lam_node *node)
{
    const lam_polynomial a = terms_of(r, lam_entry_of(e, node->inputs[1]));
    if (node->n_inputs == 2) return conjugate(r, a);
    return a.terms ? multiply(r, a, terms_of(r, lam_entry_of(e, node->inputs[2]))) : a;
}

static lam_polynomial times_i(lam_reader *r, lam_polynomial p)
{
    return multiply(r, p, only(r, &(lam_monomial){1, LAM_NO_VALUE, .is_imaginary = true}));
}

/* (z + conj z) / 2, or i (conj z - z) / 2. */
static lam_polynomial of_plane(lam_reader *r, lam_entry z, bool is_imaginary)
{
    const lam_polynomial p = scale(terms_of(r, z), 0.5);
    const lam_polynomial mirror = conjugate(r, multiply(r, p, only(r, &one)));
    return is_imaginary ? times_i(r, add(r, mirror, scale(p, -1))) : add(r, p, mirror);
}

static lam_polynomial of_planes(lam_reader *r, lam_entry e, const lam_node *node)
{
    const lam_entry first = lam_entry_of(e, node->inputs[0]);
    if (node->op != &lam_complex_primitive)
        return of_plane(r, first, node->op == &lam_imag_primitive);
    const lam_polynomial re = terms_of(r, first);
    return re.terms ? add(r, re, times_i(r, terms_of(r, lam_entry_of(e, node->inputs[1])))) : re;
}

/* A complex weight is two terms. */
static lam_polynomial as_weights(lam_reader *r, lam_entry e)
{
    if (!lam_has_planes(r->g, e.value)) return of_weight(r, lam_weight_of(r, e));
    const lam_value re = lam_weight_of_plane(r, e, false);
    const lam_value im = re == LAM_NO_VALUE ? re : lam_weight_of_plane(r, e, true);
    if (im == LAM_NO_VALUE) return given_up;
    return add(r, of_weight(r, re), only(r, &(lam_monomial){1, im, .is_imaginary = true}));
}

/* The inverse of a whole set of vectors is its adjoint. Of complex vectors, only eigh's are read.
 */
static lam_polynomial of_vectors(lam_reader *r, lam_entry e)
{
    const lam_node *inverse = lam_made_by(r->g, e.value, &lam_op_inv);
    const lam_value x = inverse ? inverse->inputs[0] : e.value;
    const lam_node *node = lam_decomposition_of(r->g, x);
    if (!node || x - node->output < LAM_LEFT_COLUMNS) return given_up;
    if (lam_has_planes(r->g, x) && !node->op->gives_eigenvectors) return given_up;
    const bool is_right = x - node->output == LAM_RIGHT_ROWS, is_in_rows = is_right != !!inverse;
    const int last = lam_value_type(r->g, x)->rank - 1;
    const lam_index row = e.at[last - !is_in_rows];
    if (row.label == LAM_K || !lam_is_kth(r, node, e, e.at[last - is_in_rows])) return given_up;
    r->decomposition = node;
    return only(r,
                &(lam_monomial){1, LAM_NO_VALUE, .n_vectors = 1,
                                .vectors = {{is_right, inverse && lam_has_planes(r->g, x), row}}});
}

static lam_polynomial read_terms(lam_reader *r, lam_entry e)
{
    const lam_node *map = lam_made_by(r->g, e.value, &lam_map_primitive);
    const lam_node *assembly = lam_made_by(r->g, e.value, &lam_assemble_primitive);
    if (map) return of_map(r, e, map);
    if (assembly) return of_assembly(r, e, assembly);
    const lam_node *formula = lam_made_by(r->g, e.value, &lam_complex_formula);
    if (formula) return of_formula(r, e, formula);
    const lam_rules *const between_planes[] = {&lam_real_primitive, &lam_imag_primitive,
                                               &lam_complex_primitive};
    for (size_t i = 0; i < LAM_COUNT(between_planes); i++) {
        const lam_node *node = lam_made_by(r->g, e.value, between_planes[i]);
        if (node) return of_planes(r, e, node);
    }
    lam_sum_entry *sum = lam_depends_on_k(r, e) ? lam_sum_entry_of(r, e) : NULL;
    return sum ? of_sum(r, sum) : of_vectors(r, e);
}

static lam_polynomial terms_of(lam_reader *r, lam_entry e)
{
    e = lam_resolve_entry(r, e);
    if (e.value == LAM_NO_VALUE) return given_up;
    if (lam_depends_on_k(r, e)) {
        const lam_polynomial weight = as_weights(r, e);
        return weight.terms ? weight : read_terms(r, e);
    }
    /* A piece that is one vector wide has no axis for k. */
    const lam_polynomial p =
        e.end - e.first == 1 && r->g->values[e.value].varies ? read_terms(r, e) : given_up;
    return p.count == 1 && p.terms->n_vectors ? p : of_factor(r, e);
}
