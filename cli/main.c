/* The lamina command: any operation of the library, on .npy files. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "help.h"
#include "storage.h"

static outcome dispatch(lam_context *ctx, arguments *args, const lam_op *op)
{
    if (op) return run_operation(ctx, args, op);
    if (!strcmp(args->command, "bench")) return run_bench(ctx, args);
    if (!strcmp(args->command, "info")) return run_info(ctx, args);
    return FAIL_USAGE(NULL, "unknown operation '%s'", args->command);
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

    /* An operation may outgrow memory, but a benchmark must not time the disk. */
    const lam_op *op = lam_op_find(args->command);
    lam_context *ctx;
    if (lam_context_create(op ? &storage_allocator : NULL, &ctx) != LAM_OK)
        return FAIL("out of memory");
    outcome result = dispatch(ctx, args, op);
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
