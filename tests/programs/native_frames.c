// Spends its time in the kinds of native frame that simple unwinders get wrong.
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#define KEEP __attribute__((noipa))
#define NO_TAIL_CALL __asm__ volatile("")

static int expired(const struct timespec *start) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (now.tv_sec - start->tv_sec) * 1000 + (now.tv_nsec - start->tv_nsec) / 1000000 > 80;
}

KEEP static void repeat(void (*work)(void)) {
    struct timespec start;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    while (!expired(&start))
        for (int i = 0; i < 5000; i++) work();
}

KEEP static void through_plt(void) {
    static volatile int value;
    value = abs(value);
}

KEEP static void in_vdso(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    NO_TAIL_CALL;
}

KEEP static void touch(volatile char *memory) { *memory = 1; }

KEEP static void realigned(void) {
    static volatile int size = 40;
    __attribute__((aligned(128))) char aligned[128];
    touch(aligned);
    touch(alloca(size));
}

KEEP static void in_handler(int signal) {
    (void)signal;
    repeat(realigned);
    NO_TAIL_CALL;
}

KEEP static void *in_thread(void *unused) {
    repeat(through_plt);
    return unused;
}

int main(void) {
    repeat(through_plt);
    repeat(in_vdso);
    repeat(realigned);
    signal(SIGUSR1, in_handler);
    raise(SIGUSR1);
    pthread_t thread;
    return pthread_create(&thread, NULL, in_thread, NULL) || pthread_join(thread, NULL);
}
