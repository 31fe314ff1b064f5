/* Where only a diagonal or a slice of a product is read, only that is computed. Each entry is the
 * same sum of the same terms. */
#include "ops/primitives.h"
#include "ops/table.h"
#include "passes/passes.h"

/* In the narrow product, a kept label is an axis of the view. The others follow those. */
enum { FIRST_SUMMED = LAM_MAX_RANK, FIRST_SPARE = FIRST_SUMMED + LAM_CONTRACT_LABELS };

typedef struct narrowing {
    const lam_contract_attrs *whole;
    const lam_view_attrs *view;
    int64_t labels[2 * LAM_MAX_RANK]; /* of one factor, and then of the other */
    size_t n_labels;
    bool is_given[LAM_MAX_RANK]; /* by axis of the view: a factor runs along it */
} narrowing;

/* The part of a factor that the view's entries need. */
static lam_value narrow_factor(lam_graph *g, narrowing *n, lam_value x, const lam_term *term)
{
    lam_view_attrs part = lam_whole_view(lam_value_type(g, x));
    for (int axis = 0; axis < term->rank; axis++, n->n_labels++) {
        const int at = lam_term_find(&n->whole->out, term->label[axis]);
        int64_t *extent = &part.result.shape[axis], label = FIRST_SUMMED + term->label[axis];
        if (*extent > 1 && at >= 0 && n->whole->result.shape[at] > 1) {
            label = n->view->axis_of[at];
            *extent = label < 0 ? 1 : n->view->result.shape[label];
            part.start[axis] = n->view->start[at];
            part.step[axis] = label < 0 ? 1 : n->view->step[at];
            if (*extent > 1) n->is_given[label] = true;
        }
        n->labels[n->n_labels] = *extent > 1 ? label : FIRST_SPARE + (int64_t)n->n_labels;
    }
    return lam_node_view(g, x, &part);
}

/* A view of most of a product saves little, and may part it from the work on its batch. */
static bool is_narrow(const lam_view_attrs *view, const lam_type *whole)
{
    const int64_t elements = lam_type_elements(&view->result);
    return elements > 0 && elements <= lam_type_elements(whole) / 2;
}

static bool narrow_product(const lam_copier *r, const lam_node *node, lam_value *results)
{
    lam_graph *g = r->g;
    if (node->op != &lam_view_primitive) return false;
    const lam_node *found = lam_open_product(g, node->inputs[0]);
    if (!found || found->inputs[1] == LAM_NO_VALUE || !is_narrow(node->attrs, found->attrs))
        return false;
    const lam_node product = *found;
    narrowing n = {.whole = product.attrs, .view = node->attrs};
    g->origin = product.origin;
    lam_value factors[2];
    factors[0] = narrow_factor(g, &n, product.inputs[0], &n.whole->a);
    factors[1] = narrow_factor(g, &n, product.inputs[1], &n.whole->b);

    int64_t kept[LAM_MAX_RANK];
    lam_term given = {0};
    for (int axis = 0; axis < n.view->result.rank; axis++)
        if (n.is_given[axis]) kept[given.rank] = given.label[given.rank] = axis, given.rank++;
    const lam_attr attrs[] = {
        {.scalar = n.whole->alpha}, {.list = {n.labels, n.n_labels}}, {.list = {kept, given.rank}}};
    const lam_value part = lam_node_of(g, &lam_op_einsum_labels, factors, 2, attrs);
    const lam_term all = lam_plain_term(n.view->result.rank);
    results[0] = lam_node_relabel(g, part, &given, &all, &n.view->result);
    return true;
}

void lam_narrow_viewed_products(lam_graph *g)
{
    lam_rewrite(g, narrow_product, NULL);
}
