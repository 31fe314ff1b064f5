/* Sorts long lines with a bitonic network, several of whose stages each pass over memory takes.
 *
 * Sorted runs go up and down by turns, so two neighbours make a bitonic run. If that is read as a
 * matrix, each column is bitonic too. Once the columns are merged, the rows are in order among
 * themselves, and each is bitonic: the same problem again, for a shorter run. */
#include "ops/algebra.h"
#include "ops/array/lines.h"

/* How many entries one pass puts in order. */
enum { BLOCK = 64 };

typedef struct network {
    lam_graph *g;
    lam_picked pairs;
    int64_t length;     /* of a line, which is a power of two */
    lam_value by_turns; /* 0 and 1, along the second axis of a pass */
} network;

/* Within runs of that length, orders each block of entries that lie `stride` apart. */
static void add_pass(network *n, int64_t run, int64_t stride, unsigned options)
{
    lam_graph *g = n->g;
    const lam_type *type = lam_value_type(g, n->pairs.values);
    const int64_t turns = run < n->length ? 2 : 1;
    const lam_type pass = {
        type->dtype,
        5,
        {lam_type_elements(type) / run / turns, turns, run / stride / BLOCK, BLOCK, stride}};
    const lam_value keys = lam_node_reshape(g, n->pairs.values, &pass);
    const lam_value tags = lam_node_reshape(g, n->pairs.positions, &pass);
    n->pairs =
        lam_node_sort(g, keys, tags, turns == 2 ? n->by_turns : number(g, keys, 0), 3, options);
}

lam_picked lam_sort_lines(lam_graph *g, lam_value keys, lam_value tags)
{
    const int axis = lam_last_axis(g, keys);
    const int64_t extent = lam_extent_of(g, keys, axis);
    if (extent <= LAM_LONGEST_LINE)
        return lam_node_sort(g, keys, tags, number(g, keys, 0), axis, 0);

    network n = {g, .length = BLOCK};
    while (n.length < extent) n.length *= 2;
    n.pairs.values = lam_node_padded(g, keys, axis, n.length - extent, NAN);
    n.pairs.positions = lam_node_padded(g, tags, axis, n.length - extent, INFINITY);
    const lam_type *padded = lam_value_type(g, n.pairs.values);
    n.by_turns = as_column(g, as_matrix(g, lam_node_positions(g, 2, padded->dtype)));

    /* The last pass of a merge may repeat some stages of the one before, which changes nothing. */
    add_pass(&n, BLOCK, 1, 0);
    for (int64_t run = 2L * BLOCK; run <= n.length; run *= 2) {
        for (int64_t stride = run / BLOCK; stride > 1; stride /= BLOCK)
            add_pass(&n, run, stride, LAM_DO_MERGE);
        add_pass(&n, run, 1, LAM_DO_MERGE);
    }
    keys = lam_node_reshape(g, n.pairs.values, padded);
    tags = lam_node_reshape(g, n.pairs.positions, padded);
    return (lam_picked){lam_node_slice(g, keys, axis, 0, extent),
                        lam_node_slice(g, tags, axis, 0, extent)};
}
