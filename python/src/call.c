/* Calling an operation. Plain ndarrays, DeviceArrays and tensors go straight through;
 * lamina._dispatch prepares the rest. */
#include "binding.h"

enum {
    FEW_INPUTS = 4,
    /* With fewer elements than this, a call is over before another thread could use the GIL. */
    BRIEF_ELEMENTS = 512,
};

/* A lam_call and the memory behind it. */
typedef struct prepared {
    lam_call call;
    call_params params;
    lam_tensor *tensors, few_tensors[FEW_INPUTS];
    const lam_tensor *few_pointers[FEW_INPUTS];
    lam_tensor outputs[LAM_MAX_OUTPUTS];
} prepared;

/* Whatever the result, finish_call must follow. */
static bool start_call(prepared *p, const lam_op *op, PyObject *inputs)
{
    Py_ssize_t n = PyTuple_Size(inputs);
    const lam_tensor **pointers = p->few_pointers;
    p->call = (lam_call){.op = op, .params = p->params.values};
    p->params.op = op;
    p->params.count = 0;
    p->tensors = p->few_tensors;
    if (n < 0) return false;
    if (n > FEW_INPUTS) {
        p->tensors = PyMem_Malloc(n * (sizeof(lam_tensor) + sizeof(lam_tensor *)));
        if (!p->tensors) return PyErr_NoMemory();
        pointers = (const lam_tensor **)(p->tensors + n);
    }
    for (Py_ssize_t i = 0; i < n; i++) pointers[i] = &p->tensors[i];
    p->call.inputs = pointers;
    p->call.n_inputs = n;
    return true;
}

static void finish_call(prepared *p)
{
    free_params(&p->params);
    if (p->tensors != p->few_tensors) PyMem_Free(p->tensors);
}

static bool is_brief(const prepared *p)
{
    double total = 0;
    for (size_t i = 0; i <= p->call.n_inputs; i++) {
        const lam_tensor *t = i < p->call.n_inputs ? &p->tensors[i] : &p->outputs[0];
        double elements = 1;
        for (int axis = 0; axis < t->rank; axis++) elements *= (double)t->shape[axis];
        total += elements;
    }
    return total < BRIEF_ELEMENTS && p->call.n_inputs <= FEW_INPUTS &&
           p->outputs[0].device.kind == LAM_CPU;
}

static bool run_call(lam_context *ctx, const prepared *p, bool check)
{
    const lam_tensor *outputs[LAM_MAX_OUTPUTS];
    for (size_t i = 0; i < p->call.op->n_outputs; i++) outputs[i] = &p->outputs[i];
    PyThreadState *thread = begin_work(is_brief(p));
    lam_status status = lam_call_run(ctx, &p->call, outputs, NULL, check ? LAM_CHECK : 0);
    end_work(thread);
    return succeeded(ctx, status);
}

enum { INPUTS, OUT, CHECK, PARAMS };

/* `out` is one array or, for several results, a tuple of them. */
static bool view_arrays(const array_kind *kind, prepared *p, PyObject *const *args)
{
    for (size_t i = 0; i < p->call.n_inputs; i++)
        if (!kind->view(PyTuple_GetItem(args[INPUTS], (Py_ssize_t)i), false, &p->tensors[i]))
            return false;
    Py_ssize_t count = (Py_ssize_t)p->call.op->n_outputs;
    if (args[OUT] == Py_None) return true;
    if (count == 1) return kind->view(args[OUT], true, &p->outputs[0]);
    if (!PyTuple_Check(args[OUT]) || PyTuple_Size(args[OUT]) != count) return false;
    for (Py_ssize_t i = 0; i < count; i++)
        if (!kind->view(PyTuple_GetItem(args[OUT], i), true, &p->outputs[i])) return false;
    return true;
}

/* NULL, with no exception, if the call must go through Python. */
static const array_kind *view_as_one_kind(prepared *p, PyObject *const *args)
{
    if (view_arrays(&ndarrays, p, args)) return &ndarrays;
    if (view_arrays(&device_arrays, p, args)) return &device_arrays;
    if (are_unwatched_tensors(args[INPUTS]) && view_arrays(&torch_tensors, p, args))
        return &torch_tensors;
    return NULL;
}

static PyObject *call_for_new_arrays(const array_kind *kind, lam_context *ctx, prepared *p,
                                     bool check)
{
    Py_ssize_t count = (Py_ssize_t)p->call.op->n_outputs;
    PyObject *arrays[LAM_MAX_OUTPUTS] = {0};
    bool ok = succeeded(ctx, lam_call_infer(ctx, &p->call, p->outputs));
    for (Py_ssize_t i = 0; ok && i < count; i++) {
        arrays[i] = kind->make(ctx, &p->outputs[i]);
        ok = arrays[i];
    }
    ok = ok && run_call(ctx, p, check);
    for (Py_ssize_t i = 0; ok && kind->deliver && i < count; i++) {
        arrays[i] = kind->deliver(arrays[i]);
        ok = arrays[i];
    }
    if (ok && count == 1) return arrays[0];

    PyObject *tuple = ok ? PyTuple_New(count) : NULL;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (tuple)
            PyTuple_SetItem(tuple, i, arrays[i]);
        else
            Py_XDECREF(arrays[i]);
    }
    return tuple;
}

