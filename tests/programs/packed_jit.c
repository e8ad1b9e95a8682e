/* Runs a chain of back-to-back x86-64 functions without frame pointers: f0 calls f1, and so on to f11.
 *
 * Arguments, in any order:
 *   heap, memfd   where the code lies; memfd writes through one mapping and runs through another
 *   descending    logs the functions from the highest address down
 *   long          gives the functions so many steps that their FDEs are long
 *   bulk          first logs so much that the reserve for shadow maps runs out
 *   fork          logs $FUNCTIONS more, then runs the chain in 32 workers, half of which log a leaf of their own
 *   leaves        makes every function a leaf, and runs each in turn
 *   move          moves the leaf before running it
 *   wait          prints a line once all is logged, and runs until standard input is closed
 */
#define _GNU_SOURCE
#include <assert.h>
#include <jitperf.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { COUNT = 12, ARENA = 1 << 20, MAX_PUSHES = 60 };

static char **arguments;
static uint8_t *writable, *runnable;
static size_t used;

static int has(const char *word) {
    for (char **argument = arguments; *argument; argument++)
        if (!strcmp(*argument, word))
            return 1;
    return 0;
}

struct function {
    size_t start, size, step_count;
    jitperf_step steps[2 * MAX_PUSHES + 4];
    jitperf_line lines[2];
    jitperf_id id;
};

static void emit(struct function *f, const void *bytes, size_t count, int kind, uint32_t operand) {
    memcpy(writable + used, bytes, count);
    used += count;
    f->size += count;
    if (kind)
        f->steps[f->step_count++] = (jitperf_step){f->size, kind, operand, operand};
}

/* Takes a list of the functions still to call in rdi, and a count for the leaf's loop in rsi. */
static void compile(struct function *f, int number, int is_leaf) {
    uint8_t frame = 16 * (1 + number % 7);
    int pushes = has("long") ? 2 * (MAX_PUSHES / 2 - number) : 0;
    *f = (struct function){.start = used};
    emit(f, "\x55", 1, JITPERF_STEP_PUSH, JITPERF_X86_64_RBP);
    emit(f, (uint8_t[]){0x48, 0x83, 0xec, frame}, 4, JITPERF_STEP_ALLOC, frame);
    for (int i = 0; i < pushes; i++)
        emit(f, "\x50", 1, JITPERF_STEP_ALLOC, 8);
    emit(f, "\xbd\x01\0\0\0", 5, 0, 0); /* mov ebp, 1: there is no frame pointer to follow */
    f->lines[0] = (jitperf_line){.offset = 0, .line = 100 + number};
    f->lines[1] = (jitperf_line){.offset = f->size, .line = 200 + number};
    if (is_leaf)
        emit(f, "\x48\xff\xce\x75\xfb", 5, 0, 0); /* 1: dec rsi; jnz 1b */
    else
        emit(f, "\x48\x83\xc7\x08\xff\x17", 6, 0, 0); /* add rdi, 8; call [rdi] */
    for (int i = 0; i < pushes; i++)
        emit(f, "\x58", 1, JITPERF_STEP_FREE, 8);
    emit(f, (uint8_t[]){0x48, 0x83, 0xc4, frame}, 4, JITPERF_STEP_FREE, frame);
    emit(f, "\x5d", 1, JITPERF_STEP_POP, JITPERF_X86_64_RBP);
    emit(f, "\xc3", 1, 0, 0);
}

static void announce(struct function *f, const char *prefix, int number) {
    char name[32];
    snprintf(name, sizeof name, "%s%d", prefix, number);
    jitperf_function function = {
        .struct_size = sizeof function, .name = name, .id = &f->id,
        .code = writable + f->start, .code_size = f->size, .address = (uintptr_t)runnable + f->start,
        .unwind_kind = JITPERF_UNWIND_STEPS, .steps = f->steps, .step_count = f->step_count,
        .file = "chain.src", .lines = f->lines, .line_count = 2,
    };
    assert(jitperf_log(&function) == 0);
}

static void map_arena(void) {
    const int all = PROT_READ | PROT_WRITE | PROT_EXEC;
    if (has("heap")) {
        writable = runnable = (uint8_t *)(((uintptr_t)sbrk(ARENA + 4096) + 4095) & -4096);
        assert(mprotect(writable, ARENA, all) == 0);
    } else if (has("memfd")) {
        int fd = memfd_create("code", 0);
        assert(ftruncate(fd, ARENA) == 0);
        writable = mmap(NULL, ARENA, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        runnable = mmap(NULL, ARENA, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0);
    } else {
        /* The agent's reserve starts at a multiple of 4 GiB too. */
        void *hint = has("aligned") ? (void *)(1000ul << 32) : NULL;
        writable = runnable = mmap(hint, ARENA, all, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
}

__attribute__((noinline)) static void run(void **chain, int milliseconds) {
    clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000);
    do
        ((void (*)(void **, long))chain[0])(chain, 2000000);
    while (clock() < end || (has("wait") && poll(&(struct pollfd){0, POLLIN, 0}, 1, 0) == 0));
}

int main(int argc, char **argv) {
    static struct function functions[COUNT], other;
    void *chain[COUNT];
    arguments = argv + (argc > 0);
    map_arena();
    /* The filler's size goes down, until the reserve has no room for the smallest function. */
    for (int i = 0; has("bulk") && i < 120; i++) {
        other = (struct function){.start = ARENA / 2, .size = i < 100 ? 1 << 16 : 1 << (15 - (i - 100) / 2)};
        announce(&other, "bulk", i);
    }
    for (int i = 0; i < COUNT; i++) {
        compile(&functions[i], i, i == COUNT - 1 || has("leaves"));
        chain[i] = runnable + functions[i].start;
    }
    for (int i = 0; i < COUNT; i++) {
        int number = has("descending") ? COUNT - 1 - i : i;
        announce(&functions[number], "f", number);
    }
    if (has("move")) {
        struct function *leaf = &functions[COUNT - 1];
        memcpy(writable + used, writable + leaf->start, leaf->size);
        chain[COUNT - 1] = runnable + used;
        assert(jitperf_moved(&leaf->id, (uintptr_t)chain[COUNT - 1]) == 0);
    }
    if (has("wait"))
        assert(write(1, "ready\n", 6) == 6);
    if (!has("fork")) {
        for (int i = 0; i < COUNT; i++)
            run(has("leaves") ? chain + i : chain, 12);
        return 0;
    }

    for (int i = 0; i < atoi(getenv("FUNCTIONS")); i++) {
        compile(&other, i, 0);
        announce(&other, "idle", i);
    }
    for (int worker = 0; worker < 32; worker++) {
        if (fork() == 0) {
            if (worker % 2) {
                compile(&other, worker, 1);
                announce(&other, "f", COUNT - 1);
                chain[COUNT - 1] = runnable + other.start;
            }
            run(chain, 15);
            exit(0);
        }
        int status;
        assert(wait(&status) > 0 && status == 0);
    }
    return 0;
}
