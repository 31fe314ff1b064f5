/* A program as a custom call of XLA's. One handler serves them all, and needs no GIL.
 *
 * Python offers a program under a key, which the call names. XLA instantiates the call as it makes
 * an executable, and that takes a share of the program until the executable goes. A key that is not
 * on offer, as one from another process may be, is an error then. */
#include "binding.h"

#include <sys/queue.h>

#include "xla_abi.h"

enum { KEY_BYTES = 32, FEW_TENSORS = 8 };

typedef struct offer {
    char key[KEY_BYTES];
    held_program *held;
    lam_flags flags;
    size_t owners; /* its capsule, and each instance of a call */
    LIST_ENTRY(offer) link;
} offer;

/* The process's lock guards the list, and the count of each one's owners. */
static LIST_HEAD(, offer) offers;

static offer *take_offer(const xla_text *key)
{
    offer *found;
    lock_process();
    LIST_FOREACH (found, &offers, link)
        if (key->len == KEY_BYTES && memcmp(found->key, key->ptr, KEY_BYTES) == 0) break;
    if (found) found->owners++;
    unlock_process();
    return found;
}

static void drop_offer(void *state)
{
    offer *dropped = state;
    lock_process();
    const bool is_last = --dropped->owners == 0;
    if (is_last) LIST_REMOVE(dropped, link);
    unlock_process();
    if (!is_last) return;

    pool_forget(dropped->held->program);
    pooled_context *pooled = pool_take();
    drop_program(pooled ? pooled->ctx : NULL, dropped->held);
    pool_give_back(pooled);
    free(dropped);
}

static void free_offer(PyObject *capsule)
{
    drop_offer(PyCapsule_GetPointer(capsule, "lamina offer"));
}

PyObject *xla_offer(PyObject *module, PyObject *args)
{
    (void)module;
    held_program *held;
    const char *key;
    Py_ssize_t length;
    int check;
    if (!PyArg_ParseTuple(args, "O&s#p", read_program, &held, &key, &length, &check)) return NULL;
    if (length != KEY_BYTES) return PyErr_Format(PyExc_ValueError, "a key has %d bytes", KEY_BYTES);
    offer *made = malloc(sizeof *made);
    if (!made) return PyErr_NoMemory();
    *made = (offer){.held = held, .flags = check ? LAM_CHECK : 0, .owners = 1};
    memcpy(made->key, key, KEY_BYTES);
    held->owners++;
    lock_process();
    LIST_INSERT_HEAD(&offers, made, link);
    unlock_process();
    PyObject *capsule = PyCapsule_New(made, "lamina offer", free_offer);
    if (!capsule) drop_offer(made);
    return capsule;
}

/* A plug-in has its own copy of XLA, and so its own number for the type of an instance's state. */
static int64_t state_types[] = {[LAM_CPU] = 0, [LAM_CUDA] = 0};
static xla_type_info state_info = {{sizeof state_info, NULL}, drop_offer};

static xla_state_args state_of(const xla_frame *frame, lam_device_kind kind, offer *state)
{
    return (xla_state_args){
        {sizeof(xla_state_args), NULL}, frame->ctx, XLA_INSTANTIATE, &state_types[kind], state};
}

static xla_error *failure(const xla_frame *frame, int code, const char *message)
{
    return frame->api->create_error(
        &(xla_error_args){{sizeof(xla_error_args), NULL}, message, code});
}

static xla_error *out_of_memory(const xla_frame *frame)
{
    return failure(frame, XLA_RESOURCE_EXHAUSTED, "Lamina is out of memory");
}

static xla_error *instantiate(const xla_frame *frame, lam_device_kind kind)
{
    const bool has_key = frame->attrs.size == 1 && frame->attrs.types[0] == XLA_STRING;
    offer *found = has_key ? take_offer(frame->attrs.attrs[0]) : NULL;
    if (!found)
        return failure(frame, XLA_NOT_FOUND,
                       "this code calls a Lamina program that this process does not have; "
                       "trace the function again here, with jax.jit");
    xla_state_args args = state_of(frame, kind, found);
    xla_error *error = frame->api->set_state(&args);
    if (error) drop_offer(found);
    return error;
}

static lam_dtype dtype_of(int code)
{
    static const lam_dtype dtypes[] = {
        [XLA_PRED] = LAM_BOOL,     [XLA_S8] = LAM_INT8,       [XLA_S16] = LAM_INT16,
        [XLA_S32] = LAM_INT32,     [XLA_S64] = LAM_INT64,     [XLA_U8] = LAM_UINT8,
        [XLA_U16] = LAM_UINT16,    [XLA_U32] = LAM_UINT32,    [XLA_U64] = LAM_UINT64,
        [XLA_F16] = LAM_FLOAT16,   [XLA_F32] = LAM_FLOAT32,   [XLA_F64] = LAM_FLOAT64,
        [XLA_BF16] = LAM_BFLOAT16, [XLA_C64] = LAM_COMPLEX64, [XLA_C128] = LAM_COMPLEX128};
    return (size_t)code < sizeof dtypes / sizeof *dtypes ? dtypes[code] : LAM_NO_DTYPE;
}