static PyObject *call_directly(const array_kind *kind, prepared *p, PyObject *const *args,
                               Py_ssize_t n_args)
{
    for (Py_ssize_t i = PARAMS; i < n_args; i++)
        if (!add_param(&p->params, args[i])) return NULL;
    p->call.n_params = p->params.count;
    int check = PyObject_IsTrue(args[CHECK]);
    lam_context *ctx = check < 0 ? NULL : thread_context();
    if (!ctx) return NULL;
    if (args[OUT] == Py_None) return call_for_new_arrays(kind, ctx, p, check);
    return run_call(ctx, p, check) ? Py_NewRef(args[OUT]) : NULL;
}

static PyObject *call_through_python(const lam_op *op, PyObject *const *args, Py_ssize_t n_args)
{
    static PyObject *dispatch;
    if (!dispatch) dispatch = import_from("lamina._dispatch", "call");
    PyObject *params = dispatch ? PyTuple_New(n_args - PARAMS) : NULL;
    if (!params) return NULL;
    for (Py_ssize_t i = PARAMS; i < n_args; i++)
        PyTuple_SetItem(params, i - PARAMS, Py_NewRef(args[i]));
    return PyObject_CallFunction(dispatch, "snOOON", op->name, (Py_ssize_t)op->n_outputs,
                                 args[INPUTS], args[OUT], args[CHECK], params);
}

static PyObject *call_operation(PyObject *self, PyObject *const *args, Py_ssize_t n_args)
{
    const lam_op *op = PyCapsule_GetPointer(self, NULL);
    if (n_args < PARAMS) return PyErr_Format(PyExc_TypeError, "%s: too few arguments", op->name);
    prepared p;
    PyObject *result = NULL;
    if (start_call(&p, op, args[INPUTS])) {
        const array_kind *kind = view_as_one_kind(&p, args);
        result =
            kind ? call_directly(kind, &p, args, n_args) : call_through_python(op, args, n_args);
    }
    finish_call(&p);
    return result;
}

static const lam_op *find_op(PyObject *name)
{
    const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
    const lam_op *op = lam_op_find(text);
    if (text && !op) PyErr_Format(PyExc_ValueError, "no operation is called %R", name);
    return op;
}

PyObject *operations;

PyObject *operation(PyObject *module, PyObject *name)
{
    (void)module;
    static PyMethodDef method = {"operation", (PyCFunction)(void (*)(void))call_operation,
                                 METH_FASTCALL, NULL};
    const lam_op *op = find_op(name);
    PyObject *known = op ? PyDict_GetItem(operations, name) : NULL;
    if (known) return Py_NewRef(known);
    PyObject *self = op ? PyCapsule_New((void *)op, NULL, NULL) : NULL;
    PyObject *function = self ? PyCFunction_New(&method, self) : NULL;
    Py_XDECREF(self);
    if (function && PyDict_SetItem(operations, name, function) < 0) Py_CLEAR(function);
    return function;
}

PyObject *has_operation(PyObject *module, PyObject *name)
{
    (void)module;
    const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
    return text ? PyBool_FromLong(lam_op_find(text) != NULL) : NULL;
}

/* Whatever the result, finish_call must follow. */
static bool start_on_capsules(prepared *p, const lam_op *op, PyObject *inputs, PyObject *params)
{
    if (!start_call(p, op, inputs)) return false;
    for (size_t i = 0; i < p->call.n_inputs; i++)
        if (!view_capsule(PyTuple_GetItem(inputs, (Py_ssize_t)i), &p->tensors[i])) return false;
    p->call.n_params = PyTuple_Size(params);
    return add_params(&p->params, params);
}

PyObject *infer(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *name, *inputs, *params, *types = NULL;
    if (!PyArg_ParseTuple(args, "OOO!", &name, &inputs, &PyTuple_Type, &params)) return NULL;
    const lam_op *op = find_op(name);
    lam_context *ctx = op ? thread_context() : NULL;
    if (!ctx) return NULL;

    prepared p;
    if (start_on_capsules(&p, op, inputs, params) &&
        succeeded(ctx, lam_call_infer(ctx, &p.call, p.outputs)))
        types = PyList_New((Py_ssize_t)op->n_outputs);
    for (size_t i = 0; types && i < op->n_outputs; i++) {
        const lam_tensor *t = &p.outputs[i];
        PyObject *type = Py_BuildValue("Ns", tuple_of(t->shape, t->rank), lam_dtype_name(t->dtype));
        if (!type || PyList_SetItem(types, (Py_ssize_t)i, type) < 0) Py_CLEAR(types);
    }
    finish_call(&p);
    return types;
}

PyObject *run(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *name, *inputs, *params, *outputs, *handle;
    int check;
    if (!PyArg_ParseTuple(args, "OOO!OpO", &name, &inputs, &PyTuple_Type, &params, &outputs, &check,
                          &handle))
        return NULL;
    void *stream = PyLong_AsVoidPtr(handle);
    const lam_op *op = PyErr_Occurred() ? NULL : find_op(name);
    lam_context *ctx = op ? thread_context() : NULL;
    if (!ctx) return NULL;

    prepared p;
    bool ok = start_on_capsules(&p, op, inputs, params);
    for (size_t i = 0; ok && i < op->n_outputs; i++) {
        PyObject *capsule = PyTuple_GetItem(outputs, (Py_ssize_t)i);
        ok = capsule && view_capsule(capsule, &p.outputs[i]);
    }
    ok = ok && succeeded(ctx, lam_set_stream(ctx, p.outputs[0].device, stream)) &&
         run_call(ctx, &p, check);
    finish_call(&p);
    return ok ? Py_NewRef(Py_None) : NULL;
}
