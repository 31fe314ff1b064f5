/* What an eager call does the first time: check it in full, build its graph, and plan that. */
#include "api/eager.h"

#include "core/context.h"
#include "ops/debug.h"
#include "ops/primitives.h"
#include "passes/passes.h"

static lam_status check_layouts(lam_context *ctx, const lam_request *request)
{
    lam_status status = LAM_OK;
    for (size_t i = 0; i < request->n_inputs + request->n_outputs && status == LAM_OK; i++) {
        const lam_tensor *tensor = lam_request_tensor(request, i);
        lam_phrase name = lam_request_name(request, i);
        lam_type type = lam_type_of(tensor);
        status = lam_type_check(ctx, &type, name.text);
        if (status == LAM_OK && request->n_outputs)
            status = lam_tensor_check_strides(ctx, tensor, name.text, i >= request->n_inputs);
    }
    return status;
}

static lam_status check_outputs(lam_context *ctx, const lam_request *request,
                                const lam_type *results)
{
    for (size_t i = 0; i < request->n_outputs; i++) {
        lam_type given = lam_type_of(request->outputs[i]);
        const lam_type *result = &results[i];
        lam_phrase name = lam_request_name(request, request->n_inputs + i);
        bool is_info = i == request->op->about.n_outputs;
        if (!lam_same_shape(&given, result))
            return lam_fail(ctx, LAM_ERR_SHAPE, "%s is %s but the %s is %s", name.text,
                            LAM_SHAPE_TEXT(&given), is_info ? "batch" : "result",
                            LAM_SHAPE_TEXT(result));
        if (is_info && given.dtype != LAM_INT32)
            return lam_fail(ctx, LAM_ERR_DTYPE, "info is %s, but must be int32",
                            lam_dtype_name(given.dtype));
        if (lam_facts(given.dtype)->kind < lam_facts(result->dtype)->kind)
            return lam_fail(ctx, LAM_ERR_DTYPE, "%s is %s, which cannot hold the %s result",
                            name.text, lam_dtype_name(given.dtype), lam_dtype_name(result->dtype));
    }
    return LAM_OK;
}

static lam_attr attr_of(const lam_rules *op, lam_param param, int position)
{
    switch (op->about.params[position].kind) {
    case LAM_PARAM_REAL:
        return (lam_attr){.scalar = op->has_fixed_reals
                                        ? (lam_scalar){param.real, 0}
                                        : lam_scalar_argument(param.real, position)};
    case LAM_PARAM_TEXT: return (lam_attr){.text = param.text};
    case LAM_PARAM_LIST: return (lam_attr){.list = param.list};
    default: return (lam_attr){.integer = param.integer};
    }
}

/* The graph's inputs are the request's, and then its first output if that is added to. */
static size_t graph_input_count(const lam_request *request)
{
    return request->n_inputs + (request->beta != 0);
}

static lam_status plan_graph(lam_graph *g, const lam_request *request, const lam_value *results,
                             lam_cache_entry *entry)
{
    lam_input_layout *inputs = lam_arena_take(g->arena, g->n_inputs, sizeof *inputs);
    if (!inputs) return LAM_ERR_NOMEM;
    lam_output_layout outputs[LAM_MAX_OUTPUTS + 1];
    for (size_t out = 0; out < request->n_outputs; out++) {
        const lam_tensor *tensor = request->outputs[out];
        outputs[out] = (lam_output_layout){results[out], tensor->dtype, tensor->strides, false};
    }
    for (size_t in = 0; in < graph_input_count(request); in++) {
        const lam_tensor *tensor = lam_request_tensor(request, in);
        inputs[in] = (lam_input_layout){tensor->strides, -1};
        for (size_t out = 0; out < request->n_outputs; out++) {
            lam_overlap overlap = lam_overlap_of(tensor, request->outputs[out]);
            if (overlap == LAM_IDENTICAL) inputs[in].same_as = (int32_t)out;
            outputs[out].overlaps |= overlap == LAM_OVERLAPPING;
        }
    }

    lam_signature signature = {inputs, outputs, (int32_t)request->n_outputs};
    const lam_device device = request->inputs[0]->device;
    lam_target target = {.home = device.kind, .arena = &entry->arena};
    lam_status status = lam_runtime_of(g->arena->ctx, device, &entry->runtimes[device.kind]);
    target.runtimes[device.kind] = entry->runtimes[device.kind];
    return status == LAM_OK ? lam_plan_create(&target, g, &signature, &entry->plan) : status;
}

static lam_status build_and_plan(lam_graph *g, const lam_request *request, lam_cache_entry *entry)
{
    const lam_rules *op = request->op;
    lam_value *inputs = lam_arena_take(g->arena, graph_input_count(request), sizeof *inputs);
    entry->results = lam_arena_take(&entry->arena, lam_result_count(op), sizeof *entry->results);
    if (!inputs || !entry->results) return LAM_ERR_NOMEM;
    for (size_t i = 0; i < graph_input_count(request); i++) {
        lam_type type = lam_type_of(lam_request_tensor(request, i));
        inputs[i] = lam_graph_add_input(g, &type);
    }
    lam_attr attrs[LAM_MAX_PARAMS];
    for (size_t p = 0; p < op->about.n_params; p++)
        attrs[p] = attr_of(op, request->params[p], (int)p);

    lam_node node = {.op = op,
                     .inputs = inputs,
                     .n_inputs = request->n_inputs,
                     .attrs = attrs,
                     .n_results = (int32_t)lam_result_count(op),
                     .origin = g->origin};
    lam_status status = lam_graph_infer(g, &node, entry->results);
    if (status == LAM_OK) status = check_outputs(g->arena->ctx, request, entry->results);
    if (status != LAM_OK || request->n_outputs == 0) return status;

    lam_value results[LAM_MAX_OUTPUTS + 1];
    lam_graph_add(g, &node, results);
    lam_check_results(g, &node, 0, results);
    if (request->beta != 0)
        results[0] = lam_node_accumulate(g, results[0],
                                         lam_scalar_argument(request->beta, LAM_BETA_ARGUMENT),
                                         inputs[request->n_inputs]);
    for (size_t i = 0; i < request->n_outputs; i++) lam_graph_add_output(g, results[i]);
    lam_split_complex(g);
    return g->status == LAM_OK ? plan_graph(g, request, g->outputs, entry) : g->status;
}

lam_status lam_request_plan(lam_context *ctx, const lam_request *request, lam_cache_entry *entry)
{
    lam_arena arena = {.ctx = ctx};
    lam_graph g = {.arena = &arena, .origin = {.op = &request->op->about, .checks = true}};
    lam_status status = check_layouts(ctx, request);
    if (status == LAM_OK) status = build_and_plan(&g, request, entry);
    lam_arena_free(&arena);
    return status;
}
