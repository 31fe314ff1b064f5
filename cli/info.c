/* lamina info: what this build has, and what it finds on this machine. */
#include "info.h"

#include <stdio.h>

#include "commands.h"
#include "json.h"
#include "settings.h"

enum { LINE_CAPACITY = 256 };

static const char info_help[] = "Usage: lamina info [OPTION]...\n"
                                "\n"
                                "Shows the version, instruction set, BLAS, threads and GPUs.\n"
                                "Having no GPU is an error only under --device cuda.\n"
                                "\n"
                                "Options:\n"
                                "  --json               print one JSON object\n";

static void print_field(const char *label, const char *value)
{
    printf("%-17s%s\n", label, value);
}

/* Gives `text`, or the error in its place. */
static const char *describe_gpu(lam_context *ctx, int index, char text[LINE_CAPACITY])
{
    lam_status status =
        lam_describe_device(ctx, (lam_device){LAM_CUDA, index}, text, LINE_CAPACITY);
    return status == LAM_OK ? text : lam_last_error(ctx);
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
        print_field(label, describe_gpu(ctx, index, text));
    }
}

static void print_info(lam_context *ctx)
{
    char blas[LINE_CAPACITY];
    lam_describe_blas(blas, sizeof blas);
    print_field("version", lam_version());
    print_field("instruction set", lam_get_option(ctx, "isa"));
    print_field("BLAS", blas);
    print_field("engine", lam_get_option(ctx, "engine"));
    print_field("precision", lam_get_option(ctx, "precision"));
    printf("%-17s%d\n", "threads", lam_get_threads(ctx));
    print_gpus(ctx);
}

void print_info_as_json(lam_context *ctx)
{
    char text[LINE_CAPACITY];
    lam_describe_blas(text, sizeof text);
    print_json_string("{\"version\": ", lam_version());
    print_json_string(", \"isa\": ", lam_get_option(ctx, "isa"));
    print_json_string(", \"blas\": ", text);
    print_json_string(", \"engine\": ", lam_get_option(ctx, "engine"));
    print_json_string(", \"precision\": ", lam_get_option(ctx, "precision"));
    printf(", \"threads\": %d, \"gpus\": [", lam_get_threads(ctx));
    int count;
    (void)lam_gpu_count(ctx, &count);
    for (int index = 0; index < count; index++)
        print_json_string(index ? ", " : "", describe_gpu(ctx, index, text));
    fputs("]}", stdout);
}

outcome run_info(lam_context *ctx, arguments *args)
{
    option json = {.name = "json", .kind = LAM_PARAM_BOOL};
    if (arguments_finish(args, &json, 1) != SUCCESS) return MISUSE;
    if (args->wants_help) {
        printf("%s\n%s\nExample:\n  lamina info --json\n", info_help, settings_help);
        return SUCCESS;
    }
    if (args->n_operands > 0 || args->n_outputs > 0)
        return FAIL_USAGE("info", "info takes no operand and no -o");

    lam_device device;
    outcome result = apply_settings(ctx, args, &device);
    if (result != SUCCESS) return result;

    if (json.value.integer) {
        print_info_as_json(ctx);
        putchar('\n');
    } else {
        print_info(ctx);
    }
    return SUCCESS;
}
