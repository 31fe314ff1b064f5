/* A device as the core sees it: memory, time, and the bounds of a run. The CUDA plug-in and the
 * core reach each other through tables alone: these, and the lam_backend of kernel_ir/backend.h. */
#ifndef LAM_CORE_DEVICE_H
#define LAM_CORE_DEVICE_H

#include "core/arena.h"
#include "core/traits.h"
#include "lamina/tensor.h"

/* Raise it when anything that a back end sees changes: this file, traits.h, or kernel_ir/. */
#define LAM_BACKEND_VERSION 20

#define LAM_NO_FAILURE UINT64_MAX

enum { LAM_SCRATCH_ALIGNMENT = 256 };

typedef enum lam_engine { LAM_ENGINE_AUTO, LAM_ENGINE_OWN, LAM_ENGINE_BLAS } lam_engine;
typedef enum lam_isa { LAM_ISA_PORTABLE, LAM_ISA_NEON, LAM_ISA_AVX2, LAM_ISA_AVX512 } lam_isa;
typedef enum lam_precision {
    LAM_PRECISION_EXACT,
    LAM_PRECISION_TF32,
    LAM_PRECISION_SPLIT,
} lam_precision;
typedef enum lam_strategy {
    LAM_STRATEGY_AUTO,
    LAM_STRATEGY_GEMM,
    LAM_STRATEGY_PERMUTE,
    LAM_STRATEGY_TILES,
    LAM_STRATEGY_STRIDED,
} lam_strategy;

typedef enum lam_checkpointing {
    LAM_CHECKPOINT_AUTO,
    LAM_CHECKPOINT_ALWAYS,
    LAM_CHECKPOINT_NEVER
} lam_checkpointing;

typedef enum lam_nan_search {
    LAM_NANS_NOWHERE,
    LAM_NANS_IN_RESULTS, /* of the user's operations, among them the requests for derivatives */
    LAM_NANS_IN_RULES,   /* and in what each rule of a derivative gives; no option chooses this */
} lam_nan_search;

/* Part of a plan's key, so a kernel may build them in. */
typedef struct lam_settings {
    int threads;
    lam_engine engine;
    lam_isa isa;
    lam_precision precision;
    lam_strategy strategy;
    lam_checkpointing checkpointing;
    lam_nan_search nan_search;
    bool rewrites, fusion, flushes_subnormals;
} lam_settings;

/* The core's services. Each allocator returns NULL with the context's message set. */
typedef struct lam_host {
    uint32_t version;
    void (*set_message)(lam_context *ctx, const char *format, ...)
        __attribute__((format(printf, 2, 3)));
    void *(*allocate)(lam_context *ctx, size_t bytes);
    void (*release)(lam_context *ctx, void *memory);
    void *(*arena_take)(lam_arena *arena, size_t count, size_t size);
} lam_host;

/* One context's hold on one device. A back end's own state begins with this. */
typedef struct lam_runtime {
    const struct lam_device_api *api;
    const struct lam_backend *backend; /* set by `open` */
    const lam_traits *traits;
    const lam_host *host;
    lam_context *ctx;
    const lam_settings *settings;
    lam_device device;
    void *stream;
    bool is_capturing; /* the last run went into a CUDA graph */
    /* A chunk of a batch has room for these bytes between its steps, or for so many matrices if
     * that is more: enough to keep the device busy. */
    int64_t chunk_bytes, chunk_matrices;
} lam_runtime;

typedef struct lam_device_api {
    uint32_t version;
    const lam_traits *traits;

    lam_status (*count_devices)(const lam_host *host, lam_context *ctx, int *count);
    /* Makes a runtime that begins with a copy of `base`. */
    lam_status (*open)(const lam_runtime *base, lam_runtime **runtime);
    void (*close)(lam_runtime *runtime);
    void (*describe)(lam_runtime *runtime, char *text, size_t size);

    lam_status (*allocate)(lam_runtime *runtime, size_t bytes, void **memory);
    void (*release)(lam_runtime *runtime, void *memory);
    /* For memory that runs on any stream may read: releasing it waits for all of them. */
    lam_status (*allocate_constant)(lam_runtime *runtime, size_t bytes, void **memory);
    void (*release_constant)(lam_runtime *runtime, void *memory);
    /* Either end may be host memory. Returns once the bytes have arrived. */
    lam_status (*transfer)(lam_runtime *runtime, const void *from, void *to, size_t bytes);
    /* The same from this GPU to another, after the work on the streams of both. */
    lam_status (*transfer_to_peer)(lam_runtime *runtime, const void *from, lam_runtime *peer,
                                   void *to, size_t bytes);
    lam_status (*synchronize)(lam_runtime *runtime);
    lam_status (*start_timer)(lam_runtime *runtime);
    lam_status (*stop_timer)(lam_runtime *runtime, double *seconds);

    /* Brackets the kernels of one run. begin_run gives `bytes` of scratch, aligned to 256, and if
     * `first_failure` is not NULL, a word of device memory that holds LAM_NO_FAILURE. end_run
     * follows every begin_run that succeeds; given `failure`, it waits and reads that word. */
    lam_status (*begin_run)(lam_runtime *runtime, size_t bytes, void **scratch,
                            uint64_t **first_failure);
    lam_status (*end_run)(lam_runtime *runtime, uint64_t *failure);
    /* Right after a run that `is_capturing`: a constant stays valid for as long as that
     * graph lasts, even once it is released. */
    lam_status (*lend_to_graph)(lam_runtime *runtime, void *memory);
    /* Between runs: frees each block of scratch memory of `least_bytes` or more. With 0, it frees
     * all else that is kept for reuse too. */
    void (*trim)(lam_runtime *runtime, size_t least_bytes);
} lam_device_api;

/* The one symbol that a plug-in exports: its lam_device_api. */
#define LAM_PLUGIN_ENTRY "lam_plugin_api"

#endif
