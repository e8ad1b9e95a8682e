/* A runtime that does, one step for each argument, what the preload library must cope with. */
#define _GNU_SOURCE
#include "jit.h"
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <jitperf.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define LINE "10000000 b mapped\n"

static const char *map_of(pid_t pid) {
    static char path[32];
    snprintf(path, sizeof path, "./perf-%d.map", pid);
    return path;
}

static int open_map(void) { return open(map_of(getpid()), O_WRONLY | O_CREAT | O_APPEND, 0600); }

static void put(int fd, const char *text) { assert(write(fd, text, strlen(text)) == (ssize_t)strlen(text)); }

static void wait_for(pid_t child) {
    int status;
    assert(waitpid(child, &status, 0) == child && status == 0);
}

/* Ways to write one line. */

static void map(void) {
    int fd = open_map();
    put(fd, LINE);
    close(fd);
}

static void bytewise(void) {
    int fd = openat(AT_FDCWD, map_of(getpid()), O_RDWR | O_CREAT | O_APPEND, 0600);
    for (const char *byte = LINE; *byte; byte++)
        assert(write(fd, byte, 1) == 1);
}

static void gathered(void) {
    assert(writev(open_map(), (struct iovec[]){{LINE, 4}, {LINE + 4, strlen(LINE) - 4}}, 2) == strlen(LINE));
}

static void stream(void) {
    FILE *file = fopen(map_of(getpid()), "a+");
    assert(fseek(file, 0, SEEK_END) == 0);
    long start = ftell(file);
    fprintf(file, "%x %x %s\n", 0x10000000, 11, "mapped");
    char line[32];
    assert(fseek(file, start, SEEK_SET) == 0 && strcmp(fgets(line, sizeof line, file), LINE) == 0);
    int fd = fileno(file);
    assert(fclose(file) == 0 && close(fd) == -1);
}

static void buffered(void) {
    FILE *file = fdopen(open_map(), "a");
    setvbuf(file, NULL, _IOFBF, 1 << 16);
    fputs(LINE, file);
}

static void like_ofstream(void) { put(fileno(fopen(map_of(getpid()), "a")), LINE); }

/* Other ways to tell of the same code, and to change it. */

static void api(void) {
    jitperf_function function = {.struct_size = sizeof function, .name = "given", .code = CODE, .code_size = 11};
    assert(jitperf_log(&function) == 0);
}

static void frames(void) { __register_frame(TABLE); }
static void one_fde(void) { __register_frame(TABLE + 24); }
static void unframes(void) { __deregister_frame(TABLE); }
static void rewrite(void) { CODE[3]++; }

/* What must not matter. */

static void junk(void) {
    int fd = open_map();
    put(fd, "\nnot a line\n20000000 10 unmapped\n10000000 0 empty\n10000000 ffffffffffff huge\n");
    mmap(CODE + 4096, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    put(fd, "0x10001000 0x2 unreadable code\r\n");
}

static void other_files(void) {
    put(open(map_of(getpid() + 1), O_WRONLY | O_CREAT, 0600), LINE);
    int fd = open_map();
    assert(dup2(open("notes", O_WRONLY | O_CREAT, 0600), fd) == fd);
    put(fd, LINE);
}

static void errors(void) {
    char *volatile nowhere = (char *)8;
    assert(dlopen("missing.so", RTLD_NOW) == NULL);
    errno = E2BIG;
    int fd = open_map();
    put(fd, "20000000 10 unmapped\n" LINE);
    assert(errno == E2BIG && strstr(dlerror(), "missing.so"));
    assert(write(fd, nowhere, 5) == -1 && errno == EFAULT);
    assert(writev(fd, (struct iovec *)nowhere, 1) == -1 && errno == EFAULT);
    assert(open(nowhere, O_WRONLY) == -1 && errno == EFAULT);
    assert(fopen("missing/perf-1.map", "w") == NULL && errno == ENOENT);
}

static int shared_fd;
static volatile sig_atomic_t signals_seen;

static void on_signal(int signal) {
    put(shared_fd, "10000000 b handler\n");
    signals_seen++;
}

static void signals(void) {
    shared_fd = open_map();
    signal(SIGALRM, on_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (int round = 0; signals_seen < 500; round++) {
        void *volatile block = malloc(round % 5000);
        free(block);
        if (signals_seen > 0 && round % 500 == 0)
            put(shared_fd, LINE);
    }
    signal(SIGALRM, SIG_IGN);
}

static void say(void *text) { puts(text); }

static void *write_until_cancelled(void *cleaned_up) {
    pthread_cleanup_push(say, cleaned_up);
    for (;;)
        put(shared_fd, LINE);
    pthread_cleanup_pop(0);
}

static void forks(void) {
    shared_fd = open_map();
    pthread_t writer;
    pthread_create(&writer, NULL, write_until_cancelled, "cleaned up");
    for (int round = 0; round < 20; round++) {
        pid_t child = fork();
        if (child == 0) {
            put(open_map(), "10000000 b child\n");
            _exit(0);
        }
        wait_for(child);
    }
    void *result;
    assert(pthread_cancel(writer) == 0 && pthread_join(writer, &result) == 0 && result == PTHREAD_CANCELED);
    map();
}

static void vforks(void) {
    int fd = open_map(), null = open("/dev/null", O_WRONLY);
    pid_t child = vfork();
    if (child == 0) {
        dup2(null, fd);
        put(fd, "10000000 b child\n");
        execl("/bin/true", "true", NULL);
        _exit(1);
    }
    wait_for(child);
    put(fd, LINE);
}

static int is_late;
static void late(void) { is_late = 1; }

__attribute__((destructor)) static void after_exit(void) {
    if (is_late)
        map();
}

/* As under Python, libgcc is then outside the global scope. */
static void plugin(void) { ((void (*)(void))dlsym(dlopen("./throws", RTLD_NOW), "throw_and_catch"))(); }

static void threads(void) { assert(system("ls /proc/$PPID/task | wc -l") == 0); }

#define STEP(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} steps[] = {STEP(map),   STEP(bytewise), STEP(gathered), STEP(stream),      STEP(buffered), STEP(like_ofstream),
             STEP(api),   STEP(frames),   STEP(one_fde),  STEP(unframes),    STEP(rewrite),  STEP(junk),
             STEP(forks), STEP(errors),   STEP(signals),  STEP(other_files), STEP(vforks),   STEP(late),
             STEP(plugin), STEP(threads)};

/* Before main. */
__attribute__((constructor)) static void run_steps(int argc, char **argv) {
    generate();
    for (int argument = 1; argument < argc; argument++) {
        size_t step = 0;
        while (strcmp(steps[step].name, argv[argument]) != 0)
            assert(++step < sizeof steps / sizeof *steps);
        steps[step].run();
    }
}

int main(void) { return 0; }
