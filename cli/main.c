/* The lamina command: any operation of the library, on .npy files. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "help.h"

static outcome dispatch(lam_context *ctx, arguments *args)
{
    if (!strcmp(args->command, "bench")) return run_bench(ctx, args);
    if (!strcmp(args->command, "info")) return run_info(ctx, args);

    const lam_op *op = lam_op_find(args->command);
    if (!op) return FAIL_USAGE(NULL, "unknown operation '%s'", args->command);
    return run_operation(ctx, args, op);
}

static outcome run(arguments *args)
{
    if (args->wants_version) {
        printf("lamina %s\n", lam_version());
        return SUCCESS;
    }
    if (!args->command) {
        print_overview(args->wants_help ? stdout : stderr);
        return args->wants_help ? SUCCESS : MISUSE;
    }

    lam_context *ctx;
    if (lam_context_create(NULL, &ctx) != LAM_OK) return FAIL("out of memory");
    outcome result = dispatch(ctx, args);
    lam_context_destroy(ctx);
    return result;
}

int main(int argc, char *argv[])
{
    /* A closed pipe or a file size limit then fails the write, and is reported like a full disk. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    arguments args;
    outcome result = arguments_start(&args, argc, argv);
    if (result == SUCCESS) result = run(&args);
    arguments_free(&args);

    if (result == SUCCESS && (fflush(stdout) != 0 || ferror(stdout)))
        result = FAIL("cannot write standard output: %s", strerror(errno));
    return (int)result;
}
