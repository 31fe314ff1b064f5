/* What lamina.debug.print needs: a node for the graph, and a handler for the lines of a run. */
#include "binding.h"

PyObject *graph_print(PyObject *module, PyObject *args)
{
    (void)module;
    lam_graph *g;
    const char *format;
    PyObject *ids;
    size_t count = 0;
    lam_context *ctx =
        PyArg_ParseTuple(args, "O&sO", read_graph, &g, &format, &ids) ? thread_context() : NULL;
    lam_var *values = ctx ? read_vars(ids, &count) : NULL;
    if (!values) return NULL;
    lam_debug_print(g, format, count, values);
    PyMem_Free(values);
    return succeeded(ctx, lam_graph_status(g)) ? PyList_New(0) : NULL;
}

/* (contents, dtype, shape) */
static PyObject *copy_of(const lam_tensor *x)
{
    Py_ssize_t size = (Py_ssize_t)lam_dtype_size(x->dtype);
    for (int axis = 0; axis < x->rank; axis++) size *= x->shape[axis];
    return Py_BuildValue("NsN", PyBytes_FromStringAndSize(x->data, size), lam_dtype_name(x->dtype),
                         tuple_of(x->shape, x->rank));
}

static bool write_line(const char *format, size_t count, const lam_tensor *values)
{
    PyObject *copies = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; copies && i < count; i++) {
        PyObject *copy = copy_of(&values[i]);
        if (!copy || PyTuple_SetItem(copies, (Py_ssize_t)i, copy) < 0) Py_CLEAR(copies);
    }
    PyObject *write = copies ? import_from("lamina._formats", "write_line") : NULL;
    PyObject *result = write ? PyObject_CallFunction(write, "sO", format, copies) : NULL;
    Py_XDECREF(result);
    Py_XDECREF(write);
    Py_XDECREF(copies);
    return result != NULL;
}

int print_in_python(void *unused, const char *format, size_t count, const lam_tensor *values)
{
    (void)unused;
    const python_visit visit = begin_visit();
    const bool has_written = write_line(format, count, values);
    end_visit(visit);
    return !has_written;
}

int print_unraisably(void *unused, const char *format, size_t count, const lam_tensor *values)
{
    (void)unused;
    const python_visit visit = begin_visit();
    const bool has_written = write_line(format, count, values);
    if (!has_written) PyErr_WriteUnraisable(NULL);
    end_visit(visit);
    return !has_written;
}
