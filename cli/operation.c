/* lamina OPERATION: runs one row of the operation table. Nothing here knows any row by name. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "dense.h"
#include "help.h"
#include "input.h"
#include "output.h"
#include "print.h"
#include "settings.h"

/* What the user asked for. */
typedef struct request {
    const lam_op *op;
    lam_param params[LAM_MAX_PARAMS];
    const char *const *input_paths;
    size_t n_inputs;
    lam_device device;
    bool check;
} request;

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

/* Text parameters are the first operands, and the other parameters are options. */
static outcome parse_request(arguments *args, request *job)
{
    const lam_op *op = job->op;
    option options[1 + LAM_MAX_PARAMS] = {{"check", LAM_PARAM_BOOL, .value.integer = true}};
    size_t n_options = 1;
    for (const lam_param_info *param = op->params; param != op->params + op->n_params; param++)
        if (param->kind != LAM_PARAM_TEXT)
            options[n_options++] = (option){param->name, param->kind, .value = param->preset};

    outcome result = arguments_finish(args, options, n_options);
    if (result != SUCCESS || args->wants_help) return result;

    size_t next_option = 1, next_operand = 0;
    for (size_t i = 0; i < op->n_params; i++) {
        if (op->params[i].kind != LAM_PARAM_TEXT)
            job->params[i] = options[next_option++].value;
        else if (next_operand < args->n_operands)
            job->params[i].text = args->operands[next_operand++];
        else
            return FAIL_USAGE(op->name, "%s needs its %s", op->name, op->params[i].name);
    }
    job->check = options[0].value.integer;
    job->input_paths = args->operands + next_operand;
    job->n_inputs = args->n_operands - next_operand;
    return SUCCESS;
}

static outcome check_input_count(const lam_op *op, size_t count)
{
    if (count >= op->min_inputs && count <= op->max_inputs) return SUCCESS;
    bool too_few = count < op->min_inputs;
    size_t bound = too_few ? op->min_inputs : op->max_inputs;
    const char *qualifier = too_few ? "at least " : "at most ";
    return FAIL_USAGE(op->name, "%s takes %s%zu input file%s, not %zu", op->name,
                      op->min_inputs == op->max_inputs ? "" : qualifier, bound, plural(bound),
                      count);
}

static outcome check_outputs(const lam_op *op, const arguments *args)
{
    if (args->n_outputs != 0 && args->n_outputs != op->n_outputs)
        return FAIL_USAGE(op->name, "%s has %zu result%s, but got %zu -o", op->name, op->n_outputs,
                          plural(op->n_outputs), args->n_outputs);
    return SUCCESS;
}

/* The caller frees `tensor` with unload, after a failure too. */
static outcome load(lam_context *ctx, const char *path, lam_device device, lam_tensor *tensor)
{
    if (device.kind == LAM_CPU) return read_input(path, tensor);

    lam_tensor host;
    if (read_input(path, &host) != SUCCESS) return FAILURE;
    outcome result = copy_to_device(ctx, &host, device, tensor);
    free(host.data);
    return result;
}

static void unload(lam_context *ctx, lam_tensor *tensor)
{
    if (tensor->device.kind == LAM_CPU)
        free(tensor->data);
    else
        lam_tensor_free(ctx, tensor);
}

static outcome move_to_host(lam_context *ctx, lam_tensor *tensor)
{
    if (tensor->device.kind == LAM_CPU) return SUCCESS;
    lam_tensor remote = *tensor;
    outcome result = copy_to_device(ctx, &remote, HOST, tensor);
    lam_tensor_free(ctx, &remote);
    return result;
}

static outcome allocate_and_run(lam_context *ctx, const request *job,
                                const lam_tensor *const inputs[], lam_tensor results[])
{
    const lam_op *op = job->op;
    lam_call call = {op, inputs, job->n_inputs, job->params, op->n_params};
    const lam_tensor *outputs[LAM_MAX_OUTPUTS];

    lam_status status = lam_call_infer(ctx, &call, results);
    for (size_t i = 0; i < op->n_outputs && status == LAM_OK; i++) {
        status = lam_tensor_allocate(ctx, &results[i]);
        outputs[i] = &results[i];
    }
    if (status == LAM_OK)
        status = lam_call_run(ctx, &call, outputs, NULL, job->check ? LAM_CHECK : 0);
    if (status == LAM_ERR_MATRIX)
        return FAIL("%s (--no-check gives NaN for it instead)", lam_last_error(ctx));
    return outcome_of(ctx, status);
}

/* Leaves the results on the host. The caller frees them, after a failure too. */
static outcome compute(lam_context *ctx, const request *job, lam_tensor results[])
{
    /* One to spare, since calloc may refuse a count of 0. */
    lam_tensor *tensors = calloc(job->n_inputs + 1, sizeof *tensors);
    const lam_tensor **inputs = calloc(job->n_inputs + 1, sizeof(const lam_tensor *));
    outcome result = tensors && inputs ? SUCCESS : FAIL("out of memory");

    size_t loaded = 0;
    for (; loaded < job->n_inputs && result == SUCCESS; loaded++) {
        result = load(ctx, job->input_paths[loaded], job->device, &tensors[loaded]);
        inputs[loaded] = &tensors[loaded];
    }
    if (result == SUCCESS) result = allocate_and_run(ctx, job, inputs, results);
    for (size_t i = 0; i < job->op->n_outputs && result == SUCCESS; i++)
        result = move_to_host(ctx, &results[i]);

    for (size_t i = 0; i < loaded; i++) unload(ctx, &tensors[i]);
    free(inputs);
    free(tensors);
    return result;
}

static outcome deliver(const arguments *args, size_t count, const lam_tensor results[])
{
    if (args->n_outputs > 0) return write_outputs(count, args->outputs, results);
    for (size_t i = 0; i < count; i++) {
        if (i > 0) putchar('\n');
        print_tensor(&results[i]);
    }
    return SUCCESS;
}

outcome run_operation(lam_context *ctx, arguments *args, const lam_op *op)
{
    request job = {.op = op};
    outcome result = parse_request(args, &job);
    if (result == SUCCESS && args->wants_help) {
        print_operation_help(op);
        return SUCCESS;
    }

    lam_tensor results[LAM_MAX_OUTPUTS] = {0};
    if (result == SUCCESS) result = check_input_count(op, job.n_inputs);
    if (result == SUCCESS) result = check_outputs(op, args);
    if (result == SUCCESS) result = apply_settings(ctx, args, &job.device);
    if (result == SUCCESS) result = compute(ctx, &job, results);
    if (result == SUCCESS) result = deliver(args, op->n_outputs, results);
    for (size_t i = 0; i < op->n_outputs; i++) lam_tensor_free(ctx, &results[i]);
    return result;
}
