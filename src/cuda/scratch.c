/* Scratch memory. Each stream has its own, since work on two streams may run at once. */
#include "cuda/runtime.h"

enum {
    HEADER_BYTES = 256, /* holds the first failure, and keeps the rest aligned */
    MOST_STREAMS = 64,
};

typedef struct lam_scratch {
    struct lam_scratch *next;
    CUstream stream;
    CUdeviceptr memory;
    size_t bytes;
    bool captured; /* a CUDA graph refers to it, so it stays until the runtime closes */
} lam_scratch;

/* cuMemFree waits for any work that is still using the memory. */
static void discard(lam_cuda *cuda, lam_scratch **link)
{
    lam_scratch *scratch = *link;
    *link = scratch->next;
    cuMemFree(scratch->memory);
    cuda->base.host->release(cuda->base.ctx, scratch);
}

void lam_cuda_free_scratch(lam_cuda *cuda)
{
    while (cuda->scratches) discard(cuda, &cuda->scratches);
}

/* Frees what the present stream has outgrown, and what belongs to streams long unused. */
static void make_room(lam_cuda *cuda)
{
    int kept = 0;
    for (lam_scratch **link = &cuda->scratches; *link;) {
        if (!(*link)->captured && ((*link)->stream == cuda->base.stream || ++kept >= MOST_STREAMS))
            discard(cuda, link);
        else
            link = &(*link)->next;
    }
}

/* Leaves large enough scratch for the present stream at the head of the list. */
static lam_status bring_forward(lam_cuda *cuda, size_t bytes, bool capturing)
{
    lam_scratch **link = &cuda->scratches;
    while (*link && ((*link)->stream != cuda->base.stream || (*link)->bytes < bytes))
        link = &(*link)->next;
    lam_scratch *scratch = *link;
    if (scratch) {
        *link = scratch->next;
    } else {
        if (!capturing) make_room(cuda);
        scratch = cuda->base.host->allocate(cuda->base.ctx, sizeof *scratch);
        if (!scratch) return LAM_ERR_NOMEM;
        *scratch = (lam_scratch){.stream = cuda->base.stream, .bytes = bytes};
        CUresult result = cuMemAlloc(&scratch->memory, HEADER_BYTES + bytes);
        if (result != CUDA_SUCCESS) {
            cuda->base.host->release(cuda->base.ctx, scratch);
            return lam_cuda_check(cuda, result, "allocating scratch memory");
        }
    }
    scratch->captured |= capturing;
    scratch->next = cuda->scratches;
    cuda->scratches = scratch;
    return LAM_OK;
}

static lam_status provide(lam_cuda *cuda, size_t bytes, void **scratch, uint64_t **first_failure)
{
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    lam_status status =
        lam_cuda_check(cuda, cuStreamIsCapturing(cuda->base.stream, &capture), "using its stream");
    bool capturing = capture != CU_STREAM_CAPTURE_STATUS_NONE;
    cuda->base.is_capturing = capturing;
    if (capturing && first_failure)
        return LAM_CUDA_FAIL(cuda, LAM_ERR_ARGUMENT,
                             "cannot check for failed matrices while the stream is being captured");
    if (status == LAM_OK) status = bring_forward(cuda, bytes, capturing);
    if (status != LAM_OK) return status;

    CUdeviceptr memory = cuda->scratches->memory;
    *scratch = (void *)(memory + HEADER_BYTES);
    if (!first_failure) return LAM_OK;
    *first_failure = (uint64_t *)memory;
    _Static_assert(LAM_NO_FAILURE == UINT64_MAX, "it is set a byte at a time");
    return lam_cuda_check(cuda, cuMemsetD8Async(memory, 0xff, sizeof(uint64_t), cuda->base.stream),
                          "using its stream");
}

lam_status lam_cuda_begin_run(lam_runtime *runtime, size_t bytes, void **scratch,
                              uint64_t **first_failure)
{
    lam_cuda *cuda = (lam_cuda *)runtime;
    lam_cuda_enter(cuda);
    lam_status status =
        bytes || first_failure ? provide(cuda, bytes, scratch, first_failure) : LAM_OK;
    if (status != LAM_OK) lam_cuda_leave(cuda);
    return status;
}

lam_status lam_cuda_end_run(lam_runtime *runtime, uint64_t *failure)
{
    lam_cuda *cuda = (lam_cuda *)runtime;
    CUresult result = CUDA_SUCCESS;
    if (failure) {
        result =
            cuMemcpyDtoHAsync(failure, cuda->scratches->memory, sizeof *failure, runtime->stream);
        if (result == CUDA_SUCCESS) result = cuStreamSynchronize(runtime->stream);
    }
    lam_cuda_leave(cuda);
    return lam_cuda_check(cuda, result, "waiting for the result");
}
