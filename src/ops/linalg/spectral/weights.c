/* Reading an entry as a scalar function of the k-th value. Short sums and loops are unrolled. */
#include "ops/array/complex_functions.h"
#include "ops/linalg/spectral/reader.h"
#include "ops/loop.h"
#include "ops/replay.h"
#include "ops/table.h"

enum { MOST_UNROLLED = 64 };

typedef struct lam_known_weight {
    lam_entry entry;
    lam_value weight;
    struct lam_known_weight *next;
} known_weight;

static lam_value leaf(lam_reader *r, lam_entry e)
{
    const int32_t count = r->body.n_inputs - 1;
    lam_entry *leaves = lam_graph_grow(&r->body, r->leaves, count, sizeof *leaves);
    if (!leaves) return LAM_NO_VALUE;
    r->leaves = leaves;
    leaves[count] = e;
    return lam_graph_add_input(&r->body, &r->scalar);
}

lam_value lam_weight_number(lam_reader *r, double number)
{
    const lam_value x = lam_node_fill(r->g, &r->scalar, number);
    return x == LAM_NO_VALUE ? x : leaf(r, (lam_entry){x, NULL, 0, r->extents[LAM_K]});
}

lam_value lam_weight_in_range(lam_reader *r, lam_entry e)
{
    return leaf(r, lam_entry_of(e, LAM_NO_VALUE));
}

lam_value lam_weight_map(lam_reader *r, lam_function function, const lam_value *args)
{
    for (int i = 0; i < lam_functions[function].arity; i++)
        if (args[i] == LAM_NO_VALUE) return LAM_NO_VALUE;
    return lam_node_map(&r->body, function, &r->scalar, args);
}

static lam_value both(lam_reader *r, lam_function function, lam_value a, lam_value b)
{
    return lam_weight_map(r, function, (lam_value[3]){a, b});
}

static lam_value scaled_weight(lam_reader *r, double factor, lam_value x)
{
    return factor == 1 ? x : both(r, LAM_FN_MULTIPLY, lam_weight_number(r, factor), x);
}

static lam_value of_map(lam_reader *r, lam_entry e, const lam_node *node)
{
    if (lam_is_mapped_with(r->g, e.value, LAM_FN_HAS_JUMPS)) return LAM_NO_VALUE;
    lam_value args[LAM_REGION_MAX_ARGS] = {0};
    for (size_t i = 0; i < node->n_inputs; i++)
        if ((args[i] = lam_weight_of(r, lam_entry_of(e, node->inputs[i]))) == LAM_NO_VALUE)
            return LAM_NO_VALUE;
    return lam_weight_map(r, ((const lam_map_attrs *)node->attrs)->function, args);
}

static lam_value of_sum(lam_reader *r, lam_sum_entry *sum)
{
    int64_t count = 1;
    for (int i = 0; i < sum->n_summed && count <= MOST_UNROLLED; i++) count *= sum->extents[i];
    if (count > MOST_UNROLLED) return LAM_NO_VALUE;

    lam_value total = LAM_NO_VALUE;
    for (int64_t turn = 0; turn < count; turn++) {
        int64_t rest = turn;
        for (int i = 0; i < sum->n_summed; rest /= sum->extents[i++])
            sum->indices[sum->summed[i]].start = rest % sum->extents[i];
        lam_value term = lam_weight_of(r, lam_factor_of(r, sum, 0));
        if (term != LAM_NO_VALUE && sum->inputs[1] != LAM_NO_VALUE)
            term = both(r, LAM_FN_MULTIPLY, term, lam_weight_of(r, lam_factor_of(r, sum, 1)));
        if (term == LAM_NO_VALUE) return term;
        total = turn ? both(r, LAM_FN_ADD, total, term) : term;
    }
    total = scaled_weight(r, sum->attrs.alpha.value, total);
    if (sum->inputs[2] == LAM_NO_VALUE) return total;
    const lam_value addend = lam_weight_of(r, lam_entry_of(sum->whole, sum->inputs[2]));
    return both(r, LAM_FN_ADD, total, scaled_weight(r, sum->attrs.beta.value, addend));
}

/* A later piece covers an earlier one. */
static lam_value of_assembly(lam_reader *r, lam_entry e, const lam_node *node)
{
    lam_value whole = LAM_NO_VALUE;
    for (size_t i = 0; i < node->n_inputs; i++) {
        const lam_entry piece = lam_piece_of(r, e, node, i);
        if (piece.value != LAM_NO_VALUE && piece.first >= piece.end) continue;
        const lam_value weight = lam_weight_of(r, piece);
        if (weight == LAM_NO_VALUE) return weight;
        if (whole == LAM_NO_VALUE || piece.end - piece.first == e.end - e.first)
            whole = weight;
        else
            whole = lam_weight_map(r, LAM_FN_WHERE,
                                   (lam_value[]){lam_weight_in_range(r, piece), weight, whole});
    }
    return whole;
}

/* Of a diagonal matrix, on its diagonal. */
static lam_value of_diagonal(lam_reader *r, lam_entry e, const lam_node *node)
{
    const int last = lam_value_type(r->g, e.value)->rank - 1;
    if (!lam_same_index(e.at[last], e.at[last - 1]) ||
        !lam_is_diagonal(r->g, e.value, last - 1, last))
        return LAM_NO_VALUE;
    const lam_value weight = lam_weight_of(r, lam_entry_of(e, node->inputs[0]));
    return node->op == &lam_op_makediag ? weight
                                        : both(r, LAM_FN_DIVIDE, lam_weight_number(r, 1), weight);
}

