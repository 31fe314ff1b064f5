/* Lowers the nodes that work on lines to work for regions. */
#include "ops/primitives/lines.h"
#include "ops/primitives/matrix_nodes.h"
#include "schedule/fusion/lowering.h"

static void lower_batch_reduction(lam_fuser *f, const lam_batching *batching, const lam_node *node)
{
    const lam_line_attrs *attrs = node->attrs;
    const lam_reading how = lam_entrywise_reading(batching, &attrs->result);
    lam_lane_work work = {LAM_OP_BATCH_SUM,
                          (unsigned)attrs->options,
                          .alpha = lam_one,
                          .layers = how.extents.layers,
                          .args = {lam_read_value(f, node->inputs[0], NULL, &how)},
                          .operand = lam_read_result(f, node->output, NULL, &how)};
    work.operand.layout.role = LAM_BATCH_SUMMED;
    for (int i = 0; i < batching->batch.rank; i++) work.operand.layout.batch_strides[i] = 0;
    lam_add_work(f, &work);
}

/* Each line is a row. */
static lam_reading reading_by_lines(const lam_batching *batching, const lam_type *type, int along)
{
    const lam_type others = lam_reduced_type(type, lam_axis_bit(along));
    const lam_reading rest = lam_entrywise_reading(batching, &others);
    return (lam_reading){
        batching,
        {rest.core[LAM_ROWS], rest.core[LAM_COLS], type->shape[along] > 1 ? along : -1},
        {rest.extents.rows, rest.extents.cols, type->shape[along]},
        type->dtype};
}

void lam_lower_lines(lam_fuser *f, const lam_batching *batching, const lam_node *node)
{
    if (batching->sums_batch) {
        lower_batch_reduction(f, batching, node);
        return;
    }
    const lam_line_attrs *attrs = node->attrs;
    const int along = __builtin_ctzll(attrs->axes);
    const lam_reading of_args = reading_by_lines(batching, lam_type_of_lines(f->schedule->g, node),
                                                 along),
                      of_results = reading_by_lines(batching, &attrs->result, along);
    lam_lane_work work = {LAM_OP_ACCUMULATE, (unsigned)attrs->options, .alpha = lam_one,
                          .layers = of_args.extents.layers};
    int32_t n_results = node->n_results;
    if (node->op == &lam_reduce_primitive) {
        work.opcode = LAM_OP_REDUCE;
        if (f->schedule->analysis->needed[node->output + 1])
            work.options |= LAM_DO_POSITION;
        else
            n_results = 1;
    } else if (node->op == &lam_sort_primitive) {
        work.opcode = LAM_OP_SORT;
        while (1 << work.detail < of_args.extents.cols) work.detail++;
    }
    for (size_t i = 0; i < node->n_inputs; i++)
        work.args[i] = lam_read_value(f, node->inputs[i], NULL, &of_args);
    for (int32_t i = 0; i < n_results; i++)
        work.results[i] = lam_read_result(f, node->output + i, NULL, &of_results);
    lam_add_work(f, &work);
}
