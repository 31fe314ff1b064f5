/* Loads the CUDA plug-in, which lies beside this library. */
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/context.h"
#include "core/error.h"

/* Written once, under `once`. */
static pthread_once_t once = PTHREAD_ONCE_INIT;
static const lam_backend *loaded;
static char reason[PATH_MAX + 200];

static const char *advice_on(const char *load_error)
{
    if (strstr(load_error, "libcuda.so")) return "the NVIDIA driver is not installed";
    if (strstr(load_error, "libcublas") || strstr(load_error, "libnvrtc"))
        return "the CUDA toolkit's cuBLAS or NVRTC is not on the library path";
    return "the plug-in does not load";
}

static void load(void)
{
    Dl_info self = {0};
    const char *slash = dladdr(&once, &self) ? strrchr(self.dli_fname, '/') : NULL;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s/liblamina_cuda.so", slash ? (int)(slash - self.dli_fname) : 1,
             slash ? self.dli_fname : ".");
    if (access(path, F_OK) != 0) {
        snprintf(reason, sizeof reason,
                 "%s is missing; build Lamina where the CUDA toolkit is installed", path);
        return;
    }

    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const lam_backend *backend = plugin ? dlsym(plugin, LAM_PLUGIN_ENTRY) : NULL;
    if (!backend) {
        const char *error = dlerror();
        snprintf(reason, sizeof reason, "%s (%s)", advice_on(error), error);
    } else if (backend->version != LAM_BACKEND_VERSION) {
        snprintf(reason, sizeof reason, "%s belongs to another version of Lamina", path);
    } else {
        loaded = backend;
    }
}

lam_status lam_load_cuda(lam_context *ctx, const lam_backend **backend)
{
    pthread_once(&once, load);
    *backend = loaded;
    return loaded ? LAM_OK : lam_fail(ctx, LAM_ERR_UNAVAILABLE, "CUDA is unavailable: %s", reason);
}
