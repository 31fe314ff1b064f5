/* Running a program. Plain arrays and scalars go straight through; lamina._kinds turns the rest
 * into capsules. */
#include "binding.h"

static const char program_name[] = "lamina program";

int read_program(PyObject *capsule, void *held)
{
    return (*(held_program **)held = PyCapsule_GetPointer(capsule, program_name)) != NULL;
}

void drop_program(lam_context *ctx, held_program *held)
{
    lam_program_forget(ctx, held->program);
    if (--held->owners) return;
    lam_program_destroy(ctx, held->program);
    free(held);
}

static void free_program(PyObject *capsule)
{
    /* A destructor may run while an exception is on its way. */
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    drop_program(thread_context(), PyCapsule_GetPointer(capsule, program_name));
    PyErr_Restore(type, value, traceback);
}

static PyObject *program_create(PyObject *module, PyObject *args)
{
    (void)module;
    lam_graph *g;
    PyObject *ids, *capsule = NULL;
    lam_context *ctx =
        PyArg_ParseTuple(args, "O&O", read_graph, &g, &ids) ? thread_context() : NULL;
    held_program *held = ctx ? calloc(1, sizeof *held) : NULL;
    if (!held) return ctx ? PyErr_NoMemory() : NULL;
    held->owners = 1;
    lam_var *outputs = read_vars(ids, &held->n_outputs);
    if (outputs && succeeded(ctx, lam_program_create(g, held->n_outputs, outputs, &held->program)))
        capsule = PyCapsule_New(held, program_name, free_program);
    if (!capsule) drop_program(ctx, held);
    PyMem_Free(outputs);
    return capsule;
}

typedef union scalar {
    double real;
    int64_t integer;
    bool truth;
} scalar;

/* Sets no exception. A scalar's tensor is a view of `room`. */
static leaf_sort view_leaf(PyObject *leaf, lam_tensor *tensor, scalar *room)
{
    if (ndarrays.view(leaf, false, tensor)) return OWN_LEAF;
    int overflows = 0;
    if (PyFloat_Check(leaf))
        room->real = PyFloat_AsDouble(leaf), tensor->dtype = LAM_FLOAT64;
    else if (PyBool_Check(leaf))
        room->truth = leaf == Py_True, tensor->dtype = LAM_BOOL;
    else if (PyLong_CheckExact(leaf))
        room->integer = PyLong_AsLongLongAndOverflow(leaf, &overflows), tensor->dtype = LAM_INT64;
    else
        return device_arrays.view(leaf, false, tensor) ? OWN_LEAF : view_foreign(leaf, tensor);
    tensor->data = room;
    tensor->device = (lam_device){LAM_CPU, 0};
    tensor->rank = 0;
    return overflows ? NOT_PLAIN : SCALAR_LEAF;
}

/* Steals `item`. */
static bool append(PyObject *list, PyObject *item)
{
    const bool appended = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return appended;
}

/* Both give false, with no exception, for what is not plain. */
static bool print_leaf(PyObject *leaf, PyObject *key, PyObject *leaves)
{
    lam_tensor t;
    scalar room;
    if (leaf == Py_None) return PyList_Append(key, leaf) == 0;
    const leaf_sort sort = view_leaf(leaf, &t, &room);
    if (sort == NOT_PLAIN) return false;
    int64_t words[1 + LAM_MAX_RANK];
    words[0] = (int64_t)t.device.index << 32 | t.device.kind << 16 | sort << 8 | t.dtype;
    memcpy(words + 1, t.shape, t.rank * sizeof *words);
    const Py_ssize_t bytes = (1 + t.rank) * (Py_ssize_t)sizeof *words;
    return append(key, PyBytes_FromStringAndSize((char *)words, bytes)) &&
           PyList_Append(leaves, leaf) == 0;
}

