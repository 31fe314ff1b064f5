/* The words of the command line, sorted into options and operands.
 *
 * getopt_long will not do: it takes einsum's "->" for an option, and it accepts abbreviations,
 * which the next new parameter would make ambiguous. */
#ifndef CLI_ARGUMENTS_H
#define CLI_ARGUMENTS_H

#include <stdbool.h>

#include "report.h"

/* `--name value` or `--name=value`; for a boolean, `--name` or `--no-name`. A '_' in the name is
 * spelled '-'. The value starts as the default, and the last one given stands. */
typedef struct option {
    const char *name;
    lam_param_kind kind;
    bool given;
    lam_param value;
} option;

/* The options that every command takes. */
enum { SET_DEVICE, SET_THREADS, SET_ENGINE, SET_ISA, SET_PRECISION, N_SETTINGS };

typedef struct arguments {
    const char *command; /* the first word that is no option, or NULL */
    const char **operands;
    size_t n_operands;
    const char **outputs; /* the path of each -o */
    size_t n_outputs;
    option settings[N_SETTINGS];
    bool wants_help, wants_version;

    char *const *unread; /* ends with NULL */
    bool options_ended;
    int64_t *list_items; /* room for the items of every list */
    size_t n_list_items;
} arguments;

/* Reads as far as the command's name. Call arguments_free afterwards, whatever the outcome. */
outcome arguments_start(arguments *args, int argc, char *const argv[]);

/* Reads the rest, given the command's own options, stopping early at --help. Text values point into
 * argv, and lists into `args`. */
outcome arguments_finish(arguments *args, option options[], size_t n_options);

void arguments_free(arguments *args);

#endif
