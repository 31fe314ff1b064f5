/* How the primitives' attributes read in a printed graph. */
#include <inttypes.h>

#include "graph/print.h"
#include "kernel_ir/region.h"
#include "ops/primitives.h"
#include "ops/primitives/matrix_nodes.h"
#include "ops/table.h"

/* An axis as a letter, or as "{30}" past the alphabet. */
static void print_label(lam_printer *p, int label)
{
    if (label <= 'z' - 'a')
        lam_print_more(p, "%c", 'a' + label);
    else
        lam_print_more(p, "{%d}", label);
}

/* The index along each axis of `whole`, where a, b and so on run along the view's own axes. So
 * "(b, a)" transposes, "(a, a)" is a diagonal, and "(3, 1+2a)" takes the odd entries of row 3. */
static void print_indices(lam_printer *p, const lam_view_attrs *view, const lam_type *whole)
{
    lam_print_attr(p, "(");
    for (int axis = 0; axis < whole->rank; axis++) {
        const int64_t start = view->start[axis], step = view->step[axis];
        const bool runs = view->axis_of[axis] >= 0;
        if (axis) lam_print_more(p, ", ");
        if (start || !runs) lam_print_more(p, "%" PRId64 "%s", start, runs && step >= 0 ? "+" : "");
        if (runs && step != 1) lam_print_more(p, "%" PRId64, step);
        if (runs) print_label(p, view->axis_of[axis]);
    }
    lam_print_more(p, ")");
}

void lam_print_view(lam_printer *p, const lam_graph *g, const lam_node *node)
{
    print_indices(p, node->attrs, lam_value_type(g, node->inputs[0]));
}

void lam_print_assemble(lam_printer *p, const lam_graph *g, const lam_node *node)
{
    (void)g;
    const lam_assemble_attrs *attrs = node->attrs;
    for (size_t i = 0; i < node->n_inputs; i++) print_indices(p, &attrs->views[i], &attrs->result);
}

void lam_print_constant(lam_printer *p, const lam_graph *g, const lam_node *node)
{
    double number;
    if (lam_is_number(g, node->output, &number)) lam_print_attr(p, "%g", number);
}

void lam_print_map(lam_printer *p, const lam_graph *g, const lam_node *node)
{
    (void)g;
    const lam_map_attrs *attrs = node->attrs;
    if (attrs->function == LAM_FN_NUMBER)
        lam_print_attr(p, "%g", attrs->number);
    else
        lam_print_attr(p, "%s", lam_functions[attrs->function].name);
}

static void print_term(lam_printer *p, const char *before, const lam_term *term)
{
    lam_print_more(p, "%s", before);
    for (int axis = 0; axis < term->rank; axis++) print_label(p, term->label[axis]);
}

void lam_print_contract(lam_printer *p, const lam_graph *g, const lam_node *node)
{
    (void)g;
    const lam_contract_attrs *attrs = node->attrs;
    lam_print_attr(p, "\"");
    print_term(p, "", &attrs->a);
    if (node->inputs[1] != LAM_NO_VALUE) print_term(p, ",", &attrs->b);
    print_term(p, "->", &attrs->out);
    lam_print_more(p, "\"");
    lam_print_scalar(p, "alpha", attrs->alpha, 1);
    if (node->inputs[2] != LAM_NO_VALUE) lam_print_scalar(p, "beta", attrs->beta, 1);
    if (attrs->conjugate_a) lam_print_attr(p, "conjugate_a");
}

static void print_options(lam_printer *p, unsigned options)
{
    static const struct {
        unsigned bit;
        const char *name;
    } names[] = {
        {LAM_DO_CHECK, "check"},
        {LAM_DO_UPPER, "upper"},
        {LAM_DO_UNIT_DIAGONAL, "unit_diagonal"},
        {LAM_DO_ADD, "add"},
        {LAM_DO_SYMMETRIC, "symmetric"},
        {LAM_DO_VECTORS, "vectors"},
        {LAM_DO_ORIENT_RIGHT, "orient_right"},
        {LAM_DO_LOGARITHM, "logarithm"},
        {LAM_DO_REORDER, "reorder"},
        {LAM_DO_DIAGONAL, "diagonal"},
        {LAM_DO_TRUST_FACTOR, "trust_factor"},
        {LAM_DO_UNDO, "undo"},
    };
    for (size_t i = 0; i < LAM_COUNT(names); i++) {
        if (options & names[i].bit) lam_print_attr(p, "%s", names[i].name);
        options &= ~names[i].bit;
    }
    if (options) lam_print_attr(p, "options=0x%x", options);
}

void lam_print_matrix(lam_printer *p, const lam_graph *g, const lam_node *node)
{
    (void)g;
    const lam_matrix_step *step = &((const lam_matrix_attrs *)node->attrs)->step;
    lam_print_attr(p, "%s", lam_facts_of(step->opcode)->name);
    print_options(p, step->options);
    if (step->detail) lam_print_attr(p, "detail=%d", step->detail);
    lam_print_scalar(p, "alpha", step->alpha, 1);
    lam_print_scalar(p, "beta", step->beta, 0);
}
