/* Creates temporary files, and removes them at an exit or a fatal signal. */
#include "temporary.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "report.h"

static temporary *live_files; /* changed only while signals are held */
static pthread_t main_thread;
static sigset_t mask_before_hold;
static int hold_depth;

void temporary_unlink_all(void)
{
    for (const temporary *file = live_files; file; file = file->next) unlink(file->path);
}

/* Those that end a process by default, and can be caught. */
static sigset_t fatal_signals(void)
{
    static const int others[] = {SIGKILL, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU,
                                 SIGCONT, SIGCHLD, SIGURG,  SIGWINCH};
    sigset_t fatal;
    sigfillset(&fatal);
    for (size_t i = 0; i < COUNT_OF(others); i++) sigdelset(&fatal, others[i]);
    return fatal;
}

/* A signal may land on one of the library's threads. Passing it to the main thread makes it obey
 * that thread's mask. The other then waits for the end: after a crash, it cannot go on. */
static void remove_files_and_die(int number)
{
    if (!pthread_equal(pthread_self(), main_thread)) {
        pthread_kill(main_thread, number);
        for (;;) pause();
    }
    temporary_unlink_all();
    signal(number, SIG_DFL);
    raise(number);
}

/* A signal that the parent ignores, as nohup does, stays ignored. The BLAS calls exit if it is
 * refused a thread. */
static void catch_endings(void)
{
    main_thread = pthread_self();
    atexit(temporary_unlink_all);
    const sigset_t fatal = fatal_signals();
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigismember(&fatal, number) != 1 || sigaction(number, NULL, &action) != 0 ||
            action.sa_handler != SIG_DFL)
            continue;
        action.sa_handler = remove_files_and_die;
        sigaction(number, &action, NULL);
    }
}

void hold_signals(void)
{
    if (hold_depth++ > 0) return;
    const sigset_t held = fatal_signals();
    pthread_sigmask(SIG_BLOCK, &held, &mask_before_hold);
}

void release_signals(void)
{
    if (--hold_depth == 0) pthread_sigmask(SIG_SETMASK, &mask_before_hold, NULL);
}

static void forget(temporary *file)
{
    temporary **link = &live_files;
    while (*link != file) link = &(*link)->next;
    *link = file->next;
    file->path[0] = '\0';
}

int temporary_create(temporary *file, const char *neighbour)
{
    char path[PATH_MAX];
    const char *slash = strrchr(neighbour, '/');
    int directory_length = slash ? (int)(slash + 1 - neighbour) : 0;
    if (snprintf(path, sizeof path, "%.*s.lamina-XXXXXX", directory_length, neighbour) >=
        PATH_MAX) {
        errno = ENAMETOOLONG;
        return -1;
    }

    static pthread_once_t once = PTHREAD_ONCE_INIT;
    hold_signals();
    pthread_once(&once, catch_endings);
    int descriptor = mkstemp(path);
    if (descriptor >= 0) {
        memcpy(file->path, path, sizeof path);
        file->next = live_files;
        live_files = file;
    }
    release_signals();
    return descriptor;
}

bool temporary_rename(temporary *file, const char *path)
{
    hold_signals();
    bool renamed = rename(file->path, path) == 0;
    if (renamed) forget(file);
    release_signals();
    return renamed;
}

void temporary_remove(temporary *file)
{
    if (!file->path[0]) return;
    hold_signals();
    unlink(file->path);
    forget(file);
    release_signals();
}
