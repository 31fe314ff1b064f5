/* Operations on plain CPU tensors of PyTorch's, with no Python code in between. A call that PyTorch
 * has to see, to differentiate or to trace it, is left to lamina._dispatch. */
#include "binding.h"

static PyObject *torch, *empty, *is_grad_enabled, *any_requires_grad, *watchers;
static PyObject *known_options;

PyObject *set_torch_functions(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *library, *asker, *tests;
    if (!PyArg_ParseTuple(args, "OOO!", &library, &asker, &PyTuple_Type, &tests) ||
        !(known_options = PyDict_New()) || !(empty = PyObject_GetAttrString(library, "empty")) ||
        !(is_grad_enabled = PyObject_GetAttrString(library, "is_grad_enabled")))
        return NULL;
    any_requires_grad = Py_NewRef(asker);
    watchers = Py_NewRef(tests);
    torch = Py_NewRef(library);
    return Py_NewRef(Py_None);
}

/* Steals the answer to a question. If there is none, Python's path will meet the error again. */
static bool is_no(PyObject *answer)
{
    const bool no = answer && PyObject_Not(answer) == 1;
    Py_XDECREF(answer);
    PyErr_Clear();
    return no;
}

bool are_unwatched_tensors(PyObject *inputs)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(inputs); i++)
        if (!is_torch_tensor(PyTuple_GetItem(inputs, i))) return false;
    if (!torch || !(is_no(PyObject_CallObject(any_requires_grad, inputs)) ||
                    is_no(PyObject_CallNoArgs(is_grad_enabled))))
        return false;
    for (Py_ssize_t i = 0; i < PyTuple_Size(watchers); i++)
        if (!is_no(PyObject_CallNoArgs(PyTuple_GetItem(watchers, i)))) return false;
    return true;
}

/* Autograd must be told of a write, which Python's path does. */
static bool view_tensor(PyObject *object, bool writable, lam_tensor *tensor)
{
    return !writable && view_foreign(object, tensor) == TORCH_LEAF &&
           tensor->device.kind == LAM_CPU;
}

/* The keywords of torch.empty, borrowed. They are kept, since naming a device is slow. */
static PyObject *options_for(const lam_tensor *tensor)
{
    PyObject *key = PyLong_FromLong(tensor->dtype);
    PyObject *options = key ? PyDict_GetItem(known_options, key) : NULL;
    if (key && !options) {
        PyObject *device = PyObject_CallMethod(torch, "device", "s", "cpu");
        PyObject *dtype =
            device ? PyObject_GetAttrString(torch, lam_dtype_name(tensor->dtype)) : NULL;
        PyObject *made = Py_BuildValue("{sNsN}", "dtype", dtype, "device", device);
        if (made && PyDict_SetItem(known_options, key, made) == 0) options = made;
        Py_XDECREF(made);
    }
    Py_XDECREF(key);
    return options;
}

/* DLPack's exchange could make one sooner, but with a storage that cannot be resized. */
static PyObject *new_tensor(lam_context *ctx, lam_tensor *tensor)
{
    (void)ctx;
    PyObject *sizes = tensor->rank ? tuple_of(tensor->shape, tensor->rank) : Py_BuildValue("(())");
    PyObject *options = sizes ? Py_XNewRef(options_for(tensor)) : NULL;
    PyObject *array = options ? PyObject_Call(empty, sizes, options) : NULL;
    Py_XDECREF(sizes);
    Py_XDECREF(options);
    if (array && !view_new_tensor(array, tensor)) Py_CLEAR(array);
    return array;
}

const array_kind torch_tensors = {view_tensor, new_tensor, NULL};
