/* Lowers matrix nodes, maps, checks, assemblies and copies to work for regions. */
#include "ops/control/scan.h"
#include "ops/primitives/lines.h"
#include "ops/primitives/matrix_nodes.h"
#include "schedule/fusion/lowering.h"

/* A core of rank 1 is a row, and one of rank 0 is 1 by 1. */
static lam_reading with_core_of(lam_reading how, const lam_type *type, int batch_rank)
{
    how.core[LAM_ROWS] = type->rank > batch_rank + 1 ? batch_rank : -1;
    how.core[LAM_COLS] = type->rank > batch_rank ? type->rank - 1 : -1;
    how.extents.rows = type->rank > batch_rank + 1 ? type->shape[batch_rank] : 1;
    how.extents.cols = type->rank > batch_rank ? type->shape[type->rank - 1] : 1;
    return how;
}

/* As a map, it joins a chain, and fills only the part that is read. */
static lam_lane_work diagonal_as_map(const lam_lane_work *unpack)
{
    lam_lane_work map = lam_map_work(LAM_FN_TRIANGLE, unpack->results);
    map.options = LAM_DO_DIAGONAL;
    map.args[0] = unpack->args[0];
    map.args[0].extents = unpack->results->extents;
    map.args[1] = lam_number_matrices(0, unpack->results->extents);
    return map;
}

static void lower_matrix_node(lam_fuser *f, const lam_batching *batching, const lam_node *node)
{
    const lam_matrix_attrs *attrs = node->attrs;
    const lam_matrix_step *step = &attrs->step;
    const bool *needed = f->schedule->analysis->needed + node->output;
    /* At most one of the node's batch axes is not the region's. */
    const lam_reading rest = lam_entrywise_reading(batching, &attrs->batch);
    const lam_reading layers = {
        batching, {rest.core[LAM_COLS], -1, -1}, {rest.extents.cols, 1, 1}, rest.dtype};

    lam_lane_work work = {step->opcode, step->options, step->detail,
                          step->alpha,  step->beta,    .layers = layers.extents.layers};
    if (!needed[0] && !(lam_real_opcode(step->opcode) == LAM_OP_SVD && needed[2]))
        work.options &= ~LAM_DO_VECTORS;
    bool is_complex[LAM_REGION_MAX_ARGS] = {false};
    for (size_t i = 0; i < node->n_inputs; i++) {
        is_complex[i] = lam_has_planes(f->schedule->g, node->inputs[i]);
        const lam_reading how = with_core_of(
            layers, lam_value_type(f->schedule->g, node->inputs[i]), attrs->batch.rank);
        work.args[i] = lam_read_value(f, node->inputs[i], NULL, &how);
    }
    for (int i = 0; i < LAM_REGION_MAX_RESULTS && step->results[i].is_present; i++) {
        const lam_reading how = with_core_of(
            layers, lam_value_type(f->schedule->g, node->output + i), attrs->batch.rank);
        work.results[i] = lam_read_result(f, node->output + i, NULL, &how);
    }
    if (needed[LAM_REGION_MAX_RESULTS]) {
        work.operand = lam_read_result(f, node->output + LAM_REGION_MAX_RESULTS, NULL, &layers);
        work.operand.layout.role = LAM_CODES;
    }
    if (lam_matrix_node_checks(node)) {
        int64_t strides[LAM_MAX_RANK];
        lam_row_major_strides(attrs->batch.rank, attrs->batch.shape, strides);
        work.check = lam_read_positions(f, node, strides, &layers);
    }
    if (work.opcode == LAM_OP_UNPACK && work.options & LAM_DO_DIAGONAL && work.detail == 0 &&
        !batching->via_library)
        work = diagonal_as_map(&work);
    if (lam_is_complex_opcode(work.opcode))
        lam_add_complex_work(f, &work, is_complex);
    else
        lam_add_work(f, &work);
}

lam_lane_work lam_map_work(lam_function function, const lam_matrices *result)
{
    return (lam_lane_work){LAM_OP_MAP, .detail = (int)function, .alpha = lam_one,
                           .layers = result->extents.layers, .results = {*result}};
}

static void lower_map(lam_fuser *f, const lam_batching *batching, const lam_node *node)
{
    const lam_map_attrs *attrs = node->attrs;
    const lam_reading how = lam_entrywise_reading(batching, &attrs->result);
    const lam_matrices result = lam_read_result(f, node->output, NULL, &how);
    lam_lane_work work = lam_map_work(attrs->function, &result);
    for (size_t i = 0; i < node->n_inputs; i++)
        work.args[i] = lam_read_value(f, node->inputs[i], NULL, &how);
    lam_replace_masks(f, &work);
    lam_add_work(f, &work);
}

static void lower_check(lam_fuser *f, const lam_batching *batching, const lam_node *node)
{
    const lam_type *type = node->attrs;
    const lam_reading how = lam_entrywise_reading(batching, type);
    int64_t strides[LAM_MAX_RANK];
    lam_row_major_strides(type->rank, type->shape, strides);
    lam_add_work(f, &(lam_lane_work){LAM_OP_CHECK, .alpha = lam_one, .layers = how.extents.layers,
                                     .args = {lam_read_value(f, node->inputs[0], NULL, &how)},
                                     .check = lam_read_positions(f, node, strides, &how)});
}

