/* What the files of the extension module share. Unless it says otherwise, every function here needs
 * the GIL, and one that fails returns NULL or false with a Python exception set. */
#ifndef LAMINA_BINDING_H
#define LAMINA_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "lamina/lamina.h"

/* Python 3.12's headers make these take no reference, even for the stable ABI of 3.11, where that
 * ends by freeing None. Return Py_NewRef of the object instead. */
#undef Py_RETURN_NONE
#undef Py_RETURN_TRUE
#undef Py_RETURN_FALSE
#undef Py_RETURN_NOTIMPLEMENTED

/* context.c */
bool contexts_init(void);
/* The calling thread's context, with the process's settings. */
lam_context *thread_context(void);
/* Every call that works with that context stands between these two. The first gives up the GIL,
 * unless it `keeps_gil`, and gives what the second takes. */
PyThreadState *begin_work(bool keeps_gil);
void end_work(PyThreadState *thread);
/* Within such a call, Python code runs between these two. They take the GIL, and give the thread
 * another context meanwhile, since that code may call Lamina. An exception stays set. */
typedef struct python_visit {
    PyGILState_STATE gil;
    struct owned_context *busy;
} python_visit;
python_visit begin_visit(void);
void end_visit(python_visit visit);
/* Turns a status other than LAM_OK into the matching exception. */
bool succeeded(lam_context *ctx, lam_status status);
PyObject *configure(PyObject *module, PyObject *args);
PyObject *settings(PyObject *module, PyObject *unused);
PyObject *release_memory(PyObject *module, PyObject *unused);
PyObject *work_alone(PyObject *module, PyObject *flag);
/* The lock on what threads without the GIL share. Its holder must not wait for the GIL. */
void lock_process(void);
void unlock_process(void);
/* Gives a context the process's settings, if it is behind. It needs no GIL. */
void follow_settings(lam_context *ctx, unsigned long *its_generation);

/* pool.c, which needs no GIL and sets no exception */
typedef struct pooled_context {
    lam_context *ctx;
    unsigned long generation; /* of its settings */
    atomic_bool is_taken, owes_memory;
    struct pooled_context *_Atomic next;
} pooled_context;
/* A context with the process's settings, for the caller alone; or NULL, without memory. */
pooled_context *pool_take(void);
/* Accepts NULL. */
void pool_give_back(pooled_context *pooled);
/* Drops the program's plans from the contexts that are not in use. */
void pool_forget(const lam_program *program);
void pool_release_memory(void);

/* A kind of array that the extension reads and makes by itself. */
typedef struct array_kind {
    /* Whether `object` is of this kind, and a tensor can describe it. Sets no exception. */
    bool (*view)(PyObject *object, bool writable, lam_tensor *tensor);
    /* A new array for a row-major tensor, whose data it sets. */
    PyObject *(*make)(lam_context *ctx, lam_tensor *tensor);
    /* Steals a new array that has been filled, and gives what the caller gets. May be NULL. */
    PyObject *(*deliver)(PyObject *array);
} array_kind;

/* numpy.c */
extern const array_kind ndarrays;
bool numpy_init(void);
/* LAM_NO_DTYPE for all but NumPy's own dtypes, which lack bfloat16. */
lam_dtype dtype_of_descriptor(PyObject *descriptor);
PyObject *descriptor_of(lam_dtype dtype);

/* dlpack.c */
/* Borrows the tensor of an unused capsule, which must outlive the view. */
bool view_capsule(PyObject *capsule, lam_tensor *tensor);
PyObject *make_capsule(PyObject *module, PyObject *args);
PyObject *describe_capsule(PyObject *module, PyObject *capsule);
/* The functions by which an array type lends its arrays; or NULL, with no exception. */
const struct dl_exchange *exchange_of(PyObject *type);
bool view_by_exchange(const struct dl_exchange *exchange, PyObject *array, lam_tensor *tensor);

/* Which of the arguments that the extension reads by itself a program was given. */
typedef enum leaf_sort { NOT_PLAIN, OWN_LEAF, SCALAR_LEAF, TORCH_LEAF, CUPY_LEAF } leaf_sort;

