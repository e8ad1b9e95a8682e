// For benches/in_process.py: logs 100,000 functions, and prints what that, a throw and freeing them cost, in µs.
// With an argument it prints its peak memory instead, and waits below one of the functions.
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include <vector>

#include "jit.h"

enum { COUNT = 100000, THROWS = 2000 };

static double now() {
    timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

__attribute__((noinline)) static void thrower() { throw 42; }
__attribute__((noinline)) static void native(callee next) {
    next();
    __asm__ volatile("");
}

static void ignore(const jitperf_frame *, void *) {}

static void waiter() {
    // Yama would let only an ancestor attach.
    prctl(PR_SET_PTRACER, getppid());
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("peak memory %ld MB\n", usage.ru_maxrss / 1000);
    fflush(stdout);
    pause();
}

static void throw_through(compiled function) {
    try {
        function(thrower);
    } catch (int) {
    }
}

// The mean time of a throw through functions from all over `memory`, or through none if that is null.
static double time_throws(unsigned char *memory) {
    double start = now();
    for (unsigned i = 0; i < THROWS; i++)
        throw_through(memory ? (compiled)(memory + i * 7919 % COUNT * STRIDE) : native);
    return (now() - start) / THROWS;
}

int main(int count, char **) {
    unsigned char *memory = code_memory(COUNT * STRIDE);
    std::vector<jitperf_id> ids(COUNT);
    for (unsigned i = 0; i < COUNT; i++)
        emit(memory + i * STRIDE, i);
    double start = now();
    for (unsigned i = 0; i < COUNT; i++)
        ids[i] = announce("function", memory + i * STRIDE, i, 1);
    if (count > 1)
        ((compiled)(memory + COUNT / 2 * STRIDE))(waiter);
    printf("log %f\n", (now() - start) / COUNT);

    if (getenv("JITPERF_UNWINDER")) {
        start = now();
        throw_through((compiled)memory);
        printf("first_throw %f\n", now() - start);
        printf("throw %f\n", time_throws(memory));
        printf("native_throw %f\n", time_throws(nullptr));
    }
    uintptr_t addresses[20];
    for (unsigned i = 0; i < 20; i++)
        addresses[i] = ids[COUNT - 1 - i * 4999].address + CALL_OFFSET;
    start = now();
    if (jitperf_resolve(addresses, 20, ignore, nullptr) > 0)
        printf("resolve %f\n", now() - start);

    start = now();
    for (unsigned i = 0; i < 1000; i++)
        CHECK(jitperf_freed(&ids[i * 7919 % COUNT]) == 0);
    printf("free_at_random %f\n", (now() - start) / 1000);
    start = now();
    for (jitperf_id &id : ids)
        CHECK(jitperf_freed(&id) == 0);
    printf("free_in_order %f\n", (now() - start) / COUNT);
}
