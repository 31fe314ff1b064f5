/* The commands. Each reads the rest of the arguments, and answers --help for itself. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "arguments.h"

outcome run_operation(lam_context *ctx, arguments *args, const lam_op *op);
outcome run_bench(lam_context *ctx, arguments *args);
outcome run_info(lam_context *ctx, arguments *args);

#endif
