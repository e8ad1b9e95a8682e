// A JIT whose code is easy to name wrongly. Usage: evidence SCENE WRITER, where WRITER is api, dump or map.
#define _GNU_SOURCE
#include <fcntl.h>
#include <jitperf.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define ARENA ((char *)0x300000000)
#define IS(text, word) (strcmp(text, word) == 0)

// sub rsp, 40; again: dec rdi; jnz again; add rsp, 40; ret
static const char code[] = "\x48\x83\xec\x28\x48\xff\xcf\x75\xfb\x48\x83\xc4\x28\xc3";
enum { SIZE = sizeof code - 1, FRAME = 40 };

static uint64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static void map_code(void) {
    mmap(ARENA, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    memcpy(ARENA, code, SIZE);
}

static void log_with_frame(const char *name, int frame) {
    jitperf_step steps[] = {{4, JITPERF_STEP_ALLOC, 0, frame}, {13, JITPERF_STEP_FREE, 0, frame}};
    jitperf_log(&(jitperf_function){.struct_size = sizeof(jitperf_function), .name = name, .code = ARENA,
        .code_size = SIZE, .unwind_kind = JITPERF_UNWIND_STEPS, .steps = steps, .step_count = 2});
}

static void describe(const char *writer, const char *name) {
    char path[64];
    if (IS(writer, "api")) {
        log_with_frame(name, FRAME);
    } else if (IS(writer, "map")) {
        sprintf(path, "/tmp/perf-%d.map", getpid());
        FILE *map = fopen(path, "w");
        fprintf(map, "%p %x %s\n", ARENA, SIZE, name);
        fclose(map);
    } else if (IS(writer, "dump")) {
        sprintf(path, "jit-%d.dump", getpid());
        FILE *dump = fopen(path, "w+");
        uint64_t pid = getpid(), time = now(CLOCK_MONOTONIC), size = 56 + strlen(name) + 1 + SIZE;
        uint64_t words[] = {0x14A695444, 62ull << 32 | 40, pid << 32, time, 0,
                            size << 32, time, pid << 32 | pid, (uint64_t)ARENA, (uint64_t)ARENA, SIZE, 0};
        fwrite(words, sizeof words, 1, dump), fwrite(name, strlen(name) + 1, 1, dump), fwrite(code, SIZE, 1, dump);
        fflush(dump);
        mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
    }
}

__attribute__((noinline)) void drive(int milliseconds) {
    for (uint64_t end = now(CLOCK_THREAD_CPUTIME_ID) + milliseconds * 1000000ull; now(CLOCK_THREAD_CPUTIME_ID) < end;)
        ((void (*)(long))ARENA)(200000);
}

// These tell the two halves of a scene apart.
__attribute__((noinline)) void first_half(void) { drive(150); __asm__ volatile(""); }
__attribute__((noinline)) void second_half(void) { drive(150); __asm__ volatile(""); }

// A fiber of the VM's own making, whose first function returns to the start of another.
__attribute__((noinline, aligned(64))) void leave_fiber(void) { _exit(0); }

static void *brief(void *unused) {
    for (uint64_t end = now(CLOCK_THREAD_CPUTIME_ID) + 400000; now(CLOCK_THREAD_CPUTIME_ID) < end;) {}
    return unused;
}

// It has a page to itself, which is replaced by a copy.
__attribute__((noinline, aligned(4096), section(".text.copied"))) void in_a_copy(void) {
    for (volatile long round = 0; round < 400000000; round++) {}
    __asm__ volatile("jmp 1f; .skip 4096; 1:");
}

int main(int argc, char **argv) {
    const char *scene = argv[1], *writer = argv[2];
    map_code();
    if (IS(scene, "unmapped")) {
        describe(writer, "old"), first_half();
        munmap(ARENA, 4096), map_code(), second_half();
    } else if (IS(scene, "paused")) {
        describe(writer, "old"), first_half();
        jitperf_set_enabled(0), second_half();
    } else if (IS(scene, "exec")) {
        describe(writer, "old"), first_half();
        execl(argv[0], argv[0], "after-exec", writer, NULL);
    } else if (IS(scene, "after-exec")) {
        second_half();
    } else if (IS(scene, "exec-unseen")) {
        describe(writer, "old"), kill(getppid(), SIGSTOP), first_half();
        execl(argv[0], argv[0], "after-exec-unseen", writer, NULL);
    } else if (IS(scene, "after-exec-unseen")) {
        describe(writer, "new"), kill(getppid(), SIGCONT), second_half();
    } else if (IS(scene, "rich-first")) {
        describe("api", "rich"), describe(writer, "poor"), first_half();
    } else if (IS(scene, "rich-last")) {
        describe(writer, "poor"), describe("api", "rich"), first_half();
    } else if (IS(scene, "wrong-rules")) {
        log_with_frame("rich", 8), first_half();
    } else if (IS(scene, "fiber")) {
        static ucontext_t home, fiber;
        describe(writer, "rich"), getcontext(&fiber);
        fiber.uc_stack = (stack_t){.ss_sp = malloc(1 << 17), .ss_size = 1 << 17}, fiber.uc_link = &home;
        makecontext(&fiber, first_half, 0), swapcontext(&home, &fiber);
    } else if (IS(scene, "own-fiber")) {
        describe(writer, "rich");
        void **top = (void **)((char *)calloc(1, 1 << 17) + (1 << 17) - 4104);
        *top = leave_fiber;
        __asm__ volatile("mov %0, %%rsp; jmp first_half" : : "r"(top) : "memory");
    } else if (IS(scene, "copied")) {
        char *page = (char *)in_a_copy, kept[4096];
        memcpy(kept, page, sizeof kept);
        mmap(page, sizeof kept, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
        memcpy(page, kept, sizeof kept), in_a_copy();
    } else if (IS(scene, "brief-threads")) {
        pthread_t thread;
        for (int count = 0; count < 1000; count++)
            pthread_create(&thread, NULL, brief, NULL), pthread_join(thread, NULL);
    }
}
