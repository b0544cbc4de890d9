/* Preloaded into a test process, makes its writes below one folder fail from a chosen step on. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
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

int rename(const char *from, const char *to) { return fails(to) ? -1 : REAL(rename)(from, to); }

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    return fails(to) ? -1 : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

int unlink(const char *path) { return fails(path) ? -1 : REAL(unlink)(path); }
