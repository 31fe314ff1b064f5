/* GPU memory for lamina.DeviceArray, which always works on the legacy default stream. */
#include "binding.h"

static lam_context *on_default_stream(int gpu)
{
    lam_context *ctx = thread_context();
    return ctx && succeeded(ctx, lam_set_stream(ctx, (lam_device){LAM_CUDA, gpu}, NULL)) ? ctx
                                                                                         : NULL;
}

PyObject *gpu_count(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    lam_context *ctx = thread_context();
    if (!ctx) return NULL;
    int count;
    lam_gpu_count(ctx, &count);
    return PyLong_FromLong(count);
}

PyObject *describe_gpu(PyObject *module, PyObject *index)
{
    (void)module;
    lam_device device = {.kind = LAM_CUDA};
    lam_context *ctx = thread_context();
    char text[256];
    if (!ctx || !PyArg_Parse(index, "i", &device.index) ||
        !succeeded(ctx, lam_describe_device(ctx, device, text, sizeof text)))
        return NULL;
    return PyUnicode_FromString(text);
}

static void free_memory(PyObject *capsule)
{
    /* A destructor may run while an exception is on its way. */
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    lam_tensor *memory = PyCapsule_GetPointer(capsule, NULL);
    lam_tensor_free(on_default_stream(memory->device.index), memory);
    free(memory);
    PyErr_Restore(type, value, traceback);
}

PyObject *allocate(PyObject *module, PyObject *args)
{
    (void)module;
    long long bytes;
    int gpu;
    lam_context *ctx = PyArg_ParseTuple(args, "Li", &bytes, &gpu) ? on_default_stream(gpu) : NULL;
    if (!ctx) return NULL;
    lam_tensor *memory = malloc(sizeof *memory);
    if (!memory) return PyErr_NoMemory();
    *memory =
        (lam_tensor){.dtype = LAM_UINT8, .device = {LAM_CUDA, gpu}, .rank = 1, .shape = {bytes}};

    PyObject *owner = NULL;
    if (succeeded(ctx, lam_tensor_allocate(ctx, memory)))
        owner = PyCapsule_New(memory, NULL, free_memory);
    if (owner) return Py_BuildValue("NK", owner, (unsigned long long)(uintptr_t)memory->data);
    lam_tensor_free(ctx, memory);
    free(memory);
    return NULL;
}

PyObject *transfer(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *source, *destination;
    lam_tensor from, to;
    if (!PyArg_ParseTuple(args, "OO", &source, &destination) || !view_capsule(source, &from) ||
        !view_capsule(destination, &to))
        return NULL;
    lam_context *ctx = on_default_stream((from.device.kind == LAM_CUDA ? from : to).device.index);
    if (!ctx) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    lam_status status = lam_transfer(ctx, &from, &to);
    PyEval_RestoreThread(thread);
    return succeeded(ctx, status) ? Py_NewRef(Py_None) : NULL;
}

PyObject *synchronize(PyObject *module, PyObject *args)
{
    (void)module;
    int gpu;
    lam_context *ctx = PyArg_ParseTuple(args, "i", &gpu) ? on_default_stream(gpu) : NULL;
    if (!ctx) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    lam_status status = lam_synchronize(ctx, (lam_device){LAM_CUDA, gpu});
    PyEval_RestoreThread(thread);
    return succeeded(ctx, status) ? Py_NewRef(Py_None) : NULL;
}
