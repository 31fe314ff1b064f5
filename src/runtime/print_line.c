#include "runtime/print_line.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "core/dtype.h"
#include "core/format.h"

/* Of 16 bits: a sign, an exponent, and a fraction of that width. */
static double half_value(unsigned bits, int width)
{
    const int top = (1 << (15 - width)) - 1, exponent = (int)(bits >> width) & top;
    const unsigned fraction = bits & ((1U << width) - 1);
    double size =
        ldexp(fraction + (exponent ? 1U << width : 0), (exponent ? exponent : 1) - top / 2 - width);
    if (exponent == top) size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

static void write_entry(lam_dtype dtype, const void *at)
{
    const float *floats = at;
    const double *doubles = at;
    switch (dtype) {
    case LAM_BOOL: fputs(*(const uint8_t *)at ? "true" : "false", stdout); break;
    case LAM_INT8: printf("%" PRId8, *(const int8_t *)at); break;
    case LAM_INT16: printf("%" PRId16, *(const int16_t *)at); break;
    case LAM_INT32: printf("%" PRId32, *(const int32_t *)at); break;
    case LAM_INT64: printf("%" PRId64, *(const int64_t *)at); break;
    case LAM_UINT8: printf("%" PRIu8, *(const uint8_t *)at); break;
    case LAM_UINT16: printf("%" PRIu16, *(const uint16_t *)at); break;
    case LAM_UINT32: printf("%" PRIu32, *(const uint32_t *)at); break;
    case LAM_UINT64: printf("%" PRIu64, *(const uint64_t *)at); break;
    case LAM_FLOAT16: printf("%.4g", half_value(*(const uint16_t *)at, 10)); break;
    case LAM_BFLOAT16: printf("%.3g", half_value(*(const uint16_t *)at, 7)); break;
    case LAM_FLOAT32: printf("%.*g", FLT_DIG, *floats); break;
    case LAM_COMPLEX64: printf("%.*g%+.*gi", FLT_DIG, floats[0], FLT_DIG, floats[1]); break;
    case LAM_COMPLEX128: printf("%.*g%+.*gi", DBL_DIG, doubles[0], DBL_DIG, doubles[1]); break;
    default: printf("%.*g", DBL_DIG, *doubles);
    }
}

/* The part of x from that axis on, which begins at the entry `first`. */
static void write_array(const lam_tensor *x, int axis, int64_t first)
{
    if (axis == x->rank) {
        write_entry(x->dtype, (const char *)x->data + first * lam_facts(x->dtype)->size);
        return;
    }
    putchar('[');
    for (int64_t i = 0; i < x->shape[axis]; i++) {
        if (i) putchar(' ');
        write_array(x, axis + 1, first + i * x->strides[axis]);
    }
    putchar(']');
}

int lam_print_line(void *user, const char *format, size_t count, const lam_tensor *values)
{
    (void)user, (void)count;
    lam_format_reader reader = {.rest = format};
    flockfile(stdout);
    for (;;) {
        const lam_format_piece piece = lam_read_format(&reader);
        if (piece.kind == LAM_FORMAT_CHARACTER)
            putchar(piece.character);
        else if (piece.kind == LAM_FORMAT_FIELD)
            write_array(&values[piece.value], 0, 0);
        else
            break;
    }
    const int failed = putchar('\n') == EOF || fflush(stdout) == EOF;
    funlockfile(stdout);
    return failed;
}
