/* Weak values are numbers such as a literal 0.5, which take the dtype of the operands beside them.
 * Only recordings have them. There, each such conversion becomes an `adapt` node. */
#include "ops/weak.h"
#include "graph/relation.h"
#include "ops/algebra.h"

/* Signed and unsigned integers count as one kind. */
static int kind_of(lam_dtype dtype)
{
    const lam_kind kind = lam_facts(dtype)->kind;
    return kind == LAM_KIND_UNSIGNED ? LAM_KIND_SIGNED : (int)kind;
}

/* Its first input is weak, and the others are what that meets. Among integers, only a scalar gives
 * up its range. */
static void relate_adapt(lam_relation *r)
{
    const lam_dtype weak = r->in->dtype, met = lam_promote_inputs(r, 1);
    lam_relate_shapes(r, r->in, r->out);
    lam_dtype dtype = kind_of(met) >= kind_of(weak) ? met : weak;
    if (lam_is_complex(weak) && (met == LAM_FLOAT32 || lam_is_half(met))) dtype = LAM_COMPLEX64;
    if (r->in->rank != 0 && weak && met && kind_of(weak) == LAM_KIND_SIGNED &&
        kind_of(met) == LAM_KIND_SIGNED)
        dtype = r->in->rank == LAM_UNKNOWN ? LAM_NO_DTYPE : lam_dtype_promote(weak, met);
    lam_relate_promotion(r, 1, weak && met ? dtype : LAM_NO_DTYPE);
}

static lam_site site_of_first(const lam_graph *g, const lam_node *node, int32_t result)
{
    (void)result;
    return g->values[node->inputs[0]].site;
}

static bool is_known_to_fit(const lam_graph *g, lam_value x, lam_dtype dtype)
{
    const bool is_signed = lam_facts(dtype)->kind == LAM_KIND_SIGNED;
    const double end = ldexp(1, 8 * lam_facts(dtype)->size - is_signed);
    double value;
    return lam_dtype_promote(lam_value_type(g, x)->dtype, dtype) == dtype ||
           (lam_is_number(g, x, &value) && value >= (is_signed ? -end : 0) && value < end);
}

lam_value lam_node_narrow(lam_graph *g, lam_value x, lam_dtype dtype)
{
    const lam_value narrowed = lam_node_convert(g, x, dtype);
    const lam_origin origin = g->origin;
    if (kind_of(dtype) != LAM_KIND_SIGNED || !(origin.checks || g->has_integer_arguments) ||
        is_known_to_fit(g, x, dtype))
        return narrowed;
    /* A wrapped integer cannot be NaN, so an argument is checked even where nothing else is. */
    g->origin.checks = true;
    lam_node_check(g, combine(g, LAM_FN_NOT_EQUAL, x, narrowed), LAM_INTEGER_OVERFLOW);
    g->origin = origin;
    return narrowed;
}

static void expand_adapt(lam_graph *g, const lam_node *node, lam_value *results)
{
    results[0] = lam_node_narrow(g, node->inputs[0], node->types->dtype);
}

static bool is_unsized_integer(const lam_value_info *x)
{
    return x->is_weak && !x->is_sized && kind_of(x->type->dtype) == LAM_KIND_SIGNED;
}

/* When a body is recorded again for other inputs, other values may be weak. */
static bool is_outdated(const lam_graph *g, const lam_node *adapt)
{
    const lam_value_info *x = &g->values[adapt->inputs[0]];
    for (size_t i = 1; i < adapt->n_inputs; i++) {
        const lam_value_info *met = &g->values[adapt->inputs[i]];
        if (met->is_weak && !(met->is_sized && is_unsized_integer(x))) return true;
    }
    return !x->is_weak || x->is_sized;
}

/* What meets only sized integers becomes one. */
static void record_adapt(lam_graph *g, const lam_node *node, lam_value *results)
{
    if (is_outdated(g, node)) {
        results[0] = node->inputs[0];
        return;
    }
    lam_graph_add(g, node, results);
    if (g->status != LAM_OK) return;
    bool is_sized = true;
    for (size_t i = 1; i < node->n_inputs; i++) is_sized &= g->values[node->inputs[i]].is_sized;
    g->values[results[0]].is_weak = g->values[results[0]].is_sized = is_sized;
}

