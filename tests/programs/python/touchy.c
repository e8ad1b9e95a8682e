/* Ways in which a library in a Python process could notice the sampler. Each function prints what it has seen. */
#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

enum { PAGE = 4096 };

/* It calls nothing, so it needs no stack. */
static void work(long rounds) {
    for (volatile long i = 0; i < rounds; i++) {}
}

static void in_thread(void *(*routine)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, routine, NULL);
    pthread_join(thread, NULL);
}

/* Memory with a page below it that faults. */
static char *guarded(size_t size) {
    char *memory = mmap(NULL, PAGE + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory, PAGE, PROT_NONE);
    return memory + PAGE;
}

static void long_work(void) { work(100000000); }

static void *fiber_with_256_bytes(void *unused) {
    static ucontext_t caller, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = guarded(PAGE), .ss_size = 256};
    fiber.uc_link = &caller;
    makecontext(&fiber, long_work, 0);
    swapcontext(&caller, &fiber);
    return unused;
}

void small_stacks(void) {
    fiber_with_256_bytes(NULL);
    in_thread(fiber_with_256_bytes);
    puts("both fibers have ended");
}

static void *with_signal_stacks(void *unused) {
    stack_t seen;
    sigaltstack(NULL, &seen);
    printf("at first: flags %d, size %zu\n", seen.ss_flags, seen.ss_size);
    for (size_t size = 2048; size <= 16384; size += 2048) {
        stack_t own = {.ss_sp = guarded(size), .ss_size = size};
        int result = sigaltstack(&own, NULL);
        work(20000000);
        sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, &seen);
        printf("%zu bytes: %d, %s\n", size, result, seen.ss_sp == own.ss_sp && seen.ss_size == size ? "kept" : "other");
    }
    printf("too small: %d\n", sigaltstack(&(stack_t){.ss_sp = &seen, .ss_size = 8}, NULL) == -1 && errno == ENOMEM);
    return unused;
}

void signal_stacks(void) { in_thread(with_signal_stacks); }

static char *signal_stack;
static volatile int was_on_its_stack;

static void fill_the_signal_stack(int number) {
    char *here = __builtin_frame_address(0);
    was_on_its_stack = here > signal_stack && here < signal_stack + 32768;
    volatile char *rest = __builtin_alloca(was_on_its_stack ? here - signal_stack - 512 : 1);
    rest[0] = number;
    long_work();
}

void full_signal_stack(void) {
    signal_stack = guarded(32768);
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = 32768}, NULL);
    struct sigaction action = {.sa_handler = fill_the_signal_stack, .sa_flags = SA_ONSTACK};
    sigaction(SIGUSR1, &action, NULL);
    raise(SIGUSR1);
    sigaction(SIGUSR1, NULL, &action);
    printf("on its stack: %d; its mask has SIGURG: %d\n", was_on_its_stack, sigismember(&action.sa_mask, SIGURG));
}

static atomic_long received;
static void count(int number) { received += number == SIGURG; }

static void *wait_in_every_way(void *unused) {
    sigset_t all, none, now;
    sigfillset(&all), sigemptyset(&none);
    struct timespec brief = {0, 50000}, zero = {0, 0};
    struct epoll_event event;
    struct signalfd_siginfo info;
    int epoll = epoll_create1(0), queue = signalfd(-1, &all, SFD_NONBLOCK), noticed[7] = {0};
    for (int round = 0; round < 40; round++) {
        work(500000), noticed[0] += pselect(0, NULL, NULL, NULL, &brief, &none) < 0;
        work(500000), noticed[1] += ppoll(NULL, 0, &brief, &none) < 0;
        work(500000), noticed[2] += epoll_pwait(epoll, &event, 1, 1, &none) < 0;
        work(500000), noticed[3] += syscall(SYS_ppoll, NULL, 0, &(struct timespec){0, 50000}, &none, 8) < 0;
        work(500000), noticed[4] += sigtimedwait(&all, NULL, &zero) > 0;
        work(500000), noticed[5] += read(queue, &info, sizeof info) > 0;
        work(500000), sigpending(&now), noticed[6] += !sigisemptyset(&now);
    }
    pthread_sigmask(SIG_BLOCK, NULL, &now);
    printf("blocked: %d; noticed:", sigismember(&now, SIGURG));
    for (int way = 0; way < 7; way++)
        printf(" %d", noticed[way]);
    puts("");
    return unused;
}

void masked_waits(void) {
    sigset_t all, urgent, old;
    sigfillset(&all), sigemptyset(&urgent), sigaddset(&urgent, SIGURG);
    pthread_sigmask(SIG_BLOCK, &all, &old);
    wait_in_every_way(NULL);
    in_thread(wait_in_every_way);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    signal(SIGURG, count);
    sigprocmask(SIG_BLOCK, &urgent, NULL);
    wait_in_every_way(NULL);
    printf("received: %ld\n", received);
}

static void send_to_process(void) { kill(getpid(), SIGURG); }
static void send_to_thread(void) { raise(SIGURG); }

