// Spends argv[1] CPU milliseconds in spin(), called by the function that -DHOT= names. Also builds as a library.
// With argv[2], it first starts that many threads that only wait. -DPADDING moves the code.
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#ifndef HOT
#define HOT hot
#endif

#ifdef PADDING
void padding(void) { __asm__ volatile(".fill 300, 1, 0x90"); }
#endif

__attribute__((noipa)) static void spin(void) {
    for (volatile int i = 0; i < 1000000; i++) {
    }
}

__attribute__((noipa)) void HOT(long milliseconds) {
    for (clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end;) spin();
}

static void *idle(void *unused) {
    pause();
    return unused;
}

int main(int count, char **arguments) {
    pthread_t thread;
    for (int i = count > 2 ? atoi(arguments[2]) : 0; i > 0; i--) pthread_create(&thread, NULL, idle, NULL);
    HOT(count > 1 ? atol(arguments[1]) : 200);
    return 0;
}
