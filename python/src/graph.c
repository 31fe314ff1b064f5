/* Recording a graph. Python holds each value as the integer of its lam_var. */
#include "binding.h"

static const char graph_name[] = "lamina graph";

int read_graph(PyObject *capsule, void *graph)
{
    return (*(lam_graph **)graph = PyCapsule_GetPointer(capsule, graph_name)) != NULL;
}

lam_var *read_vars(PyObject *tuple, size_t *count)
{
    const Py_ssize_t size = PyTuple_Size(tuple);
    lam_var *vars = size < 0 ? NULL : PyMem_Calloc(size + 1, sizeof *vars);
    if (!vars) return size < 0 ? NULL : (void *)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < size && !PyErr_Occurred(); i++)
        vars[i].id = PyLong_AsUnsignedLongLong(PyTuple_GetItem(tuple, i));
    *count = size;
    if (!PyErr_Occurred()) return vars;
    PyMem_Free(vars);
    return NULL;
}

static bool is_sound(lam_graph *g)
{
    lam_context *ctx = thread_context();
    return ctx && succeeded(ctx, lam_graph_status(g));
}

static PyObject *describe(lam_graph *g, lam_var var)
{
    lam_tensor type;
    lam_flags flags;
    lam_context *ctx = thread_context();
    if (!ctx || !succeeded(ctx, lam_type_of_var(g, var, &type, &flags))) return NULL;
    return Py_BuildValue("KNsN", (unsigned long long)var.id, tuple_of(type.shape, type.rank),
                         lam_dtype_name(type.dtype), PyBool_FromLong(flags & LAM_WEAK));
}

static PyObject *describe_all(lam_graph *g, size_t count, const lam_var *vars)
{
    PyObject *list = is_sound(g) ? PyList_New((Py_ssize_t)count) : NULL;
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = describe(g, vars[i]);
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0) Py_CLEAR(list);
    }
    return list;
}

static PyObject *describe_one(lam_graph *g, lam_var var)
{
    return describe_all(g, 1, &var);
}

static PyObject *graph_open(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    lam_context *ctx = thread_context();
    lam_graph *g = ctx ? lam_graph_create(ctx) : NULL;
    if (!g) return ctx ? PyErr_NoMemory() : NULL;
    PyObject *capsule = PyCapsule_New(g, graph_name, NULL);
    if (!capsule) lam_graph_destroy(g);
    return capsule;
}

static PyObject *graph_close(PyObject *module, PyObject *capsule)
{
    (void)module;
    lam_graph *g;
    if (!read_graph(capsule, &g) || PyCapsule_SetName(capsule, "closed lamina graph") < 0)
        return NULL;
    lam_graph_destroy(g);
    return Py_NewRef(Py_None);
}

static PyObject *graph_check(PyObject *module, PyObject *capsule)
{
    (void)module;
    lam_graph *g;
    return read_graph(capsule, &g) && is_sound(g) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *graph_locate(PyObject *module, PyObject *args)
{
    (void)module;
    lam_graph *g;
    PyObject *name = NULL, *file = NULL;
    int line = 0;
    if (!PyArg_ParseTuple(args, "O&|Ui", read_graph, &g, &name, &line) ||
        (name && !(file = PyUnicode_AsEncodedString(name, "utf-8", "backslashreplace"))))
        return NULL;
    lam_set_location(g, file ? PyBytes_AsString(file) : NULL, line);
    Py_XDECREF(file);
    return Py_NewRef(Py_None);
}

static PyObject *graph_input(PyObject *module, PyObject *args)
{
    (void)module;
    lam_graph *g;
    int dtype, weak, movable, sized;
    PyObject *extents;
    int64_t shape[LAM_MAX_RANK];
    if (!PyArg_ParseTuple(args, "O&iO!ppp", read_graph, &g, &dtype, &PyTuple_Type, &extents, &weak,
                          &movable, &sized))
        return NULL;
    const int rank = (int)PyTuple_Size(extents);
    if (rank <= LAM_MAX_RANK && !read_integers(extents, rank, shape)) return NULL;
    const lam_flags flags =
        (weak ? LAM_WEAK : 0) | (movable ? LAM_MOVABLE : 0) | (sized ? LAM_SIZED : 0);
    return describe(g, lam_input(g, NULL, dtype, rank, shape, flags));
}

static PyObject *graph_constant(PyObject *module, PyObject *args)
{
    (void)module;
    lam_graph *g;
    PyObject *capsule;
    lam_tensor tensor;
    int weak, sized;
    if (!PyArg_ParseTuple(args, "O&Opp", read_graph, &g, &capsule, &weak, &sized) ||
        !view_capsule(capsule, &tensor))
        return NULL;
    return describe_one(g,
                        lam_constant(g, &tensor, (weak ? LAM_WEAK : 0) | (sized ? LAM_SIZED : 0)));
}

static PyObject *contents(PyObject *module, PyObject *capsule)
{
    (void)module;
    lam_tensor tensor;
    lam_context *ctx = view_capsule(capsule, &tensor) ? thread_context() : NULL;
    if (!ctx) return NULL;
    Py_ssize_t size = (Py_ssize_t)lam_dtype_size(tensor.dtype);
    for (int axis = 0; axis < tensor.rank; axis++) size *= tensor.shape[axis];
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, size);
    if (!bytes) return NULL;
    const lam_tensor *source = &tensor, dense = lam_tensor_of(PyBytes_AsString(bytes), tensor.dtype,
                                                              tensor.rank, tensor.shape);
    if (!succeeded(ctx, lam_einsum(ctx, 1, "...", 1, &source, 0, &dense, 0))) Py_CLEAR(bytes);
    return bytes;
}

