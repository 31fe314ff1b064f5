/* Writing .npy files, so that a failure leaves the old ones as they were. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include "report.h"

/* Writes up to LAM_MAX_OUTPUTS row-major host tensors, each to its path; "-" is standard output.
 * No file is replaced until every result is complete. What cannot be replaced, such as a pipe, is
 * written in place once the files are ready. */
outcome write_outputs(size_t count, const char *const paths[], const lam_tensor tensors[]);

#endif
