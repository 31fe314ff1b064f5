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

bool view_ndarray(PyObject *object, bool writable, lam_tensor *tensor)
{
    if (!PyArray_CheckExact(object)) return false;
    PyArrayObject *array = (PyArrayObject *)object;
    int kind = 0;
    while (kind < N_DTYPES && dtypes[kind].number != PyArray_TYPE(array)) kind++;
    if (kind == N_DTYPES || PyArray_NDIM(array) > LAM_MAX_RANK ||
        !(writable ? PyArray_ISBEHAVED(array) : PyArray_ISBEHAVED_RO(array)))
        return false;

    tensor->data = PyArray_DATA(array);
    tensor->dtype = dtypes[kind].dtype;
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

PyObject *new_ndarray(lam_tensor *tensor)
{
    int kind = 0;
    while (kind < N_DTYPES - 1 && dtypes[kind].dtype != tensor->dtype) kind++;
    npy_intp shape[LAM_MAX_RANK];
    for (int axis = 0; axis < tensor->rank; axis++) shape[axis] = tensor->shape[axis];
    PyObject *array = PyArray_SimpleNew(tensor->rank, shape, dtypes[kind].number);
    if (array) tensor->data = PyArray_DATA((PyArrayObject *)array);
    return array;
}

PyObject *ndarray_or_scalar(PyObject *array)
{
    return PyArray_Return((PyArrayObject *)array);
}