static PyObject *graph_number(PyObject *module, PyObject *args)
{
    (void)module;
    lam_graph *g;
    double value;
    if (!PyArg_ParseTuple(args, "O&d", read_graph, &g, &value)) return NULL;
    return describe_one(g, lam_number(g, value));
}

static PyObject *graph_apply(PyObject *module, PyObject *args)
{
    (void)module;
    lam_graph *g;
    const char *name;
    PyObject *ids, *given, *described = NULL;
    int check;
    if (!PyArg_ParseTuple(args, "O&sOO!p", read_graph, &g, &name, &ids, &PyTuple_Type, &given,
                          &check))
        return NULL;
    call_params params = {.op = lam_graph_op_find(name)};
    if (!params.op) return PyErr_Format(PyExc_ValueError, "no operation is called '%s'", name);

    size_t n_inputs;
    lam_var *inputs = read_vars(ids, &n_inputs), results[LAM_MAX_OUTPUTS];
    if (inputs && add_params(&params, given)) {
        results[0] = lam_apply(g, name, n_inputs, inputs, params.count, params.values,
                               check ? 0 : LAM_UNCHECKED);
        for (size_t i = 1; i < params.op->n_outputs; i++) results[i] = lam_result(g, results[0], i);
        described = describe_all(g, params.op->n_outputs, results);
    }
    free_params(&params);
    PyMem_Free(inputs);
    return described;
}

static PyObject *graph_vjp(PyObject *module, PyObject *args)
{
    (void)module;
    lam_graph *g;
    PyObject *y_ids, *cotangent_ids, *x_ids, *described = NULL;
    if (!PyArg_ParseTuple(args, "O&OOO", read_graph, &g, &y_ids, &cotangent_ids, &x_ids))
        return NULL;
    size_t n_ys = 0, n_cotangents = 0, n_xs = 0;
    lam_var *ys = read_vars(y_ids, &n_ys), *xs = ys ? read_vars(x_ids, &n_xs) : NULL;
    lam_var *cotangents =
        xs && cotangent_ids != Py_None ? read_vars(cotangent_ids, &n_cotangents) : NULL;
    if (xs && cotangent_ids == Py_None)
        lam_grad(g, ys[0], n_xs, xs, xs);
    else if (cotangents)
        lam_vjp(g, n_ys < n_cotangents ? n_ys : n_cotangents, ys, cotangents, n_xs, xs, xs);
    if (!PyErr_Occurred()) described = describe_all(g, n_xs, xs);
    PyMem_Free(ys);
    PyMem_Free(xs);
    PyMem_Free(cotangents);
    return described;
}

/* Room for `count` results, and then for the values of each tuple. The caller frees it. */
static lam_var *read_lists(size_t count, size_t n_lists, PyObject *const *tuples, lam_var **lists,
                           size_t *sizes)
{
    size_t total = count;
    for (size_t i = 0; i < n_lists; i++) total += sizes[i] = PyTuple_Size(tuples[i]);
    lam_var *all = PyMem_Calloc(total + 1, sizeof *all);
    if (!all) return (void *)PyErr_NoMemory();
    for (size_t i = 0, at = count; i < n_lists; at += sizes[i++]) {
        lists[i] = all + at;
        for (size_t k = 0; k < sizes[i] && !PyErr_Occurred(); k++)
            lists[i][k].id = PyLong_AsUnsignedLongLong(PyTuple_GetItem(tuples[i], (Py_ssize_t)k));
    }
    return all;
}

