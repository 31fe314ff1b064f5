/* PyTorch's and CuPy's arrays, read where they lie. A capsule for each, made in Python, would take
 * longer than a short program does on a GPU. What is not plain is left to lamina._kinds. */
#include "binding.h"

/* After those of a CuPy array's fields. */
enum { DATA = GPU_FIELDS, IS_NEG, IS_CONJ, OFFSET, STORAGE, N_BYTES, N_NAMES };
static PyObject *names[N_NAMES];
static PyObject *tensor_type, *parameter_type, *cupy_type;
static const struct dl_exchange *torch_exchange;

bool foreign_init(void)
{
    static const char *const texts[] = {
        "shape",  "dtype",   "strides",        "device_id",       "ptr",   "data",
        "is_neg", "is_conj", "storage_offset", "untyped_storage", "nbytes"};
    for (int i = 0; i < N_NAMES; i++)
        if (!(names[i] = PyUnicode_InternFromString(texts[i]))) return false;
    return true;
}

PyObject *set_torch_types(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *tensor, *parameter;
    if (!PyArg_ParseTuple(args, "OO", &tensor, &parameter)) return NULL;
    if ((torch_exchange = exchange_of(tensor))) {
        tensor_type = Py_NewRef(tensor);
        parameter_type = Py_NewRef(parameter);
    }
    return Py_NewRef(Py_None);
}

PyObject *set_cupy_type(PyObject *module, PyObject *type)
{
    (void)module;
    cupy_type = Py_NewRef(type);
    return Py_NewRef(Py_None);
}

static bool denies(PyObject *object, int method)
{
    PyObject *answer = PyObject_CallMethodObjArgs(object, names[method], NULL);
    const bool is_false = answer == Py_False;
    Py_XDECREF(answer);
    return is_false;
}

/* What a method gives; or 0, with an exception. */
static size_t size_from(PyObject *object, int method)
{
    PyObject *answer = PyObject_CallMethodObjArgs(object, names[method], NULL);
    const size_t size = answer ? PyLong_AsSize_t(answer) : 0;
    Py_XDECREF(answer);
    return size;
}

/* A storage may have been shrunk. A view of one with no memory, such as that of PyTorch's lazy
 * zeros, points as far past NULL as its offset says. */
static bool lies_in_storage(PyObject *object, const lam_tensor *tensor)
{
    const size_t offset = size_from(object, OFFSET), size = lam_dtype_size(tensor->dtype);
    if (PyErr_Occurred() || (uintptr_t)tensor->data <= offset * size) return false;
    size_t end = offset + 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        end += (size_t)(tensor->shape[axis] - 1) * (size_t)tensor->strides[axis];
    PyObject *storage = PyObject_CallMethodObjArgs(object, names[STORAGE], NULL);
    const size_t bytes = storage ? size_from(storage, N_BYTES) : 0;
    Py_XDECREF(storage);
    return !PyErr_Occurred() && end <= bytes / size;
}

/* PyTorch may put off a negation or a conjugation. */
static bool view_torch(PyObject *object, lam_tensor *tensor)
{
    return view_by_exchange(torch_exchange, object, tensor) && lies_in_storage(object, tensor) &&
           denies(object, IS_NEG) && (tensor->dtype < LAM_COMPLEX64 || denies(object, IS_CONJ));
}

static bool view_cupy(PyObject *object, lam_tensor *tensor)
{
    PyObject *fields[GPU_FIELDS], *memory = PyObject_GetAttr(object, names[DATA]);
    for (int i = 0; i < GPU_FIELDS; i++)
        fields[i] =
            PyErr_Occurred() ? NULL : PyObject_GetAttr(i < FIELD_GPU ? object : memory, names[i]);
    const bool ok = consume_gpu_fields(fields, tensor);
    Py_XDECREF(memory);
    for (int axis = 0; ok && axis < tensor->rank; axis++)
        tensor->strides[axis] /= (int64_t)lam_dtype_size(tensor->dtype);
    return ok;
}

bool is_torch_tensor(PyObject *object)
{
    const PyObject *type = (PyObject *)Py_TYPE(object);
    return type == tensor_type || type == parameter_type;
}

bool view_new_tensor(PyObject *object, lam_tensor *tensor)
{
    return view_by_exchange(torch_exchange, object, tensor);
}

leaf_sort view_foreign(PyObject *object, lam_tensor *tensor)
{
    if (is_torch_tensor(object) && view_torch(object, tensor)) return TORCH_LEAF;
    if ((PyObject *)Py_TYPE(object) == cupy_type && view_cupy(object, tensor)) return CUPY_LEAF;
    PyErr_Clear();
    return NOT_PLAIN;
}

PyObject *is_plain(PyObject *module, PyObject *array)
{
    (void)module;
    lam_tensor unused;
    return PyBool_FromLong(view_foreign(array, &unused) != NOT_PLAIN);
}
