/* Compiled kernels on disk. The cache is disposable: whatever is wrong with it costs only time.
 *
 * It is the folder $LAMINA_CACHE_DIR (empty turns it off), or else lamina in $XDG_CACHE_HOME or in
 * ~/.cache. A folder that another user could write to is not used. */
#ifndef LAM_CUDA_CODEGEN_DISK_CACHE_H
#define LAM_CUDA_CODEGEN_DISK_CACHE_H

#include "cuda/codegen/codegen.h"

enum { LAM_DISK_CACHE_BYTES = 256 << 20 };

/* True only for an undamaged entry with exactly this key. */
bool lam_disk_cache_get(lam_bytes key, lam_bytes *value);

/* Also removes the least recently used entries, until the rest fit in `limit` bytes. */
void lam_disk_cache_put(lam_bytes key, lam_bytes value, int64_t limit);

#endif
