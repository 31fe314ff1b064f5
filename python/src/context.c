/* A context for each Python thread, all following one set of settings. */
#include "binding.h"

#include <pthread.h>
#include <sys/queue.h>
#include <unistd.h>

static const char *const option_names[] = {"engine",   "isa",        "precision",
                                           "rewrites", "fusion",     "subnormals",
                                           "strategy", "checkpoint", "debug_nans"};
enum { N_OPTIONS = sizeof option_names / sizeof *option_names };

typedef struct choices {
    int threads;
    const char *options[N_OPTIONS];
} choices;

/* Changed under both the GIL and the process's lock, so either will do for reading. A context takes
 * `chosen` on when it finds that it is a generation behind. */
static choices chosen = {0, {"auto", "auto", "exact", "on", "on", "keep", "auto", "auto", "off"}};
static unsigned long generation = 1;

/* Whoever holds the GIL may use a context that is not at work. */
typedef struct owned_context {
    lam_context *ctx;
    bool is_at_work, owes_memory;
    LIST_ENTRY(owned_context) link;
} owned_context;

/* A thread ends without the GIL, so the process's lock guards the list. */
static LIST_HEAD(, owned_context) contexts;
static pthread_mutex_t process_lock = PTHREAD_MUTEX_INITIALIZER;

static pthread_key_t owner_key; /* destroys a context with its thread */
static _Thread_local owned_context *own;
static _Thread_local unsigned long own_generation;
static _Thread_local bool works_alone; /* on one thread, whatever was chosen */

void lock_process(void)
{
    pthread_mutex_lock(&process_lock);
}

void unlock_process(void)
{
    pthread_mutex_unlock(&process_lock);
}

static void destroy_context(void *argument)
{
    owned_context *owned = argument;
    own = NULL;
    own_generation = 0;
    if (!owned) return;
    lock_process();
    LIST_REMOVE(owned, link);
    unlock_process();
    lam_context_destroy(owned->ctx);
    free(owned);
}

bool contexts_init(void)
{
    if (pthread_key_create(&owner_key, destroy_context) == 0 &&
        pthread_atfork(lock_process, unlock_process, unlock_process) == 0)
        return true;
    PyErr_NoMemory();
    return false;
}

static lam_status apply(lam_context *ctx, const choices *wanted)
{
    lam_status status = lam_set_threads(ctx, wanted->threads);
    for (int i = 0; i < N_OPTIONS && status == LAM_OK; i++)
        status = lam_set_option(ctx, option_names[i], wanted->options[i]);
    return status;
}

void follow_settings(lam_context *ctx, unsigned long *its_generation)
{
    lock_process();
    const choices wanted = chosen;
    const bool is_behind = *its_generation != generation;
    *its_generation = generation;
    unlock_process();
    if (is_behind) (void)apply(ctx, &wanted); /* configure has tried them */
}

python_visit begin_visit(void)
{
    const python_visit visit = {PyGILState_Ensure(), own};
    own = NULL;
    own_generation = 0;
    return visit;
}

void end_visit(python_visit visit)
{
    destroy_context(own);
    own = visit.busy;
    pthread_setspecific(owner_key, own);
    PyGILState_Release(visit.gil);
}

/* Runs Python's signal handlers during a long call, and stops it if one raises. Only the main
 * thread has any. */
static int has_raised(void *unused)
{
    (void)unused;
    if (gettid() != getpid()) return false;
    const python_visit visit = begin_visit();
    const bool raised = PyErr_CheckSignals() < 0;
    end_visit(visit);
    return raised;
}

static bool create_context(void)
{
    owned_context *owned = calloc(1, sizeof *owned);
    if (!owned || lam_context_create(NULL, &owned->ctx) != LAM_OK) {
        free(owned);
        PyErr_NoMemory();
        return false;
    }
    lam_set_interrupt(owned->ctx, has_raised, NULL);
    lam_set_print_handler(owned->ctx, print_in_python, NULL);
    lock_process();
    LIST_INSERT_HEAD(&contexts, owned, link);
    unlock_process();
    own = owned;
    pthread_setspecific(owner_key, owned);
    return true;
}

lam_context *thread_context(void)
{
    if (own_generation == generation) return own->ctx;
    if (!own && !create_context()) return NULL;
    choices wanted = chosen;
    if (works_alone) wanted.threads = 1;
    if (!succeeded(own->ctx, apply(own->ctx, &wanted))) return NULL;
    own_generation = generation;
    return own->ctx;
}