/* foreign.c */
bool foreign_init(void);
/* Sets no exception. */
leaf_sort view_foreign(PyObject *object, lam_tensor *tensor);
/* Of PyTorch's own class, or a parameter. Always false if PyTorch lacks DLPack's C exchange. */
bool is_torch_tensor(PyObject *object);
/* For one that torch.empty has just made, which needs no checks. */
bool view_new_tensor(PyObject *object, lam_tensor *tensor);
PyObject *is_plain(PyObject *module, PyObject *array);
PyObject *set_torch_types(PyObject *module, PyObject *args);
PyObject *set_cupy_type(PyObject *module, PyObject *type);

/* torch.c */
extern const array_kind torch_tensors;
/* Whether a tuple holds only tensors, and PyTorch need not see a call on them. Sets no exception.
 */
bool are_unwatched_tensors(PyObject *inputs);
PyObject *set_torch_functions(PyObject *module, PyObject *args);

/* device.c */
extern const array_kind device_arrays;
/* What describes an array on a GPU: a tuple, a NumPy dtype, a tuple and two integers. */
enum { FIELD_SHAPE, FIELD_DTYPE, FIELD_STRIDES, FIELD_GPU, FIELD_ADDRESS, GPU_FIELDS };
/* Steals the fields, which may be NULL after an exception. May fail without one. */
bool consume_gpu_fields(PyObject *const fields[GPU_FIELDS], lam_tensor *tensor);
PyObject *set_device_array_type(PyObject *module, PyObject *type);
PyObject *gpu_count(PyObject *module, PyObject *unused);
PyObject *describe_gpu(PyObject *module, PyObject *index);
PyObject *allocate(PyObject *module, PyObject *args);
PyObject *transfer(PyObject *module, PyObject *args);
PyObject *synchronize(PyObject *module, PyObject *args);

/* params.c */
typedef struct call_params {
    const lam_op *op;
    size_t count;
    lam_param values[LAM_MAX_PARAMS];
} call_params;
/* None leaves a parameter at its default. A text is borrowed from its object. */
bool add_param(call_params *params, PyObject *object);
bool add_params(call_params *params, PyObject *tuple);
/* Whatever the results, this must follow. */
void free_params(call_params *params);

/* graph.c and program.c */
extern PyMethodDef graph_functions[], program_functions[];
/* Of a tuple of integers. The caller frees them with PyMem_Free. */
lam_var *read_vars(PyObject *tuple, size_t *count);
/* A converter for "O&". */
int read_graph(PyObject *capsule, void *graph);
typedef struct held_program {
    lam_program *program;
    size_t n_outputs;
    atomic_int owners; /* its capsule, and its offers to XLA */
} held_program;
/* A converter for "O&". It adds no owner. */
int read_program(PyObject *capsule, void *held);
/* Ends one owner's share. It needs no GIL. */
void drop_program(lam_context *ctx, held_program *held);

/* xla.c */
PyObject *xla_offer(PyObject *module, PyObject *args);
PyObject *xla_target(PyObject *module, PyObject *is_gpu);

/* printing.c */
PyObject *graph_print(PyObject *module, PyObject *args);
/* Neither needs the GIL. The second is for a run that has no caller to take an exception. */
lam_print_handler print_in_python, print_unraisably;

/* call.c */
extern PyObject *operations; /* a dict of those that `operation` has made, by name */
PyObject *operation(PyObject *module, PyObject *name);
PyObject *has_operation(PyObject *module, PyObject *name);
PyObject *infer(PyObject *module, PyObject *args);
PyObject *run(PyObject *module, PyObject *args);

/* checksum.c */
PyObject *checksum(PyObject *module, PyObject *capsule);

/* module.c */
PyObject *tuple_of(const int64_t *items, int count);
/* Reads a sequence of integers, whose length the caller knows. Huge ones are clamped. */
bool read_integers(PyObject *sequence, Py_ssize_t count, int64_t *items);
/* An attribute of one of the package's Python modules. */
PyObject *import_from(const char *module, const char *name);

#endif
