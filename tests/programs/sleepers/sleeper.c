/* Sleeps for three quarters of the time, and prints the share that it measured. An interrupted sleep is a failure. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

__attribute__((noinline)) void wl_work(double seconds) {
    for (double end = now() + seconds; now() < end;) {}
}

__attribute__((noinline)) void wl_sleep(double seconds) {
    if (nanosleep(&(struct timespec){0, seconds * 1e9}, NULL)) exit(1);
}

int main(int count, char **arguments) {
    double quarter = count > 1 ? atof(arguments[1]) : 0.01, asleep = 0, start = now();
    while (now() < start + 1.5) {
        wl_work(quarter);
        asleep -= now();
        wl_sleep(3 * quarter);
        asleep += now();
    }
    printf("%f\n", asleep / (now() - start));
}
