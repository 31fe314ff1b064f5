/* The public functions that add to a graph, but for those of scans, calls and gradients. */
#include <string.h>

#include "api/eager.h"
#include "api/recorder.h"
#include "graph/relation.h"
#include "lamina/products.h"
#include "ops/primitives.h"
#include "ops/table.h"

static lam_var finish_with(lam_recorder *rec, lam_value value)
{
    lam_finish_call(rec);
    return lam_var_of(rec, value);
}

static void refuse_flags(lam_graph *g, const char *function, lam_flags others)
{
    if (others)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "%s: does not take flags 0x%x", function, others);
}

static lam_type read_type(lam_graph *g, const char *function, lam_dtype dtype, int rank,
                          const int64_t *shape)
{
    lam_type type = {.dtype = dtype, .rank = rank}, known = {.dtype = dtype};
    if (dtype != LAM_NO_DTYPE && !lam_dtype_is_valid(dtype))
        lam_graph_fail(g, LAM_ERR_DTYPE, "%s: %d is no lam_dtype", function, dtype);
    if (rank < LAM_UNKNOWN || rank > LAM_MAX_RANK)
        lam_graph_fail(g, rank < 0 ? LAM_ERR_SHAPE : LAM_ERR_LIMIT,
                       "%s: rank %d is outside 0 to %d", function, rank, LAM_MAX_RANK);
    if (rank > 0 && !shape) lam_graph_fail(g, LAM_ERR_ARGUMENT, "%s: the shape is NULL", function);
    if (g->status != LAM_OK) return lam_unknown_type;
    for (int axis = 0; axis < rank; axis++) {
        type.shape[axis] = shape[axis];
        known.shape[known.rank++] = shape[axis] == LAM_UNKNOWN ? 1 : shape[axis];
    }
    lam_graph_ok(g, lam_type_check(g->arena->ctx, &known, function));
    return type;
}

static const void *keep(lam_graph *g, const void *data, size_t bytes)
{
    void *copy = data ? lam_graph_take(g, 1, bytes) : NULL;
    return copy ? memcpy(copy, data, bytes) : NULL;
}

static void require_scalar_if_weak(lam_graph *g, const char *function, const lam_type *type,
                                   lam_flags flags)
{
    refuse_flags(g, function, flags & ~(LAM_WEAK | LAM_SIZED));
    if (flags & LAM_WEAK && (type->rank != 0 || type->dtype == LAM_NO_DTYPE))
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "%s: only a scalar of known dtype can be weak",
                       function);
}

static void set_weakness(lam_graph *g, lam_value value, lam_flags flags)
{
    if (value == LAM_NO_VALUE) return;
    g->values[value].is_weak = flags & LAM_WEAK;
    g->values[value].is_sized = flags & LAM_WEAK && flags & LAM_SIZED;
}

lam_var lam_input(lam_graph *g, const char *name, lam_dtype dtype, int rank, const int64_t *shape,
                  lam_flags flags)
{
    enum { LONGEST_NAME = 64 };
    lam_recorder *rec = lam_recording(g);
    if (!rec) return (lam_var){0};
    if (g->n_inputs == LAM_MAX_PROGRAM_TENSORS)
        lam_graph_fail(g, LAM_ERR_LIMIT,
                       "a program takes at most %d inputs; stack them into a batch",
                       LAM_MAX_PROGRAM_TENSORS);
    const lam_type type = read_type(g, "lam_input", dtype, rank, shape);
    require_scalar_if_weak(g, "lam_input", &type, flags & ~LAM_MOVABLE);

    lam_declaration *all = lam_graph_grow(g, rec->declarations, g->n_inputs, sizeof *all);
    const size_t length = name ? strnlen(name, LONGEST_NAME) : 0;
    char *own_name = length ? lam_graph_take(g, length + 1, 1) : NULL;
    if (!all) return finish_with(rec, LAM_NO_VALUE);
    rec->declarations = all;
    all[g->n_inputs] = (lam_declaration){own_name ? memcpy(own_name, name, length) : NULL,
                                         flags & (LAM_WEAK | LAM_MOVABLE)};
    const lam_value value = lam_graph_add_input(g, &type);
    set_weakness(g, value, flags);
    lam_finish_call(rec);
    return lam_var_at(rec, 0, value);
}