static void lower_assembly(lam_fuser *f, const lam_batching *batching, const lam_node *node)
{
    const lam_assemble_attrs *attrs = node->attrs;
    const lam_reading how = lam_entrywise_reading(batching, &attrs->result);
    const lam_matrices whole = lam_read_result(f, node->output, NULL, &how);
    lam_reserve(f, &whole);
    for (size_t i = 0; i < node->n_inputs; i++) {
        const lam_view_attrs *view = &attrs->views[i];
        lam_batching own = *batching;
        for (int b = 0; b < own.batch.rank; b++)
            if (own.axes[b] >= 0) own.axes[b] = view->axis_of[own.axes[b]];
        const lam_reading each = lam_entrywise_reading(&own, &view->result);
        const lam_place place =
            lam_place_within(&f->schedule->places[node->output], &attrs->result, view);
        const lam_matrices part = lam_read_place(&place, place.strides, &each);
        if (lam_find_resident(f, &part).value == LAM_NONE) lam_refuse(f, LAM_PIECES_INTERLEAVE);
        lam_lane_work work = lam_map_work(LAM_FN_COPY, &part);
        work.args[0] = lam_read_value(f, node->inputs[i], NULL, &each);
        work.rewrites = true;
        lam_add_work(f, &work);
    }
    lam_put(f, &whole, &whole, false);
}

void lam_lower_node(lam_fuser *f, const lam_batching *batching, const void *what)
{
    const lam_node *node = what;
    if (node->op == &lam_map_primitive)
        lower_map(f, batching, node);
    else if (node->op == &lam_matrix_primitive)
        lower_matrix_node(f, batching, node);
    else if (node->op == &lam_contract_primitive)
        lam_lower_product(f, batching, node, lam_place_result(f->schedule, node->output));
    else if (node->op == &lam_complex_primitive)
        lam_lower_interleaving(f, batching, node);
    else if (node->op == &lam_convert_primitive)
        lam_lower_conversion(f, batching, node);
    else if (node->op == &lam_gather_primitive)
        lam_lower_gather(f, batching, node);
    else if (node->op == &lam_check_primitive)
        lower_check(f, batching, node);
    else if (node->op == &lam_assemble_primitive)
        lower_assembly(f, batching, node);
    else if (lam_works_on_lines(node))
        lam_lower_lines(f, batching, node);
    else
        lam_lower_loop(f, batching, node);
}

lam_reason lam_fuse_node(lam_fuser *f, const lam_node *node)
{
    const lam_analysis *analysis = f->schedule->analysis;
    return lam_fuse(f, lam_batching_at(analysis, node), lam_lower_node, node);
}

static void lower_number(lam_fuser *f, const lam_batching *batching, const void *what)
{
    (void)batching;
    const lam_matrices *to = what;
    lam_matrices number = *to;
    number.is_number = true;
    lam_put(f, &number, to, false);
}

void lam_fuse_number(lam_fuser *f, lam_value value, double number)
{
    const lam_type *type = lam_value_type(f->schedule->g, value), wanted = {.dtype = type->dtype};
    const lam_batching batching = {.batch.dtype =
                                       lam_is_lane_dtype(type->dtype) ? type->dtype : LAM_FLOAT64};
    const bool is_exact = lam_is_exact(type->dtype);
    const lam_type *stored = is_exact ? &wanted : &batching.batch;
    const lam_place made = lam_place_temporary(f->schedule, stored);
    const int32_t last = f->schedule->n_tasks - 1;
    lam_fuse(f, &batching, lower_number,
             &(lam_matrices){true, .number = number, .buffer = made.buffer, .extents = {1, 1, 1},
                             .layout.dtype = is_exact ? type->dtype : LAM_NO_DTYPE,
                             .last_read = INT32_MAX});
    /* What ends the region before is the step that needs the number. */
    if (f->schedule->reason && last >= 0 && f->schedule->tasks[last].ending)
        f->schedule->tasks[last].ending = f->schedule->reason;

    const lam_place place =
        stored->dtype == type->dtype ? made : lam_place_temporary(f->schedule, &wanted);
    lam_schedule_copy(f->schedule, stored, &made, &place, type->dtype);
    lam_deliver(f->schedule, value, &place);
}

typedef struct copy {
    lam_value value;
    const lam_place *to;
} copy;

static void lower_copy(lam_fuser *f, const lam_batching *batching, const void *what)
{
    const copy *c = what;
    const lam_reading how =
        lam_entrywise_reading(batching, lam_value_type(f->schedule->g, c->value));
    lam_matrices to = lam_read_place(c->to, c->to->strides, &how);
    if (f->open.section != LAM_IN_LOOP) to.last_read = INT32_MAX;
    lam_lane_work work = lam_map_work(LAM_FN_COPY, &to);
    work.args[0] = lam_read_value(f, c->value, NULL, &how);
    work.is_reshaped = true;
    if (f->open.section != LAM_IN_LOOP && lam_find_resident(f, work.args).value == LAM_NONE)
        lam_refuse(f, LAM_READ_ACROSS_BATCH);
    lam_add_work(f, &work);
}

bool lam_fuse_copy(lam_fuser *f, lam_value value, const lam_place *to)
{
    const lam_type *type = lam_value_type(f->schedule->g, value);
    lam_batching batching = lam_batching_of_value(f->schedule->analysis, value);
    if (lam_type_elements(type) == 0 || lam_is_complex(type->dtype) ||
        f->schedule->g->status != LAM_OK)
        return false;
    if (f->open.section != LAM_IN_LOOP)
        return lam_join(f, &batching, lower_copy, &(copy){value, to});

    const lam_region *region = lam_last_region(f->schedule);
    lam_type batch = {.dtype = region->dtype, .rank = region->batch_rank};
    for (int axis = 0; axis < batch.rank; axis++) batch.shape[axis] = region->batch_shape[axis];
    if (lam_adopt_batch(&batching, &batch))
        lower_copy(f, &batching, &(copy){value, to});
    else
        lam_refuse(f, LAM_BATCH_CHANGES);
    return true;
}
