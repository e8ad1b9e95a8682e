// Loads whose CPU time is known. The first argument names one, and a second is its size.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")
#define MILLISECOND 1000000L

long size;
static char **arguments;

static long nanoseconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

static long thread_time(void) { return nanoseconds(CLOCK_THREAD_CPUTIME_ID); }

// Repeats a statement for so much CPU time. On a busy machine, the kernel preempts a thread that reads its CPU clock,
// which then runs between ticks and is missed by timers. So that clock is read only when the time may be up.
#define FOR_CPU_TIME(duration)                                                               \
    for (long end = thread_time() + (duration), left = (duration); left > 0; left = end - thread_time()) \
        for (long until = nanoseconds(CLOCK_MONOTONIC) + left; nanoseconds(CLOCK_MONOTONIC) < until;)

static inline __attribute__((always_inline)) void spin(long duration) {
    FOR_CPU_TIME(duration)
        for (volatile int i = 0; i < 50000; i++) {}
}

OWN_FRAME void in_user(long duration) { spin(duration); }

OWN_FRAME void in_calls(long duration) {
    static char bytes[1 << 16];
    FOR_CPU_TIME(duration)
        if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes) abort();
}

OWN_FRAME void in_faults(long duration) {
    const long length = 1 << 20;
    FOR_CPU_TIME(duration) {
        volatile char *pages = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (long offset = 0; offset < length; offset += 4096) pages[offset] = 1;
        munmap((void *)pages, length);
    }
}

// Half of `size` milliseconds are in user space, three tenths in system calls and a fifth in page faults.
static void split(void) {
    for (long done = 0; done < size; done += 250) {
        in_user(125 * MILLISECOND);
        in_calls(75 * MILLISECOND);
        in_faults(50 * MILLISECOND);
    }
}

static void run_thread(void *(*routine)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, routine, NULL);
    pthread_join(thread, NULL);
}

OWN_FRAME void *request(void *unused) {
    spin(rand() % MILLISECOND);
    return unused;
}

// Half of `size` milliseconds are in threads that live for less than one.
static void short_threads(void) {
    while (nanoseconds(CLOCK_PROCESS_CPUTIME_ID) < size / 2 * MILLISECOND) run_thread(request);
    in_user(size / 2 * MILLISECOND);
}

OWN_FRAME void *deaf(void *unused) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    spin(size * MILLISECOND);
    return unused;
}

static void blocked_signals(void) { run_thread(deaf); }

OWN_FRAME void descend(int depth) {
    volatile char frame[1000];
    frame[0] = 0;
    if (depth > 0) descend(depth - 1);
    else in_user(size * MILLISECOND);
    frame[999] = frame[0];
}

OWN_FRAME void *deep_thread(void *unused) {
    descend(300);
    NO_TAIL_CALL();
    return unused;
}

static void deep(void) { run_thread(deep_thread); }

OWN_FRAME void *with_buffer(void *unused) {
    char buffer[32768];
    __asm__ volatile("" : : "r"(buffer) : "memory");
    in_user(size * MILLISECOND);
    NO_TAIL_CALL();
    return unused;
}

static void untouched(void) { run_thread(with_buffer); }

OWN_FRAME void in_fork(void) { spin(10 * MILLISECOND); }

OWN_FRAME void before_exec(void) { spin(10 * MILLISECOND); }

OWN_FRAME void after_exec(void) { spin(10 * MILLISECOND); }

// `size` children of each kind, which are gone before a recorder can look at them.
static void family(void) {
    for (long child = 0; child < 2 * size; child++) {
        if (fork() == 0) {
            if (child % 2) in_fork(), _exit(0);
            before_exec();
            execv(arguments[0], (char *[]){arguments[0], "after_exec", NULL});
        }
        wait(NULL);
    }
}

// Loads two libraries at the same address in turn.
static void libraries(void) {
    for (long round = 0; round < size; round++) {
        void *library = dlopen(round % 2 ? "./odd.so" : "./even.so", RTLD_NOW);
        void (*run)(void (*)(long)) = dlsym(library, round % 2 ? "odd" : "even");
        run(round % 2 ? in_calls : in_user);
        dlclose(library);
    }
}

