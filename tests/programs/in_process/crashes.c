/* Crashes in an inlined call in JIT code, below another function that has an inlined call. Around those two, so much
 * code has come and gone that their ELF files have been merged and cut. With an argument, a handler prints the stack. */
#define _GNU_SOURCE
#include <execinfo.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "jit.h"

#ifndef FEW
#define FEW 0 /* With 1, a debugger that runs the program has far fewer stops to make. */
#endif

enum { COUNT = FEW ? 60 : 900, MOVED_TO = COUNT / 3 };

static unsigned char *outer, *inner;

__attribute__((noinline)) static void between(void) {
    ((compiled)inner)(NULL);
    puts("not reached");
}

/* A handler may not use stdio. */
static void put(const char *text) { CHECK(write(1, text, strlen(text)) >= 0); }

static void print_frame(const jitperf_frame *frame, void *context) {
    char digits[12] = {0}, *first = digits + 11;
    for (uint32_t rest = frame->line; rest; rest /= 10)
        *--first = (char)('0' + rest % 10);
    put(frame->name), put(" "), put(frame->file), put(":"), put(first), put(frame->is_inlined ? " inlined\n" : "\n");
    ++*(int *)context;
}

static volatile sig_atomic_t is_in_handler;

#ifdef FORBID_MALLOC
extern void *__libc_malloc(size_t);
void *malloc(size_t size) { return is_in_handler ? (_exit(9), NULL) : __libc_malloc(size); }
#endif

static void handler(int signal) {
    (void)signal;
    uintptr_t addresses[32];
    int count = backtrace((void **)addresses, 32), frames = 0;
    /* After the handler and the signal's return comes the crash, and then come return addresses. */
    for (int i = 3; i < count; i++)
        addresses[i]--;
    is_in_handler = 1;
    int result = jitperf_resolve(addresses, (size_t)count, print_frame, &frames);
    _exit(result == frames ? 0 : -result);
}

static void handle_crashes(void) {
    static char memory[32 << 10];
    stack_t stack = {.ss_sp = memory, .ss_size = sizeof memory};
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
    CHECK(sigaltstack(&stack, NULL) == 0 && sigaction(SIGILL, &action, NULL) == 0);
}

#ifdef OTHER_JIT
void other_jit_checks_the_list(void);
#endif

int main(int count, char **arguments) {
    (void)arguments;
    unsigned char *memory = code_memory(COUNT * STRIDE);
    static jitperf_id ids[COUNT];
    for (unsigned i = 0; i < COUNT; i++) {
        ids[i] = compile(i == 5 ? "outer" : "filler", memory + i * STRIDE, i, i == 5 ? 10 : 500);
#ifdef OTHER_JIT
        if (i % 100 == 0)
            other_jit_checks_the_list();
#endif
    }
    CHECK(jitperf_freed(&ids[6]) == 0);

    /* One function moves over another, and one is compiled over parts of two. */
    outer = memory + MOVED_TO * STRIDE;
    memcpy(outer, memory + 5 * STRIDE, CODE_SIZE);
    CHECK(jitperf_moved(&ids[5], (uintptr_t)outer) == 0);
    inner = memory + (MOVED_TO + 1) * STRIDE + 8;
    emit(inner, 3);
    memcpy(inner + CALL_OFFSET, "\x0f\x0b", 2); /* ud2 */
    if (count > 1) {
        handle_crashes();
        /* The child has one of the two functions from its parent's dump. */
        int status;
        if (fork() > 0)
            return wait(&status) > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : 1;
    }
    announce("inner", inner, 3, 20);
    for (unsigned i = COUNT - 20; i < COUNT; i++)
        compile("later", memory + i * STRIDE, i + 1, 500);

    ((compiled)outer)(between);
    return 1;
}
