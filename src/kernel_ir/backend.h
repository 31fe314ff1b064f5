/* What the scheduler asks of a back end: advice, and a kernel for each step. */
#ifndef LAM_KERNEL_IR_BACKEND_H
#define LAM_KERNEL_IR_BACKEND_H

#include "core/axes.h"
#include "core/device.h"
#include "kernel_ir/gather.h"

/* The run-time arguments of a step. For a contraction or a copy, the operands are indexed by
 * LAM_A, LAM_B and LAM_C; a contraction's scalars are alpha and beta. */
typedef struct lam_launch {
    void *const *operands;
    const double *scalars;
    void *scratch; /* the kernel's scratch_bytes, aligned to 256 */
    /* On the device, or NULL. Each failure lowers it: see kernel_ir/opcodes.h. */
    uint64_t *first_failure;
    int64_t checked_before; /* matrices; a region adds its operands' own positions */
    int64_t chunk; /* how many batches like the kernel's come before, by which positions move on */
} lam_launch;

/* A prepared step: immutable, and held in its plan's arena. A back end's own begins with this. */
typedef struct lam_kernel {
    const char *name;
    size_t scratch_bytes;
    lam_status (*run)(const struct lam_kernel *kernel, lam_runtime *runtime,
                      const lam_launch *launch);
    const char *source; /* if it was generated */
} lam_kernel;

/* A strided copy between tensors that do not overlap, converting as NumPy's astype does. It is
 * never empty. It does not go from complex to real, nor to bool from a fraction. */
typedef struct lam_copy {
    lam_dtype from, to;
    lam_axes axes; /* merged, in the order of the destination's strides */
} lam_copy;

/* Moves rows between a table and the values, by the indices b. One out of range is a failure if it
 * `checks`. The values are never empty.
 *
 * A gather reads the table a, and writes the values c. An index out of range gives NaN, or 0.
 *
 * A scatter reads the values a, and updates the table c, which is never empty. An index out of
 * range updates nothing. The result has the same bits in every run, and a sum does not drift. It
 * sets any dtype that is not complex. Other updates take float32, float64, int64 and uint64, and a
 * sum of float32 may go to a table of float64. */
typedef struct lam_gather {
    lam_rows rows;
    lam_dtype from, to; /* of a and of c */
    lam_update update;
    bool scatters, checks;
    bool keeps_table; /* only a sum may do without, and then starts from zeros */
} lam_gather;

static inline bool lam_sums_rows_in_float32(const lam_gather *gather)
{
    return gather->scatters && gather->update == LAM_UPDATE_ADD && gather->to == LAM_FLOAT32;
}

/* What an index out of range gives: in any inexact dtype, all ones is a NaN. */
static inline int lam_gather_filler(lam_dtype dtype)
{
    return dtype >= LAM_FLOAT16 ? 0xff : 0;
}

struct lam_contraction;
struct lam_region;
struct lam_sizes;

typedef struct lam_backend {
    /* Whether a batch of [m, k] by [k, n] products is faster as a region than as a contraction. */
    bool (*prefers_region)(const lam_runtime *runtime, lam_dtype dtype, int64_t batch, int64_t m,
                           int64_t n, int64_t k);
    /* Whether a region whose costliest instruction has this lam_opcode is faster one matrix at a
     * time. */
    bool (*prefers_library)(const lam_runtime *runtime, lam_dtype dtype, int64_t batch, int opcode,
                            const struct lam_sizes *sizes);
    /* Whether a finished region holds so much at once that it would be faster in parts. NULL if
     * none does. */
    bool (*spills)(const lam_runtime *runtime, const struct lam_region *region);
    /* Whether this contraction may be given a bias. NULL if none may. */
    bool (*takes_bias)(const lam_runtime *runtime, const struct lam_contraction *contraction);
    /* Each keeps nothing of its description but what it copies into `arena`. */
    lam_status (*prepare_contraction)(lam_runtime *runtime, lam_arena *arena,
                                      const struct lam_contraction *contraction,
                                      const lam_kernel **prepared);
    lam_status (*prepare_region)(lam_runtime *runtime, lam_arena *arena,
                                 const struct lam_region *region, const lam_kernel **prepared);
    lam_status (*prepare_copy)(lam_runtime *runtime, lam_arena *arena, const lam_copy *copy,
                               const lam_kernel **prepared);
    lam_status (*prepare_gather)(lam_runtime *runtime, lam_arena *arena, const lam_gather *gather,
                                 const lam_kernel **prepared);
} lam_backend;

#endif