/* A row-major copy in the graph's arena. */
static const void *copy_tensor(lam_graph *g, const lam_tensor *tensor, const lam_type *type)
{
    lam_context *ctx = g->arena->ctx;
    const size_t size = lam_facts(type->dtype)->size;
    if (tensor->device.kind != LAM_CPU)
        lam_graph_fail(g, LAM_ERR_DEVICE, "a constant must be given on the host");
    if (!lam_tensor_data_is_sound(tensor) && g->status == LAM_OK)
        g->status = lam_tensor_refuse_data(ctx, tensor, "a constant");
    if (g->status != LAM_OK || !lam_graph_ok(g, lam_type_check(ctx, type, "a constant")))
        return NULL;
    if (type->rank == 0) return keep(g, tensor->data, size);

    lam_tensor dense = lam_tensor_of(lam_graph_take(g, lam_type_elements(type), size), type->dtype,
                                     type->rank, type->shape);
    if (dense.data) lam_graph_ok(g, lam_einsum(ctx, 1, "...", 1, &tensor, 0, &dense, 0));
    return dense.data;
}

lam_var lam_constant(lam_graph *g, const lam_tensor *tensor, lam_flags flags)
{
    lam_recorder *rec = lam_recording(g);
    if (!rec) return (lam_var){0};
    g = lam_current_graph(rec);
    if (!lam_graph_ok(g, lam_tensor_check_header(rec->arena.ctx, tensor, "a constant")))
        return finish_with(rec, LAM_NO_VALUE);
    const lam_type type = lam_type_of(tensor);
    require_scalar_if_weak(g, "lam_constant", &type, flags);
    const lam_constant_attrs attrs = {type, copy_tensor(g, tensor, &type)};
    const lam_value value =
        lam_record_node(rec, &(lam_node){.op = &lam_constant_primitive, .attrs = &attrs}, false);
    set_weakness(g, value, flags);
    return finish_with(rec, value);
}

lam_var lam_number(lam_graph *g, double value)
{
    return lam_constant(g, &(lam_tensor){.data = &value, .dtype = LAM_FLOAT64}, LAM_WEAK);
}

static lam_attr read_param(lam_graph *g, const lam_param_info *info, lam_param param)
{
    size_t bytes;
    if (!lam_graph_ok(g, lam_measure_param(g->arena->ctx, info, param, &bytes)))
        return (lam_attr){0};
    switch (info->kind) {
    case LAM_PARAM_REAL: return (lam_attr){.scalar = {param.real, 0}};
    case LAM_PARAM_TEXT: return (lam_attr){.text = keep(g, param.text, bytes + 1)};
    case LAM_PARAM_LIST:
        return (lam_attr){.list = {keep(g, param.list.items, bytes), param.list.count}};
    case LAM_PARAM_BOOL: return (lam_attr){param.integer != 0};
    default: return (lam_attr){param.integer};
    }
}

