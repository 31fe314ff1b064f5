/* The CUDA back end's hold on one GPU, and what its files share. */
#ifndef LAM_CUDA_RUNTIME_H
#define LAM_CUDA_RUNTIME_H

#include <cuda.h>

#include "cuda/codegen/codegen.h"
#include "cuda/tuning.h"
#include "kernel_ir/backend.h"

enum { LAM_MODULE_BUCKETS = 256 };

typedef struct lam_cuda {
    lam_runtime base;
    lam_gpu gpu;
    CUcontext context; /* the primary one, shared with the rest of the process */
    CUmemoryPool pool;
    CUevent started, stopped;
    CUstreamCaptureMode callers_mode;
    int times_entered;
    struct cublasContext *blas;
    struct lam_solver *solver;
    struct lam_module *modules[LAM_MODULE_BUCKETS];
    struct lam_scratch *scratches; /* most recently used first */
    volatile int *alarm;           /* see device/failure.cuh */
    uint64_t capture;              /* a number for the one that the last run went into, or 0 */
    CUgraph graph;                 /* that capture's */
    bool was_captured;             /* in any run so far */
} lam_cuda;

#define LAM_CUDA_FAIL(cuda, status, ...)                                                           \
    ((cuda)->base.host->set_message((cuda)->base.ctx, __VA_ARGS__), (status))

/* backend.c */

/* Turns a driver's result into a status, with a message that says what was being done. */
lam_status lam_cuda_check(lam_cuda *cuda, CUresult result, const char *doing);

/* Every call to the driver stands between these two, which may nest. They make the GPU current,
 * and allow allocating while a stream is being captured; then they put both back as they were. */
void lam_cuda_enter(lam_cuda *cuda);
void lam_cuda_leave(lam_cuda *cuda);

/* capture.c */

/* Sets what the runtime says of the capture, if any, that its stream is in. */
lam_status lam_cuda_notice_capture(lam_cuda *cuda);
lam_status lam_cuda_lend_to_graph(lam_runtime *runtime, void *memory);
/* False if the memory is not lent. Otherwise the caller must not free it: it goes with the last of
 * its graphs. */
bool lam_cuda_leave_to_graphs(CUdeviceptr memory);
/* Frees what was left to graphs that are gone. */
void lam_cuda_reclaim_loans(lam_cuda *cuda);

/* module.c */

/* The kernel whose source `write` gives, compiled and loaded once. It stays loaded as long as the
 * runtime lasts; or for good, if a graph may use it. Sets the kernel's source too. Enters by
 * itself. */
lam_status lam_cuda_load(lam_cuda *cuda, void (*write)(FILE *out, const void *what),
                         const void *what, int shared_bytes, lam_kernel *kernel,
                         CUfunction *function);
void lam_cuda_unload_all(lam_cuda *cuda);

typedef struct lam_grid {
    unsigned blocks, layers, threads, shared_bytes;
} lam_grid;

lam_status lam_cuda_launch(lam_cuda *cuda, CUfunction function, lam_grid grid, void *argument);

/* scratch.c */
lam_status lam_cuda_begin_run(lam_runtime *runtime, size_t bytes, void **scratch,
                              uint64_t **first_failure);
lam_status lam_cuda_end_run(lam_runtime *runtime, uint64_t *failure);
/* Each block of `least_bytes` or more. */
void lam_cuda_free_scratch(lam_cuda *cuda, size_t least_bytes);

/* region.c */
lam_status lam_cuda_prepare_region(lam_runtime *runtime, lam_arena *arena, const lam_region *region,
                                   const lam_kernel **prepared);
bool lam_cuda_spills(const lam_runtime *runtime, const lam_region *region);
bool lam_cuda_prefers_region(const lam_runtime *runtime, lam_dtype dtype, int64_t batch, int64_t m,
                             int64_t n, int64_t k);
bool lam_cuda_prefers_library(const lam_runtime *runtime, lam_dtype dtype, int64_t batch,
                              int opcode, const lam_sizes *sizes);

/* via_library.c */
lam_status lam_cuda_prepare_via_library(lam_runtime *runtime, lam_arena *arena,
                                        const lam_region *region, const lam_kernel **prepared);

/* contract/copy.c */
lam_status lam_cuda_prepare_copy(lam_runtime *runtime, lam_arena *arena, const lam_copy *copy,
                                 const lam_kernel **prepared);

/* gather.c */
lam_status lam_cuda_prepare_gather(lam_runtime *runtime, lam_arena *arena, const lam_gather *gather,
                                   const lam_kernel **prepared);

/* contract/choice.c */
bool lam_cuda_takes_bias(const lam_runtime *runtime, const lam_contraction *contraction);
lam_status lam_cuda_prepare_contraction(lam_runtime *runtime, lam_arena *arena,
                                        const lam_contraction *contraction,
                                        const lam_kernel **prepared);

/* libraries.c */
void lam_cuda_close_libraries(lam_cuda *cuda);

#endif
