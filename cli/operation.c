/* lamina OPERATION: runs one row of the operation table. Nothing here knows any row by name. */
#include <stdio.h>
#include <stdlib.h>

#include "commands.h"
#include "compute.h"
#include "dense.h"
#include "help.h"
#include "input.h"
#include "output.h"
#include "print.h"
#include "progress.h"
#include "settings.h"
#include "storage.h"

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

static outcome allocate_the_rest(size_t count, lam_tensor results[])
{
    for (lam_tensor *each = results; each != results + count; each++)
        if (!each->data && !(each->data = storage_allocate(byte_count(each))))
            return FAIL("a result of %zu bytes fits neither in memory nor in $TMPDIR",
                        byte_count(each));
    return SUCCESS;
}

static outcome deliver(outputs *files, size_t count, const lam_tensor results[])
{
    if (files->count > 0) {
        progress_show("writing", UNKNOWN_SHARE);
        return outputs_commit(files, results);
    }
    progress_end();
    for (size_t i = 0; i < count; i++) {
        if (i > 0) putchar('\n');
        print_tensor(&results[i]);
    }
    return SUCCESS;
}

/* The outputs are opened first, so that a bad path does not cost a long run. */
static outcome produce(lam_context *ctx, const arguments *args, const request *job,
                       const input sources[], const lam_tensor *const tensors[])
{
    const lam_op *op = job->op;
    const lam_call call = {op, tensors, job->n_inputs, job->params, op->n_params};
    lam_tensor results[LAM_MAX_OUTPUTS] = {0};
    outputs files = {0};

    outcome result = outcome_of(ctx, lam_call_infer(ctx, &call, results));
    if (result == SUCCESS) result = outputs_open(&files, args->n_outputs, args->outputs, results);
    if (result == SUCCESS) result = allocate_the_rest(op->n_outputs, results);
    if (result == SUCCESS)
        result = compute(ctx, &call, results, job->device, job->check ? LAM_CHECK : 0);
    for (size_t i = 0; i < job->n_inputs && result == SUCCESS; i++)
        result = input_check_unchanged(&sources[i]);
    if (result == SUCCESS) result = deliver(&files, op->n_outputs, results);

    progress_end();
    for (size_t i = 0; i < op->n_outputs; i++) storage_release(results[i].data);
    outputs_close(&files);
    return result;
}

static outcome load_and_produce(lam_context *ctx, const arguments *args, const request *job)
{
    /* One to spare, since calloc may refuse a count of 0. */
    input *sources = calloc(job->n_inputs + 1, sizeof *sources);
    const lam_tensor **tensors = calloc(job->n_inputs + 1, sizeof(const lam_tensor *));
    outcome result = sources && tensors ? SUCCESS : FAIL("out of memory");

    size_t opened = 0;
    for (; opened < job->n_inputs && result == SUCCESS; opened++) {
        result = input_open(&sources[opened], job->input_paths[opened]);
        tensors[opened] = &sources[opened].tensor;
    }
    if (result == SUCCESS) result = produce(ctx, args, job, sources, tensors);

    for (size_t i = 0; i < opened; i++) input_close(&sources[i]);
    free(tensors);
    free(sources);
    return result;
}

outcome run_operation(lam_context *ctx, arguments *args, const lam_op *op)
{
    request job = {.op = op};
    outcome result = parse_request(args, &job);
    if (result == SUCCESS && args->wants_help) {
        print_operation_help(op);
        return SUCCESS;
    }

    if (result == SUCCESS) result = check_input_count(op, job.n_inputs);
    if (result == SUCCESS) result = check_outputs(op, args);
    if (result == SUCCESS) result = apply_settings(ctx, args, &job.device);
    return result == SUCCESS ? load_and_produce(ctx, args, &job) : result;
}
