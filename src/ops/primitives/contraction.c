/* The contraction primitive: a product of two tensors, or a sum of one. */
#include <string.h>

#include "graph/equality.h"
#include "ops/algebra.h"
#include "ops/gradients/cotangents.h"
#include "ops/gradients/tangents.h"

lam_term lam_plain_term(int rank)
{
    lam_term term = {0};
    for (; term.rank < rank; term.rank++) term.label[term.rank] = term.rank;
    return term;
}

static lam_status infer(lam_graph *g, const lam_node *node, lam_type *results)
{
    const lam_contract_attrs *attrs = node->attrs;
    results[0] = attrs->result;
    const lam_scalar factors[] = {attrs->alpha, attrs->beta};
    for (int i = 0; i < 2 && lam_is_exact(attrs->result.dtype); i++)
        if (!lam_is_whole(factors[i].value))
            return lam_fail(g->arena->ctx, LAM_ERR_DTYPE,
                            "the result is %s, so %s must be a whole number, not %g",
                            lam_dtype_name(attrs->result.dtype), i ? "beta" : "alpha",
                            factors[i].value);
    return LAM_OK;
}

static bool runs_over(const lam_term *term, const lam_type *type, int32_t label)
{
    const int axis = lam_term_find(term, label);
    return axis >= 0 && type->shape[axis] != 1;
}

/* The cotangent times the other factor gives the labels that those two have. The factor's other
 * labels were only summed, so they are broadcast; and where it repeats one, only that diagonal was
 * read. LAM_NO_VALUE for `other` stands for ones. */
static lam_value factor_gradient(lam_graph *g, const lam_node *node, int side, lam_value cotangent,
                                 lam_value other)
{
    const lam_contract_attrs *attrs = node->attrs;
    const lam_term *term = side ? &attrs->b : &attrs->a, *others = side ? &attrs->a : &attrs->b;
    const lam_type *type = lam_value_type(g, node->inputs[side]);

    lam_contract_attrs back = {
        .result.dtype = attrs->result.dtype, .alpha = attrs->alpha, .a = attrs->out, .b = *others};
    lam_term distinct = {0};
    lam_view_attrs read = lam_whole_view(type);
    for (int axis = 0; axis < type->rank; axis++) {
        const int32_t label = term->label[axis];
        if (type->shape[axis] != 1 && lam_term_find(&distinct, label) < 0) {
            read.result.shape[distinct.rank] = type->shape[axis];
            distinct.label[distinct.rank++] = label;
            if (runs_over(&attrs->out, &attrs->result, label) ||
                (other != LAM_NO_VALUE && runs_over(others, lam_value_type(g, other), label))) {
                back.result.shape[back.result.rank++] = type->shape[axis];
                back.out.label[back.out.rank++] = label;
            }
        }
        read.axis_of[axis] = lam_term_find(&distinct, label);
    }
    read.result.rank = distinct.rank;

    if (node->inputs[1] == LAM_NO_VALUE) {
        cotangent = scaled(g, attrs->alpha.value, cotangent);
        back.out = attrs->out;
    } else {
        cotangent = lam_node_contract(g, cotangent, other, LAM_NO_VALUE, &back);
    }
    lam_value spread = lam_node_relabel(g, cotangent, &back.out, &distinct, &read.result);
    return lam_node_embed(g, spread, type, &read);
}

bool lam_repeats_a_label(const lam_term *term)
{
    for (int axis = 0; axis < term->rank; axis++)
        if (lam_term_find(term, term->label[axis]) != axis) return true;
    return false;
}

bool lam_sums_squares(const lam_graph *g, const lam_node *node)
{
    const lam_contract_attrs *attrs = node->attrs;
    return !lam_is_complex(attrs->result.dtype) && !lam_repeats_a_label(&attrs->a) &&
           memcmp(&attrs->a, &attrs->b, sizeof attrs->a) == 0 &&
           lam_are_equal(g, node->inputs[0], node->inputs[1]);
}

static lam_support factor_support(const lam_backward *b, const lam_term *term)
{
    const lam_contract_attrs *attrs = b->node->attrs;
    const bool is_sum = b->node->inputs[1] == LAM_NO_VALUE;
    if (!b->supports[0].is_selected && !is_sum) return lam_everywhere;
    return lam_support_relabelled(b->g, b->supports[0], &attrs->out, term);
}

