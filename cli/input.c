#include "input.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "npy_header.h"

enum { FIRST_PIPE_CAPACITY = 1 << 20 };

typedef struct source {
    const char *name;
    int descriptor;
} source;

typedef struct buffer {
    unsigned char *bytes;
    size_t size;
} buffer;

/* Extends the buffer to `size` bytes, or as far as the file goes. */
static outcome read_up_to(source file, buffer *into, size_t size)
{
    unsigned char *bytes = realloc(into->bytes, size);
    if (!bytes) return FAIL("%s: out of memory for %zu bytes", file.name, size);
    into->bytes = bytes;
    while (into->size < size) {
        ssize_t count = read(file.descriptor, bytes + into->size, size - into->size);
        if (count < 0) return FAIL("%s: %s", file.name, strerror(errno));
        if (count == 0) break;
        into->size += (size_t)count;
    }
    return SUCCESS;
}

static outcome read_header(source file, npy_header *header)
{
    buffer head = {0};
    outcome result = SUCCESS;
    npy_verdict verdict = npy_parse_header(head.bytes, head.size, header);
    while (verdict == NPY_INCOMPLETE) {
        size_t before = head.size;
        result = read_up_to(file, &head, header->size);
        if (result != SUCCESS || head.size == before) break;
        verdict = npy_parse_header(head.bytes, head.size, header);
    }
    free(head.bytes);

    if (result != SUCCESS || verdict == NPY_VALID) return result;
    if (verdict == NPY_INVALID) return FAIL("%s: %s", file.name, header->error);
    if (head.size == 0) return FAIL("%s: is empty, not a .npy file", file.name);
    return FAIL("%s: truncated: it ends inside the header, after %zu bytes", file.name, head.size);
}

static outcome truncated(source file, size_t needed, size_t present)
{
    return FAIL("%s: truncated: the shape needs %zu bytes of data, but only %zu follow the header",
                file.name, needed, present);
}

/* A header's word is not enough to allocate on. A regular file is measured first; for a pipe, the
 * buffer doubles as the bytes arrive. */
static outcome read_data(source file, size_t needed, buffer *data)
{
    size_t capacity = FIRST_PIPE_CAPACITY;
    struct stat status;
    if (fstat(file.descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
        capacity = (size_t)(status.st_size - lseek(file.descriptor, 0, SEEK_CUR));
        if (capacity < needed) return truncated(file, needed, capacity);
    }
    for (; data->size < needed; capacity *= 2) {
        if (capacity > needed) capacity = needed;
        if (read_up_to(file, data, capacity) != SUCCESS) return FAILURE;
        if (data->size < capacity) return truncated(file, needed, data->size);
    }
    return SUCCESS;
}

static void reverse_runs(buffer data, size_t width)
{
    for (size_t run = 0; run < data.size; run += width)
        for (size_t low = run, high = run + width - 1; low < high; low++, high--) {
            unsigned char byte = data.bytes[low];
            data.bytes[low] = data.bytes[high];
            data.bytes[high] = byte;
        }
}

static outcome read_array(source file, lam_tensor *tensor)
{
    npy_header header;
    buffer data = {0};
    if (read_header(file, &header) != SUCCESS ||
        read_data(file, header.data_size, &data) != SUCCESS) {
        free(data.bytes);
        return FAILURE;
    }
    if (header.swap_width) reverse_runs(data, header.swap_width);
    *tensor = header.tensor;
    tensor->data = data.bytes;
    return SUCCESS;
}

outcome read_input(const char *path, lam_tensor *tensor)
{
    if (!strcmp(path, "-")) return read_array((source){"standard input", STDIN_FILENO}, tensor);

    source file = {path, open(path, O_RDONLY)};
    if (file.descriptor < 0) return FAIL("%s: %s", path, strerror(errno));
    outcome result = read_array(file, tensor);
    close(file.descriptor);
    return result;
}
