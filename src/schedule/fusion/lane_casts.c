/* Lowers conversions, and fits work to the types of its values. */
#include "ops/primitives/matrix_nodes.h"
#include "schedule/fusion/lowering.h"

static bool has_integers(const lam_matrices *matrices)
{
    return lam_is_integer(matrices->layout.dtype);
}

static unsigned options_for(lam_dtype dtype)
{
    return (lam_facts(dtype)->kind == LAM_KIND_UNSIGNED ? LAM_DO_UNSIGNED : 0) |
           (8 - lam_facts(dtype)->size) * LAM_DO_DROP_BYTE;
}

void lam_use_integers(lam_instruction *in, lam_dtype dtype)
{
    if (!lam_is_integer(dtype) || !lam_goes_by_entries(in)) return;
    in->options |= options_for(dtype);
    if (in->opcode == LAM_OP_MAP) {
        in->opcode = LAM_OP_INTEGER_MAP;
        return;
    }
    in->opcode = LAM_OP_INTEGER_SUM;
    in->detail = in->layers;
    in->layers = 1;
}

/* A real that becomes a truth is 1 or 0 already; see lam_node_convert. */
static void convert_in_tile(lam_fuser *f, const lam_matrices *from, const lam_matrices *to)
{
    lam_lane_work work = lam_map_work(LAM_FN_COPY, to);
    work.args[0] = *from;
    if (has_integers(from) != has_integers(to)) {
        work.opcode = LAM_OP_CAST;
        work.detail = (int)lam_tile_type_of(to->layout.dtype);
        work.options = options_for((has_integers(to) ? to : from)->layout.dtype);
    }
    lam_add_work(f, &work);
}

lam_matrices lam_as_type_of(lam_fuser *f, const lam_matrices *x, const lam_matrices *like)
{
    if (!x->is_present || has_integers(x) == has_integers(like)) return *x;
    const lam_matrices converted = lam_tile_only_matrices(f, like->layout.dtype, x->extents);
    convert_in_tile(f, x, &converted);
    return converted;
}

void lam_lower_conversion(lam_fuser *f, const lam_batching *batching, const lam_node *node)
{
    const lam_dtype dtype = lam_value_type(f->schedule->g, node->inputs[0])->dtype;
    const lam_reading how = lam_entrywise_reading(batching, node->attrs);
    const lam_matrices to = lam_read_result(f, node->output, NULL, &how);
    lam_matrices from = lam_read_value(f, node->inputs[0], NULL, &how);
    const bool converts_as_it_loads =
        lam_is_lane_dtype(dtype)
            ? dtype != batching->batch.dtype
            : lam_is_converted_in_lanes(dtype) && !to.layout.dtype && lam_is_in_memory(f, &from);
    if (!converts_as_it_loads) {
        convert_in_tile(f, &from, &to);
        return;
    }
    from.layout.role = LAM_CONVERTED;
    from.layout.dtype = dtype;
    lam_add_work(f, &(lam_lane_work){LAM_OP_CONVERT, .alpha = lam_one, .layers = how.extents.layers,
                                     .results = {to}, .operand = from});
}
