/* lamina info: what this build has, and what it finds on this machine. */
#include <stdio.h>

#include "commands.h"
#include "settings.h"

enum { LINE_CAPACITY = 256 };

static const char info_help[] = "Usage: lamina info [OPTION]...\n"
                                "\n"
                                "Shows the version, instruction set, BLAS, threads and GPUs.\n"
                                "Having no GPU is an error only under --device cuda.\n";

static void print_field(const char *label, const char *value)
{
    printf("%-17s%s\n", label, value);
}

static void print_gpus(lam_context *ctx)
{
    int count;
    if (lam_gpu_count(ctx, &count) != LAM_OK) {
        printf("%-17snone: %s\n", "GPUs", lam_last_error(ctx));
        return;
    }
    printf("%-17s%d\n", "GPUs", count);
    for (int index = 0; index < count; index++) {
        char label[LINE_CAPACITY], text[LINE_CAPACITY];
        snprintf(label, sizeof label, "cuda:%d", index);
        lam_device gpu = {LAM_CUDA, index};
        lam_status status = lam_describe_device(ctx, gpu, text, sizeof text);
        print_field(label, status == LAM_OK ? text : lam_last_error(ctx));
    }
}

outcome run_info(lam_context *ctx, arguments *args)
{
    if (arguments_finish(args, NULL, 0) != SUCCESS) return MISUSE;
    if (args->wants_help) {
        printf("%s\n%s", info_help, settings_help);
        return SUCCESS;
    }
    if (args->n_operands > 0 || args->n_outputs > 0)
        return FAIL_USAGE("info", "info takes no operand and no -o");

    lam_device device;
    outcome result = apply_settings(ctx, args, &device);
    if (result != SUCCESS) return result;

    char blas[LINE_CAPACITY];
    lam_describe_blas(blas, sizeof blas);
    print_field("version", lam_version());
    print_field("instruction set", lam_get_option(ctx, "isa"));
    print_field("BLAS", blas);
    print_field("engine", lam_get_option(ctx, "engine"));
    print_field("precision", lam_get_option(ctx, "precision"));
    printf("%-17s%d\n", "threads", lam_get_threads(ctx));
    print_gpus(ctx);
    return SUCCESS;
}
