/* lamina._core. Its functions are described in lamina/_core.pyi. */
#include "binding.h"

PyObject *tuple_of(const int64_t *items, int count)
{
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(items[i]);
        if (!item || PyTuple_SetItem(tuple, i, item) < 0) Py_CLEAR(tuple);
    }
    return tuple;
}

bool read_integers(PyObject *sequence, Py_ssize_t count, int64_t *items)
{
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = PySequence_GetItem(sequence, i);
        items[i] = item ? PyNumber_AsSsize_t(item, NULL) : -1;
        Py_XDECREF(item);
        if (items[i] == -1 && PyErr_Occurred()) return false;
    }
    return true;
}

PyObject *import_from(const char *module, const char *name)
{
    PyObject *imported = PyImport_ImportModule(module);
    PyObject *attribute = imported ? PyObject_GetAttrString(imported, name) : NULL;
    Py_XDECREF(imported);
    return attribute;
}

static PyMethodDef functions[] = {
    {"operation", operation, METH_O, NULL},
    {"has_operation", has_operation, METH_O, NULL},
    {"infer", infer, METH_VARARGS, NULL},
    {"run", run, METH_VARARGS, NULL},
    {"make_capsule", make_capsule, METH_VARARGS, NULL},
    {"describe_capsule", describe_capsule, METH_O, NULL},
    {"checksum", checksum, METH_O, NULL},
    {"work_alone", work_alone, METH_O, NULL},
    {"configure", configure, METH_VARARGS, NULL},
    {"settings", settings, METH_NOARGS, NULL},
    {"release_memory", release_memory, METH_NOARGS, NULL},
    {"set_device_array_type", set_device_array_type, METH_O, NULL},
    {"is_plain", is_plain, METH_O, NULL},
    {"set_torch_types", set_torch_types, METH_VARARGS, NULL},
    {"set_torch_functions", set_torch_functions, METH_VARARGS, NULL},
    {"set_cupy_type", set_cupy_type, METH_O, NULL},
    {"gpu_count", gpu_count, METH_NOARGS, NULL},
    {"describe_gpu", describe_gpu, METH_O, NULL},
    {"allocate", allocate, METH_VARARGS, NULL},
    {"transfer", transfer, METH_VARARGS, NULL},
    {"synchronize", synchronize, METH_VARARGS, NULL},
    {"xla_offer", xla_offer, METH_VARARGS, NULL},
    {"xla_target", xla_target, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "lamina._core", .m_size = -1,
                                 .m_methods = functions};

/* {name: lam_dtype} */
static PyObject *dtype_codes(void)
{
    PyObject *codes = PyDict_New();
    for (lam_dtype dtype = LAM_BOOL; codes && lam_dtype_name(dtype); dtype++) {
        PyObject *code = PyLong_FromLong(dtype);
        if (!code || PyDict_SetItemString(codes, lam_dtype_name(dtype), code) < 0) Py_CLEAR(codes);
        Py_XDECREF(code);
    }
    return codes;
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
    if (!numpy_init() || !foreign_init() || !contexts_init()) return NULL;
    PyObject *module = PyModule_Create(&definition);
    PyObject *codes = module ? dtype_codes() : NULL;
    if (!codes || PyModule_AddFunctions(module, graph_functions) < 0 ||
        PyModule_AddFunctions(module, program_functions) < 0 || !(operations = PyDict_New()) ||
        PyModule_AddObjectRef(module, "OPERATIONS", operations) < 0 ||
        PyModule_AddObjectRef(module, "DTYPES", codes) < 0 ||
        PyModule_AddStringConstant(module, "VERSION", lam_version()) < 0)
        Py_CLEAR(module);
    Py_XDECREF(codes);
    return module;
}