/* Viewing a tensor may let another thread run, so what that could change is read from a copy. */
static bool take_print(PyObject *node, int depth, PyObject *key, PyObject *leaves)
{
    enum { DEEPEST = 32 };
    const bool is_tuple = PyTuple_CheckExact(node), is_dict = PyDict_CheckExact(node);
    if (!is_tuple && !is_dict && !PyList_CheckExact(node)) return print_leaf(node, key, leaves);

    PyObject *copy = is_dict ? PyDict_Copy(node) : PySequence_Tuple(node), *name, *child;
    const Py_ssize_t size = copy ? PyObject_Size(copy) : 0;
    bool ok = copy && depth < DEEPEST &&
              append(key, PyLong_FromSsize_t(4 * size + 2 * is_dict + is_tuple));
    for (Py_ssize_t at = 0; ok && is_dict && PyDict_Next(copy, &at, &name, &child);)
        ok = PyUnicode_CheckExact(name) && PyList_Append(key, name) == 0 &&
             take_print(child, depth + 1, key, leaves);
    for (Py_ssize_t i = 0; ok && !is_dict && i < size; i++)
        ok = take_print(PyTuple_GetItem(copy, i), depth + 1, key, leaves);
    Py_XDECREF(copy);
    return ok;
}

static PyObject *fingerprint(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *key = PyList_New(0), *leaves = PyList_New(0), *result = NULL;
    if (key && leaves && take_print(args, 0, key, leaves))
        result = Py_BuildValue("NN", PyList_AsTuple(key), PyList_AsTuple(leaves));
    else if (!PyErr_Occurred())
        result = Py_NewRef(Py_None);
    Py_XDECREF(key);
    Py_XDECREF(leaves);
    return result;
}

/* A lam_run and the memory behind it. */
typedef struct prepared_run {
    lam_context *ctx;
    lam_run run;
    lam_tensor *inputs, *outputs, few_tensors[8];
    scalar *scalars, few_scalars[8];
    PyObject *capsules; /* a list of those that it has views of, or NULL */
} prepared_run;

static bool view_through_python(prepared_run *p, PyObject *leaf, lam_tensor *tensor)
{
    static PyObject *capsule_of;
    if (!capsule_of && !(capsule_of = import_from("lamina._kinds", "capsule_of"))) return false;
    if (!p->capsules && !(p->capsules = PyList_New(0))) return false;
    PyObject *capsule = PyObject_CallFunctionObjArgs(capsule_of, leaf, NULL);
    return append(p->capsules, capsule) && view_capsule(capsule, tensor);
}

/* Of the run's tensors from `first` on, which are its inputs and then its outputs. */
static bool view_leaves(prepared_run *p, PyObject *leaves, size_t first, size_t count)
{
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        PyObject *leaf = PyTuple_GetItem(leaves, (Py_ssize_t)i);
        lam_tensor *tensor = &p->inputs[first + i];
        if (leaf && PyCapsule_CheckExact(leaf))
            ok = view_capsule(leaf, tensor);
        else
            ok = leaf && (view_leaf(leaf, tensor, &p->scalars[first + i]) ||
                          view_through_python(p, leaf, tensor));
    }
    return ok;
}

/* Whatever the result, finish_run must follow. It describes the outputs. */
static bool start_run(prepared_run *p, PyObject *program, PyObject *inputs, bool check)
{
    p->inputs = p->few_tensors;
    p->scalars = p->few_scalars;
    p->capsules = NULL;
    const held_program *held = PyCapsule_GetPointer(program, program_name);
    const Py_ssize_t n_inputs = held ? PyTuple_Size(inputs) : -1;
    if (n_inputs < 0 || !(p->ctx = thread_context())) return false;
    const size_t count = n_inputs + held->n_outputs;
    if (count > sizeof p->few_tensors / sizeof *p->few_tensors) {
        if (!(p->inputs = PyMem_Malloc(count * (sizeof(lam_tensor) + sizeof(scalar))))) {
            PyErr_NoMemory();
            return false;
        }
        p->scalars = (scalar *)(p->inputs + count);
    }
    p->outputs = p->inputs + n_inputs;
    p->run = (lam_run){held->program,        p->inputs, n_inputs, p->outputs, held->n_outputs, NULL,
                       check ? LAM_CHECK : 0};
    return view_leaves(p, inputs, 0, n_inputs) &&
           succeeded(p->ctx, lam_program_infer(p->ctx, &p->run, p->outputs));
}

static void finish_run(prepared_run *p)
{
    if (p->inputs != p->few_tensors) PyMem_Free(p->inputs);
    Py_XDECREF(p->capsules);
}

/* Small tensors say little of how long a program takes, so the GIL is always released. */
static bool execute(const prepared_run *p)
{
    PyThreadState *thread = begin_work(false);
    const lam_status status = lam_program_run(p->ctx, &p->run);
    end_work(thread);
    return succeeded(p->ctx, status);
}

