/* The print handler that a context starts with. */
#ifndef LAM_RUNTIME_PRINT_LINE_H
#define LAM_RUNTIME_PRINT_LINE_H

#include "lamina/context.h"

/* Writes the line to standard output, with arrays in brackets, and each real with the digits that
 * its dtype always holds. Fails only if writing does. */
lam_print_handler lam_print_line;

#endif
