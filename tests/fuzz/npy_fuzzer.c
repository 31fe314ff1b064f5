/* Any bytes as the head of a .npy file. What is accepted must be sound, and survive a round trip.
 */
#include <string.h>

#include "fuzz.h"
#include "npy_header.h"

static void check_round_trip(const npy_header *header)
{
    const lam_tensor *t = &header->tensor;
    REQUIRE(t->rank >= 0 && t->rank <= LAM_MAX_RANK && header->data_size <= PTRDIFF_MAX);
    size_t size = lam_dtype_size(t->dtype);
    for (int axis = 0; axis < t->rank; axis++) size *= t->shape[axis];
    REQUIRE(size == header->data_size);

    char written[NPY_FORMATTED_CAPACITY];
    npy_header again;
    const size_t length = npy_format_header(t, written);
    REQUIRE(npy_parse_header((unsigned char *)written, length, &again) == NPY_VALID);
    REQUIRE(again.size == length && again.tensor.dtype == t->dtype && again.tensor.rank == t->rank);
    REQUIRE(memcmp(again.tensor.shape, t->shape, t->rank * sizeof *t->shape) == 0);
}

static void check_parse(const uint8_t *bytes, size_t size)
{
    npy_header header;
    switch (npy_parse_header(bytes, size, &header)) {
    case NPY_VALID: REQUIRE(header.size <= size), check_round_trip(&header); break;
    case NPY_INCOMPLETE: REQUIRE(header.size > size && header.size <= NPY_MAX_HEADER_SIZE); break;
    case NPY_INVALID:
        REQUIRE(header.error[0]);
        for (const char *c = header.error; *c; c++) REQUIRE(*c >= ' ' && *c <= '~');
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    check_parse(bytes, size);

    /* Again as the dictionary alone, so that a change of length does not spoil the preamble. */
    const uint8_t preamble[] = {0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, size & 0xff, size >> 8 & 0xff};
    uint8_t *file = malloc(sizeof preamble + size);
    memcpy(mempcpy(file, preamble, sizeof preamble), bytes, size);
    check_parse(file, sizeof preamble + size);
    free(file);
    return 0;
}
