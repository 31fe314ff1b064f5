/* Lowers a gather to one of three instructions, by where its table and its indices are:
 *
 *     gather   both in memory, as part of the loads. The table is of reals.
 *     lookup   the table in memory, and the indices in the tile
 *     pick     both in the tile */
#include "ops/primitives/gather.h"
#include "ops/primitives/matrix_nodes.h"
#include "schedule/fusion/lowering.h"

/* The table, the indices and the checks, all read along the result's axes. */
typedef struct gathering {
    lam_matrices table, indices, check;
} gathering;

static gathering read_gather(const lam_fuser *f, const lam_node *node, const lam_reading *how)
{
    const lam_graph *g = f->schedule->g;
    const lam_gather_attrs *attrs = node->attrs;
    const lam_gather_axes axes = lam_axes_of_gather(g, node);
    const lam_place *table = &f->schedule->places[node->inputs[0]],
                    *indices = &f->schedule->places[node->inputs[1]];
    const lam_type *picked = lam_value_type(g, node->inputs[1]);
    int64_t in_order[LAM_MAX_RANK], in_table[LAM_MAX_RANK] = {0}, in_indices[LAM_MAX_RANK] = {0},
                                    checked[LAM_MAX_RANK] = {0};
    lam_row_major_strides(picked->rank, picked->shape, in_order);
    for (int axis = 0; axis < attrs->result.rank; axis++) {
        if (axes.of_table[axis] >= 0) in_table[axis] = table->strides[axes.of_table[axis]];
        if (axes.of_indices[axis] < 0) continue;
        in_indices[axis] = indices->strides[axes.of_indices[axis]];
        checked[axis] = in_order[axes.of_indices[axis]];
    }
    gathering read = {.table = lam_read_place(table, in_table, how),
                      .indices = lam_read_value(f, node->inputs[1], in_indices, how)};
    read.table.layout.picks = lam_value_type(g, node->inputs[0])->shape[attrs->at.axis];
    read.table.layout.pick_stride = table->strides[attrs->at.axis];
    if (lam_node_checks(node)) read.check = lam_read_positions(f, node, checked, how);
    return read;
}

/* Whether the tile has all that the indices could pick. The indexed axis stands in for one along
 * which the table does not change. */
static bool is_in_tile(const lam_fuser *f, lam_matrices table)
{
    int64_t *const extents[] = {&table.extents.layers, &table.extents.rows, &table.extents.cols};
    int64_t *const strides[] = {&table.layout.layer_stride, &table.layout.row_stride,
                                &table.layout.col_stride};
    for (int axis = 0; axis < LAM_CORE_AXES; axis++) {
        if (*strides[axis] != 0) continue;
        *extents[axis] = table.layout.picks;
        *strides[axis] = table.layout.pick_stride;
        return table.layout.picks <= LAM_LARGEST_CORE &&
               lam_find_resident(f, &table).value != LAM_NONE;
    }
    return false;
}

static lam_matrices along_indexed_axis(lam_matrices table)
{
    table.extents = (lam_extents){1, 1, table.layout.picks};
    table.layout.col_stride = table.layout.pick_stride;
    return table;
}

void lam_lower_gather(lam_fuser *f, const lam_batching *batching, const lam_node *node)
{
    const lam_reading how = lam_entrywise_reading(batching, node->attrs);
    const gathering read = read_gather(f, node, &how);
    lam_lane_work work = {.detail = (int)lam_tile_type_of(how.dtype),
                          .alpha = lam_one,
                          .layers = how.extents.layers,
                          .results = {lam_read_result(f, node->output, NULL, &how)},
                          .check = read.check};
    if (!lam_is_in_memory(f, &read.table)) {
        if (!is_in_tile(f, read.table)) lam_refuse(f, LAM_READ_ACROSS_BATCH);
        work.opcode = LAM_OP_PICK;
        work.args[1] = read.table;
        work.args[2] = along_indexed_axis(read.table);
    } else {
        const bool loads = work.detail == LAM_REALS && lam_is_in_memory(f, &read.indices);
        work.opcode = loads ? LAM_OP_GATHER : LAM_OP_LOOKUP;
        work.operand = read.table;
        work.operand.layout.role = LAM_TABLE;
    }
    if (work.opcode == LAM_OP_GATHER) {
        work.indices = read.indices;
        work.indices.layout.role = LAM_INDICES;
    } else {
        work.args[0] = read.indices;
    }
    lam_add_work(f, &work);
}
