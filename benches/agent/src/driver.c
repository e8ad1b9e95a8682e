/* One measurement of a writer in C: WRITER MEASURE LOADS SIZE THREADS. driver.rs is its twin. */
#define _GNU_SOURCE
#include <assert.h>
#include <jitperf.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { PACE_NS = 50000, MAX_SIZE = 4096, MAX_THREADS = 8 };

static const char name[] = "module::function";
static uint8_t code[MAX_SIZE];
static uint32_t size, record_size, loads, threads;
static void (*log_one)(void);

static uint64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static inline void plain(void) {
    if (!jitperf_enabled())
        return;
    jitperf_function f = {.struct_size = sizeof f, .name = name, .code = code, .code_size = size};
    assert(jitperf_log(&f) == 0);
}

static void described(void) {
    static const jitperf_line lines[] = {{0, 1}, {12, 2}, {40, 3}};
    /* The agent reuses its tables when a function is like the last, so none is. */
    static uint32_t frame = 32;
    frame ^= 16;
    jitperf_step steps[] = {
        {1, JITPERF_STEP_PUSH, JITPERF_X86_64_RBX},
        {5, JITPERF_STEP_ALLOC, 0, frame},
        {size - 2, JITPERF_STEP_FREE, 0, frame},
        {size - 1, JITPERF_STEP_POP, JITPERF_X86_64_RBX},
    };
    jitperf_function f = {
        .struct_size = sizeof f, .name = name, .code = code, .code_size = size,
        .unwind_kind = JITPERF_UNWIND_STEPS, .steps = steps, .step_count = 4,
        .file = "module.src", .lines = lines, .line_count = 3,
    };
    assert(jitperf_enabled() && jitperf_log(&f) == 0);
}

/* The writers that a JIT author would otherwise write. */

struct load {
    uint32_t id, size;
    uint64_t time;
    uint32_t pid, tid;
    uint64_t vma, address, code_size, index;
};

static FILE *file;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct load next_load(void) {
    static uint64_t index;
    uint32_t total = sizeof(struct load) + sizeof name + size;
    return (struct load){0, total, now(CLOCK_MONOTONIC), 1, 1, (uintptr_t)code, (uintptr_t)code, size, index++};
}

static void one_writev(void) {
    pthread_mutex_lock(&lock);
    struct load load = next_load();
    struct iovec parts[] = {{&load, sizeof load}, {(void *)name, sizeof name}, {code, size}};
    assert(writev(fileno(file), parts, 3) == load.size);
    pthread_mutex_unlock(&lock);
}

static void buffered(void) {
    pthread_mutex_lock(&lock);
    struct load load = next_load();
    fwrite_unlocked(&load, sizeof load, 1, file);
    fwrite_unlocked(name, sizeof name, 1, file);
    fwrite_unlocked(code, size, 1, file);
    pthread_mutex_unlock(&lock);
}

/* The least that puts as many bytes into a file as ours do. It encodes nothing, takes no lock, and loses its batch
 * in a crash. */
static void clock_and_copy(void) {
    static __thread uint8_t batch[(512 << 10) + 2 * MAX_SIZE];
    static __thread size_t used;
    uint64_t time = now(CLOCK_MONOTONIC);
    memcpy(batch + used, &time, sizeof time);
    memcpy(batch + used + sizeof time, code, size);
    used += record_size;
    if (used >= 512 << 10)
        assert(write(fileno(file), batch, used) == (ssize_t)used), used = 0;
}

static void *burst(void *unused) {
    for (uint32_t i = loads / threads; i > 0; i--)
        log_one();
    return unused;
}

static int ascending(const void *a, const void *b) {
    return (*(uint64_t *)a > *(uint64_t *)b) - (*(uint64_t *)a < *(uint64_t *)b);
}

static uint64_t tail(void) {
    uint64_t *times = malloc(loads * sizeof *times);
    for (uint32_t i = 0; i < loads; i++) {
        uint64_t start = now(CLOCK_MONOTONIC);
        log_one();
        times[i] = now(CLOCK_MONOTONIC) - start;
        while (now(CLOCK_MONOTONIC) - start < PACE_NS) {
        }
    }
    qsort(times, loads, sizeof *times, ascending);
    return times[loads * 999ull / 1000];
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*log)(void);
    } writers[] = {{"plain", plain},   {"described", described}, {"writev", one_writev},
                   {"stdio", buffered}, {"floor", clock_and_copy}};
    assert(argc == 6);
    for (size_t i = 0; i < sizeof writers / sizeof *writers; i++)
        if (!strcmp(argv[1], writers[i].name))
            log_one = writers[i].log;
    loads = atoi(argv[3]), size = atoi(argv[4]), threads = atoi(argv[5]);
    assert(log_one && size <= MAX_SIZE && threads <= MAX_THREADS);
    memset(code, 0x90, size);
    record_size = getenv("RECORD_SIZE") ? atoi(getenv("RECORD_SIZE")) : 0;

    uint64_t start = now(CLOCK_PROCESS_CPUTIME_ID);
    assert((file = fopen("other.dump", "w")));
    if (!strcmp(argv[2], "tail")) {
        printf("%llu\n", (unsigned long long)tail());
        return 0;
    }
    if (!strcmp(argv[2], "off")) {
        /* A call through log_one would cost more than what is measured. */
        for (uint32_t i = loads; i > 0; i--)
            plain();
    } else {
        pthread_t others[MAX_THREADS];
        for (uint32_t i = 1; i < threads; i++)
            pthread_create(&others[i], NULL, burst, NULL);
        burst(NULL);
        for (uint32_t i = 1; i < threads; i++)
            pthread_join(others[i], NULL);
    }
    printf("%f\n", (double)(now(CLOCK_PROCESS_CPUTIME_ID) - start) / loads);
    return 0;
}