/* Frees what read_lists gave. */
static PyObject *describe_results(lam_graph *g, size_t count, lam_var *results)
{
    PyObject *described = PyErr_Occurred() ? NULL : describe_all(g, count, results);
    PyMem_Free(results);
    return described;
}

static PyObject *graph_jvp(PyObject *module, PyObject *args)
{
    (void)module;
    enum { XS, TANGENTS, YS, LISTS };
    lam_graph *g;
    PyObject *ids[LISTS];
    lam_var *vars[LISTS];
    size_t n[LISTS];
    if (!PyArg_ParseTuple(args, "O&O!O!O!", read_graph, &g, &PyTuple_Type, &ids[XS], &PyTuple_Type,
                          &ids[TANGENTS], &PyTuple_Type, &ids[YS]))
        return NULL;
    lam_var *results = read_lists(PyTuple_Size(ids[YS]), LISTS, ids, vars, n);
    if (!results) return NULL;
    lam_jvp(g, n[XS], vars[XS], n[TANGENTS] == n[XS] ? vars[TANGENTS] : NULL, n[YS], vars[YS],
            results);
    return describe_results(g, n[YS], results);
}

static PyObject *graph_jacobian(PyObject *module, PyObject *args)
{
    (void)module;
    enum { YS, XS, LISTS };
    lam_graph *g;
    PyObject *ids[LISTS];
    lam_var *vars[LISTS];
    size_t n[LISTS];
    int reverse;
    if (!PyArg_ParseTuple(args, "O&O!O!p", read_graph, &g, &PyTuple_Type, &ids[YS], &PyTuple_Type,
                          &ids[XS], &reverse))
        return NULL;
    const size_t count = PyTuple_Size(ids[YS]) * PyTuple_Size(ids[XS]);
    lam_var *blocks = read_lists(count, LISTS, ids, vars, n);
    if (!blocks) return NULL;
    lam_jacobian(g, n[YS], vars[YS], n[XS], vars[XS], blocks, reverse ? LAM_REVERSE : 0);
    return describe_results(g, count, blocks);
}

static PyObject *custom_begin(PyObject *module, PyObject *args)
{
    (void)module;
    enum { YS, XS, LISTS };
    lam_graph *g;
    PyObject *ids[LISTS];
    lam_var *vars[LISTS];
    size_t n[LISTS];
    int is_vjp, passes_tangents;
    if (!PyArg_ParseTuple(args, "O&O!O!pp", read_graph, &g, &PyTuple_Type, &ids[YS], &PyTuple_Type,
                          &ids[XS], &is_vjp, &passes_tangents))
        return NULL;
    const size_t count = PyTuple_Size(ids[YS]) + (is_vjp ? 0 : PyTuple_Size(ids[XS]));
    lam_var *given = read_lists(count, LISTS, ids, vars, n);
    if (!given) return NULL;
    if (is_vjp)
        lam_custom_vjp_begin(g, n[YS], vars[YS], given, passes_tangents);
    else
        lam_custom_jvp_begin(g, n[YS], vars[YS], given, n[XS], given + n[YS]);
    return describe_results(g, count, given);
}

static PyObject *custom_end(PyObject *module, PyObject *args)
{
    (void)module;
    lam_graph *g;
    PyObject *ids;
    lam_var *values = NULL;
    size_t count;
    unsigned n_ys;
    int is_vjp;
    if (!PyArg_ParseTuple(args, "O&O!Ip", read_graph, &g, &PyTuple_Type, &ids, &n_ys, &is_vjp))
        return NULL;
    lam_var *results = read_lists(n_ys, 1, &ids, &values, &count);
    if (!results) return NULL;
    (is_vjp ? lam_custom_vjp_end : lam_custom_jvp_end)(g, count, values, n_ys, results);
    return describe_results(g, n_ys, results);
}

static PyObject *subgraph_begin(PyObject *module, PyObject *args)
{
    (void)module;
    lam_graph *g;
    const char *name;
    PyObject *ids;
    size_t count = 0;
    lam_var *vars =
        PyArg_ParseTuple(args, "O&sO", read_graph, &g, &name, &ids) ? read_vars(ids, &count) : NULL;
    if (!vars) return NULL;
    lam_subgraph_begin(g, name, count, vars, vars);
    PyObject *described = describe_all(g, count, vars);
    PyMem_Free(vars);
    return described;
}

