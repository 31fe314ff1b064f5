/* An operation's parameters, from Python objects. */
#include "binding.h"

static bool read_list(PyObject *object, lam_list *list)
{
    Py_ssize_t count = PySequence_Size(object);
    if (count < 0) return false;
    int64_t *items = PyMem_Calloc(count + 1, sizeof *items);
    if (!items) return PyErr_NoMemory();
    *list = (lam_list){items, count};
    return read_integers(object, count, items);
}

bool add_param(call_params *params, PyObject *object)
{
    const lam_op *op = params->op;
    if (params->count == op->n_params)
        return PyErr_Format(PyExc_TypeError, "%s: too many parameters", op->name);
    const lam_param_info *info = &op->params[params->count];
    lam_param *param = &params->values[params->count++];
    *param = info->preset;
    if (object == Py_None) return true;

    Py_ssize_t length;
    switch (info->kind) {
    case LAM_PARAM_BOOL: param->integer = PyObject_IsTrue(object); break;
    case LAM_PARAM_INTEGER: param->integer = PyNumber_AsSsize_t(object, NULL); break;
    case LAM_PARAM_REAL: param->real = PyFloat_AsDouble(object); break;
    case LAM_PARAM_LIST: read_list(object, &param->list); break;
    case LAM_PARAM_TEXT:
        param->text = PyUnicode_AsUTF8AndSize(object, &length);
        if (param->text && strlen(param->text) != (size_t)length)
            return PyErr_Format(PyExc_ValueError, "%s: the %s has a NUL character", op->name,
                                info->name);
    }
    if (!PyErr_Occurred()) return true;
    if (!PyErr_ExceptionMatches(PyExc_TypeError)) return false;
    static const char *const wanted[] = {"a bool", "an integer", "a real number", "a string",
                                         "a sequence of integers"};
    PyErr_Clear();
    return PyErr_Format(PyExc_TypeError, "%s: %s must be %s, not %R", op->name, info->name,
                        wanted[info->kind], object);
}

bool add_params(call_params *params, PyObject *tuple)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); i++)
        if (!add_param(params, PyTuple_GetItem(tuple, i))) return false;
    return true;
}

void free_params(call_params *params)
{
    for (size_t i = 0; i < params->count; i++)
        if (params->op->params[i].kind == LAM_PARAM_LIST)
            PyMem_Free((void *)params->values[i].list.items);
}
