/* Preloaded into a test process, makes its writes below one folder fail from a chosen step on. It
 * can also have the process ask before each step that another writer can see, and log its syncs. */

#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char folder[4096];
static int first, last, code;
static atomic_int steps;

/* Steps `from` to `to` fail with `error`, or kill the process if that is 0. "" ends all faults. */
void disk_fail(const char *below, int from, int to, int error) {
    first = from, last = to, code = error, steps = 0;
    snprintf(folder, sizeof folder, "%s", below);
}

/* How many steps were tried since `disk_fail`. */
int disk_steps(void) { return steps; }

static int fails(const char *path) {
    if (!folder[0] || strncmp(path, folder, strlen(folder)) != 0) return 0;
    int step = steps++;
    if (step < first || step > last) return 0;
    if (code == 0) raise(SIGKILL);
    errno = code;
    return 1;
}

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static int ends_with(const char *path, const char *end) {
    return strlen(path) >= strlen(end) && strcmp(path + strlen(path) - strlen(end), end) == 0;
}

static char gated[4096];
static pthread_mutex_t gate_lock = PTHREAD_MUTEX_INITIALIZER;

/* Has the steps below a folder ask first. "" ends that. */
void disk_gate(const char *below) { snprintf(gated, sizeof gated, "%s", below); }

/* Names the step on the standard output, and waits for a byte on the standard input. After a 'k'
 * no write works any more, so the disk is left as if the process had been killed there. */
static void gate(const char *kind, const char *path) {
    pthread_mutex_lock(&gate_lock);
    if (gated[0] && strncmp(path, gated, strlen(gated)) == 0) {
        char line[8192], answer = 'k';
        const char *format = "{\"gate\": \"%s\", \"path\": \"%s\"}\n";
        int length = snprintf(line, sizeof line, format, kind, path + strlen(gated) + 1);
        if (REAL(write)(1, line, length) != length || read(0, &answer, 1) != 1 || answer == 'k') {
            disk_fail(gated, 0, INT_MAX, EIO);
            gated[0] = 0;
        }
    }
    pthread_mutex_unlock(&gate_lock);
}

/* Lance finds a dataset's latest version by listing this folder. */
DIR *opendir(const char *path) {
    if (ends_with(path, "/_versions")) gate("read", path);
    return REAL(opendir)(path);
}

static FILE *sync_log;

/* Adds a line to `log` for each sync, and for each file that gets its name. */
void disk_log(const char *log) { sync_log = fopen(log, "a"); }

static void record(const char *step, const char *path, const char *to) {
    if (!sync_log) return;
    fprintf(sync_log, "%s\t%s\t%s\n", step, path, to);
    fflush(sync_log);
}

int fsync(int file) {
    char link[64], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (readlink(link, path, sizeof path - 1) > 0) record("sync", path, "");
    return REAL(fsync)(file);
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    return (flags & O_CREAT) && fails(path) ? -1 : REAL(open64)(path, flags, mode);
}

ssize_t write(int file, const void *bytes, size_t count) {
    char link[64], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (folder[0] && readlink(link, path, sizeof path - 1) > 0 && fails(path)) return -1;
    return REAL(write)(file, bytes, count);
}

int mkdir(const char *path, mode_t mode) {
    return access(path, F_OK) != 0 && fails(path) ? -1 : REAL(mkdir)(path, mode);
}

int rename(const char *from, const char *to) {
    record("name", from, to);
    return fails(to) ? -1 : REAL(rename)(from, to);
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    /* Lance commits a version, and makes a tag, by linking a finished file to its name. */
    if (ends_with(to, ".manifest") || ends_with(to, ".json")) gate("write", to);
    record("name", from, to);
    return fails(to) ? -1 : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

int unlink(const char *path) { return fails(path) ? -1 : REAL(unlink)(path); }
