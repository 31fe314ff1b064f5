/* The batch of a node that works on lines. A region can take any such node. */
#include "ops/primitives/lines.h"

#include "schedule/analysis/analysis.h"

_Static_assert((int)LAM_SHORT_LINE == (int)LAM_LONGEST_CORE_AXIS, "short lines must fuse");

static lam_batching batching_along(const lam_type *type, uint64_t axes)
{
    lam_batching batching = {.fit = LAM_IN_LANES, .batch.dtype = type->dtype};
    for (int axis = 0; axis < type->rank; axis++) {
        if (!(axes & lam_axis_bit(axis)) || type->shape[axis] == 1) continue;
        batching.axes[batching.batch.rank] = axis;
        batching.batch.shape[batching.batch.rank++] = type->shape[axis];
    }
    return batching;
}

/* Moves the line's axis into the core. Leading axes then join the batch, while the core has too
 * many axes or more than `room` elements. */
static uint64_t batch_around_line(const lam_type *type, uint64_t batch, int along, int64_t room)
{
    int64_t elements = type->shape[along];
    for (int axis = type->rank - 1, count = 1; axis >= 0; axis--) {
        if (axis == along || batch & lam_axis_bit(axis) || type->shape[axis] == 1) continue;
        if (++count > LAM_CORE_AXES || (elements *= type->shape[axis]) > room)
            batch |= lam_axis_bit(axis);
    }
    return batch & ~lam_axis_bit(along);
}

lam_batching lam_batching_of_lines(const lam_analysis *analysis, const lam_node *node)
{
    const lam_line_attrs *attrs = node->attrs;
    const lam_type *type = lam_type_of_lines(analysis->g, node);
    const uint64_t axes = attrs->axes;
    const int along = __builtin_ctzll(axes);
    const bool reduces = node->op == &lam_reduce_primitive;
    const lam_batching given =
        lam_batching_of_value(analysis, reduces ? node->inputs[0] : node->output);
    uint64_t batch = 0;
    for (int i = 0; i < given.batch.rank; i++) batch |= lam_axis_bit(given.axes[i]);

    const bool is_one_line = axes == lam_axis_bit(along) && type->shape[along] <= LAM_LONGEST_LINE;
    if (!is_one_line || (reduces && axes == batch && !analysis->needed[node->output + 1] &&
                         lam_can_reduce_batch(&attrs->result))) {
        lam_batching whole = batching_along(type, axes);
        whole.sums_batch = true;
        return whole;
    }
    if (!(axes & batch)) return given;
    /* A sort holds its lines four times over, so each is a problem of its own. */
    const int64_t room = node->op == &lam_sort_primitive ? 0 : LAM_LARGEST_CORE;
    return batching_along(type, batch_around_line(type, batch, along, room));
}
