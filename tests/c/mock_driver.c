#include "mock_driver.h"

#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(default)
#include <cublas_v2.h>
#include <cuda.h>
#pragma GCC visibility pop

enum { GPUS = 2, MOST_BLOCKS = 64 };

typedef struct block {
    char *start;
    size_t bytes;
    int gpu;
    bool is_from_pool;
} block;

typedef struct mock_object {
    CUhostFn destroy;
    void *argument;
} mock_object;

static mock_driver driver = {.architecture = 90};
static block blocks[MOST_BLOCKS];
static struct CUctx_st {
    int gpu;
} contexts[GPUS] = {{0}, {1}}, *current;

mock_driver *the_mock_driver(void)
{
    return &driver;
}

static block *block_at(CUdeviceptr address)
{
    for (block *each = blocks; each < blocks + MOST_BLOCKS; each++)
        if (address - (CUdeviceptr)each->start < each->bytes) return each;
    return NULL;
}

bool mock_is_allocated(const void *memory)
{
    return block_at((CUdeviceptr)memory);
}

void mock_destroy_graph(mock_graph *graph)
{
    while (graph->n_objects)
        cuUserObjectRelease((CUuserObject)graph->objects[--graph->n_objects], 1);
}

/* Devices */

CUresult cuDeviceGetCount(int *count)
{
    *count = GPUS;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int index)
{
    *device = index;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device)
{
    (void)device;
    switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = driver.architecture / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = driver.architecture % 10; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 100; break;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: *value = 40 << 20; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = 99 << 10; break;
    default: return CUDA_ERROR_NOT_SUPPORTED;
    }
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
    (void)device;
    *bytes = (size_t)16 << 30;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    *context = &contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    *context = current;
    current = NULL;
    return CUDA_SUCCESS;
}

/* NVRTC asks any driver that it finds. */
CUresult cuGetExportTable(const void **table, const CUuuid *id)
{
    (void)id;
    *table = NULL;
    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    (void)module, (void)image;
    driver.modules++;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module)
{
    (void)module;
    driver.modules--;
    return CUDA_SUCCESS;
}

/* Memory */

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
    block *vacant = blocks;
    while (vacant->start)
        if (++vacant == blocks + MOST_BLOCKS) return CUDA_ERROR_OUT_OF_MEMORY;
    *vacant = (block){malloc(bytes), bytes, current->gpu, false};
    *address = (CUdeviceptr)vacant->start;
    driver.bytes += bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address)
{
    block *freed = block_at(address);
    if (!freed || !current) abort();
    if (driver.awaited && !freed->is_from_pool) driver.awaited->is_busy = false;
    driver.bytes -= freed->bytes;
    free(freed->start);
    *freed = (block){0};
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned flags)
{
    (void)flags;
    return (*memory = malloc(bytes)) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFreeHost(void *memory)
{
    free(memory);
    return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes, CUmemoryPool pool,
                                 CUstream stream)
{
    (void)pool, (void)stream;
    const CUresult result = cuMemAlloc(address, bytes);
    if (result == CUDA_SUCCESS) block_at(*address)->is_from_pool = true;
    return result;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
    (void)stream;
    return cuMemFree(address);
}

/* A context reaches the host's memory, and that of its own GPU. */
static bool can_reach(CUcontext context, CUdeviceptr address)
{
    const block *found = block_at(address);
    return !found || found->gpu == context->gpu;
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext receiver, CUdeviceptr from, CUcontext sender,
                           size_t bytes, CUstream stream)
{
    if (!can_reach(receiver, to) || !can_reach(sender, from)) return CUDA_ERROR_ILLEGAL_ADDRESS;
    if (driver.awaited && driver.awaited->is_busy) return CUDA_ERROR_NOT_READY;
    if (stream) ((mock_stream *)stream)->is_busy = true;
    memcpy((void *)to, (const void *)from, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    return cuMemcpyPeerAsync(to, current, from, current, bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    return cuMemcpyAsync((CUdeviceptr)to, from, bytes, stream);
}

/* Streams and graphs */

static mock_graph *graph_of(CUstream stream)
{
    return stream ? ((mock_stream *)stream)->capturing : NULL;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    if (graph_of(stream)) abort();
    if (stream) ((mock_stream *)stream)->is_busy = false;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    *status = graph_of(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                CUgraph *graph, const CUgraphNode **dependencies,
#if CUDA_VERSION >= 13000
                                __attribute__((unused)) const CUgraphEdgeData **edges,
#endif
                                size_t *n_dependencies)
{
    (void)dependencies, (void)n_dependencies;
    *graph = (CUgraph)graph_of(stream);
    if (*graph) *id = graph_of(stream)->id;
    return cuStreamIsCapturing(stream, status);
}

/* An object has one reference, which may move to a graph. */
CUresult cuUserObjectCreate(CUuserObject *object, void *argument, CUhostFn destroy, unsigned count,
                            unsigned flags)
{
    if (count != 1 || flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) return CUDA_ERROR_INVALID_VALUE;
    mock_object *made = malloc(sizeof *made);
    if (!made) return CUDA_ERROR_OUT_OF_MEMORY;
    *made = (mock_object){destroy, argument};
    *object = (CUuserObject)made;
    return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags)
{
    mock_graph *owner = (mock_graph *)graph;
    if (count != 1 || flags != CU_GRAPH_USER_OBJECT_MOVE || owner->n_objects == MOCK_MOST_OBJECTS)
        return CUDA_ERROR_INVALID_VALUE;
    owner->objects[owner->n_objects++] = (mock_object *)object;
    return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count)
{
    (void)count;
    mock_object *released = (mock_object *)object;
    released->destroy(released->argument);
    free(released);
    return CUDA_SUCCESS;
}

/* The rest succeed, and do nothing. Each is defined under the symbol that its header maps it to. */
#define QUOTED(symbol) #symbol
#define SUCCEEDS(name)                                                                             \
    LAM_API int mock_##name(void) __asm__(QUOTED(name));                                           \
    int mock_##name(void)                                                                          \
    {                                                                                              \
        return 0;                                                                                  \
    }

SUCCEEDS(cuDeviceGetName)
SUCCEEDS(cuEventCreate)
SUCCEEDS(cuEventDestroy)
SUCCEEDS(cuEventElapsedTime)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuEventSynchronize)
SUCCEEDS(cuFuncSetAttribute)
SUCCEEDS(cuGetErrorString)
SUCCEEDS(cuInit)
SUCCEEDS(cuLaunchCooperativeKernel)
SUCCEEDS(cuLaunchKernel)
SUCCEEDS(cuMemPoolCreate)
SUCCEEDS(cuMemPoolDestroy)
SUCCEEDS(cuMemPoolSetAttribute)
SUCCEEDS(cuMemPoolTrimTo)
SUCCEEDS(cuMemcpy2DAsync)
SUCCEEDS(cuMemsetD8Async)
SUCCEEDS(cuModuleGetFunction)
SUCCEEDS(cuOccupancyMaxActiveBlocksPerMultiprocessor)
SUCCEEDS(cuThreadExchangeStreamCaptureMode)
SUCCEEDS(cublasCreate)
SUCCEEDS(cublasSetMathMode)
