/* Reads the format of lam_debug_print: plain text, with fields in braces. */
#ifndef LAM_CORE_FORMAT_H
#define LAM_CORE_FORMAT_H

#include <stddef.h>

/* Starts as {.rest = format}. */
typedef struct lam_format_reader {
    const char *rest;
    size_t n_unnumbered; /* fields so far */
} lam_format_reader;

typedef struct lam_format_piece {
    enum { LAM_FORMAT_END, LAM_FORMAT_CHARACTER, LAM_FORMAT_FIELD, LAM_FORMAT_MALFORMED } kind;
    char character;
    size_t value; /* the index of a field's */
} lam_format_piece;

/* It does not move past the end, nor past a malformed field. */
lam_format_piece lam_read_format(lam_format_reader *r);

#endif
