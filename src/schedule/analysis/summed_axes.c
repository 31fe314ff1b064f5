/* A long axis that each problem sums over, as a regression does over its rows, belongs in the core.
 * In the batch it would end a region at each such sum. */
#include "ops/primitives/lines.h"
#include "schedule/analysis/analysis.h"
#include "schedule/analysis/axis_classes.h"

enum {
    IS_SUMMED = FIRST_MARK_OF_SUMS,      /* within each entry of a batch */
    IS_WORKED = FIRST_MARK_OF_SUMS << 1, /* by a map, which a region could join to that sum */
    IS_BARRED = FIRST_MARK_OF_SUMS << 2,
};

static bool is_candidate(const classes *c, lam_value x, int axis)
{
    const unsigned wanted = IS_SUMMED | IS_WORKED, unwanted = IS_BARRED | OF_LARGE;
    return (class_of(c, x, axis)->marks & (wanted | unwanted)) == wanted;
}

static bool is_long_batch(const classes *c, lam_value x, int axis)
{
    return extent_of(c, x, axis) > LAM_LONGEST_CORE_AXIS &&
           lam_kind_of_axis(c, x, axis) == LAM_BATCH_AXIS;
}

/* The first long axis of x that is not summed, which counts the problems; or -1. */
static int axis_of_problems(const classes *c, lam_value x, uint64_t summed)
{
    for (int axis = 0; axis < lam_value_type(c->g, x)->rank; axis++)
        if (is_long_batch(c, x, axis) && !(summed & lam_axis_bit(axis))) return axis;
    return -1;
}

/* The longer axis is the batch if it comes first or counts matrices. A sum over it is a total. */
static void mark_sums(const classes *c, lam_value x, uint64_t summed)
{
    const int problems = axis_of_problems(c, x, summed);
    for (int axis = 0; problems >= 0 && axis < lam_value_type(c->g, x)->rank; axis++) {
        const int64_t extent = extent_of(c, x, axis);
        if (!(summed & lam_axis_bit(axis)) || !is_long_batch(c, x, axis) ||
            extent > c->traits->longest_summed_axis ||
            ((axis < problems || class_of(c, x, axis)->marks & STACKS) &&
             extent >= extent_of(c, x, problems)))
            continue;
        class_of(c, x, axis)->marks |= IS_SUMMED;
        class_of(c, x, problems)->marks |= IS_BARRED;
    }
}

/* Whether each problem is just a row of one product with a large matrix that all share. */
static bool is_wide_and_flat(const classes *c, lam_value x, int problems, lam_value other)
{
    const lam_type *type = lam_value_type(c->g, other);
    for (int axis = 0; axis < type->rank; axis++)
        if (class_of(c, other, axis) == class_of(c, x, problems)) return false;
    int n_long = 0, n_short = 0;
    for (int axis = 0; axis < lam_value_type(c->g, x)->rank; axis++)
        if (extent_of(c, x, axis) > 1) ++*(is_long_batch(c, x, axis) ? &n_long : &n_short);
    return (n_short == 0 || n_long > 2) && lam_type_elements(type) > LAM_WIDEST_FLAT;
}

static void mark_factor(const classes *c, const lam_node *node, int side)
{
    const lam_contract_attrs *attrs = node->attrs;
    const lam_term *term = side ? &attrs->b : &attrs->a;
    const lam_value x = node->inputs[side], other = node->inputs[!side];
    uint64_t summed = 0;
    for (int axis = 0; axis < term->rank; axis++)
        if (lam_term_find(&attrs->out, term->label[axis]) < 0) summed |= lam_axis_bit(axis);
    const int problems = axis_of_problems(c, x, summed);
    if (problems >= 0 && (other == LAM_NO_VALUE || !is_wide_and_flat(c, x, problems, other)))
        mark_sums(c, x, summed);
}

static void mark_node(const classes *c, const lam_node *node)
{
    if (node->op == &lam_contract_primitive) {
        mark_factor(c, node, 0);
        if (node->inputs[1] != LAM_NO_VALUE) mark_factor(c, node, 1);
    } else if (lam_works_on_lines(node) && node->op != &lam_sort_primitive) {
        mark_sums(c, node->inputs[node->inputs[0] == LAM_NO_VALUE],
                  ((const lam_line_attrs *)node->attrs)->axes);
    } else if (node->op == &lam_map_primitive && node->n_inputs > 0) {
        for (int axis = 0; axis < lam_value_type(c->g, node->output)->rank; axis++)
            class_of(c, node->output, axis)->marks |= IS_WORKED;
    }
}

/* An axis stays in the batch if some core would be too large with it. */
static void bar_large_cores(const classes *c, lam_value x)
{
    const int rank = lam_value_type(c->g, x)->rank;
    double elements = 1;
    int n_axes = 0;
    for (int axis = 0; axis < rank; axis++) {
        if (extent_of(c, x, axis) == 1 ||
            (lam_kind_of_axis(c, x, axis) == LAM_BATCH_AXIS && !is_candidate(c, x, axis)))
            continue;
        elements *= (double)extent_of(c, x, axis);
        n_axes++;
    }
    for (int axis = 0; axis < rank && (elements > LAM_LARGEST_CORE || n_axes > LAM_CORE_AXES);
         axis++)
        class_of(c, x, axis)->marks |= IS_BARRED;
}

void lam_mark_summed_axes(const classes *c, const bool *needed)
{
    const lam_graph *g = c->g;
    for (const lam_node *node = g->nodes; node < LAM_END(g->nodes, g->n_nodes); node++)
        if (lam_is_needed(needed, node)) mark_node(c, node);
    for (lam_value x = 0; x < g->n_values; x++)
        if (needed[x]) bar_large_cores(c, x);
    for (lam_value x = 0; x < g->n_values; x++)
        for (int axis = 0; axis < lam_value_type(g, x)->rank; axis++)
            if (is_candidate(c, x, axis)) class_of(c, x, axis)->marks |= OF_ITEM;
}
