/* Reading .npy files. */
#ifndef CLI_INPUT_H
#define CLI_INPUT_H

#include <stdbool.h>
#include <sys/stat.h>

#include "report.h"

typedef struct input {
    const char *path;
    lam_tensor tensor; /* dense, read-only, and in the host's byte order */
    bool is_mapped;
    struct stat file; /* as it was when it was opened */
} input;

/* Takes one array from `path`, or from standard input for "-", and not a byte more, so that a pipe
 * can carry several. A large one is mapped where it can be, and read as it is used. */
outcome input_open(input *in, const char *path);

/* Fails if the file was written to while it was mapped, as the tensor may then have changed. */
outcome input_check_unchanged(const input *in);

/* Accepts an input that is zeroed, or that failed to open. */
void input_close(input *in);

#endif