static long interrupted, cut_short;

static void count(long result, long expected) {
    interrupted += result < 0 && errno == EINTR;
    cut_short += result >= 0 && result != expected;
}

// Makes `size` calls that a signal could interrupt, or cut short.
static void calls(void) {
    static char bytes[1 << 17];
    int ends[2], zeros = open("/dev/zero", O_RDONLY), epoll = epoll_create1(0);
    if (pipe(ends) != 0) abort();
    if (fork() == 0) {
        close(ends[1]);
        while (read(ends[0], bytes, sizeof bytes) > 0) {}
        _exit(0);
    }
    // A tracer has to stop the program once. This gives it the time.
    in_user(50 * MILLISECOND);
    struct epoll_event event;
    for (long done = 0; done < size; done += 3) {
        int is_slow = done % 30 == 0;
        count(is_slow ? ppoll(NULL, 0, &(struct timespec){0, 1000}, NULL) : poll(NULL, 0, 0), 0);
        count(read(zeros, bytes, sizeof bytes), sizeof bytes);
        count(write(ends[1], bytes, is_slow ? sizeof bytes : 64), is_slow ? sizeof bytes : 64);
        if (done % 3000 == 0) count(epoll_wait(epoll, &event, 1, 1), 0);
    }
    close(ends[1]);
    wait(NULL);
    printf("interrupted: %ld; cut short: %ld\n", interrupted, cut_short);
}

// Is nearly always in a call that a stop would cut short, and aborts if one is.
static void long_reads(void) {
    static char bytes[1 << 20];
    int random = dup2(open("/dev/urandom", O_RDONLY), 9);
    while (getrandom(bytes, sizeof bytes, 0) == sizeof bytes && read(random, bytes, sizeof bytes) == sizeof bytes) {}
    abort();
}

static volatile long own_signals;

static void count_signal(int number) { own_signals++; }

// The program's own timers, on a CPU clock and with the sampler's signal, fire as often as they should.
static void own_timers(void) {
    timer_t timer;
    signal(SIGURG, count_signal);
    timer_create(CLOCK_THREAD_CPUTIME_ID, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGURG}, &timer);
    for (long round = 1; round <= size; round++) {
        timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 5 * MILLISECOND}}, NULL);
        while (own_signals < round) {}
        in_user(8 * MILLISECOND);
    }
    printf("signals: %ld\n", own_signals);
}

OWN_FRAME void asleep(long milliseconds) {
    poll(NULL, 0, milliseconds);
    NO_TAIL_CALL();
}

// Sleeps for three quarters of `size` milliseconds.
static void sleeps(void) {
    for (long done = 0; done < size; done += 200) in_user(50 * MILLISECOND), asleep(150);
}

// Works for `size` milliseconds, and then becomes the program that the further arguments name.
static void becomes(void) {
    in_user(size * MILLISECOND);
    execvp(arguments[3], arguments + 3);
    abort();
}

// The same, but that program is a child.
static void starts(void) {
    in_user(size * MILLISECOND);
    if (fork() == 0) execvp(arguments[3], arguments + 3), abort();
    wait(NULL);
}

int main(int count, char **words) {
    static const struct {
        const char *name;
        void (*run)(void);
    } loads[] = {
#define LOAD(name) {#name, name}
        LOAD(split), LOAD(short_threads), LOAD(blocked_signals), LOAD(deep),   LOAD(untouched), LOAD(family),
        LOAD(after_exec), LOAD(libraries), LOAD(calls),          LOAD(own_timers), LOAD(sleeps), LOAD(becomes),
        LOAD(starts), LOAD(long_reads),
    };
    arguments = words;
    size = count > 2 ? atol(words[2]) : 0;
    for (size_t index = 0; index < sizeof loads / sizeof *loads; index++) {
        if (strcmp(words[1], loads[index].name) == 0) {
            loads[index].run();
            return 0;
        }
    }
    return 2;
}
