/* What figures depend on: this build, its settings and this machine. */
#ifndef CLI_INFO_H
#define CLI_INFO_H

#include "lamina/context.h"

/* One JSON object, with no newline. Its keys are among those of lamina.info() in Python. */
void print_info_as_json(lam_context *ctx);

#endif