static PyObject *end_body(PyObject *args,
                          void (*end)(lam_graph *, size_t, const lam_var *, lam_var *))
{
    lam_graph *g;
    PyObject *ids;
    size_t count = 0;
    lam_var *vars =
        PyArg_ParseTuple(args, "O&O", read_graph, &g, &ids) ? read_vars(ids, &count) : NULL;
    if (!vars) return NULL;
    end(g, count, vars, vars);
    PyObject *described = describe_all(g, count, vars);
    PyMem_Free(vars);
    return described;
}

static PyObject *subgraph_end(PyObject *module, PyObject *args)
{
    (void)module;
    return end_body(args, lam_subgraph_end);
}

static PyObject *subgraph_repeat(PyObject *module, PyObject *args)
{
    (void)module;
    lam_graph *g;
    PyObject *result_ids, *argument_ids, *described = NULL;
    if (!PyArg_ParseTuple(args, "O&OO", read_graph, &g, &result_ids, &argument_ids)) return NULL;
    size_t n_results = 0, n_arguments = 0;
    lam_var *results = read_vars(result_ids, &n_results);
    lam_var *arguments = results ? read_vars(argument_ids, &n_arguments) : NULL;
    if (arguments) {
        lam_subgraph_repeat(g, results[0], n_arguments, arguments, n_results, results);
        described = describe_all(g, n_results, results);
    }
    PyMem_Free(results);
    PyMem_Free(arguments);
    return described;
}

/* One for each of `count` values, where None is LAM_UNMAPPED. The caller frees them. */
static int64_t *read_axes(PyObject *tuple, size_t count)
{
    int64_t *axes = PyMem_Calloc(count + 1, sizeof *axes);
    if (!axes) return (void *)PyErr_NoMemory();
    for (size_t i = 0; i < count && !PyErr_Occurred(); i++) {
        PyObject *axis = PyTuple_GetItem(tuple, (Py_ssize_t)i);
        if (axis) axes[i] = axis == Py_None ? LAM_UNMAPPED : PyLong_AsLongLong(axis);
    }
    if (!PyErr_Occurred()) return axes;
    PyMem_Free(axes);
    return NULL;
}

static PyObject *vmap_begin(PyObject *module, PyObject *args)
{
    (void)module;
    lam_graph *g;
    long long size;
    PyObject *ids, *given, *described = NULL;
    if (!PyArg_ParseTuple(args, "O&LOO", read_graph, &g, &size, &ids, &given)) return NULL;
    size_t count = 0;
    lam_var *vars = read_vars(ids, &count);
    int64_t *axes = vars ? read_axes(given, count) : NULL;
    if (axes) {
        lam_vmap_begin(g, size, count, vars, axes, vars);
        described = describe_all(g, count, vars);
    }
    PyMem_Free(vars);
    PyMem_Free(axes);
    return described;
}

static PyObject *vmap_end(PyObject *module, PyObject *args)
{
    (void)module;
    lam_graph *g;
    PyObject *ids, *given, *described = NULL;
    if (!PyArg_ParseTuple(args, "O&OO", read_graph, &g, &ids, &given)) return NULL;
    size_t count = 0;
    lam_var *vars = read_vars(ids, &count);
    int64_t *axes = vars ? read_axes(given, count) : NULL;
    if (axes) {
        lam_vmap_end(g, count, vars, axes, vars);
        described = describe_all(g, count, vars);
    }
    PyMem_Free(vars);
    PyMem_Free(axes);
    return described;
}

static PyObject *scan_begin(PyObject *module, PyObject *args)
{
    (void)module;
    lam_graph *g;
    long long length;
    int reverse;
    if (!PyArg_ParseTuple(args, "O&Lp", read_graph, &g, &length, &reverse)) return NULL;
    lam_scan_begin(g, length, reverse ? LAM_REVERSE : 0);
    return describe_all(g, 0, NULL);
}

static PyObject *scan_bind(PyObject *module, PyObject *args)
{
    (void)module;
    lam_graph *g;
    unsigned long long id;
    int carries;
    if (!PyArg_ParseTuple(args, "O&(K)p", read_graph, &g, &id, &carries)) return NULL;
    return describe_one(g, (carries ? lam_scan_carry : lam_scan_slice)(g, (lam_var){id}));
}

static PyObject *scan_end(PyObject *module, PyObject *args)
{
    (void)module;
    return end_body(args, lam_scan_end);
}