static PyObject *call_for_new_arrays(prepared_run *p)
{
    const Py_ssize_t count = (Py_ssize_t)p->run.n_outputs;
    PyObject *arrays = PyTuple_New(count);
    for (Py_ssize_t i = 0; arrays && i < count; i++) {
        const array_kind *kind = p->outputs[i].device.kind == LAM_CPU ? &ndarrays : &device_arrays;
        PyObject *array = kind->make(p->ctx, &p->outputs[i]);
        if (!array || PyTuple_SetItem(arrays, i, array) < 0) Py_CLEAR(arrays);
    }
    if (arrays && !execute(p)) Py_CLEAR(arrays);
    for (Py_ssize_t i = 0; arrays && i < count; i++) {
        if (p->outputs[i].rank > 0 || p->outputs[i].device.kind != LAM_CPU) continue;
        PyObject *number = ndarrays.deliver(Py_NewRef(PyTuple_GetItem(arrays, i)));
        if (!number || PyTuple_SetItem(arrays, i, number) < 0) Py_CLEAR(arrays);
    }
    return arrays;
}

static PyObject *program_call(PyObject *module, PyObject *const *args, Py_ssize_t n_args)
{
    (void)module;
    if (n_args != 3) return PyErr_Format(PyExc_TypeError, "program_call takes 3 arguments");
    prepared_run p;
    const bool ok = start_run(&p, args[0], args[1], args[2] != Py_False);
    PyObject *results = ok ? call_for_new_arrays(&p) : NULL;
    finish_run(&p);
    return results;
}

static PyObject *program_infer(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *program, *leaves;
    if (!PyArg_ParseTuple(args, "OO", &program, &leaves)) return NULL;
    prepared_run p;
    PyObject *types = start_run(&p, program, leaves, false) ? PyList_New(0) : NULL;
    for (size_t i = 0; types && i < p.run.n_outputs; i++) {
        const lam_tensor *t = &p.outputs[i];
        if (!append(types,
                    Py_BuildValue("Nsi", tuple_of(t->shape, t->rank), lam_dtype_name(t->dtype),
                                  t->device.kind == LAM_CPU ? -1 : t->device.index)))
            Py_CLEAR(types);
    }
    finish_run(&p);
    return types;
}

static PyObject *program_run(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *program, *leaves, *outputs, *handle;
    int check;
    if (!PyArg_ParseTuple(args, "OOOpO", &program, &leaves, &outputs, &check, &handle)) return NULL;
    void *stream = PyLong_AsVoidPtr(handle);
    if (PyErr_Occurred()) return NULL;
    prepared_run p;
    bool ok = start_run(&p, program, leaves, check) &&
              view_leaves(&p, outputs, p.run.n_inputs, p.run.n_outputs);
    for (size_t i = 0; ok && i < p.run.n_inputs + p.run.n_outputs; i++)
        if (p.inputs[i].device.kind == LAM_CUDA)
            ok = succeeded(p.ctx, lam_set_stream(p.ctx, p.inputs[i].device, stream));
    ok = ok && execute(&p);
    finish_run(&p);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *program_explain(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *program, *leaves, *result = NULL;
    int check, source, stages, json;
    if (!PyArg_ParseTuple(args, "OOpppp", &program, &leaves, &check, &source, &stages, &json))
        return NULL;
    prepared_run p;
    size_t length;
    const bool started = start_run(&p, program, leaves, check);
    if (started && source) p.run.flags |= LAM_SOURCE;
    if (started && stages) p.run.flags |= LAM_STAGES;
    if (started && json) p.run.flags |= LAM_JSON;
    if (started && succeeded(p.ctx, lam_program_explain(p.ctx, &p.run, NULL, 0, &length))) {
        char *text = PyMem_Malloc(length + 1);
        if (!text)
            PyErr_NoMemory();
        else if (succeeded(p.ctx, lam_program_explain(p.ctx, &p.run, text, length + 1, NULL)))
            result = PyUnicode_FromString(text);
        PyMem_Free(text);
    }
    finish_run(&p);
    return result;
}

PyMethodDef program_functions[] = {
    {"program_create", program_create, METH_VARARGS, NULL},
    {"fingerprint", fingerprint, METH_O, NULL},
    {"program_call", (PyCFunction)(void (*)(void))program_call, METH_FASTCALL, NULL},
    {"program_infer", program_infer, METH_VARARGS, NULL},
    {"program_run", program_run, METH_VARARGS, NULL},
    {"program_explain", program_explain, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
