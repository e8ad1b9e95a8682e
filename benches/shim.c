/* What the preload library costs a process that has no JIT. benches/shim builds and runs this.
 *
 *     usage: shim start PROGRAM EMPTY_LIBRARY SHIM
 *            LD_PRELOAD=SHIM shim calls FILE
 *
 * Each figure is a median of CPU times, over rounds in which the cases take turns.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 3001, CALLS = 200 };

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values) {
    qsort(values, ROUNDS, sizeof *values, compare);
    return values[ROUNDS / 2];
}

static void row(const char *what, const char *unit, double base, double shim, double whole) {
    printf("| %s | %.1f %s | %.1f %s | %+.1f%% |\n", what, base, unit, shim, unit, 100 * (shim - base) / whole);
}

static double run(char *program, const char *preload) {
    char setting[4200];
    snprintf(setting, sizeof setting, "LD_PRELOAD=%s", preload);
    pid_t pid;
    int status;
    struct rusage used;
    if (posix_spawn(&pid, program, NULL, NULL, (char *[]){program, NULL}, (char *[]){setting, NULL}) != 0 ||
        wait4(pid, &status, 0, &used) != pid || status != 0)
        errx(1, "%s failed", program);
    return 1e6 * (used.ru_utime.tv_sec + used.ru_stime.tv_sec) + used.ru_utime.tv_usec + used.ru_stime.tv_usec;
}

static void start(char *program, const char *empty, const char *shim) {
    static double times[3][ROUNDS];
    const char *preloads[3] = {"", empty, shim};
    for (int round = 0; round < ROUNDS; round++)
        for (int turn = round; turn < round + 3; turn++)
            times[turn % 3][round] = run(program, preloads[turn % 3]);
    char what[200];
    snprintf(what, sizeof what, "Run `%s`, against an empty library (%.0f µs with none)", basename(program),
             median(times[0]));
    row(what, "µs", median(times[1]), median(times[2]), median(times[0]));
}

struct functions {
    int (*open)(const char *, int, ...);
    ssize_t (*write)(int, const void *, size_t);
    int (*unlock)(pthread_mutex_t *);
};

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return 1e9 * now.tv_sec + now.tv_nsec;
}

static double files(const struct functions *in, const char *path) {
    double before = nanoseconds();
    for (int call = 0; call < CALLS; call++) {
        int fd = in->open(path, O_WRONLY | O_CREAT, 0600);
        if (in->write(fd, "x", 1) != 1 || close(fd) != 0)
            err(1, "%s", path);
    }
    return (nanoseconds() - before) / CALLS;
}

static double mutexes(const struct functions *in) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    double before = nanoseconds();
    for (int call = 0; call < 50 * CALLS; call++) {
        pthread_mutex_lock(&mutex);
        in->unlock(&mutex);
    }
    return (nanoseconds() - before) / (50 * CALLS);
}

static void *idle(void *nothing) { return nothing; }

static void calls(const char *path) {
    static double times[4][ROUNDS];
    void *scopes[2] = {dlopen("libc.so.6", RTLD_LAZY), RTLD_DEFAULT};
    struct functions in[2];
    for (int i = 0; i < 2; i++)
        in[i] = (struct functions){dlsym(scopes[i], "open"), dlsym(scopes[i], "write"),
                                   dlsym(scopes[i], "pthread_mutex_unlock")};
    if (in[0].write == in[1].write)
        errx(1, "the library is not preloaded");
    /* Until a process has had a second thread, glibc's mutexes skip their atomic instructions. */
    pthread_t thread;
    pthread_create(&thread, NULL, idle, NULL);
    pthread_join(thread, NULL);
    for (int round = 0; round < ROUNDS; round++)
        for (int turn = round; turn < round + 2; turn++) {
            times[turn % 2][round] = files(&in[turn % 2], path);
            times[2 + turn % 2][round] = mutexes(&in[turn % 2]);
        }
    row("`open`, `write`, `close`", "ns", median(times[0]), median(times[1]), median(times[0]));
    row("Lock and unlock a free mutex", "ns", median(times[2]), median(times[3]), median(times[2]));
}

int main(int argc, char **argv) {
    if (argc == 5 && strcmp(argv[1], "start") == 0)
        start(argv[2], argv[3], argv[4]);
    else if (argc == 3 && strcmp(argv[1], "calls") == 0)
        calls(argv[2]);
    else
        errx(2, "run benches/shim");
}