static PyObject *scan_cancel(PyObject *module, PyObject *capsule)
{
    (void)module;
    lam_graph *g;
    if (!read_graph(capsule, &g)) return NULL;
    lam_scan_cancel(g);
    return PyList_New(0);
}

static PyObject *while_begin(PyObject *module, PyObject *args)
{
    (void)module;
    lam_graph *g;
    unsigned long long condition;
    long long max_steps;
    PyObject *ids;
    size_t count = 0;
    if (!PyArg_ParseTuple(args, "O&(K)LO", read_graph, &g, &condition, &max_steps, &ids))
        return NULL;
    lam_var *vars = read_vars(ids, &count);
    if (!vars) return NULL;
    lam_while_begin(g, (lam_var){condition}, max_steps, count, vars, vars);
    return describe_results(g, count, vars);
}

static PyObject *while_end(PyObject *module, PyObject *args)
{
    (void)module;
    lam_graph *g;
    unsigned long long condition;
    PyObject *ids;
    size_t count = 0;
    int checks;
    if (!PyArg_ParseTuple(args, "O&(K)Op", read_graph, &g, &condition, &ids, &checks)) return NULL;
    lam_var *vars = read_vars(ids, &count);
    if (!vars) return NULL;
    lam_while_end(g, (lam_var){condition}, count, vars, vars, checks ? 0 : LAM_UNCHECKED);
    return describe_results(g, count, vars);
}

static PyObject *branch_begin(PyObject *module, PyObject *args)
{
    (void)module;
    lam_graph *g;
    unsigned long long condition;
    if (!PyArg_ParseTuple(args, "O&(K)", read_graph, &g, &condition)) return NULL;
    lam_branch_begin(g, (lam_var){condition});
    return describe_all(g, 0, NULL);
}

static PyObject *branch_end(PyObject *module, PyObject *args)
{
    (void)module;
    return end_body(args, lam_branch_end);
}

static PyObject *graph_choose(PyObject *module, PyObject *args)
{
    (void)module;
    lam_graph *g;
    unsigned long long condition, if_true, if_false;
    if (!PyArg_ParseTuple(args, "O&(KKK)", read_graph, &g, &condition, &if_true, &if_false))
        return NULL;
    return describe_one(
        g, lam_choose(g, (lam_var){condition}, (lam_var){if_true}, (lam_var){if_false}));
}

PyMethodDef graph_functions[] = {
    {"graph_open", graph_open, METH_NOARGS, NULL},
    {"graph_close", graph_close, METH_O, NULL},
    {"graph_check", graph_check, METH_O, NULL},
    {"graph_locate", graph_locate, METH_VARARGS, NULL},
    {"graph_input", graph_input, METH_VARARGS, NULL},
    {"graph_constant", graph_constant, METH_VARARGS, NULL},
    {"contents", contents, METH_O, NULL},
    {"graph_number", graph_number, METH_VARARGS, NULL},
    {"graph_apply", graph_apply, METH_VARARGS, NULL},
    {"graph_print", graph_print, METH_VARARGS, NULL},
    {"graph_vjp", graph_vjp, METH_VARARGS, NULL},
    {"graph_jvp", graph_jvp, METH_VARARGS, NULL},
    {"graph_jacobian", graph_jacobian, METH_VARARGS, NULL},
    {"custom_begin", custom_begin, METH_VARARGS, NULL},
    {"custom_end", custom_end, METH_VARARGS, NULL},
    {"subgraph_begin", subgraph_begin, METH_VARARGS, NULL},
    {"subgraph_end", subgraph_end, METH_VARARGS, NULL},
    {"subgraph_repeat", subgraph_repeat, METH_VARARGS, NULL},
    {"vmap_begin", vmap_begin, METH_VARARGS, NULL},
    {"vmap_end", vmap_end, METH_VARARGS, NULL},
    {"scan_begin", scan_begin, METH_VARARGS, NULL},
    {"scan_bind", scan_bind, METH_VARARGS, NULL},
    {"scan_end", scan_end, METH_VARARGS, NULL},
    {"scan_cancel", scan_cancel, METH_O, NULL},
    {"while_begin", while_begin, METH_VARARGS, NULL},
    {"while_end", while_end, METH_VARARGS, NULL},
    {"branch_begin", branch_begin, METH_VARARGS, NULL},
    {"branch_end", branch_end, METH_VARARGS, NULL},
    {"graph_choose", graph_choose, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
