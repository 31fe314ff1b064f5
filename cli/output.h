/* Writing .npy files, so that a failure leaves the old ones as they were. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include "report.h"
#include "temporary.h"

typedef struct output {
    const char *name;      /* as the user gave it */
    char target[PATH_MAX]; /* where the name's symbolic links lead */
    temporary draft;       /* takes the target's place; unused if that is written in place */
    int descriptor;        /* -1 if not open */
    bool is_mapped;        /* the result lies in the draft */
} output;

typedef struct outputs {
    output each[LAM_MAX_OUTPUTS];
    size_t count;
} outputs;

/* Opens a path for each row-major host tensor; "-" is standard output. A large result that can be
 * computed right in its file gets its data set, for the caller to free with storage_release.
 * `files` must stay where it is until outputs_close, which is due after a failure too. */
outcome outputs_open(outputs *files, size_t count, const char *const paths[], lam_tensor results[]);

/* No file is replaced until every result is complete. What cannot be replaced, such as a pipe, is
 * written in place once the files are ready. */
outcome outputs_commit(outputs *files, const lam_tensor results[]);

/* Drops whatever was not committed. Accepts zeroed outputs. */
void outputs_close(outputs *files);

#endif
