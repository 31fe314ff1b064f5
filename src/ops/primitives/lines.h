/* The primitives that work on each line of a tensor: its entries along one axis. Their inputs have
 * one type, which is float32 or float64 and is not empty. lanes/lines.h has their contracts in
 * full, and ops/array/lines.h serves any length and any dtype. */
#ifndef LAM_OPS_PRIMITIVES_LINES_H
#define LAM_OPS_PRIMITIVES_LINES_H

#include "ops/primitives.h"

enum {
    LAM_SHORT_LINE = 48,    /* the most entries that stay in the core of any region */
    LAM_LONGEST_LINE = 256, /* the most that one of these primitives takes */
};

/* Every result has the type `result`. */
typedef struct lam_line_attrs {
    lam_type result;
    int64_t axes;    /* as bits; only a reduction may have several */
    int64_t options; /* the instruction's LAM_DO_ bits */
} lam_line_attrs;

extern const lam_rules lam_reduce_primitive, lam_accumulate_primitive, lam_sort_primitive;

static inline bool lam_works_on_lines(const lam_node *node)
{
    return node->op == &lam_reduce_primitive || node->op == &lam_accumulate_primitive ||
           node->op == &lam_sort_primitive;
}

/* The type of its inputs, of which the first may be absent. */
static inline const lam_type *lam_type_of_lines(const lam_graph *g, const lam_node *node)
{
    return lam_value_type(g, node->inputs[node->inputs[0] == LAM_NO_VALUE]);
}

static inline uint64_t lam_axis_bit(int axis)
{
    return (uint64_t)1 << axis;
}

static inline int64_t lam_extent_of(const lam_graph *g, lam_value x, int axis)
{
    return lam_value_type(g, x)->shape[axis];
}

/* The type, with extent 1 along those axes. */
lam_type lam_reduced_type(const lam_type *type, uint64_t axes);

/* Values, and the positions that they come from. Those are whole numbers of the values' dtype. */
typedef struct lam_picked {
    lam_value values, positions;
} lam_picked;

/* Whether a reduction with this result can take axes of any length, and several at once. They are
 * then the batch of a region, and the result is its core. */
bool lam_can_reduce_batch(const lam_type *result);

/* `function` is LAM_FN_MAXIMUM or LAM_FN_MINIMUM, and the axes stay, with extent 1. There are
 * positions only along one axis, of up to LAM_LONGEST_LINE entries. It has no gradient. */
lam_picked lam_node_reduce(lam_graph *g, lam_function function, lam_value x, uint64_t axes);

/* y[j] = factors[j] y[j - 1] + terms[j] along the axis. One of the two may be LAM_NO_VALUE. */
lam_value lam_node_accumulate_lines(lam_graph *g, lam_value factors, lam_value terms, int axis);

/* Sorts by the keys and then by the tags, which it gives as the positions. `descends` broadcasts to
 * the keys' shape, and does not vary along the axis. `options` is 0 or LAM_DO_MERGE. It has no
 * gradient. */
lam_picked lam_node_sort(lam_graph *g, lam_value keys, lam_value tags, lam_value descends, int axis,
                         unsigned options);

/* x, backwards along the axis. */
lam_value lam_node_reversed(lam_graph *g, lam_value x, int axis);
/* x, with `count` copies of a number after it along the axis; or before it, if `count` is negative.
 */
lam_value lam_node_padded(lam_graph *g, lam_value x, int axis, int64_t count, double number);

#endif
