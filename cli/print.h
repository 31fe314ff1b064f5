/* Tensors as text. */
#ifndef CLI_PRINT_H
#define CLI_PRINT_H

#include "lamina/tensor.h"

/* Prints a host tensor on standard output as nested lists, laid out and elided as NumPy does. Where
 * the lists do not show the shape, a comment after them gives it. */
void print_tensor(const lam_tensor *tensor);

#endif
