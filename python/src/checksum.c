/* A checksum that tells whether an array has been written to, about as fast as it can be read. */
#include "binding.h"

/* Words take turns among several sums, so that their multiplications overlap. */
enum { SUMS = 8 };

typedef struct axis {
    int64_t extent, step; /* the step is in bytes */
} axis;

/* One to one in each argument, so a change to a single word is never missed. */
static uint64_t mixed(uint64_t sum, uint64_t word)
{
    const uint64_t product = (sum ^ word) * 0x9e3779b97f4a7c15U;
    return product << 29 | product >> 35;
}

static uint64_t with_bytes(uint64_t sum, const char *bytes, size_t count)
{
    uint64_t sums[SUMS] = {0}, word;
    const bool is_long = count >= sizeof sums;
    for (; count >= sizeof sums; count -= sizeof sums) {
        for (int i = 0; i < SUMS; i++, bytes += sizeof word) {
            memcpy(&word, bytes, sizeof word);
            sums[i] = mixed(sums[i], word);
        }
    }
    for (int i = 0; is_long && i < SUMS; i++) sum = mixed(sum, sums[i]);
    for (; count >= sizeof word; count -= sizeof word, bytes += sizeof word) {
        memcpy(&word, bytes, sizeof word);
        sum = mixed(sum, word);
    }
    for (word = 0; count > 0; count--) word = word << 8 | (unsigned char)*bytes++;
    return mixed(sum, word);
}

/* Of runs of `run` bytes, along the first `rank` axes. */
static uint64_t with_runs(uint64_t sum, const char *data, const axis *axes, int rank, size_t run)
{
    if (rank == 0) return with_bytes(sum, data, run);
    for (int64_t i = 0; i < axes->extent; i++)
        sum = with_runs(sum, data + i * axes->step, axes + 1, rank - 1, run);
    return sum;
}

static int by_falling_step(const void *a, const void *b)
{
    const int64_t first = llabs(((const axis *)a)->step), second = llabs(((const axis *)b)->step);
    return (first < second) - (first > second);
}

/* It reads in the order of memory, and what is broadcast only once. */
PyObject *checksum(PyObject *module, PyObject *capsule)
{
    (void)module;
    lam_tensor tensor;
    if (!view_capsule(capsule, &tensor)) return NULL;
    int64_t run = (int64_t)lam_dtype_size(tensor.dtype);
    axis axes[LAM_MAX_RANK];
    int rank = 0;
    for (int i = 0; i < tensor.rank; i++)
        if (tensor.shape[i] == 0 || (tensor.shape[i] > 1 && tensor.strides[i] != 0))
            axes[rank++] = (axis){tensor.shape[i], tensor.strides[i] * run};
    qsort(axes, rank, sizeof *axes, by_falling_step);
    while (rank > 0 && axes[rank - 1].step == run) run *= axes[--rank].extent;

    PyThreadState *thread = PyEval_SaveThread();
    const uint64_t sum = with_runs(0, tensor.data, axes, rank, run);
    PyEval_RestoreThread(thread);
    return PyLong_FromUnsignedLongLong(sum);
}
