// A VM that compiles, runs and frees functions at a steady rate. Usage: vm FUNCTIONS SECONDS (x86-64)
#include <jitperf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { ALIVE = 10000, SLOT = 64, BATCH = 500 };

// mov ecx, 20000; again: dec ecx; jnz again; ret
static const unsigned char countdown[] = {0xb9, 0x20, 0x4e, 0, 0, 0xff, 0xc9, 0x75, 0xfc, 0xc3};
static jitperf_id ids[ALIVE];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int count, char **arguments) {
    if (count != 3) return 2;
    long functions = atol(arguments[1]);
    double start = now(), step = atof(arguments[2]) / functions;
    char *heap = mmap(NULL, ALIVE * SLOT, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long number = 0; number < functions; number++) {
        char name[32], *code = heap + number % ALIVE * SLOT;
        if (number >= ALIVE) jitperf_freed(&ids[number % ALIVE]);
        snprintf(name, sizeof name, "generated_%ld", number);
        jitperf_function function = jitperf_describe(name, memcpy(code, countdown, sizeof countdown), SLOT);
        function.id = &ids[number % ALIVE];
        if (jitperf_enabled() && jitperf_log(&function) != 0) return 1;
        ((void (*)(void))code)();
        double ahead = number % BATCH ? 0 : start + number * step - now();
        if (ahead > 0) usleep(ahead * 1e6);
    }
}
