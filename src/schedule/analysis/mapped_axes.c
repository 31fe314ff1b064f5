/* What vmap tells of the axes, where their extents would mislead: a long axis that each item sums
 * over is in the core, and a short batch is a batch.
 *
 * A vmap may also just build the columns of one problem's matrix, as for a Jacobian. So a short
 * mapped axis is believed only while it stays in front and its items stay apart. */
#include "ops/primitives/lines.h"
#include "schedule/analysis/analysis.h"
#include "schedule/analysis/axis_classes.h"

enum {
    MAPPED = FIRST_SPARE_MARK,
    MIXED = FIRST_SPARE_MARK << 1,       /* its items meet, or it is not in front */
    IS_FOLDED = FIRST_SPARE_MARK << 2,   /* a long axis that each item sums, or takes as a line */
    IS_TOO_WIDE = FIRST_SPARE_MARK << 3, /* in a product that is better as a step of its own */
    NEEDS_CORE = FIRST_SPARE_MARK << 4,  /* some work along it is slow unless it is in the core */
    HAS_LONG_CORE = FIRST_SPARE_MARK << 5,
};

static int rank_of(const classes *c, lam_value x)
{
    return x == LAM_NO_VALUE ? 0 : lam_value_type(c->g, x)->rank;
}

static bool is_long(const classes *c, lam_value x, int axis)
{
    return extent_of(c, x, axis) > LAM_LONGEST_CORE_AXIS;
}

/* The class of x's first axis, if that counts the items of a vmap; else NULL. */
static axis_class *items_of(const classes *c, lam_value x)
{
    if (rank_of(c, x) == 0 || extent_of(c, x, 0) == 1) return NULL;
    axis_class *first = class_of(c, x, 0);
    const unsigned refuted = OF_MATRIX | (is_long(c, x, 0) ? 0 : MIXED | SLICED);
    return first->marks & MAPPED && !(first->marks & refuted) ? first : NULL;
}

static bool is_summed(const lam_contract_attrs *attrs, const lam_term *term, int axis)
{
    return lam_term_find(&attrs->out, term->label[axis]) < 0;
}

static const lam_term *term_of(const lam_node *contraction, int side)
{
    const lam_contract_attrs *attrs = contraction->attrs;
    return side ? &attrs->b : &attrs->a;
}

/* A sum over the batch can be put off until a region ends. In a loop, only a gradient's can be. */
static void mark_mixing(const classes *c, const lam_node *node, bool is_loop)
{
    if (lam_is_view(node) || node->n_results == 0) return;
    for (int axis = 1; axis < rank_of(c, node->output); axis++)
        class_of(c, node->output, axis)->marks |= MIXED;
    if (lam_works_on_lines(node) && ((const lam_line_attrs *)node->attrs)->axes & 1)
        class_of(c, node->inputs[node->inputs[0] == LAM_NO_VALUE], 0)->marks |= MIXED;
    if (node->op != &lam_contract_primitive || !is_loop || node->origin.is_gradient) return;
    for (int side = 0; side < 2; side++)
        for (int axis = 0; axis < rank_of(c, node->inputs[side]); axis++)
            if (is_summed(node->attrs, term_of(node, side), axis))
                class_of(c, node->inputs[side], axis)->marks |= MIXED;
}

/* Whether a factor that all the items share is so large that they are better taken as the rows of
 * one product. */
static bool is_too_wide(const classes *c, const lam_node *node)
{
    const bool is_batched[] = {items_of(c, node->inputs[0]), items_of(c, node->inputs[1])};
    return is_batched[0] != is_batched[1] &&
           lam_type_elements(lam_value_type(c->g, node->inputs[is_batched[0]])) > LAM_WIDEST_FLAT;
}

static void mark_folding(const classes *c, const lam_node *node)
{
    const bool is_product = node->op == &lam_contract_primitive;
    if (!is_product && !lam_works_on_lines(node)) return;
    const unsigned width = is_product && is_too_wide(c, node) ? IS_TOO_WIDE : 0;
    for (size_t i = 0; i < node->n_inputs && i < 2; i++) {
        const lam_value x = node->inputs[i];
        for (int axis = 0; axis < rank_of(c, x); axis++) {
            const bool folds =
                is_product ? is_summed(node->attrs, term_of(node, (int)i), axis)
                           : ((const lam_line_attrs *)node->attrs)->axes & lam_axis_bit(axis);
            class_of(c, x, axis)->marks |=
                width | (folds && axis > 0 && items_of(c, x) ? IS_FOLDED : 0);
        }
    }
}

/* Whether x has one number for each item all along that axis, as a mean that is subtracted does. */
static bool is_spread_along(const classes *c, lam_value x, int axis)
{
    return lam_repeats_along(c->g, x, axis) && !lam_repeats_along(c->g, x, 0);
}

/* Products, and maps of whole arrays, run well enough with a long axis in the batch. */
static void mark_needs(const classes *c, const lam_node *node)
{
    const bool has_lines = lam_works_on_lines(node);
    if (!has_lines && node->op != &lam_map_primitive) return;
    for (const lam_value *x = node->inputs; x < LAM_END(node->inputs, node->n_inputs); x++)
        for (int axis = 1; items_of(c, *x) && axis < rank_of(c, *x); axis++)
            if (has_lines || is_spread_along(c, *x, axis))
                class_of(c, *x, axis)->marks |= NEEDS_CORE;
}

static void mark_long_cores(const classes *c, lam_value x)
{
    axis_class *items = items_of(c, x);
    for (int axis = 1; items && axis < rank_of(c, x); axis++) {
        axis_class *own = class_of(c, x, axis);
        if (!is_long(c, x, axis) || own->marks & OF_MATRIX) continue;
        const bool fits = extent_of(c, x, axis) <= LAM_LONGEST_SIDE && own != items;
        const unsigned wanted = IS_FOLDED | NEEDS_CORE, unwanted = IS_TOO_WIDE | STACKS | OF_LARGE;
        if (fits && (own->marks & (wanted | unwanted)) == wanted)
            own->marks |= OF_ITEM, items->marks |= HAS_LONG_CORE;
        else
            items->marks |= MIXED; /* that axis is the better batch */
    }
}

/* Outside a loop, a short batch of small cores is so little work that fewer steps matter more. */
void lam_mark_mapped_axes(const classes *c, const bool *needed, bool is_loop)
{
    const lam_graph *g = c->g;
    bool has_vmap = false;
    for (lam_value x = 0; x < g->n_values; x++) {
        if (!g->values[x].is_mapped || rank_of(c, x) == 0) continue;
        class_of(c, x, 0)->marks |= MAPPED;
        has_vmap = true;
    }
    if (!has_vmap) return;

    for (const lam_node *node = g->nodes; node < LAM_END(g->nodes, g->n_nodes); node++)
        if (lam_is_needed(needed, node)) mark_mixing(c, node, is_loop);
    for (const lam_node *node = g->nodes; node < LAM_END(g->nodes, g->n_nodes); node++)
        if (lam_is_needed(needed, node)) mark_folding(c, node), mark_needs(c, node);
    for (lam_value x = 0; x < g->n_values; x++)
        if (needed[x]) mark_long_cores(c, x);
    for (lam_value x = 0; x < g->n_values; x++) {
        axis_class *items = items_of(c, x);
        if (items && (is_loop || items->marks & HAS_LONG_CORE)) items->marks |= COUNTS_ITEMS;
    }
}