PyThreadState *begin_work(bool keeps_gil)
{
    own->is_at_work = true;
    return keeps_gil ? NULL : PyEval_SaveThread();
}

void end_work(PyThreadState *thread)
{
    if (thread) PyEval_RestoreThread(thread);
    if (own->owes_memory) lam_release_memory(own->ctx);
    own->is_at_work = own->owes_memory = false;
}

PyObject *release_memory(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    lock_process();
    owned_context *each;
    LIST_FOREACH (each, &contexts, link) {
        each->owes_memory = each->is_at_work;
        if (!each->is_at_work) lam_release_memory(each->ctx);
    }
    unlock_process();
    pool_release_memory();
    return Py_NewRef(Py_None);
}

/* One of lamina._errors' that has an index and a step. */
static void raise_at_index(lam_context *ctx, const char *name)
{
    int64_t index[LAM_MAX_RANK];
    int rank = lam_failed_index(ctx, index);
    PyObject *message = PyUnicode_FromFormat("%s", lam_last_error(ctx));
    PyObject *tuple = message ? tuple_of(index, rank) : NULL;
    PyObject *type = tuple ? import_from("lamina._errors", name) : NULL;
    PyObject *error =
        type ? PyObject_CallFunction(type, "OOL", message, tuple, (long long)lam_failed_step(ctx))
             : NULL;
    if (error) PyErr_SetObject(type, error);
    Py_XDECREF(error);
    Py_XDECREF(type);
    Py_XDECREF(tuple);
    Py_XDECREF(message);
}

bool succeeded(lam_context *ctx, lam_status status)
{
    if (status == LAM_ERR_INTERRUPTED && PyErr_Occurred()) return false; /* the handler's */
    PyObject *type;
    switch (status) {
    case LAM_OK: return true;
    case LAM_ERR_MATRIX: raise_at_index(ctx, "FailedMatrixError"); return false;
    case LAM_ERR_NAN: raise_at_index(ctx, "NaNError"); return false;
    case LAM_ERR_INDEX: type = PyExc_IndexError; break;
    case LAM_ERR_DTYPE: type = PyExc_TypeError; break;
    case LAM_ERR_NOMEM: type = PyExc_MemoryError; break;
    case LAM_ERR_UNFINISHED:
    case LAM_ERR_UNAVAILABLE:
    case LAM_ERR_INTERNAL:
    case LAM_ERR_BACKEND: type = PyExc_RuntimeError; break;
    default: type = PyExc_ValueError;
    }
    PyErr_Format(type, "%s", lam_last_error(ctx));
    return false;
}

PyObject *configure(PyObject *module, PyObject *args)
{
    (void)module;
    choices wanted = chosen;
    PyObject *threads;
    const char *given[N_OPTIONS];
    if (!PyArg_ParseTuple(args, "Ozzzzzzzzz:configure", &threads, &given[0], &given[1], &given[2],
                          &given[3], &given[4], &given[5], &given[6], &given[7], &given[8]) ||
        (threads != Py_None && !PyArg_Parse(threads, "i", &wanted.threads)))
        return NULL;
    for (int i = 0; i < N_OPTIONS; i++)
        if (given[i]) wanted.options[i] = given[i];

    /* All or nothing: this context tries them, and falls back to `chosen` on its next use. */
    lam_context *ctx = thread_context();
    if (!ctx) return NULL;
    own_generation = 0;
    if (!succeeded(ctx, apply(ctx, &wanted))) return NULL;
    lock_process();
    generation++;
    chosen.threads = wanted.threads;
    for (int i = 0; i < N_OPTIONS; i++) chosen.options[i] = lam_get_option(ctx, option_names[i]);
    unlock_process();
    return Py_NewRef(Py_None);
}

PyObject *work_alone(PyObject *module, PyObject *flag)
{
    (void)module;
    works_alone = flag == Py_True;
    own_generation = 0;
    return Py_NewRef(Py_None);
}

PyObject *settings(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    lam_context *ctx = thread_context();
    if (!ctx) return NULL;
    char blas[256];
    lam_describe_blas(blas, sizeof blas);
    PyObject *all = Py_BuildValue("{ss ss si}", "isa", lam_get_option(ctx, "isa"), "blas", blas,
                                  "threads", lam_get_threads(ctx));
    for (int i = 0; all && i < N_OPTIONS; i++) {
        PyObject *choice = PyUnicode_FromString(lam_get_option(ctx, option_names[i]));
        if (!choice || PyDict_SetItemString(all, option_names[i], choice) < 0) Py_CLEAR(all);
        Py_XDECREF(choice);
    }
    return all;
}
