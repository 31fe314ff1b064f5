/* A product that is only summed need not be made whole. Its trace takes the diagonal alone. In a
 * gradient, whose order nobody wrote, the sum joins the product, and so may be taken of one factor
 * first. */
#include "ops/primitives.h"
#include "ops/table.h"
#include "passes/passes.h"

/* A product under the labels of its sum. Those that the sum lacks follow LAM_CONTRACT_LABELS. */
typedef struct relabelled {
    int64_t labels[2 * LAM_MAX_RANK]; /* of one factor, and then of the other */
    size_t n_labels;
    bool is_given[LAM_CONTRACT_LABELS]; /* by the sum's label: a factor runs along it */
} relabelled;

static relabelled relabel(const lam_graph *g, const lam_node *product, const lam_term *summed)
{
    const lam_contract_attrs *attrs = product->attrs;
    relabelled made = {0};
    for (int side = 0; side < 2; side++) {
        const lam_term *term = side ? &attrs->b : &attrs->a;
        for (int axis = 0; axis < term->rank; axis++, made.n_labels++) {
            const int at = lam_term_find(&attrs->out, term->label[axis]);
            int64_t *label = &made.labels[made.n_labels];
            if (lam_value_type(g, product->inputs[side])->shape[axis] == 1)
                *label = 2 * LAM_CONTRACT_LABELS + (int64_t)made.n_labels;
            else if (at < 0 || attrs->result.shape[at] == 1)
                *label = LAM_CONTRACT_LABELS + term->label[axis];
            else
                *label = summed->label[at];
            if (*label < LAM_CONTRACT_LABELS) made.is_given[*label] = true;
        }
    }
    return made;
}

/* Makes no step if there is nothing left to add up or to scale. */
static lam_value finish_sum(lam_graph *g, lam_value x, lam_value addend,
                            const lam_contract_attrs *sum)
{
    bool is_done = lam_scalar_is(sum->alpha, 1) && addend == LAM_NO_VALUE;
    for (int axis = 0; axis < sum->a.rank; axis++)
        is_done &= lam_term_find(&sum->out, sum->a.label[axis]) >= 0;
    return is_done ? lam_node_relabel(g, x, &sum->a, &sum->out, &sum->result)
                   : lam_node_contract(g, x, LAM_NO_VALUE, addend, sum);
}

static bool narrow_product(const lam_copier *r, const lam_node *node, lam_value *results)
{
    lam_graph *g = r->g;
    if (!lam_is_plain_contraction(g, node) || node->inputs[1] != LAM_NO_VALUE) return false;
    const lam_node *product = lam_open_product(g, node->inputs[0]);
    if (!product || product->inputs[1] == LAM_NO_VALUE) return false;
    const lam_contract_attrs *sum = node->attrs, *whole = product->attrs;
    const relabelled factors = relabel(g, product, &sum->a);
    const bool may_join = node->origin.is_gradient && product->origin.is_gradient;

    lam_contract_attrs rest = *sum;
    bool narrows = false;
    rest.a.rank = 0;
    for (int axis = 0; axis < sum->a.rank; axis++) {
        const int32_t label = sum->a.label[axis];
        if (whole->result.shape[axis] == 1) continue;
        if (!factors.is_given[label]) return false; /* einsum cannot broadcast its result */
        if (lam_term_find(&rest.a, label) >= 0 || (may_join && lam_term_find(&sum->out, label) < 0))
            narrows = true;
        else
            rest.a.label[rest.a.rank++] = label;
    }
    if (!narrows) return false;

    int64_t kept[LAM_MAX_RANK];
    for (int axis = 0; axis < rest.a.rank; axis++) kept[axis] = rest.a.label[axis];
    const lam_attr attrs[] = {{.scalar = whole->alpha},
                              {.list = {factors.labels, factors.n_labels}},
                              {.list = {kept, rest.a.rank}}};
    g->origin = product->origin;
    const lam_value part = lam_node_of(g, &lam_op_einsum_labels, product->inputs, 2, attrs);
    g->origin = node->origin;
    results[0] = finish_sum(g, part, node->inputs[2], &rest);
    return true;
}

void lam_narrow_summed_products(lam_graph *g)
{
    lam_rewrite(g, narrow_product, NULL);
}
