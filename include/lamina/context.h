/* Contexts: settings, cached plans, scratch memory and the last error. */
#ifndef LAMINA_CONTEXT_H
#define LAMINA_CONTEXT_H

#include "lamina/tensor.h"

/* One thread at a time may use a context. Contexts share nothing. */
typedef struct lam_context lam_context;

/* Where a context takes host memory from. `allocate` returns memory aligned to 64 bytes, or NULL;
 * `bytes` is a positive multiple of 64. Both are called only by the thread using the context. */
typedef struct lam_allocator {
    void *(*allocate)(void *user, size_t bytes);
    void (*release)(void *user, void *memory);
    void *user;
} lam_allocator;

/* `allocator` is copied; NULL means the C library's. On failure *ctx is NULL. */
LAM_API lam_status lam_context_create(const lam_allocator *allocator, lam_context **ctx);

/* Accepts NULL. CUDA graphs that were captured from the context stay valid. */
LAM_API void lam_context_destroy(lam_context *ctx);

/* Frees the scratch memory that the context keeps for later calls, on every device, and what is
 * unused of each GPU's pool. It may wait for a GPU. Even a prepared run then allocates once more.
 * Accepts NULL. */
LAM_API void lam_release_memory(lam_context *ctx);

/* Why the last failed call failed. Valid until the next call with ctx; never NULL. */
LAM_API const char *lam_last_error(const lam_context *ctx);

/* After LAM_ERR_MATRIX: writes the batch index of the first matrix that failed, in row-major
 * order, and returns its length. After LAM_ERR_INDEX, likewise, the position of the index; and
 * after LAM_ERR_NAN, that of the NaN. */
LAM_API int lam_failed_index(const lam_context *ctx, int64_t index[LAM_MAX_RANK]);

/* After any of those: the step of the outermost scan in which it failed, or -1 for none. */
LAM_API int64_t lam_failed_step(const lam_context *ctx);

/* The most CPU threads that a call may use, up to 1024. With 0, the default, each call takes
 * OpenMP's count, which follows omp_set_num_threads, OMP_NUM_THREADS and the CPU affinity. */
LAM_API lam_status lam_set_threads(lam_context *ctx, int threads);
LAM_API int lam_get_threads(const lam_context *ctx);

/* Asked about ten times a second during a long call, on the calling thread, from a tenth of a
 * second in. Anything but 0 ends the call with LAM_ERR_INTERRUPTED. It must not use the context. A
 * routine of LAPACK's, or a kernel on a GPU, finishes first. */
typedef int lam_interrupt(void *user);

/* NULL, the default, lets every call finish. */
LAM_API void lam_set_interrupt(lam_context *ctx, lam_interrupt *interrupt, void *user);

/* Takes one line of lam_debug_print, on the calling thread. The values are on the host, in
 * row-major order, and last until it returns. Anything but 0 ends the call with
 * LAM_ERR_INTERRUPTED. It must not use the context. */
typedef int lam_print_handler(void *user, const char *format, size_t count,
                              const lam_tensor *values);

/* NULL, the default, writes each line to standard output. */
LAM_API void lam_set_print_handler(lam_context *ctx, lam_print_handler *handler, void *user);

/* Options, with the default first:
 *   "engine"     "auto", "own" or "blas": whether Lamina's kernels or a library's do the CPU's
 *                products, and the factorizations and solves on any device. Under "blas", Lamina's
 *                still take what the library cannot.
 *   "isa"        "auto" (the best that the processor has), "portable", "avx2", "avx512", "neon".
 *   "precision"  Of float32 products on a GPU: "exact"; "tf32", which may round their operands; or
 *                "split", which may use the tensor cores at float32's accuracy.
 *   "strategy"   Of products on a GPU: "auto"; or "gemm", "permute", "tiles" or "strided" to force
 *                that way wherever it can be taken.
 *   "rewrites"   "on", or "off" to run programs as they were written.
 *   "fusion"     "on", or "off" to give each operation of a program a step of its own.
 *   "subnormals" "keep", or "flush" to let small-matrix and elementwise work on the CPU take
 *                them as 0.
 *   "checkpoint" "auto", "always" or "never": whether the gradient of a scan keeps the carries of
 *                only some steps, and computes the others again. Under "auto" it does if they would
 *                take over 512 MiB, or 2 GiB in a program on a GPU.
 *   "debug_nans" "off", or "on" to have a call under LAM_CHECK give LAM_ERR_NAN for the first
 *                operation whose result holds a NaN.
 *
 * LAM_ERR_UNAVAILABLE if this build or this processor lacks the choice. */
LAM_API lam_status lam_set_option(lam_context *ctx, const char *name, const char *value);

/* The choice in force, or NULL for an unknown name. For "isa", never "auto". */
LAM_API const char *lam_get_option(const lam_context *ctx, const char *name);

/* One line on the BLAS in use, with the kernels that it chose, or "none". Cut to fit `size`. */
LAM_API void lam_describe_blas(char *text, size_t size);

#endif
