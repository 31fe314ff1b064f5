/* Single elements of host tensors: their values, and their text. */
#ifndef CLI_ELEMENT_H
#define CLI_ELEMENT_H

#include <complex.h>
#include <stdbool.h>

#include "lamina/tensor.h"

enum { REAL_TEXT_CAPACITY = 32, ELEMENT_TEXT_CAPACITY = 2 * REAL_TEXT_CAPACITY + 2 };

typedef struct float_format {
    lam_dtype dtype;
    int precision;    /* significant bits */
    int min_exponent; /* of a normal number, as frexp counts it */
    bool is_complex;
} float_format;

/* NULL for bool and the integers. */
const float_format *float_format_of(lam_dtype dtype);

/* For floating-point tensors; `offset` counts elements from tensor->data. Storing takes a value
 * within the dtype's finite range, and may round toward zero. */
double complex load_float(const lam_tensor *tensor, int64_t offset);
void store_float(const lam_tensor *tensor, int64_t offset, double complex value);

/* Spells an element of any dtype as Python would, in the fewest digits that read back as the same
 * value. Returns the length. */
int format_element(const lam_tensor *tensor, int64_t offset, char text[ELEMENT_TEXT_CAPACITY]);

#endif
