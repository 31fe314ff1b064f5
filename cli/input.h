/* Reading .npy files. */
#ifndef CLI_INPUT_H
#define CLI_INPUT_H

#include "report.h"

/* Reads one array from `path`, or from standard input for "-", and not a byte more, so that a pipe
 * can carry several. On success it is a dense host tensor in the host's byte order, whose data the
 * caller frees with free(). */
outcome read_input(const char *path, lam_tensor *tensor);

#endif
