/* Hosts that treat the agent badly: survival SCENARIO [ARGUMENT]. Each checks what it can see from inside;
 * tests/tests/survival*.rs check the dumps.
 *
 * Function number N of thread T is named "T.N". Its size, its bytes and its first line follow from N, and it
 * has lines and unwind info, so that a group that is torn or mixed shows.
 */
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <jitperf.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_THREADS = 16, UNTOUCHED = 4242 };

static const char *argument;
/* For each thread, how many of its calls have returned 0. It is the file "returned", so it outlives us. */
static volatile uint64_t *returned;
static uint64_t limit = UINT64_MAX;
static __thread jitperf_id last_id;

static int log_through(int (*log)(const jitperf_function *), int thread) {
    uint64_t number = returned[thread];
    uint8_t code[1024];
    size_t size = 16 + number * 37 % 1000;
    char name[32];
    memset(code, 1 + number % 255, size);
    snprintf(name, sizeof name, "%d.%llu", thread, (unsigned long long)number);
    jitperf_line lines[] = {{0, number + 1}, {8, 1}};
    jitperf_function f = {
        .struct_size = sizeof f, .name = name, .code = code, .code_size = size,
        .address = 0x7000000000 + ((uintptr_t)thread << 32) + number * sizeof code,
        .unwind_kind = JITPERF_UNWIND_LEAF, .file = name, .lines = lines, .line_count = 2, .id = &last_id,
    };
    errno = UNTOUCHED;
    int result = log(&f);
    assert(errno == UNTOUCHED);
    returned[thread] += result == 0;
    return result;
}

static void log_some(int thread, uint64_t count) {
    while (count--)
        assert(log_through(jitperf_log, thread) == 0);
}

static void *writer(void *thread) {
    log_some((intptr_t)thread, limit);
    return NULL;
}

static pthread_t start_writer(intptr_t thread) {
    pthread_t id;
    assert(pthread_create(&id, NULL, writer, (void *)thread) == 0);
    return id;
}

static void await_child(pid_t pid) {
    int status;
    assert(waitpid(pid, &status, 0) == pid && status == 0);
}

static void threads(void) {
    pthread_t ids[MAX_THREADS];
    limit = 2000;
    for (int i = 0; i < MAX_THREADS; i++)
        ids[i] = start_writer(i);
    for (int i = 0; i < MAX_THREADS; i++)
        pthread_join(ids[i], NULL);
}

/* Ends in the way that the argument names, $MICROSECONDS after the first load, while threads log. */
static void die(void) {
    limit = getenv("LIMIT") ? atoi(getenv("LIMIT")) : 100000;
    for (int i = 0; i < (strcmp(argument, "exit") ? 3 : 8); i++)
        start_writer(i);
    while (!returned[0])
        usleep(50);
    usleep(atoi(getenv("MICROSECONDS")));
    if (!strcmp(argument, "exit"))
        exit(0);
    if (!strcmp(argument, "_exit"))
        _exit(0);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (!strcmp(argument, "abort"))
        abort();
    kill(getpid(), strcmp(argument, "term") ? SIGKILL : SIGTERM);
    pause();
}

/* Keeps every 50th function and frees the others, so that a small cap makes the agent replace its dump. */
static void *churn(void *thread) {
    for (;;) {
        int is_kept = returned[(intptr_t)thread] % 50 == 0;
        log_some((intptr_t)thread, 1);
        assert(is_kept || jitperf_freed(&last_id) == 0);
    }
}

static void die_compacting(void) {
    pthread_t id;
    for (intptr_t thread = 0; thread < 2; thread++)
        pthread_create(&id, NULL, churn, (void *)thread);
    while (returned[0] + returned[1] < (uint64_t)atoi(getenv("FUNCTIONS")))
        usleep(20);
    kill(getpid(), SIGKILL);
}

static volatile int forking = 1;

static void *log_while_forking(void *unused) {
    for (; forking; usleep(200))
        log_some(0, 20);
    return unused;
}

/* Every 20th child logs once, as thread 1. The last come from a raw fork, which libc does not see. */
static void forks(void) {
    pthread_t id;
    log_some(0, 1);
    pthread_create(&id, NULL, log_while_forking, NULL);
    for (int i = 0; i < 2000; i++) {
        /* After a raw fork malloc may be locked, so those come once the other thread is gone. */
        if (i == 1900) {
            forking = 0;
            pthread_join(id, NULL);
        }
        pid_t pid = forking ? fork() : syscall(SYS_fork);
        if (pid == 0) {
            alarm(60);
            if (i % 20 == 0)
                log_some(1, 1);
            (i % 2 ? _exit : exit)(0);
        }
        await_child(pid);
    }
}