/* Whether the result is used or left out by whole problems that share the other factor: its mask
 * varies along some axes that the other factor lacks, and along none that this one lacks. */
static bool selects_among_sharers(const lam_backward *b, int side)
{
    const lam_contract_attrs *attrs = b->node->attrs;
    const lam_term *terms[] = {&attrs->a, &attrs->b};
    const lam_value *x = b->node->inputs;
    if (x[1] == LAM_NO_VALUE || !b->supports[0].is_selected || !lam_is_partial(b->supports[0]))
        return false;
    const lam_type *mask = lam_value_type(b->g, b->supports[0].mask);
    bool shares = false;
    for (int axis = 0; axis < mask->rank; axis++) {
        const int32_t label = attrs->out.label[axis];
        if (mask->shape[axis] == 1) continue;
        if (!runs_over(terms[side], lam_value_type(b->g, x[side]), label)) return false;
        shares |= !runs_over(terms[!side], lam_value_type(b->g, x[!side]), label);
    }
    return shares;
}

static void give_factor(lam_backward *b, int side)
{
    lam_graph *g = b->g;
    const lam_contract_attrs *attrs = b->node->attrs;
    const lam_term *own = side ? &attrs->b : &attrs->a, *others = side ? &attrs->a : &attrs->b;
    lam_value other = b->node->inputs[1 - side], gradient = b->cotangents[0];
    /* An entry that meets only what is left out may be NaN. To clear it in a shared factor would
     * take a sum over the batch, so each problem clears its own gradient instead. */
    const bool clears_gradient = selects_among_sharers(b, side);
    if (other != LAM_NO_VALUE && !clears_gradient && !lam_is_exact(lam_value_type(g, other)->dtype))
        other = lam_confined(
            g, lam_support_summed_to(g, factor_support(b, others), lam_value_type(g, other)),
            other);
    if (lam_precedes_root(&b->activity, b->node) && lam_sums_squares(g, b->node) &&
        !b->activity.has_jump) {
        /* As in x * x, a slope of 0 outweighs the root's infinite one. */
        g->origin.is_jump = true;
        gradient = lam_node_relabel(g, gradient, &attrs->out, own, lam_value_type(g, other));
        gradient = mul_no_nan(g, scaled(g, attrs->alpha.value, gradient), other);
    } else {
        gradient = factor_gradient(g, b->node, side, gradient, other);
    }
    const lam_support support = factor_support(b, own);
    lam_give_within(b, side, clears_gradient ? lam_confined(g, support, gradient) : gradient,
                    support);
}

static void gradient(lam_backward *b)
{
    const lam_contract_attrs *attrs = b->node->attrs;
    if (lam_wants(b, 2))
        lam_give_within(b, 2, scaled(b->g, attrs->beta.value, b->cotangents[0]), b->supports[0]);
    for (int side = 0; side < 2; side++)
        if (lam_wants(b, side)) give_factor(b, side);
}

static void tangent(lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_contract_attrs *attrs = f->node->attrs;
    const lam_value *x = f->node->inputs, a = lam_tangent(f, 0), b = lam_tangent(f, 1);
    if (a != LAM_NO_VALUE)
        lam_add_tangent(f, 0, lam_node_contract(g, a, x[1], LAM_NO_VALUE, attrs));
    if (b != LAM_NO_VALUE)
        lam_add_tangent(f, 0, lam_node_contract(g, x[0], b, LAM_NO_VALUE, attrs));
    lam_add_tangent(f, 0, scaled(g, attrs->beta.value, lam_tangent(f, 2)));
}

/* A term's rank is that of its value. */
static const lam_field fields[] = {
    {LAM_FIELD("result", lam_contract_attrs, result)},
    {LAM_FIELD("alpha", lam_contract_attrs, alpha)},
    {LAM_FIELD("beta", lam_contract_attrs, beta)},
    {LAM_BY_AXIS("a", lam_contract_attrs, a.label[0], LAM_AXES_OF_FIRST_INPUT)},
    {LAM_BY_AXIS("b", lam_contract_attrs, b.label[0], LAM_AXES_OF_SECOND_INPUT)},
    {LAM_BY_AXIS("out", lam_contract_attrs, out.label[0], LAM_AXES_OF_RESULT)},
    {LAM_FIELD("conjugate_a", lam_contract_attrs, conjugate_a)},
    {LAM_IMPLIED(lam_contract_attrs, a.rank)},
    {LAM_IMPLIED(lam_contract_attrs, b.rank)},
    {LAM_IMPLIED(lam_contract_attrs, out.rank)},
};

