/* The kernel cache: private, bounded, and harmless when damaged, unwritable or shared. */
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "cuda/codegen/disk_cache.h"

static char root[] = "disk-cache-XXXXXX";

static lam_bytes text(const char *string)
{
    return (lam_bytes){(char *)string, strlen(string)};
}

static void put(const char *key, const char *value)
{
    lam_disk_cache_put(text(key), text(value), LAM_DISK_CACHE_BYTES);
}

/* Whether the key gives that value, or for NULL, misses. */
static bool gives(const char *key, const char *want)
{
    lam_bytes got = {0};
    bool found = lam_disk_cache_get(text(key), &got);
    bool right =
        want ? found && got.size == strlen(want) && memcmp(got.data, want, got.size) == 0 : !found;
    free(got.data);
    return right;
}

/* The files that match, with the first one's path. */
static size_t find(const char *pattern, char path[PATH_MAX])
{
    glob_t found = {0};
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    snprintf(path, PATH_MAX, "%s", count ? found.gl_pathv[0] : "");
    globfree(&found);
    return count;
}

static void test_it_is_private(void)
{
    char path[PATH_MAX];
    struct stat status;
    setenv("LAMINA_CACHE_DIR", "deep/private", 1);
    CHECK(gives("key", NULL));
    put("key", "value");
    CHECK(gives("key", "value") && gives("ke", NULL));
    CHECK(stat("deep/private", &status) == 0 && (status.st_mode & 0777) == 0700);
    CHECK(find("deep/private/*", path) == 1 && stat(path, &status) == 0 &&
          (status.st_mode & 0777) == 0600);

    chmod("deep/private", 0777);
    put("other", "value");
    CHECK(gives("key", NULL) && find("deep/private/*", path) == 1);
}

static void test_damage_is_a_miss(void)
{
    char path[PATH_MAX];
    setenv("LAMINA_CACHE_DIR", "damaged", 1);
    put("key", "value");
    struct stat status = {0};
    CHECK(find("damaged/*", path) == 1 && stat(path, &status) == 0);
    for (off_t at = 0; at < status.st_size; at++) {
        int file = open(path, O_RDWR);
        char byte = 0;
        CHECK(pread(file, &byte, 1, at) == 1 && pwrite(file, &(char){(char)~byte}, 1, at) == 1);
        CHECK(gives("key", NULL));
        CHECK(pwrite(file, &byte, 1, at) == 1 && ftruncate(file, at) == 0 && gives("key", NULL));
        close(file);
        put("key", "value");
        CHECK(gives("key", "value"));
    }
    CHECK(unlink(path) == 0 && mkfifo(path, 0600) == 0 && gives("key", NULL));
}

/* Compiling goes through the cache, and does without it where it cannot be written. */
static void test_compiling(void)
{
    char path[PATH_MAX];
    const char *source = "extern \"C\" __global__ void lamina() {}";
    const struct {
        const char *folder, *gpu;
        size_t entries;
    } runs[] = {{"/dev/null/cache", "one", 0},
                {"", "one", 0},
                {"compiled", "one", 1},
                {"compiled", "one", 1},
                {"compiled", "another", 2}};
    for (size_t i = 0; i < LAM_COUNT(runs); i++) {
        lam_gpu gpu = {.architecture = 90};
        lam_bytes code;
        snprintf(gpu.name, sizeof gpu.name, "%s", runs[i].gpu);
        setenv("LAMINA_CACHE_DIR", runs[i].folder, 1);
        CHECK(lam_compile(source, &gpu, &code) && memcmp(code.data, "\177ELF", 4) == 0);
        CHECK(find("compiled/*", path) == runs[i].entries);
        free(code.data);
    }
}

static void test_it_is_bounded(void)
{
    char path[PATH_MAX], key[16], value[1000] = {0};
    setenv("LAMINA_CACHE_DIR", "bounded", 1);
    put("favourite", "value");
    close(creat("bounded/notes.txt", 0600));
    for (int i = 0; i < 12; i++) {
        usleep(15000); /* file times are coarse */
        CHECK(gives("favourite", "value"));
        snprintf(key, sizeof key, "key %d", i);
        lam_disk_cache_put(text(key), (lam_bytes){value, sizeof value}, 4500);
    }
    CHECK(find("bounded/*.kernel", path) == 5 && gives("key 0", NULL) && !gives("key 11", NULL));
    CHECK(find("bounded/notes.txt", path) == 1);
}

static void test_writers_at_once(void)
{
    enum { WRITERS = 4 };
    static char value[1 << 16];
    char path[PATH_MAX];
    memset(value, 'v', sizeof value - 1);
    setenv("LAMINA_CACHE_DIR", "shared", 1);
    for (int i = 0; i < WRITERS; i++) {
        if (fork() != 0) continue;
        bool whole = true;
        for (int round = 0; round < 50; round++) {
            put("key", value);
            whole &= gives("key", value);
        }
        _exit(!whole);
    }
    for (int i = 0, status; i < WRITERS; i++) CHECK(wait(&status) > 0 && status == 0);
    CHECK(find("shared/*", path) == 1);
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

int main(void)
{
    if (!CHECK(mkdtemp(root) && chdir(root) == 0)) return finish_checks();
    test_it_is_private();
    test_damage_is_a_miss();
    test_it_is_bounded();
    test_writers_at_once();
    test_compiling();
    CHECK(chdir("..") == 0 && nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS) == 0);
    return finish_checks();
}