static lam_value of_loop(lam_reader *r, lam_entry e, const lam_node *node)
{
    const lam_scan_attrs *attrs = node->attrs;
    const int32_t carry = e.value - node->output;
    if (carry >= attrs->n_carried || attrs->kind != LAM_COUNTED || attrs->length > MOST_UNROLLED ||
        attrs->length * attrs->body->n_nodes > r->steps_left)
        return LAM_NO_VALUE;
    const lam_value *carries = lam_unroll(r->g, node);
    return carries ? lam_weight_of(r, lam_entry_of(e, carries[carry])) : LAM_NO_VALUE;
}

/* The complex functions that weights are made of most: a propagator's, and a resolvent's. Their own
 * formulas have branches, which would be taken for jumps. */
static lam_value of_holomorphic(lam_reader *r, lam_entry e, const lam_node *node, bool is_imaginary)
{
    const int64_t function = lam_attr_at(node, 0)->integer;
    if (function != LAM_FN_EXP && function != LAM_FN_DIVIDE) return LAM_NO_VALUE;
    lam_value x[2][2] = {{0}};
    for (size_t i = 0; i < 2 && 1 + i < node->n_inputs; i++) {
        const lam_value arg =
            lam_node_broadcast(r->g, node->inputs[1 + i], lam_value_type(r->g, e.value));
        for (int plane = 0; plane < 2; plane++)
            x[i][plane] = lam_weight_of_plane(r, lam_entry_of(e, arg), plane);
    }
    if (function == LAM_FN_EXP) {
        const lam_value size = lam_weight_map(r, LAM_FN_EXP, &x[0][0]);
        return both(r, LAM_FN_MULTIPLY, size,
                    lam_weight_map(r, is_imaginary ? LAM_FN_SIN : LAM_FN_COS, &x[0][1]));
    }
    const lam_value first = both(r, LAM_FN_MULTIPLY, x[0][is_imaginary], x[1][0]);
    const lam_value second = both(r, LAM_FN_MULTIPLY, x[0][!is_imaginary], x[1][1]);
    const lam_value top = both(r, is_imaginary ? LAM_FN_SUBTRACT : LAM_FN_ADD, first, second);
    const lam_value square = both(r, LAM_FN_MULTIPLY, x[1][0], x[1][0]);
    return both(r, LAM_FN_DIVIDE, top,
                both(r, LAM_FN_ADD, square, both(r, LAM_FN_MULTIPLY, x[1][1], x[1][1])));
}

lam_value lam_weight_of_plane(lam_reader *r, lam_entry e, bool is_imaginary)
{
    lam_graph *g = r->g;
    e = lam_resolve_entry(r, e);
    if (e.value == LAM_NO_VALUE) return LAM_NO_VALUE;
    const bool moves = lam_depends_on_k(r, e) && g->values[e.value].varies;
    const lam_node *function = lam_made_by(g, e.value, &lam_holomorphic_marker);
    if (moves && function) return of_holomorphic(r, e, function, is_imaginary);

    const lam_value plane = (is_imaginary ? lam_node_imag : lam_node_real)(g, e.value);
    const lam_node *taken =
        lam_made_by(g, plane, is_imaginary ? &lam_imag_primitive : &lam_real_primitive);
    return moves && taken && taken->inputs[0] == e.value ? LAM_NO_VALUE
                                                         : lam_weight_of(r, lam_entry_of(e, plane));
}

static lam_value read_weight(lam_reader *r, lam_entry e)
{
    const lam_graph *g = r->g;
    if (!lam_depends_on_k(r, e) || !g->values[e.value].varies) return leaf(r, e);
    if (g->values[e.value].node < 0) return LAM_NO_VALUE;
    const lam_node *node = &g->nodes[g->values[e.value].node];
    if (node == lam_decomposition_of(g, e.value)) {
        const int last = lam_value_type(g, e.value)->rank - 1;
        const bool is_value =
            e.value == node->output + LAM_VALUES && lam_is_kth(r, node, e, e.at[last]);
        return is_value ? r->body.inputs[0] : LAM_NO_VALUE;
    }
    if (node->op == &lam_map_primitive) return of_map(r, e, node);
    if (node->op == &lam_real_primitive || node->op == &lam_imag_primitive)
        return lam_weight_of_plane(r, lam_entry_of(e, node->inputs[0]),
                                   node->op == &lam_imag_primitive);
    if (node->op == &lam_assemble_primitive) return of_assembly(r, e, node);
    if (node->op == &lam_op_makediag || node->op == &lam_op_inv) return of_diagonal(r, e, node);
    if (node->op == &lam_loop_primitive) return of_loop(r, e, node);
    lam_sum_entry *sum = lam_sum_entry_of(r, e);
    if (sum) return of_sum(r, sum);
    return lam_weight_of(r, lam_entry_of(e, lam_kink_as_maps(r->g, e.value)));
}

lam_value lam_weight_of(lam_reader *r, lam_entry e)
{
    e = lam_resolve_entry(r, e);
    if (e.value == LAM_NO_VALUE || lam_has_planes(r->g, e.value)) return LAM_NO_VALUE;
    for (const known_weight *known = r->known; known; known = known->next)
        if (lam_same_entry(r, known->entry, e)) return known->weight;

    const lam_value weight = read_weight(r, e);
    known_weight *known = lam_graph_take(&r->body, 1, sizeof *known);
    if (!known) return LAM_NO_VALUE;
    *known = (known_weight){e, weight, r->known};
    r->known = known;
    return weight;
}
