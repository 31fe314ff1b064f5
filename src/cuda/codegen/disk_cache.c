/* An entry is one file, named by the hash of its key: the key, the value, and a trailer. It is
 * written under another name and renamed, so a reader sees all of it or none. */
#include "cuda/codegen/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

typedef struct trailer {
    uint64_t key_size, value_hash;
} trailer;

typedef struct file_name {
    char text[64];
} file_name;

/* Entries, and what a writer that died has left. Nothing else in the folder is ever removed. */
static const char own_files[] = "lamina-????????????????.kernel*";

static file_name name_of(lam_bytes key)
{
    file_name name;
    snprintf(name.text, sizeof name.text, "lamina-%016" PRIx64 ".kernel",
             lam_hash_bytes(key.data, key.size));
    return name;
}

static bool is_private(const struct stat *status)
{
    return status->st_uid == geteuid() && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

static bool find_folder(char path[PATH_MAX])
{
    const char *chosen = secure_getenv("LAMINA_CACHE_DIR"), *home = secure_getenv("HOME");
    const char *caches = secure_getenv("XDG_CACHE_HOME");
    int length = chosen              ? snprintf(path, PATH_MAX, "%s", chosen)
                 : caches && *caches ? snprintf(path, PATH_MAX, "%s/lamina", caches)
                 : home && *home     ? snprintf(path, PATH_MAX, "%s/.cache/lamina", home)
                                     : 0;
    return length > 0 && length < PATH_MAX;
}

/* A descriptor of the folder, or -1. */
static int open_folder(bool create)
{
    char path[PATH_MAX];
    if (!find_folder(path)) return -1;
    if (create) {
        for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
            *slash = '\0';
            mkdir(path, S_IRWXU);
            *slash = '/';
        }
        mkdir(path, S_IRWXU);
    }
    struct stat status;
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || (fstat(folder, &status) == 0 && is_private(&status))) return folder;
    close(folder);
    return -1;
}

static bool read_entry(int file, lam_bytes key, lam_bytes *value)
{
    struct stat status;
    trailer end;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) || !is_private(&status) ||
        (size_t)status.st_size < key.size + sizeof end || status.st_size > LAM_DISK_CACHE_BYTES)
        return false;
    char *data = malloc(status.st_size);
    size_t size = status.st_size - key.size - sizeof end;
    if (data && read(file, data, status.st_size) == status.st_size) {
        memcpy(&end, data + key.size + size, sizeof end);
        if (end.key_size == key.size && memcmp(data, key.data, key.size) == 0 &&
            end.value_hash == lam_hash_bytes(data + key.size, size)) {
            *value = (lam_bytes){memmove(data, data + key.size, size), size};
            return true;
        }
    }
    free(data);
    return false;
}

bool lam_disk_cache_get(lam_bytes key, lam_bytes *value)
{
    int folder = open_folder(false);
    if (folder < 0) return false;
    int file = openat(folder, name_of(key).text, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    close(folder);
    if (file < 0) return false;
    bool found = read_entry(file, key, value);
    if (found) futimens(file, NULL);
    close(file);
    return found;
}

typedef struct listed {
    const char *name;
    struct timespec used;
    int64_t bytes;
} listed;

static int is_own(const struct dirent *entry)
{
    return fnmatch(own_files, entry->d_name, 0) == 0;
}

static int newest_first(const void *first, const void *second)
{
    struct timespec a = ((const listed *)first)->used, b = ((const listed *)second)->used;
    return a.tv_sec != b.tv_sec ? (a.tv_sec < b.tv_sec ? 1 : -1) : (int)(b.tv_nsec - a.tv_nsec);
}

static void trim(int folder, int64_t limit)
{
    struct dirent **names;
    int count = scandirat(folder, ".", &names, is_own, NULL);
    if (count < 0) return;
    listed *files = calloc(count + 1, sizeof *files);
    for (int i = 0; files && i < count; i++) {
        struct stat status = {0};
        fstatat(folder, names[i]->d_name, &status, AT_SYMLINK_NOFOLLOW);
        files[i] = (listed){names[i]->d_name, status.st_mtim, status.st_size};
    }
    if (files) qsort(files, count, sizeof *files, newest_first);
    for (int i = 0; files && i < count; i++) {
        limit -= files[i].bytes;
        if (limit < 0) unlinkat(folder, files[i].name, 0);
    }
    for (int i = 0; i < count; i++) free(names[i]);
    free(names);
    free(files);
}

void lam_disk_cache_put(lam_bytes key, lam_bytes value, int64_t limit)
{
    int folder = open_folder(true);
    if (folder < 0) return;
    file_name name = name_of(key), draft;
    snprintf(draft.text, sizeof draft.text, "%.40s.%d", name.text, gettid());
    int file =
        openat(folder, draft.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file >= 0) {
        trailer end = {key.size, lam_hash_bytes(value.data, value.size)};
        struct iovec parts[] = {{key.data, key.size}, {value.data, value.size}, {&end, sizeof end}};
        bool whole = writev(file, parts, 3) == (ssize_t)(key.size + value.size + sizeof end);
        if (close(file) != 0 || !whole || renameat(folder, draft.text, folder, name.text) != 0)
            unlinkat(folder, draft.text, 0);
    }
    trim(folder, limit);
    close(folder);
}
