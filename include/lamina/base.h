/* Statuses, flags and the version. */
#ifndef LAMINA_BASE_H
#define LAMINA_BASE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define LAM_API extern "C" __attribute__((visibility("default")))
#else
#define LAM_API __attribute__((visibility("default")))
#endif

typedef enum lam_status {
    LAM_OK = 0,
    LAM_ERR_ARGUMENT = 1,     /* a null pointer, a malformed equation, a bad axis, flag or option */
    LAM_ERR_SHAPE = 2,        /* shapes that do not fit together */
    LAM_ERR_DTYPE = 3,        /* a dtype that the operation cannot take or give */
    LAM_ERR_DEVICE = 4,       /* tensors on different devices */
    LAM_ERR_LIMIT = 5,        /* past a stated limit, or a size that overflows */
    LAM_ERR_NOMEM = 6,        /* out of host or device memory */
    LAM_ERR_UNAVAILABLE = 7,  /* no such GPU, driver, plug-in, BLAS or instruction set */
    LAM_ERR_BACKEND = 8,      /* the driver or a vendor library failed; outputs are undefined */
    LAM_ERR_MATRIX = 9,       /* under LAM_CHECK, a matrix failed; all outputs were written */
    LAM_ERR_INDEX = 10,       /* likewise, an index was out of range */
    LAM_ERR_INTERRUPTED = 11, /* the context's lam_interrupt said stop; outputs are undefined */
    LAM_ERR_INTERNAL = 12,    /* Lamina found a bug of its own; nothing was written */
    LAM_ERR_OVERFLOW = 13,    /* a weak integer did not fit its dtype; all outputs were written */
    LAM_ERR_UNFINISHED = 14,  /* likewise, a while loop was not done after its max_steps */
    LAM_ERR_NAN = 15,         /* likewise, under the option debug_nans, a result held a NaN */
} lam_status;

typedef uint32_t lam_flags;
enum {
    LAM_TRANSPOSE_A = 1 << 0,
    LAM_TRANSPOSE_B = 1 << 1,
    LAM_UPPER = 1 << 2,         /* use the upper triangle, not the lower */
    LAM_RIGHT_SIDE = 1 << 3,    /* the triangular or orthogonal factor is on the right */
    LAM_UNIT_DIAGONAL = 1 << 4, /* the diagonal is taken as 1, and not read */
    LAM_CHECK = 1 << 5,         /* wait for the result; return LAM_ERR_MATRIX if a matrix failed */
    LAM_FULL = 1 << 6,          /* orthogonal factors are square */
    LAM_WEAK = 1 << 7,          /* a scalar takes the dtype of what it meets */
    LAM_UNCHECKED = 1 << 8,     /* a program's LAM_CHECK passes over this operation */
    LAM_REVERSE = 1 << 9,       /* a scan runs from its last step to its first */
    LAM_SOURCE = 1 << 10,       /* an explanation shows the source of generated kernels */
    LAM_MOVABLE = 1 << 11,      /* a program's input is copied to any device that needs it */
    LAM_STAGES = 1 << 12,       /* an explanation shows the graph at each stage of compiling */
    LAM_JSON = 1 << 13,         /* an explanation is JSON, for programs to read */
    LAM_SIZED = 1 << 14,        /* a weak integer keeps its dtype among integers, as NumPy's do */
};

/* The library's version, such as "0.1.0". */
LAM_API const char *lam_version(void);

#endif
