/* Finds the long axes that belong in the core. In the batch, one that each problem sums over, as a
 * regression does over its rows, would end a region at each such sum. And a last axis that a
 * broadcast keeps apart from the problems' own would end a strip at each row. */
#include "ops/primitives/lines.h"
#include "schedule/analysis/analysis.h"
#include "schedule/analysis/axis_classes.h"

enum {
    IS_WANTED = FIRST_MARK_OF_LONG_AXES,      /* in the core */
    IS_WORKED = FIRST_MARK_OF_LONG_AXES << 1, /* by a map, which a region could fuse */
    IS_BARRED = FIRST_MARK_OF_LONG_AXES << 2,
};

static bool is_candidate(const classes *c, lam_value x, int axis)
{
    const unsigned wanted = IS_WANTED | IS_WORKED, unwanted = IS_BARRED | OF_LARGE;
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

/* ---- Sums ---- */

/* The longer axis is the batch if it comes first or counts matrices. A sum over it is a total. */
static void mark_sums(const classes *c, lam_value x, uint64_t summed)
{
    const int problems = axis_of_problems(c, x, summed);
    for (int axis = 0; problems >= 0 && axis < lam_value_type(c->g, x)->rank; axis++) {
        const int64_t extent = extent_of(c, x, axis);
        if (!(summed & lam_axis_bit(axis)) || !is_long_batch(c, x, axis) ||
            extent > c->traits->longest_chosen_axis ||
            ((axis < problems || class_of(c, x, axis)->marks & STACKS) &&
             extent >= extent_of(c, x, problems)))
            continue;
        class_of(c, x, axis)->marks |= IS_WANTED;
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

static void mark_for_sums(const classes *c, const lam_node *node)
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

/* ---- Broadcasts ---- */

static void bar_axes(const classes *c, lam_value x)
{
    for (int axis = 0; x != LAM_NO_VALUE && axis < lam_value_type(c->g, x)->rank; axis++)
        class_of(c, x, axis)->marks |= IS_BARRED;
}

/* Longer rows fill their strips well enough. */
static void mark_rows(const classes *c, const lam_node *map)
{
    const lam_value y = map->output;
    const int last = lam_value_type(c->g, y)->rank - 1;
    const int problems = last > 0 ? axis_of_problems(c, y, lam_axis_bit(last)) : -1;
    if (problems < 0 || !is_long_batch(c, y, last) || class_of(c, y, last)->marks & STACKS ||
        extent_of(c, y, last) >= extent_of(c, y, problems) ||
        extent_of(c, y, last) > lam_min(c->traits->longest_chosen_axis, LAM_LONGEST_SIDE))
        return;
    for (const lam_value *x = map->inputs; x < LAM_END(map->inputs, map->n_inputs); x++) {
        if (lam_repeats_along(c->g, *x, last) == lam_repeats_along(c->g, *x, problems)) continue;
        class_of(c, y, last)->marks |= IS_WANTED;
        class_of(c, y, problems)->marks |= IS_BARRED;
    }
}

/* Work other than maps and sums, such as a wide product, may need the axis in the batch. */
static void mark_for_broadcasts(const classes *c, const lam_node *node)
{
    const bool is_sum = node->op == &lam_contract_primitive && node->inputs[1] == LAM_NO_VALUE;
    if (node->op == &lam_map_primitive) mark_rows(c, node);
    if (is_sum || node->op == &lam_view_primitive || lam_works_on_entries(node)) return;
    for (size_t i = 0; i < node->n_inputs; i++) bar_axes(c, node->inputs[i]);
    for (int32_t i = 0; i < node->n_results; i++) bar_axes(c, node->output + i);
}

/* ---- Choosing ---- */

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
    if (elements > LAM_LARGEST_CORE || n_axes > LAM_CORE_AXES) bar_axes(c, x);
}

static void choose(const classes *c, const bool *needed,
                   void (*mark)(const classes *, const lam_node *))
{
    const lam_graph *g = c->g;
    for (const lam_node *node = g->nodes; node < LAM_END(g->nodes, g->n_nodes); node++)
        if (lam_is_needed(needed, node)) mark(c, node);
    for (lam_value x = 0; x < g->n_values; x++)
        if (needed[x]) bar_large_cores(c, x);
    for (lam_value x = 0; x < g->n_values; x++)
        for (int axis = 0; axis < lam_value_type(g, x)->rank; axis++)
            if (is_candidate(c, x, axis)) class_of(c, x, axis)->marks |= OF_ITEM;
}

/* Sums have the first claim on the room in a core. */
void lam_mark_long_axes(const classes *c, const bool *needed)
{
    choose(c, needed, mark_for_sums);
    choose(c, needed, mark_for_broadcasts);
}