const lam_rules lam_op_adapt = {
    .about = {.name = "adapt", .n_outputs = 1},
    .relate = relate_adapt,
    .record = record_adapt,
    .expand = expand_adapt,
    .site = site_of_first,
    .inputs_apart = true,
};

/* An argument may not fit the integers that it meets, so it is narrowed to them only where the
 * result has their dtype. */
static bool keeps_its_range(const lam_graph *g, const lam_node *node, lam_value weak, int strongest)
{
    if (strongest == LAM_KIND_SIGNED && (g->values[weak].is_sized || node->op->sizes_integers))
        return true;
    return node->op->keeps_weak_range && strongest < LAM_KIND_FLOAT &&
           !lam_made_by(g, weak, &lam_constant_primitive);
}

/* Where no array of numbers is met, a sized integer stands for one. Changes `inputs`. */
static void adapt_to_sized(lam_graph *g, const lam_node *node, lam_value *inputs,
                           lam_value *meeting)
{
    lam_node adapt = {.op = &lam_op_adapt, .inputs = meeting, .n_inputs = 1};
    bool is_narrow = false;
    for (size_t i = 0; i < node->n_inputs; i++) {
        if (!g->values[inputs[i]].is_sized) continue;
        meeting[adapt.n_inputs++] = inputs[i];
        is_narrow |= lam_value_type(g, inputs[i])->dtype != LAM_INT64;
    }
    for (size_t i = 0; i < node->n_inputs && is_narrow && g->status == LAM_OK; i++)
        if (is_unsized_integer(&g->values[meeting[0] = inputs[i]]) &&
            !keeps_its_range(g, node, inputs[i], LAM_KIND_SIGNED))
            record_adapt(g, &adapt, &inputs[i]);
}

void lam_record(lam_graph *g, const lam_node *node, lam_value *results)
{
    if (node->op->record && g->status == LAM_OK) {
        node->op->record(g, node, results);
        return;
    }

    /* A weak input, and then all the strong ones. */
    lam_value *meeting = lam_graph_take_values(g, node->n_inputs + 1);
    lam_value *inputs = lam_graph_take_values(g, node->n_inputs);
    size_t count = 1;
    int strongest = LAM_KIND_BOOL;
    for (size_t i = 0; i < node->n_inputs && g->status == LAM_OK; i++) {
        const lam_value_info *input = &g->values[inputs[i] = node->inputs[i]];
        if (input->is_weak) continue;
        meeting[count++] = inputs[i];
        strongest = (int)lam_max(strongest, input->type->dtype ? kind_of(input->type->dtype)
                                                               : LAM_KIND_COMPLEX);
    }

    /* The result stays weak if the other inputs are bool, which only choose among weak numbers.
     * Beside an integer or a float, it does not. An integer that they choose is sized. */
    bool stays_weak = false, is_sized = count > 1 || node->op->sizes_integers;
    for (size_t i = 0; i < node->n_inputs && !node->op->inputs_apart && g->status == LAM_OK; i++) {
        if (!g->values[inputs[i]].is_weak) continue;
        is_sized |= g->values[inputs[i]].is_sized;
        const int kind = kind_of(lam_value_type(g, meeting[0] = inputs[i])->dtype);
        if (count == 1 || (strongest == LAM_KIND_BOOL && kind > LAM_KIND_BOOL))
            stays_weak = true;
        else if (!keeps_its_range(g, node, inputs[i], strongest))
            inputs[i] = lam_node_of(g, &lam_op_adapt, meeting, count, NULL);
    }

    if (stays_weak && g->status == LAM_OK) adapt_to_sized(g, node, inputs, meeting);

    lam_node adapted = *node;
    adapted.inputs = inputs;
    lam_graph_add(g, &adapted, results);
    if (!stays_weak || g->status != LAM_OK) return;
    lam_value_info *result = &g->values[results[0]];
    result->is_weak = result->type->dtype != LAM_BOOL;
    result->is_sized = is_sized && kind_of(result->type->dtype) == LAM_KIND_SIGNED;
}
