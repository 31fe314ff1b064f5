/* What the libFuzzer targets share: choices drawn from the input, and a way to object. */
#ifndef LAMINA_TESTS_FUZZ_H
#define LAMINA_TESTS_FUZZ_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "lamina/lamina.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#define REQUIRE(condition)                                                                         \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : (fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), abort()))

typedef struct choices {
    const uint8_t *bytes;
    size_t left;
} choices;

/* From 0 to n - 1, for n up to 256; 0 once the input is used up. */
static inline int choose(choices *c, size_t n)
{
    return c->left ? (int)(c->left--, *c->bytes++ % n) : 0;
}

/* Gives the tensor row-major data of exactly its size, with small numbers in it, unless that would
 * take more than a little memory. */
static inline bool fill(lam_tensor *t)
{
    double count = 1;
    for (int axis = 0; axis < t->rank; axis++) count *= (double)t->shape[axis];
    if (!(count >= 0 && count <= 1 << 14)) return false;
    const size_t size = lam_dtype_size(t->dtype);
    *t = lam_tensor_of(calloc((size_t)count, size), t->dtype, t->rank, t->shape);
    const int64_t side = t->rank ? t->shape[t->rank - 1] : 1;
    for (int64_t i = 0; i < (int64_t)count; i++) {
        const double value = i % side == i / side % side ? 4 : 0.25 * (double)(i % 3);
        if (t->dtype == LAM_FLOAT32)
            ((float *)t->data)[i] = (float)value;
        else if (t->dtype == LAM_FLOAT64)
            ((double *)t->data)[i] = value;
        else
            ((char *)t->data)[i * size] = (char)(i % 2);
    }
    return true;
}

/* A lam_interrupt, for inputs that ask for much arithmetic. */
static inline int has_had_enough(void *unused)
{
    (void)unused;
    return true;
}

#endif
