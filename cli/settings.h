/* The options that every command takes, and their effect on a context. */
#ifndef CLI_SETTINGS_H
#define CLI_SETTINGS_H

#include "arguments.h"

extern const char settings_help[];

/* Configures ctx and gives the chosen device. Fails if this machine lacks any of the choices. */
outcome apply_settings(lam_context *ctx, const arguments *args, lam_device *device);

#endif
