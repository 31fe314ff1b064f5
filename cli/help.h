/* The help that is generated from the operation table. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include <stdio.h>

#include "lamina/operations.h"

/* The forms of the command, and every operation in a line. */
void print_overview(FILE *stream);

/* An operation's operands, its parameters with their defaults, and an example. */
void print_operation_help(const lam_op *op);

#endif