/* The run reports a bad dtype or rank. */
static void view_buffers(const xla_buffers *buffers, lam_device device, lam_tensor *tensors)
{
    for (int64_t i = 0; i < buffers->size; i++) {
        const xla_buffer *each = buffers->args[i];
        tensors[i] = lam_tensor_of(each->data, dtype_of(each->dtype), (int)each->rank, each->dims);
        tensors[i].device = device;
    }
}

static int code_of(lam_status status)
{
    switch (status) {
    case LAM_ERR_NOMEM: return XLA_RESOURCE_EXHAUSTED;
    case LAM_ERR_UNAVAILABLE:
    case LAM_ERR_BACKEND:
    case LAM_ERR_INTERNAL: return XLA_INTERNAL;
    default: return XLA_INVALID_ARGUMENT;
    }
}

static xla_error *run_on(const xla_frame *frame, const offer *state, lam_device device,
                         void *stream, lam_tensor *tensors)
{
    pooled_context *pooled = pool_take();
    if (!pooled) return out_of_memory(frame);
    lam_tensor *outputs = tensors + frame->args.size;
    view_buffers(&frame->args, device, tensors);
    view_buffers(&frame->rets, device, outputs);
    const lam_run run = {state->held->program, tensors, frame->args.size, outputs,
                         frame->rets.size,     NULL,    state->flags};
    lam_status status =
        device.kind == LAM_CPU ? LAM_OK : lam_set_stream(pooled->ctx, device, stream);
    if (status == LAM_OK) status = lam_program_run(pooled->ctx, &run);
    xla_error *error =
        status == LAM_OK ? NULL : failure(frame, code_of(status), lam_last_error(pooled->ctx));
    pool_give_back(pooled);
    return error;
}

static xla_error *execute(const xla_frame *frame, lam_device_kind kind)
{
    xla_state_args state = state_of(frame, kind, NULL);
    xla_ordinal_args gpu = {{sizeof gpu, NULL}, frame->ctx, 0};
    xla_stream_args stream = {{sizeof stream, NULL}, frame->ctx, NULL};
    xla_error *error = frame->api->get_state(&state);
    if (!error && kind == LAM_CUDA) error = frame->api->get_ordinal(&gpu);
    if (!error && kind == LAM_CUDA) error = frame->api->get_stream(&stream);
    if (error) return error;

    const size_t count = frame->args.size + frame->rets.size;
    lam_tensor few[FEW_TENSORS], *tensors = count > FEW_TENSORS ? calloc(count, sizeof *few) : few;
    if (!tensors) return out_of_memory(frame);
    const lam_device device = {kind, gpu.device_ordinal};
    error = run_on(frame, state.state, device, stream.stream, tensors);
    if (tensors != few) free(tensors);
    return error;
}

/* XLA also calls a handler as it registers it, to ask for its version. With no traits, the call is
 * kept out of XLA's CUDA graphs, since it may wait for its checks. */
static xla_error *handle(const xla_frame *frame, lam_device_kind kind)
{
    const xla_extension *extension = frame->header.extension_start;
    if (extension && extension->type == XLA_METADATA) {
        xla_metadata *metadata = ((const xla_metadata_extension *)extension)->metadata;
        metadata->api_version = (xla_version){{sizeof(xla_version), NULL}, XLA_MAJOR, XLA_MINOR};
        metadata->traits = 0;
        return NULL;
    }
    return frame->stage == XLA_INSTANTIATE ? instantiate(frame, kind) : execute(frame, kind);
}

static xla_error *handle_on_cpu(const xla_frame *frame)
{
    return handle(frame, LAM_CPU);
}

static xla_error *handle_on_gpu(const xla_frame *frame)
{
    return handle(frame, LAM_CUDA);
}

PyObject *xla_target(PyObject *module, PyObject *is_gpu)
{
    (void)module;
    const lam_device_kind kind = is_gpu == Py_True ? LAM_CUDA : LAM_CPU;
    const union {
        xla_error *(*function)(const xla_frame *);
        void *address;
    } handler = {kind == LAM_CUDA ? handle_on_gpu : handle_on_cpu};
    return Py_BuildValue("NNN", PyCapsule_New(handler.address, NULL, NULL),
                         PyCapsule_New(&state_types[kind], NULL, NULL),
                         PyCapsule_New(&state_info, NULL, NULL));
}
