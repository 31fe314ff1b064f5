/* Scratch memory. Each stream has its own, since work on two streams may run at once. So has each
 * capture, since its graph may be launched on any stream. */
#include "cuda/runtime.h"

enum {
    HEADER_BYTES = 256, /* for device/failure.cuh; it keeps the rest aligned */
    MOST_STREAMS = 64,
};

typedef struct lam_scratch {
    struct lam_scratch *next;
    CUstream stream;
    uint64_t capture; /* unless it is 0, the memory is that graph's, and may be gone */
    CUdeviceptr memory;
    size_t bytes;
    bool is_armed; /* its header is set, and has no failure */
} lam_scratch;

/* cuMemFree waits for any work that is still using the memory. */
static void discard(lam_cuda *cuda, lam_scratch **link)
{
    lam_scratch *scratch = *link;
    *link = scratch->next;
    if (!scratch->capture) cuMemFree(scratch->memory);
    cuda->base.host->release(cuda->base.ctx, scratch);
}

void lam_cuda_free_scratch(lam_cuda *cuda, size_t least_bytes)
{
    for (lam_scratch **link = &cuda->scratches; *link;) {
        if ((*link)->bytes >= least_bytes)
            discard(cuda, link);
        else
            link = &(*link)->next;
    }
    lam_cuda_reclaim_loans(cuda);
}

/* Drops what the present stream has outgrown, and what belongs to streams long unused. A capture
 * frees nothing, which would wait for the GPU. */
static void make_room(lam_cuda *cuda)
{
    int kept = 0;
    for (lam_scratch **link = &cuda->scratches; *link;) {
        const bool may_go = (*link)->capture || !cuda->capture;
        if (may_go && ((*link)->stream == cuda->base.stream || ++kept >= MOST_STREAMS))
            discard(cuda, link);
        else
            link = &(*link)->next;
    }
}

static lam_status allocate(lam_cuda *cuda, size_t bytes, CUdeviceptr *memory)
{
    lam_status status =
        lam_cuda_check(cuda, cuMemAlloc(memory, HEADER_BYTES + bytes), "allocating scratch memory");
    if (status != LAM_OK || !cuda->capture) return status;
    status = lam_cuda_lend_to_graph(&cuda->base, (void *)*memory);
    if (!lam_cuda_leave_to_graphs(*memory)) cuMemFree(*memory);
    return status;
}

static bool suits(const lam_scratch *scratch, const lam_cuda *cuda, size_t bytes)
{
    return scratch->stream == cuda->base.stream && scratch->capture == cuda->capture &&
           scratch->bytes >= bytes;
}

/* Leaves scratch that suits the present run at the head of the list. */
static lam_status bring_forward(lam_cuda *cuda, size_t bytes)
{
    lam_scratch **link = &cuda->scratches;
    while (*link && !suits(*link, cuda, bytes)) link = &(*link)->next;
    lam_scratch *scratch = *link;
    if (scratch) {
        *link = scratch->next;
    } else {
        make_room(cuda);
        scratch = cuda->base.host->allocate(cuda->base.ctx, sizeof *scratch);
        if (!scratch) return LAM_ERR_NOMEM;
        *scratch =
            (lam_scratch){.stream = cuda->base.stream, .capture = cuda->capture, .bytes = bytes};
        const lam_status status = allocate(cuda, bytes, &scratch->memory);
        if (status != LAM_OK) {
            cuda->base.host->release(cuda->base.ctx, scratch);
            return status;
        }
    }
    scratch->next = cuda->scratches;
    cuda->scratches = scratch;
    return LAM_OK;
}

/* Sets the header, unless the last run has left it as it was. */
static CUresult arm(lam_cuda *cuda, lam_scratch *scratch)
{
    const bool is_armed = scratch->is_armed;
    scratch->is_armed = false; /* until the run is seen to end well */
    if (is_armed) return CUDA_SUCCESS;
    if (!cuda->alarm) {
        void *alarm;
        const CUresult result = cuMemHostAlloc(&alarm, sizeof(int), CU_MEMHOSTALLOC_DEVICEMAP);
        if (result != CUDA_SUCCESS) return result;
        *(cuda->alarm = alarm) = 0;
    }
    const uint64_t header[] = {LAM_NO_FAILURE, (uintptr_t)cuda->alarm};
    return cuMemcpyAsync(scratch->memory, (CUdeviceptr)header, sizeof header, cuda->base.stream);
}

static CUresult await_failure(lam_cuda *cuda, lam_scratch *scratch, uint64_t *failure)
{
    *failure = LAM_NO_FAILURE;
    CUresult result = cuStreamSynchronize(cuda->base.stream);
    if (result == CUDA_SUCCESS && *cuda->alarm) {
        *cuda->alarm = 0;
        result = cuMemcpyDtoHAsync(failure, scratch->memory, sizeof *failure, cuda->base.stream);
        if (result == CUDA_SUCCESS) result = cuStreamSynchronize(cuda->base.stream);
    }
    scratch->is_armed = result == CUDA_SUCCESS && *failure == LAM_NO_FAILURE;
    return result;
}

static lam_status provide(lam_cuda *cuda, size_t bytes, void **scratch, uint64_t **first_failure)
{
    if (cuda->capture && first_failure)
        return LAM_CUDA_FAIL(cuda, LAM_ERR_ARGUMENT,
                             "cannot check for failed matrices while the stream is being captured");
    const lam_status status = bring_forward(cuda, bytes);
    if (status != LAM_OK) return status;

    CUdeviceptr memory = cuda->scratches->memory;
    *scratch = (void *)(memory + HEADER_BYTES);
    if (!first_failure) return LAM_OK;
    *first_failure = (uint64_t *)memory;
    return lam_cuda_check(cuda, arm(cuda, cuda->scratches), "using its stream");
}

lam_status lam_cuda_begin_run(lam_runtime *runtime, size_t bytes, void **scratch,
                              uint64_t **first_failure)
{
    lam_cuda *cuda = (lam_cuda *)runtime;
    lam_cuda_enter(cuda);
    lam_status status = lam_cuda_notice_capture(cuda);
    if (!cuda->base.is_capturing) lam_cuda_reclaim_loans(cuda);
    if (status == LAM_OK && (bytes || first_failure))
        status = provide(cuda, bytes, scratch, first_failure);
    if (status != LAM_OK) lam_cuda_leave(cuda);
    return status;
}

lam_status lam_cuda_end_run(lam_runtime *runtime, uint64_t *failure)
{
    lam_cuda *cuda = (lam_cuda *)runtime;
    const CUresult result = failure ? await_failure(cuda, cuda->scratches, failure) : CUDA_SUCCESS;
    lam_cuda_leave(cuda);
    return lam_cuda_check(cuda, result, "waiting for the result");
}
