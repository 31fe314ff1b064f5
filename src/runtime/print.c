/* Runs a print: brings its values to the host, and hands the context's handler a line for each
 * item. */
#include <string.h>

#include "core/context.h"
#include "runtime/plan.h"
#include "runtime/print_line.h"

/* In the units of core/watch.h. */
enum { WORK_OF_A_LINE = 1 << 14 };

typedef struct print_kernel {
    lam_kernel base;
    lam_printout printout;
    int32_t count;
} print_kernel;

static size_t bytes_of(const lam_type *type)
{
    return lam_type_elements(type) * lam_facts(type->dtype)->size;
}

/* What a value takes in memory that holds several. */
static size_t room_for(size_t bytes)
{
    return lam_round_up((int64_t)bytes, 64);
}

static lam_status print_items(const print_kernel *kernel, lam_context *ctx, lam_tensor *values)
{
    const lam_printout *printout = &kernel->printout;
    lam_print_handler *handler = ctx->print_handler ? ctx->print_handler : lam_print_line;
    const size_t n_values = kernel->count - printout->is_guarded;
    int64_t n_items = 1;
    for (int axis = 0; axis < printout->n_mapped; axis++) n_items *= printout->types->shape[axis];
    for (int64_t item = 0; item < n_items; item++) {
        const bool is_active = !printout->is_guarded || *(const uint8_t *)values[n_values].data;
        if ((is_active && handler(ctx->print_user, printout->format, n_values, values) != 0) ||
            lam_should_stop(&ctx->watch, WORK_OF_A_LINE))
            return lam_fail(ctx, LAM_ERR_INTERRUPTED, "interrupted while printing");
        for (int32_t i = 0; i < kernel->count; i++)
            if (values[i].data)
                values[i].data = (char *)values[i].data + bytes_of(&printout->types[i]) / n_items;
    }
    return LAM_OK;
}

static lam_status run_print(const lam_kernel *base, lam_runtime *runtime, const lam_launch *launch)
{
    const print_kernel *kernel = (const print_kernel *)base;
    const lam_type *types = kernel->printout.types;
    const int n_mapped = kernel->printout.n_mapped;
    if (runtime->is_capturing)
        return lam_fail(runtime->ctx, LAM_ERR_ARGUMENT,
                        "a program that prints cannot be captured in a CUDA graph");

    const bool copies = runtime->device.kind != LAM_CPU;
    const size_t header = room_for((kernel->count + 1) * sizeof(lam_tensor));
    size_t bytes = header;
    for (int32_t i = 0; i < kernel->count && copies; i++) bytes += room_for(bytes_of(&types[i]));
    lam_tensor *values = lam_allocate(runtime->ctx, bytes);
    if (!values) return LAM_ERR_NOMEM;

    lam_status status = LAM_OK;
    char *copy = (char *)values + header;
    for (int32_t i = 0; i < kernel->count && status == LAM_OK; i++) {
        const lam_type *type = &types[i];
        values[i] = lam_tensor_of(copies ? copy : launch->operands[i], type->dtype,
                                  type->rank - n_mapped, type->shape + n_mapped);
        if (!copies || bytes_of(type) == 0) continue;
        status = runtime->api->transfer(runtime, launch->operands[i], copy, bytes_of(type));
        copy += room_for(bytes_of(type));
    }
    if (status == LAM_OK) status = print_items(kernel, runtime->ctx, values);
    lam_release(runtime->ctx, values);
    return status;
}

lam_status lam_prepare_print(lam_arena *arena, const lam_task *task, lam_step *step)
{
    const lam_printout *given = task->printout;
    const print_kernel kernel = {
        {"print", 0, run_print, NULL},
        {lam_arena_copy(arena, given->format, strlen(given->format) + 1, 1),
         lam_arena_copy(arena, given->types, task->n_operands, sizeof *given->types),
         given->n_mapped, given->is_guarded},
        task->n_operands};
    step->kernel = lam_arena_copy(arena, &kernel, 1, sizeof kernel);
    return step->kernel && kernel.printout.format && kernel.printout.types ? LAM_OK : LAM_ERR_NOMEM;
}
