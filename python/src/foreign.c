/* PyTorch's and CuPy's arrays, read where they lie. A capsule for each, made in Python, would take
 * longer than a short program does on a GPU. What is not plain is left to lamina._kinds. */
#include "binding.h"

enum { IS_ZERO, IS_NEG, IS_CONJ, SHAPE, STRIDES, DTYPE, DATA, PTR, DEVICE_ID, N_NAMES };
static PyObject *names[N_NAMES];
static PyObject *tensor_type, *parameter_type, *cupy_type;
static const struct dl_exchange *torch_exchange;

bool foreign_init(void)
{
    static const char *const texts[] = {"_is_zerotensor", "is_neg",  "is_conj",
                                        "shape",          "strides", "dtype",
                                        "data",           "ptr",     "device_id"};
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
    Py_RETURN_NONE;
}

PyObject *set_cupy_type(PyObject *module, PyObject *type)
{
    (void)module;
    cupy_type = Py_NewRef(type);
    Py_RETURN_NONE;
}

static bool denies(PyObject *object, int method)
{
    PyObject *answer = PyObject_CallMethodObjArgs(object, names[method], NULL);
    const bool is_false = answer == Py_False;
    Py_XDECREF(answer);
    return is_false;
}

/* PyTorch may put off a negation or a conjugation, and give no memory to zeros. */
static bool view_torch(PyObject *object, lam_tensor *tensor)
{
    return view_by_exchange(torch_exchange, object, tensor) && denies(object, IS_ZERO) &&
           denies(object, IS_NEG) && (tensor->dtype < LAM_COMPLEX64 || denies(object, IS_CONJ));
}

static bool read_cupy(PyObject *const *fields, lam_tensor *tensor)
{
    const Py_ssize_t rank = PyTuple_Size(fields[SHAPE]);
    tensor->rank = (int)rank;
    tensor->dtype = dtype_of_descriptor(fields[DTYPE]);
    tensor->device = (lam_device){LAM_CUDA, (int)PyLong_AsLong(fields[DEVICE_ID])};
    tensor->data = PyLong_AsVoidPtr(fields[PTR]);
    if (PyErr_Occurred() || rank > LAM_MAX_RANK || tensor->dtype == LAM_NO_DTYPE ||
        !read_integers(fields[SHAPE], rank, tensor->shape) ||
        !read_integers(fields[STRIDES], rank, tensor->strides))
        return false;
    for (int axis = 0; axis < rank; axis++)
        tensor->strides[axis] /= (int64_t)lam_dtype_size(tensor->dtype);
    return true;
}

static bool view_cupy(PyObject *object, lam_tensor *tensor)
{
    PyObject *fields[N_NAMES] = {0};
    bool ok = true;
    for (int i = SHAPE; ok && i < N_NAMES; i++) {
        fields[i] = PyObject_GetAttr(i > DATA ? fields[DATA] : object, names[i]);
        ok = fields[i];
    }
    ok = ok && read_cupy(fields, tensor);
    for (int i = SHAPE; i < N_NAMES; i++) Py_XDECREF(fields[i]);
    return ok;
}

leaf_sort view_foreign(PyObject *object, lam_tensor *tensor)
{
    const PyObject *type = (PyObject *)Py_TYPE(object);
    if ((type == tensor_type || type == parameter_type) && view_torch(object, tensor))
        return TORCH_LEAF;
    if (type == cupy_type && view_cupy(object, tensor)) return CUPY_LEAF;
    PyErr_Clear();
    return NOT_PLAIN;
}
