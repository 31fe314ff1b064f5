/* Reduces and accumulates long lines, as blocks of blocks. The primitives take only floats, so a
 * block of any other dtype is worked on with slices and maps. */
#include "ops/algebra.h"
#include "ops/array/lines.h"
#include "ops/loop.h"

enum { BLOCK = 32 };

static bool has_primitives(const lam_graph *g, lam_value x)
{
    return lam_is_lane_dtype(lam_value_type(g, x)->dtype);
}

/* At most `most`; and a divisor of the extent if one is nearly as long, so that nothing is left. */
static int64_t block_length(int64_t extent, int64_t most)
{
    for (int64_t length = most; length >= most / 2; length--)
        if (extent % length == 0) return length;
    return most;
}

/* The axis counts blocks, and a new one after it runs along each. */
static lam_value in_blocks(lam_graph *g, lam_value x, int axis, int64_t length)
{
    lam_type type = *lam_value_type(g, lam_node_new_axis(g, x, axis + 1));
    if (g->status != LAM_OK) return LAM_NO_VALUE;
    type.shape[axis] /= length;
    type.shape[axis + 1] = length;
    return lam_node_reshape(g, x, &type);
}

/* ---- Reducing ---- */

/* Halves the axis until one entry is left. An odd entry is set aside. */
static lam_value fold_by_halves(lam_graph *g, lam_function function, lam_value x, int axis)
{
    const int64_t extent = lam_extent_of(g, x, axis), half = extent / 2;
    if (extent <= 1) return x;
    const lam_value front = lam_node_slice(g, x, axis, 0, half);
    const lam_value pairs = combine(g, function, front, lam_node_slice(g, x, axis, half, half));
    const lam_value folded = fold_by_halves(g, function, pairs, axis);
    return extent % 2 ? combine(g, function, folded, lam_node_slice(g, x, axis, extent - 1, 1))
                      : folded;
}

static lam_value fold_by_blocks(lam_graph *g, lam_function function, lam_value x, int axis)
{
    const int64_t extent = lam_extent_of(g, x, axis);
    const int64_t length = block_length(extent, has_primitives(g, x) ? LAM_LONGEST_LINE : BLOCK);
    const int64_t left = extent % length;
    const lam_value blocks =
        in_blocks(g, lam_node_slice(g, x, axis, 0, extent - left), axis, length);
    const lam_value folded = lam_node_select(
        g, lam_fold_lines(g, function, blocks, lam_axis_bit(axis) | lam_axis_bit(axis + 1)), axis,
        0);
    if (left == 0) return folded;
    const lam_value rest = lam_node_slice(g, x, axis, extent - left, left);
    return combine(g, function, folded, lam_fold_lines(g, function, rest, lam_axis_bit(axis)));
}

/* The short axes go first, since they are in the core of the region that computes x. */
lam_value lam_fold_lines(lam_graph *g, lam_function function, lam_value x, uint64_t axes)
{
    const bool is_float = has_primitives(g, x);
    for (int axis = lam_value_type(g, x)->rank - 1; axis >= 0; axis--) {
        if (!(axes & lam_axis_bit(axis)) ||
            lam_extent_of(g, x, axis) > (is_float ? LAM_LONGEST_LINE : LAM_SHORT_LINE))
            continue;
        x = is_float ? lam_node_reduce(g, function, x, lam_axis_bit(axis)).values
                     : fold_by_halves(g, function, x, axis);
        axes &= ~lam_axis_bit(axis);
    }
    if (axes == 0 || g->status != LAM_OK) return x;
    const lam_type result = lam_reduced_type(lam_value_type(g, x), axes);
    if (is_float && lam_can_reduce_batch(&result))
        return lam_node_reduce(g, function, x, axes).values;
    const lam_value fewer = fold_by_blocks(g, function, x, __builtin_ctzll(axes));
    return lam_fold_lines(g, function, fewer, axes & (axes - 1));
}

/* ---- Accumulating ---- */

/* After each round, an entry has taken in twice as many of those before it. */
static lam_value run_by_doubling(lam_graph *g, lam_function function, lam_value x, int axis)
{
    const int64_t extent = lam_extent_of(g, x, axis);
    for (int64_t done = 1; done < extent; done *= 2) {
        const lam_value earlier = lam_node_slice(g, x, axis, 0, extent - done);
        const lam_value pieces[] = {
            lam_node_slice(g, x, axis, 0, done),
            combine(g, function, earlier, lam_node_slice(g, x, axis, done, extent - done))};
        x = lam_node_of(g, &lam_op_concatenate, pieces, 2, &(lam_attr){axis});
    }
    return x;
}

