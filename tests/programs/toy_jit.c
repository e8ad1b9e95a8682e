// An x86-64 JIT that writes its own dump, with no unwind records, and shares no code with jitperf.
//
// Each generation G of its code is the chain outer_G > middle_G > inner_G > leaf_G, packed and without frame
// pointers, and is called from the C function run_G. So a stack shows by itself whether it is right.
// Arguments are NAME or NAME=VALUE; see the calls of option().
#define _GNU_SOURCE
#include <alloca.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

enum { CHAIN = 4, SLOT = 32, PAGE = 4096, SMALL_REGION = 4 * PAGE };
typedef void (*code_fn)(uint64_t rounds);

static char **arguments;
static FILE *dump, *map;
static uint64_t loads;
static int use_counter;
static struct { uint8_t *code; uint64_t size, index; } chain[CHAIN];

static const char *option(const char *name) {
    size_t length = strlen(name);
    for (char **argument = arguments; *argument; argument++)
        if (!strncmp(*argument, name, length) && strchr("=", (*argument)[length]))
            return *argument + length + ((*argument)[length] == '=');
    return NULL;
}

static long number(const char *name, long otherwise) { return option(name) ? atol(option(name)) : otherwise; }

static uint64_t nanoseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static void put32(uint32_t value) { fwrite(&value, 4, 1, dump); }
static void put64(uint64_t value) { fwrite(&value, 8, 1, dump); }
static void put_time(void) { put64(use_counter ? __rdtsc() : nanoseconds(CLOCK_MONOTONIC)); }

static void begin_record(uint32_t id, uint32_t size) { put32(id), put32(size), put_time(); }

static void open_dump(void) {
    char path[4096];
    snprintf(path, sizeof path, "%s/jit-%d.dump", option("dir") ?: ".", getpid());
    if (!(dump = fopen(path, "w+"))) perror(path), exit(1);
    put32(0x4A695444), put32(1), put32(40), put32(62), put32(0), put32(getpid()), put_time(), put64(use_counter);
    fflush(dump);
    if (!option("no-marker")) mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
}

static uint64_t log_load(const char *name, const uint8_t *code, uint64_t size) {
    if (map) fprintf(map, "%lx %lx %s\n", (uintptr_t)code, size, name);
    if (!dump) return 0;
    begin_record(0, 56 + strlen(name) + 1 + size);
    put32(getpid()), put32(gettid()), put64((uintptr_t)code), put64((uintptr_t)code), put64(size), put64(loads);
    fwrite(name, strlen(name) + 1, 1, dump);
    fwrite(code, size, 1, dump);
    return loads++;
}

// Writes a function that calls `callee`, or loops if there is none, and returns its size.
static uint64_t emit(uint8_t *start, uint8_t frame, int padding, const uint8_t *callee) {
    uint8_t *at = mempcpy(start, (uint8_t[]){0x55, 0x48, 0x83, 0xec, frame, 0x31, 0xed}, 7); // push rbp; sub rsp; xor ebp
    at = (uint8_t *)memset(at, 0x90, padding) + padding;
    if (callee) {
        int32_t distance = callee - (at + 5);
        *at++ = 0xe8;
        at = mempcpy(at, &distance, 4);
    } else {
        at = mempcpy(at, "\x48\xff\xcf\x75\xfb", 5); // dec rdi; jnz back
    }
    return (uint8_t *)mempcpy(at, (uint8_t[]){0x48, 0x83, 0xc4, frame, 0x5d, 0xc3}, 6) - start; // add rsp; pop rbp; ret
}

// Generations overwrite one another, with other frame sizes and other boundaries.
static void compile(uint8_t *at, int generation) {
    static const char *const roles[CHAIN] = {"leaf", "inner", "middle", "outer"};
    for (int i = 0; i < CHAIN; i++) {
        char name[32];
        snprintf(name, sizeof name, "%s_%d", roles[i], generation);
        chain[i].code = at;
        chain[i].size = emit(at, 16 * (1 + (i + generation) % 5), generation * (i % 2) * 3, i ? chain[i - 1].code : NULL);
        chain[i].index = log_load(name, at, chain[i].size);
        at += chain[i].size;
    }
}