lam_var lam_apply(lam_graph *g, const char *name, size_t n_inputs, const lam_var *inputs,
                  size_t n_params, const lam_param *params, lam_flags flags)
{
    lam_recorder *rec = lam_recording(g);
    if (!rec) return (lam_var){0};
    g = lam_current_graph(rec);
    const lam_rules *op = (const lam_rules *)lam_graph_op_find(name);
    if (!op) {
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "no operation is called '%.40s'",
                       name ? name : "(null)");
        return finish_with(rec, LAM_NO_VALUE);
    }

    lam_attr attrs[LAM_MAX_PARAMS] = {0};
    lam_graph_ok(g, lam_check_counts(rec->arena.ctx, &op->about, n_inputs, n_params));
    if (flags & ~LAM_UNCHECKED)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "does not take flags 0x%x", flags & ~LAM_UNCHECKED);
    if (n_params && !params) lam_graph_fail(g, LAM_ERR_ARGUMENT, "the parameters are NULL");
    for (size_t p = 0; p < op->about.n_params && g->status == LAM_OK; p++)
        attrs[p] = read_param(g, &op->about.params[p],
                              p < n_params ? params[p] : op->about.params[p].preset);
    const lam_node node = {.op = op,
                           .inputs = lam_resolve_vars(rec, n_inputs, inputs),
                           .n_inputs = n_inputs,
                           .attrs = attrs};
    if (g->status != LAM_OK) lam_blame_node(rec->arena.ctx, g->n_nodes, op, rec->location);
    return finish_with(rec, node.inputs ? lam_record_node(rec, &node, !(flags & LAM_UNCHECKED))
                                        : LAM_NO_VALUE);
}

lam_var lam_unary(lam_graph *g, const char *op, lam_var x)
{
    return lam_apply(g, op, 1, &x, 0, NULL, 0);
}

lam_var lam_binary(lam_graph *g, const char *op, lam_var a, lam_var b)
{
    return lam_apply(g, op, 2, (lam_var[]){a, b}, 0, NULL, 0);
}

lam_var lam_ternary(lam_graph *g, const char *op, lam_var a, lam_var b, lam_var c)
{
    return lam_apply(g, op, 3, (lam_var[]){a, b, c}, 0, NULL, 0);
}

/* The scope that a value belongs to, without making it an input of the current one; or NULL. */
static const lam_graph *home_of(lam_recorder *rec, lam_var var, lam_value *value)
{
    const int depth = lam_depth_of(rec, var);
    *value = lam_resolve_at(rec, depth, var);
    return *value == LAM_NO_VALUE ? NULL : rec->scopes[depth].graph;
}

lam_var lam_result(lam_graph *g, lam_var sibling, size_t index)
{
    lam_recorder *rec = lam_recording(g);
    if (!rec) return (lam_var){0};
    lam_value value;
    const lam_graph *home = home_of(rec, sibling, &value);
    const lam_node *node =
        home && home->values[value].node >= 0 ? &home->nodes[home->values[value].node] : NULL;
    if (node && index < (size_t)node->n_results)
        return (lam_var){sibling.id - value + node->output + index};
    if (home)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "lam_result: %s has no result %zu",
                       node ? node->op->about.name : "an input", index);
    return finish_with(rec, LAM_NO_VALUE);
}

void lam_expect(lam_graph *g, lam_var x, lam_dtype dtype, int rank, const int64_t *shape)
{
    lam_recorder *rec = lam_recording(g);
    if (!rec) return;
    const lam_type type = read_type(lam_current_graph(rec), "lam_expect", dtype, rank, shape);
    const lam_value value = lam_resolve_var(rec, x);
    if (value != LAM_NO_VALUE)
        lam_record_node(
            rec, &(lam_node){.op = &lam_op_expect, .inputs = &value, .n_inputs = 1, .attrs = &type},
            false);
    lam_finish_call(rec);
}

lam_status lam_type_of_var(lam_graph *g, lam_var x, lam_tensor *type, lam_flags *flags)
{
    lam_value value = LAM_NO_VALUE;
    if (g && !type) lam_graph_fail(g, LAM_ERR_ARGUMENT, "lam_type_of_var: the type is NULL");
    lam_recorder *rec = lam_recording(g);
    const lam_graph *home = rec ? home_of(rec, x, &value) : NULL;
    const lam_status status = lam_graph_status(g);
    if (status != LAM_OK || !home || !type) return status;
    const lam_type *known = lam_value_type(home, value);
    *type = (lam_tensor){.dtype = known->dtype, .rank = known->rank};
    for (int axis = 0; axis < known->rank; axis++) type->shape[axis] = known->shape[axis];
    if (flags) *flags = home->values[value].is_weak ? LAM_WEAK : 0;
    return LAM_OK;
}