/* Each block runs by itself, and then takes in all the blocks before it. So the rounding error of a
 * sum grows with the logarithm of its length. */
static lam_value run_blocks_apart(lam_graph *g, lam_function function, lam_value blocks, int axis)
{
    const lam_value own = lam_run_along_lines(g, function, blocks, axis + 1);
    const lam_value totals =
        lam_node_slice(g, own, axis + 1, lam_extent_of(g, own, axis + 1) - 1, 1);
    const lam_value but_last = lam_node_slice(g, totals, axis, 0, lam_extent_of(g, own, axis) - 1);
    const lam_value before = lam_run_along_lines(g, function, but_last, axis);
    const double identity = function == LAM_FN_MULTIPLY ? 1 : has_primitives(g, own) ? -0.0 : 0;
    return combine(g, function, lam_node_padded(g, before, axis, -1, identity), own);
}

/* A loop takes the blocks in turn. By itself, a block's product may overflow where the running
 * product is tiny, or 0. */
static lam_value multiply_blocks_in_turn(lam_graph *g, lam_value blocks, int axis)
{
    lam_graph *body = lam_graph_nested(g, g->level);
    if (!body || g->status != LAM_OK) return LAM_NO_VALUE;
    const lam_type *type = lam_value_type(g, blocks);
    const lam_term plain = lam_plain_term(type->rank);
    lam_term by_step = plain;
    lam_type steps = *type;
    for (int own = 0; own <= axis; own++) {
        by_step.label[own] = own ? own - 1 : axis;
        steps.shape[own] = type->shape[by_step.label[own]];
    }
    const lam_type block = *lam_value_type(g, lam_node_select(g, blocks, axis, 0));
    const lam_type carry = lam_reduced_type(&block, lam_axis_bit(axis));
    const int64_t length = block.shape[axis];

    body->origin = g->origin;
    const lam_value pieces[] = {lam_graph_add_input(body, &carry),
                                lam_graph_add_input(body, &block)};
    for (int32_t i = 0; i < body->n_inputs; i++) body->values[i].varies = true;
    const lam_value factors = lam_node_of(body, &lam_op_concatenate, pieces, 2, &(lam_attr){axis});
    const lam_value products = lam_node_accumulate_lines(body, factors, LAM_NO_VALUE, axis);
    lam_graph_add_output(body, lam_node_slice(body, products, axis, length, 1));
    lam_graph_add_output(body, lam_node_slice(body, products, axis, 1, length));

    const lam_scan_attrs attrs = {.n_carried = 1, .n_sliced = 1, .length = steps.shape[0]};
    const lam_value inputs[] = {lam_node_fill(g, &carry, 1),
                                lam_node_relabel(g, blocks, &plain, &by_step, &steps)};
    const lam_value *made = lam_node_loop(g, body, attrs, inputs);
    return made ? lam_node_relabel(g, made[1], &by_step, &plain, type) : LAM_NO_VALUE;
}

lam_value lam_run_along_lines(lam_graph *g, lam_function function, lam_value x, int axis)
{
    if (g->status != LAM_OK) return LAM_NO_VALUE;
    const int64_t extent = lam_extent_of(g, x, axis);
    const bool is_float = has_primitives(g, x), multiplies = function == LAM_FN_MULTIPLY;
    if (is_float && extent <= LAM_LONGEST_LINE)
        return lam_node_accumulate_lines(g, multiplies ? x : LAM_NO_VALUE,
                                         multiplies ? LAM_NO_VALUE : x, axis);
    if (extent <= LAM_SHORT_LINE) return run_by_doubling(g, function, x, axis);

    const int64_t length = block_length(extent, BLOCK);
    x = lam_node_padded(g, x, axis, lam_round_up(extent, length) - extent, multiplies);
    lam_value blocks = in_blocks(g, x, axis, length);
    blocks = is_float && multiplies ? multiply_blocks_in_turn(g, blocks, axis)
                                    : run_blocks_apart(g, function, blocks, axis);
    return lam_node_slice(g, lam_node_reshape(g, blocks, lam_value_type(g, x)), axis, 0, extent);
}