const lam_rules lam_contract_primitive = {
    .about = {.name = "contract", .n_outputs = 1},
    .batch = lam_batch_contract,
    .infer = infer,
    .gradient = gradient,
    .tangent = tangent,
    .print = lam_print_contract,
    LAM_SCHEMA(lam_contract_attrs, fields),
};

/* Numbers the labels in the order that they first appear. */
static lam_term renumber(const lam_term *term, int32_t *seen, int *n_seen)
{
    lam_term tidy = {.rank = term->rank};
    for (int axis = 0; axis < term->rank; axis++) {
        int number = 0;
        while (number < *n_seen && seen[number] != term->label[axis]) number++;
        if (number == *n_seen) seen[(*n_seen)++] = term->label[axis];
        tidy.label[axis] = number;
    }
    return tidy;
}

lam_value lam_node_contract(lam_graph *g, lam_value a, lam_value b, lam_value c,
                            const lam_contract_attrs *attrs)
{
    int32_t seen[LAM_CONTRACT_LABELS];
    int n_seen = 0;
    lam_contract_attrs tidy = {.result = lam_tidy_type(&attrs->result, attrs->result.dtype),
                               .alpha = attrs->alpha,
                               .conjugate_a = attrs->conjugate_a};
    tidy.out = renumber(&attrs->out, seen, &n_seen);
    tidy.a = renumber(&attrs->a, seen, &n_seen);
    if (b != LAM_NO_VALUE) tidy.b = renumber(&attrs->b, seen, &n_seen);
    if (c != LAM_NO_VALUE) tidy.beta = attrs->beta;
    return lam_node_of(g, &lam_contract_primitive, (lam_value[]){a, b, c}, 3, &tidy);
}

lam_value lam_node_accumulate(lam_graph *g, lam_value x, lam_scalar beta, lam_value c)
{
    if (g->status != LAM_OK) return LAM_NO_VALUE;
    const lam_type *type = lam_value_type(g, x);
    lam_dtype dtype = lam_dtype_promote(type->dtype, lam_value_type(g, c)->dtype);
    if (lam_scalar_is(beta, 0)) return lam_node_convert(g, x, dtype);

    const lam_node *source = lam_made_by(g, x, &lam_contract_primitive);
    if (source && source->inputs[2] == LAM_NO_VALUE && dtype == type->dtype) {
        lam_contract_attrs folded = *(const lam_contract_attrs *)source->attrs;
        folded.beta = beta;
        return lam_node_contract(g, source->inputs[0], source->inputs[1], c, &folded);
    }

    lam_contract_attrs sum = {.result = *type, .alpha = {.value = 1}, .beta = beta};
    sum.result.dtype = dtype;
    sum.a = sum.out = lam_plain_term(type->rank);
    return lam_node_contract(g, x, LAM_NO_VALUE, c, &sum);
}

lam_value lam_node_sum_to(lam_graph *g, lam_value x, const lam_type *type)
{
    if (!lam_is_complex(type->dtype)) x = lam_node_real(g, x);
    const lam_type *from = lam_value_type(g, x);
    lam_contract_attrs sum = {.result = *type, .alpha = {.value = 1}, .out.rank = type->rank};
    sum.a = lam_plain_term(from->rank);
    for (int axis = 0; axis < type->rank; axis++)
        sum.out.label[axis] = type->shape[axis] == 1 ? -1 - axis : axis + from->rank - type->rank;
    if (lam_type_elements(from) == lam_type_elements(type))
        return lam_node_convert(g, lam_node_relabel(g, x, &sum.a, &sum.out, type), type->dtype);
    return lam_node_contract(g, x, LAM_NO_VALUE, LAM_NO_VALUE, &sum);
}
