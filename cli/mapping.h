/* Files as memory. For the main thread only, though any thread may use the memory.
 *
 * If a mapped file is cut short, or its disk fails, the next access to the lost part ends the
 * command as any error does: with a message, a status of FAILURE, and no temporary file left. */
#ifndef CLI_MAPPING_H
#define CLI_MAPPING_H

#include <stdbool.h>
#include <stddef.h>

/* Below this many bytes, copying costs less. */
enum { WORTH_MAPPING = 1 << 20 };

/* Both give the `size` bytes at `offset`, or NULL with errno set. The descriptor may then be
 * closed; `name` is for the message, and must last. */
void *map_for_reading(int descriptor, size_t offset, size_t size, const char *name);

/* Extends the file and reserves its blocks, so that a full disk shows here. */
void *map_for_writing(int descriptor, size_t offset, size_t size, const char *name);

/* False, with nothing done, if `data` did not come from those. */
bool unmap(void *data);

#endif