/* Logs until that fails, and prints the errno and the message. */
static void until_failure(void) {
    int result;
    while ((result = log_through(jitperf_log, 0)) == 0)
        assert(returned[0] < 100000 && jitperf_failure() == 0);
    assert(!jitperf_enabled() && log_through(jitperf_log, 0) < 0);
    jitperf_set_enabled(1);
    assert(!jitperf_enabled() && jitperf_failure() == result);
    printf("%d %s\n", -result, jitperf_error_message());
}

static void file_size_limit(void) {
    log_some(0, 10);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){3000000, 3000000});
    until_failure();
}

static void broken_stderr(void) {
    int ends[2];
    sigset_t pending;
    signal(SIGPIPE, SIG_DFL);
    assert(pipe(ends) == 0 && close(ends[0]) == 0 && dup2(ends[1], 2) == 2);
    until_failure();
    assert(sigpending(&pending) == 0 && sigisemptyset(&pending));
}

/* Leaves 1 MiB of address space, which is less than a window. */
static void address_space_limit(void) {
    long pages;
    assert(fscanf(fopen("/proc/self/statm", "r"), "%ld", &pages) == 1);
    rlim_t size = pages * getpagesize() + (1 << 20);
    assert(setrlimit(RLIMIT_AS, &(struct rlimit){size, size}) == 0);
    log_some(0, 5000);
}

static void unreadable(void) {
    if (!strcmp(argument, "seccomp")) {
        struct sock_filter rules[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        };
        assert(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
        assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0);
    }
    size_t good = 1 << 17;
    uint8_t *pages = mmap(NULL, 2 * good, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < good; i++)
        pages[i] = i % 251;
    mprotect(pages + good, good, PROT_NONE);
    jitperf_function f = {.struct_size = sizeof f, .name = "checked", .flags = JITPERF_CHECKED_COPY};
    f.code = pages + good - 100, f.code_size = 101;
    assert(jitperf_log(&f) == -EFAULT && strstr(jitperf_error_message(), "not all readable"));
    f.code = pages, f.code_size = good;
    assert(jitperf_log(&f) == 0);
}

/* This program has one agent linked in; the argument is a library with another. */
static void two_copies(void) {
    int (*other)(const jitperf_function *) = dlsym(dlopen(argument, RTLD_NOW | RTLD_LOCAL), "jitperf_log");
    char own[32];
    assert(other && other != jitperf_log);
    snprintf(own, sizeof own, "jit-%d.dump", getpid());
    for (int i = 0; i < 2000; i++) {
        assert(log_through(jitperf_log, 0) == 0 && log_through(other, 1) == 0);
        if (i == 1000)
            assert(write(open(own, O_CREAT | O_TRUNC | O_RDWR, 0600), "the runtime's", 13) == 13);
    }
}

/* Acts as a daemon does, again and again, and then starts afresh as thread 1. */
static void descriptors(void) {
    for (int fd = 0; fd < 3; fd++)
        close(fd);
    log_some(0, 1);
    assert(write(0, "x", 1) < 0 && write(1, "x", 1) < 0 && write(2, "x", 1) < 0);
    char *host = realpath("returned", NULL);
    strcpy(strrchr(host, '/'), "/host");
    for (int round = 0; round < 6; round++) {
        for (int fd = 0; fd < 64; fd++)
            close(fd);
        for (int fd = 0; fd < 16 * (round % 2); fd++)
            assert(open(host, O_CREAT | O_RDWR, 0600) == fd);
        assert(chdir("/") == 0);
        log_some(0, 1500);
        for (int fd = 0; fd < 16 * (round % 2); fd++)
            assert(lseek(fd, 0, SEEK_END) == 0);
    }
    *strrchr(host, '/') = '\0';
    assert(chdir(host) == 0);
    execl("/proc/self/exe", "survival", "some", "1", NULL);
    abort();
}

static void some(void) {
    log_some(atoi(argument), 100);
    if (!strcmp(argument, "and-vanish"))
        _exit(0);
}

static volatile int refused;