void blocked_signals(void) {
    sigset_t urgent, none, pending;
    sigemptyset(&none), sigemptyset(&urgent), sigaddset(&urgent, SIGURG);
    signal(SIGURG, count);
    void (*sends[])(void) = {send_to_process, send_to_thread};
    for (int way = 0; way < 6; way++) {
        sigprocmask(SIG_BLOCK, &urgent, NULL);
        received = 0;
        work(5000000);
        sends[way % 2]();
        work(5000000);
        sigpending(&pending);
        printf("pending: %d; received: %ld", sigismember(&pending, SIGURG), received);
        if (way / 2 == 1)
            sigsuspend(&none);
        if (way / 2 == 2)
            printf("; taken: %d", sigwaitinfo(&urgent, NULL) == SIGURG);
        printf("; then %ld", received);
        work(5000000);
        sigprocmask(SIG_UNBLOCK, &urgent, NULL);
        work(5000000);
        printf(", and %ld\n", received);
    }
    sigprocmask(SIG_BLOCK, &urgent, NULL);
    timer_t timer;
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGURG}, &timer);
    timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 50000000}}, NULL);
    received = 0;
    sigsuspend(&none);
    printf("within the wait: %ld\n", received);
}

/* Each round gives a sample a few microseconds in which to get ahead of the signal that is waiting. */
void waits_for_pending_signals(void) {
    sigset_t urgent, none;
    sigemptyset(&none), sigemptyset(&urgent), sigaddset(&urgent, SIGURG);
    signal(SIGURG, count);
    long wrong = 0;
    for (int round = 0; round < 40000; round++) {
        sigprocmask(SIG_BLOCK, &urgent, NULL);
        received = 0;
        send_to_process();
        if (round % 2)
            sigsuspend(&none);
        else
            sigwaitinfo(&urgent, NULL);
        wrong += received != round % 2;
        sigprocmask(SIG_UNBLOCK, &urgent, NULL);
        wrong += received != round % 2;
    }
    printf("wrong: %ld\n", wrong);
}

static atomic_int receiver_id, is_over;

static void *receive(void *unused) {
    receiver_id = gettid();
    while (!is_over) {}
    return unused;
}

/* Sends the next signal only when the last has arrived, so one that is lost hangs it. */
static long exchange_signals(int is_raw) {
    enum { SIGNALS = 20000 };
    pthread_t receiver;
    signal(SIGURG, count);
    pthread_create(&receiver, NULL, receive, NULL);
    while (!receiver_id) {}
    /* From the first raw signal on, the sampler knows that it does not see them all. */
    if (is_raw)
        syscall(SYS_tgkill, getpid(), gettid(), SIGURG);
    long sent = 0;
    for (time_t end = time(NULL) + 2; sent < SIGNALS && time(NULL) < end; sent++) {
        long before = received;
        if (is_raw)
            syscall(SYS_tgkill, getpid(), receiver_id, SIGURG);
        else if (sent % 2)
            pthread_kill(receiver, SIGURG);
        else
            tgkill(getpid(), receiver_id, SIGURG);
        while (received == before)
            sched_yield();
    }
    work(20000000);
    is_over = 1;
    pthread_join(receiver, NULL);
    return received - sent;
}

void signals_to_a_thread(void) { printf("more than were sent: %ld\n", exchange_signals(0)); }
void raw_signals_to_a_thread(void) { printf("none is lost: %d\n", exchange_signals(1) >= 0); }

/* For a process that is attached to. It runs until it is killed. Its signals are blocked half of the time, so a
   sample is often pending when a recording ends. */
void epoll_for_ever(void) {
    sigset_t all, none;
    sigfillset(&all), sigemptyset(&none);
    struct epoll_event event;
    int epoll = epoll_create1(0);
    for (;;) {
        pthread_sigmask(SIG_SETMASK, &none, NULL);
        work(20000000);
        pthread_sigmask(SIG_BLOCK, &all, NULL);
        work(20000000);
        if (epoll_pwait(epoll, &event, 1, 1, &none) < 0)
            abort();
    }
}

static void *call_epoll_for_ever(void *unused) {
    epoll_for_ever();
    return unused;
}

/* The first thread waits meanwhile, so a tracer can borrow it at any moment to delete the other's timer. */
void epoll_for_ever_in_a_thread(void) { in_thread(call_epoll_for_ever); }

static void use_a_megabyte(int number) {
    volatile char room[1 << 20];
    for (size_t at = sizeof room; at > 0; at -= PAGE) room[at - 1] = (char)number;
}

static void *raise_both(void *unused) {
    work(20000000);
    raise(SIGUSR1);
    raise(SIGURG);
    return unused;
}

/* With no signal stack set, these handlers have the whole of a thread's stack. */
void hungry_handlers(void) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = use_a_megabyte, .sa_flags = SA_ONSTACK}, NULL);
    signal(SIGURG, use_a_megabyte);
    raise_both(NULL);
    in_thread(raise_both);
    puts("all have returned");
}
