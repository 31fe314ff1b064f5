/* The plug-in's tables: opening a GPU, its memory, and time. */
#include "cuda/runtime.h"

static const char *text_of(CUresult result)
{
    const char *text = NULL;
    cuGetErrorString(result, &text);
    return text ? text : "unknown error";
}

lam_status lam_cuda_check(lam_cuda *cuda, CUresult result, const char *doing)
{
    if (result == CUDA_SUCCESS) return LAM_OK;
    return LAM_CUDA_FAIL(cuda, result == CUDA_ERROR_OUT_OF_MEMORY ? LAM_ERR_NOMEM : LAM_ERR_BACKEND,
                         "cuda:%d failed while %s: %s", cuda->base.device.index, doing,
                         text_of(result));
}

void lam_cuda_enter(lam_cuda *cuda)
{
    if (cuda->times_entered++) return;
    cuCtxPushCurrent(cuda->context);
    cuda->callers_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    cuThreadExchangeStreamCaptureMode(&cuda->callers_mode);
}

void lam_cuda_leave(lam_cuda *cuda)
{
    if (--cuda->times_entered) return;
    CUcontext ours;
    cuThreadExchangeStreamCaptureMode(&cuda->callers_mode);
    cuCtxPopCurrent(&ours);
}

/* Enters, and gives the runtime its real type. */
static lam_cuda *enter(lam_runtime *runtime)
{
    lam_cuda_enter((lam_cuda *)runtime);
    return (lam_cuda *)runtime;
}

static lam_status leave(lam_cuda *cuda, CUresult result, const char *doing)
{
    lam_cuda_leave(cuda);
    return lam_cuda_check(cuda, result, doing);
}

static lam_status count_devices(const lam_host *host, lam_context *ctx, int *count)
{
    CUresult result = cuInit(0);
    if (result == CUDA_SUCCESS) result = cuDeviceGetCount(count);
    if (result == CUDA_SUCCESS && *count == 0) result = CUDA_ERROR_NO_DEVICE;
    if (result == CUDA_SUCCESS) return LAM_OK;
    *count = 0;
    host->set_message(ctx, "CUDA is unavailable: the driver says: %s", text_of(result));
    return LAM_ERR_UNAVAILABLE;
}

static int attribute(CUdevice device, CUdevice_attribute which)
{
    int value = 0;
    cuDeviceGetAttribute(&value, which, device);
    return value;
}

static void inspect(CUdevice device, lam_gpu *gpu)
{
    cuDeviceGetName(gpu->name, sizeof gpu->name, device);
    gpu->architecture = 10 * attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                        attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    gpu->multiprocessors = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    gpu->shared_bytes = attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    gpu->cache_bytes = attribute(device, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
    cuDeviceTotalMem(&gpu->memory_bytes, device);
}

static void close_runtime(lam_runtime *runtime)
{
    lam_cuda *cuda = enter(runtime);
    lam_cuda_free_scratch(cuda, 0);
    if (cuda->alarm) cuMemFreeHost((void *)cuda->alarm);
    lam_cuda_close_libraries(cuda);
    lam_cuda_unload_all(cuda);
    if (cuda->started) cuEventDestroy(cuda->started);
    if (cuda->stopped) cuEventDestroy(cuda->stopped);
    /* The pool lingers until its tensors are freed. They outlive this runtime, so the primary
     * context is not released either. */
    if (cuda->pool) cuMemPoolDestroy(cuda->pool);
    lam_cuda_leave(cuda);
    runtime->host->release(runtime->ctx, runtime);
}

static const lam_backend backend = {
    .prefers_region = lam_cuda_prefers_region,
    .prefers_library = lam_cuda_prefers_library,
    .spills = lam_cuda_spills,
    .takes_bias = lam_cuda_takes_bias,
    .prepare_contraction = lam_cuda_prepare_contraction,
    .prepare_region = lam_cuda_prepare_region,
    .prepare_copy = lam_cuda_prepare_copy,
    .prepare_gather = lam_cuda_prepare_gather,
};

static lam_status open_runtime(const lam_runtime *base, lam_runtime **runtime)
{
    int count;
    lam_status status = count_devices(base->host, base->ctx, &count);
    if (status != LAM_OK) return status;
    lam_cuda opened = {.base = *base};
    if (base->device.index >= count)
        return LAM_CUDA_FAIL(&opened, LAM_ERR_UNAVAILABLE,
                             "there is no cuda:%d: the last GPU is cuda:%d", base->device.index,
                             count - 1);

    CUdevice device;
    CUresult result = cuDeviceGet(&device, base->device.index);
    if (result == CUDA_SUCCESS) result = cuDevicePrimaryCtxRetain(&opened.context, device);
    if (result != CUDA_SUCCESS) return lam_cuda_check(&opened, result, "starting");
    inspect(device, &opened.gpu);
    opened.base.backend = &backend;
    opened.base.chunk_bytes = (int64_t)LAM_CUDA_CHUNK_BYTES * opened.gpu.multiprocessors;
    opened.base.chunk_matrices = (int64_t)LAM_CUDA_CHUNK_MATRICES * opened.gpu.multiprocessors;

    lam_cuda *cuda = base->host->allocate(base->ctx, sizeof *cuda);
    if (!cuda) return LAM_ERR_NOMEM;
    *cuda = opened;
    *runtime = &cuda->base;
    return LAM_OK;
}

static void describe(lam_runtime *runtime, char *text, size_t size)
{
    const lam_gpu *gpu = &((lam_cuda *)runtime)->gpu;
    snprintf(text, size, "%s, sm_%d, %d multiprocessors, %zu MiB", gpu->name, gpu->architecture,
             gpu->multiprocessors, gpu->memory_bytes >> 20);
}

/* The device's own pool gives its memory back at every synchronization, and is not ours to tune. */
static CUresult make_pool(lam_cuda *cuda)
{
    CUmemPoolProps properties = {
        .allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {CU_MEM_LOCATION_TYPE_DEVICE, cuda->base.device.index},
    };
    cuuint64_t kept = cuda->gpu.memory_bytes / LAM_CUDA_POOL_DIVISOR;
    CUresult result = cuMemPoolCreate(&cuda->pool, &properties);
    if (result != CUDA_SUCCESS) return result;
    return cuMemPoolSetAttribute(cuda->pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept);
}

static lam_status allocate(lam_runtime *runtime, size_t bytes, void **memory)
{
    lam_cuda *cuda = enter(runtime);
    CUdeviceptr address = 0;
    CUresult result = cuda->pool ? CUDA_SUCCESS : make_pool(cuda);
    if (result == CUDA_SUCCESS)
        result = cuMemAllocFromPoolAsync(&address, bytes, cuda->pool, runtime->stream);
    *memory = (void *)address;
    return leave(cuda, result, "allocating a tensor");
}

static void release(lam_runtime *runtime, void *memory)
{
    lam_cuda *cuda = enter(runtime);
    cuMemFreeAsync((CUdeviceptr)memory, runtime->stream);
    lam_cuda_leave(cuda);
}

/* Not from the pool, which orders a release on one stream alone. cuMemFree waits for them all. */
static lam_status allocate_constant(lam_runtime *runtime, size_t bytes, void **memory)
{
    lam_cuda *cuda = enter(runtime);
    CUdeviceptr address = 0;
    const CUresult result = cuMemAlloc(&address, bytes);
    *memory = (void *)address;
    return leave(cuda, result, "allocating a constant");
}

static void release_constant(lam_runtime *runtime, void *memory)
{
    lam_cuda *cuda = enter(runtime);
    if (!lam_cuda_leave_to_graphs((CUdeviceptr)memory)) cuMemFree((CUdeviceptr)memory);
    lam_cuda_leave(cuda);
}

static void trim(lam_runtime *runtime, size_t least_bytes)
{
    lam_cuda *cuda = enter(runtime);
    lam_cuda_free_scratch(cuda, least_bytes);
    if (cuda->pool && least_bytes == 0) cuMemPoolTrimTo(cuda->pool, 0);
    lam_cuda_leave(cuda);
}

static lam_status transfer(lam_runtime *runtime, const void *from, void *to, size_t bytes)
{
    lam_cuda *cuda = enter(runtime);
    CUresult result = cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, bytes, runtime->stream);
    if (result == CUDA_SUCCESS) result = cuStreamSynchronize(runtime->stream);
    return leave(cuda, result, "copying a tensor");
}