static void log_from_handler(int signal) {
    int saved = errno, result = log_through(jitperf_log, 1);
    assert(signal == SIGALRM && (result == 0 || result == -EDEADLK));
    refused += result != 0;
    errno = saved;
}

static void signals(void) {
    log_some(0, 1);
    signal(SIGALRM, log_from_handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    while (refused < 20 || returned[0] < 5000)
        log_some(0, 1);
    signal(SIGALRM, SIG_IGN);
}

/* The child must not leave the parent with a dump under the wrong pid. */
static void vfork_first(void) {
    pid_t pid = vfork();
    if (pid == 0)
        _exit(log_through(jitperf_log, 0) != -EDEADLK);
    await_child(pid);
    log_some(0, 100);
}

static void *log_though_cancelled(void *unused) {
    pthread_cancel(pthread_self());
    log_some(0, 5000);
    pthread_testcancel();
    return unused;
}

static void cancelled(void) {
    pthread_t id;
    void *result;
    pthread_create(&id, NULL, log_though_cancelled, NULL);
    assert(pthread_join(id, &result) == 0 && result == PTHREAD_CANCELED && returned[0] == 5000);
    log_some(0, 1);
}

/* With a priority, it runs after the agent's own destructor. */
__attribute__((destructor(101))) static void after_exit(void) {
    if (argument && !strcmp(argument, "and-after-exit"))
        log_some(0, 100);
}

/* The system calls that a mapped dump needs all come before the filter. */
static void no_system_calls(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 2, 0),
        /* Some machines' clocks cannot be read without one. */
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    log_some(0, 1);
    assert(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){5, rules}) == 0);
    log_some(0, 40);
    _exit(0);
}

/* Hands a file over once it may open none, and is killed for any system call but those that are listed. */
static void sandboxed(void) {
    static const int allowed[] = {
        SYS_fcntl,  SYS_statx, SYS_pwritev, SYS_prlimit64, SYS_mmap,          SYS_madvise,    SYS_getpid,
        SYS_gettid, SYS_close, SYS_brk,     SYS_getrandom, SYS_clock_gettime, SYS_exit_group,
    };
    enum { COUNT = sizeof allowed / sizeof *allowed };
    struct sock_filter rules[COUNT + 3] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    for (int i = 0; i < COUNT; i++)
        rules[1 + i] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, allowed[i], COUNT - i, 0);
    rules[COUNT + 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
    rules[COUNT + 2] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    char path[64];
    snprintf(path, sizeof path, "jitted-by-broker/jit-%d.dump", getpid());
    assert(mkdir("jitted-by-broker", 0700) == 0);
    int fd = open(path, O_CREAT | O_RDWR, 0600);
    assert(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT + 3, rules}) == 0);
    assert(jitperf_open_descriptor(-1) == -EINVAL && jitperf_open_descriptor(900) == -EINVAL);
    assert(jitperf_open_descriptor(fd) == 0 && close(fd) == 0);
    log_some(0, 2000);
}

/* Prints where the dump is, and removes it. */
static void privileged(void) {
    char path[4096];
    assert(getauxval(AT_SECURE));
    log_some(0, 1);
    jitperf_path(path, sizeof path);
    puts(path);
    assert(unlink(path) == 0);
    *strrchr(path, '/') = '\0';
    assert(rmdir(path) == 0);
}

int main(int argc, char **argv) {
#define SCENARIO(function) {#function, function}
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        SCENARIO(threads),         SCENARIO(die),           SCENARIO(forks),
        SCENARIO(until_failure),   SCENARIO(broken_stderr), SCENARIO(address_space_limit),
        SCENARIO(file_size_limit), SCENARIO(unreadable),    SCENARIO(two_copies),
        SCENARIO(descriptors),     SCENARIO(some),          SCENARIO(signals),
        SCENARIO(vfork_first),     SCENARIO(cancelled),     SCENARIO(no_system_calls),
        SCENARIO(privileged),      SCENARIO(die_compacting), SCENARIO(sandboxed),
    };
    size_t size = MAX_THREADS * sizeof *returned;
    int fd = open("returned", O_CREAT | O_RDWR, 0600);
    assert(ftruncate(fd, size) == 0);
    returned = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    argument = argc > 2 ? argv[2] : "";
    alarm(120);
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
        if (!strcmp(argv[1], scenarios[i].name)) {
            scenarios[i].run();
            return 0;
        }
    }
    return 2;
}
