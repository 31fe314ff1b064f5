/* Host memory that need not fit in RAM. For the main thread only. */
#ifndef CLI_STORAGE_H
#define CLI_STORAGE_H

#include "lamina/context.h"

/* A block aligned to 64 bytes, or NULL. A large one lies in a nameless file in $TMPDIR or /var/tmp,
 * which the system pages as it needs; so does a smaller one, if the heap refuses it. */
void *storage_allocate(size_t size);

/* Takes such a block, one from mapping.h, or NULL. */
void storage_release(void *block);

/* The same, for the library's scratch memory. */
extern const lam_allocator storage_allocator;

#endif