static lam_status synchronize(lam_runtime *runtime)
{
    lam_cuda *cuda = enter(runtime);
    return leave(cuda, cuStreamSynchronize(runtime->stream), "waiting for its stream");
}

/* One GPU cannot address another's pool, so only a peer copy will do. */
static lam_status transfer_to_peer(lam_runtime *runtime, const void *from, lam_runtime *peer,
                                   void *to, size_t bytes)
{
    const lam_status status = synchronize(peer);
    if (status != LAM_OK) return status;
    lam_cuda *cuda = enter(runtime);
    CUresult result = cuMemcpyPeerAsync((CUdeviceptr)to, ((lam_cuda *)peer)->context,
                                        (CUdeviceptr)from, cuda->context, bytes, runtime->stream);
    if (result == CUDA_SUCCESS) result = cuStreamSynchronize(runtime->stream);
    return leave(cuda, result, "copying a tensor to another GPU");
}

static CUresult record(CUevent *event, CUstream stream)
{
    CUresult result = *event ? CUDA_SUCCESS : cuEventCreate(event, CU_EVENT_DEFAULT);
    return result == CUDA_SUCCESS ? cuEventRecord(*event, stream) : result;
}

static lam_status start_timer(lam_runtime *runtime)
{
    lam_cuda *cuda = enter(runtime);
    return leave(cuda, record(&cuda->started, runtime->stream), "starting the timer");
}

static lam_status stop_timer(lam_runtime *runtime, double *seconds)
{
    lam_cuda *cuda = enter(runtime);
    float milliseconds = 0;
    CUresult result = record(&cuda->stopped, runtime->stream);
    if (result == CUDA_SUCCESS) result = cuEventSynchronize(cuda->stopped);
    if (result == CUDA_SUCCESS)
        result = cuEventElapsedTime(&milliseconds, cuda->started, cuda->stopped);
    *seconds = 1e-3 * milliseconds;
    return leave(cuda, result, "stopping the timer");
}

/* LAM_PLUGIN_ENTRY */
LAM_API const lam_device_api lam_plugin_api = {
    .version = LAM_BACKEND_VERSION,
    .traits = &lam_cuda_traits,
    .count_devices = count_devices,
    .open = open_runtime,
    .close = close_runtime,
    .describe = describe,
    .allocate = allocate,
    .release = release,
    .allocate_constant = allocate_constant,
    .release_constant = release_constant,
    .transfer = transfer,
    .transfer_to_peer = transfer_to_peer,
    .synchronize = synchronize,
    .start_timer = start_timer,
    .stop_timer = stop_timer,
    .begin_run = lam_cuda_begin_run,
    .end_run = lam_cuda_end_run,
    .lend_to_graph = lam_cuda_lend_to_graph,
    .trim = trim,
};