// Runs a leaf whose frame reaches down into a page that nothing has touched.
__attribute__((noipa)) static void run_untouched(uint8_t *at) {
    static const uint8_t code[] = "\x48\x81\xec\x00\x00\x10\x00\x48\xff\xcf\x75\xfb\x48\x81\xc4\x00\x00\x10\x00\xc3";
    log_load("leaf_0", memcpy(at, code, sizeof code - 1), sizeof code - 1), fflush(NULL);
    ((code_fn)at)(10000000);
}

static void move_chain(long distance) {
    for (int i = 0; i < CHAIN; i++) {
        uint8_t *old = chain[i].code, *new = memcpy(old + distance, old, chain[i].size);
        memset(old, 0xcc, chain[i].size);
        begin_record(1, 64);
        put32(getpid()), put32(gettid()), put64((uintptr_t)new), put64((uintptr_t)old), put64((uintptr_t)new);
        put64(chain[i].size), put64(chain[i].index);
        chain[i].code = new;
    }
}

#define RUN(generation)                                                                     \
    __attribute__((noipa)) static void run_##generation(void) {                             \
        explicit_bzero(alloca(number("deep", 1)), number("deep", 1));                       \
        uint64_t end = nanoseconds(CLOCK_THREAD_CPUTIME_ID) + number("ms", 60) * 1000000;   \
        while (nanoseconds(CLOCK_THREAD_CPUTIME_ID) < end) ((code_fn)chain[CHAIN - 1].code)(1000000); \
    }
RUN(0) RUN(1) RUN(2)
static void (*const run[])(void) = {run_0, run_1, run_2};

static void on_signal(int signal) {
    (void)signal;
    run_0();
    __asm__ volatile("");
}

static uint8_t *allocate(const char *kind, size_t size) {
    static uint8_t bss[SMALL_REGION] __attribute__((aligned(PAGE)));
    int all = PROT_READ | PROT_WRITE | PROT_EXEC;
    if (!strcmp(kind, "anonymous")) return mmap(NULL, size, all, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!strcmp(kind, "heap") || !strcmp(kind, "bss")) {
        uint8_t *region = kind[0] == 'h' ? aligned_alloc(PAGE, size) : bss;
        return mprotect(region, size, all) ? MAP_FAILED : region;
    }
    int file = !strcmp(kind, "memfd") ? memfd_create("code", 0) : open("code.bin", O_CREAT | O_RDWR, 0600);
    return ftruncate(file, size) ? MAP_FAILED : mmap(NULL, size, all, MAP_SHARED, file, 0);
}

// Logs `count` more functions, and calls `called` of them, evenly spread.
__attribute__((noipa)) static void run_extras(long count, long called, uint64_t rounds) {
    uint8_t *region = allocate("anonymous", count * SLOT);
    for (long i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "extra_%ld", i);
        log_load(name, region + i * SLOT, emit(region + i * SLOT, 16, 0, NULL));
    }
    fflush(NULL);
    for (long i = 0; i < called; i++) ((code_fn)(region + i * (count / called) * SLOT))(rounds);
    __asm__ volatile("");
}

int main(int count, char **values) {
    (void)count;
    arguments = values + 1;
    use_counter = !!option("counter");
    uint8_t *region = allocate(option("memory") ?: "anonymous", SMALL_REGION);
    if (region == MAP_FAILED) return perror("code memory"), 1;
    if (option("perf-map")) {
        char path[64];
        snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
        map = fopen(path, "w");
    } else {
        open_dump();
    }
    if (option("untouched")) run_untouched(region + 3 * PAGE);
    if (option("extras")) run_extras(number("extras", 0), number("called", 0), number("rounds", 4000000));

    for (int generation = 0; generation < number("generations", 1); generation++) {
        compile(region, generation);
        if (!option("buffered")) fflush(NULL);
        if (option("fork") && fork()) return wait(NULL) < 0;
        if (option("announce")) printf("ready\n"), fflush(stdout);
        if (option("signal")) signal(SIGUSR1, on_signal), raise(SIGUSR1);
        else run[generation]();
        if (option("move")) move_chain(2 * PAGE), fflush(NULL), run[generation]();
        if (option("protect")) {
            mprotect(region, SMALL_REGION, PROT_READ | PROT_WRITE);
            mprotect(region, SMALL_REGION, PROT_READ | PROT_EXEC);
            for (int i = 0; i < 64; i++) *(volatile char *)malloc(60000) = 0;
            run[generation]();
        }
    }
    if (option("exec")) execl("/proc/self/exe", values[0], option("exec"), NULL);
    return 0;
}
