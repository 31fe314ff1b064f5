/* NumPy arrays, through NumPy's own C interface: the buffer protocol and numpy.empty together
 * would cost a small product more than NumPy takes for the whole of it. */
#include "binding.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

static const struct {
    int number;
    lam_dtype dtype;
} dtypes[] = {
    {NPY_FLOAT64, LAM_FLOAT64}, {NPY_FLOAT32, LAM_FLOAT32},     {NPY_INT64, LAM_INT64},
    {NPY_INT32, LAM_INT32},     {NPY_COMPLEX64, LAM_COMPLEX64}, {NPY_COMPLEX128, LAM_COMPLEX128},
    {NPY_FLOAT16, LAM_FLOAT16}, {NPY_BOOL, LAM_BOOL},           {NPY_INT8, LAM_INT8},
    {NPY_INT16, LAM_INT16},     {NPY_UINT8, LAM_UINT8},         {NPY_UINT16, LAM_UINT16},
    {NPY_UINT32, LAM_UINT32},   {NPY_UINT64, LAM_UINT64},
};
enum { N_DTYPES = sizeof dtypes / sizeof *dtypes };

bool numpy_init(void)
{
    return PyArray_ImportNumPyAPI() == 0;
}

static lam_dtype dtype_numbered(int number)
{
    for (int i = 0; i < N_DTYPES; i++)
        if (dtypes[i].number == number) return dtypes[i].dtype;
    return LAM_NO_DTYPE;
}

lam_dtype dtype_of_descriptor(PyObject *descriptor)
{
    if (!PyArray_DescrCheck(descriptor)) return LAM_NO_DTYPE;
    return dtype_numbered(((PyArray_Descr *)descriptor)->type_num);
}

PyObject *descriptor_of(lam_dtype dtype)
{
    for (int i = 0; i < N_DTYPES; i++)
        if (dtypes[i].dtype == dtype) return (PyObject *)PyArray_DescrFromType(dtypes[i].number);
    PyObject *dtype_named = import_from("lamina._host", "dtype_named");
    PyObject *descriptor =
        dtype_named ? PyObject_CallFunction(dtype_named, "s", lam_dtype_name(dtype)) : NULL;
    Py_XDECREF(dtype_named);
    return descriptor;
}

static bool view_ndarray(PyObject *object, bool writable, lam_tensor *tensor)
{
    if (!PyArray_CheckExact(object)) return false;
    PyArrayObject *array = (PyArrayObject *)object;
    tensor->dtype = dtype_numbered(PyArray_TYPE(array));
    if (tensor->dtype == LAM_NO_DTYPE || PyArray_NDIM(array) > LAM_MAX_RANK ||
        !(writable ? PyArray_ISBEHAVED(array) : PyArray_ISBEHAVED_RO(array)))
        return false;

    tensor->data = PyArray_DATA(array);
    tensor->device = (lam_device){LAM_CPU, 0};
    tensor->rank = PyArray_NDIM(array);
    int size = (int)PyArray_ITEMSIZE(array), shift = __builtin_ctz(size);
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (PyArray_STRIDE(array, axis) & (size - 1)) return false;
        tensor->shape[axis] = PyArray_DIM(array, axis);
        tensor->strides[axis] = PyArray_STRIDE(array, axis) >> shift;
    }
    return true;
}

static PyObject *new_ndarray(lam_context *ctx, lam_tensor *tensor)
{
    (void)ctx;
    npy_intp shape[LAM_MAX_RANK];
    for (int axis = 0; axis < tensor->rank; axis++) shape[axis] = tensor->shape[axis];
    PyArray_Descr *descriptor = (PyArray_Descr *)descriptor_of(tensor->dtype);
    PyObject *array =
        descriptor ? PyArray_SimpleNewFromDescr(tensor->rank, shape, descriptor) : NULL;
    if (array) tensor->data = PyArray_DATA((PyArrayObject *)array);
    return array;
}

static PyObject *ndarray_or_scalar(PyObject *array)
{
    return PyArray_Return((PyArrayObject *)array);
}

const array_kind ndarrays = {view_ndarray, new_ndarray, ndarray_or_scalar};
