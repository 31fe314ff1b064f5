/* The inside of a context. */
#ifndef LAM_CORE_CONTEXT_H
#define LAM_CORE_CONTEXT_H

#include "core/arith.h"
#include "core/device.h"
#include "core/error.h"
#include "core/watch.h"

enum { LAM_MAX_GPUS = 64, LAM_MAX_THREADS = 1024 };

struct lam_context {
    lam_watch watch;
    lam_allocator allocator;
    lam_settings settings;                 /* their count of threads is that of the latest call */
    int wanted_threads;                    /* as given to lam_set_threads */
    lam_runtime *cpu, *gpus[LAM_MAX_GPUS]; /* each opened on first use */
    lam_print_handler *print_handler;      /* or NULL */
    void *print_user;

    struct lam_plan_cache *plans; /* made on first use, by the layer above */
    void (*free_plans)(lam_context *ctx);

    const char *scope; /* the operation that messages begin with, or NULL */
    char message[LAM_MESSAGE_SIZE];
    bool failed_in_derivative; /* the NaN was in the result of a request for one */
    int failed_rank;
    int64_t failed_index[LAM_MAX_RANK], failed_step;
};

/* Host memory aligned to 64 bytes. On failure: NULL, with the message set for LAM_ERR_NOMEM. */
void *lam_allocate(lam_context *ctx, size_t bytes);
/* Accepts NULL. */
void lam_release(lam_context *ctx, void *memory);

/* The settings for a call that is beginning. The host may change OpenMP's count between calls. */
const lam_settings *lam_refresh_settings(lam_context *ctx);

/* The context's runtime for `device`, opened if need be. */
lam_status lam_runtime_of(lam_context *ctx, lam_device device, lam_runtime **runtime);

/* For planning, which may come before a device is opened. With no plug-in, they are the CPU's. */
const lam_traits *lam_traits_of(lam_context *ctx, lam_device_kind kind);

/* The CUDA back end, loaded once for the whole process. */
lam_status lam_load_cuda(lam_context *ctx, const lam_device_api **api);

#endif
